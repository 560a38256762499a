//! Parquet. Each row group is a part, and only the columns that a job reads are decoded. A null is NaN.

mod columns;
mod crs;
mod decode;
mod dictionary;
mod indexes;
mod pages;

use std::collections::btree_map::{BTreeMap, Entry};
use std::ops::Range;
use std::sync::Arc;

use columns::Leaf;
use decode::Decoder;
use pages::Bytes;
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use super::input::{INCOMPLETE, damaged, guarded};
use super::{Header, Input, Opened, ReadOptions, Reader};
use crate::source::points::{Batch, Filled, Part, Parts, Size};
use crate::util::error::{Error, Result};

/// About this many values are decoded at a time: few enough that they are still in cache when they are copied out.
const VALUES: usize = 3 << 13;

struct Parquet {
    input: Input,
    /// For each field, where it is stored, and its place in the list if it is in one.
    fields: Vec<(Leaf, usize)>,
}

pub(super) fn open(input: Input, _: &ReadOptions) -> Result<Opened> {
    let metadata = footer(&Bytes(input.open()?))?;
    if input.path.ends_with("_metadata") {
        return Err(Error::input("it only lists the rows of the Parquet files beside it").help("give their folder"));
    }
    let rows = metadata.row_groups().iter().map(|group| u64::try_from(group.num_rows()).ok());
    let points = rows.into_iter().try_fold(0u64, |total, rows| total.checked_add(rows?));
    let points = points.filter(|&points| points as i64 == metadata.file_metadata().num_rows());
    let points = points.ok_or_else(|| damaged("its row groups do not add up to its count of rows"))?;
    let (described, fields): (Vec<_>, Vec<_>) = columns::of(&metadata)?.into_iter().unzip();
    if fields.is_empty() {
        return Err(Error::input("it has no columns of numbers").help("save x, y and z as columns of their own"));
    }
    let header = Header {
        crs: crs::of(&metadata, &described),
        nanoseconds: 20.0,
        scratch: 8 << 20,
        ..Header::new("Parquet", described, Size::Exactly(points))
    };
    Ok((header, Box::new(Parquet { input, fields })))
}

/// Reads the file's metadata. It is read again for each pass, since a large file's metadata takes much memory.
fn footer(file: &Bytes) -> Result<ParquetMetaData> {
    if file.0.load(file.0.end - 4, 4)? != b"PAR1" {
        return Err(Error::input("it begins as Parquet does, but does not end so").help(INCOMPLETE));
    }
    guarded(|| ParquetMetaDataReader::new().parse_and_finish(file))
        .map_err(|cause| damaged(format!("its footer cannot be read: {cause}")))
}

impl Reader for Parquet {
    fn parts(&self, fields: Vec<usize>, _: usize) -> Result<Parts<'_>> {
        let file = Arc::new(Bytes(self.input.open()?));
        let metadata = Arc::new(footer(&file)?);
        let wanted: Arc<[_]> = fields.iter().map(|&field| &self.fields[field]).collect();
        Ok(Box::new((0..metadata.num_row_groups()).filter_map(move |number| {
            let left = metadata.row_group(number).num_rows() as u64;
            let file = file.clone();
            let metadata = metadata.clone();
            let wanted = wanted.clone();
            let group = Group { file, metadata, number, wanted, decoders: BTreeMap::new(), decoded: 0..0, left };
            (left > 0).then(|| Ok(Box::new(group) as Box<dyn Part>))
        })))
    }
}

struct Group<'a> {
    file: Arc<Bytes>,
    metadata: Arc<ParquetMetaData>,
    number: usize,
    wanted: Arc<[&'a (Leaf, usize)]>,
    /// A decoder for each leaf, made on the first read by the thread that decodes.
    decoders: BTreeMap<usize, Box<dyn Decoder>>,
    /// The rows that the decoders hold and that are not yet given out.
    decoded: Range<u64>,
    left: u64,
}

impl Group<'_> {
    /// Decodes the next rows of every leaf.
    fn advance(&mut self, rows: usize) -> Result<()> {
        let Self { file, metadata, number, wanted, decoders, .. } = self;
        let group = metadata.row_group(*number);
        for (column, (leaf, _)) in wanted.iter().copied().enumerate() {
            if wanted[..column].iter().any(|(earlier, _)| earlier.index == leaf.index) {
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
            guarded(decode).map_err(|cause| {
                damaged(format!("column `{}` of row group {number} cannot be read: {cause}", leaf.name))
            })?;
        }
        self.decoded = 0..rows as u64;
        Ok(())
    }
}

impl Part for Group<'_> {
    fn count(&mut self) -> Result<u64> {
        Ok(self.left)
    }

    fn read(&mut self, out: &mut Batch<'_>) -> Result<Filled> {
        let mut points = 0;
        while points < out.capacity() && self.left > 0 {
            if self.decoded.is_empty() {
                self.advance(self.left.min((VALUES / self.wanted.len()).max(1) as u64) as usize)?;
            }
            let first = self.decoded.start as usize;
            let rows = (self.decoded.end as usize - first).min(out.capacity() - points);
            for (column, (leaf, element)) in self.wanted.iter().enumerate() {
                self.decoders[&leaf.index].write(first * leaf.width + element, out.raw(column, points..points + rows));
            }
            self.decoded.start += rows as u64;
            self.left -= rows as u64;
            points += rows;
        }
        Ok(Filled { points, more: self.left > 0 })
    }
}
