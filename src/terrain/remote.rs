//! Fetches patches of a GeoTIFF that lies behind a URL.
//!
//! The patches are covered with the pieces that a local file would be decoded in. The blocks of many pieces are in flight
//! while threads decode the first.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::blocks::Area;
use super::geotiff::GeoTiff;
use super::load::{Limit, Store};
use super::masked::{IsEmpty, MaskedBand};
use super::tiff_file::{BlockBytes, RemoteSource, Tiff};
use crate::source::raster::Values;
use crate::source::raster::patches::{PatchDirectory, Patches};
use crate::source::raster::remote::{Fetching, RemoteBand, RemoteRaster};
use crate::storage::{self, Download, Origin, ReadAt};
use crate::util::error::{Error, Result};
use crate::util::{host, text};

/// A saved state knows a band of up to this many cells by its values, as it knows a local one. It knows a larger band by
/// the version of its file, so that saving a small job does not download a nation.
const MOST_DIGESTED_CELLS: usize = 1 << 26;
/// The memory that such a digest is allowed.
const DIGEST_LIMIT: Limit = Limit { bytes: 32 << 20, bands: 1 };

pub(super) struct RemoteGeoTiff {
    file: GeoTiff,
    source: Arc<RemoteSource>,
    /// It is looked for when values are first wanted.
    mask_file: OnceLock<Option<Tiff>>,
    /// The limit that it was opened within. With none, each job's own counts.
    limit: Option<Limit>,
    is_empty: IsEmpty,
    /// The patches of the latest fetch, by their bands. The next job may need no others.
    latest: Mutex<BTreeMap<usize, Arc<Patches>>>,
}

impl RemoteGeoTiff {
    pub(super) fn new(file: GeoTiff, source: Arc<RemoteSource>, limit: Option<Limit>, is_empty: IsEmpty) -> Self {
        Self { file, source, mask_file: OnceLock::new(), limit, is_empty, latest: Mutex::default() }
    }

    pub(super) fn band(self: &Arc<Self>, number: usize) -> Values {
        Values::Remote(RemoteBand { raster: self.clone(), number, patches: None })
    }

    fn mask_file(&self) -> Result<Option<&Tiff>> {
        if let Some(found) = self.mask_file.get() {
            return Ok(found.as_ref());
        }
        let found = self.file.tiff.mask_file()?;
        Ok(self.mask_file.get_or_init(|| found).as_ref())
    }

    /// An error names the file.
    fn load(
        &self,
        bands: &[usize],
        directory: PatchDirectory,
        limit: Option<Limit>,
        fetching: Fetching<'_>,
    ) -> Result<Vec<Arc<Patches>>> {
        let load = || {
            let new_store = |_| {
                let mut store = Store::new(directory.stored_words(), limit)?;
                store.write(0, &directory.words()).map(|()| store)
            };
            let mut stores = bands.iter().map(new_store).collect::<Result<Vec<_>>>()?;
            if !fetching.is_dry_run {
                self.fill(&mut stores, bands, &directory, fetching)?;
            }
            stores.into_iter().map(Store::finish).collect::<Result<Vec<_>>>()
        };
        let loaded = storage::heeding(fetching.cancel, load);
        fetching.cancel.check()?;
        let loaded = loaded.map_err(|error| error.reading(&self.file.tiff.path))?;
        let directory = Arc::new(directory);
        Ok(loaded.into_iter().map(|stored| Patches { directory: directory.clone(), stored }.into()).collect())
    }

    /// Writes the patches of each band to its store.
    fn fill(
        &self,
        stores: &mut [Store],
        bands: &[usize],
        directory: &PatchDirectory,
        fetching: Fetching<'_>,
    ) -> Result<()> {
        let mask_file = self.mask_file()?;
        let masked = |&number: &usize| MaskedBand::new(&self.file, mask_file, number, self.is_empty);
        let bands = bands.iter().map(masked).collect::<Result<Vec<_>>>()?;
        let pieces = bands[0].pieces();
        let areas = pieces.covering(directory.held_cells().map(|[columns, rows]| Area { rows, columns }));

        let mask_source = mask_file.and_then(|file| file.remote.as_deref());
        let room = storage::download_room(fetching.limit) / if mask_source.is_some() { 2 } else { 1 };
        let in_flight = |source: &RemoteSource, ranges: &dyn Fn(&MaskedBand<'_>, &Area) -> Vec<Range<u64>>| {
            let of_area = |area| Vec::from_iter(bands.iter().flat_map(|band| ranges(band, area)));
            let blocks = downloads(&source.file, areas.iter().map(of_area).collect());
            storage::read_ahead(blocks.into_iter(), |blocks| Some(blocks.download.clone()), room, fetching.cancel)
        };
        let mut beside = mask_source.map(|source| in_flight(source, &|band, area| band.ranges_beside(area)));
        let own = in_flight(&self.source, &|band, area| band.ranges(area));
        let items = areas.iter().zip(own).map(move |(area, own)| (area, own, beside.as_mut().and_then(Iterator::next)));

        let decode = |(area, own, beside), (): &mut ()| {
            let _loans = (self.source.lend(own), mask_source.zip(beside).map(|(source, blocks)| source.lend(blocks)));
            let read = || bands.iter().map(|band| band.read(area)).collect::<Result<Vec<_>>>();
            let values = fetching.cancel.check().and_then(|()| storage::heeding(fetching.cancel, read));
            Ok((area, values.map_err(io::Error::other)?))
        };
        let keep = |(area, values): (&Area, Vec<Vec<f64>>)| {
            let mut bands = stores.iter_mut().zip(values);
            bands.try_for_each(|(store, values)| write_area(store, directory, area, &values)).map_err(io::Error::other)
        };
        let threads = fetching.limit.map_or(usize::MAX, |_| pieces.threads_under_a_limit() / bands.len());
        host::in_order(items, threads.clamp(1, fetching.threads), decode, keep)
            .map_err(|cause| storage::fault_in(&cause).unwrap_or_else(|| Error::input(cause).of_machine()))
    }
}

