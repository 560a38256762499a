//! Picks three 4-byte numbers that lie side by side out of records, four records at a time. They are x, y and z in most
//! binary formats, and this takes half the time of picking each alone.

use super::{Kind, Slice};
use crate::source::points::Layout;

/// A batch this large has left the cache before it is read, so it is written past the cache.
const LARGE: usize = 1 << 20;

/// Extracts a batch's first three columns, from row `first` on. Returns how many records were done: none unless the
/// slices are such a triple, and never the last few.
pub(super) fn extract(
    slices: &[Slice],
    records: &[u8],
    stride: usize,
    (bytes, layout): (&mut [u8], &Layout),
    first: usize,
) -> usize {
    let in_place = |column: usize| {
        slices[column] == Slice { at: slices[0].at + 4 * column, kind: Kind::Whole }
            && layout.dtypes[column].size() == 4
    };
    if !cfg!(target_arch = "x86_64") || slices.len() < 3 || !(0..3).all(in_place) {
        return 0;
    }
    // Sixteen bytes are loaded from each record, which can run on into the next.
    let count = (records.len() / stride).saturating_sub(usize::from(slices[0].at + 16 > stride)) / 4 * 4;
    let spans = [0, 1, 2].map(|column| layout.span(column, first..first + count));
    let Ok(columns) = bytes.get_disjoint_mut(spans) else { return 0 };
    let past_cache = layout.bytes >= LARGE && columns.iter().all(|column| column.as_ptr().addr().is_multiple_of(16));
    transpose(&records[slices[0].at..], stride, columns, past_cache);
    count
}

#[cfg(target_arch = "x86_64")]
fn transpose(records: &[u8], stride: usize, columns: [&mut [u8]; 3], past_cache: bool) {
    use std::arch::x86_64::*;
    let [x, y, z] = columns.map(|column| column.as_chunks_mut::<16>().0);
    assert!(x.is_empty() || (4 * x.len() - 1) * stride + 16 <= records.len());
    let _fence = crate::util::host::Uncached;
    for (group, ((x, y), z)) in x.iter_mut().zip(y).zip(z).enumerate() {
        // SAFETY: every x86-64 has SSE2, the loads are within what was asserted, and streaming stores are aligned and
        // fenced on return.
        unsafe {
            let load = |record: usize| _mm_loadu_si128(records.as_ptr().add((4 * group + record) * stride).cast());
            let [a, b, c, d] = [load(0), load(1), load(2), load(3)];
            let low = _mm_unpacklo_epi32(a, b);
            let high = _mm_unpacklo_epi32(c, d);
            let third = _mm_unpacklo_epi64(_mm_unpackhi_epi32(a, b), _mm_unpackhi_epi32(c, d));
            for (out, values) in [(x, _mm_unpacklo_epi64(low, high)), (y, _mm_unpackhi_epi64(low, high)), (z, third)] {
                match past_cache {
                    true => _mm_stream_si128(out.as_mut_ptr().cast(), values),
                    false => _mm_storeu_si128(out.as_mut_ptr().cast(), values),
                }
            }
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn transpose(_: &[u8], _: usize, _: [&mut [u8]; 3], _: bool) {}
