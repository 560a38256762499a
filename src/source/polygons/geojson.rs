//! Reads GeoJSON: a feature collection, a feature, a bare geometry, or several of these one after another.

use std::collections::HashMap;
use std::fmt;

use geojson::{Geometry, GeometryValue, PolygonType};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::shapes::Part;
use super::{Attribute, Layer, Shape};
use crate::source::crs::Crs;
use crate::util::error::{Error, Result};

/// A collection or a feature. The `geojson` crate's own types would sort the properties by name.
#[derive(Deserialize)]
#[serde(expecting = "a GeoJSON object")]
struct Object {
    #[serde(rename = "type")]
    kind: Option<String>,
    crs: Option<Value>,
    features: Option<Vec<Object>>,
    geometry: Option<Geometry>,
    properties: Option<Properties>,
    #[serde(default)]
    id: Value,
}

/// In the order of the file.
struct Properties(Vec<(String, Value)>);

impl<'de> Deserialize<'de> for Properties {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Properties {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of properties")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> std::result::Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

pub(super) fn read(text: &str) -> Result<(Vec<Shape>, Layer)> {
    let mut crs = None;
    let mut features = Vec::new();
    let mut objects = serde_json::Deserializer::from_str(text).into_iter::<Object>();
    let mut start = 0;
    while let Some(object) = objects.next() {
        let mut object = object.map_err(|fault| at_fault(&fault, text))?;
        if let Some(stated) = object.crs.take() {
            crs = Some(crs_of(&stated)?);
        }
        match object.kind.as_deref() {
            Some("FeatureCollection") => features.extend(object.features.unwrap_or_default()),
            Some("Feature") => features.push(object),
            Some("Topology") => return Err(not_geojson("it is TopoJSON")),
            Some(_) => {
                let own = &text[start..objects.byte_offset()];
                let geometry = serde_json::from_str(own).map_err(|fault| at_fault(&fault, own))?;
                features.push(Object { geometry, kind: None, ..object });
            }
            None => return Err(not_geojson("it has no `type`")),
        }
        start = objects.byte_offset();
    }
    let shapes = features.iter_mut().zip(1..).map(|(feature, number)| take_shape(feature, number));
    let shapes = shapes.collect::<Result<_>>()?;
    let ids = Vec::from_iter(features.iter_mut().map(|feature| feature.id.take()));
    Ok((shapes, Layer { crs, attributes: attributes_of(features, &ids), ids, ..Layer::default() }))
}

fn not_geojson(cause: impl fmt::Display) -> Error {
    Error::input("it is not valid GeoJSON")
        .because(format!("{:.200}", cause.to_string()))
        .help("correct it there, or export the polygons again as GeoJSON or a Shapefile")
}

/// The error for a fault in `text`, with what stands around it.
fn at_fault(fault: &serde_json::Error, text: &str) -> Error {
    const AROUND: usize = 24;
    let line = text.lines().nth(fault.line().saturating_sub(1)).unwrap_or_default().as_bytes();
    let near = &line[fault.column().saturating_sub(AROUND).min(line.len())..line.len().min(fault.column() + AROUND)];
    let near = String::from_utf8_lossy(near);
    let error = not_geojson(fault).because(format!("it is near `{}`", near.trim()));
    if near.contains("NaN") || near.contains("Infinity") {
        return error.help("JSON has no NaN or Infinity; write null in their place");
    }
    error
}

/// `number` counts the features from 1.
fn take_shape(feature: &mut Object, number: usize) -> Result<Shape> {
    if let Some(kind) = feature.kind.as_ref().filter(|kind| *kind != "Feature") {
        return Err(not_geojson(format!("feature {number} has the type `{kind}`, and not `Feature`")));
    }
    let mut polygons = Vec::new();
    let mut other_kind = None;
    let mut waiting = Vec::from_iter(feature.geometry.take());
    while let Some(geometry) = waiting.pop() {
        match geometry.value {
            GeometryValue::Polygon { coordinates } => polygons.push(coordinates),
            GeometryValue::MultiPolygon { coordinates } => polygons.extend(coordinates),
            GeometryValue::GeometryCollection { geometries } => waiting.extend(geometries.into_iter().rev()),
            other => other_kind = Some(other.type_name()),
        }
    }
    // Cutting one polygon with another can leave stray points and lines beside it in a collection.
    if let Some(kind) = other_kind.filter(|_| polygons.is_empty()) {
        return Err(super::shapefile::not_a_polygon(number, kind));
    }
    let parts = polygons.iter().map(part_of).collect::<Option<_>>();
    parts.ok_or_else(|| not_geojson(format!("feature {number} has a position with fewer than two numbers")))
}

fn part_of(rings: &PolygonType) -> Option<Part> {
    rings.iter().map(|ring| ring.iter().map(|position| position.as_slice().first_chunk().copied()).collect()).collect()
}

/// A column for each property that any feature has, in the order in which they are met.
///
/// The features' `id` members come first if they are text, as in GDAL, or if nothing else tells the features apart.
fn attributes_of(features: Vec<Object>, ids: &[Value]) -> Vec<Attribute> {
    let mut attributes = Vec::new();
    let mut places = HashMap::new();
    for (row, feature) in features.into_iter().enumerate() {
        for (name, value) in feature.properties.into_iter().flat_map(|properties| properties.0) {
            let place = *places.entry(name).or_insert_with_key(|name: &String| {
                attributes.push(Attribute { name: name.clone(), values: vec![Value::Null; ids.len()] });
                attributes.len() - 1
            });
            attributes[place].values[row] = value;
        }
    }
    let tells_apart = |id: &Value| id.is_string() || attributes.is_empty() && !id.is_null();
    if ids.iter().any(tells_apart) && !places.contains_key("id") {
        attributes.insert(0, Attribute { name: "id".into(), values: ids.to_vec() });
    }
    attributes
}

/// The system in a `crs` member, as GeoJSON had before RFC 7946 and as GDAL still writes.
fn crs_of(member: &Value) -> Result<Crs> {
    let properties = &member["properties"];
    let name = member.as_str().or(properties["name"].as_str()).map(String::from);
    let name = name.or_else(|| properties["code"].as_u64().map(|code| code.to_string()));
    name.and_then(|name| Crs::from_text(code_in(&name).unwrap_or(&name))).ok_or_else(|| {
        Error::input(format!("its `crs` names no known system: {:.200}", member.to_string())).help(
            "give it a name such as urn:ogc:def:crs:EPSG::2154, or remove it if the points are in the same system",
        )
    })
}

/// The horizontal EPSG code in a URN or an address of the OGC's, whatever version of the registry that names.
fn code_in(name: &str) -> Option<&str> {
    if !name.starts_with("urn:") && !name.starts_with("http") {
        return None;
    }
    if name.ends_with("CRS84") {
        return Some("4326");
    }
    name.split(',').find(|system| system.contains("EPSG"))?.rsplit([':', '/']).next()
}
