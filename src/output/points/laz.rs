//! Compresses records in chunks, on threads of its own, while the writer takes more records and writes earlier chunks.

use std::collections::VecDeque;
use std::io::{self, Seek, SeekFrom, Write};
use std::sync::Arc;

use crossbeam_channel::{Receiver, bounded};
use laz::laszip::{ChunkTable, ChunkTableEntry};
use laz::record::{LayeredPointRecordCompressor, RecordCompressor, SequentialPointRecordCompressor};
use laz::{LazItemRecordBuilder, LazVlr, LazVlrBuilder};
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::las::{CHUNK_POINTS, CHUNKS_A_THREAD, Outline, put, record};
use crate::output::OutputFile;
use crate::source::formats::number;
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::host::{Permit, Permits};

/// What all the files that are being written share.
pub(super) struct Compressors {
    /// A writer waits for chunks, so it must not be one of these threads.
    threads: ThreadPool,
    /// One for each chunk that may be under way.
    permits: Permits,
}

impl Compressors {
    pub(super) fn new(threads: usize) -> Result<Self> {
        // A thread that panics drops its sender, which the writer reports. Without a handler, rayon would abort.
        let pool = ThreadPoolBuilder::new().num_threads(threads).panic_handler(drop).build();
        let failure =
            |cause| Error::new(ErrorKind::Memory, "cannot start a thread").because(cause).help("use fewer threads");
        Ok(Self { threads: pool.map_err(failure)?, permits: Permits::new(CHUNKS_A_THREAD * threads) })
    }
}

/// The chunks of one file.
pub(super) struct Compressor<'a> {
    vlr: Arc<LazVlr>,
    layered: bool,
    stride: usize,
    /// The records of the chunk that is not yet full.
    records: Vec<u8>,
    shared: &'a Compressors,
    /// The chunks that are being compressed or wait to be written, in order.
    under_way: VecDeque<(Receiver<io::Result<Vec<u8>>>, Permit)>,
    table: ChunkTable,
}

impl<'a> Compressor<'a> {
    /// Adds the record that says how the file is compressed.
    pub(super) fn new(outline: &mut Outline, shared: &'a Compressors) -> io::Result<Self> {
        let items =
            |extra| LazItemRecordBuilder::default_for_point_format_id(outline.format, extra).map_err(io::Error::other);
        let plain: u16 = items(0)?.iter().map(|item| item.size()).sum();
        let vlr = LazVlrBuilder::new(items(outline.stride as u16 - plain)?)
            .with_fixed_chunk_size(CHUNK_POINTS as u32)
            .build();
        let mut data = Vec::new();
        vlr.write_to(&mut data)?;
        state_waveform_version(&mut data);
        outline.records.push(record(LazVlr::USER_ID, LazVlr::RECORD_ID, data));
        Ok(Self {
            vlr: vlr.into(),
            layered: outline.format >= 6,
            stride: outline.stride,
            records: Vec::new(),
            shared,
            under_way: VecDeque::new(),
            table: ChunkTable::default(),
        })
    }

    pub(super) fn push(&mut self, records: Vec<u8>, sink: &mut OutputFile) -> io::Result<()> {
        let chunk_bytes = CHUNK_POINTS * self.stride;
        if self.records.is_empty() && records.len() == chunk_bytes {
            self.records = records;
            return self.start_chunk(sink);
        }
        let mut records = &records[..];
        while !records.is_empty() {
            let room = chunk_bytes - self.records.len();
            let (taken, rest) = records.split_at(room.min(records.len()));
            self.records.reserve_exact(room);
            self.records.extend_from_slice(taken);
            records = rest;
            if self.records.len() == chunk_bytes {
                self.start_chunk(sink)?;
            }
        }
        Ok(())
    }

    /// Takes a chunk that was compressed elsewhere. No records may be waiting for their chunk to fill.
    pub(super) fn push_chunk(&mut self, chunk: &[u8], sink: &mut OutputFile) -> io::Result<()> {
        while self.write_earliest(sink)? {}
        self.write_chunk(chunk, sink)
    }

    /// Writes the last chunks and the table, and notes the table's place at `start`, where the points begin.
    pub(super) fn finish(mut self, start: u64, sink: &mut OutputFile) -> io::Result<()> {
        if !self.records.is_empty() {
            self.start_chunk(sink)?;
        }
        while self.write_earliest(sink)? {}
        let table = sink.stream_position()?;
        self.table.write_to(&mut *sink, &self.vlr)?;
        let end = sink.stream_position()?;
        sink.seek(SeekFrom::Start(start))?;
        sink.write_all(&table.to_le_bytes())?;
        sink.seek(SeekFrom::Start(end)).map(drop)
    }

    fn start_chunk(&mut self, sink: &mut OutputFile) -> io::Result<()> {
        // A file that holds permits must not wait for one, since the others may all be waiting too.
        let permit = loop {
            match self.shared.permits.try_take() {
                Some(permit) => break permit,
                None if self.write_earliest(sink)? => {}
                None => break self.shared.permits.take(),
            }
        };
        let records = std::mem::take(&mut self.records);
        let vlr = self.vlr.clone();
        let layered = self.layered;
        let (to_writer, compressed) = bounded(1);
        self.under_way.push_back((compressed, permit));
        // If nobody listens, the writer has failed.
        self.shared.threads.spawn_fifo(move || drop(to_writer.send(compress(&records, &vlr, layered))));
        while self.under_way.front().is_some_and(|(compressed, _)| !compressed.is_empty()) {
            self.write_earliest(sink)?;
        }
        Ok(())
    }

    /// Waits for the earliest chunk that is under way, and writes it. Returns false if there is none.
    fn write_earliest(&mut self, sink: &mut OutputFile) -> io::Result<bool> {
        let Some((compressed, _permit)) = self.under_way.pop_front() else { return Ok(false) };
        let chunk = compressed.recv().map_err(|_| io::Error::other("a thread panicked"))??;
        self.write_chunk(&chunk, sink).map(|()| true)
    }

    fn write_chunk(&mut self, chunk: &[u8], sink: &mut OutputFile) -> io::Result<()> {
        self.table.push(ChunkTableEntry { point_count: CHUNK_POINTS as u64, byte_count: chunk.len() as u64 });
        sink.write_all(chunk)
    }
}

fn compress(records: &[u8], vlr: &LazVlr, layered: bool) -> io::Result<Vec<u8>> {
    let mut coder: Box<dyn RecordCompressor<Vec<u8>>> = match layered {
        true => Box::new(LayeredPointRecordCompressor::new(Vec::new())),
        false => Box::new(SequentialPointRecordCompressor::new(Vec::new())),
    };
    coder.set_fields_from(vlr.items()).map_err(io::Error::other)?;
    coder.compress_many(records)?;
    coder.done().map(|()| coder.box_into_inner())
}

/// The `laz` crate calls its coder of formats 4 and 5's waveform packets version 2. LASzip has the same coder only as
/// version 1, and refuses any other.
fn state_waveform_version(record: &mut [u8]) {
    const ITEMS: usize = 34;
    const WAVE_PACKET_13: u16 = 9;
    // Each item is a type, a size and a version.
    for item in record[ITEMS..].chunks_exact_mut(6).filter(|item| number::<u16>(item, 0) == WAVE_PACKET_13) {
        put(item, 4, 1u16);
    }
}
