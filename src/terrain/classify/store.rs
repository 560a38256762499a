//! Makes the rasters that pass from step to step, a tile at a time on many threads.
//!
//! Only the tiles near points exist. A raster is in memory if there is room, and else in a temporary file.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::patch::{Patch, Rectangle};
use crate::source::raster::Values;
use crate::source::raster::tiled::{TILE_BYTES, TILE_SIDE, TileDirectory, TileKey, TiledValues};
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::host::{self, CachedFile, CachedFileWriter, HostBuffer, HostSpares};
use crate::util::human;
use crate::util::monitor::Monitor;

/// A raster stays in memory if it takes no more than one part in this many. Three are alive at most.
const RASTER_SHARES: u64 = 8;
/// The threads' buffers may take one part in this many.
const THREAD_SHARES: u64 = 2;
/// One thread's buffers may also take this much of what the process is allowed besides a limit.
const ALLOWANCE: u64 = 8 << 20;
/// The last step's two rasters share one cache. A raster that is smaller than its share is not worth a file.
const CACHE_SHARERS: usize = 2;

/// How much of the host's memory the steps may take.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub bytes: u64,
    /// Whether it is a user's limit, against which later plans must count the rasters.
    pub is_limit: bool,
}

impl Room {
    /// As many of `threads` as can each hold this many bytes.
    pub(super) fn threads(self, threads: usize, each: usize) -> Result<usize> {
        let share = self.bytes / THREAD_SHARES;
        if each as u64 > share + ALLOWANCE {
            let least = human::bytes(((each as u64 - ALLOWANCE) * THREAD_SHARES).next_multiple_of(1 << 20));
            return Err(Error::new(
                ErrorKind::Memory,
                format!("the ground filter needs {least} of memory for this window"),
            )
            .help("raise --memory, or use a smaller --window or a larger --ground-cell"));
        }
        Ok(threads.min((share / each as u64) as usize).max(1))
    }
}

/// The tiles that every step has, and how they are worked on.
pub(super) struct Tiles<'a> {
    /// The cells of each tile that matter.
    areas: Vec<Rectangle>,
    directory: Arc<TileDirectory>,
    /// A step's result takes the memory of one that has been dropped.
    spares: Arc<HostSpares>,
    threads: usize,
    monitor: &'a Monitor,
}

/// A raster that is being made.
enum Draft {
    InMemory(HostBuffer),
    InFile(CachedFileWriter),
}

