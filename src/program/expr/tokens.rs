//! Splits an expression into numbers, names and symbols.

use std::ops::Range;

use crate::util::error::{Error, Result};

/// Longer symbols come first, so that they win.
const SYMBOLS: [&str; 19] =
    ["<=", ">=", "==", "!=", "&&", "||", "**", "<", ">", "=", "!", "+", "-", "*", "/", "%", "(", ")", ","];

/// Words that mean the same as a symbol, or are one.
const KEYWORDS: [(&str, &str); 5] = [("and", "&&"), ("or", "||"), ("not", "not"), ("in", "in"), ("where", "where")];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    Number(f64),
    Word(String),
    Quoted(String),
    Symbol(&'static str),
    End,
}

/// Each token with the bytes that it came from. The last is [`Token::End`].
pub(super) fn tokens(text: &str) -> Result<Vec<(Token, Range<usize>)>> {
    let mut found = Vec::new();
    let mut end = 0;
    loop {
        let rest = text[end..].trim_start();
        let start = text.len() - rest.len();
        let Some(first) = rest.chars().next() else {
            found.push((Token::End, start..start));
            return Ok(found);
        };
        let (token, length) = token(first, rest).map_err(|(cause, help)| fault(text, start, cause).help(help))?;
        end = start + length;
        found.push((token, start..end));
    }
}

fn token(first: char, rest: &str) -> std::result::Result<(Token, usize), (String, &'static str)> {
    if first.is_ascii_digit() || first == '.' {
        let number = fast_float2::parse_partial(rest).map(|(number, length)| (Token::Number(number), length));
        return number.map_err(|_| ("this is not a number".into(), "write numbers like 2, 0.5 or 1e-3"));
    }
    if first.is_alphabetic() || first == '_' {
        let word = &rest[..word_length(rest)];
        let keyword = KEYWORDS.iter().find(|(keyword, _)| word.eq_ignore_ascii_case(keyword));
        let token = match keyword {
            Some((_, symbol)) => Token::Symbol(symbol),
            None => Token::Word(word.into()),
        };
        return Ok((token, word.len()));
    }
    if first == '"' {
        // As in CSV and SQL, two quotes stand for one.
        let mut end = 0;
        while rest[end..].starts_with('"') {
            end += 2 + rest[end + 1..]
                .find('"')
                .ok_or(("this quote is not closed".into(), "add a `\"` after the name"))?;
        }
        return Ok((Token::Quoted(rest[1..end - 1].replace("\"\"", "\"")), end));
    }
    match SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
        Some(&"**") => Err(("there is no `**` operator".into(), "write pow(a, b)")),
        Some(symbol) => Ok((Token::Symbol(symbol), symbol.len())),
        None => Err((
            format!("`{}` has no meaning here", first.escape_debug()),
            match first {
                '^' => "write pow(a, b)",
                '&' | '|' => "write `and` or `or`",
                '[' => "write a list in round brackets: classification in (2, 9)",
                _ => "a name with unusual characters goes in double quotes",
            },
        )),
    }
}

/// A percentile such as `p99.9` is the only word with a point in it.
fn word_length(text: &str) -> usize {
    let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let length = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
    let is_percentile = length > 1 && text.strip_prefix(['p', 'P']).is_some_and(|rest| digits(rest) == length - 1);
    match text[length..].strip_prefix('.').map(digits) {
        Some(places @ 1..) if is_percentile => length + 1 + places,
        _ => length,
    }
}

/// An error that shows the text around byte `at`, and points to it.
pub(super) fn fault(text: &str, at: usize, cause: impl std::fmt::Display) -> Error {
    const CONTEXT: usize = 60;
    let before = text[..at].chars().count();
    let skipped = before.saturating_sub(CONTEXT);
    let shown: String = text.chars().skip(skipped).take(2 * CONTEXT).collect();
    Error::usage("cannot understand the expression")
        .because(shown.replace(char::is_control, " "))
        .because(format!("{}^ {cause}", " ".repeat(before - skipped)))
}
