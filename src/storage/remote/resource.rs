//! One request for a URL: its credentials, its redirects, and what the status of its reply means.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use ureq::Body;
use ureq::http::{Request, Response, StatusCode, header};
use url::Url;

use super::Client;
use super::address::{Address, basic_authorization};
use super::fault::{Fault, asked_pause, failure};
use super::transfer::Version;

const MOST_REDIRECTS: usize = 10;

pub(super) struct Resource {
    pub client: Arc<Client>,
    address: Address,
    /// Where the address last redirected to. Later requests go straight there.
    target: Mutex<Option<Url>>,
    /// What its first reply said of it.
    pub version: OnceLock<Version>,
}

impl Resource {
    pub(super) fn new(client: Arc<Client>, address: Address) -> Self {
        Self { client, address, target: Mutex::new(None), version: OnceLock::new() }
    }

    /// As [`Origin::base`](crate::storage::Origin::base).
    ///
    /// It is where redirects led. But a target with a query is a signed link to this one file, with nothing beside it.
    pub(super) fn base(&self) -> PathBuf {
        match (&self.address, self.target().as_ref().filter(|target| target.query().is_none())) {
            (Address::S3 { bucket, key, .. }, _) => format!("s3://{bucket}/{key}").into(),
            (Address::Web(_), Some(target)) => target.as_str().into(),
            (Address::Web(url), None) => url.as_str().into(),
        }
    }

    fn target(&self) -> MutexGuard<'_, Option<Url>> {
        self.target.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Asks for a range, or else for all. The reply has the status 200, 206 or 416.
    pub(super) fn get(&self, range: Option<&Range<u64>>) -> Result<Response<Body>, Fault> {
        let mut target = self.target().clone();
        let mut is_remembered = target.is_some();
        for _ in 0..=MOST_REDIRECTS {
            let (url, region, mut reply) = self.send(target.as_ref(), range)?;
            let status = reply.status();
            if matches!(status.as_u16(), 200 | 206 | 416) {
                *self.target() = target;
                self.client.throttle.speed_up();
                return Ok(reply);
            }
            if self.has_learnt_region(&reply, region.as_deref())? {
                target = None;
            } else if status.is_redirection() {
                target = Some(redirect(&url, &reply)?);
            } else if is_remembered && status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS {
                // A signed link expires, and the address then gives a new one.
                target = None;
                is_remembered = false;
            } else {
                return Err(self.fault_of(&mut reply));
            }
        }
        Err(failure(format!("it redirects more than {MOST_REDIRECTS} times"))
            .help("it may need a login; check it in a browser")
            .into())
    }

    /// Sends one request, to `target` or else to the address. Returns where it went, and for S3 in which region.
    ///
    /// Credentials go only to the scheme, host and port that the address names.
    fn send(
        &self,
        target: Option<&Url>,
        range: Option<&Range<u64>>,
    ) -> Result<(Url, Option<String>, Response<Body>), Fault> {
        let (home, region) = match &self.address {
            Address::Web(url) => (url.clone(), None),
            Address::S3 { bucket, key, query } => {
                let (url, region) = self.client.s3()?.locate(bucket, key, query)?;
                (url, Some(region))
            }
        };
        let url = target.unwrap_or(&home).clone();
        let is_home = url.origin() == home.origin();
        let bare = format!(
            "{}{}",
            url.origin().ascii_serialization(),
            &url[url::Position::BeforePath..url::Position::AfterQuery]
        );
        let mut request = Request::get(bare);
        if let Some(range) = range {
            request = request.header(header::RANGE, format!("bytes={}-{}", range.start, range.end - 1));
        }
        if let Some(authorization) = basic_authorization(if is_home { &home } else { &url }) {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        let fault = |cause| Fault::of_request(cause, &self.client);
        let mut request = request.body(()).map_err(|cause| fault(cause.into()))?;
        let mut connections = &self.client.web;
        if let Some(region) = &region {
            let s3 = self.client.s3()?;
            connections = &s3.connections;
            if is_home {
                request = s3.sign(request, region)?;
            }
        }
        let reply = connections.send(request).map_err(fault)?;
        self.client.has_had_reply.store(true, Relaxed);
        Ok((url, region, reply))
    }

    /// Whether S3 has said that the bucket is in another region than the one that was `asked`.
    fn has_learnt_region(&self, reply: &Response<Body>, asked: Option<&str>) -> Result<bool, Fault> {
        let Address::S3 { bucket, .. } = &self.address else { return Ok(false) };
        let stated = reply.headers().get("x-amz-bucket-region").and_then(|region| region.to_str().ok());
        match stated.filter(|&stated| Some(stated) != asked) {
            Some(region) => Ok(self.client.s3()?.learn_region(bucket, region)),
            None => Ok(false),
        }
    }

    fn fault_of(&self, reply: &mut Response<Body>) -> Fault {
        let status = reply.status();
        let is_s3 = matches!(self.address, Address::S3 { .. });
        let mut cause =
            format!("the server answered {} {}", status.as_u16(), status.canonical_reason().unwrap_or_default());
        let code = if is_s3 { error_code(reply.body_mut()) } else { None };
        cause.extend(code.iter().map(|code| format!(" ({code})")));
        let missing = |remedy: &str| Fault::Missing(failure(cause.trim()).help(remedy));
        let refused = |remedy: &str| Fault::Refused(failure(cause.trim()).help(remedy));
        match status.as_u16() {
            408 | 425 | 429 | 500.. => {
                if matches!(status.as_u16(), 429 | 503) {
                    self.client.throttle.slow_down();
                }
                Fault::Passing { pause: reply.headers().get(header::RETRY_AFTER).and_then(asked_pause), cause }
            }
            404 | 410 if is_s3 => missing("check the bucket and the key; a folder's URL ends with /"),
            404 | 410 => missing("check the URL"),
            _ if is_s3 => refused(self.client.s3().map_or("", |s3| s3.remedy_for_refusal())),
            _ => refused("check that you have access; a signed URL may have expired, and needs quotes in a shell"),
        }
    }
}

/// Where a reply sends its request on to. Nothing of the request's query goes with it, unless the server put it there.
fn redirect(from: &Url, reply: &Response<Body>) -> Result<Url, Fault> {
    let location = reply.headers().get(header::LOCATION).map(|location| String::from_utf8_lossy(location.as_bytes()));
    let to = location.and_then(|location| from.join(&location).ok());
    let refusal = |cause: &str, remedy: &str| Err(failure(cause).help(remedy).into());
    match to {
        Some(to) if to.scheme() == "https" || to.scheme() == "http" && from.scheme() == "http" => Ok(to),
        Some(to) if to.scheme() == "http" => {
            refusal("it redirects from HTTPS to plain HTTP", "if that is safe enough, give the http:// URL")
        }
        _ => refusal(
            "the server redirects it, but to no http:// or https:// URL",
            "check the URL; for S3, set AWS_REGION",
        ),
    }
}

/// The name of the error in a reply of S3. The rest of such a reply can quote credentials.
fn error_code(body: &mut Body) -> Option<String> {
    let text = body.with_config().limit(1 << 16).read_to_string().ok()?;
    let document = roxmltree::Document::parse(&text).ok()?;
    let code = document.descendants().find(|node| node.has_tag_name("Code"))?.text()?;
    code.bytes().all(|byte| byte.is_ascii_alphabetic()).then(|| code.into())
}
