//! The table of aggregates. Each asks for the planes that it needs, and shares those that others have asked for.

use super::reading::{Counter, Moments, Reading, Sums};
use crate::error::{Error, Result};
use crate::expr::{Call, Operator, Syntax, Term};
use crate::human;
use crate::kernel::{Feed, Field, Op, Plane, Program};
use crate::points::{Dtype, Scaling};

pub(super) struct Aggregate {
    name: &'static str,
    pub yields: Yields,
    pub build: fn(&mut Subject<'_>) -> Result<Term<Reading>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Yields {
    /// A number of points. It needs no argument; the others take `z` if they have none.
    Count,
    /// One of the values, or something between them.
    Level,
    Other,
}

#[rustfmt::skip]
const AGGREGATES: &[Aggregate] = &[
    Aggregate { name: "count", yields: Yields::Count, build: |of| of.count() },
    Aggregate { name: "density", yields: Yields::Count, build: |of| Ok(Term::apply("/", [of.count()?, Term::Leaf(Reading::Measure)])) },
    Aggregate { name: "min", yields: Yields::Level, build: |of| of.extreme(true) },
    Aggregate { name: "max", yields: Yields::Level, build: |of| of.extreme(false) },
    Aggregate { name: "range", yields: Yields::Other, build: |of| Ok(Term::apply("-", [of.extreme(false)?, of.extreme(true)?])) },
    Aggregate { name: "sum", yields: Yields::Other, build: |of| Ok(Term::Leaf(Reading::Sum(of.sums()?))) },
    Aggregate { name: "mean", yields: Yields::Level, build: |of| Ok(Term::Leaf(Reading::Mean(of.counter()?, of.sums()?))) },
    Aggregate { name: "var", yields: Yields::Other, build: |of| of.variance() },
    Aggregate { name: "std", yields: Yields::Other, build: |of| Ok(Term::apply("sqrt", [of.variance()?])) },
];

/// The aggregate called `name`, which stands alone or is `called`.
pub(super) fn find(name: &str, called: bool, program: &Program) -> Result<&'static Aggregate> {
    AGGREGATES.iter().find(|aggregate| aggregate.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let names = AGGREGATES.iter().map(|aggregate| aggregate.name);
        if called {
            human::unknown("function", name, names.chain(Operator::function_names()))
        } else if program.clone().bind(&Syntax::Name(name.into())).is_ok() {
            Error::usage(format!("`{name}` has a value for each point, not for each cell"))
                .help(format!("put it in an aggregate, such as mean({name})"))
        } else {
            human::unknown("aggregate", name, names)
        }
    })
}

/// What one aggregate is taken over.
pub(super) struct Subject<'a> {
    program: &'a mut Program,
    value: Term<Field>,
    when: Option<Term<Field>>,
    counts: bool,
    /// No cell gets more points than this.
    most: f64,
}

impl<'a> Subject<'a> {
    pub(super) fn new(
        aggregate: &Aggregate,
        call: Option<&Call>,
        program: &'a mut Program,
        points: Option<u64>,
    ) -> Result<Self> {
        let (name, counts) = (aggregate.name, aggregate.yields == Yields::Count);
        let value = match call.map_or(&[][..], |call| &call.arguments) {
            [] if counts => Term::Number(1.0),
            [] => program.bind(&Syntax::Name("z".into()))?,
            [value] => program.bind(value)?,
            many => {
                let error = Error::usage(format!("`{name}` takes one argument, not {}", many.len()));
                let pairwise = ["min", "max"].contains(&name);
                return Err(if pairwise { error.help(format!("`f{name}(a, b)` compares two values")) } else { error });
            }
        };
        let when = call.and_then(|call| call.condition.as_deref()).map(|when| program.bind(when)).transpose()?;
        Ok(Self { program, value, when, counts, most: points.unwrap_or(u64::MAX) as f64 })
    }

    /// The input, if the value is just a column.
    pub(super) fn input(&self) -> Option<usize> {
        if let Term::Leaf(Field::Value(input)) = self.value { Some(input) } else { None }
    }

    pub(super) fn is_z(&self) -> bool {
        self.input().is_some_and(|input| self.program.column(input).name() == "z")
    }

