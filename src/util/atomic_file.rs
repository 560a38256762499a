//! Writes an output file so that it appears whole or not at all.
//!
//! The content goes to a hidden *draft* in the same folder, which is then *published* by renaming it. Standard output,
//! pipes and devices cannot be renamed, so they are written directly.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use same_file::Handle;
use tempfile::{NamedTempFile, TempPath};

use crate::util::cancel::Cancel;
use crate::util::error::{Error, ErrorKind, Result};

/// The drafts that this process has on disk.
static DRAFTS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

fn drafts() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    DRAFTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Deletes every draft and ends the process, without waiting for their writers. No set of outputs is left half published.
#[cfg(feature = "cli")]
pub(crate) fn exit_without_drafts(status: i32) -> ! {
    let drafts = drafts();
    for path in drafts.iter() {
        // If the draft stays, the next writer of that file deletes it.
        let _ = fs::remove_file(path);
    }
    std::process::exit(status)
}

#[derive(Clone)]
pub(crate) struct AtomicFile {
    /// The path as the user gave it.
    pub path: PathBuf,
    /// Where the file goes, past any links. `None` for standard output, a pipe or a device, which are written directly.
    place: Option<PathBuf>,
    durable: bool,
}

/// Fails if an output is named by a URL.
pub(crate) fn expect_local(path: &Path) -> Result<()> {
    if !super::url::is_url(path) {
        return Ok(());
    }
    Err(Error::usage(format!("cannot write {}", super::url::shown(path).display()))
        .because("URLs can only be read")
        .help("write a local file, and upload that"))
}

impl AtomicFile {
    /// Fails now if the file could not be written later.
    pub(crate) fn new(path: &Path) -> Result<Self> {
        expect_local(path)?;
        let mut target = Self { path: path.into(), place: None, durable: false };
        let existing = path.metadata().ok();
        let is_special = existing.as_ref().is_some_and(|metadata| !metadata.is_file() && !metadata.is_dir());
        if path == Path::new("-") || is_special || descriptor(path).is_some() {
            return Ok(target);
        }
        if existing.as_ref().is_some_and(|metadata| metadata.is_dir() || metadata.permissions().readonly()) {
            let cause = if path.is_dir() { "it is a folder" } else { "it is read-only" };
            return Err(target.failure(io::Error::other(cause)).help("choose another name"));
        }
        let place = resolve(path).and_then(|place| beside(&place).map(|_| place));
        target.place = Some(place.map_err(|cause| target.failure(cause))?);
        Ok(target)
    }

    /// Makes the content reach the disk before the file gets its name, even when no older file is replaced.
    pub(crate) fn durable(self) -> Self {
        Self { durable: true, ..self }
    }

    /// The path's extension in lower case. Standard output is `csv`.
    pub(crate) fn extension(&self) -> String {
        if self.path == Path::new("-") { "csv".into() } else { super::naming::extension(&self.path) }
    }

    pub(crate) fn is_stream(&self) -> bool {
        self.place.is_none()
    }

    /// Where the file goes, past any links. `None` for a stream.
    pub(crate) fn place(&self) -> Option<&Path> {
        self.place.as_deref()
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.path == other.path || self.place.is_some() && self.place == other.place
    }

    /// Fails if writing this file would replace `input`.
    pub(crate) fn spare(&self, input: &Path) -> Result<()> {
        let is_standard_input = |place: &Path| {
            let handles = Handle::stdin().and_then(|input| Ok((input, Handle::from_path(place)?)));
            handles.is_ok_and(|(input, place)| input == place)
        };
        let replaces = |place: &PathBuf| match input.exists() {
            _ if input == Path::new("-") => place.is_file() && is_standard_input(place),
            true => place.is_file() && input.is_file() && same_file::is_same_file(place, input).unwrap_or(false),
            false => resolve(input).is_ok_and(|input| input == *place),
        };
        match self.place.as_ref().is_some_and(replaces) {
            true => Err(Error::usage(format!("cannot write {}", self.path.display()))
                .because(format!("it would replace the input {}", input.display()))
                .help("choose another name, outside any folder that is an input")),
            false => Ok(()),
        }
    }

