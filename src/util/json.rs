//! JSON as Python and GDAL write it.

use std::borrow::Cow;

/// What those write for a float that JSON has no number for.
const NO_NUMBERS: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

/// The same text, with `null` for each such float. Strings are left as they are.
pub(crate) fn with_null_for_nan(text: &str) -> Cow<'_, str> {
    if !NO_NUMBERS.iter().any(|word| text.contains(word)) {
        return text.into();
    }
    let mut valid = String::with_capacity(text.len());
    let mut rest = text;
    let mut is_in_string = false;
    let mut is_escaped = false;
    while let Some(letter) = rest.chars().next() {
        if let Some(after) = NO_NUMBERS.iter().find_map(|word| rest.strip_prefix(word)).filter(|_| !is_in_string) {
            valid += "null";
            rest = after;
            continue;
        }
        is_in_string ^= letter == '"' && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        valid.push(letter);
        rest = &rest[letter.len_utf8()..];
    }
    valid.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_outside_strings_becomes_null() {
        let given = r#"{"é NaN\" Infinity\\": [NaN, -Infinity,Infinity, -1]}"#;
        assert_eq!(with_null_for_nan(given), r#"{"é NaN\" Infinity\\": [null, null,null, -1]}"#);
    }
}
