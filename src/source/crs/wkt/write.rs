//! WKT 1 as GDAL spells it, which LAS 1.4 requires and every reader takes.

use crate::source::crs::methods::{self, Method, Quantity};
use crate::source::crs::projection::{Parameter, Projection};
use crate::source::crs::system::{Datum, Horizontal, Kind, Vertical};
use crate::source::crs::unit::Unit;

/// A system that is not defined becomes a local one of the same name and unit.
pub(in crate::source::crs) fn horizontal(system: &Horizontal) -> String {
    let name = quoted(system.name.as_deref());
    let id = authority(system.code);
    let Some(unit) = &system.unit else { return format!("LOCAL_CS[{name}{id}]") };
    match (system.kind, &system.projection) {
        _ if !system.is_defined() => format!("LOCAL_CS[{name},{}{id}]", self::unit(unit)),
        (Kind::Projected, Some(projection)) => {
            let geographic = base(&system.datum);
            let method = self::projection(projection, unit);
            format!("PROJCS[{name},{geographic},{method},{}{}{id}]", self::unit(unit), axes(system, projection))
        }
        (Kind::Geocentric, _) => format!("GEOCCS[{name},{},{}{id}]", datum(&system.datum), self::unit(unit)),
        _ => format!("GEOGCS[{name},{},{}{id}]", datum(&system.datum), self::unit(unit)),
    }
}

/// `horizontal` is the WKT of the system that is called `name`.
pub(in crate::source::crs) fn compound(name: Option<&str>, horizontal: &str, vertical: &Vertical) -> String {
    let (vertical_name, datum_name, datum_type) = match vertical.is_ellipsoidal {
        true => ("Ellipsoid", "Ellipsoid", 2002),
        false => {
            let known = vertical.known_name().unwrap_or("unknown");
            (vertical.name.as_deref().unwrap_or(known), known, 2005)
        }
    };
    let whole_name = quoted(Some(&format!("{} + {vertical_name}", name.unwrap_or("unknown"))));
    let datum = format!("VERT_DATUM[{},{datum_type}{}]", quoted(Some(datum_name)), authority(vertical.datum_code));
    let unit = unit(vertical.unit.as_ref().unwrap_or(&Unit::METRE));
    let axis = if vertical.is_depth { r#"AXIS["Depth",DOWN]"# } else { r#"AXIS["Up",UP]"# };
    let id = if vertical.is_ellipsoidal { String::new() } else { authority(vertical.code) };
    format!("COMPD_CS[{whole_name},{horizontal},VERT_CS[{},{datum},{unit},{axis}{id}]]", quoted(Some(vertical_name)))
}

/// The geographic system under a projection, in degrees.
fn base(datum: &Datum) -> String {
    // The listed systems on other meridians may be in grads.
    let code = if datum.prime_meridian.is_at(0.0) { datum.geographic_code } else { None };
    let name = quoted(datum.geographic_name.as_deref());
    format!("GEOGCS[{name},{},{}{}]", self::datum(datum), unit(&Unit::DEGREE), authority(code))
}

/// The datum and its prime meridian.
fn datum(datum: &Datum) -> String {
    let name = quoted(datum.name.as_deref().map(|name| name.trim_end_matches(" ensemble")));
    let ellipsoid = datum.ellipsoid.as_ref().map_or(String::new(), |ellipsoid| {
        let name = quoted(ellipsoid.name.as_deref());
        format!(",SPHEROID[{name},{},{}]", ellipsoid.semi_major_axis, ellipsoid.inverse_flattening)
    });
    let shift = match datum.to_wgs84.as_slice() {
        [] => String::new(),
        terms => format!(",TOWGS84[{}]", Vec::from_iter(terms.iter().map(f64::to_string)).join(",")),
    };
    let meridian = &datum.prime_meridian;
    let meridian_name = if meridian.is_at(0.0) { Some("Greenwich") } else { meridian.name.as_deref() };
    let meridian = format!("PRIMEM[{},{}]", quoted(meridian_name), rounded(meridian.longitude));
    format!("DATUM[{name}{ellipsoid}{shift}{}],{meridian}", authority(datum.code))
}

fn projection(projection: &Projection, lengths: &Unit) -> String {
    // A method that WKT 1 lacks has EPSG's name, with spaces in it, and keeps EPSG's names for its parameters.
    let method = Method::named(&projection.method).filter(|method| !method.name.contains(' '));
    let parameter = |parameter: &Parameter| {
        let usual_name = parameter.role.zip(method).map(|(role, method)| role.name(method.origin));
        let size = if parameter.quantity == Quantity::Length { lengths.size } else { 1.0 };
        format!(",PARAMETER[{},{}]", quoted(usual_name.or(Some(&parameter.name))), rounded(parameter.value / size))
    };
    let parameters: String = projection.parameters.iter().map(parameter).collect();
    format!("PROJECTION[{}]{parameters}", quoted(Some(&projection.method)))
}

/// The `AXIS` nodes that a system needs. Without them, the axes point east and north.
fn axes(system: &Horizontal, projection: &Projection) -> &'static str {
    if system.reversed_axes && projection.method.starts_with(methods::KROVAK) {
        r#",AXIS["Southing",SOUTH],AXIS["Westing",WEST]"#
    } else if system.reversed_axes || projection.method == methods::SOUTH_ORIENTATED {
        r#",AXIS["Westing",WEST],AXIS["Southing",SOUTH]"#
    } else {
        ""
    }
}

fn unit(unit: &Unit) -> String {
    format!("UNIT[{},{}{}]", quoted(Some(&unit.name)), unit.size, authority(unit.code.map(u32::from)))
}

fn authority(code: Option<u32>) -> String {
    code.map(|code| format!(r#",AUTHORITY["EPSG","{code}"]"#)).unwrap_or_default()
}

fn quoted(name: Option<&str>) -> String {
    format!("\"{}\"", name.unwrap_or("unknown").replace('"', "\"\""))
}

/// Rounds to 15 digits, which hides the rounding error of a change of unit.
fn rounded(number: f64) -> f64 {
    format!("{number:.14e}").parse().unwrap_or(number)
}
