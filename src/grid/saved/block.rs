//! A block of a state file: some occupied cells, with what each plane holds for them.

use super::frames::damaged;
use super::plane::Plane;
use crate::util::error::Result;

/// The most cells in a block.
pub(super) const CELLS: usize = 4096;

pub(super) struct Block {
    /// Ascending numbers in the grid with its halo.
    pub cells: Vec<u64>,
    /// For each plane, its words for each cell.
    pub planes: Vec<Vec<u64>>,
}

impl Block {
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::from((self.cells.len() as u32).to_le_bytes());
        let mut next = 0;
        for &cell in &self.cells {
            let mut gap = cell - next;
            while gap >= 0x80 {
                bytes.push(gap as u8 | 0x80);
                gap >>= 7;
            }
            bytes.push(gap as u8);
            next = cell + 1;
        }
        for words in &self.planes {
            bytes.reserve(8 * words.len());
            for word in words {
                bytes.extend_from_slice(&word.to_le_bytes());
            }
        }
        bytes
    }

    /// The block's cells must be in `allowed`, and no cell can have counted more than the state's `points`.
    pub(super) fn decode(bytes: &[u8], planes: &[Plane], allowed: std::ops::Range<u64>, points: u64) -> Result<Self> {
        let misfit = || damaged("a block of cells has the wrong length");
        let (count, rest) = bytes.split_first_chunk().ok_or_else(misfit)?;
        let count = u32::from_le_bytes(*count) as usize;
        if !(1..=CELLS).contains(&count) {
            return Err(misfit());
        }
        let length = rest.len().checked_sub(8 * count * planes.iter().map(Plane::words).sum::<usize>());
        let (gaps, mut words) = rest.split_at(length.ok_or_else(misfit)?);

        let mut cells = Vec::with_capacity(count);
        let mut next = 0u64;
        for gap in gaps.split_inclusive(|byte| byte & 0x80 == 0) {
            if gap.len() > 9 || gap[gap.len() - 1] & 0x80 != 0 || cells.len() == count {
                return Err(misfit());
            }
            let cell = next.saturating_add(gap.iter().rfold(0, |gap, byte| gap << 7 | u64::from(byte & 0x7f)));
            if !allowed.contains(&cell) {
                return Err(damaged("a cell is out of order, or outside the grid"));
            }
            cells.push(cell);
            next = cell + 1;
        }
        if cells.len() != count {
            return Err(misfit());
        }
        let plane = |plane: &Plane| {
            let own = words.split_off(..8 * count * plane.words()).unwrap_or_default();
            let own: Vec<_> = own.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect();
            match points == 0 || *plane == Plane::Count && own.iter().any(|&count| count > points) {
                true => Err(damaged("a cell has more points than were read")),
                false => Ok(own),
            }
        };
        Ok(Self { cells, planes: planes.iter().map(plane).collect::<Result<_>>()? })
    }
}
