//! Stencils: the operators of a band's term that read their operand in the cells around. src/grid/stencils.rs applies them.
//!
//! Users reach them only through functions such as `fill` and `slope`, but saved states have their names.

use super::{Operator, Term};

/// The furthest that holes can be filled from. A hole costs an addition for each cell with a value in the square around it.
pub(crate) const MOST_FILL: usize = 256;
/// Each stencil reads its operand several times over, so they can be nested only this deep.
pub(crate) const MOST_NESTED: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stencil {
    /// Holes are closed from up to `reach` cells away, with a mean or else with the nearest class.
    Fill { reach: usize, is_class: bool },
    /// The rise for a unit along an axis, by Horn's weights.
    Gradient { axis: usize },
}

const fn operator(name: &'static str, arity: usize, run: fn(&mut [f64], &[f64])) -> Operator {
    // With no C++, a band that has one is finished on the host.
    Operator { name, arity, code: "", run }
}

/// Evaluated as plain operators, these give their result where all the cells around are alike.
static OPERATORS: [Operator; 4] = [
    operator("fill_mean", 2, |_, _| {}),
    operator("fill_nearest", 2, |_, _| {}),
    operator("gradient_x", 1, level),
    operator("gradient_y", 1, level),
];

fn level(values: &mut [f64], _: &[f64]) {
    values.iter_mut().for_each(|value| *value = if value.is_finite() { 0.0 } else { f64::NAN });
}

impl Stencil {
    pub(crate) fn operator_named(name: &str) -> Option<&'static Operator> {
        OPERATORS.iter().find(|operator| operator.name == name)
    }

    pub(crate) fn apply<L>(self, operand: Term<L>) -> Term<L> {
        match self {
            Self::Fill { reach, is_class } => {
                Term::Apply(&OPERATORS[usize::from(is_class)], vec![operand, Term::Number(reach as f64)])
            }
            Self::Gradient { axis } => Term::Apply(&OPERATORS[2 + axis], vec![operand]),
        }
    }

    /// The stencil that a term applies last, and its operand. A fill's reach must be a whole number that is not too large.
    pub(crate) fn of<L>(term: &Term<L>) -> Option<(Self, &Term<L>)> {
        let Term::Apply(operator, operands) = term else { return None };
        let stencil = match (OPERATORS.iter().position(|own| own == *operator)?, &operands[1..]) {
            (kind, &[Term::Number(reach)]) if reach.fract() == 0.0 && (1.0..=MOST_FILL as f64).contains(&reach) => {
                Self::Fill { reach: reach as usize, is_class: kind == 1 }
            }
            (kind, []) => Self::Gradient { axis: kind - 2 },
            _ => return None,
        };
        Some((stencil, &operands[0]))
    }

    pub(crate) fn reach(self) -> usize {
        match self {
            Self::Fill { reach, .. } => reach,
            Self::Gradient { .. } => 1,
        }
    }
}

impl<L> Term<L> {
    /// How many cells away its stencils read. It is zero if it has none.
    pub(crate) fn stencil_reach(&self) -> usize {
        self.deepest_sum(Stencil::reach)
    }

    pub(crate) fn stencil_depth(&self) -> usize {
        self.deepest_sum(|_| 1)
    }

    /// The greatest sum of `count` over stencils that are within each other.
    fn deepest_sum(&self, count: fn(Stencil) -> usize) -> usize {
        let mut deepest = 0;
        let mut waiting = vec![(self, 0)];
        while let Some((term, outer)) = waiting.pop() {
            let sum = outer + Stencil::of(term).map_or(0, |(stencil, _)| count(stencil));
            deepest = deepest.max(sum);
            if let Self::Apply(_, operands) = term {
                waiting.extend(operands.iter().map(|operand| (operand, sum)));
            }
        }
        deepest
    }
}