    /// The finest difference that the value's columns store.
    pub(super) fn step(&self) -> f64 {
        let of_field = |field: &Field| match field {
            Field::Index => 1.0,
            Field::Value(input) | Field::Numerator(input) => {
                let column = self.program.column(*input);
                match (column.scaling, column.dtype()) {
                    (Scaling::Exact { denominator, .. }, _) => 1.0 / denominator,
                    (Scaling::Inexact { step }, _) => step,
                    (Scaling::None, Dtype::F32) => f64::INFINITY,
                    (Scaling::None, Dtype::F64) => 0.0,
                    (Scaling::None, _) => 1.0,
                }
            }
        };
        if self.counts { 1.0 } else { self.value.leaves().into_iter().map(of_field).reduce(f64::min).unwrap_or(1.0) }
    }

    /// The input, its denominator and its largest numerator, if the value is just an exact column.
    fn exact(&self) -> Option<(usize, f64, f64)> {
        let input = self.input()?;
        self.program.column(input).exact().map(|(denominator, magnitude)| (input, denominator, magnitude))
    }

    fn plane(&mut self, op: Op, feed: Feed) -> Result<usize> {
        self.program.plane(Plane { op, feed, when: self.when.clone() })
    }

    /// Counts all points and, apart, those that are NaN. The first plane is then shared by every column, and the
    /// second is seldom written.
    fn counter(&mut self) -> Result<Counter> {
        let op = if self.most <= u32::MAX.into() { Op::Add32 } else { Op::Add64 };
        let all = self.plane(op, Feed::One)?;
        let whole_column = self.input().is_some_and(|input| !self.program.column(input).dtype().is_float());
        if whole_column || matches!(self.value, Term::Number(_) | Term::Leaf(Field::Index)) {
            return Ok(Counter { all, missing: None });
        }
        let missing = Term::apply("isnan", [self.value.clone()]);
        let when = self.when.clone().into_iter().fold(missing, |missing, when| Term::apply("&&", [when, missing]));
        Ok(Counter { all, missing: Some(self.program.plane(Plane { op, feed: Feed::One, when: Some(when) })?) })
    }

    fn count(&mut self) -> Result<Term<Reading>> {
        Ok(Term::Leaf(Reading::Count(self.counter()?)))
    }

    fn extreme(&mut self, least: bool) -> Result<Term<Reading>> {
        let single = self.input().is_some_and(|input| self.program.fits_single(input));
        let (term, denominator) = match self.exact() {
            Some((input, denominator, _)) => (Term::Leaf(Field::Numerator(input)), denominator),
            None => (self.value.clone(), 1.0),
        };
        let plane = self.plane(if single { Op::Max32 } else { Op::Max64 }, Feed::Key { term, least })?;
        Ok(Term::Leaf(Reading::Extreme { plane, least, denominator }))
    }

    fn sums(&mut self) -> Result<Sums> {
        let Some((input, denominator, magnitude)) = self.exact() else {
            return Ok(Sums::Float(self.plane(Op::AddFloat, Feed::Float(self.value.clone()))?));
        };
        let column = self.program.column(input);
        let op = match magnitude * self.most < i64::MAX as f64 {
            true => Op::Add64,
            false if column.dtype() == Dtype::U64 => Op::AddWide,
            false => Op::AddSignedWide,
        };
        Ok(Sums::Whole { plane: self.plane(op, Feed::Whole(input))?, denominator: denominator as i128 })
    }

    fn variance(&mut self) -> Result<Term<Reading>> {
        let (counter, sums) = (self.counter()?, self.sums()?);
        let (squares, high_squares) = match self.exact() {
            None => (self.plane(Op::AddSquares, Feed::Float(self.value.clone()))?, None),
            Some((input, _, magnitude)) => {
                let op = if magnitude * magnitude * self.most < i64::MAX as f64 { Op::Add64 } else { Op::AddWide };
                let low = self.plane(op, Feed::Square { input, high: false })?;
                let spills = magnitude > u32::MAX.into();
                (low, spills.then(|| self.plane(Op::AddWide, Feed::Square { input, high: true })).transpose()?)
            }
        };
        Ok(Term::Leaf(Reading::Variance(Moments { counter, sums, squares, high_squares })))
    }
}
