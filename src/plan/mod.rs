//! Plans: pure arithmetic from a program, a geometry and the memory at hand to a table of buffers.
//!
//! A back end allocates from the same numbers that the table is made of, so what is printed is what is taken.

mod cpu;
mod gpu;
mod pass;
mod table;

pub(crate) use cpu::{CpuPlan, QUEUE_LENGTH, QUEUES};
pub(crate) use gpu::{GpuPlan, RingShape, Transfer};
pub(crate) use pass::{Folded, Pass};
pub use table::{Allocation, Place, Plan};

use crate::error::{Error, ErrorKind, Result};
use crate::geometry::{Geometry, NO_CELL};
use crate::human;
use crate::kernel::Program;
use crate::points::Facts;

/// What a plan is made from.
#[derive(Clone, Copy)]
pub(crate) struct Needs<'a> {
    pub program: &'a Program,
    /// `None` for a survey, which has no cells.
    pub geometry: Option<&'a Geometry>,
    pub facts: &'a Facts,
    pub threads: usize,
    /// The user's choice, which a plan never overrides.
    pub segment: Option<usize>,
}

/// How much a job may take in one place.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Room {
    pub place: Place,
    pub free: u64,
    pub limit: Option<u64>,
}

impl Room {
    fn bytes(self) -> u64 {
        self.limit.unwrap_or(u64::MAX).min(self.free)
    }

    fn holds(self, table: &[Allocation]) -> bool {
        self.taken_by(table) <= self.bytes()
    }

    /// Pinned memory comes out of the host's.
    fn taken_by(self, table: &[Allocation]) -> u64 {
        let here = |row: &&Allocation| (row.place == Place::Device) == (self.place == Place::Device);
        table.iter().filter(here).map(|row| row.bytes).sum()
    }

    fn describe(self) -> String {
        match self.limit.filter(|&limit| limit <= self.free) {
            Some(limit) => format!("the memory limit is {}", human::bytes(limit)),
            None if self.place == Place::Device => format!("the GPU has {} free", human::bytes(self.free)),
            None => format!("this machine has {} of memory available", human::bytes(self.free)),
        }
    }
}

impl Needs<'_> {
    /// The number of cells, if they can be numbered at all.
    fn cells(&self, room: Room) -> Result<usize> {
        let cells = self.geometry.map_or(0.0, Geometry::cells);
        if cells < NO_CELL.into() { Ok(cells as usize) } else { Err(self.too_large(room, 0)) }
    }

    fn plane_bytes(&self) -> f64 {
        self.geometry.map_or(0.0, Geometry::cells) * self.program.cell_bytes() as f64
    }

    /// The number of thresholds along each axis.
    fn thresholds(&self) -> Vec<usize> {
        self.geometry.map(Geometry::shape).unwrap_or_default().into_iter().map(|cells| cells + 1).collect()
    }

    fn threshold_bytes(&self) -> usize {
        self.thresholds().iter().sum::<usize>() * size_of::<f64>()
    }

    /// The error for a job whose smallest plan needs `least` bytes, which `room` does not have.
    fn too_large(&self, room: Room, least: u64) -> Error {
        let (planes, have) = (self.plane_bytes(), room.bytes() as f64);
        let others = (least as f64 - planes).max(0.0);
        let Some(geometry) = self.geometry.filter(|_| planes > others) else {
            let remedy = if self.segment.is_some() { "use a smaller segment, or allow" } else { "allow" };
            return Error::new(ErrorKind::Memory, "not enough memory for the job")
                .because(format!("it needs at least {}, and {}", human::bytes(least), room.describe()))
                .help(format!("{remedy} it {} bytes or more", human::count(least)));
        };
        let shape: Vec<_> = geometry.shape().into_iter().map(|cells| human::count(cells as u64)).collect();
        let needs = format!("{} cells need {}", shape.join(" × "), human::bytes((planes + others) as u128));
        let limit = match planes + others > have {
            true => room.describe(),
            false => format!("a grid has fewer than {} cells", human::count(NO_CELL)),
        };
        // Three quarters of the room, to leave some for the other buffers and for partly covered cells.
        let excess = (planes / (0.75 * have)).max(geometry.cells() / (0.75 * f64::from(NO_CELL)));
        Error::new(ErrorKind::Memory, "the grid is too large for memory")
            .because(format!("{needs}, and {limit}"))
            .help(format!("use a cell of {} or more, or smaller bounds", coarser_cell(geometry, excess)))
    }
}

/// A round cell size that divides the number of cells by `excess` at least.
fn coarser_cell(geometry: &Geometry, excess: f64) -> f64 {
    let (shape, cell) = (geometry.shape(), geometry.cell());
    let wanted = (geometry.cells() / excess).max(1.0);
    let cells_at =
        |size: f64| shape.iter().zip(&cell).map(|(&cells, cell)| (cells as f64 * cell / size).ceil()).product::<f64>();
    let finest = cell.iter().copied().fold(f64::INFINITY, f64::min);
    let round_sizes =
        (finest.log10().floor() as i32..308).flat_map(|power| [1, 2, 5].map(|digit| format!("{digit}e{power}")));
    round_sizes.filter_map(|size| size.parse().ok()).find(|&size| cells_at(size) <= wanted).unwrap_or(f64::MAX)
}
