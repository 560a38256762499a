//! Packs a LAZ chunk for decoding on a GPU. A packed chunk is a head, and then only the layers that a job reads.

use laz::{LazItemType, LazVlr};

use super::chunks::{self, Chunk};
use super::header::RECORD_SIZES;
use super::laz::Codec;
use crate::source::formats::input::{Span, number};

/// `laz::LAYERS` in kernels/laz/chunk.cuh: the layers of a point, then its colour and its infrared.
pub(super) const LAYERS: usize = 11;
pub(super) const TIME_LAYER: usize = 8;
/// The most points in a chunk that the GPU decodes. A longer chunk would keep a whole decode batch waiting.
const MOST_POINTS: u64 = 1 << 18;

/// What each `laz::Fault` of kernels/laz/stream.cuh means, from 1.
pub(super) const FAULTS: [&str; 3] =
    ["its bytes end before its points do", "its points end before its bytes do", "its data makes no sense"];

/// `laz::PackedChunk` in kernels/laz/chunk.cuh.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Head {
    format: u32,
    version: u32,
    exact: u32,
    starts: [u32; LAYERS + 1],
    record: [u32; 11],
}

/// How a file's chunks are packed, and what a plan must know of them.
pub(super) struct ChunkPacker {
    format: u8,
    version: u16,
    pub chunks: u64,
    pub points: u64,
    pub longest: u64,
    /// Each layer's bytes per point, going by the first chunk.
    pub density: [f64; LAYERS],
}

impl ChunkPacker {
    /// Returns `None` if the GPU's decoder does not know the file's coders. In a pointwise chunk it must know them all,
    /// since their bytes are mixed.
    pub(super) fn new(codec: &Codec, vlr: &LazVlr, format: u8, file: &Span, chunks: &[Chunk]) -> Option<Self> {
        use LazItemType::{GpsTime, Point10, Point14, RGB12, RGB14, RGBNIR14};
        let known: &[_] = match format {
            0 => &[Point10],
            1 => &[Point10, GpsTime],
            2 => &[Point10, RGB12],
            3 => &[Point10, GpsTime, RGB12],
            6 | 9 => &[Point14],
            7 => &[Point14, RGB14],
            8 | 10 => &[Point14, RGBNIR14],
            _ => return None,
        };
        let (items, rest) = vlr.items().split_at_checked(known.len())?;
        let version = items[0].version();
        let usual =
            |(item, known): (&laz::LazItem, &LazItemType)| item.item_type() == *known && item.version() == version;
        let coded = match format {
            0..6 => version == 2 && rest.is_empty() && codec.stride == RECORD_SIZES[usize::from(format)],
            _ => (3..=4).contains(&version) && codec.chunked,
        };
        if !coded || !items.iter().zip(known).all(usual) {
            return None;
        }
        let decodable = || chunks.iter().filter(|chunk| fits(codec, chunk));
        let first = decodable().next()?;
        let sizes = layer_sizes(codec, format, file, first)?;
        Some(Self {
            format,
            version,
            chunks: decodable().count() as u64,
            points: decodable().map(|chunk| chunk.points).sum(),
            longest: decodable().map(|chunk| chunk.points).max()?,
            density: sizes.map(|bytes| bytes as f64 / first.points as f64),
        })
    }

    pub(super) fn is_layered(&self) -> bool {
        self.format >= 6
    }

    pub(super) fn format(&self) -> u8 {
        self.format
    }

    /// Writes the packed chunk with these `layers`, and returns its length. `None` leaves the chunk to the CPU: it is too
    /// large, or damaged in a way that the CPU's decoder will describe. `file` is the chunk's bytes.
    pub(super) fn pack(
        &self,
        codec: &Codec,
        (file, chunk, last): (&Span, &Chunk, bool),
        layers: u32,
        out: &mut [u8],
    ) -> Option<usize> {
        if !fits(codec, chunk) {
            return None;
        }
        let sizes = layer_sizes(codec, self.format, file, chunk)?;
        let is_wanted = |layer: usize| layer == 0 || layers >> layer & 1 == 1;
        let mut starts = [size_of::<Head>() as u64; LAYERS + 1];
        for layer in 0..LAYERS {
            let size = if is_wanted(layer) { sizes[layer] } else { 0 };
            starts[layer + 1] = starts[layer] + size;
        }
        // The decoder looks one byte ahead.
        let packed = out.get_mut(..usize::try_from(starts[LAYERS] + 1).ok()?)?;
        let mut head = Head {
            format: self.format.into(),
            version: self.version.into(),
            exact: (!last).into(),
            starts: starts.map(|start| start as u32),
            record: [0; 11],
        };
        let record = bytemuck::bytes_of_mut(&mut head.record);
        let stored = record.len().min(codec.stride);
        file.fill(chunk.start, &mut record[..stored]).ok()?;
        packed[..size_of::<Head>()].copy_from_slice(bytemuck::bytes_of(&head));

        let size_words = if self.is_layered() { 4 * (1 + codec.layers) } else { 0 };
        let mut from = chunk.start + (codec.stride + size_words) as u64;
        // Neighbouring layers that are wanted are read at once. A run of unwanted layers has no room, so it is skipped.
        let all_layers: [usize; LAYERS] = std::array::from_fn(|layer| layer);
        for run in all_layers.chunk_by(|&a, &b| is_wanted(a) == is_wanted(b)) {
            let first = run[0];
            let end = run[0] + run.len();
            file.fill(from, &mut packed[starts[first] as usize..starts[end] as usize]).ok()?;
            from += sizes[first..end].iter().sum::<u64>();
        }
        packed[packed.len() - 1] = 0;
        Some(packed.len())
    }
}

/// Whether the GPU can take this chunk. Where a pointwise file has no table, what passes for one chunk is really many.
fn fits(codec: &Codec, chunk: &Chunk) -> bool {
    chunk.points <= MOST_POINTS.min(codec.chunk_points.unwrap_or(u64::MAX))
}

/// The bytes of each layer of a chunk, or `None` if the chunk does not hold what it says.
fn layer_sizes(codec: &Codec, format: u8, file: &Span, chunk: &Chunk) -> Option<[u64; LAYERS]> {
    let mut sizes = [0; LAYERS];
    if format < 6 {
        sizes[0] = chunk.end.min(file.end).checked_sub(chunk.start + codec.stride as u64)?;
        return Some(sizes);
    }
    let (stated, head) = chunks::layered(codec, file, chunk.start).ok()?;
    let standard = match format {
        7 => LAYERS - 1,
        8 | 10 => LAYERS,
        _ => LAYERS - 2,
    };
    for (layer, size) in sizes[..standard].iter_mut().enumerate() {
        *size = number::<u32>(&head, 4 * (layer + 1)).into();
    }
    (stated.points >= chunk.points).then_some(sizes)
}
