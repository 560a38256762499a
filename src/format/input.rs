//! The bytes of one input. They are read by position, so threads share a handle and a file that shrinks is an error.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::{Error, ErrorKind, Result};
use crate::human;

#[derive(Clone, Debug)]
pub(super) struct Input {
    pub path: PathBuf,
    /// When it was first looked at.
    pub length: u64,
    /// The copy of a pipe, in a temporary file with no name.
    spool: Option<Arc<File>>,
}

impl Input {
    /// `-` is standard input.
    pub(super) fn new(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            return Self::spooled("standard input".into(), io::stdin().lock());
        }
        let facts = path.metadata().map_err(unreadable)?;
        match facts.is_file() {
            true => Ok(Self { path: path.into(), length: facts.len(), spool: None }),
            false => Self::spooled(path.into(), File::open(path).map_err(unreadable)?),
        }
    }

    /// Copies all of `pipe`, so that it can be read by position and more than once.
    pub(super) fn spooled(path: PathBuf, mut pipe: impl Read) -> Result<Self> {
        let mut copy = || {
            let mut file = tempfile::tempfile()?;
            Ok(Self { length: io::copy(&mut pipe, &mut file)?, path: path.clone(), spool: Some(Arc::new(file)) })
        };
        copy().map_err(|cause: io::Error| match cause.raw_os_error() {
            None => unreadable(cause),
            // This is no fault of the input's, so it must not be skipped as a bad one.
            Some(_) => {
                Error::new(ErrorKind::Output, format!("cannot spool it in {}: {cause}", std::env::temp_dir().display()))
                    .help("set TMPDIR to a folder with room")
            }
        })
    }

    pub(super) fn open(&self) -> Result<Span> {
        let file = self.spool.clone().map_or_else(|| File::open(&self.path).map(Arc::new), Ok).map_err(unreadable)?;
        Ok(Span { file, at: 0, end: self.length })
    }

    /// Up to `length` bytes from the start.
    pub(super) fn head(&self, length: usize) -> Result<Vec<u8>> {
        self.open()?.load(0, self.length.min(length as u64) as usize)
    }
}

/// In lower case.
pub(super) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub(super) fn unreadable(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::NotFound => Error::input("there is no such file or folder").help("check the name"),
        io::ErrorKind::UnexpectedEof => Error::input(format!("it ends too soon: {cause}")).help(INCOMPLETE),
        io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => damaged(cause),
        io::ErrorKind::OutOfMemory => Error::new(ErrorKind::Memory, cause.to_string()),
        _ => Error::input(cause),
    }
}

/// The error for a file that holds fewer points than it says.
pub(super) fn cut_off(promised: u64, found: u64) -> Error {
    let (promised, found) = (human::count(promised), human::count(found));
    Error::input(format!("the header promises {promised} points, but the file ends after {found}")).help(INCOMPLETE)
}

/// The note on a file that holds more points than it says.
pub(super) const SURPLUS: &str = "has more bytes than its header's count of points needs; they were not read";

pub(super) const INCOMPLETE: &str = "the download or the copy may be incomplete; --skip-bad goes on without this file";

/// The error for a file whose content contradicts its format.
pub(super) fn damaged(what: impl std::fmt::Display) -> Error {
    Error::input(what).help("the file is damaged; get it again, or go on without it with --skip-bad")
}

/// Other crates' decoders panic on some damaged data.
#[cfg(any(feature = "e57", feature = "laz", feature = "parquet"))]
pub(super) fn guarded<T, E: From<io::Error>>(
    decode: impl FnOnce() -> std::result::Result<T, E>,
) -> std::result::Result<T, E> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(decode))
        .unwrap_or_else(|_| Err(io::Error::other("its data makes no sense").into()))
}

/// An open input, with a position and an end of its own.
#[derive(Clone, Debug)]
pub(super) struct Span {
    file: Arc<File>,
    pub at: u64,
    pub end: u64,
}

impl Span {
    pub(super) fn part(&self, at: u64, end: u64) -> Self {
        Self { file: self.file.clone(), at, end: end.min(self.end) }
    }

    /// Fills `out` from byte `at` of the file.
    pub(super) fn fill(&self, at: u64, out: &mut [u8]) -> Result<()> {
        self.check(at, out.len())?;
        self.part(at, self.end).read_exact(out).map_err(unreadable)
    }

    /// Allocates nothing unless the file has these bytes.
    pub(super) fn load(&self, at: u64, length: usize) -> Result<Vec<u8>> {
        self.check(at, length)?;
        let mut bytes = vec![0; length];
        self.fill(at, &mut bytes).map(|()| bytes)
    }

    fn check(&self, at: u64, length: usize) -> Result<()> {
        let needed = at.saturating_add(length as u64);
        if needed <= self.end {
            return Ok(());
        }
        let (end, needed) = (human::count(self.end), human::count(needed));
        Err(Error::input(format!("it ends at byte {end}, but its content runs to byte {needed}")).help(INCOMPLETE))
    }
}

impl Read for Span {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let wanted = self.end.saturating_sub(self.at).min(out.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        #[cfg(unix)]
        let count = std::os::unix::fs::FileExt::read_at(&*self.file, &mut out[..wanted], self.at)?;
        #[cfg(windows)]
        let count = std::os::windows::fs::FileExt::seek_read(&*self.file, &mut out[..wanted], self.at)?;
        if count == 0 {
            return Err(io::Error::other(format!(
                "it shrank while it was being read, at byte {}",
                human::count(self.at)
            )));
        }
        self.at += count as u64;
        Ok(count)
    }
}

impl Seek for Span {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let at = match to {
            SeekFrom::Start(at) => Some(at),
            SeekFrom::End(by) => self.end.checked_add_signed(by),
            SeekFrom::Current(by) => self.at.checked_add_signed(by),
        };
        self.at = at.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.at)
    }
}

/// A little-endian number at a place that the caller knows to be within `bytes`.
#[inline(always)]
pub(crate) fn number<T: bytemuck::Pod>(bytes: &[u8], at: usize) -> T {
    const { assert!(cfg!(target_endian = "little"), "files are read as little-endian memory") };
    bytemuck::pod_read_unaligned(&bytes[at..at + size_of::<T>()])
}
