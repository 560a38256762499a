//! The numbers of a look-up table, from text. One that is lost or split would shift every later index.

use crate::error::{Error, Result};

pub(super) fn parse(text: &str) -> Result<Vec<f64>> {
    let text = text.replace("\r\n", "\n");
    let lines: Vec<_> =
        text.split(['\n', '\r']).map(without_comment).zip(1..).filter(|(line, _)| !line.is_empty()).collect();
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let split_number = |line: &str| {
        line.trim_matches('"')
            .split_once(',')
            .is_some_and(|(whole, rest)| digits(whole.trim_start_matches('-')) && digits(rest))
    };
    let one_to_a_line =
        lines.len() > 1 && lines.iter().all(|(line, _)| split_number(line) || !line.contains([',', '.']));
    if let Some((line, number)) =
        lines.iter().find(|(line, _)| split_number(line) && (one_to_a_line || line.starts_with('"')))
    {
        return Err(Error::input(format!("`{line}` on line {number} may be one number or two"))
            .help("use points as decimal marks, or put a space after each comma"));
    }
    let mut values = Vec::new();
    for (line, number) in lines {
        for field in line.split(',').map(str::trim) {
            for word in field.split_whitespace().chain(field.is_empty().then_some("")) {
                let wrong = |_| {
                    Error::input(format!("line {number} has `{word:.40}`, which is not a number"))
                        .help("write nan for a gap")
                };
                values.push(word.trim_matches('"').parse().map_err(wrong)?);
            }
        }
    }
    if values.is_empty() { Err(Error::input("it has no numbers")) } else { Ok(values) }
}

/// A spreadsheet's `#N/A` or `#DIV/0!` is a value, and not a comment.
fn without_comment(line: &str) -> &str {
    let is_value = |rest: &str| {
        ["#N/A", "#DIV/", "#NUM", "#VALUE", "#REF", "#NAME", "#NULL"].iter().any(|word| rest.starts_with(word))
    };
    line[..line.find('#').filter(|&at| !is_value(&line[at..])).unwrap_or(line.len())].trim().trim_end_matches(',')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_number_is_lost_or_split() {
        assert_eq!(parse("# gains\r\n1,2,3,\r\"0.5\" 7 # last\n").unwrap(), [1.0, 2.0, 3.0, 0.5, 7.0]);
        for text in ["0,5\n1\n2000,5", "\"0,5\"", "1\n#N/A\n2", "1,,2", "# nothing", "gain\n1"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
