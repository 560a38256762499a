//! The result of thinning.

use std::sync::Arc;

use super::Report;
use super::owned::Owned;
use crate::source::formats::RemoteNeeds;
use crate::source::points::Area;
use crate::util::error::Result;
use crate::util::host::HostBuffer;
use crate::util::monitor::Monitor;

/// The points that were kept, by their indexes. [`Outputs::write_points`](crate::Outputs::write_points) writes them.
#[derive(Clone, Debug)]
pub struct Thinned {
    /// The indexes, and then the means of each averaged column. Under a memory limit they may be in temporary files.
    columns: Arc<Vec<HostBuffer>>,
    /// For centroids, each column that is replaced.
    averaged: Vec<&'static str>,
    report: Report,
    pub(crate) threads: usize,
    /// The limit on the host's memory, if there is one.
    pub(crate) memory_limit: Option<u64>,
    /// The job's monitor, which also follows the read that writes the points.
    pub(crate) monitor: Monitor,
    /// Where the points were looked for, and what that asked of remote inputs. Writing need download no more.
    pub(crate) area: Option<Area>,
    pub(crate) needs: RemoteNeeds,
    /// The places in the schema of the columns that the job read.
    pub(crate) read_places: Vec<usize>,
}

impl Thinned {
    pub(crate) fn new(
        columns: Vec<HostBuffer>,
        averaged: Vec<&'static str>,
        report: Report,
        threads: usize,
        monitor: Monitor,
    ) -> Self {
        let report = Report { kept: Some(columns[0].cast::<u64>().len() as u64), ..report };
        let needs = RemoteNeeds::everywhere(&monitor.cancel);
        Self {
            columns: columns.into(),
            averaged,
            report,
            threads,
            memory_limit: None,
            monitor,
            area: None,
            needs,
            read_places: Vec::new(),
        }
    }

    pub(crate) fn with_report(self, report: Report) -> Self {
        Self { report, ..self }
    }

    /// Ascending.
    pub fn indexes(&self) -> &[u64] {
        self.columns[0].cast()
    }

    /// With `centroid`, the mean of `x`, `y` or `z` in the cell of each of the indexes.
    pub fn centroids(&self, column: &str) -> Option<&[f64]> {
        self.averaged.iter().position(|name| *name == column).map(|at| self.columns[1 + at].cast())
    }

    /// What became of the points, and what the run took.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// The indexes, in memory that can be changed. They are copied only if a clone still has them.
    #[doc(hidden)]
    pub fn into_indexes(self) -> Result<Box<dyn AsMut<[i64]> + Send + Sync>> {
        let indexes = match Arc::try_unwrap(self.columns) {
            Ok(mut columns) => columns.swap_remove(0),
            Err(shared) => HostBuffer::copy_of(&shared[0])?,
        };
        Ok(Box::new(Owned(indexes)))
    }

    /// Gives back the memory of what has been read from temporary files.
    pub(crate) fn page_out(&self) {
        self.columns.iter().for_each(HostBuffer::page_out);
    }
}
