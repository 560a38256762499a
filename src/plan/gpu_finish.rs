//! What a GPU does with its planes after a pass, and the memory that takes.

use super::choice::SMALL;
use super::{Finish, Workload};
use crate::grid::{TILE, TILE_CELLS};

/// The tiles that one launch finishes take up to this many bytes.
pub(crate) const TILE_RUN_BYTES: usize = 1 << 20;
/// The flags of a launch come back with its tiles, before them.
pub(crate) const FLAG_BYTES: usize = 256;
const MOST_MARK_BYTES: usize = 32 << 20;
const MOST_COLLECTED: usize = 1 << 25;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Finishing {
    /// The planes come back whole.
    Download,
    /// The occupied cells are sorted and come back alone, up to this many at a time.
    Collect { records: usize },
    /// Bands are computed there, with holes filled from `fill` cells away. They come back to one of several buffers.
    Tiles { fill: usize, buffers: usize },
    /// The kept points are marked there, in a bitmap of this many bytes at a time.
    Marks { bytes: usize },
    /// A copy of the planes stays there as the result.
    Resident,
}

impl Finishing {
    /// Fewer cells than this are finished on the host in less time than a kernel for them takes to load.
    pub(super) const WORTH_A_KERNEL: usize = 1 << 20;

    /// The quickest way, if there is one better than [`Download`](Self::Download).
    pub(super) fn on_device(workload: Workload<'_>, threads: usize) -> Option<Self> {
        let Workload { program, extent, stats } = workload;
        let cells = extent.cells();
        let points = stats.size.about().map_or(usize::MAX, |points| points as usize);
        // A large grid of voxels is nearly always mostly empty, whatever the number of points.
        let is_large = (cells * program.cell_bytes()) as f64 > SMALL;
        let may_be_mostly_empty = extent.slots.is_some() || is_large && (extent.axes.len() == 3 || points < cells / 2);
        match extent.finish {
            Finish::Resident { code: Some(_) } | Finish::WithBands { .. } => Some(Self::Resident),
            // These marks are a part of the result, so the pass needs room only for its flags.
            Finish::Indexes { code: Some(_), stays: true } => Some(Self::Marks { bytes: FLAG_BYTES }),
            _ if cells < Self::WORTH_A_KERNEL || stats.once => None,
            Finish::Tiles { fill, code: Some(_) } => Some(Self::Tiles { fill, buffers: threads }),
            Finish::Indexes { code: Some(_), .. } => {
                Some(Self::Marks { bytes: (points / 8).clamp(1 << 16, MOST_MARK_BYTES).next_multiple_of(256) })
            }
            Finish::Tiles { .. } => None,
            _ => may_be_mostly_empty
                .then(|| Self::Collect { records: (cells.min(points) / 8).clamp(1 << 16, MOST_COLLECTED) }),
        }
    }

    /// The sizes of the three parts of its working space on the device.
    pub(crate) fn space(self, widest_plane: usize) -> [usize; 3] {
        match self {
            Self::Download | Self::Resident => [0; 3],
            // A count; the records; and room to sort them, where each plane's states are then gathered.
            Self::Collect { records } => [8, 16 * records, widest_plane.max(16) * records],
            // The flags and tiles; the cells that holes are filled from; and their weights.
            Self::Tiles { fill: 0, .. } => [FLAG_BYTES + TILE_RUN_BYTES, 0, 0],
            Self::Tiles { fill, .. } => {
                let around = Self::tiles_at_once(size_of::<f32>()) * (TILE + 2 * fill).pow(2);
                [FLAG_BYTES + TILE_RUN_BYTES, 8 * around, 8 * (fill + 1).pow(2)]
            }
            Self::Marks { bytes } => [bytes, 0, 0],
        }
    }

    /// How many tiles one launch finishes, with values of this size.
    pub(crate) fn tiles_at_once(size: usize) -> usize {
        TILE_RUN_BYTES / TILE_CELLS / size.max(size_of::<f32>())
    }
}
