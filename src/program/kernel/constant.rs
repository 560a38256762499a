//! The value of an `#if`'s condition, once its names have been replaced.

use super::conditions::first_word;

/// Stands for a number that only the compiler knows.
pub(super) const UNKNOWN: &str = "_";
/// A longer condition is taken to be unknown, which also bounds the recursion here.
const MOST_TOKENS: usize = 512;

/// C's binary operators, from the loosest to the tightest.
const LEVELS: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", "<=", ">", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

/// A number, or `None` if only the compiler knows it.
type Value = Option<i64>;

pub(super) fn tokens(text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let is_long_operator = |pair: &&str| LEVELS.iter().any(|level| level.contains(pair));
        let length = match first_word(rest).0.len() {
            0 => rest.get(..2).filter(is_long_operator).map_or(first.len_utf8(), str::len),
            word => word,
        };
        tokens.push(&rest[..length]);
        rest = rest[length..].trim_start();
    }
    tokens
}

pub(super) fn evaluate(tokens: &[String]) -> Value {
    if tokens.len() > MOST_TOKENS {
        return None;
    }
    let mut parser = Parser(tokens);
    let value = parser.choice();
    if parser.0.is_empty() { value } else { None }
}

/// The tokens that are left.
struct Parser<'a>(&'a [String]);

impl<'a> Parser<'a> {
    fn take_if(&mut self, test: impl Fn(&str) -> bool) -> Option<&'a str> {
        let (first, rest) = self.0.split_first().filter(|(first, _)| test(first))?;
        self.0 = rest;
        Some(first)
    }

    /// `a ? b : c`, or anything tighter.
    fn choice(&mut self) -> Value {
        let condition = self.binary(0);
        if self.take_if(|token| token == "?").is_none() {
            return condition;
        }
        let if_true = self.choice();
        self.take_if(|token| token == ":")?;
        let if_false = self.choice();
        if condition? != 0 { if_true } else { if_false }
    }

    fn binary(&mut self, level: usize) -> Value {
        let Some(operators) = LEVELS.get(level) else { return self.unary() };
        let mut value = self.binary(level + 1);
        while let Some(operator) = self.take_if(|token| operators.contains(&token)) {
            value = apply(operator, value, self.binary(level + 1));
        }
        value
    }

    fn unary(&mut self) -> Value {
        match self.take_if(|_| true)? {
            "!" => self.unary().map(|value| (value == 0).into()),
            "~" => self.unary().map(|value| !value),
            "-" => self.unary()?.checked_neg(),
            "+" => self.unary(),
            "(" => {
                let value = self.choice();
                self.take_if(|token| token == ")")?;
                value
            }
            literal => integer(literal),
        }
    }
}

fn apply(operator: &str, a: Value, b: Value) -> Value {
    let truths = [a, b].map(|value| value.map(|value| value != 0));
    // One side can settle these, whatever the other is.
    match operator {
        "&&" if truths.contains(&Some(false)) => return Some(0),
        "||" if truths.contains(&Some(true)) => return Some(1),
        _ => {}
    }
    let a = a?;
    let b = b?;
    match operator {
        "&&" => Some(1),
        "||" => Some(0),
        "|" => Some(a | b),
        "^" => Some(a ^ b),
        "&" => Some(a & b),
        "==" => Some((a == b).into()),
        "!=" => Some((a != b).into()),
        "<" => Some((a < b).into()),
        "<=" => Some((a <= b).into()),
        ">" => Some((a > b).into()),
        ">=" => Some((a >= b).into()),
        "<<" => a.checked_shl(b.try_into().ok()?),
        ">>" => a.checked_shr(b.try_into().ok()?),
        "+" => a.checked_add(b),
        "-" => a.checked_sub(b),
        "*" => a.checked_mul(b),
        "/" => a.checked_div(b),
        _ => a.checked_rem(b),
    }
}

fn integer(literal: &str) -> Value {
    let literal = literal.to_ascii_lowercase();
    let digits = literal.trim_end_matches(['u', 'l']);
    let (digits, radix) = match digits.as_bytes() {
        [b'0', b'x', ..] => (&digits[2..], 16),
        [b'0', b'b', ..] => (&digits[2..], 2),
        [b'0', ..] => (digits, 8),
        _ => (digits, 10),
    };
    i64::from_str_radix(digits, radix).ok()
}