    /// Writes the content, but does not yet put it in place.
    pub(crate) fn draft(
        &self,
        cancel: &Cancel,
        write: impl FnOnce(&mut OutputFile) -> io::Result<()>,
    ) -> Result<Draft<'_>> {
        let attempt = || {
            let (file, temporary) = match &self.place {
                Some(place) => {
                    let (file, temporary) = Temporary::beside(place)?;
                    (Some(file), Some(temporary))
                }
                None if self.path == Path::new("-") => (None, None),
                None => (Some(open_stream(&self.path)?), None),
            };
            let folder = self.place().and_then(Path::parent).map(Path::to_owned);
            let mut sink = BufWriter::with_capacity(1 << 16, Outlet { file, folder, cancel: cancel.clone() });
            write(&mut sink)?;
            sink.flush()?;
            // An older file must not give way to one that a power cut could leave empty.
            let older = self.place.as_ref().and_then(|place| place.metadata().ok());
            if let Some(file) = &sink.get_ref().file
                && (older.is_some() || self.durable)
            {
                if let Some(older) = older {
                    file.set_permissions(older.permissions())?;
                }
                file.sync_data()?;
            }
            Ok(temporary)
        };
        let written: io::Result<_> = attempt();
        cancel.check()?;
        match written {
            Ok(temporary) => Ok(Draft { target: Cow::Borrowed(self), temporary }),
            // The pipe's reader has all that it wants, so this is no failure.
            Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => {
                Ok(Draft { target: Cow::Borrowed(self), temporary: None })
            }
            Err(cause) => Err(self.failure(cause)),
        }
    }

    fn failure(&self, cause: io::Error) -> Error {
        let kind = cause.kind();
        let cause = match cause.downcast::<Error>() {
            Ok(ours) => return ours.under(format!("cannot write {}", self.path.display())),
            Err(cause) => cause.to_string(),
        };
        // The name of the temporary file would only confuse.
        let cause = cause.split(" at path ").next().unwrap_or_default();
        let error = Error::new(ErrorKind::Output, format!("cannot write {}", self.path.display())).because(cause);
        match kind {
            io::ErrorKind::NotFound => error.help("create its folder first"),
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => {
                error.help("make room on the disk; any older file is untouched")
            }
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => {
                error.help("choose a folder that you can write to")
            }
            _ => error,
        }
    }
}

/// The number of the open file that a path such as `/dev/stdout` or `/dev/fd/3` stands for.
fn descriptor(path: &Path) -> Option<i32> {
    const MOST_LINKS: usize = 8;
    let descriptors = Path::new("/dev/fd").canonicalize().ok()?;
    let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let mut links = std::iter::successors(Some(path.to_owned()), follow).take(MOST_LINKS);
    let is_descriptor = |link: &PathBuf| {
        let folder = link.parent().and_then(|folder| folder.canonicalize().ok());
        folder.as_ref() == Some(&descriptors)
    };
    let entry = links.find(is_descriptor)?;
    let number = entry.file_name()?.to_str()?.parse().ok()?;
    entry.exists().then_some(number)
}

/// Opens a pipe or device. A file that the shell redirected to is written through the shell's own descriptor, and so
/// continues from that descriptor's position.
fn open_stream(path: &Path) -> io::Result<File> {
    #[cfg(unix)]
    if let Some(number) = descriptor(path) {
        // SAFETY: the descriptor was just seen to be open, and is only duplicated.
        return Ok(unsafe { std::os::fd::BorrowedFd::borrow_raw(number) }.try_clone_to_owned()?.into());
    }
    File::options().write(true).open(path)
}

/// Where a file is or would be, past any links.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    path.canonicalize().or_else(|_| Ok(folder.canonicalize()?.join(path.file_name().unwrap_or_default())))
}

/// Creates a hidden file in the same folder as `place`, with the permissions of any new file. It is deleted on drop.
///
/// Its name follows from the place's and it is kept locked, so the next writer finds and deletes one that a killed
/// process left. While another process has that name, or where there are no locks, the name is random.
fn beside(place: &Path) -> io::Result<NamedTempFile> {
    let folder = place.parent().unwrap_or(place);
    let name = place.file_name().unwrap_or_default();
    let prefix = format!(".gridfold-{:.16}", crate::util::text::digest(name.as_encoded_bytes()));
    let make = |random: usize| {
        let create = |path: &Path| File::options().read(true).write(true).create_new(true).open(path);
        tempfile::Builder::new().prefix(&prefix).rand_bytes(random).suffix(".part").make_in(folder, create)
    };
    let usual = folder.join(format!("{prefix}.part"));
    // Only the process that holds a file's lock may remove its name.
    let is_named = |file: &File| {
        let handles =
            file.try_clone().and_then(Handle::from_file).and_then(|own| Ok((own, Handle::from_path(&usual)?)));
        handles.is_ok_and(|(own, named)| own == named)
    };
    if usual.symlink_metadata().is_ok_and(|metadata| metadata.is_file())
        && let Ok(left) = File::options().write(true).open(&usual)
        && left.try_lock().is_ok()
        && is_named(&left)
    {
        // If the leftover stays, the draft just gets a random name.
        let _ = fs::remove_file(&usual);
    }
    if let Ok(mut draft) = make(0) {
        match draft.as_file().try_lock() {
            Ok(()) if is_named(draft.as_file()) => return Ok(draft),
            Err(fs::TryLockError::Error(_)) => {}
            // Another process took the draft for a leftover, and has the name now.
            _ => draft.disable_cleanup(true),
        }
    }
    make(6)
}

