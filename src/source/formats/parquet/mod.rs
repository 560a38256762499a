//! Parquet and GeoParquet. Each row group is a part, and only the columns that a job reads are decoded. A null is NaN.

mod columns;
mod crs;
mod decode;
mod dictionary;
mod geometry;
mod group;
mod indexes;
mod pages;
mod prune;
mod ranges;
mod strings;
mod wkb;

use std::sync::Arc;

use columns::{Meaning, Stored};
use geometry::Geometry;
use group::Group;
use pages::Bytes;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use prune::SkippedGroups;
use ranges::Limits;

use super::input::{INCOMPLETE, damaged, guarded};
use super::reader::PrunedFile;
use super::{Header, Input, Opened, ReadOptions, Reader};
use crate::source::points::{Area, Gap, Part, Parts, Size};
use crate::storage::Download;
use crate::util::error::{Error, Result};

struct Parquet {
    input: Input,
    /// Those of numbers, and then those of text.
    fields: Vec<Stored>,
    /// Each field's range in the whole file, as in the header.
    ranges: Vec<Option<[f64; 2]>>,
    /// For each field, as [`Reader::node_share`].
    shares: Vec<f32>,
}

pub(super) fn open(input: Input, options: &ReadOptions) -> Result<Opened> {
    let file = Arc::new(Bytes(input.open()?));
    let metadata = footer(&file)?;
    if input.path.ends_with("_metadata") {
        return Err(Error::input("it only lists the rows of the Parquet files beside it").help("give their folder"));
    }
    let rows = metadata.row_groups().iter().map(|group| u64::try_from(group.num_rows()).ok());
    let points = rows.into_iter().try_fold(0u64, |total, rows| total.checked_add(rows?));
    let points = points.filter(|&points| points as i64 == metadata.file_metadata().num_rows());
    let points = points.ok_or_else(|| damaged("its row groups do not add up to its count of rows"))?;
    let geometry = Geometry::primary(&metadata);
    let mut columns = columns::of(&metadata, geometry.as_ref().map(|geometry| &*geometry.name))?;
    let reads_geometry =
        geometry.as_ref().is_some_and(|own| own.add_columns(&file, &metadata, &options.columns, &mut columns));
    let (described, mut fields): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
    if fields.is_empty() {
        return Err(Error::input("it has no columns of numbers").help("save x, y and z as columns of their own"));
    }
    let shares = fields.iter().map(|field| prune::group_share(&metadata, field.limits)).collect();
    let ranges = described.iter().map(|field| field.range).collect();
    let (texts, of_texts): (Vec<_>, Vec<_>) = columns::texts(&metadata, &fields).into_iter().unzip();
    fields.extend(of_texts);
    let unread = geometry.as_ref().filter(|_| !reads_geometry && options.columns.is_empty());
    let header = Header {
        texts,
        notes: Vec::from_iter(unread.and_then(|geometry| geometry.doubt(&described))),
        crs: crs::of(&metadata, geometry.as_ref(), reads_geometry, &described),
        nanoseconds: if reads_geometry { 50.0 } else { 20.0 },
        scratch: 8 << 20,
        ..Header::new("Parquet", described, Size::Exactly(points))
    };
    Ok((header, Box::new(Parquet { input, fields, ranges, shares })))
}

/// Reads the file's metadata. It is read again for each pass, since a large file's metadata takes much memory.
fn footer(file: &Bytes) -> Result<ParquetMetaData> {
    if file.0.load(file.0.end - 4, 4)? != b"PAR1" {
        return Err(Error::input("it begins as Parquet does, but does not end so").help(INCOMPLETE));
    }
    guarded(|| ParquetMetaDataReader::new().parse_and_finish(file))
        .map_err(|cause| damaged(format!("its footer cannot be read: {cause}")))
}

impl Parquet {
    /// The row groups as parts, less those that are skipped.
    fn groups<'a>(&'a self, fields: Vec<usize>, skipped: &'a SkippedGroups) -> Result<Parts<'a>> {
        let file = Bytes(self.input.open()?);
        let metadata = Arc::new(footer(&file)?);
        let wanted: Arc<[_]> = fields.iter().map(|&field| &self.fields[field]).collect();
        let is_read = |number: &usize| !skipped.contains_key(number) && metadata.row_group(*number).num_rows() > 0;
        let mut downloads = file.0.remote().map(|remote| {
            let groups = (0..metadata.num_row_groups()).filter(is_read).map(|number| metadata.row_group(number));
            Download::for_each(remote, groups.map(|group| group::ranges_of(group, &wanted)).collect()).into_iter()
        });
        Ok(Box::new((0..metadata.num_row_groups()).filter_map(move |number| {
            let rows = metadata.row_group(number).num_rows() as u64;
            let part: Box<dyn Part> = match skipped.get(&number) {
                None if rows > 0 => {
                    let file = Bytes(file.0.clone().through(downloads.as_mut().and_then(Iterator::next)));
                    Box::new(Group::new(file.into(), metadata.clone(), number, wanted.clone()))
                }
                Some(true) => Box::new(Gap(rows)),
                _ => return None,
            };
            Some(Ok(part))
        })))
    }
}

static NONE_SKIPPED: SkippedGroups = SkippedGroups::new();

impl Reader for Parquet {
    fn parts(&self, fields: Vec<usize>, _: usize) -> Result<Parts<'_>> {
        self.groups(fields, &NONE_SKIPPED)
    }

    fn prune(&self, area: &Area) -> Option<PrunedFile<'_>> {
        if area.is_as_first_release { None } else { self.prune_groups(&NONE_SKIPPED, area) }
    }

    fn had_range_in_first_release(&self, field: usize) -> bool {
        matches!(self.fields[field].limits, Limits::Own { meaning: Meaning::Plain, .. })
    }

    fn node_share(&self, field: usize) -> f64 {
        self.shares[field].into()
    }
}
