//! Reads a range of a URL from front to back. After a fault it asks again for the rest, and checks that it is the same file.

use std::io::{self, Read};
use std::ops::Range;

use ureq::http::{Response, StatusCode, header};
use ureq::{Body, BodyReader};

use super::fault::{Fault, Retries, failure};
use super::resource::Resource;
use super::throttle::Turn;
use crate::util::cancel::Cancel;

/// A reply that gave this many bytes before it failed has earned the transfer all its retries again.
const PROGRESS: u64 = 64 << 10;
/// The end of a range that runs to the end of a file of unknown length.
pub(super) const TO_THE_END: u64 = u64::MAX;

/// What tells one content of a URL from another.
pub(super) struct Version {
    /// `None` if the server did not say.
    pub length: Option<u64>,
    pub etag: Option<String>,
    pub date: Option<String>,
}

impl Version {
    /// Mirrors can give one content different dates, so the date counts only where there is no ETag.
    fn differs_from(&self, other: &Self) -> bool {
        fn differ<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> Option<bool> {
            Some(a.as_ref()? != b.as_ref()?)
        }
        let is_renewed = differ(&self.etag, &other.etag).or(differ(&self.date, &other.date));
        is_renewed == Some(true) || differ(&self.length, &other.length) == Some(true)
    }
}

pub(super) struct Transfer<'a> {
    resource: &'a Resource,
    stop: Cancel,
    /// What is still to be read. Nothing asks for a range if its end is [`TO_THE_END`].
    pub left: Range<u64>,
    reply: Option<Reply<'a>>,
    retries: Retries,
    /// The checksum of what has been read, if the transfer began at the first byte.
    checksum: Option<crc32fast::Hasher>,
    /// Whether only the closing of the connection ends the latest reply, so that one that is cut short looks whole.
    pub has_no_end_mark: bool,
}

struct Reply<'a> {
    body: BodyReader<'static>,
    /// Where the transfer stood when the reply came, and where the reply ends.
    began: u64,
    end: u64,
    is_whole_file: bool,
    _turn: Turn<'a>,
}

impl<'a> Transfer<'a> {
    pub(super) fn new(resource: &'a Resource, range: Range<u64>, stop: &Cancel) -> Self {
        let checksum = (range.start == 0).then(crc32fast::Hasher::new);
        let retries = Retries::default();
        Self { resource, stop: stop.clone(), left: range, reply: None, retries, checksum, has_no_end_mark: false }
    }

    /// Waits for the first reply, and returns whether that is of the whole file and not of the range.
    pub(super) fn begin(&mut self) -> Result<bool, Fault> {
        self.retrying(Self::ask)?;
        Ok(self.reply.as_ref().is_some_and(|reply| reply.is_whole_file))
    }

