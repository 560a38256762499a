//! The bytes of one input. They are read by position, so threads share a handle and a file that shrinks is an error.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::storage::{self, Download, InMemory, LocalFile, Opener, Origin, ReadAt, SharedBytes, Spools};
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::human;

#[derive(Clone)]
pub(super) struct Input {
    /// For a URL, the name that is shown for it.
    pub path: PathBuf,
    /// The input's length when it was first looked at.
    pub length: u64,
    /// What holds its content if the path does not: a URL, memory, or a temporary copy of a pipe or of a gzipped file.
    content: Option<Arc<dyn ReadAt>>,
    /// The URL as it was given, with any secrets.
    pub url: Option<PathBuf>,
    pub machine_fault: MachineFault,
}

/// The latest failure of the system or the network to open or read an input, for a reason that is not the input's.
///
/// Decoders report whatever stops them as damage. This lets the caller see what really happened.
#[derive(Clone, Default)]
pub(super) struct MachineFault {
    latest: Arc<Mutex<Option<NotedFault>>>,
    /// As [`Origin::may_be_cut_short`]. Any damage may then be the network's.
    may_be_cut_short: bool,
}

struct NotedFault {
    error: Error,
    is_reported: bool,
}

impl MachineFault {
    fn noted(&self) -> MutexGuard<'_, Option<NotedFault>> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note(&self, cause: &io::Error) {
        if let Some(error) = storage::fault_in(cause).or_else(|| is_of_machine(cause).then(|| machine_failed(cause))) {
            *self.noted() = Some(NotedFault { error, is_reported: false });
        }
    }

    /// The fault if there has been one, and else `error`.
    pub(super) fn or(&self, error: Error) -> Error {
        let mut noted = self.noted();
        let Some(fault) = &mut *noted else {
            return if self.may_be_cut_short && error.blames_input() { perhaps_cut_short(error) } else { error };
        };
        fault.is_reported = true;
        fault.error.clone()
    }

    /// Fails if there has been a fault that a reader took for something else, such as a file with no index.
    ///
    /// A fault that has been reported is forgotten, so that another job can try again.
    pub(super) fn expect_none(&self) -> Result<()> {
        let mut noted = self.noted();
        noted.take_if(|fault| fault.is_reported);
        noted.as_ref().map_or(Ok(()), |fault| Err(fault.error.clone()))
    }
}

impl Input {
    /// `-` is standard input.
    pub(super) fn new(name: &Path, opener: &Opener) -> Result<Self> {
        let path = storage::shown(name);
        let mut input = Self { path, length: 0, content: None, url: None, machine_fault: MachineFault::default() };
        if storage::is_url(name) {
            input.url = Some(name.into());
            let content = opener.open(name)?;
            input.machine_fault.may_be_cut_short = content.origin().is_some_and(|origin| origin.may_be_cut_short);
            return Ok(input.with_content(content));
        }
        if name == Path::new("-") {
            input.path = "standard input".into();
            return input.spooled(io::stdin().lock(), &opener.spools);
        }
        let metadata = name.metadata().map_err(unreadable)?;
        match metadata.is_file() {
            true => Ok(Self { length: metadata.len(), ..input }),
            false => input.spooled(File::open(name).map_err(unreadable)?, &opener.spools),
        }
    }

    /// A file's content in pieces. `name` is what errors call it.
    pub(super) fn in_memory(name: &str, pieces: Vec<SharedBytes>) -> Self {
        let input =
            Self { path: name.into(), length: 0, content: None, url: None, machine_fault: MachineFault::default() };
        input.with_content(Arc::new(InMemory(pieces)))
    }

    fn with_content(&self, content: Arc<dyn ReadAt>) -> Self {
        Self { length: content.length(), content: Some(content), ..self.clone() }
    }

    /// This input with its bytes replaced by a temporary copy of `content`, which can be read by position and more than
    /// once.
    pub(super) fn spooled(&self, content: impl Read, spools: &Spools) -> Result<Self> {
        Ok(self.with_content(Arc::new(spools.add(content).map_err(unreadable)?)))
    }

    /// This input, in a temporary file if it is remote.
    pub(super) fn fetched_whole(self, opener: &Opener) -> Result<Self> {
        match self.content.clone() {
            Some(content) => Ok(self.with_content(opener.fetch_whole(content)?)),
            None => Ok(self),
        }
    }

    /// As [`ReadAt::is_remote`].
    pub(super) fn is_remote(&self) -> bool {
        self.content.as_ref().is_some_and(|content| content.is_remote())
    }

    pub(super) fn origin(&self) -> Option<&Origin> {
        self.content.as_ref()?.origin()
    }

    pub(super) fn open(&self) -> Result<Span> {
        let file = match &self.content {
            Some(content) => content.clone(),
            None => {
                let opened = File::open(&self.path).inspect_err(|cause| self.machine_fault.note(cause));
                Arc::new(LocalFile::new(opened.map_err(unreadable)?.into(), 0..self.length))
            }
        };
        Ok(Span { file, download: None, at: 0, end: self.length, machine_fault: self.machine_fault.clone() })
    }

    pub(super) fn is_gzipped(&self) -> Result<bool> {
        Ok(self.head(2)? == b"\x1f\x8b")
    }

