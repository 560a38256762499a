//! Folds the blocks of some states into one grid, a window at a time if it is too large for memory.

use std::ops::Range;
use std::time::Instant;

use super::agree::{Fit, agree};
use super::block::Block;
use super::header::{Header, Points};
use super::import::Import;
use super::keys::Keys;
use super::part::{Part, Position};
use super::windows::Windows;
use crate::grid::{Counts, Grid, MemoryUse, Placement, Report, State, WindowPlanes};
use crate::program::kernel::PassCounters;
use crate::source::crs::Crs;
use crate::util::cancel::Cancel;
use crate::util::error::Result;
use crate::util::host::{self, HostBuffer};

/// Planes this small are held whole, without asking what memory there is.
const SMALL: u64 = 1 << 20;
/// What an occupied cell of a sparse window takes besides its planes: its key, and space to gather the keys in.
const KEY_BYTES: u64 = 16;
/// Each window is a few mappings, of which a process can have only so many.
const MOST_MAPPINGS: usize = 1 << 14;

#[derive(Default)]
pub(crate) struct Merger {
    /// The most that the planes in memory should take. The default is half of what is free.
    pub memory: Option<u64>,
    pub threads: Option<usize>,
    pub cancel: Cancel,
    /// The system that all parts are taken to be in, whatever they state.
    pub crs: Option<Crs>,
}

/// Takes some ascending cells with their planes, and says whether it wants more.
type Take<'a> = dyn FnMut(&[u64], &Block) -> Result<bool> + 'a;

/// A part that has cells left.
struct Source<'a> {
    part: Part<'a>,
    fit: Fit,
    position: Position,
    /// The part has no more cells below this cell of the merged grid.
    next: u64,
}

impl Merger {
    pub(crate) fn merge(&self, parts: Vec<Part<'_>>) -> Result<Grid> {
        let started = Instant::now();
        let (header, fits) = agree(&parts, self.crs.as_ref())?;
        let import = Import::new(&header);
        let cells = header.cells().unwrap_or(0);
        // Every cell is held only where the parts' own sizes justify that.
        let occupied = parts.iter().map(|part| part.most_cells).fold(0, u64::saturating_add);
        let dense = cells / 2 <= occupied;
        let plane_bytes = import.ops.iter().map(|op| op.size() as u64).sum::<u64>();
        let slot_bytes = if dense { plane_bytes } else { plane_bytes + KEY_BYTES };
        let most_windows = MOST_MAPPINGS / (import.ops.len() + 1);
        let most_slots = self.most_slots(if dense { cells } else { occupied }, slot_bytes, most_windows);
        let mut windows = Windows::new(&header.shape(), most_windows);

        let sources =
            parts.into_iter().zip(fits).map(|(part, fit)| Source { position: part.start, part, fit, next: 0 });
        let mut sources: Vec<_> = sources.collect();
        let mut merged = Vec::new();
        let mut largest = 0;
        while !windows.are_done() {
            let keys = if dense {
                while windows.cells() > most_slots && windows.halve() {}
                None
            } else {
                Some(self.keys(&sources, &header, &mut windows, most_slots)?)
            };
            let slots = keys.as_ref().map_or(windows.cells() as usize, |keys| keys.cast::<u64>().len());
            largest = largest.max(slots as u64);
            let range = windows.range();
            let window = windows.take();
            let planes = import.ops.iter().map(|&op| Ok((op, HostBuffer::zeroed(slots * op.size())?)));
            let mut planes = WindowPlanes { window, margins: [0; 3], planes: planes.collect::<Result<_>>()?, keys };
            // A part is dropped as soon as it has given all that it has.
            for mut source in std::mem::take(&mut sources) {
                let mut absorb = |keys: &[u64], block: &Block| {
                    source.absorb(keys, block, &import, &mut planes);
                    Ok(true)
                };
                if let Some(rest) = source.visit(&header, &range, &self.cancel, &mut absorb)? {
                    (source.position, source.next) = rest;
                    sources.push(source);
                }
            }
            let is_alone = merged.is_empty() && windows.are_done();
            if !is_alone {
                planes.spool()?;
            }
            merged.push(planes);
        }
        let mut state = State::new(merged, import.statistics(&header), header.geometry(), &header.halo(), header.fill)?;
        let points_beyond = std::array::from_fn(|at| header.axes.get(at).map_or([false; 2], |axis| axis.points_beyond));
        state.placement = Placement {
            indexes: header.indexes.clone(),
            halo: header.halo(),
            points_beyond,
            fills_from_halo: header.fills_from_halo,
        };
        let threads = self.threads.unwrap_or_else(host::cores);
        let report = report(&header, largest * slot_bytes, started);
        Ok(Grid::new(state, header.crs.and_then(|crs| crs.restore()), report, threads))
    }

    /// How many cells the planes of one window may hold, of `slots` in all that each take `slot_bytes`.
    fn most_slots(&self, slots: u64, slot_bytes: u64, most_windows: usize) -> u64 {
        let room = match self.memory {
            Some(limit) => limit,
            None if slots.saturating_mul(slot_bytes) <= SMALL => SMALL,
            None => host::available_memory() / 2,
        };
        // Halving leaves windows partly filled, so a very small limit must not use up all that there can be.
        let fewest = slots.div_ceil((most_windows as u64 / 4).max(1));
        (room / slot_bytes).max(fewest)
    }

