//! Unpacks a page's indexes into its dictionary. They are stored as runs, each of one repeated index or of packed bits.

use bytes::{Buf, Bytes};
use parquet::errors::{ParquetError, Result};

/// Packed indexes come in groups of this many, so a group ends on a whole byte.
const GROUP: usize = 8;
/// The bytes that are read for a group: the most that it can have, and room to load a word at any of them.
const GROUP_WINDOW: usize = 40;
/// About this many indexes are unpacked at a time, which stay in the first-level cache.
const AT_ONCE: usize = 128 * GROUP;

#[derive(Default)]
pub(super) struct Indexes {
    /// The rest of the page.
    bytes: Bytes,
    /// The bits in an index.
    width: usize,
    left_in_page: usize,
    left_in_run: usize,
    /// The run's index, unless the run is of packed bits.
    repeated: Option<u32>,
}

impl Indexes {
    /// `bytes` are the width of an index, and then runs that hold `count` indexes.
    pub(super) fn new(mut bytes: Bytes, count: usize) -> Result<Self> {
        let width = usize::from(bytes.try_get_u8().map_err(|_| cut_short())?);
        if width > u32::BITS as usize {
            return Err(ParquetError::General(format!("a page's indexes claim {width} bits each")));
        }
        Ok(Self { bytes, width, left_in_page: count, left_in_run: 0, repeated: None })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.left_in_page == 0
    }

    /// Appends the next indexes to `out`.
    pub(super) fn unpack(&mut self, out: &mut Vec<u32>) -> Result<()> {
        while out.len() < AT_ONCE && !self.is_empty() {
            if self.left_in_run == 0 {
                self.start_run().ok_or_else(cut_short)?;
            }
            let count = self.left_in_run.min(self.left_in_page).min(AT_ONCE);
            let start = out.len();
            if let Some(index) = self.repeated {
                out.resize(start + count, index);
            } else {
                // Some writers leave out the padding of a page's last group.
                let length = (count * self.width).div_ceil(8);
                if length > self.bytes.len() {
                    return Err(cut_short());
                }
                out.resize(start + count.next_multiple_of(GROUP), 0);
                unpack_groups(&self.bytes, self.width, out[start..].as_chunks_mut().0);
                out.truncate(start + count);
                self.bytes.advance(length);
            }
            self.left_in_run -= count;
            self.left_in_page -= count;
        }
        Ok(())
    }

    fn start_run(&mut self) -> Option<()> {
        (self.left_in_run, self.repeated) = run_header(&mut self.bytes, self.width)?;
        Some(())
    }
}

/// Reads the start of a run of numbers of `width` bits. Returns how many it has, and the number if it repeats one.
pub(super) fn run_header(bytes: &mut impl Buf, width: usize) -> Option<(usize, Option<u32>)> {
    // Seven bits to a byte, the lowest first. The lowest bit of all says whether the run is packed.
    let mut header = 0u64;
    for shift in (0..35).step_by(7) {
        let byte = bytes.try_get_u8().ok()?;
        header |= u64::from(byte & 0x7f) << shift;
        if byte >= 0x80 {
            continue;
        }
        let count = usize::try_from(header / 2).ok()?;
        if header % 2 == 1 {
            return Some((count.checked_mul(GROUP)?, None));
        }
        return Some((count, Some(bytes.try_get_uint_le(width.div_ceil(8)).ok()? as u32)));
    }
    None
}

fn cut_short() -> ParquetError {
    ParquetError::General("a page has fewer values than it claims".into())
}

/// A loop for each width has constant shifts.
fn unpack_groups(bytes: &[u8], width: usize, groups: &mut [[u32; GROUP]]) {
    macro_rules! by_width {
        ($($width:literal)*) => { [$(unpack_groups_of::<$width>),*] };
    }
    type Loop = fn(&[u8], &mut [[u32; GROUP]]);
    const LOOPS: [Loop; 33] =
        by_width!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32);
    LOOPS[width](bytes, groups);
}

/// Bits beyond the end of `bytes` are taken as zeros.
fn unpack_groups_of<const WIDTH: usize>(bytes: &[u8], groups: &mut [[u32; GROUP]]) {
    for (number, group) in groups.iter_mut().enumerate() {
        let rest = &bytes[number * WIDTH..];
        let mut padded;
        let window: &[u8; GROUP_WINDOW] = match rest.first_chunk() {
            Some(window) => window,
            None => {
                padded = [0; GROUP_WINDOW];
                padded[..rest.len()].copy_from_slice(rest);
                &padded
            }
        };
        for (at, index) in group.iter_mut().enumerate() {
            let bit = at * WIDTH;
            let word: u64 = bytemuck::pod_read_unaligned(&window[bit / 8..][..8]);
            *index = ((u64::from_le(word) >> (bit % 8)) % (1 << WIDTH)) as u32;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unpack_all(page: &[u8], count: usize) -> Result<Vec<u32>> {
        let mut indexes = Indexes::new(Bytes::copy_from_slice(page), count)?;
        let mut all = Vec::new();
        while !indexes.is_empty() {
            let mut some = Vec::new();
            indexes.unpack(&mut some)?;
            all.extend(some);
        }
        Ok(all)
    }

    #[test]
    fn runs_of_every_width_unpack_and_a_page_that_is_cut_short_fails() {
        let mut random = fastrand::Rng::with_seed(1);
        for width in 0..=32 {
            let values: Vec<_> = (0..2045).map(|_| random.u64(..1 << width) as u32).collect();
            let bits: Vec<_> =
                values.iter().flat_map(|value| (0..width).map(move |bit| (value >> bit) as u8 & 1)).collect();
            // Three repeats, and then 256 packed groups of which the last lacks its padding.
            let mut page = vec![width as u8, 3 << 1];
            page.extend(&values[0].to_le_bytes()[..usize::div_ceil(width, 8)]);
            page.extend([0x81, 0x04]);
            page.extend(bits.chunks(8).map(|bits| bits.iter().rev().fold(0, |byte, bit| byte << 1 | bit)));
            assert_eq!(unpack_all(&page, 2048).unwrap(), [&[values[0]; 3], &values[..]].concat());
            assert!(unpack_all(&page[..page.len() - 1], 2048).is_err());
        }
        assert!(unpack_all(&[33, 2, 0, 0, 0, 0, 0], 1).is_err());
    }
}
