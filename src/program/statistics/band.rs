//! Compiles each statistic to a band: arithmetic over aggregates, whose planes are added to the program.

use super::aggregates::{self, Yields};
use super::builder::AggregateBuilder;
use super::elements::{self, OfElement};
use super::expand::{Expanded, expand};
use super::reading::Reading;
use super::recipe::Recipe;
use crate::program::expr::{Call, Named, Syntax, Term, constant};
use crate::program::kernel::{BandFunction, Feed, Field, Op, Plane, Program, Rank, UserPlane};
use crate::source::points::{Column, Dtype};
use crate::util::error::{Error, Result};

/// A band is compared with each of its edges in turn, and a saved state spells out every comparison.
const MOST_COMPARISONS: usize = 4096;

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
    /// The vector that the band is an element of. A vector's bands are consecutive, and are called `NAME_0` onwards.
    pub vector: Option<String>,
    /// The statistic, as [`Syntax`] spells it, with any bands that it names written out.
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
        let expanded = expand(statistics, program)?;
        let bands =
            expanded.into_iter().map(|band| Band::compile(band, program, points)).collect::<Result<Vec<_>>>()?;
        let never_nan = |feed: &Feed| match feed {
            Feed::Pick { key, .. } if *key == Term::apply("-", [program.squared_distance()]) => true,
            Feed::Pick { key: Term::Leaf(Field::Value(input)), .. } => !program.column(*input).dtype().is_float(),
            Feed::Pick { key, .. } => matches!(key, Term::Number(_) | Term::Leaf(Field::Index)),
            _ => false,
        };
        let shows_presence = |plane: &Plane| {
            let takes_every_point = plane.when.is_none() && plane.op != Op::AddPowers;
            takes_every_point && (matches!(plane.feed, Feed::One | Feed::Key { .. }) || never_nan(&plane.feed))
        };
        let existing = match &program.user {
            Some(user) => Some(user.presence),
            None => program.presence.or_else(|| program.planes.iter().position(shows_presence)),
        };
        let presence = match existing {
            Some(plane) => plane,
            None => program.plane(Plane { op: Op::Max32, feed: Feed::One, when: None })?,
        };
        program.presence = Some(presence);
        program.stencil_reach = bands.iter().map(|band| band.term.stencil_reach()).max().unwrap_or(0);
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
            Reading::Extreme { plane, .. } => {
                matches!(program.planes[*plane].feed, Feed::Ranked { .. } | Feed::Interpolated(_))
            }
            _ => false,
        };
        let unbounded =
            bands.iter().find(|band| band.term.leaves().iter().any(is_ranked)).map(|band| band.name.clone());
        let computed = program.user.as_ref().and_then(|user| user.kernel.declared.first_computed_band());
        let unbounded = unbounded.or(computed.map(String::from));
        let recipe = Recipe::new(program, filters)?;
        let keyed_by_index = program.keyed_by_index();
        Ok(Self { bands, presence, notes, recipe, keyed_by_index, unbounded })
    }
}

