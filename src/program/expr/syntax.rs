//! An expression as it was typed, before its names mean anything.

use std::fmt;

use super::operators::Operator;
use super::term::Term;
use crate::util::error::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Syntax {
    Number(f64),
    Name(String),
    Apply(&'static Operator, Vec<Syntax>),
    Call(Call),
}

/// `name(arguments where condition)`: a function or an aggregate.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Call {
    pub name: String,
    pub arguments: Vec<Syntax>,
    pub condition: Option<Box<Syntax>>,
}

/// A statistic and the name of its band, or an expression and the name of its column.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Named {
    pub name: String,
    pub syntax: Syntax,
}

type Resolver<'a, L> = dyn FnMut(&str, Option<&Call>) -> Result<Term<L>> + 'a;

impl Syntax {
    /// Joins the conditions with `and`. The result is `None` if there are no conditions.
    pub(crate) fn all_of(conditions: &[Self]) -> Option<Self> {
        conditions.iter().cloned().reduce(|a, b| Self::Apply(Operator::symbol("&&", 2), vec![a, b]))
    }

    /// The expressions that this one is directly made of.
    fn parts(&self) -> Vec<&Self> {
        match self {
            Self::Number(_) | Self::Name(_) => Vec::new(),
            Self::Apply(_, operands) => operands.iter().collect(),
            Self::Call(call) => call.values().iter().chain(call.condition.as_deref()).collect(),
        }
    }

    /// Every name that stands for a value, from left to right.
    pub(crate) fn names(&self) -> Vec<&str> {
        let mut names = Vec::new();
        let mut waiting = vec![self];
        while let Some(next) = waiting.pop() {
            if let Self::Name(name) = next {
                names.push(name.as_str());
            }
            waiting.extend(next.parts().into_iter().rev());
        }
        names
    }

    /// How many nodes the tree has, and how many levels.
    pub(crate) fn size_and_depth(&self) -> (usize, usize) {
        let mut size = 0;
        let mut depth = 0;
        let mut level = vec![self];
        while !level.is_empty() {
            size += level.len();
            depth += 1;
            level = level.into_iter().flat_map(Self::parts).collect();
        }
        (size, depth)
    }

    /// Turns the syntax into a term. `resolve` gives the meaning of each name, and of each call that is not to a
    /// function.
    pub(crate) fn bind<L>(&self, resolve: &mut Resolver<'_, L>) -> Result<Term<L>> {
        let (operator, operands) = match self {
            Self::Number(number) => return Ok(Term::Number(*number)),
            Self::Name(name) => return resolve(name, None),
            Self::Apply(operator, operands) => (*operator, operands),
            Self::Call(call) => match Operator::function(&call.name) {
                Some(function) => (call.checked_against(function)?, &call.arguments),
                None => return resolve(&call.name, Some(call)),
            },
        };
        // A loop, since an iterator's frames would deepen the recursion.
        let mut bound = Vec::with_capacity(operands.len());
        for operand in operands {
            bound.push(operand.bind(resolve)?);
        }
        Ok(Term::Apply(operator, bound))
    }
}

/// The canonical spelling, whatever spaces and brackets were typed. Saved states are compared by it, so it must not
/// change.
impl fmt::Display for Syntax {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Name(name) => {
                let bare = !name.starts_with(char::is_numeric) && name.chars().all(|c| c.is_alphanumeric() || c == '_');
                if bare { f.write_str(name) } else { write!(f, "\"{}\"", name.replace('"', "\"\"")) }
            }
            Self::Apply(operator, operands) => {
                let is_logic = ["&&", "||"].contains(&operator.name);
                for (at, operand) in operands.iter().enumerate() {
                    match (operands.len(), at) {
                        (1, _) => f.write_str(operator.name)?,
                        (_, 0) => {}
                        _ => write!(f, " {} ", operator.name)?,
                    }
                    let bracketed = matches!(operand, Self::Apply(inner, _) if !(is_logic && inner == operator));
                    let [open, close] = if bracketed { ["(", ")"] } else { ["", ""] };
                    f.write_str(open)?;
                    operand.fmt(f)?;
                    f.write_str(close)?;
                }
                Ok(())
            }
            Self::Call(Call { name, arguments, condition }) => {
                let arguments = arguments.iter().map(Self::to_string).collect::<Vec<_>>().join(", ");
                let condition = condition.as_ref().map(|when| format!(" where {when}")).unwrap_or_default();
                write!(f, "{}({})", name.to_lowercase(), (arguments + &condition).trim_start())
            }
        }
    }
}

impl Call {
    pub(crate) fn is_bin(&self) -> bool {
        self.name.eq_ignore_ascii_case("bin")
    }

    /// The arguments that are values, as all are but the table of `bin`.
    pub(crate) fn values(&self) -> &[Syntax] {
        if self.is_bin() { self.arguments.get(..1).unwrap_or_default() } else { &self.arguments }
    }

    /// The arguments of `bin`.
    pub(crate) fn value_and_table(&self) -> Result<(&Syntax, &str)> {
        match (&self.arguments[..], &self.condition) {
            ([value, Syntax::Name(table)], None) => Ok((value, table)),
            _ => Err(Error::usage("`bin` takes a value and the name of a table")
                .help("write bin(z, edges), and give the edges with --table edges=FILE")),
        }
    }

    fn checked_against(&self, function: &'static Operator) -> Result<&'static Operator> {
        let name = function.name;
        let takes = function.arity;
        let given = self.arguments.len();
        if self.condition.is_some() {
            return Err(Error::usage(format!("`{name}` takes no condition"))
                .help(format!("put `where` in the aggregate: max({name}(z) where z > 0)")));
        }
        if takes != given {
            let arguments = if takes == 1 { "argument" } else { "arguments" };
            return Err(Error::usage(format!("`{name}` takes {takes} {arguments}, not {given}")));
        }
        Ok(function)
    }
}
