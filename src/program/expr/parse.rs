//! Parses expressions by recursive descent.
//!
//! Precedence, from loosest to tightest: `or`, `and`, `not`, comparisons and `in`, `+ -`, `* / %`, signs and `!`.

use std::ops::Range;

use super::operators::Operator;
use super::syntax::{Call, Named, Syntax};
use super::tokens::{Token, fault, tokens};
use crate::util::error::{Error, Result};

/// Trees are walked by recursion, so these two limits bound the stack that a walk needs.
const MAX_NESTING: usize = 48;
const MAX_TOKENS: usize = 2048;

/// Parses one expression.
pub(crate) fn parse_expression(text: &str) -> Result<Syntax> {
    let mut parser = Parser::new(text)?;
    let syntax = parser.expression()?;
    parser.expect(&Token::End, "an operator")?;
    Ok(syntax)
}

/// Parses `[NAME=]STATISTIC`, repeated with commas between.
pub(crate) fn parse_statistics(text: &str) -> Result<Vec<Named>> {
    let mut parser = Parser::new(text)?;
    let statistics = parser.list(Parser::named)?;
    parser.expect(&Token::End, "an operator or a comma")?;
    Ok(statistics)
}

struct Parser<'a> {
    text: &'a str,
    tokens: Vec<(Token, Range<usize>)>,
    at: usize,
    nesting: usize,
}

fn apply(symbol: &str, operands: Vec<Syntax>) -> Syntax {
    Syntax::Apply(Operator::symbol(symbol, operands.len()), operands)
}

