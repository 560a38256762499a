//! Lists the keys in a bucket that begin with a prefix.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use percent_encoding::utf8_percent_encode;

use super::Client;
use super::address::Address;
use super::fault::failure;
use super::resource::Resource;
use super::s3::IN_VALUE;
use super::transfer::{TO_THE_END, Transfer};
use crate::storage::opener::Listing;
use crate::storage::unreadable;
use crate::util::cancel::Cancel;
use crate::util::error::{Error, Result};

/// As [`Opener::list`](crate::storage::Opener::list).
pub(in crate::storage) fn list(client: &Arc<Client>, prefix: &Path, is_deep: bool, stop: &Cancel) -> Result<Listing> {
    let Address::S3 { bucket, key: prefix, .. } = Address::parse(prefix)? else {
        return Err(
            failure("a web server's files cannot be listed").help("name each URL, or give a .vpc file or @list.txt")
        );
    };
    let delimiter = if is_deep { "" } else { "&delimiter=%2F" };
    let first_page = format!("list-type=2&prefix={}{delimiter}", utf8_percent_encode(&prefix, IN_VALUE));
    let mut listing = Listing::default();
    let mut query = first_page.clone();
    loop {
        let page = Resource::new(
            client.clone(),
            Address::S3 { bucket: bucket.clone(), key: String::new(), query: query.clone() },
        );
        let mut bytes = Vec::new();
        Transfer::new(&page, 0..TO_THE_END, stop).read_to_end(&mut bytes).map_err(unreadable)?;
        let Some(token) = add_page(&mut listing, &bucket, &String::from_utf8_lossy(&bytes))? else {
            return Ok(listing);
        };
        let next_page = format!("{first_page}&continuation-token={}", utf8_percent_encode(&token, IN_VALUE));
        if std::mem::replace(&mut query, next_page) == query {
            return Err(no_listing());
        }
    }
}

/// Returns the token of the next page, if there is one.
fn add_page(listing: &mut Listing, bucket: &str, xml: &str) -> Result<Option<String>> {
    let document = roxmltree::Document::parse(xml).map_err(|_| no_listing())?;
    let root =
        Some(document.root_element()).filter(|root| root.has_tag_name("ListBucketResult")).ok_or_else(no_listing)?;
    let text_of = |name: &'static str| {
        root.descendants().filter(move |node| node.has_tag_name(name)).filter_map(|node| node.text())
    };
    // A key that ends with a slash stands for an empty folder.
    let keys = text_of("Key").filter(|key| !key.ends_with('/'));
    listing.files.extend(keys.map(|key| format!("s3://{bucket}/{key}").into()));
    listing.has_folders |= root.children().any(|node| node.has_tag_name("CommonPrefixes"));
    match text_of("IsTruncated").next() {
        Some("true") => Ok(Some(text_of("NextContinuationToken").next().ok_or_else(no_listing)?.into())),
        _ => Ok(None),
    }
}

fn no_listing() -> Error {
    failure("the server's reply is not a list of a bucket's keys").help("check AWS_ENDPOINT_URL")
}
