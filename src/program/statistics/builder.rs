//! Builds one aggregate: binds its arguments, adds the planes that it needs to the program, and says how to read them.

use super::aggregates::{Aggregate, Yields};
use super::reading::{Counter, Moments, Reading, Sums};
use crate::program::expr::{Call, Syntax, Term};
use crate::program::kernel::{Feed, Field, Interpolator, Op, Plane, Program, Rank, SortBuffer, SortedValues};
use crate::source::points::{Dtype, Scaling};
use crate::util::error::{Error, Result};

pub(super) struct AggregateBuilder<'a> {
    program: &'a mut Program,
    value: Term<Field>,
    pub second: Term<Field>,
    when: Option<Term<Field>>,
    counts: bool,
    /// No cell gets more points than this.
    most: f64,
}

impl<'a> AggregateBuilder<'a> {
    pub(super) fn new(
        aggregate: &Aggregate,
        call: Option<&Call>,
        program: &'a mut Program,
        points: Option<u64>,
    ) -> Result<Self> {
        let name = aggregate.name;
        let arguments = call.map_or(&[][..], |call| &call.arguments);
        let (value, second) = match (arguments, aggregate.second) {
            ([], None) if aggregate.yields == Yields::Points => (Term::Number(1.0), Term::Number(0.0)),
            ([], None) => (program.bind_folded(&Syntax::Name("z".into()))?, Term::Number(0.0)),
            ([value], None) => (program.bind_folded(value)?, Term::Number(0.0)),
            ([value, second], Some(_)) => (program.bind_folded(value)?, program.bind_folded(second)?),
            (_, Some(second)) => {
                return Err(Error::usage(format!("`{name}` takes two arguments"))
                    .help(format!("write {name}(value, {second})")));
            }
            (many, None) => {
                let error = Error::usage(format!("`{name}` takes one argument, not {}", many.len()));
                let pairwise = ["min", "max"].contains(&name);
                return Err(if pairwise { error.help(format!("`f{name}(a, b)` compares two values")) } else { error });
            }
        };
        let when = call.and_then(|call| call.condition.as_deref()).map(|when| program.bind_folded(when)).transpose()?;
        let counts = matches!(aggregate.yields, Yields::Points | Yields::Count);
        Ok(Self { program, value, second, when, counts, most: points.unwrap_or(u64::MAX) as f64 })
    }

