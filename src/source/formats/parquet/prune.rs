//! Leaves out the row groups that lie outside an area. It needs only the footer.

use std::collections::BTreeMap;

use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};

use super::ranges::{Limits, union};
use super::{Bytes, Parquet, footer};
use crate::source::formats::Reader;
use crate::source::formats::reader::PrunedFile;
use crate::source::points::{Area, Parts};
use crate::util::error::Result;

/// The number of each row group that is not read, and whether it leaves a gap.
pub(super) type SkippedGroups = BTreeMap<usize, bool>;

struct SomeGroups<'a> {
    file: &'a Parquet,
    skipped: SkippedGroups,
}

impl Parquet {
    /// A reader of what is left when the groups outside the area are left out, as well as the `earlier` ones.
    pub(super) fn prune_groups(&self, earlier: &SkippedGroups, area: &Area) -> Option<PrunedFile<'_>> {
        let is_within = |&(place, [low, high]): &(usize, [f64; 2])| {
            self.ranges[place].is_some_and(|[least, greatest]| low <= least && greatest <= high)
        };
        if area.shapes.is_empty() && area.ranges.iter().all(is_within) {
            return None;
        }
        // A file that is wholly outside is skipped before this, unless its points contradict its statistics.
        if area.misses(|place| self.ranges[place]) {
            return None;
        }
        // A footer that cannot be read is left for the read to report.
        let metadata = footer(&Bytes(self.input.open().ok()?)).ok()?;
        let mut skipped = earlier.clone();
        let mut skipped_points = 0;
        for (number, group) in metadata.row_groups().iter().enumerate() {
            let is_read = group.num_rows() > 0 && !earlier.contains_key(&number);
            if is_read && area.misses(|place| side(self.fields[place].limits, group, area)) {
                skipped.insert(number, area.keeps_indexes);
                skipped_points += group.num_rows() as u64;
            }
        }
        let skipped_nodes = (skipped.len() - earlier.len()) as u64;
        let reader = Box::new(SomeGroups { file: self, skipped });
        (skipped_nodes > 0).then_some(PrunedFile { reader, skipped_nodes, skipped_points })
    }
}

/// A row group's range along a column. Windows must count every point between them, even one that has no place.
fn side(limits: Limits, group: &RowGroupMetaData, area: &Area) -> Option<[f64; 2]> {
    limits.of_group(group).filter(|range| !(area.is_checked && range.has_missing)).map(|range| range.ends)
}

/// As [`Reader::node_share`].
pub(super) fn group_share(metadata: &ParquetMetaData, limits: Limits) -> f32 {
    let groups = metadata.row_groups().iter().filter(|group| group.num_rows() > 0);
    let ranges = groups.map(|group| Some(limits.of_group(group)?.ends)).collect::<Option<Vec<_>>>().unwrap_or_default();
    let length = |[low, high]: [f64; 2]| high - low;
    let whole = ranges.iter().copied().reduce(union).map_or(0.0, length);
    let total: f64 = ranges.iter().copied().map(length).sum();
    if whole > 0.0 { (total / whole / ranges.len() as f64) as f32 } else { 1.0 }
}

impl Reader for SomeGroups<'_> {
    fn parts(&self, fields: Vec<usize>, _: usize) -> Result<Parts<'_>> {
        self.file.groups(fields, &self.skipped)
    }

    fn prune(&self, area: &Area) -> Option<PrunedFile<'_>> {
        self.file.prune_groups(&self.skipped, area)
    }

    fn node_share(&self, field: usize) -> f64 {
        self.file.node_share(field)
    }

    fn has_row_groups(&self) -> bool {
        true
    }
}
