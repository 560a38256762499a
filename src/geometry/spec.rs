//! Turns a job's geometry options into a geometry. If the options give no bounds, the points' range is needed too.

use std::ops::Range;

use num_bigint::BigInt;
use num_rational::BigRational;
use num_traits::{One, Signed, ToPrimitive};

use super::{Axis, Geometry};
use crate::source::points::Column;
use crate::util::error::{Error, Result};
use crate::util::exact::{decimal, nearest};
use crate::util::naming;

/// How space is divided.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Division {
    /// The size along each axis, or one size for all.
    Cell(Vec<f64>),
    /// The number of cells along each axis.
    Shape(Vec<usize>),
}

/// The geometry options of a job, as given.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GridSpec {
    pub division: Division,
    /// All the low ends, then all the high ends.
    pub bounds: Option<Vec<f64>>,
    pub origin: Option<Vec<f64>>,
    pub axes: Option<Vec<String>>,
    /// The names of the axes that are periodic over their bounds.
    pub wrap: Vec<String>,
    /// The range of cells to keep along each axis, out of the grid that the bounds give.
    pub tile: Option<Vec<Range<usize>>>,
    /// Ranges of `x` and `y`, less their high ends, beyond which a grid with no bounds has no cells.
    pub within: Option<[[f64; 2]; 2]>,
}

impl GridSpec {
    /// Checks that the options agree with each other, and returns the columns to bin on.
    pub(crate) fn axis_names(&self) -> Result<Vec<&str>> {
        let (option, given) = match &self.division {
            Division::Cell(sizes) if sizes.is_empty() => {
                return Err(Error::usage("the job has no cells").help("give it a cell size or a shape"));
            }
            Division::Cell(sizes) => ("cell", sizes.len()),
            Division::Shape(counts) => ("shape", counts.len()),
        };
        let names = match &self.axes {
            Some(names) => names.iter().map(String::as_str).collect(),
            None => ["x", "y", "z"][..given.clamp(2, 3)].to_vec(),
        };
        if !(1..=3).contains(&names.len()) {
            return Err(Error::usage(format!("a grid has one to three axes, not {}", names.len())));
        }
        let expect = |option: &str, given: usize, needed: usize| match given == needed {
            true => Ok(()),
            false => Err(Error::usage(format!("wrong number of values for the {option}"))
                .because(format!("the axes are {}, which take {needed}, not {given}", names.join(", ")))),
        };
        if !matches!(&self.division, Division::Cell(sizes) if sizes.len() == 1) {
            expect(option, given, names.len())?;
        }
        if let Some(bounds) = &self.bounds {
            expect("bounds", bounds.len(), 2 * names.len())?;
        }
        if let Some(origin) = &self.origin {
            expect("origin", origin.len(), names.len())?;
        }
        self.check_values(&names)?;
        self.check_periods(&names)?;
        Ok(names)
    }

    /// Whether the axis with this number is periodic.
    pub(crate) fn is_periodic(&self, at: usize) -> bool {
        let name = match &self.axes {
            Some(names) => names.get(at).map(String::as_str),
            None => ["x", "y", "z"].get(at).copied(),
        };
        name.is_some_and(|name| self.wrap.iter().any(|wrapped| naming::plain(wrapped) == naming::plain(name)))
    }

    fn check_periods(&self, names: &[&str]) -> Result<()> {
        for wrapped in &self.wrap {
            let at = names.iter().position(|name| naming::plain(name) == naming::plain(wrapped));
            let cannot_wrap = format!("cannot wrap `{wrapped}`");
            let at = at.ok_or_else(|| naming::unknown("axis", wrapped, names.iter().copied()).under(&cannot_wrap))?;
            let Some(bounds) = &self.bounds else {
                return Err(Error::usage(cannot_wrap).because("the job has no bounds").help("give them with --bounds"));
            };
            let Division::Cell(sizes) = &self.division else { continue };
            let [low, high] = [bounds[at], bounds[names.len() + at]];
            let lattice = self.lattice(sizes, at, decimal(low));
            if [low, high].iter().any(|&end| !lattice.steps_to_bound(&decimal(end)).is_integer()) {
                let cell = nearest(&lattice.step);
                let error = Error::usage(cannot_wrap)
                    .because(format!("its bounds, {low} to {high}, are not whole cells of {cell}"));
                return Err(match lattice.steps_to_bound(&decimal(low)).is_integer() {
                    true => error.help("use a cell that divides the period, or give the number of cells with --shape"),
                    false => error.help("leave out --origin, or move the bounds onto the edges that it gives"),
                });
            }
        }
        Ok(())
    }

    fn check_values(&self, names: &[&str]) -> Result<()> {
        match &self.division {
            Division::Cell(sizes) => {
                if let Some(size) = sizes.iter().find(|size| !(size.is_finite() && **size > 0.0)) {
                    return Err(Error::usage(format!("the cell size must be a positive number, not {size}")));
                }
            }
            Division::Shape(counts) if counts.contains(&0) => {
                return Err(Error::usage("a shape needs at least one cell along each axis"));
            }
            Division::Shape(_) if self.origin.is_some() => {
                return Err(Error::usage("a shape has no origin").help("give bounds to place it, or use a cell size"));
            }
            Division::Shape(_) => {}
        }
        if let Some(number) = self.bounds.iter().chain(&self.origin).flatten().find(|number| !number.is_finite()) {
            return Err(Error::usage(format!("the bounds and origin must be finite, not {number}")));
        }
        let bounds = self.bounds.as_deref().unwrap_or_default();
        let (lows, highs) = bounds.split_at(bounds.len() / 2);
        let widened = matches!(self.division, Division::Shape(_));
        match lows.iter().zip(highs).zip(names).find(|((low, high), _)| low > high || low == high && !widened) {
            Some(((low, high), name)) => Err(Error::usage("the bounds are empty")
                .because(format!("`{name}` runs from {low} to {high}"))
                .help("give all the low ends first: XMIN,YMIN,XMAX,YMAX")),
            None => Ok(()),
        }
    }

