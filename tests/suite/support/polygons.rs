//! Polygons on a lattice of hundredths, for which integers say exactly what is inside.

use gridfold::Polygons;
use serde_json::{Value, json};

/// An outline and then its holes, in hundredths. The rings are open.
pub type Shape = Vec<Vec<[i64; 2]>>;

pub fn rectangle([west, south, east, north]: [i64; 4]) -> Shape {
    vec![vec![[west, south], [east, south], [east, north], [west, north]]]
}

/// A ragged outline around a centre, with a square hole.
pub fn island(random: &mut fastrand::Rng, [x, y]: [i64; 2], radius: i64, vertices: usize) -> Shape {
    let vertex = |at: usize| {
        let (sine, cosine) = (at as f64 * std::f64::consts::TAU / vertices as f64).sin_cos();
        let reach = random.i64(radius * 2 / 3..=radius) as f64;
        [x + (reach * cosine) as i64, y + (reach * sine) as i64]
    };
    let hole = rectangle([x - radius / 5, y - radius / 5, x + radius / 5, y + radius / 5]);
    [vec![(0..vertices).map(vertex).collect()], hole].concat()
}

/// Counts the crossings of a ray towards +x, with every edge.
pub fn holds(shape: &Shape, [x, y]: [i64; 2]) -> bool {
    let edges = shape.iter().flat_map(|ring| ring.iter().zip(ring.iter().cycle().skip(1)));
    let is_crossed = |(a, b): &(&[i64; 2], &[i64; 2])| {
        let [low, high] = if a[1] < b[1] { [a, b] } else { [b, a] };
        (low[1]..high[1]).contains(&y) && (high[0] - low[0]) * (y - low[1]) > (high[1] - low[1]) * (x - low[0])
    };
    edges.filter(is_crossed).count() % 2 == 1
}

/// A collection in which `id` counts the features from 1.
pub fn geojson(shapes: &[Shape]) -> Value {
    let ring = |ring: &Vec<[i64; 2]>| {
        Vec::from_iter(ring.iter().chain(&ring[..1]).map(|vertex| vertex.map(|along| along as f64 / 100.0)))
    };
    let feature = |(shape, id): (&Shape, u32)| {
        let geometry = json!({"type": "Polygon", "coordinates": Vec::from_iter(shape.iter().map(ring))});
        json!({"type": "Feature", "properties": {"id": id}, "geometry": geometry})
    };
    json!({"type": "FeatureCollection", "features": Vec::from_iter(shapes.iter().zip(1..).map(feature))})
}

pub fn polygons(shapes: &[Shape]) -> Polygons {
    Polygons::from_geojson(&geojson(shapes).to_string()).unwrap()
}

/// Points in hundredths, from 0 to 100 along `x` and `y`.
pub fn places(random: &mut fastrand::Rng, count: usize) -> Vec<[i64; 3]> {
    Vec::from_iter((0..count).map(|_| [10_000, 10_000, 4000].map(|end| random.i64(0..end))))
}

pub fn in_units(places: &[[i64; 3]]) -> Vec<[f64; 3]> {
    places.iter().map(|place| place.map(|along| along as f64 / 100.0)).collect()
}
