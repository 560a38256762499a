//! Decodes LAZ on the CPU, a chunk to a part, and only the layers that a job reads.

use std::io::{self, BufReader, Seek};
use std::ops::Range;
use std::sync::Arc;

use laz::record::{LayeredPointRecordDecompressor, RecordDecompressor, SequentialPointRecordDecompressor};
use laz::{DecompressionSelection as Layers, LazItemType, LazVlr};

use super::chunks::{self, Chunk};
use super::copc::Octree;
use super::downloads::{self, WantedLayers};
use super::header::{LasHeader, RECORD_SIZES};
use super::old_colour::OldColour;
use super::packer::{ChunkPacker, FAULTS, TIME_LAYER};
use super::shallow::Shallow;
use super::times::Times;
use super::{DecodableFields, Las};
use crate::source::formats::input::{SURPLUS, Span, damaged, guarded, number};
use crate::source::formats::records::Picker;
use crate::source::formats::{Header, Reader};
use crate::source::points::{Batch, DeviceDecoder, Filled, PackedChunk, Part};
use crate::storage::Download;
use crate::util::error::{Error, Result};
use crate::util::human;

/// No coder gets a point into less of a byte than this, so a count beyond it is a lie.
const MOST_POINTS_A_BYTE: u64 = 10_000;

/// How a file is compressed.
pub(super) struct Codec {
    vlr: LazVlr,
    format: u8,
    pub stride: usize,
    pub chunked: bool,
    /// `None` where chunks vary in size, or there are none.
    pub chunk_points: Option<u64>,
    /// How many each chunk has, or 0 where points are coded whole.
    pub layers: usize,
    /// `None` if only the CPU can decode it.
    pub packer: Option<ChunkPacker>,
}

impl Las {
    pub(super) fn open_compressed(&mut self, las: &LasHeader, header: &mut Header) -> Result<()> {
        let file = self.input.open()?.part(las.start, u64::MAX);
        if las.points == 0 {
            // An empty file has a table and little else.
            let empty = las.end.saturating_sub(las.start) < 2 * las.stride as u64 + 64;
            return if empty { Ok(()) } else { Err(damaged("it holds compressed points, but its header counts none")) };
        }
        let mut codec = Codec::new(las)?;
        // Found now, so that a cut-off file is refused before any work. They are not kept, so memory stays flat.
        let chunks = chunks::find(&codec, &file, las.points)?;
        if chunks.iter().any(|chunk| chunk.points / MOST_POINTS_A_BYTE > chunk.end.saturating_sub(chunk.start)) {
            return Err(damaged(format!("it is too small to hold {} points", human::count(las.points))));
        }
        if chunks.last().map_or(Ok(false), |last| chunks::has_more(&codec, &file, last))? {
            header.notes.push(SURPLUS.into());
        }
        let largest = chunks.iter().map(|chunk| chunk.end - chunk.start).max().filter(|_| codec.layers > 0);
        header.scratch += (1 << 20) + 2 * largest.unwrap_or(0);
        header.nanoseconds = 300.0;
        // A file that was rewritten in chunks of one size is not COPC, whatever records it has kept.
        let info = las.record("copc", 1).filter(|_| codec.layers > 0 && codec.chunk_points.is_none());
        self.octree = info.and_then(|info| Octree::new(info, las.scales));
        if self.octree.is_some() {
            header.format = header.format.replace("LAZ", "COPC");
        }
        codec.packer = ChunkPacker::new(&codec, &codec.vlr, las.format, &file, &chunks);
        self.codec = Some(codec);
        Ok(())
    }
}

impl Codec {
    fn new(las: &LasHeader) -> Result<Self> {
        let record = las
            .record(LazVlr::USER_ID, LazVlr::RECORD_ID)
            .ok_or_else(|| damaged("it is compressed, but does not say how"))?;
        let vlr = LazVlr::from_buffer(record)
            .map_err(|cause| damaged(format!("its LASzip record is not understood: {cause}")))?;
        let compressor = number::<u16>(record, 0);
        let chunk_points = number::<u32>(record, 12);
        let layers = vlr.items().iter().map(|item| match item.item_type() {
            LazItemType::Point14 => 9,
            LazItemType::RGB14 | LazItemType::WavePacket14 => 1,
            LazItemType::RGBNIR14 => 2,
            LazItemType::Byte14(bytes) => bytes.into(),
            _ => 0,
        });
        let chunked = compressor != 1;
        let codec = Self {
            format: las.format,
            stride: las.stride,
            chunked,
            chunk_points: (chunked && chunk_points != u32::MAX && chunk_points != 0).then_some(chunk_points.into()),
            layers: layers.sum(),
            packer: None,
            vlr,
        };
        let first = codec.vlr.items().first().map(|item| item.item_type());
        let expected = if las.format < 6 { LazItemType::Point10 } else { LazItemType::Point14 };
        if !(1..=3).contains(&compressor) || first != Some(expected) || codec.vlr.items_size() != las.stride as u64 {
            return Err(damaged(format!("its LASzip record does not describe point format {}", las.format)));
        }
        Ok(codec)
    }

