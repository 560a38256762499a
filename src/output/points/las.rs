//! Writes records to a LAS or LAZ file, and then a header that is true of them.

use std::io::{self, Seek, SeekFrom, Write};

use super::files::Batches;
#[cfg(feature = "laz")]
use super::laz::{Compressor, Compressors};
use crate::output::OutputFile;
use crate::source::crs::{Crs, GeoKeys};
#[cfg(feature = "laz")]
use crate::source::formats::number;
use crate::source::formats::{Record, RecordSummary};
use crate::source::points::{Column, Decode, Dtype, Scale};
use crate::util::error::{Error, ErrorKind, Result};

const STANDARD_TIME_BIT: u8 = 1;
const INTERNAL_WAVEFORMS_BIT: u8 = 2;
const WKT_BIT: u8 = 16;
const WEEK: f64 = 604_800.0;

/// The usual size of a chunk of LAZ, which every reader takes.
pub(super) const CHUNK_POINTS: usize = 50_000;
/// For each thread, how many chunks may be being compressed or waiting to be written.
pub(super) const CHUNKS_A_THREAD: usize = 2;

/// About what compressing records of this size takes for each thread: the chunks, one being filled, and a coder.
pub(super) fn compressor_bytes(stride: usize) -> usize {
    (CHUNKS_A_THREAD + 1) * CHUNK_POINTS * stride + (2 << 20)
}

/// What a file is, but for its points.
#[derive(Clone)]
pub(super) struct Outline {
    /// A header of the right version and size. All that depends on the rest is overwritten.
    pub head: Vec<u8>,
    pub format: u8,
    pub stride: usize,
    pub scales: [Scale; 3],
    pub records: Vec<Record>,
    /// Whether the points' times must show if they are seconds of the week, since no header has said.
    pub infers_time: bool,
}

pub(super) fn record(user: &str, id: u16, data: Vec<u8>) -> Record {
    Record { user: user.into(), id, description: String::new(), extended: false, data }
}

pub(super) fn put(bytes: &mut [u8], at: usize, value: impl bytemuck::Pod) {
    bytes[at..at + size_of_val(&value)].copy_from_slice(bytemuck::bytes_of(&value));
}

/// Text in a field of fixed size, cut at a character and padded with zeros.
pub(super) fn put_text(field: &mut [u8], text: &str) {
    let length = (0..=text.len().min(field.len())).rfind(|&length| text.is_char_boundary(length)).unwrap_or(0);
    field.fill(0);
    field[..length].copy_from_slice(&text.as_bytes()[..length]);
}

/// A coordinate in steps from the offset.
pub(super) fn stored(value: f64, scale: Scale, axis: usize) -> Result<i32> {
    let steps = ((value - scale.offset) / scale.scale).round();
    (steps.abs() <= i32::MAX.into()).then_some(steps as i32).ok_or_else(|| {
        let scale_help = if value.is_finite() { "use a larger --scale, " } else { "" };
        Error::new(
            ErrorKind::Output,
            format!("a point has {} = {value}, which LAS cannot hold at scale {}", ["x", "y", "z"][axis], scale.scale),
        )
        .help(format!("{scale_help}leave such points out with --where, or write .parquet or .ply"))
    })
}

/// A round offset from which steps of this size reach all of a range, if any does.
pub(super) fn round_offset([low, high]: [f64; 2], step: f64) -> f64 {
    // A twentieth of what an `i32` reaches, at most.
    let unit = 10f64.powf((step.abs() * 1e8).log10().floor().max(0.0));
    let offset = (low.midpoint(high) / unit).round() * unit;
    if offset.is_finite() { offset + 0.0 } else { 0.0 }
}

impl Outline {
    /// Whether times are adjusted standard GPS time, or seconds of the week.
    pub(super) fn state_standard_time(&mut self, is_standard: bool) {
        self.head[6] = self.head[6] & !STANDARD_TIME_BIT | if is_standard { STANDARD_TIME_BIT } else { 0 };
    }

    /// Says that the file itself holds no waveform data.
    pub(super) fn drop_waveforms(&mut self) {
        self.head[6] &= !INTERNAL_WAVEFORMS_BIT;
        if self.head[25] >= 3 && self.head.len() >= 235 {
            put(&mut self.head, 227, 0u64);
        }
    }

