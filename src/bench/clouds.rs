//! The points that a benchmark runs on.

use std::ops::Range;

use crate::backend::binning::{Reader, read_in_threads};
use crate::plan::ScanContext;
use crate::source::points::{
    Batch, Borrower, Cloud, Column, Columns, Decode, Dtype, Filled, Layout, Part, Parts, Request, Results, Size,
    SourceStats, Synthetic,
};
use crate::util::error::Result;
use crate::util::host::{self, HostBuffer};

/// Prefixes are cut from parts of this size, so that each read of one has the same points.
const PART: usize = 1 << 18;

/// The first points of a cloud.
pub(super) struct Prefix<'a> {
    cloud: &'a dyn Cloud,
    pub points: u64,
}

impl<'a> Prefix<'a> {
    /// At most `points`.
    pub(super) fn new(cloud: &'a dyn Cloud, points: u64) -> Result<Self> {
        let mut parts = cloud.parts(&Request { columns: vec![0], part_points: PART })?;
        let mut there = 0;
        while there < points
            && let Some(part) = parts.next()
        {
            there += part?.count()?;
        }
        Ok(Self { cloud, points: there.min(points) })
    }
}

impl Cloud for Prefix<'_> {
    fn schema(&self) -> Vec<Column> {
        self.cloud.schema()
    }

    fn stats(&self) -> SourceStats {
        SourceStats { size: Size::Exactly(self.points), ..self.cloud.stats() }
    }

    fn parts(&self, request: &Request) -> Result<Parts<'_>> {
        let mut parts = self.cloud.parts(request)?;
        let mut left = self.points;
        Ok(Box::new(std::iter::from_fn(move || {
            let part = (left > 0).then(|| parts.next())??;
            Some(part.and_then(|mut part| {
                let count = part.count()?;
                let wanted = left;
                left = left.saturating_sub(count);
                Ok(if count <= wanted { part } else { Box::new(Cut { part, left: wanted }) })
            }))
        })))
    }
}

struct Cut<'a> {
    part: Box<dyn Part + 'a>,
    left: u64,
}

impl Part for Cut<'_> {
    fn count(&mut self) -> Result<u64> {
        Ok(self.left)
    }

    fn read(&mut self, out: &mut Batch<'_>) -> Result<Filled> {
        let points = (self.part.read(out)?.points as u64).min(self.left);
        self.left -= points;
        Ok(Filled { points: points as usize, more: self.left > 0 })
    }

    fn decode(&self, column: usize) -> Decode {
        self.part.decode(column)
    }
}

/// The first points of a cloud, in memory, over and over, so that reading them costs nothing.
pub(super) struct Replay {
    schema: Vec<Column>,
    layout: Layout,
    bytes: HostBuffer,
    decodes: Vec<Decode>,
    points: usize,
    times: usize,
}

impl Replay {
    /// It serves only reads of the same request, and has about `total` points.
    pub(super) fn new(cloud: &dyn Cloud, request: &Request, dtypes: &[Dtype], total: u64) -> Result<Self> {
        let layout = Layout::new(dtypes, 1 << 16);
        let mut bytes = HostBuffer::zeroed(layout.bytes)?;
        let mut decodes = Vec::new();
        let mut points = 0;
        if let Some(mut part) = cloud.parts(request)?.next().transpose()? {
            points = part.read(&mut Batch { bytes: &mut bytes, layout: &layout, scratch: &mut Vec::new() })?.points;
            decodes = (0..dtypes.len()).map(|column| part.decode(column)).collect();
        }
        Ok(Self { schema: cloud.schema(), layout, bytes, decodes, points, times: total as usize / points.max(1) })
    }
}

impl Cloud for Replay {
    fn schema(&self) -> Vec<Column> {
        self.schema.clone()
    }

    fn stats(&self) -> SourceStats {
        SourceStats::in_memory(Size::Exactly((self.points * self.times) as u64))
    }

    fn parts(&self, _: &Request) -> Result<Parts<'_>> {
        Ok(Box::new((0..self.times).map(|_| Ok(Box::new(Again(self, 0..self.points as u64)) as Box<dyn Part>))))
    }
}

struct Again<'a>(&'a Replay, Range<u64>);

impl Part for Again<'_> {
    fn count(&mut self) -> Result<u64> {
        Ok(self.1.end)
    }

    fn read(&mut self, out: &mut Batch<'_>) -> Result<Filled> {
        let (first, filled) = Filled::take(&mut self.1, out);
        for column in 0..self.0.decodes.len() {
            let span = self.0.layout.span(column, first as usize..first as usize + filled.points);
            out.raw(column, 0..filled.points).copy_from_slice(&self.0.bytes[span]);
        }
        Ok(filled)
    }

    fn decode(&self, column: usize) -> Decode {
        self.0.decodes[column]
    }

    fn lend(&self, take: &mut Borrower<'_>) -> Option<Result<()>> {
        let Replay { layout, bytes, points, .. } = self.0;
        Some(take(&(0..layout.dtypes.len()).map(|column| &bytes[layout.span(column, 0..*points)]).collect::<Vec<_>>()))
    }
}

/// Its columns as arrays.
pub(super) fn load(cloud: Synthetic) -> Result<Columns<'static>> {
    let points = cloud.stats().size.about().unwrap_or(0) as usize;
    let [mut x, mut y, mut z] = [(); 3].map(|()| vec![0f32; points]);
    let mut intensity = vec![0u16; points];
    let mut class = vec![0u8; points];
    let results = [
        Results::new(&mut x),
        Results::new(&mut y),
        Results::new(&mut z),
        Results::new(&mut intensity),
        Results::new(&mut class),
    ];
    let layout = Layout::new(&results.each_ref().map(|results| results.dtype), 1 << 13);
    let mut readers = (0..host::cores()).map(|_| Reader::new(&layout)).collect::<Result<Vec<_>>>()?;
    let scan = ScanContext { cloud: &cloud, first_index: 0, advance: &|_| Ok(()), timeline: None };
    let parts = cloud.split_into_parts(&Request { columns: (0..results.len()).collect(), part_points: 1 << 19 });
    read_in_threads(parts, &scan, true, readers.iter_mut().map(|reader| (reader, ())).collect(), |(), rows| {
        // SAFETY: each point is in one block.
        let claim = |at: usize| unsafe { results[at].claim(rows.first_index(), rows.len()) };
        (0..results.len()).try_for_each(|at| claim(at).map(|out| out.copy_from_slice(rows.stored(at))))
    })?;
    Columns::xyz(x, y, z)?.with("intensity", intensity)?.with("classification", class)
}
