//! Where points come from: arrays, iterators and files, with their coordinate reference systems.

pub(crate) mod crs;
pub(crate) mod formats;
pub(crate) mod points;
pub(crate) mod polygons;
pub(crate) mod raster;
