//! What the requests for one set of files share: connections, settings and credentials.

use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use ureq::http::{Request, Response};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::{Agent, AsSendBody, Body};

use super::s3::S3;
use super::throttle::Throttle;
use crate::storage::Spools;
use crate::storage::settings::{at_once, most_requests, setting, variable};
use crate::util::error::{Error, Result};

pub(in crate::storage) struct Client {
    /// How long a server may be silent.
    pub(super) timeout: Duration,
    /// How often a request that fails is made again.
    pub(super) retries: u32,
    pub(super) throttle: Throttle,
    /// Until some server has answered, a name that leads nowhere is more likely a slip than an outage.
    pub(super) has_had_reply: AtomicBool,
    pub(super) spools: Arc<Spools>,
    /// The bytes of headers and indexes that its files keep.
    pub(super) kept_bytes: AtomicU64,
    pub(super) web: Connections,
    s3: OnceLock<Result<S3>>,
}

impl Client {
    pub(in crate::storage) fn new(spools: Arc<Spools>) -> Result<Self> {
        let timeout = Duration::from_secs_f64(setting("GRIDFOLD_HTTP_TIMEOUT", 15.0, 0.001..=86_400.0)?);
        Ok(Self {
            timeout,
            retries: setting("GRIDFOLD_HTTP_RETRIES", 10, 0..=1000)?,
            throttle: Throttle::new(most_requests()?),
            has_had_reply: false.into(),
            spools,
            kept_bytes: 0.into(),
            web: Connections::new(timeout, RootCerts::PlatformVerifier),
            s3: OnceLock::new(),
        })
    }

    pub(super) fn s3(&self) -> Result<&S3> {
        self.s3.get_or_init(|| S3::from_environment(self.timeout)).as_ref().map_err(Clone::clone)
    }
}

/// A pool of connections.
#[derive(Debug)]
pub(super) struct Connections {
    config: ureq::config::Config,
    /// The pool, and the process that it belongs to. A forked child must not talk on its parent's sockets.
    agent: Mutex<(u32, Agent)>,
}

impl Connections {
    pub(super) fn new(timeout: Duration, roots: RootCerts) -> Self {
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but AWS-LC takes minutes to compile")]
        let cryptography = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(cryptography);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("gridfold/", env!("CARGO_PKG_VERSION")))
            // A range of a compressed reply would be of other bytes.
            .accept_encoding("identity")
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_resolve(Some(timeout))
            .timeout_connect(Some(timeout))
            .timeout_per_read(Some(timeout))
            .timeout_per_write(Some(timeout))
            .max_idle_connections(at_once())
            .max_idle_connections_per_host(at_once())
            .input_buffer_size(64 << 10)
            .output_buffer_size(16 << 10)
            .build();
        Self { agent: Mutex::new((std::process::id(), config.new_agent())), config }
    }

    /// Makes a request, through any proxy that the environment names. A proxy's loopback address is not ours.
    pub(super) fn send(&self, request: Request<impl AsSendBody>) -> std::result::Result<Response<Body>, ureq::Error> {
        let agent = self.agent();
        let host = request.uri().host().unwrap_or_default().trim_matches(['[', ']']);
        let is_loopback = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        match is_loopback && self.config.proxy().is_some() {
            true => agent.run(agent.configure_request(request).proxy(None).build()),
            false => agent.run(request),
        }
    }

    fn agent(&self) -> Agent {
        let mut owned = self.agent.lock().unwrap_or_else(PoisonError::into_inner);
        if owned.0 != std::process::id() {
            *owned = (std::process::id(), self.config.new_agent());
        }
        owned.1.clone()
    }
}

/// The authorities in the PEM file that a variable names, or else the system's.
pub(super) fn roots_named_by(name: &str) -> Result<RootCerts> {
    let Some(path) = variable(name) else { return Ok(RootCerts::PlatformVerifier) };
    let unusable = |cause: String| {
        Error::usage(format!("cannot use {path}, which {name} names"))
            .because(cause)
            .help("name a file of PEM certificates")
    };
    let pem = std::fs::read(&path).map_err(|cause| unusable(cause.to_string()))?;
    let certificate = |item| if let Ok(PemItem::Certificate(certificate)) = item { Some(certificate) } else { None };
    let certificates: Vec<_> = parse_pem(&pem).filter_map(certificate).collect();
    if certificates.is_empty() { Err(unusable("it has no certificate".into())) } else { Ok(certificates.into()) }
}
