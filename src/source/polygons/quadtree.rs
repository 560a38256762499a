//! Builds the index of some polygons: a quadtree that is split until each leaf has few edges.
//!
//! Splitting cannot part edges that meet or lie on one another. So each node has an allowance of words, which its quarters
//! share, and the index stays in proportion to the vertices whatever the polygons are.

use std::sync::Arc;

use super::index::{BITS, BRANCH, Frame, HEADER, Square};
use super::leaf::{self, EDGE, END, INSIDE_IF_ODD};
use super::{Bounds, Shape};

/// A leaf with more edges and steps than this is split.
const MOST_TESTS: usize = 8;
/// Down to this level a leaf with any edge is split, so that most points are in leaves that take no test.
const FINE_LEVEL: u32 = 6;
const DEEPEST_LEVEL: u32 = 24;
/// The uniform grid has at most a million squares.
const DEEPEST_GRID: u32 = 10;
/// The leaves may have this many words for each edge.
const WORDS_AN_EDGE: usize = 12;
/// Long edges that lie close together need more. They get this many for each edge, as far as the range allows.
const SPARE_WORDS_AN_EDGE: usize = 64;
const SPARE_WORDS: [usize; 2] = [1 << 16, 1 << 21];

pub(super) struct Quadtree {
    /// As [`PolygonIndex`](super::PolygonIndex) reads it.
    pub table: Arc<[f64]>,
    /// The most parts that one leaf has.
    pub most_in_a_leaf: usize,
}

pub(super) fn build(shapes: &[Shape], bounds: Bounds) -> Quadtree {
    let (vertices, all) = vertices_and_words(shapes);
    let side = bounds.map(|[low, high]| high - low).into_iter().fold(1e-100, f64::max);
    // The root is a little larger than the polygons, so that rounding puts no point of theirs outside it.
    let frame = Frame { corner: bounds.map(|[low, _]| low), scale: f64::from(1u32 << BITS) / (1.001 * side) };
    let grid_level = (all.len().ilog2() / 2 + 1).clamp(FINE_LEVEL, DEEPEST_GRID);

    let words = vec![END; 1 + (1 << (2 * grid_level)) + 1];
    let mut builder = Builder {
        frame,
        grid_level,
        vertices: &vertices,
        empty_leaf: words.len() as u32 - 1,
        words,
        most_in_a_leaf: 0,
    };
    let allowance = WORDS_AN_EDGE * all.len() + (SPARE_WORDS_AN_EDGE * all.len()).clamp(SPARE_WORDS[0], SPARE_WORDS[1]);
    builder.words[0] = builder.add(all, Square::default(), allowance);

    let Builder { words, most_in_a_leaf, .. } = builder;
    let words_start = HEADER + 2 * vertices.len();
    let mut table: Arc<[f64]> = std::iter::repeat_n(0.0, words_start + words.len().div_ceil(2)).collect();
    let numbers = Arc::get_mut(&mut table).expect("it is new");
    let [west, south] = frame.corner;
    numbers[..HEADER].copy_from_slice(&[west, south, frame.scale, grid_level.into(), vertices.len() as f64]);
    numbers[HEADER..words_start].copy_from_slice(vertices.as_flattened());
    bytemuck::cast_slice_mut(&mut numbers[words_start..])[..words.len()].copy_from_slice(&words);
    Quadtree { table, most_in_a_leaf }
}

/// All the vertices, and the list of a leaf that is the whole plane. No ray crosses a level edge.
fn vertices_and_words(shapes: &[Shape]) -> (Vec<[f64; 2]>, Vec<u32>) {
    let mut vertices = Vec::new();
    let mut words = Vec::new();
    for (number, shape) in shapes.iter().enumerate() {
        for part in shape {
            let part_start = words.len();
            for ring in part {
                let sloping = (vertices.len()..).zip(ring.windows(2)).filter(|(_, edge)| edge[0][1] != edge[1][1]);
                words.extend(sloping.map(|(vertex, _)| EDGE | vertex as u32));
                vertices.extend(ring);
            }
            if words.len() > part_start {
                words.push(INSIDE_IF_ODD | number as u32);
            }
        }
    }
    (vertices, words)
}

struct Builder<'a> {
    frame: Frame,
    grid_level: u32,
    vertices: &'a [[f64; 2]],
    words: Vec<u32>,
    /// The node that every square with no polygon has.
    empty_leaf: u32,
    most_in_a_leaf: usize,
}