/// A download for each list of ranges. A file that had to be fetched whole needs none.
fn downloads(file: &Arc<dyn ReadAt>, mut lists: Vec<Vec<Range<u64>>>) -> Vec<BlockBytes> {
    if !file.is_remote() {
        return lists.iter().map(|_| BlockBytes { ranges: Vec::new(), download: Download::default() }).collect();
    }
    // Bands may share their blocks.
    for ranges in &mut lists {
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup();
    }
    let downloads = Download::for_each(file, lists.clone());
    lists.into_iter().zip(downloads).map(|(ranges, download)| BlockBytes { ranges, download }).collect()
}

/// Writes those of an area's values that are in the directory's patches.
fn write_area(store: &mut Store, directory: &PatchDirectory, area: &Area, values: &[f64]) -> Result<()> {
    for (row, values) in area.rows.clone().zip(values.chunks(area.columns.len())) {
        for (word, columns) in directory.runs(row, area.columns.clone()) {
            store.write(word, &values[columns.start - area.columns.start..][..columns.len()])?;
        }
    }
    Ok(())
}

impl RemoteRaster for RemoteGeoTiff {
    fn fetch(&self, bands: &[usize], directory: PatchDirectory, fetching: Fetching<'_>) -> Result<Vec<Arc<Patches>>> {
        let latest = || self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier = |band| latest().get(band).filter(|patches| patches.directory.serves(&directory)).cloned();
        if let Some(patches) = bands.iter().map(earlier).collect() {
            return Ok(patches);
        }
        let limit = self.limit.or(fetching.limit.map(|bytes| Limit { bytes, bands: bands.len() }));
        if fetching.is_dry_run {
            return self.load(bands, directory, limit, fetching);
        }
        latest().clear();
        let patches = self.load(bands, directory, limit, fetching)?;
        *latest() = bands.iter().copied().zip(patches.iter().cloned()).collect();
        Ok(patches)
    }

    fn digest(&self, band: usize) -> Result<String> {
        let [width, height] = self.file.shape;
        if width * height > MOST_DIGESTED_CELLS {
            let (length, version) = self.length_and_version();
            return Ok(text::digest(format!("band {band} of {length} bytes at version {version}").as_bytes()));
        }
        let all = PatchDirectory::new([width, height], [0..width, 0..height], |_| true);
        let cancel = storage::heeded().unwrap_or_default();
        let fetching =
            Fetching { limit: Some(DIGEST_LIMIT.bytes), threads: host::cores(), cancel: &cancel, is_dry_run: false };
        let patches = self.load(&[band], all, Some(DIGEST_LIMIT), fetching)?.remove(0);
        let bytes_of = |row: usize| {
            let runs = patches.directory.runs(row, 0..width);
            let words = runs.flat_map(|(first, columns)| first..first + columns.len());
            Vec::from_iter(words.flat_map(|word| patches.stored.at(word).to_ne_bytes()))
        };
        Ok(text::digest_of_runs((0..height).map(bytes_of)))
    }

    fn notes(&self) -> Vec<&'static str> {
        let mut notes = Vec::new();
        if self.source.file.origin().is_some_and(|origin| origin.ignores_ranges) {
            notes.push(Origin::FETCHED_WHOLE);
        }
        if self.file.metadata.is_sidecar_withheld {
            notes.push(
                "has a signed URL that gives no access to an .aux.xml or .msk file beside it; if it has one, its nodata, \
                 scale or mask may be wrong, so download them together",
            );
        }
        notes
    }

    fn length_and_version(&self) -> (u64, &str) {
        let file = &self.source.file;
        (file.length(), file.origin().map_or("", |origin| &origin.version))
    }
}