    /// The bytes, unzipped if they are gzipped.
    pub(super) fn unzipped(&self) -> Result<Box<dyn Read + Send>> {
        let file = self.open()?;
        Ok(if self.is_gzipped()? { Box::new(flate2::read::MultiGzDecoder::new(file)) } else { Box::new(file) })
    }

    /// Up to `length` bytes from the start.
    pub(super) fn head(&self, length: usize) -> Result<Vec<u8>> {
        self.open()?.load(0, self.length.min(length as u64) as usize)
    }
}

pub(super) fn unreadable(cause: io::Error) -> Error {
    if let Some(error) = storage::fault_in(&cause) {
        return error;
    }
    match cause.kind() {
        _ if is_of_machine(&cause) => machine_failed(&cause),
        io::ErrorKind::NotFound => Error::input("there is no such file or folder").help("check the name"),
        io::ErrorKind::UnexpectedEof => Error::input(format!("it ends too soon: {cause}")).help(INCOMPLETE),
        io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => damaged(cause),
        io::ErrorKind::OutOfMemory => Error::new(ErrorKind::Memory, cause.to_string()),
        _ => Error::input(cause),
    }
}

/// Whether the system failed for a reason that says nothing of the file, such as too many open files or a lost disk.
fn is_of_machine(cause: &io::Error) -> bool {
    use io::ErrorKind::{
        Interrupted, InvalidFilename, InvalidInput, IsADirectory, NotADirectory, NotFound, PermissionDenied,
    };
    let is_about_the_file = [NotFound, PermissionDenied, IsADirectory, NotADirectory, InvalidFilename, InvalidInput];
    // A read that was interrupted is tried again.
    cause.raw_os_error().is_some() && !is_about_the_file.contains(&cause.kind()) && cause.kind() != Interrupted
}

fn machine_failed(cause: &io::Error) -> Error {
    let kind = if cause.kind() == io::ErrorKind::OutOfMemory { ErrorKind::Memory } else { ErrorKind::Input };
    Error::new(kind, format!("the system failed to read it: {cause}"))
        .help("the file may well be sound; check the disk or the network, and the limit on open files (ulimit -n)")
        .of_machine()
}

fn perhaps_cut_short(error: Error) -> Error {
    error
        .because("its server did not say how long it is, so the reply may have been cut short")
        .help("run the job again; if the same happens, download the file and read it from disk")
        .of_machine()
}

/// The error for a file that holds fewer points than it says.
pub(super) fn cut_off(promised: u64, found: u64) -> Error {
    let promised = human::count(promised);
    let found = human::count(found);
    Error::input(format!("the header promises {promised} points, but the file ends after {found}")).help(INCOMPLETE)
}

/// The note on a file that holds more points than it says.
pub(super) const SURPLUS: &str = "has more bytes than its header's count of points needs; they were not read";

pub(super) const INCOMPLETE: &str = "the download or the copy may be incomplete; --skip-bad goes on without this file";

/// The error for a file whose content contradicts its format.
pub(super) fn damaged(what: impl std::fmt::Display) -> Error {
    Error::input(what).help("the file is damaged; get it again, or go on without it with --skip-bad")
}

/// Runs `decode`, turning a panic into an error. Other crates' decoders panic on some damaged data.
#[cfg(any(feature = "e57", feature = "laz", feature = "parquet"))]
pub(super) fn guarded<T, E: From<io::Error>>(
    decode: impl FnOnce() -> std::result::Result<T, E>,
) -> std::result::Result<T, E> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(decode))
        .unwrap_or_else(|_| Err(io::Error::other("its data makes no sense").into()))
}

/// An open input, with a position and an end of its own.
#[derive(Clone)]
pub(super) struct Span {
    file: Arc<dyn ReadAt>,
    /// For a remote file, the ranges that will be read. Reads then wait for those, and make no requests of their own.
    pub download: Option<Download>,
    pub at: u64,
    pub end: u64,
    machine_fault: MachineFault,
}

impl Span {
    pub(super) fn part(&self, at: u64, end: u64) -> Self {
        Self { at, end: end.min(self.end), ..self.clone() }
    }

    /// The file, if it is remote, so that a reader should make [`Download`]s of what it will read.
    pub(super) fn remote(&self) -> Option<&Arc<dyn ReadAt>> {
        self.file.is_remote().then_some(&self.file)
    }

    pub(super) fn through(self, download: Option<Download>) -> Self {
        Self { download, ..self }
    }

    /// Fills `out` from byte `at` of the file.
    pub(super) fn fill(&self, at: u64, out: &mut [u8]) -> Result<()> {
        self.check(at, out.len())?;
        self.part(at, self.end).read_exact(out).map_err(unreadable)
    }

    /// Reads `length` bytes from byte `at`. Nothing is allocated unless the file has these bytes.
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
        let end = human::count(self.end);
        let needed = human::count(needed);
        Err(Error::input(format!("it ends at byte {end}, but its content runs to byte {needed}")).help(INCOMPLETE))
    }
}

impl Read for Span {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let wanted = self.end.saturating_sub(self.at).min(out.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        let file = self.download.as_ref().map_or(&*self.file, |download| download);
        let read = file.read_at(&mut out[..wanted], self.at);
        let count = read.inspect_err(|cause| self.machine_fault.note(cause))?;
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
