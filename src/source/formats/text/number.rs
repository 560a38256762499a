//! Numbers as people and programs write them.

/// What stands for a missing value, in any case.
const MISSING: [&[u8]; 9] = [b"", b"na", b"n/a", b"#n/a", b"<na>", b"null", b"none", b"nat", b"\\n"];

/// Every integer of this many digits is an `f64`, and so is each of these powers of ten.
pub(super) const DIGITS: usize = 15;
const POWERS: [f64; DIGITS + 1] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Decimal {
    /// `None` where the sample had only whole numbers, so that either mark will do.
    pub mark: Option<u8>,
    /// Whether the other mark is known to group thousands, so that `1,234` needs no more proof.
    pub grouped: bool,
}

impl Decimal {
    pub(super) const POINT: Self = Self { mark: Some(b'.'), grouped: false };
    pub(super) const COMMA: Self = Self { mark: Some(b','), grouped: false };

    /// Parses a whole field, given without its padding and quotes. A missing value is NaN.
    pub(super) fn parse(self, field: &[u8]) -> Option<f64> {
        if is_missing(field) {
            return Some(f64::NAN);
        }
        if let Some(special) = windows_special(field) {
            return Some(special);
        }
        if let Some(joined) = without_spacing(field) {
            return self.parse(&joined);
        }
        let mark = self.mark.unwrap_or(if field.contains(&b',') { b',' } else { b'.' });
        let other = if mark == b',' { b'.' } else { b',' };
        if field.contains(&other) {
            let proven =
                self.grouped || field.contains(&mark) || field.iter().filter(|&&byte| byte == other).count() > 1;
            if !(proven && is_grouped(field, other)) {
                return None;
            }
        } else if field.is_ascii() && mark == b'.' {
            return fast_float2::parse(field).ok();
        }
        let plain = field.iter().filter(|&&byte| byte != other).map(|&byte| if byte == mark { b'.' } else { byte });
        // Some locales write a true minus sign.
        fast_float2::parse(String::from_utf8(plain.collect()).ok()?.replace('\u{2212}', "-")).ok()
    }
}

/// The number with its thousands joined up, if spaces or apostrophes group them, as in French and Swiss locales.
fn without_spacing(field: &[u8]) -> Option<Vec<u8>> {
    if field.iter().all(|&byte| byte.is_ascii_graphic() && byte != b'\'') {
        return None;
    }
    // Wide and narrow spaces and apostrophes in UTF-8, and then the same in Windows-1252.
    const MARKS: [&[u8]; 8] =
        [b" ", b"'", b"\xc2\xa0", b"\xe2\x80\xaf", b"\xe2\x80\x89", b"\xe2\x80\x99", b"\xa0", b"\x92"];
    let mut spaced = Vec::new();
    let mut rest = field;
    while let [first, others @ ..] = rest {
        let after_mark = MARKS.iter().find_map(|mark| rest.strip_prefix(*mark));
        spaced.push(if after_mark.is_some() { b' ' } else { *first });
        rest = after_mark.unwrap_or(others);
    }
    if !spaced.contains(&b' ') || !is_grouped(&spaced, b' ') {
        return None;
    }
    spaced.retain(|&byte| byte != b' ');
    Some(spaced)
}

pub(super) fn is_missing(field: &[u8]) -> bool {
    MISSING.iter().any(|word| field.eq_ignore_ascii_case(word)) || windows_special(field).is_some_and(f64::is_nan)
}

/// NaN and infinity as Microsoft's C library prints them: `-nan(ind)`, or before 2015 `1.#QNAN`, `-1.#IND00` and `1.#INF`.
///
/// The old library also rounded those letters as if they were digits, which gave `1.#J` and `1.#QO`.
fn windows_special(field: &[u8]) -> Option<f64> {
    let (sign, bare) = match field {
        [b'-', bare @ ..] => (-1.0, bare),
        [b'+', bare @ ..] | bare => (1.0, bare),
    };
    match bare {
        [b'1', b'.' | b',', b'#', b'I', b'N', b'F', ..] => Some(sign * f64::INFINITY),
        [b'1', b'.' | b',', b'#', b'I' | b'J' | b'Q' | b'R' | b'S', ..] => Some(f64::NAN),
        [b'n', b'a', b'n', b'(', .., b')'] => Some(f64::NAN),
        _ => None,
    }
}

