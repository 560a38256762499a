//! How a band's value comes from a state's planes, and its spelling in postfix.
//!
//! A file carries this, so that reading it does not depend on how a later release breaks a statistic into planes.

use serde::{Deserialize, Serialize};

use super::plane::Plane;
use crate::program::expr::{MOST_NESTED, Operator, Stencil, Term};

/// The deepest formula that a file may have, since terms are walked by recursion. No statistic is deeper than it has
/// tokens.
const DEEPEST: usize = 1200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Formula(pub Term<Leaf>);

/// A number that each cell has, computed from the given planes.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Leaf {
    pub how: How,
    pub planes: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum How {
    /// The cell's area.
    Measure,
    Value,
    /// A sum, rounded to `f32`.
    Single,
    /// Computed from a count and a sum.
    Mean,
    /// Computed from a count, a sum and a sum of squares.
    Variance,
    /// This and the next are computed from sums of powers.
    Skew,
    Kurtosis,
}

const NAMES: [(How, &str); 7] = [
    (How::Measure, "measure"),
    (How::Value, "value"),
    (How::Single, "single"),
    (How::Mean, "mean"),
    (How::Variance, "variance"),
    (How::Skew, "skew"),
    (How::Kurtosis, "kurtosis"),
];

impl Leaf {
    /// Whether the planes that the leaf names exist, and are of the kinds that it needs.
    pub(super) fn suits(&self, planes: &[Plane]) -> bool {
        let named: Option<Vec<_>> = self.planes.iter().map(|&plane| planes.get(plane).copied()).collect();
        match (self.how, named.as_deref()) {
            (How::Measure, Some([])) | (How::Single, Some([Plane::Sum { unit: None }])) => true,
            (How::Value, Some([plane])) => !matches!(plane, Plane::Squares { .. } | Plane::Powers),
            (How::Skew | How::Kurtosis, Some([Plane::Powers])) => true,
            (How::Mean, Some([Plane::Count, Plane::Sum { .. }])) => true,
            (How::Variance, Some([Plane::Count, Plane::Sum { unit }, Plane::Squares { unit: same }])) => unit == same,
            _ => false,
        }
    }
}

impl Formula {
    /// The formula as text, without the numbers of its planes.
    pub(super) fn outline(&self) -> String {
        Self(self.0.map(&mut |leaf| Leaf { how: leaf.how, planes: Vec::new() })).into()
    }
}

impl From<Formula> for String {
    fn from(formula: Formula) -> Self {
        fn spell(term: &Term<Leaf>, words: &mut Vec<String>) {
            let word = match term {
                Term::Number(number) => format!("{number:?}"),
                Term::Leaf(Leaf { how, planes }) => {
                    let name = NAMES.iter().filter(|(other, _)| other == how).map(|(_, name)| name.to_string());
                    name.chain(planes.iter().map(usize::to_string)).collect::<Vec<_>>().join(":")
                }
                Term::Apply(operator, operands) => {
                    for operand in operands {
                        spell(operand, words);
                    }
                    if (operator.name, operator.arity) == ("-", 1) { "neg" } else { operator.name }.into()
                }
            };
            words.push(word);
        }
        let mut words = Vec::new();
        spell(&formula.0, &mut words);
        words.join(" ")
    }
}

impl TryFrom<String> for Formula {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // Each term has its depth beside it.
        let mut stack: Vec<(Term<Leaf>, usize)> = Vec::new();
        for word in text.split(' ') {
            let wrong = || format!("a formula cannot have `{word:.40}` there");
            let mut fields = word.split(':');
            let how = fields.next().and_then(|name| NAMES.iter().find(|(_, other)| *other == name));
            let operator = if word == "neg" { Some(Operator::symbol("-", 1)) } else { Operator::function(word) };
            let stencil = Stencil::operator_named(word);
            let next = match (how, operator.or(stencil)) {
                (Some(&(how, _)), _) => {
                    let planes = fields.map(str::parse).collect::<Result<_, _>>().map_err(|_| wrong())?;
                    (Term::Leaf(Leaf { how, planes }), 1)
                }
                (None, Some(operator)) => {
                    let first = stack.len().checked_sub(operator.arity).ok_or_else(wrong)?;
                    let (operands, depths): (Vec<_>, Vec<_>) = stack.drain(first..).unzip();
                    let depth = depths.into_iter().max().filter(|&depth| depth < DEEPEST).ok_or_else(wrong)?;
                    let term = Term::Apply(operator, operands);
                    if stencil.is_some() && (Stencil::of(&term).is_none() || term.stencil_depth() > MOST_NESTED) {
                        return Err(wrong());
                    }
                    (term, depth + 1)
                }
                (None, None) => (Term::Number(word.parse().map_err(|_| wrong())?), 1),
            };
            stack.push(next);
        }
        match stack.pop() {
            Some((term, _)) if stack.is_empty() => Ok(Self(term)),
            _ => Err("a formula has too few operators".into()),
        }
    }
}
