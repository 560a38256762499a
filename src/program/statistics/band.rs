//! Compiles each statistic to a band: arithmetic over aggregates, whose planes are added to the program.

use super::aggregates::{self, Yields};
use super::builder::AggregateBuilder;
use super::reading::Reading;
use super::recipe::Recipe;
use crate::program::expr::{Named, Syntax, Term};
use crate::program::kernel::{Feed, Field, Op, Plane, Program, Rank};
use crate::source::points::{Column, Dtype};
use crate::util::error::{Error, Result};

/// The bands that a job computes from its planes.
#[derive(Clone, Debug)]
pub(crate) struct Statistics {
    pub bands: Vec<Band>,
    /// A plane that is not empty in exactly the cells that hold a used point, or were written to.
    pub presence: usize,
    /// What a user should know about how the bands are computed.
    pub notes: Vec<String>,
    pub recipe: Recipe,
    /// The planes that pick the last point.
    pub keyed_by_index: Vec<usize>,
    /// The first band that has no bounded state.
    pub unbounded: Option<String>,
}

/// One output band.
#[derive(Clone, Debug)]
pub(crate) struct Band {
    pub name: String,
    /// The statistic, as [`Syntax`] spells it.
    pub statistic: String,
    pub term: Term<Reading>,
    /// The finest difference that the band's inputs store: 1 for counts, 0 for `f64`, infinite for `f32`.
    pub step: f64,
    /// Whether the band's values are input values, untouched.
    pub verbatim: bool,
    /// Whether the values are made from `z` alone and are in its unit, so that a picture can shade them.
    pub is_height: bool,
    /// Whether the values are modes, such as classes, whose mean would be meaningless.
    pub is_class: bool,
}

impl Statistics {
    /// Adds the planes of `statistics` to `program`. `points` is the size of the cloud, if that is certain.
    pub(crate) fn compile(
        statistics: &[Named],
        filters: &[Syntax],
        program: &mut Program,
        points: Option<u64>,
    ) -> Result<Self> {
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
        let never_nan = |feed: &Feed| match feed {
            Feed::Pick { key, .. } if *key == Term::apply("-", [program.squared_distance()]) => true,
            Feed::Pick { key: Term::Leaf(Field::Value(input)), .. } => !program.column(*input).dtype().is_float(),
            Feed::Pick { key, .. } => matches!(key, Term::Number(_) | Term::Leaf(Field::Index)),
            _ => false,
        };
        let shows_presence = |plane: &Plane| {
            plane.when.is_none() && (matches!(plane.feed, Feed::One | Feed::Key { .. }) || never_nan(&plane.feed))
        };
        let existing = match &program.user {
            Some(user) => Some(user.presence),
            None => program.planes.iter().position(shows_presence),
        };
        let presence = match existing {
            Some(plane) => plane,
            None => program.plane(Plane { op: Op::Max32, feed: Feed::One, when: None })?,
        };
        program.presence = Some(presence);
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
        let is_ranked = |reading: &&Reading| match reading {
            Reading::Extreme { plane, .. } => matches!(program.planes[*plane].feed, Feed::Ranked { .. }),
            _ => false,
        };
        let unbounded =
            bands.iter().find(|band| band.term.leaves().iter().any(is_ranked)).map(|band| band.name.clone());
        let recipe = Recipe::new(program, filters);
        let keyed_by_index = program.keyed_by_index();
        Ok(Self { bands, presence, notes, recipe, keyed_by_index, unbounded })
    }
}

impl Band {
    fn compile(statistic: &Named, program: &mut Program, points: Option<u64>) -> Result<Self> {
        let mut step = f64::INFINITY;
        let mut of_column = false;
        let mut is_height = true;
        let term = statistic.syntax.bind(&mut |name, call| {
            if call.is_none()
                && let Some((term, finest)) = kernel_name(program, name)
            {
                step = step.min(finest);
                is_height = false;
                return Ok(term);
            }
            let spelt = aggregates::spell_out(name, call);
            let (name, call) = match &spelt {
                Some(spelt) => (spelt.name.as_str(), Some(spelt)),
                None => (name, call),
            };
            let aggregate = aggregates::find(name, call.is_some(), program)?;
            let mut builder = AggregateBuilder::new(aggregate, call, program, points)?;
            step = step.min(builder.step());
            of_column = aggregate.yields == Yields::Value && builder.input().is_some();
            is_height &= matches!(aggregate.yields, Yields::Value | Yields::Level) && builder.is_z();
            (aggregate.build)(&mut builder)
        })?;
        let verbatim = of_column && matches!(term, Term::Leaf(_));
        let is_mode = |reading: &&Reading| match reading {
            Reading::Extreme { plane, .. } => {
                matches!(program.planes[*plane].feed, Feed::Ranked { rank: Rank::Mode, .. })
            }
            _ => false,
        };
        let is_class = !term.leaves().is_empty() && term.leaves().iter().all(is_mode);
        Ok(Self {
            name: statistic.name.clone(),
            statistic: statistic.syntax.to_string(),
            term,
            step,
            verbatim,
            is_height,
            is_class,
        })
    }

    /// Below this, neighbouring `f32` are less than a step apart.
    pub(super) fn single_limit(&self) -> f64 {
        (self.step * f64::from(1 << 23)).min(f32::MAX.into())
    }

    /// Whether an `f32` keeps every count, index and stored digit of these values of the band.
    pub(crate) fn fits_single(&self, values: &[f64]) -> bool {
        let limit = self.single_limit();
        let plainly = |value: f64| (value.abs() < limit) | (f64::from(value as f32) == value) | value.is_nan();
        let as_typed = |value: f64| self.verbatim && ryu::Buffer::new().format(value as f32).parse() == Ok(value);
        values.iter().fold(true, |all, &value| all & plainly(value))
            || values.iter().all(|&value| plainly(value) || as_typed(value))
    }
}

/// A plane or a parameter of the user's kernel, and the finest difference that it stores.
fn kernel_name(program: &Program, name: &str) -> Option<(Term<Reading>, f64)> {
    let user = program.user.as_ref()?;
    let declared = &user.kernel.declared;
    if let Some(&(_, value)) = declared.params.iter().find(|(other, _)| other == name) {
        return Some((Term::Number(value), f64::INFINITY));
    }
    let (declared, &plane) = declared.planes.iter().zip(&user.planes).find(|(plane, _)| plane.name == name)?;
    let step = match declared.dtype {
        Dtype::F32 => f64::INFINITY,
        Dtype::F64 => 0.0,
        _ => 1.0,
    };
    Some((Term::Leaf(Reading::of_user(plane, declared)), step))
}
