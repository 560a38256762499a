//! Temporary files for what cannot be read by position: pipes, gzipped binary files, and URLs that are fetched whole.
//!
//! They have no names, so each must stay open. A process can hold few files open, so inputs share them, end to end.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::sync::{Arc, Mutex, PoisonError};

use super::LocalFile;
use crate::util::error::{Error, ErrorKind};
use crate::util::host::WriterAt;

/// A pool of temporary files. There are never more files than threads that copy at one time.
#[derive(Default)]
pub(crate) struct Spools {
    /// The files that no thread is adding to.
    idle: Mutex<Vec<Arc<File>>>,
}

impl Spools {
    /// Copies all of `content`. A failure to read it is passed on as it is.
    pub(crate) fn add(&self, content: impl Read) -> io::Result<LocalFile> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let reused = idle().pop();
        let file = match reused {
            Some(file) => file,
            None => Arc::new(tempfile::tempfile().map_err(cannot_spool)?),
        };
        let start = (&*file).seek(io::SeekFrom::End(0)).map_err(cannot_spool)?;
        let copied =
            io::copy(&mut io::BufReader::with_capacity(1 << 16, content), &mut WriterAt { file: &file, at: start });
        idle().push(file.clone());
        match copied {
            Ok(length) => Ok(LocalFile::new(file, start..start + length)),
            Err(cause) if cause.raw_os_error().is_none() => Err(cause),
            Err(cause) => Err(cannot_spool(cause)),
        }
    }
}

/// This failure is not the input's fault, so the input must not be skipped as bad.
fn cannot_spool(cause: io::Error) -> io::Error {
    let error =
        Error::new(ErrorKind::Output, format!("cannot spool it in {}: {cause}", std::env::temp_dir().display()));
    io::Error::other(error.help("set TMPDIR to a folder with room"))
}