/// Whether `separator` splits the whole part into thousands, and is nowhere else.
pub(super) fn is_grouped(field: &[u8], separator: u8) -> bool {
    let field = field.strip_prefix(b"-").unwrap_or(field);
    let (whole, rest) =
        field.split_at(field.iter().take_while(|&&byte| byte.is_ascii_digit() || byte == separator).count());
    let mut groups = whole.split(|&byte| byte == separator);
    let leads = groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && first[0] != b'0');
    leads && groups.all(|group| group.len() == 3) && !rest.contains(&separator)
}

/// The number at `at` and where it ends, if it is of the usual kind. This is the hot loop of every text file.
#[inline(always)]
pub(super) fn quick(text: &[u8], at: usize, mark: u8) -> Option<(f64, usize)> {
    let negative = *text.get(at)? == b'-';
    let start = at + usize::from(negative);
    let mut digits = 0u64;
    let point = read_run(text, start, &mut digits);
    let end = if text.get(point) == Some(&mark) { read_run(text, point + 1, &mut digits) } else { point };
    let places = (end - point).saturating_sub(1);
    if point == start || point - start + places > DIGITS || text.get(end).is_some_and(|byte| byte | 0x20 == b'e') {
        return fast_float2::parse_partial(&text[at..])
            .ok()
            .filter(|_| mark == b'.')
            .map(|(value, length)| (value, at + length));
    }
    // One division of two exact numbers is rounded correctly.
    let value = digits as i64 as f64 / POWERS[places];
    Some((if negative { -value } else { value }, end))
}

/// Appends the run of digits at `at` to `number`, and returns where it ends. A run too long for `DIGITS` may be cut.
#[inline(always)]
fn read_run(text: &[u8], at: usize, number: &mut u64) -> usize {
    // With a fixed length, the loop needs no check for the end of the text at each digit.
    match text[at..].first_chunk::<{ DIGITS + 1 }>() {
        Some(enough) => at + append_digits(enough, number),
        None => at + append_digits(&text[at..], number),
    }
}

/// Appends the digits that begin `text` to `number`, which may wrap, and returns how many there are.
#[inline(always)]
fn append_digits(text: &[u8], number: &mut u64) -> usize {
    for (count, &byte) in text.iter().enumerate() {
        let digit = u64::from(byte).wrapping_sub(b'0'.into());
        if digit > 9 {
            return count;
        }
        *number = number.wrapping_mul(10).wrapping_add(digit);
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_of_any_length_is_read_whole_however_much_text_follows() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut digits = |count| String::from_iter((0..count).map(|_| random.digit(10)));
        for whole in 1..20 {
            for places in 0..20 {
                let number = format!("{}.{}", digits(whole), digits(places));
                let expected = Some((number.parse().unwrap(), number.len()));
                for after in ["", ",", ",12345678901234567890"] {
                    assert_eq!(quick(format!("{number}{after}").as_bytes(), 0, b'.'), expected, "{number}{after}");
                }
            }
        }
    }

    #[test]
    fn the_quick_path_gives_what_the_standard_library_does() {
        for text in [
            "0",
            "-0.0",
            "637012.24",
            "0.1",
            "123456789.012345",
            "0.30000000000000004",
            "1e-3",
            "5.",
            ".5",
            "9007199254740993",
        ] {
            let expected = (text.parse::<f64>().unwrap().to_bits(), text.len());
            assert_eq!(
                quick(text.as_bytes(), 0, b'.').map(|(value, end)| (value.to_bits(), end)),
                Some(expected),
                "{text}"
            );
        }
    }

    #[test]
    fn a_group_of_thousands_needs_proof() {
        let parse = |decimal: Decimal, text: &str| decimal.parse(text.as_bytes());
        assert_eq!(
            ["1,234.5", "1,234,567", "1,234", "1,5"].map(|text| parse(Decimal::POINT, text)),
            [Some(1234.5), Some(1234567.0), None, None]
        );
        assert_eq!(
            ["1.234,5", "\u{2212}1,5e1", "1.5"].map(|text| parse(Decimal::COMMA, text)),
            [Some(1234.5), Some(-15.0), None]
        );
        assert_eq!(parse(Decimal { grouped: true, ..Decimal::POINT }, "1,234"), Some(1234.0));
    }
}
