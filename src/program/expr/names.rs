//! The names that have a meaning of their own in expressions, besides those of functions.

/// src/program/statistics/aggregates.rs defines them.
pub(crate) const AGGREGATE_NAMES: &str = "count density min max range sum mean var std idw first nearest last max_by min_by \
    median quantile mode distinct skew kurtosis entropy";

/// Whether the name is that of an aggregate which, written without brackets, gives way to a user's band or column.
pub(crate) fn gives_way(name: &str) -> bool {
    ["skew", "kurtosis", "entropy"].iter().any(|other| other.eq_ignore_ascii_case(name))
}

/// The value of a named constant.
pub(crate) fn constant(name: &str) -> Option<f64> {
    match name {
        "pi" => Some(std::f64::consts::PI),
        _ if name.eq_ignore_ascii_case("nan") => Some(f64::NAN),
        _ => None,
    }
}

/// The fraction that a percentile such as `p95` stands for.
pub(crate) fn percentile(name: &str) -> Option<f64> {
    let digits = name.strip_prefix(['p', 'P']).filter(|rest| rest.chars().all(|c| c.is_ascii_digit() || c == '.'))?;
    // Dividing by 100 would round twice.
    format!("{digits}e-2").parse().ok().filter(|&share: &f64| share <= 1.0)
}

pub(crate) fn is_aggregate(name: &str) -> bool {
    AGGREGATE_NAMES.split(' ').any(|other| other.eq_ignore_ascii_case(name)) || percentile(name).is_some()
}
