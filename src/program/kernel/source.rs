//! A user's kernel as one text, with its own headers in it and its pragmas taken out.
//!
//! The text is then all that the compiled code depends on. So it is the same on both devices, it can be the key of a
//! cache, and it shows whether the kernel uses `p.index` or `cell.centre`.

use std::path::{Path, PathBuf};

use super::conditions::{Conditions, Kept, first_word};
use super::{Declarations, pragma};
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::text;

/// What these headers offer a kernel is always there, and NVRTC does not have them.
const PROVIDED: [&str; 10] =
    ["math.h", "cmath", "stdint.h", "cstdint", "float.h", "cfloat", "stdio.h", "cstdio", "cuda.h", "cuda_runtime.h"];
/// Headers that include each other many times over could otherwise fill the memory.
const LONGEST: usize = 64 << 20;

#[derive(Debug, Default)]
pub(super) struct Source {
    pub declared: Declarations,
    /// The text to compile, with `#line` directives that make errors name the user's files.
    pub code: String,
    /// Whether a header was left for the compiler to find.
    pub has_foreign_headers: bool,
    /// The kernel's own file and its headers, less their comments and pragmas.
    own_text: String,
    header_text: String,
}

impl Source {
    /// `name` is the kernel's file, beside which its headers are looked for.
    pub(super) fn read(name: &str, text: &str) -> Result<Self> {
        let mut reader = Reader::default();
        reader.add_file(Path::new(name), text)?;
        Ok(reader.source)
    }

    pub(super) fn mentions(&self, word: &str) -> bool {
        places_of(word, &self.own_text).chain(places_of(word, &self.header_text)).next().is_some()
    }

    /// States of a job that uses `index` merge only with `--first-index`, and headers often have a variable of that name.
    /// So in a header the word counts only as a member's name, or in a macro.
    pub(super) fn uses_index(&self) -> bool {
        let may_be_a_member = |at: usize| {
            let before = &self.header_text[..at];
            let line = before.rsplit('\n').next().unwrap_or_default();
            [".", "->", "::"].iter().any(|access| before.trim_end().ends_with(access))
                || line.trim_start().starts_with('#')
        };
        let indexes = |text| places_of("index", text).filter(move |&at| !is_ours(text, at));
        self.declared.index
            || indexes(&self.own_text).next().is_some()
            || indexes(&self.header_text).any(may_be_a_member)
    }

    /// Whether it has this word after `gf::`.
    pub(super) fn mentions_ours(&self, word: &str) -> bool {
        [&self.own_text, &self.header_text].iter().any(|text| places_of(word, text).any(|at| is_ours(text, at)))
    }
}

/// Whether the name at this offset is qualified with `gf::`.
fn is_ours(text: &str, at: usize) -> bool {
    text[..at].trim_end().strip_suffix("::").is_some_and(|before| before.trim_end().ends_with("gf"))
}

/// The offsets at which `word` stands in `text`, other than as a part of a longer word.
fn places_of<'a>(word: &'a str, text: &'a str) -> impl Iterator<Item = usize> + 'a {
    let is_in_a_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let places = text.match_indices(word).map(|(at, _)| at);
    places.filter(move |&at| !text[..at].ends_with(is_in_a_word) && !text[at + word.len()..].starts_with(is_in_a_word))
}

#[derive(Default)]
struct Reader {
    source: Source,
    conditions: Conditions,
    /// The headers that are being read, the innermost last.
    open: Vec<PathBuf>,
}

/// One line, with any further lines that a backslash joins to it.
struct Line {
    number: usize,
    typed: String,
    /// The typed text with a space for each character of a comment.
    bare: String,
}

