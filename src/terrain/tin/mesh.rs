//! A Delaunay mesh of a few thousand samples, which are inserted one at a time as Bowyer and Watson did.

use super::predicates::{Place, is_in_circle, side};
use crate::program::kernel::Sample;

/// An edge of a face: four times the face, plus the corner that the edge starts from.
type Edge = u32;
const NO_EDGE: Edge = u32::MAX;

/// The first vertices are not samples, but the corners of a triangle around them all.
const OUTER_VERTICES: u32 = 3;

#[derive(Clone, Copy)]
struct Face {
    /// They go anticlockwise.
    corners: [u32; 3],
    /// For the edge from each corner, the same edge in the face beyond it.
    twins: [Edge; 3],
}

pub(super) struct Mesh<'a> {
    places: Vec<Place>,
    /// For each vertex but the outer ones.
    samples: Vec<&'a Sample>,
    faces: Vec<Face>,
    /// The face at which the next walk starts.
    latest: usize,
    /// For one insertion: the faces that go, the edges that are still to be looked across, and the rim of the hole.
    freed: Vec<u32>,
    waiting: Vec<Edge>,
    rim: Vec<(u32, Edge)>,
}

impl<'a> Mesh<'a> {
    /// An empty mesh for about this many samples. All its places must be between `low` and `high`.
    pub(super) fn new(low: Place, high: Place, samples: usize) -> Self {
        let span = 4.0 * (high[0] - low[0]).max(high[1] - low[1]);
        let mut places = Vec::with_capacity(samples + 3);
        places.extend([[-1.0, -1.0], [3.0, -1.0], [-1.0, 3.0]].map(|[x, y]| [low[0] + x * span, low[1] + y * span]));
        let mut faces = Vec::with_capacity(2 * samples + 1);
        faces.push(Face { corners: [0, 1, 2], twins: [NO_EDGE; 3] });
        let samples = Vec::with_capacity(samples);
        Self { places, samples, faces, latest: 0, freed: Vec::new(), waiting: Vec::new(), rim: Vec::new() }
    }

    pub(super) fn faces(&self) -> usize {
        self.faces.len()
    }

    /// A face's corners, anticlockwise. `None` if one is an outer vertex.
    #[inline(always)]
    pub(super) fn corners(&self, face: usize) -> Option<[&'a Sample; 3]> {
        let [a, b, c] = self.faces[face].corners.map(|vertex| vertex.wrapping_sub(OUTER_VERTICES) as usize);
        Some([self.samples.get(a)?, self.samples.get(b)?, self.samples.get(c)?])
    }

    /// A face that holds a place. It is quick if the last place was near.
    #[inline(always)]
    pub(super) fn locate(&mut self, place: Place) -> usize {
        loop {
            let Face { corners, twins } = self.faces[self.latest];
            let [a, b, c] = corners.map(|vertex| self.places[vertex as usize]);
            let sides = [side(a, b, place), side(b, c, place), side(c, a, place)];
            let furthest = usize::from(sides[1] < sides[0]);
            let furthest = if sides[2] < sides[furthest] { 2 } else { furthest };
            if sides[furthest] >= 0.0 {
                return self.latest;
            }
            self.latest = twins[furthest] as usize / 4;
        }
    }

    pub(super) fn insert(&mut self, sample: &'a Sample) {
        let face = self.locate(sample.place);
        let same = self.faces[face].corners.into_iter().find(|&vertex| self.places[vertex as usize] == sample.place);
        if let Some(vertex) = same {
            let kept = &mut self.samples[(vertex - OUTER_VERTICES) as usize];
            *kept = if sample.index < kept.index { sample } else { kept };
            return;
        }
        self.open_hole(face as u32, sample.place);
        self.close_hole(self.places.len() as u32);
        self.places.push(sample.place);
        self.samples.push(sample);
    }

    /// Finds the faces whose circles hold a place, and the edges around them in anticlockwise order.
    #[inline(always)]
    fn open_hole(&mut self, first: u32, place: Place) {
        self.freed.clear();
        self.rim.clear();
        self.freed.push(first);
        self.waiting.extend([2, 1, 0].map(|corner| 4 * first + corner));
        while let Some(edge) = self.waiting.pop() {
            let own = &self.faces[edge as usize / 4];
            let twin = own.twins[edge as usize % 4];
            let holds = |beyond: &Face| is_in_circle(beyond.corners.map(|vertex| self.places[vertex as usize]), place);
            if self.faces.get(twin as usize / 4).is_some_and(holds) {
                let [next, previous] = [[1, 2], [2, 0], [0, 1], [0, 0]][twin as usize % 4];
                self.freed.push(twin / 4);
                self.waiting.extend([twin / 4 * 4 + previous, twin / 4 * 4 + next]);
            } else {
                self.rim.push((own.corners[edge as usize % 4], twin));
            }
        }
    }

    /// Joins each edge of the rim to a new vertex. That takes two faces more than were freed.
    #[inline(always)]
    fn close_hole(&mut self, vertex: u32) {
        let added = self.faces.len() as u32;
        self.freed.extend([added, added + 1]);
        self.faces.extend([self.faces[0]; 2]);
        let last = self.rim.len() - 1;
        let (mut before, mut own) = (self.freed[last - 1], self.freed[last]);
        let (mut start, mut twin) = self.rim[last];
        for (&after, &(end, next_twin)) in self.freed.iter().zip(&self.rim) {
            self.faces[own as usize] =
                Face { corners: [start, end, vertex], twins: [twin, 4 * after + 2, 4 * before + 1] };
            if let Some(beyond) = self.faces.get_mut(twin as usize / 4) {
                beyond.twins[twin as usize % 4] = 4 * own;
            }
            (before, own) = (own, after);
            (start, twin) = (end, next_twin);
        }
    }
}