/// Where one tile of a draft goes.
enum Slot<'a> {
    InMemory(&'a mut [f32]),
    /// With the place of its first word.
    InFile(&'a CachedFileWriter, usize),
}

impl<'a> Tiles<'a> {
    pub(super) fn new(areas: BTreeMap<TileKey, Rectangle>, threads: usize, monitor: &'a Monitor) -> Self {
        let directory = Arc::new(TileDirectory::new(areas.keys().copied()));
        Self { areas: areas.into_values().collect(), directory, spares: HostSpares::new(usize::MAX), threads, monitor }
    }

    /// Makes `N` rasters. `step` writes one tile of each, over the area that its patches have.
    pub(super) fn make<W: Default, const N: usize>(
        &self,
        name: &'static str,
        room: Room,
        step: impl Fn(&mut W, &mut [Patch; N]) + Sync,
    ) -> Result<[TiledValues; N]> {
        let mut drafts = (0..N).map(|_| self.draft(room)).collect::<Result<Vec<_>>>()?;
        {
            let mut slots = Vec::from_iter(drafts.iter_mut().map(|draft| draft.slots(self.directory.bytes().len())));
            let tasks =
                self.areas.iter().map(move |area| (area, Vec::from_iter(slots.iter_mut().flat_map(Iterator::next))));
            let tasks = Mutex::new(tasks);
            let next_task = || tasks.lock().unwrap_or_else(PoisonError::into_inner).next();
            let work = |()| -> Result<()> {
                let _span = self.monitor.timeline.as_ref().map(|timeline| timeline.span(name));
                let mut workspace = W::default();
                let mut patches = std::array::from_fn(|_| Patch::default());
                let mut words = Vec::new();
                while let Some((area, slots)) = next_task() {
                    self.monitor.cancel.check()?;
                    patches.iter_mut().for_each(|patch| patch.move_to(area.clone()));
                    step(&mut workspace, &mut patches);
                    slots.into_iter().zip(&patches).try_for_each(|(slot, patch)| slot.store(patch, &mut words))?;
                }
                Ok(())
            };
            host::in_threads(vec![(); self.threads.min(self.areas.len())], work)?
                .into_iter()
                .collect::<Result<()>>()?;
        }
        let rasters = drafts.into_iter().map(|draft| self.finish(draft, room)).collect::<Result<Vec<_>>>()?;
        Ok(rasters.try_into().unwrap_or_else(|_| unreachable!("there is one for each draft")))
    }

    fn draft(&self, room: Room) -> Result<Draft> {
        let directory = self.directory.bytes();
        let bytes = directory.len() + self.areas.len() * TILE_BYTES;
        if is_small(bytes) || bytes as u64 <= room.bytes / RASTER_SHARES {
            let mut buffer = HostBuffer::to_overwrite(bytes, &Arc::downgrade(&self.spares))?;
            buffer[..directory.len()].copy_from_slice(directory);
            return Ok(Draft::InMemory(buffer));
        }
        self.spares.clear();
        let file = CachedFileWriter::new()?;
        file.write(0, bytemuck::cast_slice(directory))?;
        Ok(Draft::InFile(file))
    }

    fn finish(&self, draft: Draft, room: Room) -> Result<TiledValues> {
        let stored = match draft {
            Draft::InMemory(buffer) => {
                Values::InMemory { is_counted: room.is_limit && !is_small(buffer.len()), buffer }
            }
            Draft::InFile(file) => Values::InFile(file.finish(CACHE_SHARERS)?),
        };
        Ok(TiledValues { directory: self.directory.clone(), stored })
    }
}

fn is_small(bytes: usize) -> bool {
    bytes <= CachedFile::CACHE_BYTES / CACHE_SHARERS
}

impl Draft {
    /// Each tile's slot, in order. They begin `offset` bytes in.
    fn slots(&mut self, offset: usize) -> Box<dyn Iterator<Item = Slot<'_>> + Send + '_> {
        match self {
            Self::InMemory(buffer) => {
                Box::new(buffer[offset..].chunks_mut(TILE_BYTES).map(bytemuck::cast_slice_mut).map(Slot::InMemory))
            }
            Self::InFile(file) => {
                let file = &*file;
                Box::new((offset..).step_by(TILE_BYTES).map(move |byte| Slot::InFile(file, byte / size_of::<f64>())))
            }
        }
    }
}

impl Slot<'_> {
    /// `words` is a buffer.
    fn store(self, patch: &Patch, words: &mut Vec<f64>) -> Result<()> {
        match self {
            Self::InMemory(tile) => lay_out(patch, tile),
            Self::InFile(file, first) => {
                words.resize(TILE_BYTES / size_of::<f64>(), 0.0);
                lay_out(patch, bytemuck::cast_slice_mut(words));
                file.write(first, words)?;
            }
        }
        Ok(())
    }
}

/// Writes the whole tile that a patch is a part of.
fn lay_out(patch: &Patch, tile: &mut [f32]) {
    let area = &patch.area;
    if patch.values.len() < tile.len() {
        tile.fill(f32::NAN);
    }
    let [west, south] = [area.columns.start, area.rows.start].map(|along| along.rem_euclid(TILE_SIDE as i64) as usize);
    for (out, row) in tile.chunks_mut(TILE_SIDE).skip(south).zip(patch.values.chunks(area.width())) {
        out[west..][..row.len()].copy_from_slice(row);
    }
}

/// Copies a raster's values to a patch, over the patch's area.
pub(super) fn read(raster: &TiledValues, patch: &mut Patch) {
    /// One read of a file brings this many rows of a tile.
    const ROWS: usize = 16;
    let mut rows = [0.0; ROWS * TILE_SIDE];
    for key in patch.area.coarser(TILE_SIDE).cells() {
        let tile = Rectangle::of_cell(key).finer(TILE_SIDE);
        let part = tile.overlap(&patch.area);
        for first in part.rows.clone().step_by(ROWS) {
            let count = ROWS.min((part.rows.end - first) as usize);
            let wanted = &mut rows[..(count - 1) * TILE_SIDE + part.width()];
            let found = raster.read(part.columns.start, first, wanted);
            for (row, values) in (first..).zip(found.chunks(TILE_SIDE)) {
                patch.row_mut(&part, row).copy_from_slice(&values[..part.width()]);
            }
        }
    }
}