/// A draft's file, which is listed in [`DRAFTS`] while it lives.
struct Temporary {
    /// It comes first, so that the name is removed while the lock is held.
    path: TempPath,
    guard: Guard,
    _listing: Listing,
}

/// What keeps another process's draft of the same output from being published as this one.
enum Guard {
    /// The open file, which is locked.
    Lock(#[expect(dead_code, reason = "it is only held open")] File),
    /// The length and the time of a file that has been closed.
    Stamp(Option<(u64, SystemTime)>),
}

fn stamp(path: &Path) -> Option<(u64, SystemTime)> {
    let metadata = path.metadata().ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

struct Listing(PathBuf);

impl Temporary {
    /// Also returns a handle to write with.
    fn beside(place: &Path) -> io::Result<(File, Self)> {
        let mut drafts = drafts();
        let (file, path) = beside(place)?.into_parts();
        let writable = file.try_clone()?;
        drafts.insert(path.to_path_buf());
        Ok((writable, Self { _listing: Listing(path.to_path_buf()), guard: Guard::Lock(file), path }))
    }

    fn is_untouched(&self) -> bool {
        match self.guard {
            Guard::Lock(_) => true,
            Guard::Stamp(when_closed) => stamp(&self.path) == when_closed,
        }
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        drafts().remove(&self.0);
    }
}

pub(crate) struct Draft<'a> {
    target: Cow<'a, AtomicFile>,
    temporary: Option<Temporary>,
}

impl Draft<'_> {
    /// The same draft, which outlives its [`AtomicFile`].
    pub(crate) fn into_owned(self) -> Draft<'static> {
        Draft { target: Cow::Owned(self.target.into_owned()), temporary: self.temporary }
    }

    /// Closes the file, so that thousands of drafts can wait to be published together.
    pub(crate) fn closed(mut self) -> Self {
        if let Some(temporary) = &mut self.temporary {
            // Some file systems settle a file's time only when it is closed.
            temporary.guard = Guard::Stamp(None);
            temporary.guard = Guard::Stamp(stamp(&temporary.path));
        }
        self
    }

    pub(crate) fn publish(self) -> Result<()> {
        Self::publish_together(vec![self])
    }

    /// Renames all the drafts into place. A signal cannot end the process between one rename and the next.
    pub(crate) fn publish_together(all: Vec<Self>) -> Result<()> {
        let is_lost = |draft: &&Self| draft.temporary.as_ref().is_some_and(|temporary| !temporary.is_untouched());
        if let Some(lost) = all.iter().find(is_lost) {
            let cause = io::Error::other("another program is writing it too");
            return Err(lost.target.failure(cause).help("give each job outputs of its own"));
        }
        let on_disk = all.into_iter().filter_map(|draft| Some((draft.target, draft.temporary?)));
        // The listings take the lock when they are dropped, so they are declared before it.
        let (files, _listings): (Vec<_>, Vec<_>) =
            on_disk.map(|(target, Temporary { guard, path, _listing })| ((target, path, guard), _listing)).unzip();
        let _lock = drafts();
        for (target, path, _guard) in files {
            let place = target.place.as_ref().expect("a target with a draft on disk has a place");
            path.persist(place).map_err(|failed| target.failure(failed.error))?;
        }
        Ok(())
    }
}

pub(crate) type OutputFile = BufWriter<Outlet>;

/// A file, or else standard output.
pub(crate) struct Outlet {
    file: Option<File>,
    /// The full path of the file's folder. `None` for a stream.
    pub folder: Option<PathBuf>,
    pub cancel: Cancel,
}

/// Empties a file that is being written, so that it can be written anew.
pub(crate) fn start_again(sink: &mut OutputFile) -> io::Result<()> {
    sink.rewind()?;
    sink.get_ref().file.as_ref().map_or(Ok(()), |file| file.set_len(0))
}

impl Write for Outlet {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.cancel.check().map_err(io::Error::other)?;
        match &mut self.file {
            Some(file) => file.write(bytes),
            // The names of columns can hold anything, and a terminal would obey it.
            None if io::stdout().is_terminal() => {
                let harmless = bytes.iter().map(|&byte| if byte < b' ' && byte != b'\n' { b'?' } else { byte });
                io::stdout().write(&Vec::from_iter(harmless))
            }
            None => io::stdout().write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.as_mut().map_or_else(|| io::stdout().flush(), File::flush)
    }
}

impl Seek for Outlet {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.as_mut().ok_or(io::ErrorKind::NotSeekable)?.seek(to)
    }
}
