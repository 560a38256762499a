//! The points of a job, as the package hands them over: a table, files, or an iterator of tables.

use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender, bounded};
use gridfold::{Batches, Columns, Dtype, Points, Values};
use numpy::PyUntypedArray;
use pyo3::prelude::*;
use pyo3::types::PyIterator;

use crate::arrays::{Chunks, Unreadable};
use crate::error::Outcome;
use crate::files::Files;

/// `gridfold._tables.Table`.
#[derive(FromPyObject)]
struct Table<'py> {
    columns: Vec<(String, Content<'py>)>,
    crs: Option<String>,
}

#[derive(FromPyObject)]
enum Content<'py> {
    Unreadable { count: usize, why: String },
    Chunks(Vec<Bound<'py, PyUntypedArray>>),
}

impl Table<'_> {
    /// `reading` is dropped when nothing can read the arrays any more.
    fn columns(self, reading: Option<Sender<()>>) -> Outcome<Columns<'static>> {
        let columns = self.crs.map(|crs| crs.parse()).transpose()?.into_iter().fold(Columns::new(), Columns::crs);
        self.columns.into_iter().try_fold(columns, |columns, (name, content)| {
            Ok(match content {
                Content::Unreadable { count, why } => columns.with_values(&name, Unreadable { count, why })?,
                Content::Chunks(arrays) => {
                    columns.with_values(&name, Watched { chunks: Chunks::new(&arrays)?, _reading: reading.clone() })?
                }
            })
        })
    }
}

struct Watched {
    chunks: Chunks,
    _reading: Option<Sender<()>>,
}

impl Values for Watched {
    fn dtype(&self) -> Dtype {
        self.chunks.dtype()
    }

    fn count(&self) -> usize {
        self.chunks.count()
    }

    fn contiguous(&self, rows: std::ops::Range<usize>) -> Option<&[u8]> {
        self.chunks.contiguous(rows)
    }

    fn copy_to(&self, rows: std::ops::Range<usize>, out: &mut [u8]) -> gridfold::Result<()> {
        self.chunks.copy_to(rows, out)
    }
}

pub enum Input {
    Columns(Columns<'static>),
    Files(Arc<gridfold::Files>),
    Tables(Py<PyIterator>),
}

impl<'py> FromPyObject<'_, 'py> for Input {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if let Ok(files) = object.cast::<Files>() {
            Ok(Self::Files(files.get().0.clone()))
        } else if let Ok(tables) = object.cast::<PyIterator>() {
            Ok(Self::Tables(tables.to_owned().unbind()))
        } else {
            Ok(Self::Columns(object.extract::<Table>()?.columns(None)?))
        }
    }
}

/// A table, or `None` for the end, and a channel that closes when the table has been read.
type Batch = Option<(Columns<'static>, Receiver<()>)>;

/// The caller's end of an iterator. It runs on the caller's thread, where its author expects it to.
pub struct Feed {
    tables: Py<PyIterator>,
    batches: Sender<Batch>,
}

impl Feed {
    /// Answers one request of the job.
    pub fn serve(&self, py: Python<'_>) -> Outcome<()> {
        let (reading, read) = bounded(0);
        let table = self.tables.bind(py).clone().next().transpose()?;
        let batch = table.map(|table| table.extract::<Table>()?.columns(Some(reading))).transpose()?;
        // A job that no longer listens has an error of its own to report.
        let _ = self.batches.send(batch.map(|columns| (columns, read)));
        Ok(())
    }
}

/// The job's end of an input.
pub enum Source {
    Columns(Columns<'static>),
    Files(Arc<gridfold::Files>),
    Batches(Receiver<Batch>),
}

impl Input {
    pub fn files(&self) -> Option<Arc<gridfold::Files>> {
        if let Self::Files(files) = self { Some(files.clone()) } else { None }
    }

    pub fn split(self) -> (Source, Option<Feed>) {
        match self {
            Self::Columns(columns) => (Source::Columns(columns), None),
            Self::Files(files) => (Source::Files(files), None),
            Self::Tables(tables) => {
                let (batches, received) = bounded(1);
                (Source::Batches(received), Some(Feed { tables, batches }))
            }
        }
    }
}

impl Source {
    /// `ask` must get [`Feed::serve`] called.
    pub fn read<T>(
        self,
        ask: impl Fn() + Send,
        work: impl FnOnce(&dyn Points) -> gridfold::Result<T>,
    ) -> gridfold::Result<T> {
        let batches = match self {
            Self::Columns(columns) => return work(&columns),
            Self::Files(files) => return work(&*files),
            Self::Batches(batches) => batches,
        };
        let mut last_read: Option<Receiver<()>> = None;
        let next = move || {
            // A generator may fill the same arrays again, so it does not go on until they have been read.
            let _ = last_read.take().map(|read| read.recv());
            ask();
            let Ok(batch) = batches.recv() else { return Some(Err("the caller has stopped")) };
            let (columns, read) = batch?;
            last_read = Some(read);
            Some(Ok(columns))
        };
        work(&Batches::try_new(std::iter::from_fn(next).fuse())?)
    }
}
