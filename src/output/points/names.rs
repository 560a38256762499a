//! Outputs with `{name}` in their paths, which stand for a file for each input.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode;

use crate::source::formats::InputFile;
use crate::util::error::{Error, Result};
use crate::util::url;

const NAME: &str = "{name}";

pub(in crate::output) fn is_pattern(path: &Path) -> bool {
    path.to_str().is_some_and(|path| path.contains(NAME))
}

/// An input's file name, less `.gz`, its extension and `.copc`.
fn name_of(input: &Path) -> OsString {
    fn less<'a>(name: &'a OsStr, extension: &str) -> &'a OsStr {
        let has_it = Path::new(name).extension().is_some_and(|own| own.eq_ignore_ascii_case(extension));
        if has_it { stem(name) } else { name }
    }
    fn stem(name: &OsStr) -> &OsStr {
        Path::new(name).file_stem().unwrap_or(name)
    }
    match input.to_str() {
        Some("-") => "stdin".into(),
        Some(made_up) if made_up.starts_with("synthetic:") && !input.exists() => "synthetic".into(),
        _ => less(stem(less(&file_name(input), "gz")), "copc").into(),
    }
}

/// The escapes in the name of a web URL are undone, unless it could then name another folder.
fn file_name(input: &Path) -> OsString {
    let name = input.file_name().unwrap_or_default();
    let is_escaped = url::split(input).is_some_and(|(scheme, _)| scheme != "s3");
    let is_plain = |name: &Cow<'_, str>| !name.contains(['/', '\\', ':']) && !name.contains(char::is_control);
    let unescaped =
        percent_decode(name.as_encoded_bytes()).decode_utf8().ok().filter(|name| is_escaped && is_plain(name));
    unescaped.map_or(name.into(), |name| name.into_owned().into())
}

/// The pattern's path for each input. It fails if two inputs have one name.
pub(super) fn expand(pattern: &Path, inputs: &[InputFile<'_>]) -> Result<Vec<PathBuf>> {
    let refusal = || Error::usage(format!("cannot write {}", pattern.display()));
    let around_names = Vec::from_iter(pattern.to_str().unwrap_or_default().split(NAME).map(OsStr::new));
    let mut named = HashMap::new();
    let mut paths = Vec::new();
    for input in inputs.iter().map(|input| input.given_path()) {
        let name = name_of(input);
        if name.as_encoded_bytes().iter().all(|&byte| byte == b'.') {
            return Err(refusal()
                .because(format!("{} has no name but its extension", input.display()))
                .help("rename it"));
        }
        paths.push(around_names.join(&name).into());
        if let Some(other) = named.insert(name.clone(), input) {
            let cause = format!("{} and {} both have the name `{}`", other.display(), input.display(), name.display());
            return Err(refusal().because(cause).help("rename one, or write them in separate commands"));
        }
    }
    Ok(paths)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_loses_only_its_extensions() {
        let names = ["in/a.laz", "a.COPC.LAZ", "a.csv.gz", "a", "a.b.las", "a.copc.b.las", "-", "synthetic:10"];
        assert_eq!(
            names.map(|path| name_of(Path::new(path))),
            ["a", "a", "a", "a", "a.b", "a.copc.b", "stdin", "synthetic"]
        );
        let urls = ["https://host/a%20b.laz", "https://host/..%2Fa.laz", "s3://bucket/a%20b.laz"];
        assert_eq!(urls.map(|url| name_of(Path::new(url))), ["a b", "..%2Fa", "a%20b"]);
    }
}
