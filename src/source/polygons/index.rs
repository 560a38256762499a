//! Finds the polygons that hold a point. kernels/common/polygons.cuh does the same on a GPU, from the same table.
//!
//! The table has a header, the vertices, and then 32-bit words. The first word is the root of a quadtree. The next words
//! are a uniform grid with the node that holds each of its squares, which spares a search the top of the tree.

use super::Bounds;
use super::leaf::{self, EDGE, END, INSIDE_IF_EVEN, STEP};

/// The header has the root's west and south edges, its places in a unit of length, the grid's level, and the vertex count.
pub(super) const HEADER: usize = 5;
/// A point's place along each side of the root is an integer of this many bits.
pub(super) const BITS: u32 = 30;
/// A node with this bit is the start of four nodes, `x` fastest. Any other is the start of a leaf.
pub(super) const BRANCH: u32 = 1 << 31;

/// The square of the root.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    pub corner: [f64; 2],
    /// Places in a unit of length.
    pub scale: f64,
}

/// The square of a node.
#[derive(Clone, Copy, Default)]
pub(super) struct Square {
    pub level: u32,
    /// Its column and row among the squares of its level.
    pub place: [u32; 2],
}

impl Square {
    pub(super) fn quarters(self) -> [Self; 4] {
        let [x, y] = self.place;
        [0, 1, 2, 3].map(|quarter| Self { level: self.level + 1, place: [2 * x + quarter % 2, 2 * y + quarter / 2] })
    }
}

impl Frame {
    /// A box that holds every point whose place is in the square, however that place was rounded.
    pub(super) fn bounds_of(self, square: Square) -> Bounds {
        [0, 1].map(|axis| {
            let edge = |place: u32| self.corner[axis] + f64::from(place << (BITS - square.level)) / self.scale;
            let rounding = 8.0 * f64::EPSILON * (self.corner[axis].abs() + f64::from(1u32 << BITS) / self.scale);
            [edge(square.place[axis]) - rounding, edge(square.place[axis] + 1) + rounding]
        })
    }
}

/// How much of a box the polygons hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coverage {
    Nothing,
    /// An edge is in the box or very near it.
    Some,
    Whole,
}

#[derive(Clone, Copy)]
pub(crate) struct PolygonIndex<'a> {
    frame: Frame,
    grid_level: u32,
    vertices: &'a [[f64; 2]],
    words: &'a [u32],
}

impl<'a> PolygonIndex<'a> {
    pub(crate) fn new(table: &'a [f64]) -> Self {
        let (&[west, south, scale, grid_level, vertices], rest) =
            table.split_first_chunk::<HEADER>().expect("an index has a header");
        let (vertices, words) = rest.split_at(2 * vertices as usize);
        Self {
            frame: Frame { corner: [west, south], scale },
            grid_level: grid_level as u32,
            vertices: vertices.as_chunks().0,
            words: bytemuck::cast_slice(words),
        }
    }

    /// The numbers of the shapes that hold a point, ascending.
    #[inline]
    pub(crate) fn search(&self, x: f64, y: f64) -> Search<'a> {
        Search { words: self.leaf_at(x, y), vertices: self.vertices, point: [x, y], found: usize::MAX }
    }

    #[inline]
    pub(crate) fn holds(&self, x: f64, y: f64) -> bool {
        self.search(x, y).next().is_some()
    }

    /// The words from the start of a point's leaf on.
    #[inline]
    fn leaf_at(&self, x: f64, y: f64) -> &'a [u32] {
        let Frame { corner, scale } = self.frame;
        let place = [(x - corner[0]) * scale, (y - corner[1]) * scale];
        if !place.iter().all(|along| (0.0..f64::from(1u32 << BITS)).contains(along)) {
            return &[END];
        }
        let [column, row] = place.map(|along| along as u32);
        let mut shift = BITS - self.grid_level;
        let mut node = self.words[1 + (((row >> shift) << self.grid_level) + (column >> shift)) as usize];
        while node & BRANCH != 0 {
            shift -= 1;
            node = self.words[((node ^ BRANCH) + 2 * ((row >> shift) & 1) + ((column >> shift) & 1)) as usize];
        }
        &self.words[node as usize..]
    }

    pub(crate) fn coverage(&self, bounds: Bounds) -> Coverage {
        if bounds.as_flattened().iter().any(|end| end.is_nan()) {
            return Coverage::Some;
        }
        let root = self.frame.bounds_of(Square::default());
        match self.coverage_under(self.words[0], Square::default(), bounds) {
            Some(Coverage::Whole) if intersection(root, bounds) != Some(bounds) => Coverage::Some,
            coverage => coverage.unwrap_or(Coverage::Nothing),
        }
    }

    /// The coverage of the part of a box that is in a node's square. `None` if there is no such part.
    fn coverage_under(&self, node: u32, square: Square, bounds: Bounds) -> Option<Coverage> {
        let part = intersection(self.frame.bounds_of(square), bounds)?;
        let words = &self.words[(node & !BRANCH) as usize..];
        if node & BRANCH != 0 {
            let quarters = words.iter().zip(square.quarters());
            let mut found = quarters.filter_map(|(&node, quarter)| self.coverage_under(node, quarter, bounds));
            let first = found.next()?;
            return Some(if first != Coverage::Some && found.all(|other| other == first) {
                first
            } else {
                Coverage::Some
            });
        }
        let length = words.iter().position(|&word| word == END).expect("a leaf has an end");
        let words = leaf::narrowed(&words[..length], self.vertices, part);
        let holds_all = words.split_inclusive(|&word| !leaf::is_test(word)).any(|part| part.len() == 1);
        Some(match words.len() {
            0 => Coverage::Nothing,
            _ if holds_all => Coverage::Whole,
            _ => Coverage::Some,
        })
    }
}

fn intersection(a: Bounds, b: Bounds) -> Option<Bounds> {
    let common = [0, 1].map(|axis| [a[axis][0].max(b[axis][0]), a[axis][1].min(b[axis][1])]);
    common.iter().all(|[low, high]| low <= high).then_some(common)
}

/// Goes through the shapes that hold one point.
pub(crate) struct Search<'a> {
    /// From the next part of the point's leaf on.
    words: &'a [u32],
    vertices: &'a [[f64; 2]],
    point: [f64; 2],
    /// The latest shape. The parts of a shape are consecutive, and may overlap.
    found: usize,
}

impl Iterator for Search<'_> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        let mut is_odd = false;
        while let Some((&word, rest)) = self.words.split_first().filter(|&(&word, _)| word != END) {
            self.words = rest;
            match leaf::split(word) {
                (EDGE, vertex) => is_odd ^= leaf::crosses(self.vertices[vertex], self.vertices[vertex + 1], self.point),
                (STEP, vertex) => is_odd ^= self.vertices[vertex][1] <= self.point[1],
                (kind, shape) if is_odd != (kind == INSIDE_IF_EVEN) && shape != self.found => {
                    self.found = shape;
                    return Some(shape);
                }
                _ => is_odd = false,
            }
        }
        None
    }
}
