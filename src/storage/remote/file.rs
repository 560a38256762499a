//! A remote file that is read by ranges.
//!
//! Readers look at a file's headers and indexes again and again, so what is read by position is kept. Points are streamed.

use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Client;
use super::address::Address;
use super::fault::Fault;
use super::resource::Resource;
use super::transfer::{TO_THE_END, Transfer};
use crate::storage::opener::Answer;
use crate::storage::ranges::Fetched;
use crate::storage::{InMemory, Origin, RangeReader, ReadAt, unreadable, waiting};
use crate::util::cancel::Cancel;
use crate::util::error::Result;

/// The least that is fetched for a read by position. It holds the usual header of LAS, with its records.
const LEAST_FETCHED: u64 = 8 << 10;
/// Reads that follow each other fetch twice as much each time, up to this.
const MOST_FETCHED_AHEAD: u64 = 256 << 10;
/// Chunk tables, extended records and footers lie at the end. A read this near to it fetches all that is this near.
const TAIL: u64 = 16 << 10;
/// What the files of one client keep beyond this is in temporary files, so memory does not grow with a survey.
const KEPT_IN_MEMORY: u64 = 8 << 20;

struct RemoteFile {
    resource: Arc<Resource>,
    length: u64,
    origin: Origin,
    kept: Mutex<Fetched>,
}

/// As [`Opener::open`](crate::storage::Opener::open).
pub(in crate::storage) fn open(client: Arc<Client>, url: &Path, stop: &Cancel) -> Result<Answer> {
    let resource = Arc::new(Resource::new(client, Address::parse(url)?));
    let mut transfer = Transfer::new(&resource, 0..LEAST_FETCHED, stop);
    let is_whole_file = match transfer.begin() {
        Ok(is_whole_file) => is_whole_file,
        Err(Fault::Missing(error)) => return Ok(Answer::Missing(error)),
        Err(Fault::Refused(error)) => return Ok(Answer::Refused(error)),
        Err(fault) => return Err(fault.into_error()),
    };
    let version = resource.version.get().expect("there has been a reply");
    let tag = version.etag.as_ref().or(version.date.as_ref()).cloned().unwrap_or_default();
    let origin = Origin { version: tag, base: resource.base(), ignores_ranges: false, may_be_cut_short: false };
    if let Some(length) = version.length.filter(|_| !is_whole_file) {
        let head = keep(&resource.client, transfer)?;
        let file = RemoteFile { resource: resource.clone(), length, origin, kept: Mutex::default() };
        file.kept().add(0, head);
        return Ok(Answer::File(Arc::new(file)));
    }
    // A server that does not say how long a file is cannot be asked for its end.
    if !is_whole_file {
        transfer = Transfer::new(&resource, 0..TO_THE_END, stop);
    }
    transfer.left.end = version.length.unwrap_or(TO_THE_END);
    let copy = resource.client.spools.add(&mut transfer).map_err(unreadable)?;
    let ignores_ranges = copy.length() > LEAST_FETCHED;
    let origin = Origin { ignores_ranges, may_be_cut_short: transfer.has_no_end_mark, ..origin };
    Ok(Answer::File(Arc::new(copy.copied_from(Some(origin)))))
}

/// Reads all of a transfer, to be kept for as long as its file is open.
fn keep(client: &Client, mut transfer: Transfer<'_>) -> Result<Arc<dyn ReadAt>> {
    let length = transfer.left.end - transfer.left.start;
    let is_in_memory = client.kept_bytes.fetch_add(length, Relaxed) + length <= KEPT_IN_MEMORY;
    if !is_in_memory && length > MOST_FETCHED_AHEAD {
        return Ok(Arc::new(client.spools.add(transfer).map_err(unreadable)?));
    }
    // Each spool that waits for a server is one more open file, so a short range is read first.
    let mut bytes = vec![0; length as usize];
    transfer.read_exact(&mut bytes).map_err(unreadable)?;
    Ok(match is_in_memory {
        true => Arc::new(InMemory(vec![Box::new(bytes)])),
        false => Arc::new(client.spools.add(&bytes[..]).map_err(unreadable)?),
    })
}

impl RemoteFile {
    fn kept(&self) -> MutexGuard<'_, Fetched> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What to fetch for a read of `wanted` bytes from byte `at`, which is not kept.
    fn range_around(&self, kept: &Fetched, at: u64, wanted: u64) -> Range<u64> {
        let just_before = kept.up_to(at).filter(|(range, _)| range.end == at).map_or(0, |(_, bytes)| bytes.length());
        let ahead = (2 * just_before).clamp(LEAST_FETCHED, MOST_FETCHED_AHEAD);
        let range = match self.length - at <= TAIL {
            true => self.length.saturating_sub(TAIL)..self.length,
            false => at..self.length.min(at + wanted.max(ahead)),
        };
        kept.missing(range).into_iter().find(|range| range.contains(&at)).expect("the byte is not kept")
    }
}

impl ReadAt for RemoteFile {
    fn length(&self) -> u64 {
        self.length
    }

    fn read_at(&self, out: &mut [u8], at: u64) -> io::Result<usize> {
        if at >= self.length {
            return Ok(0);
        }
        let kept = self.kept();
        if let Some(read) = kept.read_at(out, at) {
            return read;
        }
        let range = self.range_around(&kept, at, out.len() as u64);
        drop(kept);
        let start = range.start;
        let resource = self.resource.clone();
        let fetch = move |stop: &Cancel| keep(&resource.client, Transfer::new(&resource, range, stop));
        let bytes = waiting::interruptibly(fetch).map_err(io::Error::other)?;
        self.kept().add(start, bytes.clone());
        bytes.read_at(out, at - start)
    }

    /// What is kept of either end of the range is not fetched again.
    fn stream(&self, range: Range<u64>, stop: &Cancel) -> Box<dyn Read + '_> {
        let missing = self.kept().missing(range.clone());
        let Some((first, last)) = missing.first().zip(missing.last()) else {
            return Box::new(RangeReader { file: self, range });
        };
        let before = RangeReader { file: self, range: range.start..first.start };
        let after = RangeReader { file: self, range: last.end..range.end };
        Box::new(before.chain(Transfer::new(&self.resource, first.start..last.end, stop)).chain(after))
    }

    fn origin(&self) -> Option<&Origin> {
        Some(&self.origin)
    }

    fn is_remote(&self) -> bool {
        true
    }
}
