//! Gathers records into the chunks of their files on the GPU, compresses them there, and hands them on.
//!
//! Each chunk has a slot in a batch. When a batch is full it is encoded, and its chunks are sent to the threads that
//! bring them back. It is filled again once they have all been dropped. Meanwhile the other batch is filled.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Zeroable;
use crossbeam_channel::{Receiver, Sender, unbounded};

use super::memory::Pinned;
use super::{Context, Memory, Module, Shape};
use crate::pipeline::Device;
use crate::plan::RecordBuffers;
use crate::source::formats::RecordSummary;
use crate::source::points::EncodedChunk;
use crate::util::error::{Error, Result};

/// One chunk of a file, which is still on the GPU.
pub(crate) struct DeviceChunk {
    pub file: usize,
    /// What its records were, if it is compressed. Else it is still those records.
    pub encoded: Option<RecordSummary>,
    bytes: Range<usize>,
    batch: Arc<BatchLoan>,
}

/// A batch that may not be filled again until this is dropped.
struct BatchLoan {
    memory: Arc<Memory>,
    give_back: Sender<Arc<Memory>>,
}

impl Drop for BatchLoan {
    fn drop(&mut self) {
        // If nobody listens, the pass has ended.
        let _ = self.give_back.send(self.memory.clone());
    }
}

/// The pinned slots through which chunks come back. Any thread may use them.
pub(crate) struct ChunkFetcher(Sender<Pinned>, Receiver<Pinned>);

impl ChunkFetcher {
    pub(crate) fn new(context: &Context, buffers: &RecordBuffers) -> Result<Self> {
        let (give_back, slots) = unbounded();
        for _ in 0..buffers.fetchers {
            give_back.send(context.pin("slots for chunks", buffers.slot_bytes)?).expect("the receiver is held here");
        }
        Ok(Self(give_back, slots))
    }

    pub(crate) fn fetch(&self, chunk: &DeviceChunk) -> Result<Vec<u8>> {
        let mut slot = self.1.recv().expect("a sender is held here");
        let used = &mut slot[..chunk.bytes.len()];
        let bytes = chunk.batch.memory.read_beside(chunk.bytes.start, used).map(|()| used.to_vec());
        self.0.send(slot).expect("the receiver is held here");
        bytes
    }
}

/// The encoder's kernel, and its working space.
pub(super) struct Encoder {
    pub module: Arc<Module>,
    pub memory: Memory,
}

pub(super) struct ChunkQueue {
    buffers: RecordBuffers,
    record_bytes: usize,
    encoder: Option<Encoder>,
    /// The batch that is being filled, and the file and the number of points of each of its chunks so far.
    filling: Option<Arc<Memory>>,
    chunks: Vec<(usize, usize)>,
    give_back: Sender<Arc<Memory>>,
    free: Receiver<Arc<Memory>>,
    to_fetchers: Sender<DeviceChunk>,
}

impl ChunkQueue {
    pub(super) fn new(
        context: &Context,
        buffers: &RecordBuffers,
        record_bytes: usize,
        encoder: Option<Encoder>,
        to_fetchers: Sender<DeviceChunk>,
    ) -> Result<Self> {
        let (give_back, free) = unbounded();
        for _ in 0..buffers.batches {
            let batch = context.allocate("chunks of records", buffers.batch_bytes())?;
            give_back.send(batch.into()).expect("the receiver is held here");
        }
        let buffers = buffers.clone();
        Ok(Self { buffers, record_bytes, encoder, filling: None, chunks: Vec::new(), give_back, free, to_fetchers })
    }

    /// Makes room for a file's next records. Returns their address and how many fit there, from 1 to `wanted`.
    /// They must be queued for writing before the next call.
    pub(super) fn claim(&mut self, file: usize, wanted: usize) -> Result<(u64, usize)> {
        let full = self.buffers.slot_bytes / self.record_bytes;
        if !self.chunks.last().is_some_and(|&(last, points)| last == file && points < full) {
            if self.chunks.len() == self.buffers.chunks {
                self.send_batch()?;
            }
            self.chunks.push((file, 0));
        }
        // The slots are side by side, so a run of records goes on from a full one into the next.
        let (_, begun) = self.chunks.pop().expect("a chunk has begun");
        let start = self.chunks.len() * full + begun;
        let count = wanted.min(self.buffers.chunks * full - start);
        let end = begun + count;
        self.chunks.extend((0..end).step_by(full).map(|first| (file, full.min(end - first))));
        let batch = self.filling.get_or_insert_with(|| self.free.recv().expect("a sender is held here"));
        Ok((batch.address(start * self.record_bytes, count * self.record_bytes), count))
    }

    /// Encodes the chunks so far, and sends them on. Each must be full or the last of its file.
    pub(super) fn send_batch(&mut self) -> Result<()> {
        let Some(memory) = self.filling.take() else { return Ok(()) };
        let entry = |&(_, points): &(usize, usize)| EncodedChunk { points: points as u32, ..EncodedChunk::zeroed() };
        let mut table = Vec::from_iter(self.chunks.iter().map(entry));
        match &self.encoder {
            Some(encoder) => encoder.encode(&memory, &self.buffers, &mut table)?,
            None => memory.context().finish()?,
        }
        let batch = Arc::new(BatchLoan { memory, give_back: self.give_back.clone() });
        for (slot, ((file, points), entry)) in self.chunks.drain(..).zip(table).enumerate() {
            let encoded = (entry.bytes > 0).then(|| summary_of(&entry));
            let length = if encoded.is_some() { entry.bytes as usize } else { points * self.record_bytes };
            let start = slot * self.buffers.slot_bytes;
            let chunk = DeviceChunk { file, encoded, bytes: start..start + length, batch: batch.clone() };
            // If nobody listens, a later stage has failed.
            self.to_fetchers.send(chunk).map_err(|_| Error::cancelled())?;
        }
        Ok(())
    }
}

impl Encoder {
    /// Compresses the first slots of a batch, one for each entry of the table, and waits for that.
    fn encode(&self, batch: &Memory, buffers: &RecordBuffers, table: &mut [EncodedChunk]) -> Result<()> {
        let table_at = buffers.encoder_bytes() - buffers.chunks * size_of::<EncodedChunk>();
        self.memory.write(table_at, bytemuck::cast_slice(table))?;
        let words = [
            self.memory.address(table_at, size_of_val(table)),
            batch.address(0, table.len() * buffers.slot_bytes),
            self.memory.address(0, table_at),
        ];
        let shape = Shape { blocks: [table.len() as u32, 1, 1], threads: [32, 1, 1], shared_bytes: 0 };
        // SAFETY: the words are a `laz::EncodeLaunch`, and there is a slot and working space for each entry.
        unsafe { self.module.launch_with(0, shape, &words)? };
        self.memory.read(table_at, bytemuck::cast_slice_mut(table))
    }
}

fn summary_of(chunk: &EncodedChunk) -> RecordSummary {
    RecordSummary { by_return: chunk.by_return.map(u64::from), ranges: chunk.ranges, times: chunk.times }
}
