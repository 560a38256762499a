//! A band of a raster that lies behind a URL. Opening it reads no values. Each job fetches the patches that it needs.

use std::sync::Arc;

use super::patches::{PatchDirectory, Patches};
use crate::util::cancel::Cancel;
use crate::util::error::{Error, Result};

/// A file whose bands can be read a few patches at a time.
pub(crate) trait RemoteRaster: Send + Sync {
    /// The patches of each of these bands. Bands that the file stores together are fetched once.
    fn fetch(&self, bands: &[usize], directory: PatchDirectory, fetching: Fetching<'_>) -> Result<Vec<Arc<Patches>>>;

    /// What saved states know a band's values by.
    fn digest(&self, band: usize) -> Result<String>;

    /// What a user should know of how it was read, as clauses that follow its name.
    fn notes(&self) -> Vec<&'static str>;

    /// What a checkpoint knows the file by.
    fn length_and_version(&self) -> (u64, &str);
}

/// What a job allows a fetch.
#[derive(Clone, Copy)]
pub(crate) struct Fetching<'a> {
    /// This raster's share of the job's limit on the host's memory.
    pub limit: Option<u64>,
    pub threads: usize,
    pub cancel: &'a Cancel,
    /// Whether the job is only being planned, so that its patches need their size and no values.
    pub is_dry_run: bool,
}

#[derive(Clone)]
pub(crate) struct RemoteBand {
    pub raster: Arc<dyn RemoteRaster>,
    pub number: usize,
    /// `None` until a job has fetched them, for its own copy of the band.
    pub patches: Option<Arc<Patches>>,
}

impl RemoteBand {
    pub(super) fn patches(&self) -> &Patches {
        self.patches.as_ref().expect("a job fetches its rasters before it plans a pass")
    }
}

/// The error of a pass in which a point looked up a patch where none was expected.
pub(crate) fn unfetched() -> Error {
    Error::input("a point lies in a part of a remote raster that was not fetched")
        .because("the points changed between two reads of them")
        .help("wait until the inputs are written")
        .of_stray_point()
}
