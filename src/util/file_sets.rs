//! What a set of outputs from one template needs: folders to go in, and names that are apart from all others.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::util::atomic_file::{AtomicFile, expect_local};
use crate::util::error::{Error, ErrorKind, Result};

/// The folders that were made for outputs. Those that are still empty are removed when this is dropped.
#[derive(Default)]
pub(crate) struct MadeFolders(Vec<PathBuf>);

impl MadeFolders {
    /// Makes any folders that a file's path needs.
    pub(crate) fn make_for(&mut self, path: &Path) -> Result<()> {
        expect_local(path)?;
        let is_missing = |folder: &&Path| !folder.as_os_str().is_empty() && !folder.is_dir();
        let missing = Vec::from_iter(path.ancestors().skip(1).take_while(is_missing));
        for folder in missing.into_iter().rev() {
            match std::fs::create_dir(folder) {
                Ok(()) => self.0.push(folder.into()),
                // Another job has just made it.
                Err(_) if folder.is_dir() => {}
                Err(cause) => {
                    let error = Error::new(ErrorKind::Output, format!("cannot make the folder {}", folder.display()));
                    return Err(error.because(cause).help("choose a folder that you can write to"));
                }
            }
        }
        Ok(())
    }

    /// Makes any folders that the paths need, and checks that each file can be written.
    pub(crate) fn targets(&mut self, paths: &[PathBuf]) -> Result<Vec<AtomicFile>> {
        paths.iter().try_for_each(|path| self.make_for(path))?;
        // Collected first, so that the error is that of the earliest file.
        let targets: Vec<_> = paths.par_iter().map(|path| AtomicFile::new(path)).collect();
        targets.into_iter().collect()
    }

    /// Takes over the folders that were made earlier for the same job.
    pub(crate) fn adopt(&mut self, mut earlier: Self) {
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
pub(crate) fn expect_apart<'a>(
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