/// Joins with `and` or `or` as a balanced tree, so that a long list is not a deep one.
fn join(symbol: &str, mut operands: Vec<Syntax>) -> Syntax {
    if operands.len() == 1 {
        return operands.remove(0);
    }
    let right = operands.split_off(operands.len() / 2);
    apply(symbol, vec![join(symbol, operands), join(symbol, right)])
}

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Result<Self> {
        let tokens = tokens(text)?;
        if tokens.len() > MAX_TOKENS {
            return Err(fault(
                text,
                tokens[MAX_TOKENS].1.start,
                format!("the limit is {MAX_TOKENS} names, numbers and symbols"),
            ));
        }
        Ok(Self { text, tokens, at: 0, nesting: 0 })
    }

    fn named(&mut self) -> Result<Named> {
        let name = self.name();
        let start = self.tokens[self.at].1.start;
        let syntax = self.expression()?;
        let typed = &self.text[start..self.tokens[self.at - 1].1.end];
        Ok(Named { name: name.unwrap_or_else(|| typed.to_owned()), syntax })
    }

    /// Takes `NAME=` if it is next. A name is quoted, or is whatever stands before the `=` with no bracket or comma.
    fn name(&mut self) -> Option<String> {
        let rest = &self.tokens[self.at..];
        let length = rest.iter().position(|(token, _)| matches!(token, Token::Symbol("=" | "(" | ",") | Token::End))?;
        let name = match &rest[..=length] {
            [(Token::Quoted(name), _), (Token::Symbol("="), _)] if !name.is_empty() => name,
            [(_, first), .., (Token::Symbol("="), equals)] => self.text[first.start..equals.start].trim_end(),
            _ => return None,
        };
        self.at += length + 1;
        Some(name.to_owned())
    }

    fn expression(&mut self) -> Result<Syntax> {
        self.nested(|parser| parser.joined("||", |parser| parser.joined("&&", Self::negation)))
    }

    fn negation(&mut self) -> Result<Syntax> {
        match self.take(&["not"]) {
            Some(_) => Ok(apply("!", vec![self.nested(Self::negation)?])),
            None => self.comparison(),
        }
    }

    /// `a < b < c` is `a < b and b < c`, as in mathematics.
    fn comparison(&mut self) -> Result<Syntax> {
        let mut left = self.sum()?;
        let negated = self.take(&["not"]).is_some();
        if negated || self.peek() == &Token::Symbol("in") {
            return self.membership(left, negated);
        }
        let mut links = Vec::new();
        while let Some(symbol) = self.take(&["<", "<=", ">", ">=", "==", "!="]) {
            let right = self.sum()?;
            links.push(apply(symbol, vec![std::mem::replace(&mut left, right.clone()), right]));
        }
        let chained = links.len() > 1;
        let syntax = if links.is_empty() { left } else { join("&&", links) };
        if chained { self.bounded(syntax) } else { Ok(syntax) }
    }

    fn membership(&mut self, value: Syntax, negated: bool) -> Result<Syntax> {
        self.expect(&Token::Symbol("in"), "`in`")?;
        self.expect(&Token::Symbol("("), "a list such as (2, 9)")?;
        let members = self.list(Self::expression)?;
        self.expect(&Token::Symbol(")"), "a comma or `)`")?;
        let any = join("||", members.into_iter().map(|member| apply("==", vec![value.clone(), member])).collect());
        self.bounded(if negated { apply("!", vec![any]) } else { any })
    }

    /// Refuses a tree that is too large. Chains and lists repeat an operand, so nesting them multiplies the tree's
    /// size.
    fn bounded(&self, syntax: Syntax) -> Result<Syntax> {
        let (size, _) = syntax.size_and_depth();
        if size > 4 * MAX_TOKENS { Err(self.fault("the expression is too large")) } else { Ok(syntax) }
    }

    fn sum(&mut self) -> Result<Syntax> {
        self.chain(&["+", "-"], |parser| parser.chain(&["*", "/", "%"], Self::signed))
    }

    fn signed(&mut self) -> Result<Syntax> {
        match self.take(&["-", "+", "!"]) {
            Some("+") => self.nested(Self::signed),
            Some(symbol) => Ok(apply(symbol, vec![self.nested(Self::signed)?])),
            None => self.atom(),
        }
    }

    fn atom(&mut self) -> Result<Syntax> {
        let token = self.peek().clone();
        if matches!(token, Token::End | Token::Symbol(_)) && token != Token::Symbol("(") {
            return Err(self.expected("a number, a name or `(`"));
        }
        self.at += 1;
        match token {
            Token::Number(number) => Ok(Syntax::Number(number)),
            Token::Word(name) if self.take(&["("]).is_some() => self.call(name),
            Token::Word(name) | Token::Quoted(name) => Ok(Syntax::Name(name)),
            _ => {
                let inner = self.expression()?;
                self.expect(&Token::Symbol(")"), "`)`")?;
                Ok(inner)
            }
        }
    }

    fn call(&mut self, name: String) -> Result<Syntax> {
        let bare = matches!(self.peek(), Token::Symbol(")" | "where"));
        let mut arguments = if bare { Vec::new() } else { self.list(Self::expression)? };
        let condition = match self.take(&["where"]) {
            Some(_) => Some(Box::new(self.expression()?)),
            None => None,
        };
        // The condition may follow the value that it is about: `quantile(z where z > 0, 0.9)`.
        if !bare && condition.is_some() && self.take(&[","]).is_some() {
            arguments.extend(self.list(Self::expression)?);
        }
        self.expect(&Token::Symbol(")"), "`)`")?;
        Ok(Syntax::Call(Call { name, arguments, condition }))
    }

    fn chain(&mut self, symbols: &[&str], operand: fn(&mut Self) -> Result<Syntax>) -> Result<Syntax> {
        let mut left = operand(self)?;
        while let Some(symbol) = self.take(symbols) {
            left = apply(symbol, vec![left, operand(self)?]);
        }
        Ok(left)
    }

    fn joined(&mut self, symbol: &str, operand: fn(&mut Self) -> Result<Syntax>) -> Result<Syntax> {
        Ok(join(symbol, self.separated(symbol, operand)?))
    }

    fn list<T>(&mut self, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.separated(",", item)
    }

    fn separated<T>(&mut self, symbol: &str, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.take(&[symbol]).is_some() {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn nested(&mut self, inner: fn(&mut Self) -> Result<Syntax>) -> Result<Syntax> {
        if self.nesting == MAX_NESTING {
            return Err(self.fault(format!("this is nested more than {MAX_NESTING} deep")));
        }
        self.nesting += 1;
        let syntax = inner(self);
        self.nesting -= 1;
        syntax
    }

    fn peek(&self) -> &Token {
        &self.tokens[self.at].0
    }

    fn take(&mut self, symbols: &[&str]) -> Option<&'static str> {
        let &Token::Symbol(symbol) = self.peek() else { return None };
        if !symbols.contains(&symbol) {
            return None;
        }
        self.at += 1;
        Some(symbol)
    }

    fn expect(&mut self, token: &Token, description: &str) -> Result<()> {
        if self.peek() != token {
            return Err(self.expected(description));
        }
        if *token != Token::End {
            self.at += 1;
        }
        Ok(())
    }

    fn expected(&self, description: &str) -> Error {
        let error = self.fault(format!("expected {description}"));
        match self.peek() {
            Token::Symbol("=") => error.help("`==` compares two values"),
            Token::Symbol("where") => {
                error.help("a condition goes inside the brackets: max(z where classification == 2)")
            }
            Token::Word(_) => error.help("a name with spaces goes in double quotes"),
            _ => error,
        }
    }

    fn fault(&self, cause: impl std::fmt::Display) -> Error {
        fault(self.text, self.tokens[self.at].1.start, cause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bands_are_named_as_given_or_as_typed() {
        let parsed =
            parse_statistics(r#"count, top = max(z),"a ""b"""=min(z where c in (1, 2)),dsm 2024=max, mean(z) / 2 "#);
        let names: Vec<_> = parsed.unwrap().into_iter().map(|named| named.name).collect();
        assert_eq!(names, ["count", "top", "a \"b\"", "dsm 2024", "mean(z) / 2"]);
    }

    #[test]
    fn a_fault_is_pointed_at() {
        let error = parse_expression("class = 2").unwrap_err().to_string();
        assert!(error.contains("\n  class = 2\n        ^ expected an operator\n  help: `==`"), "{error}");
    }

    #[test]
    fn huge_expressions_are_refused() {
        let doubling = (0..30).fold("z".to_owned(), |inner, _| format!("({inner} in (1, 2))"));
        for text in ["(".repeat(1000), "-".repeat(1000), "z+".repeat(5000), doubling] {
            assert!(parse_expression(&text).is_err());
        }
    }
}
