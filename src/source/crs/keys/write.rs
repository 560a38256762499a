//! Writes the GeoTIFF keys that state a system.

use super::{GeoKeys, WKT_MARK, id, read};
use crate::source::crs::methods::{Method, Quantity};
use crate::source::crs::system::{Datum, Horizontal, Kind, System, Vertical};
use crate::source::crs::unit::Unit;

/// GDAL cuts a citation off at 2,400 bytes.
pub(in crate::source::crs) const LONGEST_WKT: usize = 2400 - WKT_MARK.len() - 2;

/// The keys that state a system by its codes, or else by its definition. `None` if GeoTIFF has no keys for it.
pub(in crate::source::crs) fn system(system: &System) -> Option<GeoKeys> {
    let horizontal = &system.horizontal;
    let mut keys = GeoKeys::default();
    keys.set_short(id::MODEL, model(horizontal.kind));
    match (short_code(horizontal.code), horizontal.kind) {
        (Some(code), Kind::Projected) => keys.set_short(id::PROJECTED, code),
        (Some(code), _) => keys.set_short(id::GEOGRAPHIC, code),
        (None, _) => define(&mut keys, horizontal)?,
    }
    set_vertical(&mut keys, system);
    Some(keys)
}

/// Keys that hold WKT in a citation, which GDAL and ArcGIS read.
pub(in crate::source::crs) fn citing(wkt: &str) -> GeoKeys {
    let mut keys = GeoKeys::default();
    keys.set_short(id::MODEL, id::USER_DEFINED);
    keys.set_string(id::PROJECTED_CITATION, &format!("{WKT_MARK}{wkt}"));
    keys
}

/// The keys that an input stated, with the changes without which GDAL would silently lose some of `system`.
pub(in crate::source::crs) fn corrected(stated: &GeoKeys, system: &System) -> GeoKeys {
    let mut keys = stated.clone();
    if keys.short(id::MODEL).unwrap_or(0) == 0 {
        keys.set_short(id::MODEL, model(read::kind(stated)));
    }
    keys.keys.retain(|key| !(id::VERTICAL..=id::VERTICAL_UNIT).contains(&key[0]));
    set_vertical(&mut keys, system);
    keys
}

/// Adds the key that says a raster's pixels are areas.
pub(in crate::source::crs) fn for_raster(mut keys: GeoKeys) -> GeoKeys {
    keys.set_short(id::RASTER_TYPE, 1);
    keys
}

fn model(kind: Kind) -> u16 {
    match kind {
        Kind::Projected => id::IS_PROJECTED,
        Kind::Geographic => id::IS_GEOGRAPHIC,
        Kind::Geocentric => id::IS_GEOCENTRIC,
        Kind::Local => id::USER_DEFINED,
    }
}

fn short_code(code: Option<u32>) -> Option<u16> {
    code?.try_into().ok().filter(|&code| code < id::USER_DEFINED)
}

fn define(keys: &mut GeoKeys, system: &Horizontal) -> Option<()> {
    if system.kind != Kind::Projected || !system.is_defined() || system.reversed_axes {
        return None;
    }
    let projection = system.projection.as_ref()?;
    let unit = system.unit.as_ref()?;
    let method = Method::named(&projection.method)?;
    keys.set_short(id::PROJECTED, id::USER_DEFINED);
    keys.set_short(id::CONVERSION, id::USER_DEFINED);
    keys.set_short(id::METHOD, method.geotiff?);
    for parameter in &projection.parameters {
        let size = if parameter.quantity == Quantity::Length { unit.size } else { 1.0 };
        keys.set_numbers(id::of_parameter(parameter.role?, method.origin)?, &[parameter.value / size]);
    }
    keys.set_short(id::LINEAR_UNIT, unit.code.unwrap_or(id::USER_DEFINED));
    if unit.code.is_none() {
        keys.set_numbers(id::LINEAR_UNIT_SIZE, &[unit.size]);
    }
    keys.set_string(id::CITATION, &cited(system.name.as_deref()));
    define_datum(keys, &system.datum)
}

fn define_datum(keys: &mut GeoKeys, datum: &Datum) -> Option<()> {
    // Readers disagree on the unit of the other angles where the meridian is not Greenwich.
    if !datum.prime_meridian.is_at(0.0) {
        return None;
    }
    keys.set_short(id::ANGULAR_UNIT, Unit::DEGREE.code?);
    if let Some(code) = short_code(datum.geographic_code) {
        keys.set_short(id::GEOGRAPHIC, code);
        return Some(());
    }
    let ellipsoid = datum.ellipsoid.as_ref()?;
    let [system_name, datum_name, ellipsoid_name] =
        [&datum.geographic_name, &datum.name, &ellipsoid.name].map(|name| cited(name.as_deref()));
    let names =
        format!("GCS Name = {system_name}|Datum = {datum_name}|Ellipsoid = {ellipsoid_name}|Primem = Greenwich|");
    keys.set_short(id::GEOGRAPHIC, id::USER_DEFINED);
    keys.set_string(id::GEOGRAPHIC_CITATION, &names);
    keys.set_short(id::DATUM, short_code(datum.code).unwrap_or(id::USER_DEFINED));
    keys.set_short(id::ELLIPSOID, id::USER_DEFINED);
    keys.set_numbers(id::SEMI_MAJOR_AXIS, &[ellipsoid.semi_major_axis]);
    keys.set_numbers(id::INVERSE_FLATTENING, &[ellipsoid.inverse_flattening]);
    if !datum.to_wgs84.is_empty() {
        keys.set_numbers(id::TO_WGS84, &datum.to_wgs84);
    }
    Some(())
}

fn set_vertical(keys: &mut GeoKeys, system: &System) {
    let Some(vertical) = &system.vertical else { return };
    let unit = vertical.unit.as_ref().and_then(|unit| unit.code);
    if let Some(code) = short_code(vertical.code) {
        // A geographic system with three axes has one code for all of them.
        if vertical.code != system.horizontal.code {
            keys.set_short(id::VERTICAL, code);
        }
        return;
    }
    if vertical.has_datum() {
        keys.set_short(id::VERTICAL, id::USER_DEFINED);
        keys.set_string(id::VERTICAL_CITATION, &cited(vertical_name(vertical)));
    }
    if let Some(datum) = short_code(vertical.datum_code) {
        keys.set_short(id::VERTICAL_DATUM, datum);
    }
    if let Some(unit) = unit {
        keys.set_short(id::VERTICAL_UNIT, unit);
    }
}

fn vertical_name(vertical: &Vertical) -> Option<&str> {
    if vertical.is_ellipsoidal { Some("Ellipsoid") } else { vertical.known_name() }
}

/// A name for a citation, without the bars that would end it.
fn cited(name: Option<&str>) -> String {
    name.unwrap_or("unknown").replace('|', " ")
}
