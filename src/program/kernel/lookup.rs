//! A grid whose bands are columns: each point gets the values of the cell that holds it.
//!
//! A band that is stored in tiles is interpolated instead.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use crate::geometry::{Axis, Geometry};
use crate::source::crs::Crs;
use crate::source::raster::{Raster, Values};
use crate::util::error::Result;
use crate::util::text;

/// What a lookup is to a job, as messages and plans call it.
pub(super) const ROLE: &str = "a lookup";

/// Gives the values of the band with this number.
pub(crate) type BandReader = dyn Fn(usize) -> Result<Arc<Values>> + Send + Sync;

pub(crate) struct LookupGrid {
    /// What messages call it.
    pub name: String,
    /// `None` unless it is from a local file.
    pub path: Option<PathBuf>,
    pub crs: Option<Crs>,
    pub geometry: Geometry,
    /// For each axis, whether the values run from its high end to its low end.
    pub is_reversed: [bool; 3],
    pub bands: Vec<LookupBand>,
    pub read: Box<BandReader>,
}

/// A band is read when a job first uses it, and is then kept.
pub(crate) struct LookupBand {
    pub name: String,
    values: Mutex<Option<Arc<Values>>>,
    digest: OnceLock<String>,
}

impl LookupBand {
    /// `number` counts from 0, and names a band that has no name.
    pub(crate) fn new(number: usize, name: &str) -> Self {
        let name = if name.is_empty() { format!("band_{}", number + 1) } else { name.into() };
        Self { name, values: Mutex::new(None), digest: OnceLock::new() }
    }
}

impl LookupGrid {
    /// One band. A grid with three axes has its layers one after another.
    pub(crate) fn raster(&self, band: usize) -> Result<Raster> {
        let axes = self.geometry.axes();
        let start = |at: usize| {
            let Some(axis) = axes.get(at) else { return (0.0, 1.0) };
            if self.is_reversed[at] { (axis.edge(axis.cells()), -axis.cell()) } else { (axis.edge(0), axis.cell()) }
        };
        let (west, across) = start(0);
        let (north, up) = start(1);
        Ok(Raster {
            name: self.name.clone(),
            path: self.path.clone(),
            role: ROLE,
            crs: self.crs.clone(),
            chosen: None,
            width: axes[0].cells(),
            height: axes.get(1).map_or(1, |axis| axis.cells()),
            corner: [west, north],
            cell: [across, -up],
            values: self.values(band)?,
        })
    }

    /// What saved states know a band by: its cells and its values.
    pub(crate) fn digest(&self, band: usize) -> Result<String> {
        let kept = &self.bands[band].digest;
        if let Some(digest) = kept.get() {
            return Ok(digest.clone());
        }
        let cells = Vec::from_iter(self.geometry.axes().iter().map(Axis::spell)).join("; ");
        let whole = format!("{cells} {:?} {}", self.is_reversed, self.values(band)?.digest()?);
        Ok(kept.get_or_init(|| text::digest(whole.as_bytes())).clone())
    }

    /// Whether a band's values are behind a URL.
    pub(crate) fn is_remote(&self, band: usize) -> Result<bool> {
        Ok(self.values(band)?.remote().is_some())
    }

    fn values(&self, band: usize) -> Result<Arc<Values>> {
        let mut kept = self.bands[band].values.lock().unwrap_or_else(PoisonError::into_inner);
        match &*kept {
            Some(values) => Ok(values.clone()),
            None => Ok(kept.insert((self.read)(band)?).clone()),
        }
    }
}

impl std::fmt::Debug for LookupGrid {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.name.fmt(f)
    }
}
