//! A copy on disk of a cloud that can be read only once.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;

use memmap2::Mmap;

use super::{Batch, Cloud, Column, Decode, Filled, Part, Parts, Request, Size, SourceStats};
use crate::util::error::Result;
use crate::util::host::cannot_spool;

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

/// Writes a spool, a run of points at a time and in order.
pub(crate) struct SpoolWriter {
    file: BufWriter<File>,
    written: usize,
    blocks: Vec<Block>,
}

impl SpoolWriter {
    pub(crate) fn new() -> Result<Self> {
        let file = tempfile::tempfile().map_err(cannot_spool)?;
        Ok(Self { file: BufWriter::new(file), written: 0, blocks: Vec::new() })
    }

    pub(crate) fn push(&mut self, columns: &[&[u8]], decodes: &[Decode], points: usize) -> Result<()> {
        let mut block = Block { points: points as u64, columns: Vec::new() };
        for (bytes, &decode) in columns.iter().zip(decodes) {
            self.file.write_all(bytes).map_err(cannot_spool)?;
            block.columns.push((self.written, decode));
            self.written += bytes.len();
        }
        self.blocks.push(block);
        Ok(())
    }

    /// `kept` are the columns of `cloud` that were pushed.
    pub(crate) fn finish(self, cloud: &dyn Cloud, kept: Vec<usize>) -> Result<Spool> {
        let file = self.file.into_inner().map_err(|error| cannot_spool(error.into_error()))?;
        // SAFETY: the file has no name and no other handle, so nothing can change it.
        let map = unsafe { Mmap::map(&file) }.map_err(cannot_spool)?;
        let size = Size::Exactly(self.blocks.iter().map(|block| block.points).sum());
        let stats = SourceStats { crs: cloud.stats().crs, ..SourceStats::in_memory(size) };
        Ok(Spool { schema: cloud.schema(), stats, kept, blocks: self.blocks, map })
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
