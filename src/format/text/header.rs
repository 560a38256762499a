//! The names in a table's header.

use super::Dialect;
use super::lines::fields;
use crate::format::{Field, names};
use crate::text::decode;

/// The words that end a name of two, as in `Point ID` or `GPS Time`, in lower case.
const SECOND_WORDS: [&str; 12] =
    ["id", "no", "no.", "nr", "nr.", "num", "number", "#", "name", "code", "time", "angle"];

/// Less a comment mark, units in brackets, and empty names at the end.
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
    names
        .into_iter()
        .enumerate()
        .map(|(at, name)| if name.is_empty() { format!("column{}", at + 1) } else { name })
        .collect()
}

/// Where spaces separate the fields, the usual names of two words joined up. Only as many are joined as it takes to
/// leave `count` names, and none if there is more than one way to do that.
pub(super) fn with_spaced_names(words: Vec<String>, count: usize) -> Vec<String> {
    // A label such as `Columns:` is no name.
    let has_label = words.len() > count && words[0].ends_with(':');
    let words = &words[usize::from(has_label)..];
    let ends_a_name = |at: usize| {
        at > 0 && SECOND_WORDS.contains(&words[at].to_lowercase().as_str()) && !names::is_coordinate(&words[at - 1])
    };
    if (0..words.len()).filter(|&at| !ends_a_name(at)).count() != count {
        return words.into();
    }
    let mut names: Vec<String> = Vec::new();
    for (at, word) in words.iter().enumerate() {
        match names.last_mut().filter(|_| ends_a_name(at)) {
            Some(name) => *name += &format!(" {word}"),
            None => names.push(word.clone()),
        }
    }
    names
}

/// Whether a comment that does not fit rows of `count` fields still says that they do not begin with x and y.
pub(super) fn puts_coordinates_elsewhere(words: &[String], count: usize) -> bool {
    let is_a_pair = |pair: &[String]| names::has_coordinates(pair.iter().map(String::as_str));
    let Some(first) = words.windows(2).position(is_a_pair) else { return false };
    let coordinates = words[first..].iter().take_while(|word| names::is_coordinate(word)).count();
    let is_x_first = names::axis_named(&words[first]) == Some(0);
    // A long comment is a sentence. Where the coordinates fill the row, the words before them name nothing.
    let may_be_names = words.len() <= 2 * count + 1;
    may_be_names && (!is_x_first || first > 0 && coordinates < count)
}

/// Names the four or seven columns of PTS. Each can still be asked for by its number, as `column4`.
pub(super) fn name_as_pts(fields: &mut [Field]) {
    if matches!(fields.len(), 4 | 7) {
        for (field, name) in fields[3..].iter_mut().zip(["intensity", "red", "green", "blue"]) {
            names::rename(field, name);
        }
    }
}
