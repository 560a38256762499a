//! The bytes of files and URLs. Both are read by position through [`ReadAt`], so no format knows the difference.
//!
//! A URL is slow to answer. So a reader says beforehand which ranges it will want, as [`Download`]s, and
//! [`read_ahead`] keeps many of those in flight.

mod companion;
mod download;
mod local;
mod opener;
mod ranges;
mod read_ahead;
#[cfg(feature = "remote")]
mod remote;
mod settings;
mod spool;
mod waiting;

use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use companion::Companion;
pub(crate) use download::Download;
pub(crate) use local::{InMemory, LocalFile, SharedBytes};
pub(crate) use opener::{Listing, Opener, resolve};
#[cfg(feature = "laz")]
pub(crate) use ranges::merged;
pub(crate) use read_ahead::{download_room, read_ahead};
pub(crate) use settings::at_once;
pub(crate) use spool::Spools;
pub(crate) use waiting::heeded;
pub use waiting::heeding;

use crate::util::cancel::Cancel;
use crate::util::error::{Error, Result};
use crate::util::text;
pub(crate) use crate::util::url::{is_url, shown};

/// Bytes that any thread can read by position.
///
/// Where a URL fails, the `io::Error` holds an [`Error`], which [`fault_in`] gives back.
pub(crate) trait ReadAt: Send + Sync {
    /// The length when it was opened.
    fn length(&self) -> u64;

    /// Reads some bytes from byte `at`, or none at the end.
    ///
    /// For a URL this is meant for headers and indexes: it fetches a few KiB at least, and keeps them.
    fn read_at(&self, out: &mut [u8], at: u64) -> io::Result<usize>;

    fn read_exact_at(&self, out: &mut [u8], at: u64) -> io::Result<()> {
        RangeReader { file: self, range: at..u64::MAX }.read_exact(out)
    }

    /// Reads a range from front to back, and keeps none of it. A URL gives up when `stop` is raised.
    fn stream(&self, range: Range<u64>, _stop: &Cancel) -> Box<dyn Read + '_> {
        Box::new(RangeReader { file: self, range })
    }

    /// Where the bytes are from, if that is a URL.
    fn origin(&self) -> Option<&Origin> {
        None
    }

    /// Whether a read may have to wait for a server. It need not if the file was fetched whole.
    fn is_remote(&self) -> bool {
        false
    }
}

/// What a server has said of a file.
#[derive(Clone, Debug)]
pub(crate) struct Origin {
    /// Its ETag, or else its date. It is empty if the server gives neither.
    pub version: String,
    /// The URL that names inside the file are relative to. It may hold secrets.
    pub base: PathBuf,
    /// Whether it had to be fetched whole, and is larger than the first request asked for.
    pub ignores_ranges: bool,
    /// Whether its server marked neither its length nor its end, so that a lost connection could not be noticed.
    pub may_be_cut_short: bool,
}

impl Origin {
    /// What follows the file's name in a note, if its server [ignores ranges](Self::ignores_ranges).
    pub(crate) const FETCHED_WHOLE: &str = "was fetched whole to a temporary file, since its server ignores ranges";
}

struct RangeReader<'a, F: ?Sized> {
    file: &'a F,
    range: Range<u64>,
}

impl<F: ReadAt + ?Sized> Read for RangeReader<'_, F> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let wanted = self.range.end.saturating_sub(self.range.start).min(out.len() as u64) as usize;
        let count = if wanted > 0 { self.file.read_at(&mut out[..wanted], self.range.start)? } else { 0 };
        self.range.start += count as u64;
        Ok(count)
    }
}

/// The error that a read of a URL has failed with. `None` for any other failure.
pub(crate) fn fault_in(cause: &io::Error) -> Option<Error> {
    cause.get_ref()?.downcast_ref().cloned()
}

/// Opens a regular file or a URL. An error does not name it.
pub(crate) fn open(name: &Path) -> Result<Arc<dyn ReadAt>> {
    match is_url(name) {
        true => Opener::default().open(name),
        false => Ok(Arc::new(LocalFile::open(name).map_err(unreadable)?)),
    }
}

/// All the bytes of a file, a pipe or a URL. An error names it.
pub(crate) fn read(name: &Path) -> Result<Vec<u8>> {
    let bytes = if is_url(name) { open(name).and_then(read_all) } else { std::fs::read(name).map_err(unreadable) };
    bytes.map_err(|error| error.reading(name))
}

/// All of a file or a URL, as text in whatever encoding it has.
pub fn read_text(name: &Path) -> Result<String> {
    Ok(text::decode(&read(name)?).into_owned())
}

/// All the bytes of an open file.
pub(crate) fn read_all(file: Arc<dyn ReadAt>) -> Result<Vec<u8>> {
    waiting::interruptibly(move |stop| {
        let mut bytes = Vec::new();
        file.stream(0..file.length(), stop).read_to_end(&mut bytes).map_err(unreadable)?;
        Ok(bytes)
    })
}

fn unreadable(cause: io::Error) -> Error {
    fault_in(&cause).unwrap_or_else(|| Error::input(cause).help("check the name"))
}
