//! An expression as it was typed, before its names mean anything.

use super::operators::Operator;
use super::term::Term;
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub(crate) enum Syntax {
    Number(f64),
    Name(String),
    Apply(&'static Operator, Vec<Syntax>),
    Call(Call),
}

/// `name(arguments where condition)`: a function or an aggregate.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub name: String,
    pub arguments: Vec<Syntax>,
    pub condition: Option<Box<Syntax>>,
}

/// A statistic, and the name of its band.
#[derive(Clone, Debug)]
pub(crate) struct Named {
    pub name: String,
    pub syntax: Syntax,
}

type Resolver<'a, L> = dyn FnMut(&str, Option<&Call>) -> Result<Term<L>> + 'a;

impl Syntax {
    /// Makes a term of this. `resolve` gives the meaning of each name, and of each call that is not to a function.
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
        Ok(Term::Apply(operator, operands.iter().map(|operand| operand.bind(resolve)).collect::<Result<_>>()?))
    }
}

impl Call {
    fn checked_against(&self, function: &'static Operator) -> Result<&'static Operator> {
        let (name, takes, given) = (function.name, function.arity, self.arguments.len());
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