impl Line {
    /// Makes `__has_include("mine.h")` true if that header is the user's own, which the compiler would not find.
    fn answer_for_own_headers(&mut self, path: &Path) {
        const QUESTION: &str = "__has_include";
        let bare = self.bare.clone();
        for at in places_of(QUESTION, &bare) {
            let Some((asked, _)) = bare[at..].split_once(')') else { continue };
            let name = asked[QUESTION.len()..].trim_start().strip_prefix('(').unwrap_or_default();
            if matches!(include(path, name.trim()), Fate::Includes(_)) {
                let whole = format!("{asked})");
                let answer = format!("{:1$}", 1, asked.chars().count() + 1);
                self.typed = self.typed.replace(&whole, &answer);
                self.bare = self.bare.replace(&whole, &answer);
            }
        }
    }

    /// The bare text as one line.
    fn joined(&self) -> String {
        let parts = self.bare.lines().map(|part| part.trim_end().strip_suffix('\\').unwrap_or(part));
        parts.chain(["\n"]).collect()
    }
}

/// What becomes of a line in the code.
enum Fate {
    Stays,
    Goes,
    /// The line ends a branch of an `#if`. The compiler may have passed over a `#line` in that branch.
    EndsBranch,
    Includes(PathBuf),
}

impl Reader {
    fn add_file(&mut self, path: &Path, text: &str) -> Result<()> {
        self.mark_line(path, 1);
        for mut line in lines(text) {
            line.answer_for_own_headers(path);
            let placed = |cause: Error| {
                cause
                    .under(format!("cannot understand {}:{}", path.display(), line.number))
                    .into_kind(ErrorKind::Kernel)
            };
            let fate = self.follow(path, &line.joined()).map_err(placed)?;
            self.add_line(&line, matches!(fate, Fate::Goes | Fate::Includes(_)));
            if let Fate::Includes(header) = &fate {
                self.add_header(header).map_err(placed)?;
            }
            if matches!(fate, Fate::EndsBranch | Fate::Includes(_)) {
                self.mark_line(path, line.number + line.typed.lines().count());
            }
        }
        Ok(())
    }

    fn follow(&mut self, path: &Path, line: &str) -> Result<Fate> {
        let Some((word, rest)) = line.trim().strip_prefix('#').map(first_word) else { return Ok(Fate::Stays) };
        self.conditions.follow(word, rest);
        if word.starts_with("el") || word == "endif" {
            return Ok(Fate::EndsBranch);
        }
        if self.conditions.kept() == Kept::Never {
            return Ok(Fate::Stays);
        }
        match word {
            "pragma" if rest.trim() == "once" => Ok(Fate::Goes),
            "pragma" => match pragma::ours(rest)? {
                Some(pragma) => self.source.declared.add(pragma.trim(), &self.conditions).map(|()| Fate::Goes),
                None => Ok(Fate::Stays),
            },
            "include" => {
                let fate = include(path, self.conditions.body(rest.trim()).unwrap_or(rest.trim()));
                self.source.has_foreign_headers |= matches!(fate, Fate::Stays);
                Ok(fate)
            }
            _ => Ok(Fate::Stays),
        }
    }

    fn add_header(&mut self, path: &Path) -> Result<()> {
        let place = path.canonicalize().unwrap_or_else(|_| path.into());
        // Headers that include each other have guards, which leave nothing of the inner copy.
        if self.open.contains(&place) {
            return Ok(());
        }
        if self.source.code.len() > LONGEST {
            return Err(
                Error::usage("with its headers, the kernel is too long").help("give each header `#pragma once`")
            );
        }
        let text = crate::storage::read_text(path)?;
        // The compiler sees one file, so `#pragma once` becomes an include guard.
        let is_once = lines(&text).iter().any(|line| line.bare.split_whitespace().collect::<String>() == "#pragmaonce");
        let guard = is_once.then(|| format!("ONCE_{}", text::digest(text.as_bytes())));
        if let Some(guard) = &guard {
            self.add_directive("ifndef", guard);
            self.add_directive("define", guard);
        }
        self.open.push(place);
        self.add_file(path, &text)?;
        self.open.pop();
        if guard.is_some() {
            self.add_directive("endif", "");
        }
        Ok(())
    }