    /// The occupied cells of the current window, counted from its start. It is halved until it has `most` or fewer.
    fn keys(&self, sources: &[Source<'_>], header: &Header, windows: &mut Windows, most: u64) -> Result<HostBuffer> {
        let settle = |all: &mut Keys, windows: &mut Windows| {
            all.sort();
            while all.len() as u64 > most && windows.halve() {
                all.keep_below(windows.cells());
            }
        };
        let mut all = Keys::new()?;
        for source in sources {
            source.visit(header, &windows.range(), &self.cancel, &mut |keys, _| {
                if !all.has_room_for(keys.len()) {
                    settle(&mut all, windows);
                    all.grow(keys.len())?;
                }
                // The window may have been halved since this part's visit began.
                let end = windows.cells();
                let inside = keys.partition_point(|&key| key < end);
                all.extend(&keys[..inside]);
                Ok(inside == keys.len())
            })?;
        }
        settle(&mut all, windows);
        all.into_buffer()
    }
}

impl Source<'_> {
    /// Gives `take` this part's cells in a range of the merged grid, counted from its start, with their planes.
    /// Returns where the part goes on and its next cell, if it has cells beyond the range.
    fn visit(
        &self,
        merged: &Header,
        range: &Range<u64>,
        cancel: &Cancel,
        take: &mut Take<'_>,
    ) -> Result<Option<(Position, u64)>> {
        if self.next >= range.end {
            return Ok(Some((self.position, self.next)));
        }
        let mut next = None;
        let position = self.part.read(self.position, &mut |mut block| {
            cancel.check()?;
            let cells = self.renumber(&block.cells, merged);
            next = cells.iter().flatten().copied().find(|&cell| cell >= range.end);
            let wanted = |cell: &Option<u64>| cell.filter(|cell| range.contains(cell));
            let keys: Vec<_> = cells.iter().filter_map(wanted).map(|cell| cell - range.start).collect();
            if keys.len() < cells.len() {
                for words in &mut block.planes {
                    let by_cell = words.chunks(words.len() / cells.len()).zip(&cells);
                    let kept = by_cell.filter(|(_, cell)| wanted(cell).is_some());
                    *words = kept.flat_map(|(words, _)| words).copied().collect();
                }
            }
            let wants_more = take(&keys, &block)?;
            Ok(wants_more && next.is_none())
        })?;
        Ok(position.zip(next))
    }

    /// The numbers that some ascending cells have in the merged grid. A cell of a halo that is not kept has none.
    fn renumber(&self, cells: &[u64], merged: &Header) -> Vec<Option<u64>> {
        let [from, to] = [&self.part.header, merged].map(Header::shape);
        let own_halo = self.part.header.halo();
        let halo = merged.halo();
        let moved = |axis: usize, place: usize| {
            let [below, above] = self.fit.kept_halo[axis].map(|kept| own_halo[axis] - kept);
            let is_kept = (below..from[axis] - above).contains(&place);
            is_kept.then(|| place + self.fit.start[axis] + halo[axis] - own_halo[axis])
        };
        let mut row = 0..0;
        let mut row_start = None;
        let number = |&cell: &u64| {
            let cell = cell as usize;
            if !row.contains(&cell) {
                let line = cell / from[0];
                row = line * from[0]..(line + 1) * from[0];
                row_start =
                    moved(1, line % from[1]).zip(moved(2, line / from[1])).map(|(y, z)| (z * to[1] + y) * to[0]);
            }
            Some((row_start? + moved(0, cell - row.start)?) as u64)
        };
        cells.iter().map(number).collect()
    }

    fn absorb(&self, keys: &[u64], block: &Block, import: &Import, window: &mut WindowPlanes) {
        let slots: Vec<usize> = match &window.keys {
            None => keys.iter().map(|&key| key as usize).collect(),
            Some(all) => {
                let all = all.cast::<u64>();
                let mut slot = 0;
                let mut find = |key: &u64| {
                    slot += if all.get(slot + 1) == Some(key) {
                        1
                    } else {
                        all[slot..].partition_point(|other| other < key)
                    };
                    slot
                };
                keys.iter().map(&mut find).collect()
            }
        };
        let presence = window.planes[0].1.cast_mut::<u32>();
        for &slot in &slots {
            presence[slot] = 1;
        }
        for (number, &own) in self.fit.planes.iter().enumerate() {
            let plane = (self.part.header.planes[own], &block.planes[own][..]);
            import.absorb(number, plane, self.fit.shift, &slots, &mut window.planes);
        }
    }
}

fn report(header: &Header, host_bytes: u64, started: Instant) -> Report {
    let Points { used, outside, filtered, invalid } = header.points;
    let mut report = Report {
        points: Counts { read: header.points.read(), used, outside, filtered, invalid },
        kept: None,
        off_ground: None,
        decoded: PassCounters::default().into(),
        encoded: None,
        skipped: header.skipped.clone(),
        grid: (&header.geometry()).into(),
        device: "cpu".into(),
        passes: 0,
        read_in_passes: 0,
        segment_points: 0,
        threads: 1,
        memory: MemoryUse { host_bytes, ..MemoryUse::default() },
        seconds: started.elapsed().as_secs_f64(),
        notes: [header.notes.clone(), header.skipped.notes()].concat(),
    };
    report.add_off_ground(header.off_ground);
    report
}
