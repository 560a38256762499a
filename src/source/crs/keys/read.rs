//! Reads the system that GeoTIFF keys state. The codes of a system's parts are looked up here, but not the code of the
//! system itself.

use super::{GeoKeys, id};
use crate::source::crs::methods::{Method, Quantity, Role};
use crate::source::crs::projection::{Parameter, Projection};
use crate::source::crs::system::{Datum, Ellipsoid, Horizontal, Kind, Meridian, System, Vertical};
use crate::source::crs::unit::Unit;
use crate::source::crs::{registry, wkt};

pub(in crate::source::crs) fn system(keys: &GeoKeys) -> System {
    System { horizontal: horizontal(keys), vertical: vertical(keys) }
}

/// The kind of system, as stated, or else as the other keys imply.
pub(super) fn kind(keys: &GeoKeys) -> Kind {
    match keys.short(id::MODEL) {
        Some(id::IS_PROJECTED) => Kind::Projected,
        Some(id::IS_GEOGRAPHIC) => Kind::Geographic,
        Some(id::IS_GEOCENTRIC) => Kind::Geocentric,
        _ if keys.keys.iter().any(|key| (id::PROJECTED..=id::METHOD).contains(&key[0])) => Kind::Projected,
        _ => Kind::Geographic,
    }
}

/// The unit of x and y, in keys that name no system.
pub(super) fn lone_unit(keys: &GeoKeys) -> Option<Unit> {
    let is_geographic = keys.short(id::MODEL) == Some(id::IS_GEOGRAPHIC);
    Unit::with_code(keys.short(if is_geographic { id::ANGULAR_UNIT } else { id::LINEAR_UNIT })?)
}

fn horizontal(keys: &GeoKeys) -> Horizontal {
    if !keys.names_a_system() {
        return Horizontal { kind: Kind::Local, unit: lone_unit(keys), ..Horizontal::default() };
    }
    let code = own_code(keys);
    let listed_kind = code.and_then(registry::system).map(|listed| listed.horizontal.kind);
    let kind = listed_kind.unwrap_or_else(|| kind(keys));
    let angles = unit(keys, id::ANGULAR_UNIT, keys.number(id::ANGULAR_UNIT_SIZE));
    let lengths = unit(keys, id::LINEAR_UNIT, keys.number(id::LINEAR_UNIT_SIZE));
    let mut system = Horizontal { kind, name: name(keys), code, ..Horizontal::default() };
    // Beside a listed code, writers fill the other keys carelessly. Only a unit of length there is meant.
    if listed_kind.is_some() {
        system.unit = if kind == Kind::Projected { lengths } else { None };
        return system;
    }
    let angles = angles.unwrap_or(Unit::DEGREE);
    system.datum = datum(keys, &angles);
    match kind {
        Kind::Projected => {
            system.projection = projection(keys, lengths.as_ref(), &angles, system.datum.ellipsoid.as_ref());
            system.unit = lengths.or(system.projection.as_ref().map(|_| Unit::METRE));
        }
        Kind::Geographic => system.unit = Some(angles),
        _ => system.unit = Some(Unit::METRE),
    }
    let citations = [id::CITATION, id::GEOGRAPHIC_CITATION, id::PROJECTED_CITATION];
    system.remarks = citations.into_iter().filter_map(|id| keys.string(id)).collect();
    system
}

/// The system's EPSG code. Some writers put a projected system's code in the wrong key, or state the wrong model.
fn own_code(keys: &GeoKeys) -> Option<u32> {
    let (own, other) = match kind(keys) {
        Kind::Projected => (id::PROJECTED, id::GEOGRAPHIC),
        _ => (id::GEOGRAPHIC, id::PROJECTED),
    };
    let is_projected =
        |&code: &u32| registry::system(code).is_some_and(|listed| listed.horizontal.kind == Kind::Projected);
    keys.code(own).or_else(|| keys.code(other).filter(is_projected))
}

fn name(keys: &GeoKeys) -> Option<String> {
    [id::PROJECTED_CITATION, id::CITATION].into_iter().find_map(|id| first_line(&keys.string(id)?))
}

fn first_line(citation: &str) -> Option<String> {
    let line = citation.split(['|', '\n']).next()?.trim();
    (!line.is_empty()).then(|| line.replace(char::is_control, " "))
}

/// GDAL lists the names of parts that have no code in a citation: `GCS Name = ...|Datum = ...|`.
fn cited(keys: &GeoKeys, label: &str) -> Option<String> {
    let citation = keys.string(id::GEOGRAPHIC_CITATION)?;
    citation.split('|').find_map(|item| first_line(item.strip_prefix(label)?.strip_prefix(" = ")?))
}

