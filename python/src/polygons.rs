//! The polygons of `clip` and `zones`.

use std::path::PathBuf;

use gridfold::Polygons;
use pyo3::prelude::*;

use crate::background::{here, open};
use crate::error::Outcome;

#[derive(FromPyObject)]
enum PolygonSpec {
    Path(PathBuf),
    /// `gridfold._polygons.GeoJson`.
    GeoJson {
        text: String,
    },
}

/// Reads the polygons that a job's spec has under `key`, if it has any.
pub fn read(spec: &Bound<'_, PyAny>, key: &str) -> Outcome<Option<Polygons>> {
    let Some(given) = spec.get_item(key)?.extract::<Option<PolygonSpec>>()? else { return Ok(None) };
    let polygons = match &given {
        PolygonSpec::Path(path) => open(spec.py(), path, Polygons::open)?,
        PolygonSpec::GeoJson { text } => here(spec.py(), || Polygons::from_geojson(text))?,
    };
    let is_part: bool = spec.get_item("is_part")?.extract()?;
    Ok(Some(if is_part { polygons.for_a_part() } else { polygons }))
}
