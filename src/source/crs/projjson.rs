//! PROJJSON, which GeoParquet and PDAL use. It is WKT 2 in other brackets, so it is turned into the same tree.

use serde_json::Value;

use super::system::Ellipsoid;
use super::unit::Unit;
use super::wkt::Node;

/// The keyword of the object under each key.
const OBJECTS: [(&str, &str); 8] = [
    ("base_crs", "GEODCRS"),
    ("datum", "DATUM"),
    ("datum_ensemble", "DATUM"),
    ("conversion", "CONVERSION"),
    ("method", "METHOD"),
    ("parameters", "PARAMETER"),
    ("id", "ID"),
    ("ids", "ID"),
];

/// The top of a tree, as [`Tree::parse`](super::wkt::Tree::parse) gives it.
pub(super) fn tree(crs: &Value) -> Node {
    Node { children: systems(crs), ..Node::default() }
}

fn systems(crs: &Value) -> Vec<Node> {
    let keyword = match crs["type"].as_str().unwrap_or_default() {
        "CompoundCRS" => return each(&crs["components"]).iter().flat_map(systems).collect(),
        "BoundCRS" => {
            let mut nodes = systems(&crs["source_crs"]);
            nodes.push(object("ABRIDGEDTRANSFORMATION", &crs["transformation"]));
            return nodes;
        }
        "ProjectedCRS" => "PROJCRS",
        "GeographicCRS" | "GeodeticCRS" | "DerivedGeographicCRS" => "GEODCRS",
        "VerticalCRS" => "VERTCRS",
        "EngineeringCRS" => "ENGCRS",
        "DerivedProjectedCRS" => "DERIVEDPROJCRS",
        // Some writers give only the code.
        "" if crs.get("id").is_some() => "ENGCRS",
        _ => return Vec::new(),
    };
    vec![object(keyword, crs)]
}

fn object(keyword: &str, json: &Value) -> Node {
    let mut node = Node::new(keyword);
    let values = ["name", "authority", "code", "direction", "value"].map(|key| json.get(key));
    node.values = values.into_iter().flatten().map(word).collect();
    node.children.extend(unit(&json["unit"]));
    for (key, keyword) in OBJECTS {
        node.children.extend(each(&json[key]).iter().map(|child| object(keyword, child)));
    }
    node.children.extend(ellipsoid(&json["ellipsoid"]));
    node.children.extend(meridian(&json["datum"]["prime_meridian"]));
    if let Some(system) = json.get("coordinate_system") {
        node.children.push(Node { values: vec![word(&system["subtype"])], ..Node::new("CS") });
        node.children.extend(each(&system["axis"]).iter().map(|axis| object("AXIS", axis)));
    }
    node
}

fn ellipsoid(json: &Value) -> Option<Node> {
    let semi_major_axis = metres(&json["semi_major_axis"]).or_else(|| metres(&json["radius"]))?;
    let semi_minor_axis = metres(&json["semi_minor_axis"]).unwrap_or(semi_major_axis);
    let from_axes = Ellipsoid::from_axes(None, semi_major_axis, semi_minor_axis).inverse_flattening;
    let inverse_flattening = json["inverse_flattening"].as_f64().unwrap_or(from_axes);
    let values = vec![word(&json["name"]), semi_major_axis.to_string(), inverse_flattening.to_string()];
    Some(Node { values, ..Node::new("ELLIPSOID") })
}

fn meridian(json: &Value) -> Option<Node> {
    let longitude = json.get("longitude")?;
    let values = vec![word(&json["name"]), word(longitude.get("value").unwrap_or(longitude))];
    Some(Node { values, children: Vec::from_iter(unit(&longitude["unit"])), ..Node::new("PRIMEM") })
}

/// A length is a number of metres, or else a value with its unit.
fn metres(json: &Value) -> Option<f64> {
    json.as_f64().or_else(|| Some(json["value"].as_f64()? * unit(&json["unit"])?.number(1)?))
}

fn unit(json: &Value) -> Option<Node> {
    let (keyword, size) = match json.as_str().or(json["type"].as_str())? {
        "metre" => ("LENGTHUNIT", 1.0),
        "degree" => ("ANGLEUNIT", Unit::DEGREE.size),
        "LinearUnit" => ("LENGTHUNIT", json["conversion_factor"].as_f64()?),
        "AngularUnit" => ("ANGLEUNIT", json["conversion_factor"].as_f64()?),
        _ => ("SCALEUNIT", json["conversion_factor"].as_f64().unwrap_or(1.0)),
    };
    Some(Node { values: vec![word(json.get("name").unwrap_or(json)), size.to_string()], ..Node::new(keyword) })
}

/// The items of a list, or a lone object.
fn each(json: &Value) -> &[Value] {
    match json {
        Value::Array(items) => items,
        Value::Object(_) => std::slice::from_ref(json),
        _ => &[],
    }
}

fn word(json: &Value) -> String {
    json.as_str().map_or_else(|| json.to_string(), String::from)
}
