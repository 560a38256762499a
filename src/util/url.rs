//! Tells a URL from a path, and takes its secrets out before it is shown or saved.

use std::path::{Path, PathBuf};

/// The schemes that can be read.
const SCHEMES: [&str; 3] = ["http", "https", "s3"];

/// Whether a name is a URL of any scheme.
pub fn is_url(name: &Path) -> bool {
    split(name).is_some()
}

/// A URL's scheme in lower case, and what follows the slashes after it.
///
/// One slash is enough after a scheme that can be read, since Python's `Path` makes one of two. GDAL's spellings count too.
pub(crate) fn split(name: &Path) -> Option<(String, &str)> {
    let name = name.to_str()?.trim();
    if let Some(rest) = name.strip_prefix("/vsis3/") {
        return Some(("s3".into(), rest));
    }
    let (scheme, rest) = name.strip_prefix("/vsicurl/").unwrap_or(name).split_once(":/")?;
    let scheme = scheme.to_ascii_lowercase();
    // A single letter is a drive of Windows.
    let is_scheme =
        scheme.len() > 1 && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-".contains(&byte));
    match rest.strip_prefix('/') {
        Some(rest) if is_scheme => Some((scheme, rest)),
        None if SCHEMES.contains(&scheme.as_str()) => Some((scheme, rest)),
        _ => None,
    }
}

/// What messages, reports and states call a file: a URL less its user, password, query and fragment, or a path as it is.
pub fn shown(name: &Path) -> PathBuf {
    let Some((scheme, rest)) = split(name) else { return name.into() };
    let rest = without_user(rest);
    format!("{scheme}://{}", split_query(&scheme, rest).0).into()
}

/// The same for a name that only has a URL somewhere in it, such as a row of a table that was taken for a name.
pub(crate) fn shown_within(name: &Path) -> PathBuf {
    let text = name.to_string_lossy();
    let starts = SCHEMES.iter().filter_map(|scheme| text.find(&format!("{scheme}://")));
    match starts.min().filter(|_| !is_url(name)).map(|start| text.split_at(start)) {
        Some((before, url)) => format!("{before}{}", shown(url.as_ref()).display()).into(),
        None => shown(name),
    }
}

pub(crate) fn has_query(name: &Path) -> bool {
    split(name).is_some_and(|(scheme, rest)| split_query(&scheme, rest).1.starts_with('?'))
}

/// Cuts what follows a URL's scheme before its query or fragment.
///
/// An S3 key is not escaped and can hold any character, so there only `?name=` begins a query.
pub(crate) fn split_query<'a>(scheme: &str, rest: &'a str) -> (&'a str, &'a str) {
    let end = match scheme {
        "s3" => rest.find('?').filter(|&at| rest[at..].contains('=')),
        _ => rest.find(['?', '#']),
    };
    rest.split_at(end.unwrap_or(rest.len()))
}

/// What follows any `user:password@`.
pub(crate) fn without_user(rest: &str) -> &str {
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let has_no_port = |(_, port): (&str, &str)| port.parse::<u16>().is_err() && !authority.ends_with(']');
    // A password that was not escaped can have a slash, and then what looks like the port is no number.
    let is_cut_short = !authority.contains('@') && authority.rsplit_once(':').is_some_and(has_no_port);
    let user_end = if is_cut_short { rest.find('@') } else { authority.rfind('@') };
    user_end.map_or(rest, |at| &rest[at + 1..])
}

/// Changes the part of a name that is its path. A URL keeps its query, which may be what gives access.
pub(crate) fn with_path(name: &Path, change: impl FnOnce(&Path) -> PathBuf) -> PathBuf {
    let Some((scheme, rest)) = split(name) else { return change(name) };
    let (path, query) = split_query(&scheme, rest);
    format!("{scheme}://{}{query}", change(Path::new(path)).display()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_shown_without_its_secrets() {
        for (given, expected) in [
            ("https://me:p@ss@host:8443/a/b.laz?sig=1@2#c", "https://host:8443/a/b.laz"),
            ("https://me:pa/ss@host/b.laz", "https://host/b.laz"),
            ("http://[::1]/b@2x.laz?sig=1", "http://[::1]/b@2x.laz"),
            (" HTTP:/host?sig=1 ", "http://host"),
            ("s3://KEY:se/cret@bucket/a#1.laz?versionId=7", "s3://bucket/a#1.laz"),
            ("s3://bucket/why?.laz", "s3://bucket/why?.laz"),
            ("ftp://me:pass@host/b.laz", "ftp://host/b.laz"),
            ("/vsicurl/https://host/b.laz?sig=1", "https://host/b.laz"),
            ("/vsis3/bucket/b.laz", "s3://bucket/b.laz"),
            ("C://tiles/why?.laz", "C://tiles/why?.laz"),
            ("tiles:/a.laz", "tiles:/a.laz"),
        ] {
            assert_eq!(shown(Path::new(given)).to_str(), Some(expected));
        }
    }
}
