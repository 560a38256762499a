//! Ground models and lookups, from GeoTIFFs, saved states, grids and arrays; and the filter that finds ground.
//!
//! The engine does not know what ground is. To it, `height` is a derived column that looks up a raster.

mod blocks;
pub(crate) mod classify;
mod copy;
mod functions;
mod geotiff;
mod ground;
mod load;
mod lookup;
mod masked;
mod metadata;
mod raster_file;
mod remote;
mod samples;
mod tiff_file;
mod tin;
mod unpack;

pub use classify::GroundFilter;
pub(crate) use functions::BAND_FUNCTIONS;
pub use ground::Ground;
pub use lookup::Lookup;
