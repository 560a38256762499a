//! Sorts the records of a user's `gather` on the host.

use super::record::{Record, sort_into};
use crate::program::kernel::RecordShape;

/// Sorts records by cell into `sorted`. That is all that a run needs, since each batch is sorted again.
pub(super) fn sort_by_cell(shape: RecordShape, records: &[u64], sorted: &mut [u64]) {
    match (shape.has_index(), shape.is_narrow) {
        (false, true) => sort_into::<u64>(records, sorted),
        (false, false) => sort_into::<u128>(bytemuck::cast_slice(records), bytemuck::cast_slice_mut(sorted)),
        (true, _) => copy_in_order(shape, records, &order_by_cell(shape, records), sorted),
    }
}

/// Sorts some runs' records, which follow one another in `records`, into the order that `gather` sees.
///
/// The result is either `records` or `spare`, which is as long.
pub(super) fn sort_wholly<'a>(shape: RecordShape, records: &'a mut [u64], spare: &'a mut [u64]) -> &'a [u64] {
    // The stable sort finds the runs that are already there.
    match (shape.has_index(), shape.is_narrow) {
        (false, true) => records.sort(),
        (false, false) => bytemuck::cast_slice_mut::<u64, u128>(records).sort(),
        (true, _) => {
            let mut order = order_by_cell(shape, records);
            for cell in order.chunk_by_mut(|a, b| a.cell() == b.cell()) {
                cell.sort_unstable_by_key(|&entry| shape.key_and_index(record_of(shape, records, entry)));
            }
            copy_in_order(shape, records, &order, spare);
            return spare;
        }
    }
    records
}

/// For each record, in the order of their cells, a word with the cell in its high half and its place in the low half.
fn order_by_cell(shape: RecordShape, records: &[u64]) -> Vec<u64> {
    let entry = |(record, place): (&[u64], u64)| u64::from(shape.cell(record)) << 32 | place;
    let entries = Vec::from_iter(records.chunks_exact(shape.words).zip(0..).map(entry));
    let mut order = vec![0; entries.len()];
    sort_into(&entries, &mut order);
    order
}

#[inline]
fn record_of(shape: RecordShape, records: &[u64], entry: u64) -> &[u64] {
    &records[entry as u32 as usize * shape.words..][..shape.words]
}

fn copy_in_order(shape: RecordShape, records: &[u64], order: &[u64], sorted: &mut [u64]) {
    for (out, &entry) in sorted.chunks_exact_mut(shape.words).zip(order) {
        out.copy_from_slice(record_of(shape, records, entry));
    }
}
