//! Keeps one point in each cell.

use std::str::FromStr;

use rayon::prelude::*;

use super::{Job, Session};
use crate::grid::Thinned;
use crate::program::expr::{Call, Evaluator, Named, Syntax, parse_expression, parse_statistics};
use crate::program::kernel::OWN_INDEX;
use crate::source::points::{Points, find_column};
use crate::util::error::{Error, Result};
use crate::util::host;
use crate::util::naming;

/// Which point of a cell is kept. The earliest wins a tie.
///
/// It is parsed from `nearest` (to the cell's centre; the default), `highest`, `lowest`, `first`, `last`, `random`,
/// `random(SEED)`, `max(EXPR)`, `min(EXPR)` or `centroid`. A centroid is the cell's first point, moved to the mean of
/// its points.
#[derive(Clone, Debug)]
pub struct Keep {
    /// A statistic that gives the kept point's index.
    index: Syntax,
    centroid: bool,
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
        Ok(Self { index, centroid: text.trim().eq_ignore_ascii_case("centroid") })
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
        let (job, averaged) = job.thinning(keep, points)?;
        let grid = self.run(&job, points)?;
        let state = &grid.state;
        let bands = 1 + averaged.len();
        let pages = || {
            (0..state.pages())
                .into_par_iter()
                .map_init(Evaluator::default, |evaluator, page| state.page(page, bands, evaluator, &job.cancel).values)
        };
        let (indexes, means) = host::with_threads(grid.threads, || {
            if !keep.centroid {
                let mut indexes: Vec<u64> = Vec::new();
                // A page at a time, so that the indexes are never held twice.
                for page in (0..state.pages()).map(|page| state.page(page, 1, &mut Evaluator::default(), &job.cancel)) {
                    indexes.extend(page.values[0].iter().filter(|index| !index.is_nan()).map(|&index| index as u64));
                }
                indexes.par_sort_unstable();
                return (indexes, Vec::new());
            }
            let row = |values: &[Vec<f64>], at: usize| {
                (values[0][at] as u64, std::array::from_fn(|axis| values.get(axis + 1).map_or(0.0, |means| means[at])))
            };
            let mut rows: Vec<(u64, [f64; 3])> =
                pages().flat_map_iter(|values| (0..values[0].len()).map(move |at| row(&values, at))).collect();
            rows.par_sort_unstable_by_key(|&(index, _)| index);
            let means = averaged
                .iter()
                .enumerate()
                .map(|(axis, &name)| (name, rows.iter().map(|(_, means)| means[axis]).collect()))
                .collect();
            (rows.into_iter().map(|(index, _)| index).collect(), means)
        });
        Ok(Thinned::new(indexes, means, &grid))
    }

    /// What [`thin`](Self::thin) would do and take to find the points.
    pub fn plan_thin(&mut self, job: &Job, keep: &Keep, points: &dyn Points) -> Result<crate::plan::Plan> {
        self.plan(&job.thinning(keep, points)?.0, points)
    }
}

impl Job {
    /// The job that finds the kept points, and the columns whose means follow their index.
    fn thinning(&self, keep: &Keep, points: &dyn Points) -> Result<(Self, Vec<&'static str>)> {
        let schema = points.schema();
        self.expect_only_cells("thinning")?;
        let has = |name: &&str| keep.centroid && find_column(&schema, name).is_ok();
        let averaged: Vec<_> = ["x", "y", "z"].into_iter().filter(has).collect();
        let mut statistics = vec![Named { name: "the kept index".into(), syntax: keep.index.clone() }];
        averaged
            .iter()
            .try_for_each(|name| parse_statistics(&format!("mean({name})")).map(|mean| statistics.extend(mean)))?;
        Ok((Self { statistics, only_listed: true, first_index: 0, ..self.clone() }, averaged))
    }
}
