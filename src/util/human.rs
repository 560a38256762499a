//! Numbers as people read and type them.

use crate::util::error::{Error, Result};

/// Sums and products of the sizes that a file states saturate here, so a number this large is not the true one.
const SATURATED: u128 = u64::MAX as u128;

/// Formats `1234567` as `1,234,567`.
pub(crate) fn count(n: impl Into<u128>) -> String {
    let n = n.into();
    if n >= SATURATED {
        return "over 10¹⁹".into();
    }
    let digits = n.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// A number of bytes in the largest binary unit that it fills: `1.5 GiB`.
pub(crate) fn bytes(n: impl Into<u128>) -> String {
    const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let n = n.into();
    match (n.max(1).ilog2() as usize / 10).min(UNITS.len() - 1) {
        _ if n >= SATURATED => "over 15 EiB".into(),
        0 => format!("{n} B"),
        unit => format!("{:.1} {}", n as f64 / 1024f64.powi(unit as i32), UNITS[unit]),
    }
}

/// Points a second: `3.2 Gpt/s`.
pub(crate) fn rate(points_a_second: f64) -> String {
    let units = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (size, prefix) = units.into_iter().find(|&(size, _)| points_a_second >= size).unwrap_or((1.0, ""));
    format!("{:.*} {prefix}pt/s", if points_a_second < 10.0 * size { 2 } else { 1 }, points_a_second / size)
}

/// Reads a count such as `250000`, `1e6` or `2.5M`. The suffixes are `k`, `M` and `G`.
pub(crate) fn parse_count(text: &str) -> Result<u64> {
    with_unit(text, &[("k", 1_000), ("m", 1_000_000), ("g", 1_000_000_000)])
        .ok_or_else(|| Error::usage(format!("`{text}` is not a count")).help("write it like 250000, 500k, 50M or 2G"))
}

/// Reads a size such as `512MiB` or `2GB`. A bare `K`, `M`, `G` or `T` is the binary unit.
pub fn parse_bytes(text: &str) -> Result<u64> {
    #[rustfmt::skip]
    const UNITS: [(&str, u64); 13] = [
        ("kib", 1 << 10), ("mib", 1 << 20), ("gib", 1 << 30), ("tib", 1 << 40),
        ("kb", 1_000), ("mb", 1_000_000), ("gb", 1_000_000_000), ("tb", 1_000_000_000_000),
        ("k", 1 << 10), ("m", 1 << 20), ("g", 1 << 30), ("t", 1 << 40), ("b", 1),
    ];
    with_unit(text, &UNITS)
        .ok_or_else(|| Error::usage(format!("`{text}` is not a size")).help("write it like 512MiB or 2GB"))
}

fn with_unit(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase().replace('_', "");
    let suffixed = units.iter().find_map(|&(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)));
    let (number, unit) = suffixed.unwrap_or((&text, 1));
    if let Ok(whole) = number.trim().parse::<u64>() {
        return whole.checked_mul(unit);
    }
    let value = number.trim().parse::<f64>().ok()? * unit as f64;
    let whole_enough = unit > 1 || value.fract() == 0.0;
    (whole_enough && (0.0..u64::MAX as f64).contains(&value)).then(|| value.round() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_print_for_people() {
        assert_eq!([count(0u8), count(999u16), count(1_234_567u32)], ["0", "999", "1,234,567"]);
        assert_eq!([bytes(8u8), bytes(1536u16), bytes(3u64 << 30)], ["8 B", "1.5 KiB", "3.0 GiB"]);
    }

    #[test]
    fn counts_and_sizes_parse() {
        assert_eq!(
            ["7", "2.5M", "1e6", "5G"].map(|t| parse_count(t).unwrap()),
            [7, 2_500_000, 1_000_000, 5_000_000_000]
        );
        assert_eq!(
            ["8B", "512MiB", "2 GB", "1g"].map(|t| parse_bytes(t).unwrap()),
            [8, 512 << 20, 2_000_000_000, 1 << 30]
        );
        for bad in ["", "-1", "1.5", "nan", "inf", "M", "99999999999G", "1,000"] {
            assert!(parse_count(bad).is_err(), "{bad}");
        }
    }
}
