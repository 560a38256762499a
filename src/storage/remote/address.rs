//! A URL as a user types it, taken apart.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use url::Url;

use super::fault::failure;
use crate::util::error::{Error, Result};
use crate::util::url::{is_url, shown, split, split_query, without_user};

#[derive(Clone)]
pub(super) enum Address {
    /// Any user and password are still in the URL.
    Web(Url),
    /// The key is not escaped. The query is, and has no `?`.
    S3 { bucket: String, key: String, query: String },
}

impl Address {
    pub(super) fn parse(name: &Path) -> Result<Self> {
        let (scheme, rest) = split(name).ok_or_else(|| failure("it is not a URL"))?;
        match scheme.as_str() {
            "http" | "https" => Url::parse(&format!("{scheme}://{rest}")).map(Self::Web).map_err(malformed),
            "s3" => Self::of_s3(rest),
            "file" => Err(failure("it is the URL of a local file").help("give the file's path")),
            _ => Err(failure(format!("`{scheme}://` cannot be read")).help("give its http://, https:// or s3:// URL")),
        }
    }

    fn of_s3(rest: &str) -> Result<Self> {
        if without_user(rest) != rest {
            return Err(
                failure("it has credentials in it").help("put them in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
            );
        }
        let (path, query) = split_query("s3", rest);
        let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
        // The name becomes a part of the host's, so it must not be able to choose another host.
        if bucket.is_empty() || !bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte)) {
            return Err(failure("it does not begin with a bucket's name").help("write s3://BUCKET/KEY"));
        }
        Ok(Self::S3 { bucket: bucket.into(), key: key.into(), query: query.trim_start_matches('?').into() })
    }
}

fn malformed(cause: url::ParseError) -> Error {
    failure(format!("it is not a valid URL: {cause}")).help("check it; in a password, write / as %2F and ? as %3F")
}

/// The `Authorization` header for the user and password in a URL, if it has them.
pub(super) fn basic_authorization(url: &Url) -> Option<String> {
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    (pair != ":").then(|| format!("Basic {}", BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&pair)))))
}

/// As [`storage::resolve`](crate::storage::resolve). The query of `base` is not passed on.
pub(in crate::storage) fn resolve(base: &Path, name: &str) -> Result<PathBuf> {
    let is_local = || {
        Error::input(format!(
            "it names {}, and a list from the network cannot name local files",
            shown(name.as_ref()).display()
        ))
        .help("save the list, check it, and give its path")
        .of_machine()
    };
    if is_url(Path::new(name)) {
        return if name.to_ascii_lowercase().starts_with("file:") { Err(is_local()) } else { Ok(name.into()) };
    }
    // What is left with a scheme is such as `C:\tiles` or `file:a.laz`.
    if Url::parse(name).is_ok() || name.starts_with('\\') {
        return Err(is_local());
    }
    match Address::parse(base)? {
        Address::Web(base) => Ok(base.join(&escaped(name)).map_err(malformed)?.as_str().into()),
        Address::S3 { bucket, key, .. } => Ok(format!("s3://{bucket}/{}", key_beside(&key, name)).into()),
    }
}

/// Many writers of lists do not escape names. So `#`, `%` and `?` are a part of one, unless they can mean what they do in a URL.
fn escaped(name: &str) -> String {
    // As in an S3 key, only `?name=` begins a query.
    let (path, query) = split_query("s3", name);
    let mut url = String::new();
    for (at, letter) in path.char_indices() {
        let begins_escape =
            || path.as_bytes().get(at + 1..at + 3).is_some_and(|two| two.iter().all(u8::is_ascii_hexdigit));
        match letter {
            '#' => url += "%23",
            '?' => url += "%3F",
            '%' if !begins_escape() => url += "%25",
            _ => url.push(letter),
        }
    }
    url + query
}

/// The key that a relative name stands for, in the file with this key.
fn key_beside(key: &str, name: &str) -> String {
    let mut steps: Vec<_> = if name.starts_with('/') { Vec::new() } else { key.split('/').collect() };
    steps.pop();
    for step in name.split(['/', '\\']) {
        match step {
            "" | "." => {}
            ".." => drop(steps.pop()),
            step => steps.push(step),
        }
    }
    steps.join("/") + if name.ends_with('/') { "/" } else { "" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_in_a_remote_list_is_never_a_local_file() {
        let resolved = |base: &str, name| resolve(Path::new(base), name).map(|url| url.display().to_string()).ok();
        for (name, on_web, in_bucket) in [
            ("./a b.laz", "https://me@host/lists/a%20b.laz", "s3://bucket/lists/a b.laz"),
            ("..\\tiles\\a.laz", "https://me@host/tiles/a.laz", "s3://bucket/tiles/a.laz"),
            ("#1 at 50%?.laz", "https://me@host/lists/%231%20at%2050%25%3F.laz", "s3://bucket/lists/#1 at 50%?.laz"),
            ("a%20b.laz?v=2", "https://me@host/lists/a%20b.laz?v=2", "s3://bucket/lists/a%20b.laz?v=2"),
            ("/etc/a.laz", "https://me@host/etc/a.laz", "s3://bucket/etc/a.laz"),
            ("-", "https://me@host/lists/-", "s3://bucket/lists/-"),
            ("s3://other/a.laz", "s3://other/a.laz", "s3://other/a.laz"),
        ] {
            assert_eq!(resolved("https://me@host/lists/all.vpc?sig=1", name).unwrap(), on_web);
            assert_eq!(resolved("s3://bucket/lists/all.vpc", name).unwrap(), in_bucket);
        }
        for name in ["file:///etc/a.laz", "FILE:/a.laz", "C:\\tiles\\a.laz", "\\\\share\\a.laz", "synthetic:10"] {
            assert_eq!(resolved("https://host/all.vpc", name), None, "{name}");
        }
    }
}
