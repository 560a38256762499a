//! Which lines of a kernel the preprocessor keeps.
//!
//! The compiler does the preprocessing. This only follows along, because pragmas are read before anything is compiled.

use std::collections::HashMap;

use super::constant;

/// Macros that the compilers or their headers define, besides names that begin with an underscore.
const FOREIGN_PREFIXES: [&str; 5] = ["CUDA", "M_", "FLT_", "DBL_", "GF_"];
const FOREIGN_NAMES: [&str; 3] = ["NAN", "INFINITY", "NULL"];
/// A macro can be defined by another, and a mistake can make that go round in a circle.
const DEEPEST_MACRO: usize = 8;

/// Whether the preprocessor keeps a line. The least of several values is their "and", and the greatest their "or".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kept {
    Never,
    /// The answer depends on the compiler or the device.
    Perhaps,
    Always,
}

impl Kept {
    fn if_true(value: Option<i64>) -> Self {
        match value {
            None => Self::Perhaps,
            Some(0) => Self::Never,
            Some(_) => Self::Always,
        }
    }

    fn opposite(self) -> Self {
        match self {
            Self::Never => Self::Always,
            Self::Perhaps => Self::Perhaps,
            Self::Always => Self::Never,
        }
    }
}

/// An `#if` that is still open.
struct Group {
    branch: Kept,
    /// Whether this branch or one before it is taken.
    any_branch: Kept,
    /// The macro that the group tests, if it is an `#ifndef`.
    guard: Option<String>,
}

enum Macro {
    /// The text that follows the macro's name in its definition.
    Defined(String),
    Undefined,
    /// The macro was defined or undefined by a line that is perhaps kept.
    Unknown,
}

#[derive(Default)]
pub(super) struct Conditions {
    groups: Vec<Group>,
    macros: HashMap<String, Macro>,
}

impl Conditions {
    /// Whether the lines that follow are kept.
    pub(super) fn kept(&self) -> Kept {
        self.groups.iter().map(|group| group.branch).min().unwrap_or(Kept::Always)
    }

    /// Takes note of a directive. `rest` is what follows its word.
    pub(super) fn follow(&mut self, word: &str, rest: &str) {
        match word {
            "if" | "ifdef" | "ifndef" => {
                let branch = self.test(word, rest);
                let guard = (word == "ifndef").then(|| first_word(rest).0.into());
                self.groups.push(Group { branch, any_branch: branch, guard });
            }
            "elif" | "elifdef" | "elifndef" | "else" => {
                let holds = if word == "else" { Kept::Always } else { self.test(&word[2..], rest) };
                if let Some(group) = self.groups.last_mut() {
                    group.branch = holds.min(group.any_branch.opposite());
                    group.any_branch = holds.max(group.any_branch);
                }
            }
            "endif" => drop(self.groups.pop()),
            "define" | "undef" => {
                let (name, body) = first_word(rest);
                // An include guard is the user's own macro, even with a name such as `__MINE_H__`.
                if let Some(group) = self.groups.last_mut().filter(|group| group.guard.as_deref() == Some(name))
                    && group.branch == Kept::Perhaps
                {
                    *group = Group { branch: Kept::Always, any_branch: Kept::Always, guard: None };
                }
                let state = match self.kept() {
                    Kept::Never => return,
                    Kept::Perhaps => Macro::Unknown,
                    Kept::Always if word == "define" => Macro::Defined(body.into()),
                    Kept::Always => Macro::Undefined,
                };
                self.macros.insert(name.into(), state);
            }
            _ => {}
        }
    }

    /// What follows a macro's name in its definition.
    pub(super) fn body(&self, name: &str) -> Option<&str> {
        if let Some(Macro::Defined(body)) = self.macros.get(name) { Some(body.trim()) } else { None }
    }

    /// The value of a constant, which may use the macros so far.
    pub(super) fn number(&self, constant: &str) -> Option<i64> {
        let is_unknown = |token: &str| token.starts_with(char::is_alphabetic) && self.body(token).is_none();
        let has_only_macros = !constant::tokens(constant).into_iter().any(is_unknown);
        constant::evaluate(&self.expanded(constant, 0)).filter(|_| has_only_macros)
    }

