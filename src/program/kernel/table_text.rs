//! Parses the numbers of a look-up table from text.
//!
//! The parser is strict, because a number that is lost or split in two would shift every later index.

use crate::util::error::{Error, Result};

pub(super) fn parse(text: &str) -> Result<Vec<f64>> {
    let text = text.replace("\r\n", "\n");
    let lines: Vec<_> =
        text.split(['\n', '\r']).map(without_comment).zip(1..).filter(|(line, _)| !line.is_empty()).collect();
    let mut values = Vec::new();
    for &(line, number) in &lines {
        let before = values.len();
        // Beside semicolons, a comma could be a decimal mark, so a line with both is refused.
        let separator = if line.contains(',') { ',' } else { ';' };
        for field in line.split(separator).map(str::trim) {
            for word in field.split_whitespace().chain(field.is_empty().then_some("")) {
                let wrong = |_| {
                    Error::input(format!("line {number} has `{word:.40}`, which is not a number"))
                        .help("use points as decimal marks, write nan for a gap, and put # before any title")
                };
                let bare = word.strip_prefix('"').and_then(|word| word.strip_suffix('"')).unwrap_or(word);
                values.push(bare.parse().map_err(wrong)?);
            }
        }
        if lines.len() > 1 && values.len() > before + 1 {
            return Err(Error::input(format!("line {number} has several numbers: `{line:.40}`"))
                .because("a table is one row or one column, whose places are the indexes")
                .help("leave out any column of indexes, and write numbers with no commas in them"));
        }
    }
    if values.is_empty() { Err(Error::input("it has no numbers")) } else { Ok(values) }
}

/// A spreadsheet's `#N/A` or `#DIV/0!` is a value, and not a comment.
fn without_comment(line: &str) -> &str {
    let is_value = |rest: &str| {
        ["#N/A", "#DIV/", "#NUM", "#VALUE", "#REF", "#NAME", "#NULL"].iter().any(|word| rest.starts_with(word))
    };
    let end = match line.find('#') {
        Some(at) if !is_value(&line[at..]) => at,
        _ => line.len(),
    };
    line[..end].trim().trim_end_matches(',')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_number_is_lost_or_split() {
        for text in ["# gains\r\n1,2, \"0.5\" 7, # last\n", "1,\r2\n\n\"0.5\"\r\n7", "1;2; 0.5;7"] {
            assert_eq!(parse(text).unwrap(), [1.0, 2.0, 0.5, 7.0]);
        }
        for text in [
            "0,5\n1\n2000,5",
            "\"0,5\"",
            "1\n#N/A\n2",
            "1,,2",
            "0,5;1,5",
            "# nothing",
            "gain\n1",
            "0,0.5\n1,1.25",
            "2\n1,005.5",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
