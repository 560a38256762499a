//! A cloud with a `height` column, which is worked out as its parts are read.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::raster::Raster;
use crate::source::points::{
    Batch, Cloud, Column, Decode, Dtype, Filled, Layout, Part, Parts, Request, SourceStats, find_column,
};
use crate::util::error::Result;
use crate::util::naming;

const NAME: &str = "height";

pub(crate) struct Heights<'a> {
    cloud: &'a dyn Cloud,
    raster: &'a Raster,
    /// The cloud's own, in which these are `x`, `y` and `z`.
    schema: Vec<Column>,
    xyz: [usize; 3],
    asked: AtomicBool,
    off_ground: AtomicU64,
}

impl<'a> Heights<'a> {
    pub(super) fn new(cloud: &'a dyn Cloud, raster: &'a Raster) -> Result<Self> {
        let schema = cloud.schema();
        let xyz = [find_column(&schema, "x")?, find_column(&schema, "y")?, find_column(&schema, "z")?];
        Ok(Self { cloud, raster, schema, xyz, asked: false.into(), off_ground: 0.into() })
    }

    /// How many points of the latest read of the heights had none, if there has been such a read.
    pub(crate) fn off_ground(&self) -> Option<u64> {
        self.asked.load(Relaxed).then(|| self.off_ground.load(Relaxed))
    }
}

impl Cloud for Heights<'_> {
    /// A column of the same name gives way.
    fn schema(&self) -> Vec<Column> {
        let own =
            self.schema.iter().cloned().map(|column| {
                if naming::plain(column.name()) == NAME { column.renamed("stored_height") } else { column }
            });
        own.chain([Column::new(NAME, Dtype::F64)]).collect()
    }

    fn stats(&self) -> SourceStats {
        let stats = self.cloud.stats();
        SourceStats { nanoseconds: stats.nanoseconds + 15.0, ..stats }
    }

    fn stated_range(&self, column: usize) -> Option<[f64; 2]> {
        (column < self.schema.len()).then(|| self.cloud.stated_range(column))?
    }

    fn parts(&self, request: &Request) -> Result<Parts<'_>> {
        if !request.columns.contains(&self.schema.len()) {
            return self.cloud.parts(request);
        }
        self.asked.store(true, Relaxed);
        self.off_ground.store(0, Relaxed);
        let others = request.columns.iter().filter(|column| **column < self.schema.len() && !self.xyz.contains(column));
        let read: Vec<usize> = self.xyz.iter().chain(others).copied().collect();
        let sources: Vec<_> =
            request.columns.iter().map(|column| read.iter().position(|other| other == column)).collect();
        let dtypes: Vec<_> = read.iter().map(|&column| self.schema[column].dtype()).collect();
        let parts = self.cloud.parts(&Request { columns: read, ..*request })?;
        Ok(Box::new(parts.map(move |part| {
            Ok(Box::new(Raised { heights: self, part: part?, sources: sources.clone(), dtypes: dtypes.clone() })
                as Box<dyn Part>)
        })))
    }
}

struct Raised<'a> {
    heights: &'a Heights<'a>,
    /// It reads `x`, `y` and `z`, then the rest.
    part: Box<dyn Part + 'a>,
    dtypes: Vec<Dtype>,
    /// For each column that was asked for, its place among those, or `None` for the height.
    sources: Vec<Option<usize>>,
}

impl Part for Raised<'_> {
    fn count(&mut self) -> Result<u64> {
        self.part.count()
    }

    fn read(&mut self, out: &mut Batch<'_>) -> Result<Filled> {
        let layout = Layout::new(&self.dtypes, out.capacity().min(1 << 16));
        let mut words = vec![0u64; layout.bytes / 8];
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
        let filled = self.part.read(&mut Batch { bytes, layout: &layout, scratch: out.scratch })?;
        let stored = |column| &bytes[layout.span(column, 0..filled.points)];
        let [x, y, z] = [0, 1, 2].map(|axis| {
            let decode = self.part.decode(axis);
            let mut values = vec![0.0; filled.points];
            decode.numerators(self.dtypes[axis], stored(axis), &mut values);
            values.into_iter().map(move |numerator| numerator / decode.divide)
        });
        let grounds: Vec<f64> = x.zip(y).map(|(x, y)| self.heights.raster.at(x, y)).collect();
        self.heights.off_ground.fetch_add(grounds.iter().filter(|ground| ground.is_nan()).count() as u64, Relaxed);
        let heights: Vec<f64> = z.zip(grounds).map(|(z, ground)| z - ground).collect();
        for (column, source) in self.sources.iter().enumerate() {
            out.raw(column, 0..filled.points).copy_from_slice(source.map_or(bytemuck::cast_slice(&heights), stored));
        }
        Ok(filled)
    }

    fn decode(&self, column: usize) -> Decode {
        self.sources[column].map_or(Decode::PLAIN, |source| self.part.decode(source))
    }
}
