//! The result of thinning.

use super::{Grid, Report};
use crate::util::monitor::Monitor;

/// The points that were kept, by their indexes. [`Outputs::write_points`](crate::Outputs::write_points) writes them.
#[derive(Clone, Debug)]
pub struct Thinned {
    indexes: Vec<u64>,
    /// For centroids, each column that is replaced, with a value for each index.
    pub(crate) means: Vec<(&'static str, Vec<f64>)>,
    report: Report,
    pub(crate) threads: usize,
    /// The job's monitor, which also follows the read that writes the points.
    pub(crate) monitor: Monitor,
}

impl Thinned {
    pub(crate) fn new(indexes: Vec<u64>, means: Vec<(&'static str, Vec<f64>)>, grid: &Grid, monitor: Monitor) -> Self {
        let report = Report { kept: Some(indexes.len() as u64), ..grid.report().clone() };
        Self { indexes, means, report, threads: grid.threads, monitor }
    }

    /// Ascending.
    pub fn indexes(&self) -> &[u64] {
        &self.indexes
    }

    /// With `centroid`, the mean of `x`, `y` or `z` in the cell of each of the indexes.
    pub fn centroids(&self, column: &str) -> Option<&[f64]> {
        self.means.iter().find(|(name, _)| *name == column).map(|(_, means)| means.as_slice())
    }

    /// What became of the points, and what the run took.
    pub fn report(&self) -> &Report {
        &self.report
    }
}