    /// Replaces every record that states a CRS. Returns a note if this format cannot state it as readers expect.
    pub(super) fn state_system(&mut self, crs: &Crs) -> Option<String> {
        self.records.retain(|record| !record.states_crs());
        let wkt = crs.to_wkt();
        // Formats 6 and up must have WKT, and versions before 1.4 must have keys.
        let is_by_wkt = wkt.is_some() && self.head[25] >= 4 && (self.format >= 6 || crs.wkt().is_some());
        let mut records = Vec::new();
        if !is_by_wkt {
            let keys = crs.to_keys();
            records.push((GeoKeys::DIRECTORY_TAG, bytemuck::cast_slice(&keys.directory(0)).to_vec()));
            records.push((GeoKeys::DOUBLES_TAG, bytemuck::cast_slice(&keys.doubles).to_vec()));
            records.push((GeoKeys::TEXT_TAG, keys.text));
        }
        // Many readers understand only the keys that hold a code, and some of those look for WKT in any version.
        if let Some(wkt) = wkt.filter(|_| is_by_wkt || crs.epsg().is_none()) {
            records.push((Record::WKT, [wkt.as_bytes(), b"\0"].concat()));
        }
        records.retain(|(_, data)| !data.is_empty());
        self.records.extend(records.into_iter().map(|(id, data)| record(Record::PROJECTION, id, data)));
        self.head[6] = self.head[6] & !WKT_BIT | if is_by_wkt { WKT_BIT } else { 0 };
        (self.format >= 6 && !is_by_wkt).then(|| {
            "the CRS is written as GeoTIFF keys, which some readers ignore in this format; --crs takes WKT".into()
        })
    }

    /// Raises the version to the first that has the point format.
    pub(super) fn allow_format(&mut self) {
        let (minor, size) = match self.format {
            0..2 => return,
            2..4 => (2, 227),
            4..6 => (3, 235),
            _ => (4, 375),
        };
        if self.head[25] >= minor {
            return;
        }
        // A writer may have put bytes of its own after the older header's fields.
        self.head.truncate(if self.head[25] == 3 { 235 } else { 227 });
        self.head.resize(size, 0);
        self.head[25] = minor;
        put(&mut self.head, 94, size as u16);
    }

    fn is_modern(&self) -> bool {
        self.head[25] >= 4 && self.head.len() >= 375
    }
}

/// Consecutive points of a file.
pub(super) struct LasBatch {
    /// Their records, or one chunk of LAZ.
    pub bytes: Vec<u8>,
    pub summary: RecordSummary,
    /// A chunk must begin where one of the file's does, and have [`CHUNK_POINTS`] unless it is the last.
    pub is_chunk: bool,
}

impl LasBatch {
    pub(super) fn of_records(records: Vec<u8>, format: u8, stride: usize) -> Self {
        Self { summary: RecordSummary::of(&records, format, stride), bytes: records, is_chunk: false }
    }
}

/// Writes any number of files, from any threads. Those that are LAZ share the threads that compress.
pub(super) struct LasFiles {
    #[cfg(feature = "laz")]
    compressors: Option<Compressors>,
}

impl LasFiles {
    #[cfg_attr(not(feature = "laz"), expect(unused_variables))]
    pub(super) fn new(is_compressed: bool, threads: usize) -> Result<Self> {
        Ok(Self {
            #[cfg(feature = "laz")]
            compressors: is_compressed.then(|| Compressors::new(threads)).transpose()?,
        })
    }

    pub(super) fn write(
        &self,
        outline: Outline,
        mut batches: Batches<LasBatch>,
        sink: &mut OutputFile,
    ) -> io::Result<()> {
        let mut writer = Writer::new(outline, self, sink)?;
        batches.try_for_each(|batch| writer.push(batch?))?;
        writer.finish()
    }
}

struct Writer<'a> {
    outline: Outline,
    sink: &'a mut OutputFile,
    #[cfg(feature = "laz")]
    compressor: Option<Compressor<'a>>,
    summary: RecordSummary,
}

impl<'a> Writer<'a> {
    #[cfg_attr(not(feature = "laz"), expect(unused_variables))]
    fn new(mut outline: Outline, files: &'a LasFiles, sink: &'a mut OutputFile) -> io::Result<Self> {
        #[cfg(feature = "laz")]
        let compressor = files.compressors.as_ref().map(|shared| Compressor::new(&mut outline, shared)).transpose()?;
        #[cfg(not(feature = "laz"))]
        let compressor = None::<()>;
        let compressed = compressor.is_some();
        let Outline { head, records, format, .. } = &mut outline;
        let plain: Vec<_> = records.iter().filter(|record| !record.extended).map(encoded).collect::<io::Result<_>>()?;
        // LAS 1.0 alone marks where its points begin.
        let signature: &[u8] = if head[25] == 0 { &[0xDD, 0xCC] } else { &[] };
        let start = head.len() + plain.iter().map(Vec::len).sum::<usize>() + signature.len();
        put(head, 96, [start as u32, plain.len() as u32]);
        head[104] = *format | if compressed { 0x80 } else { 0 };
        // Compressed points begin with the place of their table, which is not yet known.
        sink.write_all(&[&head[..], &plain.concat(), signature, &[0; 8][..if compressed { 8 } else { 0 }]].concat())?;
        Ok(Self {
            outline,
            sink,
            #[cfg(feature = "laz")]
            compressor,
            summary: RecordSummary::EMPTY,
        })
    }

