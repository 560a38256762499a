//! Compresses records in chunks, several at a time.

use std::io::{self, Seek, SeekFrom, Write};

use laz::laszip::{ChunkTable, ChunkTableEntry};
use laz::record::{LayeredPointRecordCompressor, RecordCompressor, SequentialPointRecordCompressor};
use laz::{LazItemRecordBuilder, LazVlr, LazVlrBuilder};
use rayon::prelude::*;

use super::las::{Outline, put, record};
use crate::output::OutputFile;
use crate::source::formats::number;

/// The usual size, which every reader takes.
const CHUNK_POINTS: usize = 50_000;

pub(super) struct Compressor {
    vlr: LazVlr,
    layered: bool,
    stride: usize,
    waiting: Vec<u8>,
    table: ChunkTable,
}

impl Compressor {
    /// Adds the record that says how the file is compressed.
    pub(super) fn new(outline: &mut Outline) -> io::Result<Self> {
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
            vlr,
            layered: outline.format >= 6,
            stride: outline.stride,
            waiting: Vec::new(),
            table: ChunkTable::default(),
        })
    }

    pub(super) fn push(&mut self, records: &[u8], sink: &mut OutputFile) -> io::Result<()> {
        self.waiting.extend_from_slice(records);
        let round = 2 * rayon::current_num_threads() * CHUNK_POINTS * self.stride;
        self.compress(self.waiting.len() / round * round, sink)
    }

    /// Writes the last chunks and the table, and notes the table's place at `start`, where the points begin.
    pub(super) fn finish(mut self, start: u64, sink: &mut OutputFile) -> io::Result<()> {
        self.compress(self.waiting.len(), sink)?;
        let table = sink.stream_position()?;
        self.table.write_to(&mut *sink, &self.vlr)?;
        let end = sink.stream_position()?;
        sink.seek(SeekFrom::Start(start))?;
        sink.write_all(&table.to_le_bytes())?;
        sink.seek(SeekFrom::Start(end)).map(drop)
    }

    fn compress(&mut self, bytes: usize, sink: &mut OutputFile) -> io::Result<()> {
        let chunk = |records: &[u8]| -> io::Result<Vec<u8>> {
            let mut coder: Box<dyn RecordCompressor<Vec<u8>>> = match self.layered {
                true => Box::new(LayeredPointRecordCompressor::new(Vec::new())),
                false => Box::new(SequentialPointRecordCompressor::new(Vec::new())),
            };
            coder.set_fields_from(self.vlr.items()).map_err(io::Error::other)?;
            coder.compress_many(records)?;
            coder.done().map(|()| coder.box_into_inner())
        };
        for chunk in self.waiting[..bytes]
            .par_chunks(CHUNK_POINTS * self.stride)
            .with_max_len(1)
            .map(chunk)
            .collect::<io::Result<Vec<_>>>()?
        {
            sink.write_all(&chunk)?;
            self.table.push(ChunkTableEntry { point_count: CHUNK_POINTS as u64, byte_count: chunk.len() as u64 });
        }
        self.waiting.drain(..bytes);
        Ok(())
    }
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
