//! The CRS in a Parquet file's metadata: under gridfold's own `crs` key, in GeoParquet's `geo`, or in a geometry's type.

use parquet::basic::LogicalType;
use parquet::file::metadata::ParquetMetaData;
use serde_json::Value;

use super::geometry::{Geometry, metadata_value};
use crate::source::crs::Crs;
use crate::source::formats::{Field, names};

/// The west, south, east and north edges of an area.
type Area = [f64; 4];

const WHOLE_EARTH: Area = [-180.0, -90.0, 360.0, 90.0];

/// `is_read` says that `x` and `y` are the geometry's own.
pub(super) fn of(
    metadata: &ParquetMetaData,
    geometry: Option<&Geometry>,
    is_read: bool,
    fields: &[Field],
) -> Option<Crs> {
    if let Some(text) = metadata_value(metadata, "crs") {
        return Crs::from_text(text);
    }
    let Geometry { described, wkb, .. } = geometry?;
    let leaf = wkb.map(|index| metadata.file_metadata().schema_descr().column(index));
    let in_type = match leaf.as_ref().and_then(|leaf| leaf.logical_type_ref()) {
        Some(LogicalType::Geometry(own)) => own.crs.as_deref(),
        Some(LogicalType::Geography(own)) => own.crs.as_deref(),
        _ if described.is_null() => return None,
        _ => None,
    };
    let stated = stated_area(geometry?);
    // The CRS is the geometry's. Columns of x and y beside it may be left from before it was reprojected.
    let must_overlap = stated.filter(|_| !is_read);
    // A null says that the CRS is not known. The default is longitude and latitude, which some writers leave unchecked.
    let (crs, must_overlap) = match (described.get("crs"), in_type.filter(|text| !text.is_empty())) {
        (Some(Value::String(text)), _) => (Crs::from_text(text)?, must_overlap),
        (Some(projjson), _) => (Crs::from_projjson(projjson)?, must_overlap),
        (None, Some(text)) => (of_type(metadata, text)?, must_overlap),
        (None, None) => (Crs::from_text("OGC:CRS84")?, Some(WHOLE_EARTH)),
    };
    let points = area_of(fields).or(stated.filter(|_| is_read));
    let lies_elsewhere = must_overlap.zip(points).is_some_and(|(area, points)| !overlap(area, points));
    (!lies_elsewhere).then_some(crs)
}

/// The CRS of Parquet's own geometry types: a code, one of the file's keys, or the definition itself.
fn of_type(metadata: &ParquetMetaData, text: &str) -> Option<Crs> {
    match text.split_once(':') {
        Some(("srid", "0")) => None,
        Some(("srid", code)) => Crs::from_text(&format!("EPSG:{code}")),
        Some(("projjson", key)) => Crs::from_text(metadata_value(metadata, key)?),
        _ => Crs::from_text(text),
    }
}

fn stated_area(geometry: &Geometry) -> Option<Area> {
    let [west, east] = geometry.claimed_range(0)?;
    let [south, north] = geometry.claimed_range(1)?;
    Some([west, south, east, north])
}

fn area_of(fields: &[Field]) -> Option<Area> {
    let [west, east] = fields[names::coordinate(fields, 0)?].range?;
    let [south, north] = fields[names::coordinate(fields, 1)?].range?;
    Some([west, south, east, north])
}

/// Whether two areas overlap, allowing for a box that was rounded to `f32`.
fn overlap(a: Area, b: Area) -> bool {
    let reaches = |low: f64, high: f64| low <= high + 1e-6 * high.abs();
    reaches(a[0], b[2]) && reaches(b[0], a[2]) && reaches(a[1], b[3]) && reaches(b[1], a[3])
}
