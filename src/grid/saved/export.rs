//! Converts a grid's own planes, however they are laid out, to the planes of a saved state.

use super::block::{Block, CELLS};
use super::formula::{Formula, How, Leaf};
use super::header::{self, Float, Fraction, Header, Points};
use super::plane::{Operation, Plane, Unit};
use crate::grid::{Counts, Grid, Report, State};
use crate::program::kernel::folds::Powers;
use crate::program::kernel::{Op, unkey32, unkey64};
use crate::program::statistics::{Cells, Counter, Moments, Reading, Sums};
use crate::util::error::{Error, Result};

/// Each plane of a state, and where its content is among the grid's planes.
pub(super) struct Export(Vec<(Plane, Origin, Element)>);

/// Which of each cell's states in a plane is meant. Only a user's vector plane has several.
#[derive(Clone, Copy, PartialEq)]
struct Element {
    number: usize,
    of: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Count(Counter),
    Extreme { plane: usize, least: bool, denominator: f64 },
    Whole(usize),
    WholeSquares { low: usize, high: Option<usize> },
    Float(usize),
    Powers(usize),
    Pick(usize),
    Integer { plane: usize, signed: bool, flipped: u64 },
}

/// The error for a band that needs every value of a cell.
pub(crate) fn unbounded(band: &str) -> Error {
    Error::usage(format!("`{band}` has no state that can be saved or merged"))
        .because("quantiles, `median`, `mode`, `distinct`, `entropy`, `tin`, `gather` and `finish` need all the points at once")
        .help("split the area into tiles, and give each job all the inputs and its own --bounds; the tiles fit with no seam")
}

/// The error for a job that has zones.
pub(crate) fn of_zones() -> Error {
    Error::usage("a job with zones has no state that can be saved or merged")
        .help("write its rows as .csv, .parquet or .geojson; to share the work, give each job some of the polygons")
}

pub(super) fn describe(grid: &Grid) -> Result<(Header, Export)> {
    grid.state.fetch()?;
    let State { statistics, placement, fill, .. } = &grid.state;
    if grid.state.zones().is_some() {
        return Err(of_zones());
    }
    if let Some(band) = &statistics.unbounded {
        return Err(unbounded(band));
    }
    let mut export = Export(Vec::new());
    let bands = statistics.bands.iter().map(|band| header::Band {
        name: band.name.clone(),
        vector: band.vector.clone(),
        statistic: band.statistic.clone(),
        formula: Formula(
            band.term.map(&mut |reading| export.leaf(&grid.state, *reading, Element { number: 0, of: 1 })),
        ),
        step: Float(band.step),
        verbatim: band.verbatim,
        height: band.is_height,
    });
    let axes = grid.geometry().axes().iter().enumerate().map(|(at, axis)| header::Axis {
        name: axis.name().into(),
        low: Fraction(axis.low().clone()),
        cell: Fraction(axis.step().clone()),
        cells: axis.cells(),
        closed: axis.is_closed(),
        halo: placement.halo[at],
        points_beyond: placement.points_beyond[at],
    });
    let Report { points: Counts { used, outside, filtered, invalid, .. }, off_ground, .. } = *grid.report();
    let header = Header {
        axes: axes.collect(),
        crs: grid.crs().map(header::Crs::of),
        bands: bands.collect(),
        planes: export.0.iter().map(|&(plane, ..)| plane).collect(),
        job: statistics.recipe.for_grid(grid.geometry())?,
        fill: *fill,
        fills_from_halo: placement.fills_from_halo && grid.state.reach > 0 && placement.halo != [0; 3],
        indexes: placement.indexes.clone(),
        points: Points { used, outside, filtered, invalid },
        off_ground,
        skipped: grid.report().skipped.clone(),
        notes: statistics.notes.clone(),
        checkpoint: None,
    };
    if header.planes.len() > header::MOST_PLANES {
        return Err(Error::usage(format!("a state can hold {} planes, and the job has more", header::MOST_PLANES))
            .help("use shorter vectors, or write the bands to another format"));
    }
    Ok((header, export))
}

impl Export {
    /// The next block, from a `position` that begins at zero.
    pub(super) fn block(&self, state: &State, position: &mut u64) -> Option<Block> {
        let mut block = Block { cells: Vec::new(), planes: vec![Vec::new(); self.0.len()] };
        while block.cells.len() < CELLS
            && let Some((planes, slots)) = state.kept(position, &mut block.cells, CELLS)
        {
            let cells = Cells { planes, range: 0..0, measure: 0.0 };
            for ((_, origin, element), words) in self.0.iter().zip(&mut block.planes) {
                match element.of {
                    1 => origin.copy(&cells, &slots, words),
                    of => {
                        origin.copy(&cells, &Vec::from_iter(slots.iter().map(|slot| slot * of + element.number)), words)
                    }
                }
            }
        }
        if block.cells.is_empty() { None } else { Some(block) }
    }

