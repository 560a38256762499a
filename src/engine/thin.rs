//! The first read of thinning, which finds the point to keep in each cell. It is a grid of the kept points' indexes.
//!
//! The second read, which gives the points themselves to a writer, is in [`emit`](super::emit).

use rayon::prelude::*;

use super::{Devices, GridRun, JobSpec, Scan};
use crate::grid::{Grid, Thinned};
use crate::plan::Plan;
use crate::program::expr::{Evaluator, Named, Syntax, parse_statistics};
use crate::source::points::{Cloud, find_column};
use crate::util::cancel::Cancel;
use crate::util::error::Result;
use crate::util::host;

/// Which point of a cell is kept.
#[derive(Clone, Debug)]
pub(crate) struct KeepRule {
    /// A statistic that gives the kept point's index.
    pub index: Syntax,
    /// Whether that point is then moved to the mean of the cell's points.
    pub centroid: bool,
}

pub(crate) fn thin(devices: &mut Devices, job: &JobSpec, keep: &KeepRule, points: &dyn Cloud) -> Result<Thinned> {
    let (job, averaged) = finding_job(job, keep, points)?;
    let grid = GridRun::fold(devices, &job, Scan::new(points, &job.monitor))?;
    let cancel = &job.monitor.cancel;
    let (indexes, means) = host::with_threads(grid.threads, || match keep.centroid {
        true => indexes_and_means(&grid, &averaged, cancel),
        false => (sorted_indexes(&grid, cancel), Vec::new()),
    });
    Ok(Thinned::new(indexes, means, &grid, job.monitor))
}

pub(crate) fn plan(devices: &mut Devices, job: &JobSpec, keep: &KeepRule, points: &dyn Cloud) -> Result<Plan> {
    let (job, _) = finding_job(job, keep, points)?;
    GridRun::plan(devices, &job, Scan::new(points, &job.monitor))
}

/// The job that finds the kept points, and the columns whose means follow their index.
fn finding_job(job: &JobSpec, keep: &KeepRule, points: &dyn Cloud) -> Result<(JobSpec, Vec<&'static str>)> {
    job.expect_only_cells("thinning")?;
    let schema = points.schema();
    let mut statistics = vec![Named { name: "the kept index".into(), syntax: keep.index.clone() }];
    let mut averaged = Vec::new();
    for name in ["x", "y", "z"] {
        if keep.centroid && find_column(&schema, name).is_ok() {
            statistics.extend(parse_statistics(&format!("mean({name})"))?);
            averaged.push(name);
        }
    }
    Ok((JobSpec { statistics, only_listed: true, first_index: 0, ..job.clone() }, averaged))
}

/// The grid is read a page at a time, so that the indexes are never held twice.
fn sorted_indexes(grid: &Grid, cancel: &Cancel) -> Vec<u64> {
    let mut indexes: Vec<u64> = Vec::new();
    for page in 0..grid.state.pages() {
        let page = grid.state.page(page, 1, &mut Evaluator::default(), cancel);
        indexes.extend(page.values[0].iter().filter(|index| !index.is_nan()).map(|&index| index as u64));
    }
    indexes.par_sort_unstable();
    indexes
}

type Means = Vec<(&'static str, Vec<f64>)>;

fn indexes_and_means(grid: &Grid, averaged: &[&'static str], cancel: &Cancel) -> (Vec<u64>, Means) {
    let state = &grid.state;
    let read_page = |evaluator: &mut _, page| state.page(page, 1 + averaged.len(), evaluator, cancel).values;
    let row = |bands: &[Vec<f64>], at: usize| {
        (bands[0][at] as u64, std::array::from_fn(|axis| bands.get(axis + 1).map_or(0.0, |means| means[at])))
    };
    let pages = (0..state.pages()).into_par_iter().map_init(Evaluator::default, read_page);
    let mut rows: Vec<(u64, [f64; 3])> =
        pages.flat_map_iter(|bands| (0..bands[0].len()).map(move |at| row(&bands, at))).collect();
    rows.par_sort_unstable_by_key(|&(index, _)| index);
    let means_along = |(axis, &name): (usize, _)| (name, rows.iter().map(|(_, means)| means[axis]).collect());
    let means = averaged.iter().enumerate().map(means_along).collect();
    (rows.into_iter().map(|(index, _)| index).collect(), means)
}