    fn retrying<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<T, Fault>) -> Result<T, Fault> {
        loop {
            self.stop.check()?;
            let fault = match attempt(self) {
                Ok(made) => return Ok(made),
                Err(fault) => fault,
            };
            if self.reply.take().is_some_and(|reply| self.left.start - reply.began >= PROGRESS) {
                self.retries = Retries::default();
            }
            self.retries.after(fault, &self.resource.client, &self.stop)?;
        }
    }

    /// Makes a request for what is left, and brings its reply to the first byte of that.
    fn ask(&mut self) -> Result<(), Fault> {
        let turn = self.resource.client.throttle.wait_for_turn(&self.stop)?;
        let reply = self.resource.get(Some(&self.left).filter(|left| left.end != TO_THE_END))?;
        let (covered, length) = extent_of(&reply)?;
        let text = |name| Some(reply.headers().get(name)?.to_str().ok()?.trim_start_matches("W/").to_owned());
        let version = || Version { length, etag: text(header::ETAG), date: text(header::LAST_MODIFIED) };
        let first = self.resource.version.get_or_init(version);
        if first.differs_from(&version()) {
            return Err(changed());
        }
        self.left.end = self.left.end.min(first.length.or(length).unwrap_or(TO_THE_END));
        if !self.left.is_empty() && !covered.contains(&self.left.start) {
            return Err(Fault::passing("the server sent other bytes than were asked for"));
        }
        let is_whole_file = reply.status() == StatusCode::OK;
        self.has_no_end_mark = covered.end == TO_THE_END && !reply.headers().contains_key(header::TRANSFER_ENCODING);
        let mut body = reply.into_body().into_reader();
        self.pass_over(&mut body, covered.start..self.left.start)?;
        self.reply = Some(Reply { body, began: self.left.start, end: covered.end, is_whole_file, _turn: turn });
        Ok(())
    }

    /// Reads the bytes that a server sends again because it ignores ranges. They must be the same as before.
    fn pass_over(&self, body: &mut BodyReader<'_>, mut range: Range<u64>) -> Result<(), Fault> {
        let earlier = self.checksum.clone().filter(|_| range.start == 0);
        let mut again = crc32fast::Hasher::new();
        let mut buffer = [0; 1 << 14];
        while !range.is_empty() {
            self.stop.check()?;
            let wanted = (range.end - range.start).min(buffer.len() as u64) as usize;
            body.read_exact(&mut buffer[..wanted]).map_err(|cause| self.fault_of(cause))?;
            again.update(&buffer[..wanted]);
            range.start += wanted as u64;
        }
        if earlier.is_some_and(|earlier| earlier.finalize() != again.finalize()) { Err(changed()) } else { Ok(()) }
    }

    fn read_some(&mut self, out: &mut [u8]) -> Result<usize, Fault> {
        if self.reply.is_none() && !self.left.is_empty() {
            self.ask()?;
        }
        let Some(reply) = self.reply.as_mut().filter(|_| !self.left.is_empty()) else { return Ok(0) };
        let wanted = (self.left.end.min(reply.end) - self.left.start).min(out.len() as u64) as usize;
        let end = reply.end;
        let count = reply.body.read(&mut out[..wanted]).map_err(|cause| self.fault_of(cause))?;
        if count == 0 && self.left.end != TO_THE_END {
            return Err(Fault::passing("the reply was cut short"));
        }
        self.checksum.iter_mut().for_each(|checksum| checksum.update(&out[..count]));
        self.left.start += count as u64;
        // A server may send less than the range, and is then asked for the rest.
        if let Some(mut ended) = self.reply.take_if(|_| self.left.start == end) {
            // A connection goes back to its pool only when a read has found the end of its reply.
            let _ = ended.body.read(&mut [0]);
        }
        Ok(count)
    }

    fn fault_of(&self, cause: io::Error) -> Fault {
        Fault::of_request(cause.into(), &self.resource.client)
    }
}

impl Read for Transfer<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if out.is_empty() {
            return Ok(0);
        }
        self.retrying(|transfer| transfer.read_some(out)).map_err(|fault| io::Error::other(fault.into_error()))
    }
}

/// The bytes of the file that a reply holds, and the file's length if the reply states it.
fn extent_of(reply: &Response<Body>) -> Result<(Range<u64>, Option<u64>), Fault> {
    if reply.status() == StatusCode::OK {
        let length = reply.body().content_length();
        return Ok((0..length.unwrap_or(TO_THE_END), length));
    }
    let stated = || {
        let text = reply.headers().get(header::CONTENT_RANGE)?.to_str().ok()?;
        let (range, length) = text.trim().strip_prefix("bytes")?.trim_start_matches([' ', '=']).split_once('/')?;
        Some((range, length.parse::<u64>().ok()))
    };
    // No range is asked for beyond the file's end, so it has shrunk or is empty.
    if reply.status() == StatusCode::RANGE_NOT_SATISFIABLE {
        return Ok((0..0, Some(stated().and_then(|(_, length)| length).unwrap_or(0))));
    }
    let extent = stated().and_then(|(range, length)| {
        let (first, last) = range.split_once('-')?;
        Some((first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?, length))
    });
    extent.ok_or_else(|| Fault::passing("the server sent a part of it, and did not say which"))
}

fn changed() -> Fault {
    failure("it changed on the server while it was being read")
        .help("run the job again once it is no longer being replaced")
        .into()
}
