//! How a name that a user typed is matched, and what is said when it is not.

use crate::error::Error;

/// A name without its case, spaces and underscores, which is how names are matched.
pub(crate) fn plain(name: &str) -> String {
    name.chars().filter(|&c| c != '_' && !c.is_whitespace()).flat_map(char::to_lowercase).collect()
}

/// The error for a name that is none of `known`. It lists them and suggests the nearest.
pub(crate) fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    let known: Vec<_> = known.into_iter().collect();
    let error = Error::usage(format!("there is no {what} named `{name}`"));
    let distance = |other: &&&str| strsim::damerau_levenshtein(&plain(name), &plain(other));
    match known.iter().min_by_key(distance) {
        Some(nearest) => {
            error.because(format!("the {what}s are {}", known.join(", "))).help(format!("did you mean `{nearest}`?"))
        }
        None => error.because(format!("there are no {what}s")),
    }
}
