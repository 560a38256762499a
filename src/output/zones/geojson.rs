//! Zones as GeoJSON, with a feature on each line. The coordinates stay in their own system, which `crs` names as in GDAL.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::ZoneTable;
use crate::output::OutputFile;
use crate::source::polygons::Shape;

#[derive(Serialize)]
#[serde(tag = "type")]
struct Feature<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a Value>,
    properties: Properties<'a>,
    geometry: Option<Geometry<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", content = "coordinates")]
enum Geometry<'a> {
    Polygon(&'a [Vec<[f64; 2]>]),
    MultiPolygon(&'a Shape),
}

/// One row, in the order of its columns. JSON has no NaN or infinity, so those are null.
struct Properties<'a> {
    table: &'a ZoneTable<'a>,
    zone: usize,
}

impl Serialize for Properties<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let attributes = self.table.attributes().map(|values| values[self.zone].clone());
        let bands = self.table.bands().map(|values| Value::from(values[self.zone]));
        serializer.collect_map(self.table.names.iter().zip(attributes.chain(bands)))
    }
}

pub(super) fn write(table: &ZoneTable<'_>, sink: &mut OutputFile) -> io::Result<()> {
    write!(sink, r#"{{"type":"FeatureCollection","#)?;
    if let Some(crs) = table.crs {
        let name = crs.epsg().map_or_else(|| crs.to_text(), |code| format!("urn:ogc:def:crs:EPSG::{code}"));
        write!(sink, r#""crs":{},"#, json!({"type": "name", "properties": {"name": name}}))?;
    }
    write!(sink, r#""features":["#)?;
    for (zone, shape) in table.zones.shapes.iter().enumerate() {
        let geometry = match &shape[..] {
            [] => None,
            [part] => Some(Geometry::Polygon(part)),
            _ => Some(Geometry::MultiPolygon(shape)),
        };
        let id = table.zones.layer.ids.get(zone).filter(|id| !id.is_null());
        sink.write_all(if zone == 0 { b"\n" } else { b",\n" })?;
        sink.write_all(&serde_json::to_vec(&Feature { id, properties: Properties { table, zone }, geometry })?)?;
    }
    writeln!(sink, "\n]}}")
}
