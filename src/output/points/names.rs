//! Outputs with `{name}` in their paths, which stand for a file for each input.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::source::formats::InputFile;
use crate::util::atomic_file::AtomicFile;
use crate::util::error::{Error, ErrorKind, Result};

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
        _ => less(stem(less(input.file_name().unwrap_or_default(), "gz")), "copc").into(),
    }
}

/// The pattern's path for each input. It fails if two inputs have one name.
pub(super) fn expand(pattern: &Path, inputs: &[InputFile<'_>]) -> Result<Vec<PathBuf>> {
    let refusal = || Error::usage(format!("cannot write {}", pattern.display()));
    let around_names = Vec::from_iter(pattern.to_str().unwrap_or_default().split(NAME).map(OsStr::new));
    let mut named = HashMap::new();
    let mut paths = Vec::new();
    for input in inputs.iter().map(|input| input.path()) {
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

/// The folders that were made for outputs. Those that are still empty are removed when this is dropped.
#[derive(Default)]
pub(super) struct MadeFolders(Vec<PathBuf>);

impl MadeFolders {
    /// Makes any folders that the paths need, and checks that each file can be written.
    pub(super) fn targets(&mut self, paths: &[PathBuf]) -> Result<Vec<AtomicFile>> {
        for path in paths {
            let is_missing = |folder: &&Path| !folder.as_os_str().is_empty() && !folder.exists();
            let missing = Vec::from_iter(path.ancestors().skip(1).take_while(is_missing));
            for folder in missing.into_iter().rev() {
                match std::fs::create_dir(folder) {
                    Ok(()) => self.0.push(folder.into()),
                    // Another job has just made it.
                    Err(_) if folder.is_dir() => {}
                    Err(cause) => {
                        let error =
                            Error::new(ErrorKind::Output, format!("cannot make the folder {}", folder.display()));
                        return Err(error.because(cause).help("choose a folder that you can write to"));
                    }
                }
            }
        }
        // Collected first, so that the error is that of the earliest file.
        let targets: Vec<_> = paths.par_iter().map(|path| AtomicFile::new(path)).collect();
        targets.into_iter().collect()
    }

    /// Takes over the folders that were made earlier for the same job.
    pub(super) fn adopt(&mut self, mut earlier: Self) {
        self.0.splice(..0, earlier.0.drain(..));
    }
}

impl Drop for MadeFolders {
    fn drop(&mut self) {
        for folder in self.0.iter().rev() {
            // This fails for a folder that has files, which is then wanted.
            let _ = std::fs::remove_dir(folder);
        }
    }
}

/// Fails if two of the targets are one file, or if one would replace an input. There may be thousands of both.
pub(super) fn expect_apart<'a>(
    targets: impl Iterator<Item = &'a AtomicFile>,
    inputs: impl Iterator<Item = &'a Path>,
) -> Result<()> {
    let mut by_place = HashMap::new();
    for target in targets {
        if target.place().is_some_and(|place| by_place.insert(place, target).is_some()) {
            return Err(Error::usage(format!("{} is named as an output twice", target.path.display())));
        }
    }
    for input in inputs {
        match input.canonicalize() {
            Ok(place) => by_place.get(place.as_path()).map_or(Ok(()), |target| target.spare(input))?,
            // Standard input may be redirected from any of them.
            Err(_) if input == Path::new("-") => by_place.values().try_for_each(|target| target.spare(input))?,
            Err(_) => {}
        }
    }
    Ok(())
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
    }
}
