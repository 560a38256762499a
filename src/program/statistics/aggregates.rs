//! The table of aggregates. Each aggregate asks the program for the planes that it needs, and equal planes are shared.

use super::builder::AggregateBuilder;
use super::reading::Reading;
use crate::program::expr::{Call, Named, Operator, Syntax, Term, gives_way, percentile};
use crate::program::kernel::{BandFunction, Declarations, Program, Rank};
use crate::util::error::{Error, Result};
use crate::util::naming;

pub(super) struct Aggregate {
    pub name: &'static str,
    pub yields: Yields,
    /// The name of the aggregate's second argument, if it has one.
    pub second: Option<&'static str>,
    /// Whether the aggregate needs every value of a cell, so that its state has no bound.
    unbounded: bool,
    pub build: fn(&mut AggregateBuilder<'_>) -> Result<Term<Reading>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Yields {
    /// A number of points. Such an aggregate needs no argument; the other kinds take `z` by default.
    Points,
    /// A number of values.
    Count,
    /// One of the values.
    Value,
    /// Something between the values.
    Level,
    Other,
}

pub(super) const fn plain(
    name: &'static str,
    yields: Yields,
    build: fn(&mut AggregateBuilder<'_>) -> Result<Term<Reading>>,
) -> Aggregate {
    Aggregate { name, yields, second: None, unbounded: false, build }
}

const fn ranked(
    name: &'static str,
    yields: Yields,
    build: fn(&mut AggregateBuilder<'_>) -> Result<Term<Reading>>,
) -> Aggregate {
    Aggregate { unbounded: true, ..plain(name, yields, build) }
}

#[rustfmt::skip]
const AGGREGATES: &[Aggregate] = &[
    plain("count", Yields::Points, |of| of.count()),
    plain("density", Yields::Points, |of| Ok(Term::apply("/", [of.count()?, Term::Leaf(Reading::Measure)]))),
    plain("min", Yields::Value, |of| of.extreme(true)),
    plain("max", Yields::Value, |of| of.extreme(false)),
    plain("range", Yields::Other, |of| Ok(Term::apply("-", [of.extreme(false)?, of.extreme(true)?]))),
    plain("sum", Yields::Other, |of| Ok(Term::Leaf(Reading::Sum(of.sums()?)))),
    plain("mean", Yields::Level, |of| of.mean()),
    plain("var", Yields::Other, |of| of.variance()),
    plain("std", Yields::Other, |of| Ok(Term::apply("sqrt", [of.variance()?]))),
    plain("idw", Yields::Level, |of| of.inverse_distance_mean()),
    plain("first", Yields::Value, |of| of.pick(Term::Number(0.0))),
    plain("nearest", Yields::Value, |of| of.nearest()),
    plain("last", Yields::Value, |of| of.last()),
    Aggregate { second: Some("key"), ..plain("max_by", Yields::Value, |of| of.pick(of.second.clone())) },
    Aggregate { second: Some("key"), ..plain("min_by", Yields::Value, |of| of.pick(Term::apply("-", [of.second.clone()]))) },
    ranked("median", Yields::Level, |of| of.ranked(Rank::Quantile(0.5))),
    Aggregate { second: Some("fraction"), ..ranked("quantile", Yields::Level, |of| of.quantile()) },
    ranked("mode", Yields::Value, |of| of.ranked(Rank::Mode)),
    ranked("distinct", Yields::Count, |of| Ok(Term::apply("fillnan", [of.ranked(Rank::Distinct)?, Term::Number(0.0)]))),
    plain("skew", Yields::Other, |of| of.shape(3)),
    plain("kurtosis", Yields::Other, |of| of.shape(4)),
    ranked("entropy", Yields::Other, |of| of.ranked(Rank::Entropy)),
];

/// Rewrites a percentile such as `p95(v)` as `quantile(v, 0.95)`. Any other name gives `None`.
pub(super) fn spell_out(name: &str, call: Option<&Call>) -> Option<Call> {
    let share = percentile(name)?;
    let mut call = call.cloned().unwrap_or(Call { name: String::new(), arguments: Vec::new(), condition: None });
    if call.arguments.is_empty() {
        call.arguments.push(Syntax::Name("z".into()));
    }
    call.arguments.push(Syntax::Number(share));
    Some(Call { name: "quantile".into(), ..call })
}

/// Whether a statistic has an aggregate with no bounded state. A kernel's own names come before the aggregates'.
pub(crate) fn is_unbounded(
    statistic: &Syntax,
    bands: &[Named],
    kernel: Option<&Declarations>,
    functions: &'static [BandFunction],
) -> bool {
    let is_band = |name: &str| {
        let is_only_name = |band: &Named| matches!(&band.syntax, Syntax::Name(own) if own == name);
        let is_new = gives_way(name) || BandFunction::find(functions, name).is_some();
        is_new && bands.iter().any(|band| band.name == name && !is_only_name(band))
    };
    let is_kernels = |name: &str| {
        kernel.is_some_and(|kernel| {
            kernel.planes.iter().any(|plane| plane.name == name) || kernel.params.iter().any(|(other, _)| other == name)
        })
    };
    let term = statistic.bind(&mut |name, call| {
        if let Some(call) = call.filter(|call| call.is_bin() || BandFunction::takes_a_band(functions, name)) {
            return Ok(Term::Leaf(call.values().iter().any(|value| is_unbounded(value, bands, kernel, functions))));
        }
        let listed =
            AGGREGATES.iter().any(|aggregate| aggregate.unbounded && aggregate.name.eq_ignore_ascii_case(name))
                || matches!(BandFunction::find(functions, name), Some(BandFunction::Interpolation(_)));
        Ok(Term::Leaf(
            (listed || spell_out(name, call).is_some()) && (call.is_some() || !(is_kernels(name) || is_band(name))),
        ))
    });
    term.is_ok_and(|term| term.leaves().contains(&&true))
}

/// Looks up the aggregate `name`. `called` says whether brackets followed the name, which decides the error.
pub(super) fn find(name: &str, called: bool, program: &Program) -> Result<&'static Aggregate> {
    let means_a_column = !called && gives_way(name) && program.has_for_each_point(name);
    let found = AGGREGATES.iter().find(|aggregate| aggregate.name.eq_ignore_ascii_case(name) && !means_a_column);
    found.ok_or_else(|| {
        let planes = program.user.iter().flat_map(|user| &user.kernel.declared.planes).map(|plane| plane.name.as_str());
        let mut names: Vec<&str> = AGGREGATES.iter().map(|aggregate| aggregate.name).chain(["p95"]).collect();
        names.extend(program.functions.iter().map(|function| -> &str { function.name() }));
        if called {
            naming::unknown(
                "function",
                name,
                [names, Operator::function_names().chain(["bin", "fill"]).collect()].concat(),
            )
        } else if program.has_for_each_point(name) {
            Error::usage(format!("`{name}` has a value for each point, not for each cell"))
                .help(format!("put it in an aggregate, such as mean({name})"))
        } else {
            names.extend(planes);
            naming::unknown("aggregate", name, names)
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expressions_know_every_aggregate_by_name() {
        let names = Vec::from_iter(AGGREGATES.iter().map(|aggregate| aggregate.name));
        assert_eq!(names.join(" "), crate::program::expr::AGGREGATE_NAMES);
    }
}