fn datum(keys: &GeoKeys, angles: &Unit) -> Datum {
    let of_system = keys.code(id::GEOGRAPHIC).and_then(registry::system).map(|listed| listed.horizontal.datum);
    if let Some(listed) = of_system.or_else(|| registry::datum(keys.code(id::DATUM)?).cloned()) {
        return listed;
    }
    Datum {
        name: cited(keys, "Datum"),
        code: keys.code(id::DATUM),
        ellipsoid: ellipsoid(keys),
        prime_meridian: meridian(keys, angles),
        to_wgs84: keys.numbers(id::TO_WGS84).into(),
        geographic_name: cited(keys, "GCS Name"),
        geographic_code: keys.code(id::GEOGRAPHIC),
        ..Datum::default()
    }
}

fn ellipsoid(keys: &GeoKeys) -> Option<Ellipsoid> {
    let Some(semi_major_axis) = keys.number(id::SEMI_MAJOR_AXIS) else {
        return wkt::read::ellipsoid(&registry::part("ELLIPSOID", keys.code(id::ELLIPSOID)?)?);
    };
    let name = cited(keys, "Ellipsoid");
    match keys.number(id::INVERSE_FLATTENING) {
        Some(inverse_flattening) => Some(Ellipsoid { name, semi_major_axis, inverse_flattening }),
        None => Some(Ellipsoid::from_axes(name, semi_major_axis, keys.number(id::SEMI_MINOR_AXIS)?)),
    }
}

fn meridian(keys: &GeoKeys, angles: &Unit) -> Meridian {
    if let Some(longitude) = keys.number(id::MERIDIAN_LONGITUDE) {
        return Meridian { name: cited(keys, "Primem"), longitude: angles.degrees(longitude) };
    }
    let listed = keys.code(id::MERIDIAN).and_then(|code| registry::part("PRIMEM", code));
    listed.as_ref().map(wkt::read::meridian).unwrap_or_default()
}

fn projection(
    keys: &GeoKeys,
    lengths: Option<&Unit>,
    angles: &Unit,
    ellipsoid: Option<&Ellipsoid>,
) -> Option<Projection> {
    let conversion = keys.code(id::CONVERSION);
    if let Some(listed) = conversion.and_then(|code| registry::part("CONVERSION", code)) {
        return wkt::read::projection(&listed, None, None, ellipsoid);
    }
    let method = match keys.short(id::METHOD).filter(|code| (1..id::USER_DEFINED).contains(code)) {
        Some(code) => {
            Method::with_geotiff_code(code).map_or(format!("GeoTIFF method {code}"), |method| method.name.into())
        }
        None => format!("EPSG conversion {}", conversion?),
    };
    let parameter = |&(role, ids): &(Role, &[u16])| {
        let stated = ids.iter().find_map(|&id| keys.number(id))?;
        let value = match role.quantity() {
            Quantity::Angle => angles.degrees(stated),
            Quantity::Length => stated * lengths.map_or(1.0, |unit| unit.size),
            Quantity::Number => stated,
        };
        Some(Parameter::new(role, value))
    };
    Some(Projection::new(&method, id::PARAMETERS.iter().filter_map(parameter).collect(), ellipsoid))
}

pub(in crate::source::crs) fn vertical(keys: &GeoKeys) -> Option<Vertical> {
    let mut vertical = Vertical {
        name: keys.string(id::VERTICAL_CITATION).and_then(|citation| first_line(&citation)),
        datum_code: keys.code(id::VERTICAL_DATUM),
        unit: unit(keys, id::VERTICAL_UNIT, None),
        ..Vertical::default()
    };
    match keys.code(id::VERTICAL) {
        Some(code) if registry::vertical(code).is_some() => vertical.code = Some(code),
        // GeoTIFF 1.0 listed ellipsoids and datums as vertical systems.
        Some(5001..=5033) => vertical.is_ellipsoidal = true,
        Some(code @ 5100..5200) => vertical.datum_code = Some(code),
        Some(code) => {
            // GeoTIFF 1.1 states ellipsoidal heights by the code of a geographic system with three axes.
            let heights = registry::system(code).and_then(|listed| listed.vertical);
            vertical.is_ellipsoidal = heights.is_some_and(|heights| heights.is_ellipsoidal);
            vertical.code = Some(code);
        }
        None => {}
    }
    (vertical.has_datum() || vertical.unit.is_some()).then_some(vertical)
}

/// The unit that key `id` states. `size` is used for a unit that has no code.
fn unit(keys: &GeoKeys, id: u16, size: Option<f64>) -> Option<Unit> {
    let listed = |code| Unit::with_code(code as u16).or_else(|| wkt::read::unit(&registry::part("UNIT", code)?));
    keys.code(id).and_then(listed).or_else(|| Some(Unit::new("unknown", size.filter(|&size| size > 0.0)?)))
}
