//! Puts the points that thinning keeps into the order of their indexes, by an external sort.
//!
//! A *row* is an index, and for centroids the bits of three means. Rows are sorted in runs, which stay in memory while
//! they fit and go to temporary files after that.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rayon::prelude::*;

use crate::grid::WindowPlanes;
use crate::program::expr::{BLOCK, Evaluator};
use crate::program::statistics::{Band, Cells};
use crate::util::error::Result;
use crate::util::host::{BufferWriter, HostBuffer};

/// A thread reads this many slots of the planes at a time.
const SLOTS_AT_ONCE: usize = 1 << 13;
/// Spooled runs are paged out after this many rows have been merged.
const RESIDENT_ROWS: usize = 1 << 16;

/// Each row has `WORDS` words.
pub(super) struct KeptRows<const WORDS: usize> {
    runs: Vec<HostBuffer>,
    /// The rows that are in no run yet, and how many there are.
    unsorted: HostBuffer,
    count: usize,
    /// How many more bytes of runs may stay in memory.
    allowance: usize,
}

impl<const WORDS: usize> KeptRows<WORDS> {
    const ROW_BYTES: usize = WORDS * size_of::<u64>();

    /// Room for about `most` rows, of which `allowance` bytes are in memory.
    pub(super) fn new(most: usize, allowance: usize) -> Result<Self> {
        let capacity = most.min(allowance / Self::ROW_BYTES).max(SLOTS_AT_ONCE);
        Ok(Self { runs: Vec::new(), unsorted: HostBuffer::zeroed(capacity * Self::ROW_BYTES)?, count: 0, allowance })
    }

    /// Adds rows that are sorted already.
    pub(super) fn add_run(&mut self, run: HostBuffer) -> Result<()> {
        let left = self.allowance.checked_sub(run.len());
        self.runs.push(if left.is_some() { run } else { HostBuffer::spooled(&run)? });
        self.allowance = left.unwrap_or(0);
        Ok(())
    }

    /// Adds a row of the bands' values for each slot whose first band has one. It works on rayon's threads.
    pub(super) fn add_planes(&mut self, planes: &WindowPlanes, bands: &[Band]) -> Result<()> {
        let capacity = self.unsorted.len() / Self::ROW_BYTES;
        let starts = Vec::from_iter((0..planes.slots()).step_by(SLOTS_AT_ONCE));
        for starts in starts.chunks(8 * rayon::current_num_threads()) {
            let found = starts
                .par_iter()
                .map_init(Evaluator::default, |evaluator, &start| rows_from(planes, bands, start, evaluator));
            for rows in found.collect::<Vec<Vec<[u64; WORDS]>>>() {
                if self.count + rows.len() > capacity {
                    self.sort();
                    self.runs.push(HostBuffer::spooled(&self.unsorted[..self.count * Self::ROW_BYTES])?);
                    self.count = 0;
                }
                self.unsorted.cast_mut()[self.count..][..rows.len()].copy_from_slice(&rows);
                self.count += rows.len();
            }
        }
        Ok(())
    }

    fn sort(&mut self) {
        self.unsorted.cast_mut::<[u64; WORDS]>()[..self.count].par_sort_unstable_by_key(|row| row[0]);
    }

    /// A column for each word of the rows, in order. It works on rayon's threads.
    pub(super) fn into_columns(mut self) -> Result<Vec<HostBuffer>> {
        self.sort();
        self.unsorted.truncate(self.count * Self::ROW_BYTES);
        if self.count > 0 || self.runs.is_empty() {
            self.runs.push(self.unsorted);
        }
        if WORDS == 1 && self.runs.len() == 1 { Ok(self.runs) } else { merge::<WORDS>(&self.runs) }
    }
}

fn rows_from<const WORDS: usize>(
    planes: &WindowPlanes,
    bands: &[Band],
    start: usize,
    evaluator: &mut Evaluator,
) -> Vec<[u64; WORDS]> {
    let end = planes.slots().min(start + SLOTS_AT_ONCE);
    let mut rows = Vec::new();
    let mut values = [[0.0; BLOCK]; WORDS];
    for first in (start..end).step_by(BLOCK) {
        let count = BLOCK.min(end - first);
        let cells = Cells { planes: &planes.planes, range: first..first + count, measure: 1.0 };
        for (band, values) in bands.iter().zip(&mut values) {
            evaluator.run(&band.term, &cells, &mut values[..count]);
        }
        for at in (0..count).filter(|&at| !values[0][at].is_nan()) {
            rows.push(std::array::from_fn(
                |word| if word == 0 { values[0][at] as u64 } else { values[word][at].to_bits() },
            ));
        }
    }
    rows
}

fn merge<const WORDS: usize>(runs: &[HostBuffer]) -> Result<Vec<HostBuffer>> {
    let mut rests: Vec<&[[u64; WORDS]]> = runs.iter().map(HostBuffer::cast).collect();
    let bytes = size_of::<u64>() * rests.iter().map(|rows| rows.len()).sum::<usize>();
    let spools = runs.iter().any(HostBuffer::is_spooled);
    let mut columns = (0..WORDS).map(|_| BufferWriter::new(bytes, spools)).collect::<Result<Vec<_>>>()?;
    let head = |run: usize, rows: &[[u64; WORDS]]| rows.first().map(|row| Reverse((row[0], run)));
    let mut heads: BinaryHeap<_> = rests.iter().enumerate().filter_map(|(run, rows)| head(run, rows)).collect();
    let mut resident = 0;
    while let Some(Reverse((_, run))) = heads.pop() {
        // A window has whole stretches of the input, so a run often stays ahead for long.
        let next_of_others = heads.peek().map_or(u64::MAX, |Reverse((index, _))| *index);
        let ahead = rests[run].iter().take(RESIDENT_ROWS).take_while(|row| row[0] <= next_of_others).count();
        let (rows, rest) = rests[run].split_at(ahead);
        for (word, column) in columns.iter_mut().enumerate() {
            rows.iter().try_for_each(|row| column.push(&row[word].to_ne_bytes()))?;
        }
        rests[run] = rest;
        heads.extend(head(run, rest));
        resident += ahead;
        if resident >= RESIDENT_ROWS {
            resident = 0;
            runs.iter().for_each(HostBuffer::page_out);
        }
    }
    columns.into_iter().map(BufferWriter::finish).collect()
}
