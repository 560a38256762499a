//! Reads the system that a tree of WKT states. Nothing is looked up here, and no code is checked.

use super::Node;
use crate::source::crs::methods::{self, Quantity, Role};
use crate::source::crs::projection::{Parameter, Projection};
use crate::source::crs::system::{Datum, Ellipsoid, Horizontal, Kind, Meridian, System, Vertical, plain};
use crate::source::crs::unit::Unit;

const HORIZONTAL: [&str; 5] = ["PROJCRS", "GEODCRS", "GEOCCS", "ENGCRS", "DERIVEDPROJCRS"];
const WRAPPERS: [&str; 4] = ["COMPOUNDCRS", "BOUNDCRS", "SOURCECRS", "COORDINATEMETADATA"];

/// The system in a tree, or `None` if it has no horizontal system.
pub(in crate::source::crs) fn system(top: &Node) -> Option<System> {
    let node = HORIZONTAL.iter().find_map(|keyword| find(top, keyword))?;
    let mut horizontal = horizontal(node);
    if let Some(shift) = top.search(&|node| node.keyword == "ABRIDGEDTRANSFORMATION") {
        horizontal.datum.to_wgs84 = bound_shift(shift);
    }
    let vertical = find(top, "VERTCRS").map(vertical).or_else(|| third_axis(node));
    Some(System { horizontal, vertical })
}

/// A system at the top, or within nodes that only wrap systems.
pub(in crate::source::crs) fn find<'a>(parent: &'a Node, keyword: &str) -> Option<&'a Node> {
    let mut wrappers = parent.children.iter().filter(|child| WRAPPERS.contains(&child.keyword.as_str()));
    parent.child(keyword).or_else(|| wrappers.find_map(|wrapper| find(wrapper, keyword)))
}

fn horizontal(node: &Node) -> Horizontal {
    let is_cartesian = node.child("CS").and_then(Node::name).is_some_and(|kind| plain(&kind) == "cartesian");
    let kind = match node.keyword.as_str() {
        "GEODCRS" if !is_cartesian => Kind::Geographic,
        "GEODCRS" | "GEOCCS" => Kind::Geocentric,
        "ENGCRS" => Kind::Local,
        _ => Kind::Projected,
    };
    let unit = axis_unit(node);
    let stated = Horizontal { kind, name: node.name(), code: node.code(), unit, ..Horizontal::default() };
    if node.keyword == "DERIVEDPROJCRS" {
        return Horizontal { remarks: format!("{node:?}"), ..stated };
    }
    let geographic = node.child("GEODCRS").unwrap_or(node);
    let datum = if kind == Kind::Local { Datum::default() } else { datum(geographic) };
    let angles = node.child("GEODCRS").and_then(axis_unit);
    let projection = projection(node, stated.unit.as_ref(), angles.as_ref(), datum.ellipsoid.as_ref());
    let reversed_axes = points_west(node) && !projection.as_ref().is_some_and(Projection::reverses_axes);
    let states_axes = node.child("AXIS").is_some() || parameter_named(node, "xscale").is_some();
    Horizontal { datum, projection, reversed_axes, states_axes, ..stated }
}

fn datum(geographic: &Node) -> Datum {
    let node = geographic.child("DATUM");
    let shift = node.and_then(|node| node.child("TOWGS84"));
    Datum {
        name: node.and_then(Node::name),
        code: node.and_then(Node::code),
        former_codes: Vec::new(),
        ellipsoid: node.and_then(|node| ellipsoid(node.child("ELLIPSOID")?)),
        prime_meridian: geographic.child("PRIMEM").map(meridian).unwrap_or_default(),
        to_wgs84: shift.map_or(Vec::new(), |shift| (0..7).map_while(|at| shift.number(at)).collect()),
        geographic_name: geographic.name(),
        geographic_code: geographic.code(),
    }
}

pub(in crate::source::crs) fn ellipsoid(node: &Node) -> Option<Ellipsoid> {
    let metres = own_unit(node).map_or(1.0, |unit| unit.size);
    Some(Ellipsoid {
        name: node.name(),
        semi_major_axis: node.number(1)? * metres,
        inverse_flattening: node.number(2)?,
    })
}

pub(in crate::source::crs) fn meridian(node: &Node) -> Meridian {
    // With no unit of its own the longitude is in degrees, except that some writers give that of Paris in grads.
    const PARIS_IN_GRADS: f64 = 2.5969213;
    let longitude = node.number(1).unwrap_or(0.0);
    let usual = if (longitude - PARIS_IN_GRADS).abs() < 1e-6 { Unit::GRAD } else { Unit::DEGREE };
    Meridian { name: node.name(), longitude: own_unit(node).unwrap_or(usual).degrees(longitude) }
}

/// The parameters of a `BOUNDCRS`, as `TOWGS84` would list them.
fn bound_shift(transformation: &Node) -> Vec<f64> {
    const SCALE: usize = 6;
    let mut shift: Vec<f64> = transformation.all("PARAMETER").filter_map(|parameter| parameter.number(1)).collect();
    if let Some(scale) = shift.get_mut(SCALE) {
        *scale = (*scale - 1.0) * 1e6;
    }
    shift
}