impl Band {
    fn compile(statistic: Expanded, program: &mut Program, points: Option<u64>) -> Result<Self> {
        let is_of_vector = statistic.vector.is_some();
        let mut binder =
            BandBinder { program, points, is_of_vector, step: f64::INFINITY, of_column: false, is_height: true };
        let term = binder.bind(&statistic.syntax)?;
        let BandBinder { step, of_column, is_height, .. } = binder;
        let verbatim = of_column && matches!(term, Term::Leaf(_));
        let is_class = is_of_classes(&term, program);
        Ok(Self {
            name: statistic.name,
            vector: statistic.vector,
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

/// Whether a term's values are modes.
pub(super) fn is_of_classes(term: &Term<Reading>, program: &Program) -> bool {
    let is_mode = |reading: &&Reading| match reading {
        Reading::Extreme { plane, .. } => matches!(program.planes[*plane].feed, Feed::Ranked { rank: Rank::Mode, .. }),
        _ => false,
    };
    !term.leaves().is_empty() && term.leaves().iter().all(is_mode) && !term.applies("gradient_x")
}

/// Resolves the names in one band's statistic, and learns what kind of values the band has.
pub(super) struct BandBinder<'a> {
    pub program: &'a mut Program,
    pub points: Option<u64>,
    /// Whether the band is one of a vector, whose other elements have the same statistic.
    is_of_vector: bool,
    /// As in [`Band`].
    pub step: f64,
    pub is_height: bool,
    /// Whether the latest aggregate gives one of a column's values.
    pub of_column: bool,
}

impl BandBinder<'_> {
    pub(super) fn bind(&mut self, syntax: &Syntax) -> Result<Term<Reading>> {
        syntax.bind(&mut |name, call| match call {
            Some(call) if call.is_bin() => self.bin(call),
            Some(call) if name.eq_ignore_ascii_case("fill") => self.fill(call),
            Some(_) => self.aggregate(name, call),
            None => self.name(name),
        })
    }

    fn name(&mut self, name: &str) -> Result<Term<Reading>> {
        if let Some((term, finest)) = kernel_name(self.program, name) {
            self.step = self.step.min(finest);
            self.is_height = false;
            return Ok(term);
        }
        match constant(name) {
            Some(number) => Ok(Term::Number(number)),
            None => self.aggregate(name, None),
        }
    }

    fn aggregate(&mut self, name: &str, call: Option<&Call>) -> Result<Term<Reading>> {
        let function = BandFunction::find(self.program.functions, name);
        match function.filter(|_| call.is_some() || !self.program.has_for_each_point(name)) {
            Some(BandFunction::Interpolation(method)) => return self.interpolation(method, call),
            Some(BandFunction::OfGradient { name, formula }) => return self.of_gradient(name, formula, call),
            None => {}
        }
        if let Some(call) = call.filter(|_| self.is_of_vector)
            && let Some(OfElement { term, dtype, is_extreme }) = elements::aggregate(self.program, call)?
        {
            self.step = self.step.min(step_of(dtype));
            self.of_column = is_extreme;
            self.is_height = false;
            return Ok(term);
        }
        let spelt = aggregates::spell_out(name, call);
        let (name, call) = match &spelt {
            Some(spelt) => (spelt.name.as_str(), Some(spelt)),
            None => (name, call),
        };
        let aggregate = aggregates::find(name, call.is_some(), self.program)?;
        let mut builder = AggregateBuilder::new(aggregate, call, self.program, self.points)?;
        self.step = self.step.min(builder.step());
        self.of_column = aggregate.yields == Yields::Value && builder.input().is_some();
        self.is_height &= matches!(aggregate.yields, Yields::Value | Yields::Level) && builder.is_z();
        (aggregate.build)(&mut builder)
    }

    /// `bin` of a cell's value is a sum of comparisons, so that a saved state needs no table.
    fn bin(&mut self, call: &Call) -> Result<Term<Reading>> {
        let (value, name) = call.value_and_table()?;
        let value = self.bind(value)?;
        let table = self.program.edges_named(name)?;
        let edges = &self.program.tables()[table];
        if edges.len().saturating_mul(value.size()) > MOST_COMPARISONS {
            return Err(Error::usage(format!("the table `{name}` is too long for `bin` of this statistic"))
                .help("use fewer edges; inside an aggregate, a table can have any number"));
        }
        self.is_height = false;
        let passed = edges_passed(&value, edges);
        Ok(Term::apply("if", [Term::apply("isnan", [value]), Term::Number(f64::NAN), passed]))
    }
}

/// How many of the edges are at most the value, as a balanced tree.
fn edges_passed(value: &Term<Reading>, edges: &[f64]) -> Term<Reading> {
    match edges {
        [] => Term::Number(0.0),
        [edge] => Term::apply(">=", [value.clone(), Term::Number(*edge)]),
        _ => Term::apply("+", <[_; 2]>::from(edges.split_at(edges.len() / 2)).map(|half| edges_passed(value, half))),
    }
}

/// A plane of the user's kernel, an element of one, or a parameter; and the finest difference that it stores.
fn kernel_name(program: &Program, name: &str) -> Option<(Term<Reading>, f64)> {
    let user = program.user.as_ref()?;
    let declared = &user.kernel.declared;
    if let Some(&(_, value)) = declared.params.iter().find(|(other, _)| other == name) {
        return Some((Term::Number(value), f64::INFINITY));
    }
    let planes = || declared.planes.iter().zip(&user.planes);
    let whole = planes().find(|(own, _)| own.name == name && own.length.is_none()).map(|found| (found, None));
    let element = || planes().find_map(|found| Some((found, Some(found.0.element_called(name)?))));
    let ((&UserPlane { dtype, merge, .. }, &plane), element) = whole.or_else(element)?;
    let reading = match element {
        Some(element) => Reading::Element { plane, element, dtype, merge },
        None => Reading::of_user(plane, dtype, merge),
    };
    Some((Term::Leaf(reading), step_of(dtype)))
}

/// The [`Band::step`] of numbers of this type.
fn step_of(dtype: Dtype) -> f64 {
    match dtype {
        Dtype::F32 => f64::INFINITY,
        Dtype::F64 => 0.0,
        _ => 1.0,
    }
}
