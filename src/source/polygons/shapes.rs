//! The vertices of some polygons, with what is computed from them.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::PolygonIndex;
use super::quadtree::{self, Quadtree};
use crate::util::error::{Error, Result};
use crate::util::text;

/// Its last vertex is its first again. It may wind either way.
pub(crate) type Ring = Vec<[f64; 2]>;
/// An outline, and then its holes. A point is inside if an odd number of the rings surround it.
pub(crate) type Part = Vec<Ring>;
/// The geometry of one feature. A point is inside if it is in any part. A null geometry has no parts.
pub(crate) type Shape = Vec<Part>;
/// The closed range of `x`, and that of `y`.
pub(crate) type Bounds = [[f64; 2]; 2];

/// Products of larger coordinates could overflow.
const LARGEST_COORDINATE: f64 = 1e100;
/// The index then has fewer than 2³¹ words.
const MOST_VERTICES: usize = 1 << 25;

/// Clones share the vertices and the index.
#[derive(Clone)]
pub(crate) struct Shapes(Arc<Shared>);

struct Shared {
    shapes: Vec<Shape>,
    bounds: Bounds,
    quadtree: OnceLock<Quadtree>,
    digest: OnceLock<String>,
}

impl Shapes {
    /// Closes any ring that is open. It fails unless there is a ring, and all coordinates are usable.
    pub(super) fn new(mut shapes: Vec<Shape>) -> Result<Self> {
        for (number, shape) in shapes.iter_mut().enumerate() {
            let mut coordinates = shape.iter().flatten().flatten().flatten();
            if let Some(wrong) = coordinates.find(|along| along.is_nan() || along.abs() > LARGEST_COORDINATE) {
                return Err(Error::input(format!("feature {} has the coordinate {wrong:e}", number + 1))
                    .help("repair the feature, or remove it"));
            }
            for part in shape.iter_mut() {
                part.retain(|ring| !ring.is_empty());
                part.iter_mut().filter(|ring| ring.first() != ring.last()).for_each(|ring| ring.push(ring[0]));
            }
            shape.retain(|part| !part.is_empty());
        }
        let vertices = || shapes.iter().flatten().flatten().flatten();
        if vertices().next().is_none() {
            return Err(Error::input("it has no polygons").help("check that the right layer was exported"));
        }
        if vertices().count() + shapes.len() > MOST_VERTICES {
            return Err(Error::input("it has more than 2²⁵ vertices").help("simplify the polygons, or split the file"));
        }
        let bounds = bounds_of(vertices());
        Ok(Self(Arc::new(Shared { shapes, bounds, quadtree: OnceLock::new(), digest: OnceLock::new() })))
    }

    pub(crate) fn bounds(&self) -> Bounds {
        self.0.bounds
    }

    /// The area of one shape, less its holes.
    pub(crate) fn area(&self, shape: usize) -> f64 {
        let of_part = |part: &Part| area_of(&part[0]) - part[1..].iter().map(|hole| area_of(hole)).sum::<f64>();
        self[shape].iter().map(of_part).fold(0.0, |total, area| total + area)
    }

    /// The index, which is built when it is first asked for.
    pub(crate) fn index(&self) -> PolygonIndex<'_> {
        PolygonIndex::new(&self.quadtree().table)
    }

    /// The index as one table, which a device can be given.
    pub(crate) fn table(&self) -> Arc<[f64]> {
        self.quadtree().table.clone()
    }

    /// No point is in more shapes than this.
    pub(crate) fn most_at_a_point(&self) -> usize {
        self.quadtree().most_in_a_leaf.max(1)
    }

    fn quadtree(&self) -> &Quadtree {
        self.0.quadtree.get_or_init(|| quadtree::build(self, self.bounds()))
    }

    /// What saved states know the shapes by. It must not change.
    pub(crate) fn digest(&self) -> &str {
        self.0.digest.get_or_init(|| {
            let bytes_of = |part: &Part| {
                let mut words = vec![part.len() as u64];
                for ring in part {
                    words.push(ring.len() as u64);
                    words.extend(ring.as_flattened().iter().map(|along| along.to_bits()));
                }
                Vec::from_iter(words.into_iter().flat_map(u64::to_le_bytes))
            };
            text::digest_of_runs(self.iter().flatten().map(bytes_of))
        })
    }
}

pub(super) fn bounds_of<'a>(vertices: impl IntoIterator<Item = &'a [f64; 2]>) -> Bounds {
    let widen = |bounds: Bounds, vertex: &[f64; 2]| {
        [0, 1].map(|axis| [bounds[axis][0].min(vertex[axis]), bounds[axis][1].max(vertex[axis])])
    };
    vertices.into_iter().fold([[f64::INFINITY, f64::NEG_INFINITY]; 2], widen)
}

/// Coordinates are taken from the first vertex, so that a small plot far from the origin keeps its digits.
pub(super) fn area_of(ring: &[[f64; 2]]) -> f64 {
    let [x, y] = ring[0];
    let twice = ring.windows(2).map(|edge| (edge[0][0] - x) * (edge[1][1] - y) - (edge[1][0] - x) * (edge[0][1] - y));
    twice.sum::<f64>().abs() / 2.0
}

impl Deref for Shapes {
    type Target = [Shape];

    fn deref(&self) -> &[Shape] {
        &self.0.shapes
    }
}

impl fmt::Debug for Shapes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} shapes", self.len())
    }
}

/// In a saved state, shapes are a list of parts. A ring is one string of coordinates with spaces between.
impl Serialize for Shapes {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let spell = |ring: &Ring| Vec::from_iter(ring.iter().map(|[x, y]| format!("{x:?} {y:?}"))).join(" ");
        serializer.collect_seq(self.iter().flatten().map(|part| Vec::from_iter(part.iter().map(spell))))
    }
}

impl<'de> Deserialize<'de> for Shapes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let ring = |text: &String| {
            let numbers = text.split(' ').map(|word| word.parse().ok()).collect::<Option<Vec<f64>>>()?;
            let (vertices, rest) = numbers.as_chunks::<2>();
            rest.is_empty().then(|| vertices.to_vec())
        };
        let parts = Vec::<Vec<String>>::deserialize(deserializer)?;
        let shape = parts.iter().map(|part| part.iter().map(ring).collect()).collect::<Option<Shape>>();
        shape.and_then(|shape| Self::new(vec![shape]).ok()).ok_or_else(|| serde::de::Error::custom("expected polygons"))
    }
}
