//! Where a bucket is, and how its requests are signed, as the `AWS_*` variables and files say.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::http::{HeaderValue, Request};
use url::Url;

use super::client::{Connections, roots_named_by};
use super::credentials::{Credentials, is_set_to};
use super::fault::failure;
use crate::storage::settings::variable;
use crate::util::error::{Error, Result};

/// The characters that S3 wants escaped in a query's value, and in a key.
pub(super) const IN_VALUE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const IN_KEY: &AsciiSet = &IN_VALUE.remove(b'/');

pub(super) struct S3 {
    pub connections: Arc<Connections>,
    credentials: Credentials,
    /// `None` for Amazon's own.
    endpoint: Option<Url>,
    usual_region: String,
    /// The regions that S3 has named for buckets.
    regions: Mutex<HashMap<String, String>>,
    requester_pays: bool,
}

impl S3 {
    pub(super) fn from_environment(timeout: Duration) -> Result<Self> {
        let connections = Arc::new(Connections::new(timeout, roots_named_by("AWS_CA_BUNDLE")?));
        let (credentials, profile) = Credentials::from_environment(connections.clone())?;
        // The last two are the names that Arrow and GDAL use.
        let named = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT", "AWS_S3_ENDPOINT"]
            .into_iter()
            .find_map(variable);
        let endpoint = named.as_deref().or(profile.endpoint_url()).map(endpoint).transpose()?;
        let usual_region = profile.region().unwrap_or("us-east-1").trim().to_owned();
        if !is_region(&usual_region) {
            return Err(Error::usage(format!("the AWS region is `{usual_region}`"))
                .help("set AWS_REGION to one such as eu-west-3"));
        }
        let requester_pays = is_set_to("AWS_REQUEST_PAYER", &["requester"]);
        Ok(Self { connections, credentials, endpoint, usual_region, regions: Mutex::default(), requester_pays })
    }

    /// The URL of a key, and the region that it is thought to be in.
    pub(super) fn locate(&self, bucket: &str, key: &str, query: &str) -> Result<(Url, String)> {
        let learnt = self.regions.lock().unwrap_or_else(PoisonError::into_inner).get(bucket).cloned();
        let region = learnt.unwrap_or_else(|| self.usual_region.clone());
        let mut url = Url::parse(&url_of(self.endpoint.as_ref(), &region, bucket, key))
            .map_err(|cause| failure(format!("it is not a valid URL: {cause}")))?;
        url.set_query(Some(query).filter(|query| !query.is_empty()));
        Ok((url, region))
    }

    /// Returns false if that is not the name of a region.
    pub(super) fn learn_region(&self, bucket: &str, region: &str) -> bool {
        if is_region(region) {
            self.regions.lock().unwrap_or_else(PoisonError::into_inner).insert(bucket.into(), region.into());
        }
        is_region(region)
    }

    pub(super) fn sign(&self, mut request: Request<()>, region: &str) -> Result<Request<()>> {
        if self.requester_pays {
            request.headers_mut().insert("x-amz-request-payer", HeaderValue::from_static("requester"));
        }
        self.credentials.sign(request, region)
    }

    pub(super) fn remedy_for_refusal(&self) -> &'static str {
        match self.credentials.are_found() {
            true => {
                "check the key and your AWS credentials; AWS_NO_SIGN_REQUEST=yes reads a public bucket without them, \
                 and AWS_REQUEST_PAYER=requester agrees to pay"
            }
            false => {
                "no credentials were used; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, \
                 or AWS_EC2_METADATA_DISABLED=false for an instance's role"
            }
        }
    }
}

fn is_region(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// An endpoint with no scheme is HTTPS, unless GDAL's `AWS_HTTPS` says otherwise.
fn endpoint(text: &str) -> Result<Url> {
    let scheme = if is_set_to("AWS_HTTPS", &["no", "false", "off", "0"]) { "http" } else { "https" };
    let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("{scheme}://{text}")) };
    url.ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| Error::usage("the S3 endpoint is not an http:// or https:// URL").help("check AWS_ENDPOINT_URL"))
}

fn url_of(endpoint: Option<&Url>, region: &str, bucket: &str, key: &str) -> String {
    let key = utf8_percent_encode(key, IN_KEY);
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    // Amazon's certificate does not cover a host name with more dots.
    let is_host_name = bucket.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
    match endpoint {
        Some(endpoint) => format!("{}/{bucket}/{key}", endpoint[..url::Position::AfterPath].trim_end_matches('/')),
        None if is_host_name => format!("https://{bucket}.s3.{region}.{domain}/{key}"),
        None => format!("https://s3.{region}.{domain}/{bucket}/{key}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_is_in_the_host_name_only_where_amazon_allows_it() {
        assert_eq!(
            url_of(None, "eu-west-3", "lidar", "a b/é+.laz"),
            "https://lidar.s3.eu-west-3.amazonaws.com/a%20b/%C3%A9%2B.laz"
        );
        assert_eq!(url_of(None, "us-east-1", "lidar.org", "a"), "https://s3.us-east-1.amazonaws.com/lidar.org/a");
        let own = Url::parse("http://localhost:9000/store/").unwrap();
        assert_eq!(url_of(Some(&own), "us-east-1", "lidar", "a"), "http://localhost:9000/store/lidar/a");
    }
}