/// The projection that `node` states. `lengths` and `angles` are the units of parameters that state none.
pub(in crate::source::crs) fn projection(
    node: &Node,
    lengths: Option<&Unit>,
    angles: Option<&Unit>,
    ellipsoid: Option<&Ellipsoid>,
) -> Option<Projection> {
    let conversion = node.child("CONVERSION").unwrap_or(node);
    let mut method = conversion.child("METHOD")?.name()?;
    let read = |node| parameter(node, lengths.unwrap_or(&Unit::METRE), angles.unwrap_or(&Unit::DEGREE));
    let parameters = conversion.all("PARAMETER").filter_map(read).collect();
    // GDAL adds a PROJ string to the projections that WKT 1 cannot state.
    let extension = node.all("EXTENSION").find(|extension| extension.name().is_some_and(|name| name == "PROJ4"));
    match extension.and_then(|extension| extension.values.get(1)) {
        Some(proj) if plain(&method) == "customproj4" => method.clone_from(proj),
        Some(proj) if proj.contains("+proj=merc") && proj.contains("+b=6378137") => {
            method = methods::WEB_MERCATOR.into()
        }
        _ => {}
    }
    Some(Projection::new(&method, parameters, ellipsoid))
}

fn parameter(node: &Node, lengths: &Unit, angles: &Unit) -> Option<Parameter> {
    let name = node.name()?;
    let role = Role::named(&name);
    let quantity = match role {
        Some(role) => role.quantity(),
        None if node.child("ANGLEUNIT").is_some() => Quantity::Angle,
        None if node.child("LENGTHUNIT").is_some() => Quantity::Length,
        None => Quantity::Number,
    };
    let unit = own_unit(node);
    let value = match quantity {
        Quantity::Angle => unit.as_ref().unwrap_or(angles).degrees(node.number(1)?),
        Quantity::Length => unit.as_ref().unwrap_or(lengths).size * node.number(1)?,
        Quantity::Number => unit.map_or(1.0, |unit| unit.size) * node.number(1)?,
    };
    Some(Parameter { name, role, quantity, value })
}

/// ESRI gives the usual Krovak grid, whose axes point south and west, an `X_Scale` of 1.
fn points_west(node: &Node) -> bool {
    has_axis(node, "west") || parameter_named(node, "xscale") == Some(1.0)
}

pub(in crate::source::crs) fn vertical(node: &Node) -> Vertical {
    const ELLIPSOIDAL: f64 = 2002.0;
    // A system in another unit or direction is derived from one that has the datum.
    let datum = node.child("VERTCRS").unwrap_or(node).child("DATUM");
    let is_ellipsoidal = |datum: &Node| datum.number(1) == Some(ELLIPSOIDAL) || datum.child("ELLIPSOID").is_some();
    Vertical {
        name: node.name(),
        code: node.code(),
        datum_name: datum.and_then(Node::name),
        datum_code: datum.filter(|datum| !is_ellipsoidal(datum)).and_then(Node::code),
        is_ellipsoidal: datum.is_some_and(is_ellipsoidal),
        is_depth: has_axis(node, "down") || parameter_named(node, "direction") == Some(-1.0),
        unit: axis_unit(node).map(|unit| misstated_foot(node).unwrap_or(unit)),
    }
}

/// Some programs give every unit of height the size 1, and only its name says that it is a foot.
fn misstated_foot(node: &Node) -> Option<Unit> {
    let name = plain(&node.child("UNIT").filter(|unit| unit.number(1) == Some(1.0))?.name()?);
    match name.replace("feet", "foot").as_str() {
        "ussurveyfoot" | "footus" | "usfoot" => Some(Unit::SURVEY_FOOT),
        "foot" | "internationalfoot" => Some(Unit::FOOT),
        _ => None,
    }
}

/// The heights of a geographic or projected system that has three axes.
fn third_axis(node: &Node) -> Option<Vertical> {
    let axis = node.all("AXIS").nth(2).filter(|axis| points(axis, "up") && node.keyword != "ENGCRS")?;
    let unit = own_unit(axis).or_else(|| if node.keyword == "PROJCRS" { axis_unit(node) } else { None });
    Some(Vertical { code: node.code(), is_ellipsoidal: true, unit, ..Vertical::default() })
}

fn has_axis(node: &Node, direction: &str) -> bool {
    node.all("AXIS").any(|axis| points(axis, direction))
}

fn points(axis: &Node, direction: &str) -> bool {
    axis.values.get(1).is_some_and(|stated| stated.eq_ignore_ascii_case(direction))
}

fn parameter_named(node: &Node, name: &str) -> Option<f64> {
    node.all("PARAMETER").find(|parameter| parameter.name().is_some_and(|own| plain(&own) == name))?.number(1)
}

/// The unit of a system's first axis.
fn axis_unit(node: &Node) -> Option<Unit> {
    own_unit(node).or_else(|| own_unit(node.child("AXIS")?))
}

fn own_unit(node: &Node) -> Option<Unit> {
    unit(node.children.iter().find(|child| child.keyword.ends_with("UNIT"))?)
}

pub(in crate::source::crs) fn unit(node: &Node) -> Option<Unit> {
    Some(Unit::new(&node.name()?, node.number(1).filter(|&size| size > 0.0)?))
}