    /// The geometry, if the bounds settle it.
    pub(crate) fn bounded(&self, columns: &[&Column]) -> Option<Geometry> {
        let bounds = self.bounds.as_ref()?;
        let axes = columns.iter().enumerate().map(|(at, column)| {
            let low = decimal(bounds[at]);
            let high = decimal(bounds[columns.len() + at]);
            match &self.division {
                // The high edge of a periodic axis belongs to its first cell.
                Division::Shape(counts) if self.is_periodic(at) => {
                    divided(column, low, high, counts[at]).over(0, counts[at])
                }
                Division::Shape(counts) => divided(column, low, high, counts[at]),
                Division::Cell(sizes) => {
                    let lattice = self.lattice(sizes, at, low.clone());
                    let first = lattice.steps_to_bound(&low).floor();
                    let end = lattice.steps_to_bound(&high).ceil().max(&first + BigRational::one());
                    lattice.axis(column, first, end)
                }
            }
        });
        let wanted = |(at, axis): (usize, Axis)| match self.tile.as_ref().and_then(|tile| tile.get(at)) {
            Some(cells) => axis.part(cells.clone()),
            None => axis,
        };
        Some(Geometry { axes: axes.enumerate().map(wanted).collect() })
    }

    /// The geometry for points with these finite ranges, each in its column's domain.
    pub(crate) fn holding(&self, columns: &[&Column], ranges: &[[f64; 2]]) -> Geometry {
        let axes = columns.iter().zip(ranges).enumerate().map(|(at, (column, range))| {
            let denominator = column.exact().map(|(denominator, _)| binary(denominator));
            let exact = |number: f64| denominator.as_ref().map_or_else(|| decimal(number), |d| binary(number) / d);
            let limits = self.limits_of(column);
            match &self.division {
                Division::Shape(counts) => {
                    let [low, high] = clamped(range.map(exact), limits.map(|limits| limits.map(decimal)));
                    divided(column, low, high, counts[at])
                }
                Division::Cell(sizes) => {
                    let lattice = self.lattice(sizes, at, binary(0.0));
                    let ends = range.map(|number| match denominator {
                        Some(_) => lattice.steps(&exact(number)).floor(),
                        None => lattice.cell_of_float(number),
                    });
                    let limits = limits.map(|[low, high]| [low, high.next_down().max(low)]);
                    let [first, last] =
                        clamped(ends, limits.map(|limits| limits.map(|end| lattice.cell_of_float(end))));
                    lattice.axis(column, first, last + BigRational::one())
                }
            }
        });
        Geometry { axes: axes.collect() }
    }

    fn limits_of(&self, column: &Column) -> Option<[f64; 2]> {
        let axis = ["x", "y"].iter().position(|name| *name == naming::plain(column.name()))?;
        Some(self.within?[axis])
    }

    fn lattice(&self, sizes: &[f64], axis: usize, default_origin: BigRational) -> Lattice {
        let origin = self.origin.as_ref().map_or(default_origin, |origin| decimal(origin[axis]));
        Lattice { origin, step: decimal(sizes[axis.min(sizes.len() - 1)]) }
    }
}

fn clamped(ends: [BigRational; 2], limits: Option<[BigRational; 2]>) -> [BigRational; 2] {
    let Some([low, high]) = limits else { return ends };
    ends.map(|end| end.clamp(low.clone(), high.clone()))
}

fn binary(finite: f64) -> BigRational {
    BigRational::from_float(finite).expect("the number is finite")
}

fn divided(column: &Column, mut low: BigRational, mut high: BigRational, cells: usize) -> Axis {
    if low == high {
        low -= binary(0.5);
        high += binary(0.5);
    }
    let step = (high - &low) / BigInt::from(cells);
    Axis::new(column.name(), low, step, cells, true)
}

/// Edges at `origin + i * step`, for every integer `i`.
struct Lattice {
    origin: BigRational,
    step: BigRational,
}

impl Lattice {
    fn steps(&self, place: &BigRational) -> BigRational {
        (place - &self.origin) / &self.step
    }

    /// A bound that was computed in floats, such as `0.1 * 3`, can miss by a few bits the edge that it is meant to be.
    fn steps_to_bound(&self, bound: &BigRational) -> BigRational {
        let steps = self.steps(bound);
        let rounding = binary(4.0 * f64::EPSILON) * (bound.abs() + self.origin.abs());
        if (self.edge(&steps.round()) - bound).abs() <= rounding { steps.round() } else { steps }
    }

    fn edge(&self, index: &BigRational) -> BigRational {
        &self.origin + index * &self.step
    }

    fn cell_of_float(&self, number: f64) -> BigRational {
        let below = self.steps(&binary(number)).floor();
        let next = &below + BigRational::one();
        // The next edge is above the number, but its nearest float can be the number itself.
        if number >= nearest(&self.edge(&next)) { next } else { below }
    }

    fn axis(&self, column: &Column, first: BigRational, end: BigRational) -> Axis {
        let cells = (end - &first).to_integer().to_usize().unwrap_or(usize::MAX);
        Axis::new(column.name(), self.edge(&first), self.step.clone(), cells, false)
    }
}
