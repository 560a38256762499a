//! Columns that are stored apart, each as a run of short records of its own.

use std::ops::Range;
use std::sync::Arc;

use super::{Kind, READ_BYTES, Slice};
use crate::source::points::{Batch, Filled, Part, Parts, spans};
use crate::util::error::Result;

/// Where a column's records begin, their size, and where the column is in a record.
type Plane = (u64, usize, Slice);

pub(in crate::source::formats) struct Planes<G> {
    planes: Arc<[Plane]>,
    get: G,
    left: Range<u64>,
}

impl<'a, G: Fn(u64, &mut [u8]) -> Result<()> + Clone + Send + 'a> Planes<G> {
    /// `get` fills a buffer with the bytes from a place on.
    pub(in crate::source::formats) fn split_into_parts(
        planes: Arc<[Plane]>,
        get: G,
        points: u64,
        part_points: usize,
    ) -> Parts<'a> {
        let part = move |left| Ok(Box::new(Self { planes: planes.clone(), get: get.clone(), left }) as Box<dyn Part>);
        Box::new(spans(points, part_points).map(part))
    }
}

impl<G: Fn(u64, &mut [u8]) -> Result<()> + Send> Part for Planes<G> {
    fn count(&mut self) -> Result<u64> {
        Ok(self.left.end - self.left.start)
    }

    fn read(&mut self, out: &mut Batch<'_>) -> Result<Filled> {
        let (first, filled) = Filled::take(&mut self.left, out);
        for (column, &(start, stride, slice)) in self.planes.iter().enumerate() {
            let start = start + first * stride as u64;
            let dtype = out.layout.dtypes[column];
            if slice.kind == Kind::Whole && stride == dtype.size() {
                (self.get)(start, out.raw(column, 0..filled.points))?;
                continue;
            }
            for points in spans(filled.points as u64, (READ_BYTES / stride).max(1)) {
                let points = points.start as usize..points.end as usize;
                out.scratch.resize(points.len() * stride, 0);
                (self.get)(start + (points.start * stride) as u64, out.scratch)?;
                slice.extract(out.scratch, stride, dtype, &mut out.bytes[out.layout.span(column, points)]);
            }
        }
        Ok(filled)
    }
}