    fn push(&mut self, LasBatch { bytes, summary, is_chunk }: LasBatch) -> io::Result<()> {
        // Readers find a point by the number of its chunk.
        let is_between_chunks = self.summary.points().is_multiple_of(CHUNK_POINTS as u64);
        self.summary.merge(&summary);
        #[cfg(feature = "laz")]
        match &mut self.compressor {
            Some(compressor) if !is_chunk => return compressor.push(bytes, self.sink),
            Some(compressor) if is_between_chunks => return compressor.push_chunk(&bytes, self.sink),
            _ => {}
        }
        assert!(!is_chunk, "a chunk has no place here; between chunks: {is_between_chunks}");
        self.sink.write_all(&bytes)
    }

    fn finish(mut self) -> io::Result<()> {
        #[cfg(feature = "laz")]
        if let Some(compressor) = self.compressor.take() {
            compressor.finish(number::<u32>(&self.outline.head, 96).into(), self.sink)?;
        }
        let end = self.sink.stream_position()?;
        let extended = Vec::from_iter(self.outline.records.iter().filter(|record| record.extended));
        extended.iter().try_for_each(|record| self.sink.write_all(&encoded(record)?))?;
        let count = extended.len() as u32;
        let points = self.summary.points();
        self.describe_points(points)?;
        if self.outline.is_modern() {
            put(&mut self.outline.head, 235, if count > 0 { end } else { 0 });
            put(&mut self.outline.head, 243, count);
        }
        self.sink.seek(SeekFrom::Start(0))?;
        self.sink.write_all(&self.outline.head)
    }

    fn describe_points(&mut self, points: u64) -> io::Result<()> {
        let modern = self.outline.is_modern();
        let Outline { head, format, stride, scales, .. } = &mut self.outline;
        let RecordSummary { by_return, ranges, times } = self.summary;
        put_text(&mut head[58..90], concat!("gridfold ", env!("CARGO_PKG_VERSION")));
        put(head, 105, *stride as u16);
        let legacy = u32::try_from(points).ok().filter(|_| *format < 6 || !modern);
        if legacy.is_none() && !modern {
            return Err(io::Error::other("there are more points than this version of LAS can count"));
        }
        put(head, 107, legacy.unwrap_or(0));
        put(head, 111, std::array::from_fn::<_, 5, _>(|at| legacy.map_or(0, |_| by_return[at + 1] as u32)));
        for (axis, (&scale, range)) in scales.iter().zip(ranges).enumerate() {
            let decode = Decode::new(&Column::new("", Dtype::I32), Dtype::I32, scale);
            let [a, b] = range.map(|end| if points > 0 { decode.value(end) } else { 0.0 });
            put(head, 131 + 8 * axis, scale.scale);
            put(head, 155 + 8 * axis, scale.offset);
            put(head, 179 + 16 * axis, [a.max(b), a.min(b)]);
        }
        if modern {
            put(head, 247, points);
            put(head, 255, std::array::from_fn::<_, 15, _>(|at| by_return[at + 1]));
        }
        let [earliest, latest] = if times[0] <= times[1] { times } else { [0.0; 2] };
        if head[25] >= 5 && head.len() >= 391 {
            put(head, 375, [latest, earliest]);
        }
        if self.outline.infers_time && !(earliest >= 0.0 && latest <= WEEK) {
            self.outline.state_standard_time(true);
        }
        Ok(())
    }
}

fn encoded(record: &Record) -> io::Result<Vec<u8>> {
    let mut head = vec![0; if record.extended { 60 } else { 54 }];
    put_text(&mut head[2..18], &record.user);
    put(&mut head, 18, record.id);
    match u16::try_from(record.data.len()) {
        _ if record.extended => put(&mut head, 20, record.data.len() as u64),
        Ok(length) => put(&mut head, 20, length),
        Err(_) => return Err(io::Error::other("its columns or its CRS take more room than LAS has for them")),
    }
    let description = head.len() - 32;
    put_text(&mut head[description..], &record.description);
    Ok([head, record.data.clone()].concat())
}
