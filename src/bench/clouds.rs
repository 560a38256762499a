//! The points that a benchmark runs on.

use std::ops::Range;

use crate::backend::binning::HostSegment;
use crate::backend::cpu::{HostReader, HostSink, Worker};
use crate::engine::{Scan, run_pass};
use crate::source::points::{
    Batch, Borrower, Cloud, Column, Columns, Decode, Dtype, Filled, Layout, Part, Parts, Request, Results, Size,
    SourceStats, Synthetic,
};
use crate::util::error::Result;
use crate::util::host::{self, HostBuffer};
use crate::util::monitor::Monitor;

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

/// The cloud's columns as arrays.
pub(super) fn load(cloud: Synthetic) -> Result<Columns<'static>> {
    let points = cloud.stats().size.about().unwrap_or(0) as usize;
    let [mut x, mut y, mut z] = [(); 3].map(|()| vec![0f32; points]);
    let mut intensity = vec![0u16; points];
    let mut class = vec![0u8; points];
    let results = [
        Results::new(&mut x, 1)?,
        Results::new(&mut y, 1)?,
        Results::new(&mut z, 1)?,
        Results::new(&mut intensity, 1)?,
        Results::new(&mut class, 1)?,
    ];
    let layout = Layout::new(&results.each_ref().map(|results| results.dtype), 1 << 13);
    let request = Request { columns: (0..results.len()).collect(), part_points: 1 << 19 };
    let reader = HostReader::new(request, &layout, host::cores(), true)?;
    let workers = (0..host::cores()).map(|_| Copier(&results)).collect();
    run_pass(&Scan::new(&cloud, &Monitor::default()), &mut HostSink { reader, workers })?;
    Columns::xyz(x, y, z)?.with("intensity", intensity)?.with("classification", class)
}

/// Copies each column of a segment to its place in an array.
struct Copier<'a>(&'a [Results<'a>]);

impl Worker for Copier<'_> {
    fn visit(&mut self, segment: &HostSegment<'_>) -> Result<()> {
        for (array, column) in self.0.iter().zip(segment.columns) {
            // SAFETY: each point is in one segment.
            unsafe { array.claim(segment.first_index, segment.points)? }.copy_from_slice(column);
        }
        Ok(())
    }
}
