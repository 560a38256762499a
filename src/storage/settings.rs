//! The environment variables that say how URLs are read.

use crate::util::error::{Error, Result};

const USUAL_REQUESTS: usize = 100;

/// The most requests in flight, and so the most connections.
pub(super) fn most_requests() -> Result<usize> {
    setting("GRIDFOLD_HTTP_CONNECTIONS", USUAL_REQUESTS, 1..=1000)
}

/// How many files are worth opening at once, or downloads worth starting. A bad setting fails the first request.
pub(crate) fn at_once() -> usize {
    most_requests().unwrap_or(USUAL_REQUESTS)
}

/// An environment variable. An empty one counts as unset.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub(super) fn setting<T>(name: &str, usual: T, allowed: std::ops::RangeInclusive<T>) -> Result<T>
where
    T: std::str::FromStr + std::fmt::Display + PartialOrd,
{
    let Some(text) = variable(name) else { return Ok(usual) };
    text.parse().ok().filter(|value| allowed.contains(value)).ok_or_else(|| {
        Error::usage(format!("{name} is `{text}`")).help(format!(
            "set it to a number from {} to {}",
            allowed.start(),
            allowed.end()
        ))
    })
}
