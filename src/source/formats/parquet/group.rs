//! One row group, as a part.

use std::collections::btree_map::{BTreeMap, Entry};
use std::ops::Range;
use std::sync::Arc;

use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};

use super::columns::{Leaf, Meaning, Stored};
use super::decode::{self, Decoder};
use super::pages::{self, Bytes};
use super::wkb::NotAPoint;
use crate::source::formats::input::{damaged, guarded};
use crate::source::points::text::SEGMENT_BYTES;
use crate::source::points::{Batch, Filled, Part};
use crate::storage::Download;
use crate::util::error::{Error, Result};

/// About this many values are decoded at a time: few enough that they are still in cache when they are copied out.
const VALUES: usize = 3 << 13;
/// With text, only this many rows are decoded at a time, since a value may be long.
const ROWS_OF_TEXT: usize = 128;

pub(super) struct Group<'a> {
    file: Arc<Bytes>,
    metadata: Arc<ParquetMetaData>,
    number: usize,
    wanted: Arc<[&'a Stored]>,
    /// A decoder for each leaf, made on the first read by the thread that decodes.
    decoders: BTreeMap<usize, Box<dyn Decoder>>,
    /// The rows that the decoders hold and that are not yet given out.
    decoded: Range<u64>,
    left: u64,
}

/// Where the wanted columns of a row group are in the file.
pub(super) fn ranges_of(group: &RowGroupMetaData, wanted: &[&Stored]) -> Vec<Range<u64>> {
    let range = |stored: &&Stored| {
        let chunk = group.columns().get(stored.leaf.index)?;
        let start = u64::try_from(chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset())).ok()?;
        Some(start..start + u64::try_from(chunk.compressed_size()).ok()?)
    };
    let mut ranges = Vec::from_iter(wanted.iter().filter_map(range));
    ranges.dedup();
    ranges
}

impl<'a> Group<'a> {
    pub(super) fn new(
        file: Arc<Bytes>,
        metadata: Arc<ParquetMetaData>,
        number: usize,
        wanted: Arc<[&'a Stored]>,
    ) -> Self {
        let left = metadata.row_group(number).num_rows() as u64;
        Self { file, metadata, number, wanted, decoders: BTreeMap::new(), decoded: 0..0, left }
    }

    /// Decodes the next rows of every leaf.
    fn advance(&mut self, rows: usize) -> Result<()> {
        let Self { file, metadata, number, wanted, decoders, .. } = self;
        let group = metadata.row_group(*number);
        for (column, Stored { leaf, .. }) in wanted.iter().copied().enumerate() {
            if wanted[..column].iter().any(|earlier| earlier.leaf.index == leaf.index) {
                continue;
            }
            let decode = || {
                let decoder = match decoders.entry(leaf.index) {
                    Entry::Occupied(started) => started.into_mut(),
                    Entry::Vacant(place) => {
                        let chunk =
                            group.columns().get(leaf.index).ok_or(ParquetError::General("it is missing".into()))?;
                        let pages = pages::of(file.clone(), chunk, group.num_rows() as usize)?;
                        place.insert(decode::start(leaf, chunk.column_descr_ptr(), pages))
                    }
                };
                decoder.advance(rows)
            };
            guarded(decode).map_err(|cause| failure(metadata, *number, leaf, &cause))?;
        }
        self.decoded = 0..rows as u64;
        Ok(())
    }
}

/// The error for a leaf of row group `number` that cannot be decoded.
fn failure(metadata: &ParquetMetaData, number: usize, leaf: &Leaf, cause: &ParquetError) -> Error {
    let name = &leaf.name;
    if let ParquetError::External(cause) = cause
        && let Some(NotAPoint { row, kind }) = cause.downcast_ref()
    {
        let earlier: u64 = metadata.row_groups()[..number].iter().map(|group| group.num_rows() as u64).sum();
        let place = format!("`{name}` in row {} (counted from 0)", earlier + row);
        return match kind {
            Some(kind) => Error::input(format!("{place} is a {kind}, and not a point")).help(
                "save only points; in GeoPandas, `explode` splits multipoints and `centroid` replaces other shapes",
            ),
            None => damaged(format!("{place} is not a point in well-known binary")),
        };
    }
    damaged(format!("column `{name}` of row group {number} cannot be read: {cause}"))
}

impl Part for Group<'_> {
    fn count(&mut self) -> Result<u64> {
        Ok(self.left)
    }

    fn download(&self) -> Option<Download> {
        self.file.0.download.clone()
    }

    fn read(&mut self, out: &mut Batch<'_>) -> Result<Filled> {
        let mut points = 0;
        let has_text = self.wanted.iter().any(|stored| stored.leaf.meaning == Meaning::Text);
        let at_once = if has_text { ROWS_OF_TEXT } else { (VALUES / self.wanted.len().max(1)).max(1) };
        out.scratch.clear();
        while points < out.capacity() && self.left > 0 && out.scratch.len() < SEGMENT_BYTES {
            if self.decoded.is_empty() {
                self.advance(self.left.min(at_once as u64) as usize)?;
            }
            let first = self.decoded.start as usize;
            let rows = (self.decoded.end as usize - first).min(out.capacity() - points);
            for (column, Stored { leaf, element, .. }) in self.wanted.iter().enumerate() {
                let values = &mut out.bytes[out.layout.span(column, points..points + rows)];
                self.decoders[&leaf.index].write(first * leaf.width + element, values, out.scratch);
            }
            self.decoded.start += rows as u64;
            self.left -= rows as u64;
            points += rows;
        }
        Ok(Filled { points, more: self.left > 0 })
    }
}
