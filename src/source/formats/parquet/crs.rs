//! The CRS in a Parquet file's metadata: under gridfold's own `crs` key, or in GeoParquet's `geo`.

use parquet::file::metadata::ParquetMetaData;
use serde_json::Value;

use crate::source::crs::Crs;
use crate::source::formats::{Field, names};

/// The west, south, east and north edges of an area.
type Area = [f64; 4];

const WHOLE_EARTH: Area = [-180.0, -90.0, 360.0, 90.0];

pub(super) fn of(metadata: &ParquetMetaData, fields: &[Field]) -> Option<Crs> {
    let pairs = metadata.file_metadata().key_value_metadata()?;
    let value = |key| pairs.iter().find(|pair| pair.key == key)?.value.as_deref();
    if let Some(text) = value("crs") {
        return Crs::from_text(text);
    }
    let geo: Value = serde_json::from_str(value("geo")?).ok()?;
    let geometry = &geo["columns"][geo["primary_column"].as_str()?];
    // GeoParquet's default is longitude and latitude. A null says that the CRS is not known.
    let (crs, area) = match geometry.get("crs") {
        Some(stated) => (Crs::from_projjson(stated)?, stated_area(geometry)),
        None => (Crs::from_text("OGC:CRS84")?, Some(WHOLE_EARTH)),
    };
    // The CRS is the geometry's. Columns of x and y beside it may be left from before it was reprojected.
    let lies_elsewhere = area.zip(area_of(fields)).is_some_and(|(geometry, columns)| !overlap(geometry, columns));
    (!lies_elsewhere).then_some(crs)
}

fn stated_area(geometry: &Value) -> Option<Area> {
    let edges: Vec<f64> = geometry["bbox"].as_array()?.iter().filter_map(Value::as_f64).collect();
    match edges[..] {
        [west, south, east, north] | [west, south, _, east, north, _] if west <= east => {
            Some([west, south, east, north])
        }
        _ => None,
    }
}

fn area_of(fields: &[Field]) -> Option<Area> {
    let [west, east] = names::coordinate(fields, 0)?.range?;
    let [south, north] = names::coordinate(fields, 1)?.range?;
    Some([west, south, east, north])
}

/// Whether two areas overlap, allowing for a box that was rounded to `f32`.
fn overlap(a: Area, b: Area) -> bool {
    let reaches = |low: f64, high: f64| low <= high + 1e-6 * high.abs();
    reaches(a[0], b[2]) && reaches(b[0], a[2]) && reaches(a[1], b[3]) && reaches(b[1], a[3])
}
