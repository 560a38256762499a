//! A statistic as arithmetic over aggregates.

use super::aggregates::{self, Subject, Yields};
use super::reading::Reading;
use crate::error::{Error, Result};
use crate::expr::{Named, Term};
use crate::kernel::{Feed, Field, Op, Plane, Program};
use crate::points::Column;

/// What a job makes of its planes.
#[derive(Clone, Debug)]
pub(crate) struct Statistics {
    pub bands: Vec<Band>,
    /// Planes of which at least one is not empty in every cell that holds a used point.
    pub presence: Vec<usize>,
    /// What a user should know of how they are computed.
    pub notes: Vec<String>,
}

/// One output band.
#[derive(Clone, Debug)]
pub(crate) struct Band {
    pub name: String,
    pub term: Term<Reading>,
    /// The finest difference that the band's inputs store: 1 for counts, 0 for `f64`, infinite for `f32`.
    step: f64,
    /// Whether the band's values are input values, untouched.
    verbatim: bool,
    /// Whether they are made from `z` alone and are in its unit, so that a picture can shade them.
    pub is_height: bool,
}

impl Statistics {
    /// Adds the planes of `statistics` to `program`. `points` is the size of the cloud, if that is certain.
    pub(crate) fn compile(statistics: &[Named], program: &mut Program, points: Option<u64>) -> Result<Self> {
        let mut names: Vec<String> = program.axis_columns().iter().map(|column| column.name().to_owned()).collect();
        let mut bands = Vec::new();
        for statistic in statistics {
            let band = Band::compile(statistic, program, points)?;
            if names.contains(&band.name) {
                return Err(Error::usage(format!("`{}` already names a band or an axis", band.name))
                    .help("give each band its own name, as in top=max(z)"));
            }
            names.push(band.name.clone());
            bands.push(band);
        }
        let marks = |plane: &Plane| plane.when.is_none() && matches!(plane.feed, Feed::One | Feed::Key { .. });
        let presence = match program.planes.iter().position(marks) {
            Some(plane) => plane,
            None => program.plane(Plane { op: Op::Max32, feed: Feed::One, when: None })?,
        };
        let inexact = |plane: &Plane| match (plane.op, &plane.feed) {
            (Op::AddFloat, Feed::Float(Term::Leaf(Field::Value(input)))) => {
                Some(program.column(*input)).filter(|column| column.is_scaled())
            }
            _ => None,
        };
        let note = |column: &Column| {
            format!("`{}` is summed as floats, since its scales share no decimal unit", column.name())
        };
        let mut notes: Vec<_> = program.planes.iter().filter_map(inexact).map(note).collect();
        notes.dedup();
        Ok(Self { bands, presence: vec![presence], notes })
    }
}

impl Band {
    fn compile(statistic: &Named, program: &mut Program, points: Option<u64>) -> Result<Self> {
        let (mut step, mut of_column, mut is_height) = (f64::INFINITY, false, true);
        let term = statistic.syntax.bind(&mut |name, call| {
            let aggregate = aggregates::find(name, call.is_some(), program)?;
            let mut subject = Subject::new(aggregate, call, program, points)?;
            step = step.min(subject.step());
            of_column = subject.input().is_some();
            is_height &= aggregate.yields == Yields::Level && subject.is_z();
            (aggregate.build)(&mut subject)
        })?;
        let verbatim = of_column && matches!(term, Term::Leaf(Reading::Extreme { .. }));
        Ok(Self { name: statistic.name.clone(), term, step, verbatim, is_height })
    }

    /// Whether an `f32` keeps every count, index and stored digit of these values of the band.
    pub(crate) fn fits_single(&self, values: &[f64]) -> bool {
        // Below this, neighbouring `f32` are less than a step apart.
        let limit = (self.step * f64::from(1 << 23)).min(f32::MAX.into());
        let plainly = |value: f64| (value.abs() < limit) | (f64::from(value as f32) == value) | value.is_nan();
        let as_typed = |value: f64| self.verbatim && ryu::Buffer::new().format(value as f32).parse() == Ok(value);
        values.iter().fold(true, |all, &value| all & plainly(value))
            || values.iter().all(|&value| plainly(value) || as_typed(value))
    }
}