    fn add_directive(&mut self, word: &str, rest: &str) {
        self.conditions.follow(word, rest);
        self.source.code += &format!("#{word} {rest}\n");
    }

    fn add_line(&mut self, line: &Line, goes: bool) {
        let Source { code, own_text, header_text, .. } = &mut self.source;
        if goes {
            // Only the directive goes: a comment that opens beside it may run on.
            let pairs = line.typed.chars().zip(line.bare.chars());
            code.extend(pairs.map(|(typed, bare)| if bare.is_whitespace() { typed } else { ' ' }));
        } else {
            code.push_str(&line.typed);
            let text = if self.open.is_empty() { own_text } else { header_text };
            text.push_str(&line.joined());
        }
    }

    fn mark_line(&mut self, path: &Path, number: usize) {
        let quoted = path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"").replace(char::is_control, " ");
        self.source.code += &format!("#line {number} \"{quoted}\"\n");
    }
}

/// Decides what becomes of an `#include`. A header that is not the user's own is left for the compiler to find.
fn include(path: &Path, spelt: &str) -> Fate {
    let name = Path::new(spelt.trim_matches(['"', '<', '>', ' ', '\t']));
    let beside = path.parent().unwrap_or(Path::new("")).join(name);
    let is_own = spelt.starts_with('"') || name.is_absolute();
    match [beside, name.into()].into_iter().find(|place| is_own && place.is_file()) {
        Some(header) => Fate::Includes(header),
        None if PROVIDED.iter().any(|provided| name == Path::new(provided)) => Fate::Goes,
        None => Fate::Stays,
    }
}

/// The text with one kind of line ending, and no byte order mark.
pub(super) fn normalised(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// Splits the text into lines. Each ends in a newline, and none ends within a comment that began in a directive.
fn lines(text: &str) -> Vec<Line> {
    // The added empty line finishes a last line that ends in a backslash.
    let text = normalised(text) + "\n\n";
    let (bare, commented) = without_comments(&text);
    let mut lines: Vec<Line> = Vec::new();
    let mut runs_on = false;
    for (at, (typed, bare)) in text.split_inclusive('\n').zip(bare.split_inclusive('\n')).enumerate() {
        if !runs_on {
            lines.push(Line { number: at + 1, typed: String::new(), bare: String::new() });
        }
        let line = lines.last_mut().expect("one was just added, or is unfinished");
        line.typed += typed;
        line.bare += bare;
        let is_directive = line.bare.trim_start().starts_with('#');
        runs_on = bare.trim_end().ends_with('\\') || is_directive && commented.binary_search(&at).is_ok();
    }
    lines
}

/// Returns the text with a space for each character of a comment, and the lines, from 0, that end within a comment.
fn without_comments(text: &str) -> (String, Vec<usize>) {
    let mut bare = String::new();
    let mut commented = Vec::new();
    let mut line = 0;
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let line_end = || rest.find('\n').unwrap_or(rest.len());
        let (length, is_comment) = match rest.as_bytes() {
            [b'/', b'/', ..] => (line_end(), true),
            [b'/', b'*', ..] => (rest[2..].find("*/").map_or(rest.len(), |end| end + 4), true),
            [b'"' | b'\'', ..] => (literal_length(&rest[..line_end()]), false),
            _ => (first.len_utf8(), false),
        };
        for letter in rest[..length].chars() {
            bare.push(if is_comment && letter != '\n' { ' ' } else { letter });
            if letter == '\n' {
                if is_comment {
                    commented.push(line);
                }
                line += 1;
            }
        }
        rest = &rest[length..];
    }
    (bare, commented)
}

/// The length of the string or character literal that begins `line`. A quote that is never closed stands alone.
fn literal_length(line: &str) -> usize {
    let bytes = line.as_bytes();
    let mut at = 1;
    while let Some(&byte) = bytes.get(at) {
        if byte == bytes[0] {
            return at + 1;
        }
        at += if byte == b'\\' { 2 } else { 1 };
    }
    1
}
