//! Cuts sorted runs into batches for a user's `gather`.
//!
//! A batch is some consecutive cells, with the records of all the points within their reach. Neighbouring batches
//! overlap, so there are no seams, and only one batch at a time need fit in memory.

use std::ops::Range;

use super::points::sort_wholly;
use crate::backend::PassSpec;
use crate::program::kernel::RecordShape;
use crate::util::error::{Error, ErrorKind};
use crate::util::host::HostBuffer;
use crate::util::human;

/// Spooled runs are paged out after this many bytes of them have been read.
const RESIDENT_BYTES: usize = 16 << 20;

pub(crate) struct Batch<'a> {
    /// Slots of the planes.
    pub cells: Range<u64>,
    /// Parts of the runs, each in the order of its cells.
    pub pieces: Vec<&'a [u64]>,
    pub records: usize,
}

impl Batch<'_> {
    /// The records in the order that `gather` sees them. `room` must hold them twice over.
    pub(crate) fn sorted<'r>(&self, shape: RecordShape, room: &'r mut HostBuffer) -> &'r [u64] {
        let words = self.records * shape.words;
        let (records, spare) = room.cast_mut::<u64>()[..2 * words].split_at_mut(words);
        let mut rest = &mut *records;
        for piece in &self.pieces {
            rest.split_off_mut(..piece.len()).expect("the pieces were counted").copy_from_slice(piece);
        }
        sort_wholly(shape, records, spare)
    }
}

/// The batches that have any records, in the order of their cells.
pub(crate) struct Batches<'a> {
    runs: &'a [HostBuffer],
    shape: RecordShape,
    /// What the first and the last cell within reach in each row add to a cell's number, ascending.
    rows: Vec<[i64; 2]>,
    /// Batches are halved until they have no more records than this, unless that would mostly copy their overlap.
    preferred: usize,
    /// Only a batch of one cell has more records than this.
    capacity: usize,
    /// Cells that are still to be cut, the last first, each with the part of every run that can reach them.
    pending: Vec<(Range<u64>, Vec<&'a [u64]>)>,
    resident_bytes: usize,
}

impl<'a> Batches<'a> {
    /// The planes have `slots` states each. They must be dense if the kernel has a reach.
    pub(crate) fn new(
        spec: &PassSpec,
        slots: usize,
        runs: &'a [HostBuffer],
        preferred: usize,
        capacity: usize,
    ) -> Self {
        let (_, shape) = spec.program.gathered().expect("only a job that gathers has batches");
        let [x, y, z] = [0, 1, 2].map(|axis| spec.program.reach(axis) as i64);
        let [width, height, _] = spec.stored_shape().map(|cells| cells as i64);
        let middles = (-z..=z).flat_map(|dz| (-y..=y).map(move |dy| (dz * height + dy) * width));
        Self {
            runs,
            shape,
            rows: middles.map(|middle| [middle - x, middle + x]).collect(),
            preferred: preferred.min(capacity),
            capacity,
            pending: vec![(0..slots as u64, runs.iter().map(HostBuffer::cast).collect())],
            resident_bytes: 0,
        }
    }

    /// Only the batches of these cells, which must ascend.
    pub(crate) fn only(mut self, cells: &[Range<u64>]) -> Self {
        let (_, runs) = self.pending.remove(0);
        self.pending = cells.iter().rev().map(|cells| (cells.clone(), runs.clone())).collect();
        self
    }

    /// The runs of cells that are within reach of some cells, ascending and apart.
    fn within_reach(&self, cells: &Range<u64>) -> Vec<Range<i64>> {
        let mut reached: Vec<Range<i64>> = Vec::new();
        for [first, last] in &self.rows {
            let row = cells.start as i64 + first..cells.end as i64 + last;
            match reached.last_mut() {
                Some(before) if before.end >= row.start => before.end = row.end,
                _ => reached.push(row),
            }
        }
        reached
    }

    /// The records of a run that are in some cells.
    fn piece(&self, run: &'a [u64], cells: Range<i64>) -> &'a [u64] {
        let words = self.shape.words;
        let first_of = |wanted: i64| {
            let mut range = 0..run.len() / words;
            while !range.is_empty() {
                let middle = range.start.midpoint(range.end);
                if i64::from(self.shape.cell(&run[middle * words..])) < wanted {
                    range.start = middle + 1;
                } else {
                    range.end = middle;
                }
            }
            range.start * words
        };
        &run[first_of(cells.start)..first_of(cells.end)]
    }

    fn have_read(&mut self, records: usize) {
        self.resident_bytes += records * self.shape.bytes();
        if self.resident_bytes >= RESIDENT_BYTES {
            self.resident_bytes = 0;
            self.runs.iter().for_each(HostBuffer::page_out);
        }
    }
}

impl<'a> Iterator for Batches<'a> {
    type Item = Batch<'a>;

    fn next(&mut self) -> Option<Batch<'a>> {
        loop {
            let (cells, mut runs) = self.pending.pop()?;
            let reached = self.within_reach(&cells);
            for run in &mut runs {
                *run = self.piece(run, reached[0].start..reached[reached.len() - 1].end);
            }
            runs.retain(|run| !run.is_empty());
            let pieces_of = |&run| reached.iter().map(|cells| self.piece(run, cells.clone())).collect::<Vec<_>>();
            let pieces = Vec::from_iter(runs.iter().flat_map(pieces_of).filter(|piece| !piece.is_empty()));
            let records = pieces.iter().map(|piece| piece.len()).sum::<usize>() / self.shape.words;

            let length = cells.end - cells.start;
            let overlap = (self.rows[0][1] - self.rows[0][0]) as u64;
            let is_worth_halving = records > self.preferred && length > 2 * overlap;
            if length > 1 && (is_worth_halving || records > self.capacity) {
                let middle = cells.start.midpoint(cells.end);
                self.pending.extend([(middle..cells.end, runs.clone()), (cells.start..middle, runs)]);
            } else if records > 0 {
                self.have_read(records);
                return Some(Batch { cells, pieces, records });
            }
        }
    }
}

/// The error for a cell that has this many points within reach. They take `needed` bytes, and there is `room`.
pub(crate) fn too_many_points(points: usize, needed: usize, room: usize) -> Error {
    let [needed, room] = [needed, room].map(|bytes| human::bytes(bytes as u64));
    Error::new(ErrorKind::Memory, "a cell has too many points for `gather`")
        .because(format!("with those within its reach it has {}, which need {needed}", human::count(points as u64)))
        .because(format!("the rest of the job leaves {room} for them"))
        .help("raise the memory limit; or use a smaller cell or segment, a shorter reach or fewer columns")
}
