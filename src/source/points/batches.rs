//! Points that arrive from an iterator, a batch at a time.

use std::fmt::Display;
use std::iter;
use std::sync::{Arc, Mutex, PoisonError};

use super::{Cloud, Column, Columns, Dtype, GpuColumn, Parts, Request, Size, SourceStats};
use crate::source::crs::{CommonCrs, Crs};
use crate::util::error::{Error, Result};

type Rest<'a> = Box<dyn Iterator<Item = Result<Columns<'a>>> + Send + 'a>;

/// An iterator of [`Columns`], read as one cloud. Every batch has the first one's columns, in any length.
///
/// It serves one job. If that job has no bounds, the columns that it uses are spooled to a temporary file,
/// because they are read twice.
///
/// ```
/// # use gridfold::{Columns, Job, Batches, Session};
/// let strips = (0..4).map(|strip| Columns::xyz(vec![f64::from(strip)], vec![0.0], vec![1.0]));
/// let grid = Session::cpu().run(&Job::cell(2.0).stat("count")?, &Batches::try_new(strips)?)?;
/// assert_eq!(grid.band("count")?, ndarray::array![[2.0, 2.0]]);
/// # Ok::<(), gridfold::Error>(())
/// ```
pub struct Batches<'a> {
    columns: Vec<Column>,
    on_gpu: Arc<[GpuColumn]>,
    /// The coordinate system of the batches that have been read so far.
    crs: Mutex<CommonCrs>,
    rest: Mutex<Option<Rest<'a>>>,
}

impl<'a> Batches<'a> {
    /// Takes the first batch now, to learn the columns.
    pub fn new(batches: impl IntoIterator<Item = Columns<'a>, IntoIter: Send + 'a>) -> Self {
        Self::start(Box::new(batches.into_iter().map(Ok))).expect("these batches cannot fail")
    }

    /// Like [`new`](Self::new), for batches that can fail to arrive. A failure ends the job.
    pub fn try_new<E: Display>(
        batches: impl IntoIterator<Item = std::result::Result<Columns<'a>, E>, IntoIter: Send + 'a>,
    ) -> Result<Self> {
        Self::start(Box::new(batches.into_iter().enumerate().map(|(number, batch)| {
            batch.map_err(|cause| Error::input(format!("cannot get batch {number}")).because(cause))
        })))
    }

    fn start(mut rest: Rest<'a>) -> Result<Self> {
        let Some(first) = rest.next().transpose()? else {
            let columns = ["x", "y", "z"].map(|name| Column::new(name, Dtype::F64)).to_vec();
            let rest = Mutex::new(Some(Box::new(iter::empty()) as Rest<'a>));
            return Ok(Self { columns, on_gpu: [].into(), crs: Mutex::default(), rest });
        };
        let mut crs = CommonCrs::default();
        admit_crs(&mut crs, 0, first.stats().crs.as_ref())?;
        Ok(Self {
            columns: first.schema(),
            on_gpu: first.stats().on_gpu,
            crs: Mutex::new(crs),
            rest: Mutex::new(Some(Box::new(iter::once(Ok(first)).chain(rest)))),
        })
    }

    /// Fails unless each column that is `read` is where the first batch's was: on the host, or on the same GPU.
    fn expect_same_places(&self, batch: &Columns<'_>, read: &[usize]) -> Result<()> {
        let on_gpu = batch.stats().on_gpu;
        for &place in read {
            let [own, first] =
                [&on_gpu, &self.on_gpu].map(|columns| columns.iter().find(|column| column.place == place));
            if own != first {
                let [own, first] =
                    [own, first].map(|at| at.map_or("the host".into(), |at| format!("cuda:{}", at.ordinal)));
                let name = self.columns[place].name();
                return Err(Error::usage(format!("its `{name}` is on {own}, and the first one's is on {first}"))
                    .help("keep each column in one place, or push the batches to an accumulator"));
            }
        }
        Ok(())
    }
}

/// Fails unless a later batch can join the first. Only the columns that are `read` must keep their types.
pub(crate) fn expect_alike(wanted: &[Column], columns: &[Column], read: &[usize]) -> Result<()> {
    let names = |columns: &[Column]| Vec::from_iter(columns.iter().map(Column::name).map(String::from));
    if names(columns) != names(wanted) {
        return Err(Error::input("it does not have the first one's columns")
            .because(format!("it has {}", names(columns).join(", ")))
            .help(format!("give every batch {}, in that order", names(wanted).join(", "))));
    }
    for (own, first) in read.iter().map(|&at| (&columns[at], &wanted[at])) {
        let unlike = || Error::input("it does not have the first one's types and scales");
        if own.dtype() != first.dtype() || own.is_scaled() != first.is_scaled() {
            return Err(unlike()
                .because(format!("it has {own}, and the first has {first}"))
                .help("give the column one type in every batch; integers that have nulls arrive as f64"));
        }
        if own.scaling != first.scaling {
            return Err(unlike()
                .because(format!("its `{}` has another scale or offset", own.name()))
                .help("give all the files to one job, or merge a grid of each"));
        }
    }
    Ok(())
}

/// Fails unless a batch is in the same coordinate system as the batches before it.
pub(crate) fn admit_crs(common: &mut CommonCrs, number: u64, crs: Option<&Crs>) -> Result<()> {
    let admitted = common.admit(format_args!("batch {number}"), crs);
    admitted.map_err(|error| error.help("reproject it, or give every batch the same CRS"))
}

impl<'a> Cloud for Batches<'a> {
    fn schema(&self) -> Vec<Column> {
        self.columns.clone()
    }

    fn stats(&self) -> SourceStats {
        let crs = self.crs.lock().unwrap_or_else(PoisonError::into_inner).crs().cloned();
        SourceStats { once: true, crs, on_gpu: self.on_gpu.clone(), ..SourceStats::in_memory(Size::Unknown) }
    }

    fn parts(&self, request: &Request) -> Result<Parts<'_>> {
        let rest = self.rest.lock().ok().and_then(|mut rest| rest.take());
        let Some(rest) = rest else {
            return Err(Error::usage("these batches have already been read").help("make new `Batches` for each job"));
        };
        let request = request.clone();
        Ok(Box::new(rest.enumerate().flat_map(move |(number, batch)| -> Parts<'_> {
            let checked = |batch: Columns<'a>| {
                let mut crs = self.crs.lock().unwrap_or_else(PoisonError::into_inner);
                let alike = expect_alike(&self.columns, &batch.schema(), &request.columns)
                    .and_then(|()| self.expect_same_places(&batch, &request.columns))
                    .and_then(|()| admit_crs(&mut crs, number as u64, batch.stats().crs.as_ref()));
                alike.map(|()| batch).map_err(|error| error.under(format!("cannot use batch {number}")))
            };
            match batch.and_then(checked) {
                Ok(batch) => Columns::split_into_parts(Arc::new(batch), &request),
                Err(error) => Box::new(iter::once(Err(error))),
            }
        })))
    }
}
