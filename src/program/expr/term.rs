//! An expression whose names have been resolved, and its spelling in C++.

use super::operators::Operator;

/// A tree of arithmetic over leaves of type `L`: a point's columns, or a cell's aggregates.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Term<L> {
    Number(f64),
    Leaf(L),
    Apply(&'static Operator, Vec<Term<L>>),
}

impl<L> Term<L> {
    pub(crate) fn apply<const N: usize>(symbol: &str, operands: [Self; N]) -> Self {
        Self::Apply(Operator::symbol(symbol, N), operands.into())
    }

    /// Every leaf, from left to right.
    pub(crate) fn leaves(&self) -> Vec<&L> {
        match self {
            Self::Number(_) => Vec::new(),
            Self::Leaf(leaf) => vec![leaf],
            Self::Apply(_, operands) => operands.iter().flat_map(Self::leaves).collect(),
        }
    }

    /// How many nodes the tree has.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Number(_) | Self::Leaf(_) => 1,
            Self::Apply(_, operands) => 1 + operands.iter().map(Self::size).sum::<usize>(),
        }
    }

    /// Whether it applies the operator of this name anywhere.
    pub(crate) fn applies(&self, name: &str) -> bool {
        match self {
            Self::Number(_) | Self::Leaf(_) => false,
            Self::Apply(operator, operands) => operator.name == name || operands.iter().any(|term| term.applies(name)),
        }
    }

    /// Whether every device gives the same bits for it, given the same leaves.
    pub(crate) fn is_exact(&self) -> bool {
        match self {
            Self::Number(_) | Self::Leaf(_) => true,
            Self::Apply(operator, operands) => operator.is_exact() && operands.iter().all(Self::is_exact),
        }
    }

    /// The same tree with other leaves, which are made from left to right.
    pub(crate) fn map<M>(&self, leaf: &mut dyn FnMut(&L) -> M) -> Term<M> {
        self.substitute(&mut |own| Term::Leaf(leaf(own)))
    }

    /// The same tree with a term in place of each leaf.
    pub(crate) fn substitute<M>(&self, leaf: &mut dyn FnMut(&L) -> Term<M>) -> Term<M> {
        match self {
            Self::Number(number) => Term::Number(*number),
            Self::Leaf(own) => leaf(own),
            Self::Apply(operator, operands) => {
                // A loop, since an iterator's frames would deepen the recursion.
                let mut mapped = Vec::with_capacity(operands.len());
                for operand in operands {
                    mapped.push(operand.substitute(leaf));
                }
                Term::Apply(operator, mapped)
            }
        }
    }

    /// A C++ expression of type `double`. No text that a user typed is in it.
    pub(crate) fn code(&self, leaf: &dyn Fn(&L) -> String) -> String {
        match self {
            Self::Number(number) => literal(*number),
            Self::Leaf(value) => leaf(value),
            Self::Apply(operator, operands) => {
                let mut code = operator.code.to_owned();
                for (operand, placeholder) in operands.iter().zip(["$a", "$b", "$c"]) {
                    code = code.replace(placeholder, &operand.code(leaf));
                }
                code
            }
        }
    }
}

/// `number` in C++, exactly.
fn literal(number: f64) -> String {
    match number.is_finite() && number.is_sign_positive() {
        true => format!("{number:e}"),
        false => format!("gf::from_bits({:#x}ull)", number.to_bits()),
    }
}
