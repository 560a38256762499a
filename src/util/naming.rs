//! Matches the names that a user types against known names, and words the error when none matches.

use std::collections::HashSet;
use std::path::Path;

use crate::util::error::Error;

/// A name without its case, spaces and underscores, which is how names are matched.
pub(crate) fn plain(name: &str) -> String {
    name.chars().filter(|&c| c != '_' && !c.is_whitespace()).flat_map(char::to_lowercase).collect()
}

/// The error for a name that is none of `known`. The error lists the known names, and suggests one that is near.
pub(crate) fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    let known: Vec<_> = known.into_iter().collect();
    let error = Error::usage(format!("there is no {what} named `{name}`"));
    let plural = if what == "axis" { "axes".into() } else { format!("{what}s") };
    if known.is_empty() {
        return error.because(format!("there are no {plural}"));
    }
    let guess = nearest(name, &known).map_or("one of those".into(), |near| format!("`{near}`"));
    error.because(format!("the {plural} are {}", known.join(", "))).help(format!("did you mean {guess}?"))
}

/// A path's extension, in lower case.
pub(crate) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Like [`unknown`], for a column. The nearest name is suggested however far off, since files name their columns in every way.
pub(crate) fn unknown_column(name: &str, known: &[&str]) -> Error {
    let mut error = unknown("column", name, known.iter().copied());
    if plain(name) == "height" && nearest(name, known).is_none() {
        return error.help("--ground FILE would add it");
    }
    let least_unlike = || known.iter().copied().min_by_key(|other| slips(name, other));
    if let Some(guess) = nearest(name, known).or_else(least_unlike) {
        error = error.help(format!("did you mean `{guess}`?"));
    }
    match plain(name).as_str() {
        "height" => error.because("--ground FILE would add it"),
        "x" | "y" => error.because("--columns 'x=NAME,y=NAME' says which of a file's columns are the coordinates"),
        _ => error,
    }
}

fn slips(name: &str, other: &str) -> usize {
    strsim::damerau_levenshtein(&plain(name), &plain(other))
}

/// The known name that a typo or an abbreviation would explain. Nothing further off is offered, since a wild guess
/// would be believed.
pub(crate) fn nearest<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let name = plain(name);
    let near = known.iter().copied().filter(|other| {
        let other_name = plain(other);
        let (short, long) = if name.len() < other_name.len() { (&name, &other_name) } else { (&other_name, &name) };
        2 * slips(&name, other) <= name.len().min(5) || short.len() >= 3 && long.contains(short.as_str())
    });
    near.min_by_key(|other| slips(&name, other))
}

/// A note on the first of these files that is named twice, by any path.
pub(crate) fn repeated<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Option<String> {
    let mut seen = HashSet::new();
    let place = |path: &Path| match super::url::is_url(path) {
        true => Some(path.into()),
        false => path.is_file().then(|| path.canonicalize().ok()).flatten(),
    };
    let again = paths.into_iter().find(|path| place(path).is_some_and(|place| !seen.insert(place)))?;
    Some(format!("{} is named more than once, and its points count each time", super::url::shown(again).display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_near_name_is_suggested() {
        let known = ["x", "y", "z", "intensity", "classification", "gps_time", "max", "u32"];
        let guesses =
            ["zz", "intensty", "class", "time", "maks", "height", "double", "q"].map(|name| nearest(name, &known));
        assert_eq!(guesses[..5], ["z", "intensity", "classification", "gps_time", "max"].map(Some));
        assert_eq!(guesses[5..], [None; 3]);
        assert!(unknown("type", "double", known).to_string().ends_with("did you mean one of those?"));
        assert!(unknown_column("q", &known).to_string().ends_with("did you mean `x`?"));
    }
}
