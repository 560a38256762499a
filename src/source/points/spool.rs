//! A copy on disk of a cloud that can be read only once.

use std::io::{BufWriter, Write};
use std::ops::Range;

use memmap2::Mmap;

use super::{Batch, Cloud, Column, Decode, Filled, Layout, Part, Parts, Request, Size, SourceStats};
use crate::util::error::Result;
use crate::util::host::{HostBuffer, cannot_spool};

const BLOCK_POINTS: usize = 1 << 16;

/// Some columns of a cloud, in a temporary file that has no name, and so outlives nothing.
pub(crate) struct Spool {
    schema: Vec<Column>,
    stats: SourceStats,
    /// The columns that were kept, as places in the schema.
    kept: Vec<usize>,
    blocks: Vec<Block>,
    map: Mmap,
}

struct Block {
    points: u64,
    /// For each kept column, its place in the file and its arithmetic.
    columns: Vec<(usize, Decode)>,
}

impl Spool {
    /// Reads all of `cloud`. `advance` is told of each block's points, and can stop the read.
    pub(crate) fn fill(cloud: &dyn Cloud, kept: &[usize], advance: &dyn Fn(u64) -> Result<()>) -> Result<Self> {
        let schema = cloud.schema();
        let layout = Layout::new(&kept.iter().map(|&column| schema[column].dtype()).collect::<Vec<_>>(), BLOCK_POINTS);
        let mut buffer = HostBuffer::zeroed(layout.bytes)?;
        let mut scratch = Vec::new();
        let mut batch = Batch { bytes: &mut buffer, layout: &layout, scratch: &mut scratch };
        let mut file = BufWriter::new(tempfile::tempfile().map_err(cannot_spool)?);
        let mut blocks = Vec::new();
        let mut written = 0;
        for part in cloud.parts(&Request { columns: kept.to_vec(), part_points: BLOCK_POINTS })? {
            let mut part = part?;
            let mut more = true;
            while more {
                let filled = part.read(&mut batch)?;
                let mut columns = Vec::new();
                for column in 0..kept.len() {
                    let bytes = batch.raw(column, 0..filled.points);
                    file.write_all(bytes).map_err(cannot_spool)?;
                    columns.push((written, part.decode(column)));
                    written += bytes.len();
                }
                blocks.push(Block { points: filled.points as u64, columns });
                advance(filled.points as u64)?;
                more = filled.more;
            }
        }
        let file = file.into_inner().map_err(|error| cannot_spool(error.into_error()))?;
        // SAFETY: the file has no name and no other handle, so nothing can change it.
        let map = unsafe { Mmap::map(&file) }.map_err(cannot_spool)?;
        let size = Size::Exactly(blocks.iter().map(|block| block.points).sum());
        let stats = SourceStats { crs: cloud.stats().crs, ..SourceStats::in_memory(size) };
        Ok(Self { schema, stats, kept: kept.to_vec(), blocks, map })
    }
}

impl Cloud for Spool {
    fn schema(&self) -> Vec<Column> {
        self.schema.clone()
    }

    fn stats(&self) -> SourceStats {
        self.stats.clone()
    }

    fn parts(&self, request: &Request) -> Result<Parts<'_>> {
        let place = |column| self.kept.iter().position(|kept| kept == column).expect("a job spools all that it reads");
        let places: Vec<_> = request.columns.iter().map(place).collect();
        Ok(Box::new(self.blocks.iter().map(move |block| {
            let columns = places.iter().map(|&place| block.columns[place]).collect();
            Ok(Box::new(Spooled { file: &self.map, columns, left: 0..block.points }) as Box<dyn Part>)
        })))
    }
}

struct Spooled<'a> {
    file: &'a [u8],
    columns: Vec<(usize, Decode)>,
    left: Range<u64>,
}

impl Part for Spooled<'_> {
    fn count(&mut self) -> Result<u64> {
        Ok(self.left.end)
    }

    fn read(&mut self, out: &mut Batch<'_>) -> Result<Filled> {
        let (start, filled) = Filled::take(&mut self.left, out);
        for (column, &(at, _)) in self.columns.iter().enumerate() {
            let from = at + start as usize * out.layout.dtypes[column].size();
            let bytes = out.raw(column, 0..filled.points);
            bytes.copy_from_slice(&self.file[from..from + bytes.len()]);
        }
        Ok(filled)
    }

    fn decode(&self, column: usize) -> Decode {
        self.columns[column].1
    }
}
