//! The objects in an S3 bucket that a folder's URL or a pattern stands for.

use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use crate::storage::{Listing, Opener};
use crate::util::error::{Error, Result};
use crate::util::url;

/// Whether a URL is a bucket, or a prefix that ends with a slash.
pub(super) fn is_folder(name: &Path) -> bool {
    url::split(name).is_some_and(|(scheme, rest)| scheme == "s3" && (rest.ends_with('/') || !rest.contains('/')))
}

/// Whether a URL has a `*` before any query. `?` and `[` alone are likelier to be a part of a name.
pub(super) fn is_pattern(name: &Path) -> bool {
    url::is_url(name) && url::shown(name).to_string_lossy().contains('*')
}

/// The objects that match, in the order of their keys.
pub(super) fn matches(pattern: &Path, opener: &Opener) -> Result<Vec<PathBuf>> {
    let text = url::shown(pattern).to_string_lossy().into_owned();
    let (prefix, rest) = text.split_at(text.find(['*', '?', '[']).unwrap_or(text.len()));
    let pattern =
        Pattern::new(&text).map_err(|cause| Error::usage(format!("it is not a valid pattern: {}", cause.msg)))?;
    let options =
        MatchOptions { require_literal_separator: true, require_literal_leading_dot: true, ..MatchOptions::new() };
    let Listing { mut files, .. } = opener.list(Path::new(prefix), rest.contains('/') || rest.contains("**"))?;
    files.retain(|url| pattern.matches_with(&url.to_string_lossy(), options));
    Ok(files)
}
