//! A ground model, and the heights of points above it.
//!
//! The engine does not know what ground is. To it, `height` is a derived column that looks up a raster.

mod blocks;
mod geotiff;
mod load;
mod metadata;
mod samples;
mod unpack;

use std::path::Path;
use std::sync::Arc;

use crate::program::expr::Term;
use crate::program::kernel::{DerivedColumn, Operand};
use crate::source::raster::Raster;
use crate::util::error::Result;

/// A GeoTIFF as the ground under points. See [`Job::ground`](crate::Job::ground).
///
/// Of several bands it is the one named `dtm`, `ground`, `terrain` or `dem`, or else the first.
/// It is interpolated between the four nearest cells' centres, from those of them that have a value.
#[derive(Clone)]
pub struct Ground {
    raster: Arc<Raster>,
}

impl Ground {
    /// Reads a north-up GeoTIFF that is uncompressed, or compressed with Deflate, LZW, PackBits, ZSTD or LERC.
    ///
    /// Cells are empty where nodata, an alpha band or a mask says so. The `.aux.xml` and `.msk` files beside it count too.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::read(path.as_ref(), None)
    }

    /// Like [`open`](Self::open), for jobs on the CPU whose [limit](crate::Session::memory) is `memory` bytes.
    ///
    /// A raster takes 8 bytes a cell. Up to a quarter of the limit it is held in memory, and plans count it.
    /// A larger raster waits in a temporary file, which is slower for points in no order.
    pub fn open_within(path: impl AsRef<Path>, memory: u64) -> Result<Self> {
        Self::read(path.as_ref(), Some(memory))
    }

    pub(crate) fn read(path: &Path, limit: Option<u64>) -> Result<Self> {
        let raster = geotiff::read(path, limit).map_err(|error| error.reading(path))?;
        Ok(Self { raster: raster.into() })
    }

    /// The column `height`: a point's `z` less the ground's there.
    pub(crate) fn height_column(&self) -> DerivedColumn {
        let z = Term::Leaf(Operand::Column("z"));
        let ground = Term::Leaf(Operand::Interpolated(self.raster.clone()));
        DerivedColumn { name: "height", definition: Term::apply("-", [z, ground]) }
    }
}

impl std::fmt::Debug for Ground {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Ground").field(&self.raster).finish()
    }
}
