//! How a grid is stored: whole, a window at a time, or only where it has points.

use std::fmt;

use crate::geometry::{AxisRange, Window};
use crate::grid::TILE;
use crate::program::kernel::Program;
use crate::program::statistics::{BandCode, Statistics};
use crate::util::human;

/// What becomes of a window's planes after its pass.
///
/// `code` computes the bands on a GPU. It is `None` if only the host can.
#[derive(Clone, Debug, Default)]
pub(crate) enum Finish {
    /// They are kept on the host.
    #[default]
    Planes,
    /// Their bands go to a writer as tiles, with holes filled from `fill` cells away.
    Tiles { fill: usize, code: Option<BandCode> },
    /// Their first band is listed. It has the indexes of the points that thinning keeps.
    ///
    /// With `stays`, the list is for the GPU.
    Indexes { code: Option<BandCode>, stays: bool },
    /// They stay on the GPU, where their bands can be computed. A pass that has no cells leaves its outputs there.
    Resident { code: Option<BandCode> },
    /// They come to the host together with their bands, which the GPU has computed as it does those of resident planes.
    WithBands { code: BandCode },
}

impl Finish {
    pub(crate) fn code(&self) -> Option<&BandCode> {
        match self {
            Self::Planes => None,
            Self::WithBands { code } => Some(code),
            Self::Tiles { code, .. } | Self::Indexes { code, .. } | Self::Resident { code } => code.as_ref(),
        }
    }

    /// Whether the result is wanted on the GPU.
    pub(crate) fn stays(&self) -> bool {
        matches!(self, Self::Resident { .. } | Self::Indexes { stays: true, .. })
    }

    /// The same, for a later run of its job with other parameters. `None` if those need other code.
    pub(crate) fn with_numbers_of(&self, program: &Program, statistics: &Statistics) -> Option<Self> {
        let Some(old) = self.code() else { return Some(self.clone()) };
        let code = statistics.band_code(program).filter(|new| new.text == old.text)?;
        Some(match self {
            Self::Resident { .. } => Self::Resident { code: Some(code) },
            Self::WithBands { .. } => Self::WithBands { code },
            _ => self.clone(),
        })
    }
}

/// The cells of one pass.
#[derive(Clone, Debug, Default)]
pub(crate) struct Extent {
    /// A pass that has no cells, such as a bounds pass or a map, has none.
    pub axes: Vec<AxisRange>,
    /// How many cells have room, if only the occupied ones are stored.
    pub slots: Option<usize>,
    pub finish: Finish,
    /// The share of the grid's cells that are stored, which is a guess at the share of the points too.
    pub share: f64,
}

impl Extent {
    /// The states in each plane.
    pub(crate) fn cells(&self) -> usize {
        self.slots.unwrap_or_else(|| self.axes.iter().map(AxisRange::len).reduce(usize::saturating_mul).unwrap_or(0))
    }

    /// How many cells a radius makes each point visit.
    pub(crate) fn neighbours(&self) -> usize {
        self.axes.iter().map(|range| 2 * range.spread + 1).fold(1, usize::saturating_mul)
    }

