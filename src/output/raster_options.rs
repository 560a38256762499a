//! The options of [`Outputs`] that are about GeoTIFFs alone.

use super::Outputs;
use super::compression::Compression;
use super::geotiff::{self, Nodata};
use crate::util::error::{Error, Result};

impl Outputs {
    /// Whether GeoTIFFs are cloud-optimised: they have overviews, and a reader can fetch any part in a few requests.
    ///
    /// ```no_run
    /// # use gridfold::{Compression, Outputs};
    /// let outputs = Outputs::new(["chm.tif"])?.cog(true).nodata(Some(-9999.0)).compress(Compression::Zstd);
    /// # Ok::<(), gridfold::Error>(())
    /// ```
    #[must_use]
    pub fn cog(mut self, is_cog: bool) -> Self {
        self.layout.is_cog = is_cog;
        self
    }

    /// The value of empty cells in GeoTIFFs. A cell with points that has this value is an error.
    ///
    /// With `None` a file states no nodata, and its empty cells are NaN, or zero in an integer type.
    #[must_use]
    pub fn nodata(mut self, value: Option<f64>) -> Self {
        self.layout.nodata = value.map_or(Nodata::None, Nodata::Value);
        self
    }

    /// How the tiles of GeoTIFFs are compressed.
    #[must_use]
    pub fn compress(mut self, compression: Compression) -> Self {
        self.layout.compression = compression;
        self
    }

    /// Writes a GeoTIFF for each square of this size that has a value. The size is in the unit of the coordinates.
    ///
    /// In a path, `{x}` and `{y}` stand for a square's low corner, and folders are made. A `.vrt` is their mosaic.
    ///
    /// ```no_run
    /// # use gridfold::Outputs;
    /// let outputs = Outputs::new(["out/{x}_{y}.tif", "all.vrt"])?.split(1000.0);
    /// # Ok::<(), gridfold::Error>(())
    /// ```
    #[must_use]
    pub fn split(mut self, size: f64) -> Self {
        self.split.size = Some(size);
        self
    }

    /// Fails if the options about GeoTIFFs contradict each other, or would have no effect on any result.
    pub(super) fn accept_raster_options(&self, axes: usize) -> Result<()> {
        self.accept_split(axes)?;
        let given = [
            ("--cog", self.layout.is_cog),
            ("--nodata", self.layout.nodata != Nodata::Usual),
            ("--compress", self.layout.compression != Compression::default()),
        ];
        let has_geotiff = self.split.size.is_some()
            || self.results().any(|target| geotiff::EXTENSIONS.contains(&target.extension().as_str()));
        match (given.iter().find(|(_, is_given)| *is_given), self.results().next()) {
            (Some((option, _)), Some(target)) if !has_geotiff => {
                Err(Error::usage(format!("{option} is for GeoTIFFs, and {} is not one", target.path.display()))
                    .help("write a .tif, or leave the option out"))
            }
            _ => self.layout.check(),
        }
    }
}
