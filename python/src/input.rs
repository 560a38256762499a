//! The points of a job, as the package hands them over: a table, files, or an iterator of tables.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender, bounded};
use gridfold::{Batches, Columns, Dtype, Points, Strided, Values};
use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyList, PyTuple};

use crate::arrays::{Chunks, Unreadable};
use crate::device_arrays::Foreign;
use crate::error::Outcome;
use crate::files::Files;

/// `gridfold._tables.Table`.
#[derive(FromPyObject)]
struct Table<'py> {
    /// Each is a list of NumPy's arrays, a tuple that describes an array on a GPU, or else unreadable.
    columns: Vec<(String, Bound<'py, PyAny>)>,
    crs: Option<String>,
}

impl Table<'_> {
    /// The columns, and a hash of their names and types. `reading` is dropped when nothing can read the arrays any more.
    fn columns(self, reading: Option<Sender<()>>) -> Outcome<(Columns<'static>, u64)> {
        let mut columns = self.crs.map(|crs| crs.parse()).transpose()?.into_iter().fold(Columns::new(), Columns::crs);
        let mut schema = DefaultHasher::new();
        for (name, content) in &self.columns {
            name.hash(&mut schema);
            columns = if content.is_instance_of::<PyList>() {
                let chunks = Chunks::new(&content.extract::<Vec<_>>()?)?;
                std::mem::discriminant(&chunks.dtype()).hash(&mut schema);
                columns.with_values(name, Watched { chunks, _reading: reading.clone() })?
            } else if content.is_instance_of::<PyTuple>() {
                let array = content.extract::<Foreign>()?;
                array.dtype().hash(&mut schema);
                columns.with_device(name, array.column(name, reading.clone())?)?
            } else {
                columns.with_values(name, content.extract::<Unreadable>()?)?
            };
        }
        Ok((columns, schema.finish()))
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

    fn strided(&self, rows: std::ops::Range<usize>) -> Option<Strided<'_>> {
        self.chunks.strided(rows)
    }

    fn copy_to(&self, rows: std::ops::Range<usize>, out: &mut [u8]) -> gridfold::Result<()> {
        self.chunks.copy_to(rows, out)
    }
}

pub enum Input {
    /// `schema` is a hash of the columns' names and types.
    Columns {
        columns: Columns<'static>,
        schema: u64,
    },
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
            let (columns, schema) = object.extract::<Table>()?.columns(None)?;
            Ok(Self::Columns { columns, schema })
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
        let _ = self.batches.send(batch.map(|(columns, _)| (columns, read)));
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
            Self::Columns { columns, .. } => (Source::Columns(columns), None),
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
