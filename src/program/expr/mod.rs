//! Expressions. Text is parsed once into a tree, which is evaluated by column on the CPU and printed as C++ for
//! the GPU. Every value is an `f64`; a condition is 1 or 0, and any value but 0 and NaN counts as true.

mod eval;
mod names;
mod operators;
mod parse;
mod stencil;
mod syntax;
mod term;
mod tokens;

pub(crate) use eval::{BLOCK, Evaluator, Leaves};
#[cfg(test)]
pub(crate) use names::AGGREGATE_NAMES;
pub(crate) use names::{constant, gives_way, is_aggregate, percentile};
pub(crate) use operators::{Operator, is_true};
pub(crate) use parse::{parse_expression, parse_statistics};
pub(crate) use stencil::{MOST_FILL, MOST_NESTED, Stencil};
pub(crate) use syntax::{Call, Named, Syntax};
pub(crate) use term::Term;