    /// A builder over only the points that also meet `condition`.
    fn also_where(&mut self, condition: Term<Field>) -> AggregateBuilder<'_> {
        let when = Some(match &self.when {
            Some(when) => Term::apply("&&", [when.clone(), condition]),
            None => condition,
        });
        AggregateBuilder {
            program: self.program,
            value: self.value.clone(),
            second: self.second.clone(),
            when,
            ..*self
        }
    }

    /// A builder that leaves out the points whose value is NaN.
    fn numbers(&mut self) -> AggregateBuilder<'_> {
        match self.can_be_nan() {
            true => self.also_where(Term::apply("==", [self.value.clone(), self.value.clone()])),
            false => AggregateBuilder {
                program: self.program,
                value: self.value.clone(),
                second: self.second.clone(),
                when: self.when.clone(),
                ..*self
            },
        }
    }

    fn can_be_nan(&self) -> bool {
        let whole_column = self.input().is_some_and(|input| !self.program.column(input).dtype().is_float());
        !whole_column && !matches!(self.value, Term::Number(_) | Term::Leaf(Field::Index))
    }

    /// The input, if the value is just a column.
    pub(super) fn input(&self) -> Option<usize> {
        if let Term::Leaf(Field::Value(input)) = self.value { Some(input) } else { None }
    }

    pub(super) fn is_z(&self) -> bool {
        self.input().is_some_and(|input| crate::util::naming::plain(self.program.column(input).name()) == "z")
    }

    /// The finest difference that the value's columns store.
    pub(super) fn step(&self) -> f64 {
        let of_field = |field: &Field| match field {
            Field::Index | Field::CellIndex => 1.0,
            Field::Centre(_) => 0.0,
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

    /// Counts all points in one plane, and the points whose value is NaN in another. The first plane is then shared by
    /// every column, and the second is seldom written.
    fn counter(&mut self) -> Result<Counter> {
        let op = if self.most <= u32::MAX.into() { Op::Add32 } else { Op::Add64 };
        let all = self.plane(op, Feed::One)?;
        let missing = if self.can_be_nan() {
            let is_nan = Term::apply("isnan", [self.value.clone()]);
            Some(self.also_where(is_nan).plane(op, Feed::One)?)
        } else {
            None
        };
        Ok(Counter { all, missing })
    }

    pub(super) fn count(&mut self) -> Result<Term<Reading>> {
        Ok(Term::Leaf(Reading::Count(self.counter()?)))
    }

    pub(super) fn extreme(&mut self, least: bool) -> Result<Term<Reading>> {
        let single = self.input().is_some_and(|input| self.program.fits_single(input));
        let (term, denominator) = match self.exact() {
            Some((input, denominator, _)) => (Term::Leaf(Field::Numerator(input)), denominator),
            None => (self.value.clone(), 1.0),
        };
        let plane = self.plane(if single { Op::Max32 } else { Op::Max64 }, Feed::Key { term, least })?;
        Ok(Term::Leaf(Reading::Extreme { plane, least, denominator }))
    }

    pub(super) fn sums(&mut self) -> Result<Sums> {
        let Some((input, denominator, magnitude)) = self.exact() else {
            return Ok(Sums::Float(self.plane(Op::AddFloat, Feed::Float(self.value.clone()))?));
        };
        let column = self.program.column(input);
        let op = match magnitude * self.most < i64::MAX as f64 {
            true => Op::Add64,
            false if column.dtype() == Dtype::U64 => Op::AddWide,
            false => Op::AddSignedWide,
        };
        Ok(Sums::Whole {
            plane: self.plane(op, Feed::Whole(input))?,
            denominator: denominator as i128,
            largest: magnitude as u64,
        })
    }

    pub(super) fn mean(&mut self) -> Result<Term<Reading>> {
        Ok(Term::Leaf(Reading::Mean(self.counter()?, self.sums()?)))
    }

    /// The plain mean of any points at the very centre, and else the weighted mean.
    pub(super) fn inverse_distance_mean(&mut self) -> Result<Term<Reading>> {
        let value = self.value.clone();
        let distance = Term::apply("sqrt", [self.program.squared_distance()]);
        let at_centre = self.also_where(Term::apply("!", [distance.clone()])).mean()?;
        let mut numbers = self.numbers();
        let mut others = numbers.also_where(distance.clone());
        let mut sum = |of| others.plane(Op::AddFloat, Feed::Float(Term::apply("/", [of, distance.clone()])));
        let sums = [sum(value)?, sum(Term::Number(1.0))?].map(|plane| Term::Leaf(Reading::Sum(Sums::Float(plane))));
        Ok(Term::apply("fillnan", [at_centre, Term::apply("/", sums)]))
    }

    /// The value of the earliest point with the greatest key.
    pub(super) fn pick(&mut self, key: Term<Field>) -> Result<Term<Reading>> {
        let value = if self.value == Term::Leaf(Field::Index) { None } else { Some(self.value.clone()) };
        let op = if value.is_some() { Op::Pick } else { Op::PickIndex };
        Ok(Term::Leaf(Reading::Picked(self.numbers().plane(op, Feed::Pick { key, value })?)))
    }

    pub(super) fn nearest(&mut self) -> Result<Term<Reading>> {
        self.pick(Term::apply("-", [self.program.squared_distance()]))
    }

    pub(super) fn last(&mut self) -> Result<Term<Reading>> {
        self.pick(Term::Leaf(Field::Index))
    }

    pub(super) fn quantile(&mut self) -> Result<Term<Reading>> {
        match self.second {
            Term::Number(fraction) if (0.0..=1.0).contains(&fraction) => self.ranked(Rank::Quantile(fraction)),
            _ => Err(Error::usage("a quantile's fraction is a number from 0 to 1")
                .help("write quantile(z, 0.95), or p95(z)")),
        }
    }

    pub(super) fn ranked(&mut self, rank: Rank) -> Result<Term<Reading>> {
        let column = self.input().map(|input| self.program.column(input));
        let single = column
            .is_some_and(|column| !column.is_scaled() && (column.dtype() == Dtype::F32 || column.dtype().size() <= 2));
        // Adding zero makes -0 the same value as 0.
        let term = Term::apply("+", [self.value.clone(), Term::Number(0.0)]);
        let values = SortedValues { term, when: self.when.clone(), single };
        let sort_buffer = self.program.sort_buffer(SortBuffer::Values(values))?;
        let plane =
            self.program.plane(Plane { op: Op::Max64, feed: Feed::Ranked { sort_buffer, rank }, when: None })?;
        Ok(Term::Leaf(Reading::Extreme { plane, least: false, denominator: 1.0 }))
    }

    /// The skewness for the `power` 3, and the excess kurtosis for 4. The two share one plane.
    pub(super) fn shape(&mut self, power: u8) -> Result<Term<Reading>> {
        let plane = self.plane(Op::AddPowers, Feed::Key { term: self.value.clone(), least: false })?;
        Ok(Term::Leaf(Reading::Shape { plane, power }))
    }

    pub(super) fn interpolated(
        &mut self,
        method: &'static Interpolator,
        distance: Option<f64>,
    ) -> Result<Term<Reading>> {
        let plane = self.program.interpolated_plane(method, (self.value.clone(), self.when.clone()), distance)?;
        Ok(Term::Leaf(Reading::Extreme { plane, least: false, denominator: 1.0 }))
    }

    pub(super) fn variance(&mut self) -> Result<Term<Reading>> {
        let counter = self.counter()?;
        let sums = self.sums()?;
        let (squares, high_squares) = match self.exact() {
            None => (self.plane(Op::AddSquares, Feed::Float(self.value.clone()))?, None),
            Some((input, _, magnitude)) => {
                let op = if magnitude * magnitude * self.most < i64::MAX as f64 { Op::Add64 } else { Op::AddWide };
                let low = self.plane(op, Feed::Square { input, high: false })?;
                let spills = magnitude > u32::MAX.into();
                let high =
                    if spills { Some(self.plane(Op::AddWide, Feed::Square { input, high: true })?) } else { None };
                (low, high)
            }
        };
        Ok(Term::Leaf(Reading::Variance(Moments { counter, sums, squares, high_squares })))
    }
}
