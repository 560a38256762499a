//! Points that arrive from an iterator, a segment at a time.

use std::fmt::Display;
use std::iter;
use std::sync::{Arc, Mutex};

use super::{Cloud, Column, Columns, Dtype, Facts, Parts, Request, Size};
use crate::crs::Crs;
use crate::error::{Error, Result};

type Rest<'a> = Box<dyn Iterator<Item = Result<Columns<'a>>> + Send + 'a>;

/// An iterator of [`Columns`], read as one cloud. Every segment has the first one's columns, in any length.
///
/// It serves one job. If that job has no bounds, the columns that it uses are spooled to a temporary file,
/// because they are read twice.
///
/// ```
/// # use gridfold::{Columns, Job, Segments, Session};
/// let strips = (0..4).map(|strip| Columns::xyz(vec![f64::from(strip)], vec![0.0], vec![1.0]));
/// let grid = Session::cpu().run(&Job::cell(2.0).stat("count")?, &Segments::try_new(strips)?)?;
/// assert_eq!(grid.band("count")?, ndarray::array![[2.0, 2.0]]);
/// # Ok::<(), gridfold::Error>(())
/// ```
pub struct Segments<'a> {
    columns: Vec<Column>,
    crs: Option<Crs>,
    rest: Mutex<Option<Rest<'a>>>,
}

impl<'a> Segments<'a> {
    /// Takes the first segment now, to learn the columns.
    pub fn new(segments: impl IntoIterator<Item = Columns<'a>, IntoIter: Send + 'a>) -> Self {
        Self::start(Box::new(segments.into_iter().map(Ok))).expect("these segments cannot fail")
    }

    /// Like [`new`](Self::new), for segments that can fail to arrive. A failure ends the job.
    pub fn try_new<E: Display>(
        segments: impl IntoIterator<Item = std::result::Result<Columns<'a>, E>, IntoIter: Send + 'a>,
    ) -> Result<Self> {
        Self::start(Box::new(segments.into_iter().enumerate().map(|(number, segment)| {
            segment.map_err(|cause| Error::input(format!("cannot get segment {number}")).because(cause))
        })))
    }

    fn start(mut rest: Rest<'a>) -> Result<Self> {
        let Some(first) = rest.next().transpose()? else {
            let columns = ["x", "y", "z"].map(|name| Column::new(name, Dtype::F64)).to_vec();
            return Ok(Self { columns, crs: None, rest: Mutex::new(Some(Box::new(iter::empty()))) });
        };
        Ok(Self {
            columns: first.schema(),
            crs: first.facts().crs,
            rest: Mutex::new(Some(Box::new(iter::once(Ok(first)).chain(rest)))),
        })
    }

    fn check(&self, number: usize, segment: Columns<'a>) -> Result<Columns<'a>> {
        let list = |columns: &[Column]| columns.iter().map(Column::to_string).collect::<Vec<_>>().join(", ");
        match segment.schema() {
            columns if columns == self.columns => Ok(segment),
            columns => Err(Error::input(format!("segment {number} does not have the first one's columns"))
                .because(format!("it has {}", list(&columns)))
                .help(format!("give every segment {}, in that order", list(&self.columns)))),
        }
    }
}

impl Cloud for Segments<'_> {
    fn schema(&self) -> Vec<Column> {
        self.columns.clone()
    }

    fn facts(&self) -> Facts {
        Facts { once: true, crs: self.crs.clone(), ..Facts::in_memory(Size::Unknown) }
    }

    fn parts(&self, request: &Request) -> Result<Parts<'_>> {
        let rest = self.rest.lock().ok().and_then(|mut rest| rest.take()).ok_or_else(|| {
            Error::usage("these segments have already been read").help("make new `Segments` for each job")
        })?;
        let request = request.clone();
        Ok(Box::new(rest.enumerate().flat_map(move |(number, segment)| -> Parts<'_> {
            match segment.and_then(|segment| self.check(number, segment)) {
                Ok(segment) => Columns::deal(Arc::new(segment), &request),
                Err(error) => Box::new(iter::once(Err(error))),
            }
        })))
    }
}