    /// The most cells that a point is folded into: those within the radius of each of its periodic images, or its zones.
    pub(crate) fn most_visits(&self, program: &Program) -> usize {
        let images = self.axes.iter().map(|range| range.periods().ceil() as usize);
        images.fold(self.neighbours(), usize::saturating_mul).saturating_mul(program.most_zones())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Storage {
    pub(super) shape: [usize; 3],
    /// The shape of a window.
    pub(super) size: [usize; 3],
    /// Each axis's range, but for its cells, which depend on the window.
    pub(super) axes: Vec<AxisRange>,
    pub slots: Option<usize>,
    /// The most cells that can be occupied, going by the headers.
    pub(super) occupied: f64,
    /// What the job would like done with the planes.
    pub(super) finish: Finish,
    /// How much more margin a strip needs along `y`, to fill its own holes.
    pub(super) strip_margin: usize,
}

impl Storage {
    /// Where windows begin and end along each axis.
    pub(crate) fn cuts(&self) -> [Vec<usize>; 3] {
        std::array::from_fn(|axis| {
            let short = self.shortening(axis);
            let starts =
                (0..self.shape[axis] + short).step_by(self.size[axis]).map(|start| start.saturating_sub(short));
            starts.chain([self.shape[axis]]).collect()
        })
    }

    /// How much shorter the first window along an axis is. A raster's tiles are counted from the north, and so are strips.
    pub(super) fn shortening(&self, axis: usize) -> usize {
        match axis == 1 && self.gives_tiles() {
            true => self.shape[1].next_multiple_of(self.size[1]) - self.shape[1],
            false => 0,
        }
    }

    /// The windows that a run begins with, in the order of their passes.
    pub(crate) fn windows(&self) -> Vec<Window> {
        let mut windows = Window::between(&self.cuts());
        if self.gives_tiles() {
            windows.reverse();
        }
        windows
    }

    /// What a sparse window is folded as if it has too many occupied cells. Strips stay strips as long as they can.
    pub(crate) fn halves(&self, window: &Window) -> Option<[Window; 2]> {
        let cut_axis = (0..3).find(|&axis| self.size[axis] < self.shape[axis]);
        cut_axis.and_then(|axis| window.halves_along(axis)).or_else(|| window.halves())
    }

    pub(crate) fn passes(&self) -> usize {
        self.shape.iter().zip(self.size).map(|(cells, size)| cells.div_ceil(size)).product()
    }

    /// Whether one pass should be enough. A sparse grid may turn out to need more than its windows.
    pub(crate) fn is_one_pass(&self) -> bool {
        self.passes() == 1 && self.slots.is_none_or(|slots| slots as f64 >= self.occupied.floor())
    }

    /// Whether each window goes to the writer as soon as it is folded. It must be a strip of whole tiles.
    pub(crate) fn gives_tiles(&self) -> bool {
        let [width, height, layers] = self.size;
        let is_strip = [width, layers] == [self.shape[0], self.shape[2]];
        let has_whole_tiles = height == self.shape[1] || height.is_multiple_of(TILE);
        matches!(self.finish, Finish::Tiles { .. }) && self.slots.is_none() && is_strip && has_whole_tiles
    }

    /// Whether the result is made on the GPU, as is wanted. A grid's planes must have every cell, in one window.
    pub(crate) fn makes_result_on_gpu(&self) -> bool {
        match self.finish {
            Finish::Resident { code: Some(_) } | Finish::WithBands { .. } => self.slots.is_none() && self.passes() == 1,
            Finish::Indexes { code: Some(_), stays } => stays,
            _ => false,
        }
    }

    pub(crate) fn extent(&self, window: &Window) -> Extent {
        let axes = self.axes.iter().zip(&window.0).map(|(range, cells)| AxisRange { cells: cells.clone(), ..*range });
        let axes = Vec::from_iter(axes);
        let share =
            axes.iter().zip(self.shape).map(|(range, all)| (range.len() as f64 / all as f64).min(1.0)).product();
        let mut extent = Extent { axes, slots: self.slots, finish: self.finish.clone(), share };
        match self.finish {
            Finish::Resident { .. } | Finish::WithBands { .. } if !self.makes_result_on_gpu() => {
                extent.finish = Finish::Planes
            }
            Finish::Tiles { .. } if !self.gives_tiles() => extent.finish = Finish::Planes,
            Finish::Tiles { .. } if self.passes() > 1 => extent.axes[1].margin += self.strip_margin,
            _ => {}
        }
        extent
    }

    pub(crate) fn largest(&self) -> Extent {
        self.extent(&Window::whole(&self.size))
    }
}

impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size: Vec<_> = self.size[..self.axes.len()].iter().map(|&cells| human::count(cells as u64)).collect();
        let size = size.join(" × ");
        match (self.slots, self.passes()) {
            (Some(slots), _) => write!(f, "only the occupied cells, up to {} in a pass", human::count(slots as u64)),
            (None, 1) => f.write_str("every cell, at once"),
            (None, _) if self.gives_tiles() => write!(f, "{size} cells in each pass, which are then written"),
            (None, _) => write!(f, "{size} cells in each pass; finished ones may wait in temporary files"),
        }
    }
}