    fn test(&self, word: &str, rest: &str) -> Kept {
        match word {
            "ifdef" => Kept::if_true(self.is_defined(first_word(rest).0)),
            "ifndef" => Kept::if_true(self.is_defined(first_word(rest).0)).opposite(),
            _ => Kept::if_true(constant::evaluate(&self.expanded(rest, 0))),
        }
    }

    /// The value of `defined(name)`, 1 or 0, if that is known.
    fn is_defined(&self, name: &str) -> Option<i64> {
        let is_reserved = name.starts_with('_');
        let is_foreign =
            FOREIGN_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) || FOREIGN_NAMES.contains(&name);
        match self.macros.get(name) {
            Some(Macro::Defined(_)) => Some(1),
            Some(Macro::Undefined) => Some(0),
            Some(Macro::Unknown) => None,
            None => (!is_reserved && !is_foreign).then_some(0),
        }
    }

    /// The tokens of a condition, with every name replaced by a number or by [`constant::UNKNOWN`].
    fn expanded(&self, condition: &str, depth: usize) -> Vec<String> {
        let number = |value: Option<i64>| value.map_or(constant::UNKNOWN.into(), |value| value.to_string());
        let mut tokens = constant::tokens(condition).into_iter().peekable();
        let mut expanded = Vec::new();
        while let Some(token) = tokens.next() {
            if token == "defined" {
                let is_bracketed = tokens.next_if_eq(&"(").is_some();
                expanded.push(number(self.is_defined(tokens.next().unwrap_or_default())));
                tokens.next_if(|&next| is_bracketed && next == ")");
            } else if !token.starts_with(|first: char| first.is_alphabetic() || first == '_') {
                expanded.push(token.into());
            } else if tokens.next_if_eq(&"(").is_some() {
                let arguments = arguments(&mut tokens);
                let call = self.body(token).and_then(|body| substituted(body, &arguments));
                expanded.extend(match call {
                    Some(call) if depth < DEEPEST_MACRO => self.expanded(&call, depth + 1),
                    // The call cannot be expanded here. The compiler's `__has_include` is an example.
                    _ => vec![number(None)],
                });
            } else if let Some(body) = self.body(token) {
                expanded.extend(if depth < DEEPEST_MACRO {
                    self.expanded(body, depth + 1)
                } else {
                    vec![number(None)]
                });
            } else {
                expanded.push(number(if token == "true" { Some(1) } else { self.is_defined(token) }));
            }
        }
        expanded
    }
}

/// The arguments of a macro, whose opening bracket has been taken.
fn arguments<'a>(tokens: &mut impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut arguments = Vec::new();
    let mut argument = String::new();
    let mut depth = 0;
    for token in tokens {
        if depth == 0 && matches!(token, "," | ")") {
            arguments.push(std::mem::take(&mut argument));
            if token == ")" {
                break;
            }
        } else {
            depth += i32::from(token == "(") - i32::from(token == ")");
            argument += &format!("{token} ");
        }
    }
    arguments
}

/// The text of a macro with its arguments put in. `body` is all that follows its name, such as `(a, b) a + b`.
fn substituted(body: &str, arguments: &[String]) -> Option<String> {
    let (parameters, text) = body.strip_prefix('(')?.split_once(')')?;
    let parameters = Vec::from_iter(parameters.split(',').map(str::trim));
    // Pasting and quoting are left to the compiler.
    if parameters.len() != arguments.len() || text.contains('#') {
        return None;
    }
    let put_in = |token| parameters.iter().position(|&name| name == token).map_or(token, |at| arguments[at].as_str());
    Some(Vec::from_iter(constant::tokens(text).into_iter().map(put_in)).join(" "))
}

/// The name that begins the text, and the rest.
pub(super) fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    text.split_at(text.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(text.len()))
}