    /// Each chunk of the file, with the part that reads these fields of it. Only those that are `wanted` can be read.
    pub(super) fn split_into_chunks<'a>(
        &'a self,
        las: &Las,
        file: Span,
        fields: &[usize],
        wanted: &dyn Fn(&Chunk) -> bool,
    ) -> Result<impl Iterator<Item = (Chunk, Box<dyn Part + 'a>)> + Send + use<'a>> {
        let chunks = chunks::find(self, &file, las.points)?;
        let count = chunks.len();
        let picker = las.picker(fields);
        let decodable = las.decodable(fields).map(Arc::new);
        let is_wanted = Vec::from_iter(chunks.iter().map(wanted));
        let mut downloads = file.remote().zip(chunks.first()).map(|(remote, first)| {
            let wanted = Vec::from_iter(chunks.iter().copied().filter(wanted));
            downloads::of_chunks(remote, &wanted, first, self.wanted_layers(&picker)).into_iter()
        });
        Ok(chunks.into_iter().enumerate().map(move |(number, chunk)| {
            let download = downloads.as_mut().filter(|_| is_wanted[number]).and_then(Iterator::next);
            let file = file.part(chunk.start, chunk.end).through(download);
            let last = number + 1 == count;
            let part = Compressed {
                decoding: Some(Decoding { codec: self, file, chunk, number, last }),
                number,
                chunk,
                picker: picker.clone(),
                decodable: decodable.clone(),
                left: 0..chunk.points,
                decoder: None,
            };
            (chunk, Box::new(part) as Box<dyn Part>)
        }))
    }

    /// Which layers of a chunk are read for these columns.
    fn wanted_layers(&self, picker: &Picker) -> WantedLayers {
        const OF_POINT: [u32; 9] = [
            Layers::ALL,
            Layers::Z,
            Layers::CLASSIFICATION,
            Layers::FLAGS,
            Layers::INTENSITY,
            Layers::SCAN_ANGLE,
            Layers::USER_DATA,
            Layers::POINT_SOURCE_ID,
            Layers::GPS_TIME,
        ];
        let layers = self.vlr.items().iter().flat_map(|item| match item.item_type() {
            LazItemType::Point14 => OF_POINT.into(),
            LazItemType::RGB14 => vec![Layers::RGB],
            LazItemType::RGBNIR14 => vec![Layers::RGB, Layers::NIR],
            LazItemType::WavePacket14 => vec![Layers::WAVEPACKET],
            LazItemType::Byte14(bytes) => vec![Layers::ALL_EXTRA_BYTES; bytes.into()],
            _ => Vec::new(),
        });
        let selected = self.layers_of(picker).0;
        let flags = layers.map(|layer| layer == Layers::ALL || selected & layer != 0).collect();
        WantedLayers { stride: self.stride, flags }
    }

    /// The layers of formats 6 to 10 that hold these columns.
    fn layers_of(&self, picker: &Picker) -> Layers {
        let layer = |at: usize| match at {
            _ if at >= RECORD_SIZES[usize::from(self.format)] => Layers::ALL_EXTRA_BYTES,
            8 => Layers::Z,
            12 => Layers::INTENSITY,
            15 => Layers::FLAGS,
            16 => Layers::CLASSIFICATION,
            17 => Layers::USER_DATA,
            18 => Layers::SCAN_ANGLE,
            20 => Layers::POINT_SOURCE_ID,
            22 => Layers::GPS_TIME,
            30..36 => Layers::RGB,
            36 => Layers::NIR,
            _ => Layers::XY_RETURNS_CHANNEL,
        };
        Layers(picker.slices.iter().map(|slice| layer(slice.at)).reduce(|a, b| a | b).unwrap_or(Layers::ALL))
    }
}

struct Decoder {
    records: Box<dyn RecordDecompressor<Shallow<BufReader<Span>>> + Send>,
    /// For a layered chunk whose times are wanted, and are not all the same.
    times: Option<Times>,
}

struct Compressed<'a> {
    /// `None` once it is packed: thousands of chunks are in flight, and must not hold their files open.
    decoding: Option<Decoding<'a>>,
    number: usize,
    chunk: Chunk,
    picker: Picker,
    decodable: Option<Arc<DecodableFields>>,
    left: Range<u64>,
    /// Made on the first read, by the thread that decodes.
    decoder: Option<Decoder>,
}

struct Decoding<'a> {
    codec: &'a Codec,
    file: Span,
    chunk: Chunk,
    number: usize,
    last: bool,
}

