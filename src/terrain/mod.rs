//! Ground models and lookups, from GeoTIFFs, saved states, grids and arrays.
//!
//! The engine does not know what ground is. To it, `height` is a derived column that looks up a raster.

mod blocks;
mod copy;
mod geotiff;
mod ground;
mod load;
mod lookup;
mod metadata;
mod samples;
mod unpack;

pub use ground::Ground;
pub use lookup::Lookup;
