//! A TIFF file or its sidecar, which is local or behind a URL.
//!
//! The decoder asks one source for all its bytes. So the source of a remote file is lent each download while the blocks
//! in it are decoded, and answers from that.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tiff_reader::source::TiffSource;
use tiff_reader::{OpenOptions, TiffError, TiffFile};

use super::samples::not_understood;
use crate::storage::{Companion, Download, ReadAt};
use crate::util::error::{Error, Result};
use crate::util::{host, url};

pub(super) struct Tiff {
    /// It may hold secrets.
    pub path: PathBuf,
    pub decoder: TiffFile,
    /// `None` for a local file.
    pub remote: Option<Arc<RemoteSource>>,
}

impl Tiff {
    /// Reads the directories of a local file.
    pub(super) fn open(path: &Path) -> Result<Self> {
        let decoder = TiffFile::open_with_options(path, options()).map_err(|cause| match cause {
            TiffError::Io(cause, _) if !path.is_file() => Error::input(cause).help("check the name"),
            cause => not_understood(cause),
        })?;
        Ok(Self { path: path.into(), decoder, remote: None })
    }

    /// Reads the directories of the file that was opened at a URL.
    pub(super) fn at_url(url: &Path, file: Arc<dyn ReadAt>) -> Result<Self> {
        let source = Arc::new(RemoteSource { file, lent: Mutex::default() });
        let decoder = TiffFile::from_source_with_options(source.clone(), options()).map_err(not_understood)?;
        Ok(Self { path: url.into(), decoder, remote: Some(source) })
    }

    /// The `.msk` file beside it, if there is one. An error names that file.
    pub(super) fn mask_file(&self) -> Result<Option<Self>> {
        let path = sidecar(&self.path, "msk");
        let opened = match self.remote {
            Some(_) => {
                Companion::open(&path).and_then(|mask| mask.file().map(|file| Self::at_url(&path, file)).transpose())
            }
            None => path.is_file().then(|| Self::open(&path)).transpose(),
        };
        opened.map_err(|error| error.reading(&path))
    }
}

fn options() -> OpenOptions {
    // Each block is read once, and a file can be one strip.
    let decode_output_bytes = (host::available_memory() / 4) as usize;
    OpenOptions { block_cache_bytes: 0, decode_output_bytes, ..OpenOptions::default() }
}

/// The name of a file that GDAL keeps beside a raster: the raster's whole name, and this extension.
pub(super) fn sidecar(path: &Path, extension: &str) -> PathBuf {
    url::with_path(path, |path| {
        let mut name = path.as_os_str().to_owned();
        name.push(format!(".{extension}"));
        name.into()
    })
}

pub(super) struct RemoteSource {
    pub file: Arc<dyn ReadAt>,
    lent: Mutex<Vec<Arc<BlockBytes>>>,
}

/// The byte ranges of some blocks, and the download that has them.
pub(super) struct BlockBytes {
    pub ranges: Vec<Range<u64>>,
    pub download: Download,
}

/// The source answers from some blocks until this is dropped.
pub(super) struct Loan<'a> {
    source: &'a RemoteSource,
    blocks: Arc<BlockBytes>,
}

impl RemoteSource {
    pub(super) fn lend(&self, blocks: BlockBytes) -> Loan<'_> {
        let blocks = Arc::new(blocks);
        self.lock().push(blocks.clone());
        Loan { source: self, blocks }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Arc<BlockBytes>>> {
        self.lent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let holds = |own: &Range<u64>| own.start <= range.start && range.end <= own.end;
        let blocks = self.lock().iter().find(|blocks| blocks.ranges.iter().any(holds)).cloned();
        let file: &dyn ReadAt = blocks.as_ref().map_or(&*self.file, |blocks| &blocks.download);
        let mut bytes = vec![0; (range.end - range.start) as usize];
        file.read_exact_at(&mut bytes, range.start)?;
        Ok(bytes)
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.source.lock().retain(|blocks| !Arc::ptr_eq(blocks, &self.blocks));
    }
}

impl TiffSource for RemoteSource {
    fn len(&self) -> u64 {
        self.file.length()
    }

    fn read_exact_at(&self, offset: u64, length: usize) -> tiff_reader::error::Result<Vec<u8>> {
        let length = length as u64;
        let end = offset.checked_add(length).filter(|&end| end <= self.len());
        let end = end.ok_or(TiffError::OffsetOutOfBounds { offset, length, data_len: self.len() })?;
        self.read(offset..end).map_err(|cause| TiffError::Io(cause, "the URL".into()))
    }
}
