//! The names in a table's header.

use super::Dialect;
use super::lines::fields;
use crate::source::formats::{Field, names};
use crate::util::text::decode;

/// The second words of two-word names, as in `Point ID`, `GPS Time` and `X coord`, in lower case.
const AFTER_A_THING: [&str; 8] = ["id", "no", "no.", "nr", "nr.", "num", "number", "#"];
const AFTER_A_QUALITY: [&str; 4] = ["name", "code", "time", "angle"];
const AFTER_AN_AXIS: [&str; 2] = ["coord", "coordinate"];

/// The names in a header line, less a comment mark, units in brackets, and empty names at the end.
pub(super) fn header_names(line: &[u8], dialect: Dialect) -> Vec<String> {
    let line = decode(line);
    let line = line.trim_start_matches([' ', '\u{feff}']).trim_start_matches(['#', '/']);
    let mut bare = String::new();
    for (at, piece) in line.split(['(', '[']).enumerate() {
        bare += if at == 0 { piece } else { piece.split_once([')', ']']).map_or(piece, |(_, after)| after) };
    }
    let mut names: Vec<_> =
        fields(bare.as_bytes(), dialect).map(|name| decode(name).trim().replace("\"\"", "\"")).collect();
    names.truncate(names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1));
    let or_numbered = |(at, name): (usize, String)| if name.is_empty() { format!("column{}", at + 1) } else { name };
    names.into_iter().enumerate().map(or_numbered).collect()
}

/// Joins up the usual names of two words, for a header whose fields are separated by spaces. Only as many are joined as
/// it takes to leave `count` names, and none if there is more than one way to do that.
pub(super) fn with_spaced_names(words: Vec<String>, count: usize) -> Vec<String> {
    // A label such as `Columns:` is no name.
    let has_label = words.len() > count && words[0].ends_with(':');
    let words = &words[usize::from(has_label)..];
    let ends_a_name = |at: usize| match at.checked_sub(1).map(|before| names::is_coordinate(&words[before])) {
        Some(true) => is_among(&words[at], &AFTER_AN_AXIS),
        Some(false) => is_among(&words[at], &AFTER_A_THING) || is_among(&words[at], &AFTER_A_QUALITY),
        None => false,
    };
    if (0..words.len()).filter(|&at| !ends_a_name(at)).count() != count {
        return words.into();
    }
    let mut names: Vec<String> = Vec::new();
    for (at, word) in words.iter().enumerate() {
        match names.last_mut() {
            Some(name) if ends_a_name(at) => *name += &format!(" {word}"),
            _ => names.push(word.clone()),
        }
    }
    names
}

/// Whether the first two words are such as `Point ID`, in a line that has room for coordinates after them.
pub(super) fn begins_with_an_id(words: &[String]) -> bool {
    words.len() > 4 && is_among(&words[1], &AFTER_A_THING)
}

fn is_among(word: &str, known: &[&str]) -> bool {
    known.iter().any(|known| word.eq_ignore_ascii_case(known))
}

/// What a comment says of where x and y are.
#[derive(PartialEq)]
pub(super) enum Layout {
    /// x and y are first, or the comment does not say.
    Usual,
    /// The words before x and y may be names, as in `Tree tag X Y Z`, or prose, as in `Exported as X Y Z`.
    Doubtful,
    Other,
}

/// What a comment says of the layout, when its words do not fit rows of `count` fields.
pub(super) fn layout_in_comment(words: &[String], count: usize) -> Layout {
    let is_a_pair = |pair: &[String]| names::has_coordinates(pair.iter().map(String::as_str));
    // A long comment is a sentence.
    if words.len() > 2 * count + 1 {
        return Layout::Usual;
    }
    let Some(first) = words.windows(2).position(is_a_pair) else { return Layout::Usual };
    let coordinates = words[first..].iter().take_while(|word| names::is_coordinate(word)).count();
    if names::axis_named(&words[first]) != Some(0) {
        Layout::Other
    } else if first == 0 || coordinates >= count || words[first - 1].ends_with(':') {
        Layout::Usual
    } else {
        Layout::Doubtful
    }
}

/// Names the four or seven columns of PTS. Each can still be asked for by its number, as `column4`.
pub(super) fn name_as_pts(fields: &mut [Field]) {
    if matches!(fields.len(), 4 | 7) {
        for (field, name) in fields[3..].iter_mut().zip(["intensity", "red", "green", "blue"]) {
            names::rename(field, name);
        }
    }
}
