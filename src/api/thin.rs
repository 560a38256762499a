//! Keeps one point in each cell.

use std::str::FromStr;

use super::{DeviceArray, Job, Session};
use crate::engine::GpuPicker;
use crate::engine::thin::{self, KeepRule};
use crate::grid::Thinned;
use crate::output::Outputs;
use crate::program::expr::{Call, Syntax, parse_expression};
use crate::program::kernel::OWN_INDEX;
use crate::source::points::{Dtype, Points};
use crate::util::error::{Error, Result};
use crate::util::naming;

/// Which point of a cell is kept. The earliest wins a tie.
///
/// It is parsed from `nearest` (to the cell's centre; the default), `highest`, `lowest`, `first`, `last`, `random`,
/// `random(SEED)`, `max(EXPR)`, `min(EXPR)` or `centroid`. A centroid is the cell's first point, moved to the mean of
/// its points.
#[derive(Clone, Debug)]
pub struct Keep {
    rule: KeepRule,
}

const RULES: [&str; 9] =
    ["nearest", "highest", "lowest", "first", "last", "random", "centroid", "max(EXPR)", "min(EXPR)"];

impl Default for Keep {
    fn default() -> Self {
        "nearest".parse().expect("it is a rule")
    }
}

impl FromStr for Keep {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let of_index = |name: &str, second: Option<Syntax>, condition| {
            let arguments = [Syntax::Name(OWN_INDEX.into())].into_iter().chain(second).collect();
            Syntax::Call(Call { name: name.into(), arguments, condition })
        };
        let (name, mut arguments, condition) = match parse_expression(text)? {
            Syntax::Name(name) => (name, Vec::new(), None),
            Syntax::Call(Call { name, arguments, condition }) if arguments.len() == 1 => (name, arguments, condition),
            _ => return Err(naming::unknown("rule", text, RULES)),
        };
        let z = Some(Syntax::Name("z".into()));
        let random = |seed| Some(of_index("random", Some(seed), None));
        let (aggregate, key) = match (name.to_lowercase().as_str(), arguments.pop()) {
            ("nearest", None) => ("nearest", None),
            ("highest", None) => ("max_by", z),
            ("lowest", None) => ("min_by", z),
            ("first" | "centroid", None) => ("min", None),
            ("last", None) => ("max", None),
            ("random", None) => ("max_by", random(Syntax::Number(0.0))),
            ("random", Some(seed @ Syntax::Number(_))) => ("max_by", random(seed)),
            ("max", key @ Some(_)) => ("max_by", key),
            ("min", key @ Some(_)) => ("min_by", key),
            _ => return Err(naming::unknown("rule", text.trim(), RULES)),
        };
        let index = of_index(aggregate, key, condition);
        Ok(Self { rule: KeepRule { index, centroid: text.trim().eq_ignore_ascii_case("centroid") } })
    }
}

impl Session {
    /// Finds the one point to keep in each cell of the job, among those that pass its filter.
    ///
    /// ```
    /// # use gridfold::{Columns, Job, Session};
    /// let points = Columns::xyz(&[0.2, 0.7, 1.5], &[0.5; 3], &[3.0, 5.0, 4.0])?;
    /// let kept = Session::cpu().thin(&Job::cell(1.0), &"highest".parse()?, &points)?;
    /// assert_eq!(kept.indexes(), [1, 2]);
    /// # Ok::<(), gridfold::Error>(())
    /// ```
    pub fn thin(&mut self, job: &Job, keep: &Keep, points: &dyn Points) -> Result<Thinned> {
        self.devices.remote_needs(&job.spec).meet(points, |points| {
            self.reporting(|devices| {
                let thinned = thin::thin(devices, &job.spec, &keep.rule, points)?;
                Ok((thinned.report().clone(), thinned))
            })
        })
    }

    /// The indexes that [`thin`](Self::thin) finds, as an array of `i64` on a GPU. A GPU lists them where they stay.
    ///
    /// With `centroid` they are those of each cell's first point, and no mean is computed.
    pub fn thin_to_device(&mut self, job: &Job, keep: &Keep, points: &dyn Points) -> Result<DeviceArray> {
        self.devices.remote_needs(&job.spec).meet(points, |points| {
            let (memory, count) =
                self.reporting(|devices| thin::thin_to_gpu(devices, &job.spec, &keep.rule, points))?;
            Ok(DeviceArray::new(memory, vec![count], Dtype::I64))
        })
    }

    /// What [`thin`](Self::thin) would do and take to find the points.
    pub fn plan_thin(&mut self, job: &Job, keep: &Keep, points: &dyn Points) -> Result<crate::plan::Plan> {
        self.devices
            .remote_needs(&job.spec)
            .meet(points, |points| thin::plan(&mut self.devices, &job.spec, &keep.rule, points))
    }

    /// Thins the points and writes them, for the command and the Python package. Also returns the writers' notes.
    ///
    /// Writing reads every column, so it can find a bad file that thinning did not. If that file may be skipped, both
    /// are done again without it. With `releases`, the session gives back what the writing does not need.
    #[doc(hidden)]
    pub fn thin_and_write(
        &mut self,
        job: &Job,
        keep: &Keep,
        points: &dyn Points,
        outputs: &Outputs,
        releases: bool,
    ) -> Result<(Thinned, Vec<String>)> {
        outputs.add_remote_needs(self.devices.remote_needs(&job.spec)).meet(points, |points| {
            loop {
                let thinned = self.thin(job, keep, points)?;
                let gpu = (thinned.report().decoded.gpu > 0).then(|| GpuPicker::new(&mut self.devices)).transpose()?;
                // The picker keeps its GPU open for as long as it needs it.
                match self.releasing_during(releases, || outputs.write_points_with(gpu.as_ref(), &thinned, points))? {
                    // What has gone to a stream cannot be taken back.
                    Err(_) if !outputs.has_stream() && points.set_aside_failures() => {}
                    written => return written.map(|(report, notes)| (thinned.with_report(report), notes)),
                }
            }
        })
    }
}
