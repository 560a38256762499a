//! Which bytes of a remote LAZ file a read needs: its chunks, or where that pays only some layers of each.
//!
//! A chunk's head says where its layers are, so the exact ranges take a second request. The layers that jobs read most
//! come first, though. So the first request asks for as large a share of the chunk as the latest chunk needed.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use super::chunks::Chunk;
use crate::source::formats::input::number;
use crate::storage::{self, Download, ReadAt};

/// Leaving out fewer of a chunk's bytes than this is not worth a request for each chunk.
const LEAST_SAVING: f64 = (16 << 10) as f64;
/// Nor is it where more than this share of a chunk is needed.
const LARGEST_SHARE: f64 = 0.85;
/// A guess is this much larger than the latest chunk's need, so that most are enough.
const SPARE: f64 = 1.06;
/// There is no more guessing while over one part in this many of what has been fetched was not needed.
const WASTE_SHARE: u64 = 8;

/// The layers that a read wants.
pub(super) struct WantedLayers {
    /// The bytes of a record, with which a chunk begins.
    pub stride: usize,
    /// A flag for each layer of a chunk. There are none if its points are coded whole.
    pub flags: Vec<bool>,
}

/// What the chunks that have come so far needed.
#[derive(Default)]
struct Experience {
    /// The share of the latest chunk that its first request should have had.
    first_share: f64,
    needed: u64,
    wasted: u64,
}

/// A download for each of `chunks`. `sample` is a chunk whose head has been read already.
pub(super) fn of_chunks(
    file: &Arc<dyn ReadAt>,
    chunks: &[Chunk],
    sample: &Chunk,
    layers: WantedLayers,
) -> Vec<Download> {
    let is_choosy = layers.flags.contains(&false);
    let of_sample = is_choosy.then(|| layers.ranges_in(&**file, sample)).flatten();
    let share_of = |ranges: &[Range<u64>]| ranges.iter().map(length).sum::<u64>() as f64 / bytes_of(sample);
    // A small chunk is mostly its head and the ends of its layers, so it says little of the others.
    let (share, first_share) = match &of_sample {
        Some(ranges) if bytes_of(sample) >= LEAST_SAVING => (share_of(ranges), share_of(&ranges[..1])),
        Some(_) => (0.5, 0.0),
        None => (1.0, 1.0),
    };
    let pays = |chunk: &Chunk| share <= LARGEST_SHARE && (1.0 - share) * bytes_of(chunk) >= LEAST_SAVING;
    let experience = Arc::new(Mutex::new(Experience { first_share, ..Experience::default() }));
    let layers = Arc::new(layers);
    let of_run = |run: &[Chunk]| match pays(&run[0]) {
        true => run.iter().map(|&chunk| of_layers(file, chunk, layers.clone(), experience.clone())).collect(),
        false => Download::for_each(file, run.iter().map(|chunk| vec![chunk.start..chunk.end; 1]).collect()),
    };
    chunks.chunk_by(|a, b| pays(a) == pays(b)).flat_map(of_run).collect()
}

fn of_layers(
    file: &Arc<dyn ReadAt>,
    chunk: Chunk,
    layers: Arc<WantedLayers>,
    experience: Arc<Mutex<Experience>>,
) -> Download {
    // The length of the first request, until the head has shown how good a guess that was.
    let guessed = Mutex::new(None);
    Download::in_steps(file, chunk.end - chunk.start, move |so_far| {
        let mut experience = experience.lock().unwrap_or_else(PoisonError::into_inner);
        let mut guessed = guessed.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(ranges) = layers.ranges_in(so_far, &chunk) else {
            let bytes = *guessed.get_or_insert_with(|| experience.guess(&chunk).max(layers.head_bytes() as u64));
            return vec![chunk.start..chunk.end.min(chunk.start + bytes); 1];
        };
        if let Some(guess) = guessed.take() {
            experience.learn(&chunk, length(&ranges[0]), guess);
        }
        ranges
    })
}

impl WantedLayers {
    fn head_bytes(&self) -> usize {
        self.stride + 4 * (1 + self.flags.len())
    }

    /// The requests for a chunk's head and its wanted layers. `None` if the head cannot be read.
    fn ranges_in(&self, file: &dyn ReadAt, chunk: &Chunk) -> Option<Vec<Range<u64>>> {
        let mut head = vec![0; self.head_bytes()];
        file.read_exact_at(&mut head, chunk.start).ok()?;
        let mut at = chunk.start + head.len() as u64;
        let mut ranges = vec![chunk.start..at; 1];
        for (layer, &is_wanted) in self.flags.iter().enumerate() {
            let start = at;
            at += u64::from(number::<u32>(&head, self.stride + 4 * (layer + 1)));
            if is_wanted {
                ranges.push(start..at.min(chunk.end));
            }
        }
        Some(storage::merged(ranges))
    }
}

impl Experience {
    fn guess(&self, chunk: &Chunk) -> u64 {
        let is_wasteful = self.wasted * WASTE_SHARE > self.needed + self.wasted;
        if is_wasteful { 0 } else { (bytes_of(chunk) * self.first_share * SPARE) as u64 }
    }

    fn learn(&mut self, chunk: &Chunk, needed: u64, guess: u64) {
        self.first_share = needed as f64 / bytes_of(chunk);
        self.needed += needed;
        self.wasted += guess.saturating_sub(needed);
    }
}

fn length(range: &Range<u64>) -> u64 {
    range.end - range.start
}

fn bytes_of(chunk: &Chunk) -> f64 {
    chunk.end.saturating_sub(chunk.start) as f64
}