impl Decoding<'_> {
    /// A decoder of the chunk that begins at byte `start`.
    fn start(&self, start: u64, picker: &Picker) -> Result<Decoder> {
        let bytes = Shallow::new(BufReader::with_capacity(1 << 15, self.file.part(start, u64::MAX)));
        let items = self.codec.vlr.items();
        let unsupported = |cause| damaged(format!("its compression is not supported: {cause}"));
        if self.codec.layers > 0 {
            // The decoder allocates whatever the layers' sizes say, so they are checked first.
            let (stated, head) = chunks::layered(self.codec, &self.file, start)
                .map_err(|_| self.fault("its layers do not fit in it"))?;
            if stated.points < self.chunk.points {
                return Err(self.fault(format!("it holds {} points, not {}", stated.points, self.chunk.points)));
            }
            let layers = self.codec.layers_of(picker);
            let times = if layers.should_decompress_gps_time() { self.times(start, &head)? } else { None };
            let mut decoder = LayeredPointRecordDecompressor::new(bytes);
            decoder.set_fields_from(items).map_err(unsupported)?;
            decoder.set_selection(Layers(layers.0 & !Layers::GPS_TIME));
            return Ok(Decoder { records: Box::new(decoder), times });
        }
        let mut decoder = SequentialPointRecordDecompressor::new(bytes);
        for &item in items {
            match (item.item_type(), item.version()) {
                (LazItemType::RGB12, 1) => decoder.add_field_decompressor(OldColour::new()),
                _ => decoder.set_fields_from(&vec![item]).map_err(unsupported)?,
            }
        }
        Ok(Decoder { records: Box::new(decoder), times: None })
    }

    /// `head` is the chunk's count of points and the size of each layer, which follow its first record.
    fn times(&self, start: u64, head: &[u8]) -> Result<Option<Times>> {
        let size = |layer: usize| number::<u32>(head, 4 * (layer + 1)) as usize;
        if size(TIME_LAYER) == 0 {
            return Ok(None);
        }
        let load = |layer: usize| {
            let before = self.codec.stride + head.len() + (0..layer).map(size).sum::<usize>();
            self.file.load(start + before as u64, size(layer))
        };
        let times = Times::new(&self.file.load(start, self.codec.stride)?, load(0)?, load(TIME_LAYER)?);
        times.map(Some).map_err(|_| self.fault(FAULTS[0]))
    }

    /// Decodes records from point `first` on. Where a file has no table, they can run on into the next chunk.
    fn decode(&self, decoder: &mut Decoder, picker: &Picker, mut first: u64, mut records: &mut [u8]) -> io::Result<()> {
        decoder.records.get_mut().mark();
        let each = self.codec.chunk_points.unwrap_or(u64::MAX);
        while !records.is_empty() {
            if first > 0 && first.is_multiple_of(each) {
                *decoder =
                    self.start(decoder.records.get_mut().stream_position()?, picker).map_err(io::Error::other)?;
            }
            let count = (each - first % each).min((records.len() / self.codec.stride) as u64);
            let (now, later) = records.split_at_mut(count as usize * self.codec.stride);
            decoder.records.decompress_many(now)?;
            if let Some(times) = &mut decoder.times {
                now.chunks_exact_mut(self.codec.stride).try_for_each(|record| times.fill(record))?;
            }
            first += count;
            records = later;
        }
        // A sound pointwise chunk ends exactly where the next begins.
        let whole = first == self.chunk.points && self.codec.layers == 0 && !self.last;
        if whole && decoder.records.get_mut().stream_position()? != self.chunk.end {
            return Err(io::Error::other(FAULTS[1]));
        }
        Ok(())
    }

    fn fault(&self, cause: impl std::fmt::Display) -> Error {
        fault(self.number, &self.chunk, cause)
    }
}

fn fault(number: usize, chunk: &Chunk, cause: impl std::fmt::Display) -> Error {
    damaged(format!("chunk {number}, at byte {}, cannot be decoded: {cause}", human::count(chunk.start)))
}

impl Part for Compressed<'_> {
    fn count(&mut self) -> Result<u64> {
        Ok(self.left.end)
    }

    fn read(&mut self, out: &mut Batch<'_>) -> Result<Filled> {
        let Self { decoding, picker, left, decoder, .. } = self;
        let decoding = decoding.as_ref().expect("a part that was packed is not read");
        let decoder = match decoder {
            Some(decoder) => decoder,
            none => none.insert(decoding.start(decoding.chunk.start, picker)?),
        };
        picker.read(left, out, |first, records| {
            guarded(|| decoding.decode(decoder, picker, first, records)).map_err(|cause| match cause.kind() {
                io::ErrorKind::UnexpectedEof => decoding.fault(FAULTS[0]),
                _ => decoding.fault(cause),
            })
        })
    }

    fn pack(&mut self, device_decoder: &DeviceDecoder, out: &mut [u8]) -> Option<PackedChunk> {
        let layers = self.decodable.as_ref().filter(|decodable| decodable.suits(device_decoder))?.layers();
        let Decoding { codec, file, chunk, last, .. } = self.decoding.as_ref()?;
        // The file may have changed since the plan was made.
        let points = (chunk.points <= device_decoder.estimate.longest).then_some(chunk.points as usize)?;
        let bytes = codec.packer.as_ref()?.pack(codec, (file, chunk, *last), layers, out)?;
        self.decoding = None;
        Some(PackedChunk { bytes, points })
    }

    fn download(&self) -> Option<Download> {
        self.decoding.as_ref()?.file.download.clone()
    }

    fn report_fault(&self, found: u32) -> Result<()> {
        Err(fault(self.number, &self.chunk, FAULTS[(found as usize - 1).min(FAULTS.len() - 1)]))
    }
}
