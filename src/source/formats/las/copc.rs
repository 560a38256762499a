//! COPC's octree, which says where in space each chunk lies.
//!
//! Tools that rewrite a file often keep its old octree. One is believed only if it lists exactly the file's chunks, and
//! the first point of each chunk, which is stored uncompressed, is in that chunk's cube.
//!
//! In a remote file each of those points would take a request, so they are not looked at. Nor are the pages of the octree
//! that lie outside the area.

use std::collections::HashMap;

use super::chunks::Chunk;
use super::laz::Codec;
use super::{DecodableFields, Las, chunks};
use crate::source::formats::Reader;
use crate::source::formats::input::{Span, number};
use crate::source::formats::reader::PrunedFile;
use crate::source::points::{Area, Gap, Part, Parts, Scale};
use crate::util::error::Result;

/// The count of an entry that points to another page of entries.
const PAGE: i32 = -1;

pub(super) struct Octree {
    centre: [f64; 3],
    half_side: f64,
    /// Where the first page of entries is, and its length.
    root: (u64, u64),
    scales: [Scale; 3],
}

struct Node {
    points: u64,
    cube: Cube,
}

type Cube = [[f64; 2]; 3];

impl Octree {
    pub(super) fn new(info: &[u8], scales: [Scale; 3]) -> Option<Self> {
        let info = info.get(..56)?;
        Some(Self {
            centre: number(info, 0),
            half_side: number(info, 24),
            root: (number(info, 40), number(info, 48)),
            scales,
        })
    }

    /// The nodes that hold points, by where their chunks begin, and whether that is all of them.
    ///
    /// A page is read only if `is_wanted` holds for the cube that its nodes are in.
    fn nodes(&self, file: &Span, is_wanted: impl Fn(&Cube) -> bool) -> Option<(HashMap<u64, Node>, bool)> {
        let mut are_all = true;
        let mut pages = vec![self.root];
        let mut nodes = HashMap::new();
        let mut room = file.end;
        while let Some((at, length)) = pages.pop() {
            // Pages that lead back to each other soon use up the file's length.
            room = room.checked_sub(length.max(32))?;
            for entry in file.load(at, length as usize).ok()?.as_chunks::<32>().0 {
                let start = number(entry, 16);
                let length = number::<u32>(entry, 24);
                let points = number::<i32>(entry, 28);
                let cube = self.cube(number(entry, 0));
                if points == PAGE && is_wanted(&cube) {
                    pages.push((start, length.into()));
                } else if points == PAGE {
                    are_all = false;
                } else if points > 0 {
                    nodes.insert(start, Node { points: points as u64, cube });
                }
            }
        }
        Some((nodes, are_all))
    }

    /// With a step to spare, since writers may place a point before they round it.
    fn cube(&self, [level, place @ ..]: [i32; 4]) -> Cube {
        let side = 2.0 * self.half_side / 2f64.powi(level);
        [0, 1, 2].map(|axis| {
            let low = self.centre[axis] - self.half_side + side * f64::from(place[axis]);
            let step = self.scales[axis].scale.abs();
            [low - step, low + side + step]
        })
    }

    /// The area's ranges are of places among the fields, of which the first three are x, y and z.
    pub(super) fn prune<'a>(&self, mut kept: SomeNodes<'a>, area: &Area) -> Option<PrunedFile<'a>> {
        let SomeNodes { las, codec, .. } = kept;
        let file = las.input.open().ok()?.part(las.start, u64::MAX);
        let is_remote = file.remote().is_some();
        let is_outside = |cube: &Cube| area.misses(|axis| cube.get(axis).copied());
        let (nodes, are_all) = self.nodes(&file, |cube| !is_remote || !is_outside(cube))?;
        let chunks = chunks::find(codec, &file, las.points).ok()?;
        let node_of = |chunk: &Chunk| nodes.get(&chunk.start).filter(|node| node.points == chunk.points);
        let matched = chunks.iter().filter_map(node_of).count();
        let outside = chunks.iter().filter(|chunk| node_of(chunk).is_none_or(|node| is_outside(&node.cube)));
        let skipped = Vec::from_iter(outside.filter(|chunk| !kept.skipped.contains_key(&chunk.start)));
        if skipped.is_empty() || matched < nodes.len() || are_all && matched < chunks.len() {
            return None;
        }
        if !is_remote && !chunks.iter().all(|chunk| self.begins_within(&file, chunk, &nodes[&chunk.start].cube)) {
            return None;
        }
        let skipped_points: u64 = skipped.iter().map(|chunk| chunk.points).sum();
        kept.skipped_points += skipped_points;
        kept.skipped.extend(skipped.iter().map(|chunk| (chunk.start, area.keeps_indexes)));
        Some(PrunedFile { skipped_nodes: skipped.len() as u64, skipped_points, reader: Box::new(kept) })
    }

    /// Whether a chunk's first point can be read, and is in the cube.
    fn begins_within(&self, file: &Span, chunk: &Chunk, cube: &Cube) -> bool {
        let Ok(bytes) = file.load(chunk.start, 12) else { return false };
        let first: [i32; 3] = number(&bytes, 0);
        let mut axes = first.into_iter().zip(self.scales).zip(cube);
        axes.all(|((stored, Scale { scale, offset }), &[low, high])| {
            (low..=high).contains(&(f64::from(stored) * scale + offset))
        })
    }
}

#[derive(Clone)]
pub(super) struct SomeNodes<'a> {
    las: &'a Las,
    codec: &'a Codec,
    /// Where each chunk that is not read begins, and whether it leaves a gap.
    skipped: HashMap<u64, bool>,
    skipped_points: u64,
}

impl<'a> SomeNodes<'a> {
    pub(super) fn all(las: &'a Las, codec: &'a Codec) -> Self {
        Self { las, codec, skipped: HashMap::new(), skipped_points: 0 }
    }
}

impl Reader for SomeNodes<'_> {
    fn parts(&self, fields: Vec<usize>, _: usize) -> Result<Parts<'_>> {
        let file = self.las.input.open()?.part(self.las.start, u64::MAX);
        let chunks =
            self.codec.split_into_chunks(self.las, file, &fields, &|chunk| !self.skipped.contains_key(&chunk.start))?;
        Ok(Box::new(chunks.filter_map(|(chunk, part)| match self.skipped.get(&chunk.start) {
            None => Some(Ok(part)),
            Some(true) => Some(Ok(Box::new(Gap(chunk.points)) as Box<dyn Part>)),
            Some(false) => None,
        })))
    }

    fn prune(&self, area: &Area) -> Option<PrunedFile<'_>> {
        self.las.octree.as_ref()?.prune(self.clone(), area)
    }

    fn is_indexed(&self) -> bool {
        true
    }

    fn decodable(&self, fields: &[usize]) -> Option<DecodableFields> {
        Some(self.las.decodable(fields)?.share(1.0 - self.skipped_points as f64 / self.las.points as f64))
    }
}