impl Builder<'_> {
    /// Adds the node for a square with this list, whose leaves may have `allowance` words together.
    fn add(&mut self, list: Vec<u32>, square: Square, allowance: usize) -> u32 {
        let Some(lists) = self.split(&list, square, allowance) else {
            let node = self.add_leaf(&list);
            self.enter_in_grid(node, square);
            return node;
        };
        drop(list);
        let start = self.words.len();
        self.words.extend([END; 4]);
        let total = lists.iter().map(Vec::len).sum::<usize>().max(1);
        for (at, (list, quarter)) in (start..).zip(lists.into_iter().zip(square.quarters())) {
            let share = allowance * list.len() / total;
            self.words[at] = self.add(list, quarter, share);
        }
        let node = BRANCH | start as u32;
        if square.level == self.grid_level {
            self.enter_in_grid(node, square);
        }
        node
    }

    /// The lists of a square's quarters. `None` if it is to be a leaf.
    fn split(&self, list: &[u32], square: Square, allowance: usize) -> Option<[Vec<u32>; 4]> {
        let tests = list.iter().filter(|&&word| leaf::is_test(word)).count();
        let enough = if square.level < FINE_LEVEL { 0 } else { MOST_TESTS };
        if tests <= enough || square.level == DEEPEST_LEVEL {
            return None;
        }
        let lists = square.quarters().map(|quarter| leaf::narrowed(list, self.vertices, self.frame.bounds_of(quarter)));
        (lists.iter().map(Vec::len).sum::<usize>() <= allowance).then_some(lists)
    }

    fn add_leaf(&mut self, list: &[u32]) -> u32 {
        if list.is_empty() {
            return self.empty_leaf;
        }
        let mut shapes =
            Vec::from_iter(list.iter().filter(|&&word| !leaf::is_test(word)).map(|&word| leaf::split(word).1));
        shapes.dedup();
        self.most_in_a_leaf = self.most_in_a_leaf.max(shapes.len());
        let start = self.words.len();
        self.words.extend(list.iter().chain([&END]));
        start as u32
    }

    /// Gives a node to each square of the uniform grid that is within the node's own.
    fn enter_in_grid(&mut self, node: u32, square: Square) {
        let Some(finer) = self.grid_level.checked_sub(square.level) else { return };
        let [columns, rows] = square.place.map(|along| (along as usize) << finer..(along as usize + 1) << finer);
        for row in rows {
            self.words[1 + (row << self.grid_level)..][columns.clone()].fill(node);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Coverage, PolygonIndex, Shapes};
    use super::*;

    /// Rings that cross themselves and one another, with vertices on a lattice so that many points lie on edges.
    fn tangled(random: &mut fastrand::Rng, offset: f64) -> Shapes {
        let mut ring = |size: i32| {
            let corner = [random.i32(0..60), random.i32(0..60)];
            Vec::from_iter(
                (0..random.usize(3..12))
                    .map(|_| corner.map(|along| offset + f64::from(along + random.i32(0..size)) / 10.0)),
            )
        };
        Shapes::new(Vec::from_iter((0..30).map(|_| vec![vec![ring(40), ring(5)], vec![ring(8)]]))).unwrap()
    }

    fn by_every_edge(shapes: &Shapes, point: [f64; 2]) -> Vec<usize> {
        let crossings =
            |ring: &Vec<[f64; 2]>| ring.windows(2).filter(|edge| leaf::crosses(edge[0], edge[1], point)).count();
        let holds = |shape: &Shape| shape.iter().any(|part| part.iter().map(crossings).sum::<usize>() % 2 == 1);
        (0..shapes.len()).filter(|&number| holds(&shapes[number])).collect()
    }

    #[test]
    fn the_index_finds_the_shapes_that_a_test_of_every_edge_finds() {
        let mut random = fastrand::Rng::with_seed(2);
        for offset in [0.0, -5.0, 6e6] {
            let shapes = tangled(&mut random, offset);
            for _ in 0..4000 {
                let [x, y] = [(); 2].map(|()| offset + f64::from(random.i32(-10..210)) / 20.0);
                let found = Vec::from_iter(shapes.index().search(x, y));
                assert_eq!(found, by_every_edge(&shapes, [x, y]), "{x} {y}");
                assert!(found.len() <= shapes.most_at_a_point());
                let wrong = if found.is_empty() { Coverage::Whole } else { Coverage::Nothing };
                assert_ne!(shapes.index().coverage([[x, x + 0.1], [y - 0.1, y]]), wrong, "{x} {y}");
            }
        }
    }

    #[test]
    fn a_long_coast_leaves_a_point_few_edges_to_test_and_a_pile_of_copies_takes_little_memory() {
        let vertex = |at: i32| {
            let angle = f64::from(at) * std::f64::consts::TAU / 20_000.0;
            let radius = 1000.0 + 100.0 * (50.0 * angle).sin() + 3.0 * (1700.0 * angle).sin();
            [radius * angle.cos(), radius * angle.sin()]
        };
        let coast = Shapes::new(vec![vec![vec![(0..20_000).map(vertex).collect()]]]).unwrap();
        let table = coast.table();
        let words: &[u32] = bytemuck::cast_slice(&table[HEADER + 2 * 20_001..]);
        let after_grid = &words[1 + (1 << (2 * table[3] as u32))..];
        // Branches lie between the leaves, and at most one for each level comes before a leaf.
        assert!(
            after_grid.split(|&word| word == END).all(|run| run.len() <= MOST_TESTS + 2 + 4 * DEEPEST_LEVEL as usize)
        );
        assert_eq!(PolygonIndex::new(&table).coverage([[-500.0, 500.0]; 2]), Coverage::Whole);
        assert_eq!(PolygonIndex::new(&table).coverage([[900.0, 1100.0]; 2]), Coverage::Nothing);

        let pile = Shapes::new(vec![vec![vec![vec![[0.0, 0.0], [7.0, 1.0], [3.0, 9.0]]]]; 500]).unwrap();
        assert!(size_of_val(&*pile.table()) < 1 << 20);
        assert_eq!(pile.index().search(3.0, 3.0).count(), 500);
    }
}
