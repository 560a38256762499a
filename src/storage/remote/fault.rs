//! What can go wrong with a request, and whether and when it is made again.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use ureq::http::HeaderValue;

use super::Client;
use crate::storage::waiting::TICK;
use crate::util::cancel::Cancel;
use crate::util::error::{Error, Result};

/// The pause before the first retry. It doubles with each one, up to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// A server that asks for a longer pause than this is down.
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(300);
/// A timeout uses up this many retries, since it takes so long.
const RETRIES_FOR_A_TIMEOUT: u32 = 3;

const CHECK_CONNECTION: &str = "check the URL, the network and any HTTPS_PROXY";

pub(super) enum Fault {
    /// Another try may succeed. `pause` is how long the server has asked to be left alone.
    Passing {
        cause: String,
        pause: Option<Duration>,
    },
    Timeout,
    /// The server has no such file.
    Missing(Error),
    /// The server refuses access, and so does not say whether it has the file.
    Refused(Error),
    Lasting(Error),
}

/// An error that is not the file's fault.
pub(super) fn failure(headline: impl std::fmt::Display) -> Error {
    Error::input(headline).of_machine()
}

impl Fault {
    pub(super) fn passing(cause: impl Into<String>) -> Self {
        Self::Passing { cause: cause.into(), pause: None }
    }

    /// Some of ureq's errors quote the URL, so only those that are known not to are passed on as they are.
    pub(super) fn of_request(cause: ureq::Error, client: &Client) -> Self {
        use io::ErrorKind::{
            ConnectionRefused, HostUnreachable, NetworkUnreachable, TimedOut, UnexpectedEof, WouldBlock,
        };
        let unreachable = |cause: String| match client.has_had_reply.load(Relaxed) {
            true => Self::passing(cause),
            false => Self::Lasting(failure(cause).help(CHECK_CONNECTION)),
        };
        match cause {
            ureq::Error::Timeout(_) => Self::Timeout,
            ureq::Error::HostNotFound => unreachable("its host was not found".into()),
            ureq::Error::ConnectionFailed => unreachable("cannot connect to its server".into()),
            ureq::Error::Rustls(cause) => Self::of_tls(&cause),
            ureq::Error::Io(cause) => match (cause.kind(), cause.get_ref().and_then(|inner| inner.downcast_ref())) {
                (_, Some(tls)) => Self::of_tls(tls),
                (TimedOut | WouldBlock, _) => Self::Timeout,
                (UnexpectedEof, _) => Self::passing("the reply was cut short"),
                (ConnectionRefused | HostUnreachable | NetworkUnreachable, _) => {
                    unreachable(format!("cannot connect to its server: {cause}"))
                }
                // The standard library has no kind for a failure of the resolver.
                _ if cause.to_string().contains("lookup address") => unreachable("its host was not found".into()),
                _ => Self::passing(format!("the connection failed: {cause}")),
            },
            ureq::Error::ConnectProxyFailed(_) | ureq::Error::InvalidProxyUrl => {
                unreachable("the proxy did not connect to its server".into())
            }
            ureq::Error::Http(_) | ureq::Error::BadUri(_) => {
                Self::Lasting(failure("it is not a valid URL").help("check it"))
            }
            _ => Self::passing("the server's reply is not valid HTTP"),
        }
    }

    fn of_tls(cause: &rustls::Error) -> Self {
        let remedy = match cause {
            rustls::Error::InvalidCertificate(_) | rustls::Error::General(_) => {
                "if you trust its authority, name that one's certificate in SSL_CERT_FILE, or for S3 in AWS_CA_BUNDLE"
            }
            rustls::Error::DecryptError => return Self::passing("the reply was garbled"),
            _ => "check that the server speaks HTTPS on that port",
        };
        Self::Lasting(failure(format!("no secure connection could be made: {cause}")).help(remedy))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Lasting(error)
    }
}

/// The pause that a `Retry-After` header asks for, as a number of seconds or as a date.
pub(super) fn asked_pause(header: &HeaderValue) -> Option<Duration> {
    let text = header.to_str().ok()?.trim();
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.or_else(|| httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok())
}

/// The failures in a row of one transfer.
#[derive(Default)]
pub(super) struct Retries {
    tries: u32,
    used: u32,
}

impl Retries {
    /// Waits until it is time for the next try. If there is to be none, the fault comes back as one that does not pass.
    pub(super) fn after(&mut self, fault: Fault, client: &Client, stop: &Cancel) -> std::result::Result<(), Fault> {
        let (cause, asked, cost) = match fault {
            Fault::Passing { cause, pause } => (cause, pause.unwrap_or_default(), 1),
            Fault::Timeout => {
                let cause = format!("it timed out: the server was silent for {} s", client.timeout.as_secs_f64());
                (cause, Duration::ZERO, RETRIES_FOR_A_TIMEOUT)
            }
            lasting => return Err(lasting),
        };
        self.tries += 1;
        if self.used >= client.retries {
            let tries = if self.tries == 1 { "once".into() } else { format!("{} times", self.tries) };
            return Err(failure(cause).because(format!("the request was made {tries}")).help(CHECK_CONNECTION).into());
        }
        if asked > LONGEST_ASKED_PAUSE {
            let later = format!("try again in {} minutes, as the server asks", asked.as_secs().div_ceil(60));
            return Err(failure(cause).help(later).into());
        }
        self.used += cost;
        let own = FIRST_PAUSE.saturating_mul(1 << (self.tries - 1).min(16)).min(LONGEST_PAUSE);
        // The random part keeps requests that failed together from coming back together.
        Ok(sleep(asked + own.mul_f64(0.5 + fastrand::f64() / 2.0), stop)?)
    }
}

fn sleep(pause: Duration, stop: &Cancel) -> Result<()> {
    let end = Instant::now() + pause;
    while let Some(left) = end.checked_duration_since(Instant::now()) {
        stop.check()?;
        std::thread::sleep(left.min(TICK));
    }
    Ok(())
}

impl Fault {
    /// The error of a fault that [`Retries`] has given back.
    pub(super) fn into_error(self) -> Error {
        match self {
            Self::Missing(error) | Self::Refused(error) | Self::Lasting(error) => error,
            Self::Passing { cause, .. } => failure(cause),
            Self::Timeout => failure("it timed out"),
        }
    }
}
