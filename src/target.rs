//! A place to write. A file is written beside its place and then renamed, so it appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use same_file::Handle;
use tempfile::NamedTempFile;

use crate::cancel::Cancel;
use crate::error::{Error, ErrorKind, Result};

pub(crate) struct Target {
    /// As the user gave it.
    pub path: PathBuf,
    /// Where the file goes, past any links. `None` for standard output, a pipe or a device, which are written directly.
    place: Option<PathBuf>,
    durable: bool,
}

impl Target {
    /// Fails now if the file could not be written later.
    pub(crate) fn new(path: &Path) -> Result<Self> {
        let mut target = Self { path: path.into(), place: None, durable: false };
        let existing = path.metadata().ok();
        if path == Path::new("-") || existing.as_ref().is_some_and(|facts| !facts.is_file() && !facts.is_dir()) {
            return Ok(target);
        }
        if existing.as_ref().is_some_and(|facts| facts.is_dir() || facts.permissions().readonly()) {
            let cause = if path.is_dir() { "it is a folder" } else { "it is read-only" };
            return Err(target.failure(io::Error::other(cause)).help("choose another name"));
        }
        let place = resolve(path).and_then(|place| beside(&place).map(|_| place));
        target.place = Some(place.map_err(|cause| target.failure(cause))?);
        Ok(target)
    }

    /// The file will be on the disk before it has its name, even where it replaces none.
    pub(crate) fn durable(self) -> Self {
        Self { durable: true, ..self }
    }

    /// In lower case.
    pub(crate) fn extension(&self) -> String {
        if self.path == Path::new("-") {
            "csv".into()
        } else {
            self.path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
        }
    }

    pub(crate) fn is_stream(&self) -> bool {
        self.place.is_none()
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.path == other.path || self.place.is_some() && self.place == other.place
    }

    pub(crate) fn spare(&self, input: &Path) -> Result<()> {
        let replaces = |place: &PathBuf| match input.exists() {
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
    pub(crate) fn draft(&self, cancel: &Cancel, write: impl FnOnce(&mut Sink) -> io::Result<()>) -> Result<Draft<'_>> {
        let attempt = || {
            let (file, temporary) = match &self.place {
                Some(place) => beside(place).and_then(|draft| Ok((Some(draft.as_file().try_clone()?), Some(draft))))?,
                None if self.path == Path::new("-") => (None, None),
                None => (Some(File::options().write(true).open(&self.path)?), None),
            };
            let mut sink = BufWriter::with_capacity(1 << 16, Outlet { file, cancel: cancel.clone() });
            write(&mut sink)?;
            sink.flush()?;
            // An older file must not give way to one that a power cut could leave empty.
            let older = self.place.as_ref().and_then(|place| place.metadata().ok());
            if let Some(file) = sink.get_ref().file.as_ref().filter(|_| older.is_some() || self.durable) {
                older.into_iter().try_for_each(|older| file.set_permissions(older.permissions()))?;
                file.sync_data()?;
            }
            Ok(temporary)
        };
        let written: io::Result<_> = attempt();
        cancel.check()?;
        match written {
            Ok(temporary) => Ok(Draft { target: self, temporary }),
            // The reader has all that it wants.
            Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(Draft { target: self, temporary: None }),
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

/// Where a file is or would be, past any links.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    path.canonicalize().or_else(|_| Ok(folder.canonicalize()?.join(path.file_name().unwrap_or_default())))
}

/// A hidden file in the same folder, with the permissions of any new file. It is deleted when dropped.
///
/// Its name follows from the place's and it is kept locked, so the next writer finds and deletes one that a killed
/// process left. While another process has that name, or where there are no locks, the name is random.
fn beside(place: &Path) -> io::Result<NamedTempFile> {
    let (folder, name) = (place.parent().unwrap_or(place), place.file_name().unwrap_or_default());
    let prefix = format!(".gridfold-{:.16}", crate::text::digest(name.as_encoded_bytes()));
    let make = |random: usize| {
        let create = |path: &Path| File::options().read(true).write(true).create_new(true).open(path);
        tempfile::Builder::new().prefix(&prefix).rand_bytes(random).suffix(".part").make_in(folder, create)
    };
    let usual = folder.join(format!("{prefix}.part"));
    // Only the holder of a file's lock may take its name from it.
    let is_named = |file: &File| {
        let handles =
            file.try_clone().and_then(Handle::from_file).and_then(|own| Ok((own, Handle::from_path(&usual)?)));
        handles.is_ok_and(|(own, named)| own == named)
    };
    if usual.symlink_metadata().is_ok_and(|facts| facts.is_file())
        && let Ok(left) = File::options().write(true).open(&usual)
        && left.try_lock().is_ok()
        && is_named(&left)
    {
        // If it stays, it is only in the way.
        let _ = fs::remove_file(&usual);
    }
    if let Ok(mut draft) = make(0) {
        match draft.as_file().try_lock() {
            Ok(()) if is_named(draft.as_file()) => return Ok(draft),
            Err(fs::TryLockError::Error(_)) => {}
            // Another process took it for a leftover, and has the name now.
            _ => draft.disable_cleanup(true),
        }
    }
    make(6)
}

pub(crate) struct Draft<'a> {
    target: &'a Target,
    temporary: Option<NamedTempFile>,
}

impl Draft<'_> {
    pub(crate) fn publish(self) -> Result<()> {
        match self.temporary.zip(self.target.place.as_ref()) {
            Some((temporary, place)) => {
                temporary.persist(place).map(drop).map_err(|failed| self.target.failure(failed.error))
            }
            None => Ok(()),
        }
    }
}

pub(crate) type Sink = BufWriter<Outlet>;

/// A file, or else standard output.
pub(crate) struct Outlet {
    file: Option<File>,
    cancel: Cancel,
}

impl Write for Outlet {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.cancel.check().map_err(io::Error::other)?;
        self.file.as_mut().map_or_else(|| io::stdout().write(bytes), |file| file.write(bytes))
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
