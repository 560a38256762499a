//! The paths that a glob matches.
//!
//! The `glob` crate follows a link back to its own folder until the system refuses, so `**` is walked here.

use std::io;
use std::path::{Component, Path, PathBuf};

use super::input::unreadable;
use crate::util::error::{Error, Result};

/// The paths that match, sorted by name. Hidden files and folders match only a pattern that spells out their dot.
pub(crate) fn matches(pattern: &str) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    add_matches(Path::new(pattern), &mut paths)?;
    paths.sort();
    paths.dedup();
    Ok(paths)
}

fn add_matches(pattern: &Path, paths: &mut Vec<PathBuf>) -> Result<()> {
    let parts: Vec<Component> = pattern.components().collect();
    let Some(at) = parts.iter().position(|part| part.as_os_str() == "**") else {
        paths.extend(without_recursion(pattern)?);
        return Ok(());
    };
    let above = PathBuf::from_iter(&parts[..at]);
    let below = PathBuf::from_iter(&parts[at + 1..]);
    let roots = if at == 0 { vec![PathBuf::from(".")] } else { without_recursion(&above)? };
    for root in roots.iter().filter(|root| root.is_dir()) {
        for folder in folders_from(root)? {
            let folder = if at == 0 { folder.strip_prefix(".").unwrap_or(&folder) } else { &folder };
            if below.as_os_str().is_empty() {
                paths.push(if folder.as_os_str().is_empty() { root.clone() } else { folder.into() });
            } else {
                add_matches(&Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(&below), paths)?;
            }
        }
    }
    Ok(())
}

fn without_recursion(pattern: &Path) -> Result<Vec<PathBuf>> {
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let matches = glob::glob_with(&pattern.to_string_lossy(), options).map_err(Error::input)?;
    let unreadable_folder = |cause: glob::GlobError| {
        let folder = cause.path().to_owned();
        unreadable(cause.into()).reading(&folder)
    };
    matches.map(|found| found.map_err(unreadable_folder)).collect()
}

/// The folder and all the folders below it. Links are followed, unless they lead back up.
fn folders_from(root: &Path) -> Result<Vec<PathBuf>> {
    let is_shown =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let walk = walkdir::WalkDir::new(root).follow_links(true).into_iter();
    let mut folders = Vec::new();
    for entry in walk.filter_entry(|entry| entry.file_type().is_dir() && is_shown(entry)) {
        match entry {
            Ok(entry) => folders.push(entry.into_path()),
            Err(cause) if cause.loop_ancestor().is_some() || cause.path().is_some_and(is_broken_link) => {}
            Err(cause) => {
                let folder = cause.path().unwrap_or(root).to_owned();
                return Err(unreadable(io::Error::from(cause)).reading(&folder));
            }
        }
    }
    Ok(folders)
}

fn is_broken_link(path: &Path) -> bool {
    path.is_symlink() && !path.exists()
}
