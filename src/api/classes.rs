//! Counts the points of each class and each return number, in one pass.

use std::collections::BTreeMap;

use ndarray::Axis;

use super::{Job, Session};
use crate::source::points::Points;
use crate::util::cancel::Cancel;
use crate::util::error::Result;
use crate::util::naming;

const COLUMNS: [&str; 2] = ["classification", "return_number"];
/// The cell of every value that is not a whole number from 0 to 255.
const OTHER: usize = 256;

/// How many points have each class, and each return number. Only those that are present are listed.
///
/// The key `None` stands for all values that LAS could not hold, such as -1 or NaN in a table.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ClassCounts {
    /// By `classification`. It is empty if the points have no such column.
    pub classes: BTreeMap<Option<u8>, u64>,
    /// By `return_number`, likewise.
    pub returns: BTreeMap<Option<u8>, u64>,
}

impl Session {
    /// Reads the points once, and counts those of each class and each return number.
    ///
    /// ```
    /// # use gridfold::{Cancel, Columns, Session};
    /// let points = Columns::new().with("classification", vec![2u8, 6, 2])?;
    /// let counts = Session::cpu().count_classes(&points, &Cancel::new())?;
    /// assert_eq!(counts.classes[&Some(2)], 2);
    /// # Ok::<(), gridfold::Error>(())
    /// ```
    pub fn count_classes(&mut self, points: &dyn Points, cancel: &Cancel) -> Result<ClassCounts> {
        self.count_classes_with(points, |job| job.cancel(cancel))
    }

    /// `watched` gives the job its progress and cancellation.
    pub(crate) fn count_classes_with(
        &mut self,
        points: &dyn Points,
        watched: impl FnOnce(Job) -> Job,
    ) -> Result<ClassCounts> {
        let schema = points.schema();
        let has = |name: &&str| schema.iter().any(|column| naming::plain(column.name()) == naming::plain(name));
        let present = Vec::from_iter(COLUMNS.into_iter().filter(has));
        if present.is_empty() {
            return Ok(ClassCounts::default());
        }
        let bounds = [vec![0.0; present.len()], vec![OTHER as f64 + 1.0; present.len()]].concat();
        let mut job = Job::cell(1.0).bounds(bounds).axes(present.iter().map(|name| format!("cell_of_{name}")));
        for name in &present {
            let cell = format!("if(0 <= {name} < {OTHER} and {name} == floor({name}), {name}, {OTHER})");
            job = job.derive(&format!("cell_of_{name}"), &cell)?;
        }
        let grid = self.run(&watched(job.stat("count")?), points)?;
        let counts = grid.array("count")?;
        let [classes, returns] = COLUMNS.map(|name| {
            // An array is indexed by the last axis first.
            let Some(axis) = present.iter().rev().position(|other| *other == name) else { return BTreeMap::new() };
            let totals = counts.axis_iter(Axis(axis)).map(|cells| cells.sum() as u64).enumerate();
            totals.filter(|&(_, total)| total > 0).map(|(value, total)| (u8::try_from(value).ok(), total)).collect()
        });
        Ok(ClassCounts { classes, returns })
    }
}
