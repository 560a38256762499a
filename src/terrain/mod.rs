//! A ground model, and the heights of points above it.

mod blocks;
mod geotiff;
mod heights;
mod metadata;
mod raster;
mod samples;
mod unpack;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use heights::Heights;
use raster::Raster;

use crate::source::crs::CommonCrs;
use crate::source::points::Cloud;
use crate::util::error::Result;

/// A GeoTIFF, in memory, as the ground under points. See [`Job::ground`](crate::Job::ground).
///
/// Of several bands it is the one named `dtm`, `ground`, `terrain` or `dem`, or else the first.
/// It is interpolated between the four nearest cells' centres, from those of them that have a value.
#[derive(Clone)]
pub struct Ground {
    path: PathBuf,
    raster: Arc<Raster>,
}

impl Ground {
    /// Reads a north-up GeoTIFF that is uncompressed, or compressed with Deflate, LZW, PackBits, ZSTD or LERC.
    ///
    /// Cells are empty where nodata, an alpha band or a mask says so. The `.aux.xml` and `.msk` files beside it count too.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Ok(Self { path: path.into(), raster: geotiff::read(path).map_err(|error| error.reading(path))?.into() })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// What a user should know, in a job that reads `height` or does not.
    pub(crate) fn note(&self, is_read: bool) -> Option<String> {
        let path = self.path.display();
        match is_read {
            true => self.raster.chosen.as_ref().map(|band| format!("the ground is {band} of {path}")),
            false => Some(format!("{path} changes nothing, since the job does not use `height`")),
        }
    }

    /// The cloud with one more column.
    pub(crate) fn over<'a>(&'a self, cloud: &'a dyn Cloud) -> Result<Heights<'a>> {
        let mut common = CommonCrs::default();
        common.admit(self.path.display(), self.raster.crs.as_ref())?;
        common.admit("the cloud", cloud.stats().crs.as_ref()).map_err(|error| {
            error
                .under(format!("cannot use {} as the ground", self.path.display()))
                .help("reproject the raster; or, if they really are in one system, give the raster's with --crs")
        })?;
        Heights::new(cloud, &self.raster)
    }
}

impl std::fmt::Debug for Ground {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Ground").field(&self.path).finish()
    }
}
