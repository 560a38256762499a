//! Opens a file or a URL that is named as a ground or a lookup, and tells a GeoTIFF from a saved state.

use std::io::Read;
use std::path::Path;

use super::geotiff::GeoTiff;
use super::tiff_file::Tiff;
use crate::grid::saved;
use crate::storage;
use crate::util::error::{Error, Result};

/// A saved state is known by this many of its first bytes.
const HEAD_BYTES: usize = 12;

/// `None` if the file is named as a saved state, or begins as one. An error names it.
pub(super) fn open_geotiff(path: &Path) -> Result<Option<GeoTiff>> {
    if storage::shown(path).extension().is_some_and(|extension| extension.eq_ignore_ascii_case(saved::EXTENSION)) {
        return Ok(None);
    }
    let tiff = if storage::is_url(path) { tiff_at_url(path) } else { local_tiff(path) };
    tiff.and_then(|tiff| tiff.map(GeoTiff::new).transpose()).map_err(|error| error.reading(path))
}

fn local_tiff(path: &Path) -> Result<Option<Tiff>> {
    let mut head = [0; HEAD_BYTES];
    let has_head = path.is_file() && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut head)).is_ok();
    if has_head && saved::is_state(&head) { Ok(None) } else { Tiff::open(path).map(Some) }
}

fn tiff_at_url(url: &Path) -> Result<Option<Tiff>> {
    let file = storage::open(url)?;
    let mut head = [0; HEAD_BYTES];
    file.read_at(&mut head, 0).map_err(|cause| storage::fault_in(&cause).unwrap_or_else(|| Error::input(cause)))?;
    if saved::is_state(&head) { Ok(None) } else { Tiff::at_url(url, file).map(Some) }
}