    fn leaf(&mut self, state: &State, reading: Reading, element: Element) -> Leaf {
        let count = |counter| (Plane::Count, Origin::Count(counter));
        let sum = |sums| match sums {
            Sums::Whole { plane, denominator, largest } => {
                (Plane::Sum { unit: Some(Unit { denominator: denominator as u64, largest }) }, Origin::Whole(plane))
            }
            Sums::Float(plane) => (Plane::Sum { unit: None }, Origin::Float(plane)),
        };
        let (how, planes) = match reading {
            Reading::Element { plane, element: number, dtype, merge } => {
                let element = Element { number, of: state.op(plane).length() };
                return self.leaf(state, Reading::of_user(plane, dtype, merge), element);
            }
            Reading::Measure => (How::Measure, Vec::new()),
            Reading::Count(counter) => (How::Value, vec![count(counter)]),
            Reading::Extreme { plane, least, denominator } => {
                let kind = if least { Plane::Min } else { Plane::Max };
                (How::Value, vec![(kind, Origin::Extreme { plane, least, denominator })])
            }
            Reading::Sum(sums) => (How::Value, vec![sum(sums)]),
            Reading::SingleSum(plane) => (How::Single, vec![sum(Sums::Float(plane))]),
            Reading::Mean(counter, sums) => (How::Mean, vec![count(counter), sum(sums)]),
            Reading::Variance(Moments { counter, sums, squares, high_squares }) => {
                let unit = sum(sums).0.unit();
                let origin = match unit {
                    Some(_) => Origin::WholeSquares { low: squares, high: high_squares },
                    None => Origin::Float(squares),
                };
                (How::Variance, vec![count(counter), sum(sums), (Plane::Squares { unit }, origin)])
            }
            Reading::Shape { plane, power } => {
                (if power == 3 { How::Skew } else { How::Kurtosis }, vec![(Plane::Powers, Origin::Powers(plane))])
            }
            Reading::Picked(plane) => {
                let kind = if state.statistics.keyed_by_index.contains(&plane) { Plane::Last } else { Plane::Pick };
                (How::Value, vec![(kind, Origin::Pick(plane))])
            }
            Reading::Integer { plane, signed, flipped } => {
                let op = state.op(plane).element();
                let merge = match op {
                    Op::Add32 | Op::Add64 => Operation::Add,
                    Op::Or32 | Op::Or64 => Operation::Or,
                    _ if flipped & 1 == 1 => Operation::Min,
                    _ => Operation::Max,
                };
                let kind = Plane::Integer { bits: 8 * op.size() as u8, signed, merge };
                (How::Value, vec![(kind, Origin::Integer { plane, signed, flipped })])
            }
        };
        let number = |(plane, origin)| {
            let plane = (plane, origin, element);
            self.0.iter().position(|other| *other == plane).unwrap_or_else(|| {
                self.0.push(plane);
                self.0.len() - 1
            })
        };
        Leaf { how, planes: planes.into_iter().map(number).collect() }
    }
}

impl Origin {
    /// Appends the words of the cells in these slots.
    fn copy(self, cells: &Cells<'_>, slots: &[usize], words: &mut Vec<u64>) {
        fn each<const N: usize>(slots: &[usize], words: &mut Vec<u64>, make: impl Fn(usize) -> [u64; N]) {
            words.extend(slots.iter().flat_map(|&slot| make(slot)));
        }
        let bits = |number: f64| if number.is_nan() { 0x7ff8 << 48 } else { number.to_bits() };
        match self {
            Self::Count(counter) => each(slots, words, |slot| [cells.count(counter, slot) as u64]),
            Self::Extreme { plane, least, denominator } => each(slots, words, |slot| {
                let (op, keys) = &cells.planes[plane];
                let numerator = match op.element() {
                    Op::Max32 => unkey32(keys.cast()[slot], least).into(),
                    _ => unkey64(keys.cast()[slot], least),
                };
                [bits(numerator / denominator)]
            }),
            Self::Whole(plane) => each(slots, words, |slot| {
                let sum = cells.whole(plane, slot);
                [sum as u64, (sum >> 64) as u64]
            }),
            Self::WholeSquares { low, high } => each(slots, words, |slot| {
                let low = cells.whole(low, slot) as u128;
                let high = (high.map_or(0, |high| cells.whole(high, slot)) as u128).wrapping_add(low >> 64);
                [low as u64, high as u64, (high >> 64) as u64]
            }),
            Self::Float(plane) => each(slots, words, |slot| cells.float(plane, slot).map(bits)),
            Self::Powers(plane) => {
                for &slot in slots {
                    let Powers { pivot, count, sums } = cells.planes[plane].1.cast()[slot];
                    words.extend([bits(unkey64(pivot, false)), count]);
                    words.extend(sums.as_flattened().iter().copied().map(bits));
                }
            }
            Self::Pick(plane) => each(slots, words, |slot| {
                let (op, states) = &cells.planes[plane];
                match states.cast::<u64>()[slot * op.words()..][..op.words()] {
                    [key @ 1..=u64::MAX, earliness, ref value @ ..] => {
                        let value = value.first().map_or(!earliness as f64, |&value| f64::from_bits(value));
                        [bits(unkey64(key, false)), !earliness, bits(value)]
                    }
                    _ => [bits(f64::NAN), 0, bits(f64::NAN)],
                }
            }),
            Self::Integer { plane, signed, flipped } => each(slots, words, |slot| {
                let (op, states) = &cells.planes[plane];
                match (op.element().size(), signed) {
                    (4, false) => [(states.cast::<u32>()[slot] ^ flipped as u32).into()],
                    (4, true) => [(states.cast::<i32>()[slot] ^ flipped as i32) as u64],
                    _ => [states.cast::<u64>()[slot] ^ flipped],
                }
            }),
        }
    }
}
