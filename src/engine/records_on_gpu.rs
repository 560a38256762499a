//! Makes the chunks of LAS or LAZ files on a GPU, from inputs that are LAS or LAZ too. Only finished chunks come back.
//!
//! One thread drives the GPU, a few bring its chunks back, and the caller's thread hands them to the writers in order.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crossbeam_channel::unbounded;

use super::points::{Fate, Selection};
use super::{Devices, Scan, run_pass};
use crate::backend::cuda::{
    ChunkFetcher, Cuda, DeviceChunk, FATES, Keeps, Misfit, RecordRoute, RecordSink, RecordSpec,
};
use crate::backend::{Backend, PassSpec};
use crate::plan::{GpuPlan, PassPlan, RecordBuffers, RecordWorkload, cost};
use crate::program::expr::Term;
use crate::program::kernel::{Binning, Derivations, Origin, OutputValue, PassCounters, Program, Schema};
use crate::source::formats::{PointFormat, RecordField, RecordSummary};
use crate::source::points::{DeviceEncoder, SourceStats};
use crate::util::error::{Error, Result};
use crate::util::host;

/// Why a GPU does not do the work, in words that follow "since".
pub(crate) type Obstacle = &'static str;

/// The records of some files, which are also those of every input.
pub(crate) struct RecordFormat {
    pub format: PointFormat,
    /// Each field, and the place of its column in the schema.
    pub fields: Vec<(RecordField, usize)>,
    pub is_compressed: bool,
    pub chunk_points: usize,
    /// How many files there are.
    pub files: usize,
}

/// One chunk of a file.
pub(crate) struct FetchedChunk {
    pub file: usize,
    pub bytes: Vec<u8>,
    /// What its records were, if the bytes are compressed. Else they are those records.
    pub encoded: Option<RecordSummary>,
}

/// What one pass writes, and what it reads.
pub(crate) struct RecordPass<'a> {
    pub scan: &'a Scan<'a>,
    pub routes: &'a [RecordRoute],
    pub is_compressed: bool,
    /// Words the error for a point of the input with this number.
    pub explain: &'a (dyn Fn(usize, Misfit) -> Error + Sync),
}

/// A GPU, and the plan by which it makes a job's records.
pub(crate) struct GpuWriter {
    pub cuda: Cuda,
    spec: Arc<PassSpec>,
    stats: SourceStats,
    plan: GpuPlan<RecordBuffers>,
    /// Each field, and which of the program's stored columns has it.
    fields: Vec<(RecordField, usize)>,
    record_bytes: usize,
    encoder: Option<DeviceEncoder>,
    encoded: AtomicU64,
    /// What a user should know of the choice of device, and of the plan.
    notes: Vec<String>,
}

impl RecordFormat {
    #[cfg(feature = "laz")]
    fn encoder(&self) -> Option<DeviceEncoder> {
        self.format.device_encoder(self.chunk_points).filter(|_| self.is_compressed)
    }

    #[cfg(not(feature = "laz"))]
    fn encoder(&self) -> Option<DeviceEncoder> {
        None
    }

    /// A pass of the program that also reads every field.
    fn reading_all(&self, mut program: Program) -> Result<Arc<PassSpec>> {
        self.fields.iter().try_for_each(|&(_, place)| program.input_at(place).map(drop))?;
        Ok(PassSpec::without_cells(program))
    }
}

impl GpuWriter {
    /// The writer for a selection, if a GPU should finish first or was asked for.
    ///
    /// Also returns what a user should know if it has not been made.
    pub(super) fn for_selection(
        devices: &mut Devices,
        selection: &Selection,
        scan: &Scan<'_>,
        format: &RecordFormat,
    ) -> Result<std::result::Result<Self, Vec<String>>> {
        let spec = format.reading_all(selection.program().clone())?;
        let stats = scan.stats_for(&spec.program);
        let points = stats.size.about().unwrap_or(0);
        let pays = format.encoder().is_some() && cost::encoding_on_gpu_pays(points, devices.settings.threads());
        let plan_on =
            |backend: &dyn Backend| Ok(Cuda::of(backend).map(|cuda| Self::new(cuda, &spec, &stats, format, points)));
        let chosen = devices.choose(&spec.program, 0.0, &stats, pays, plan_on)?;
        Ok(match chosen.plan {
            Some(Ok(writer)) => Ok(Self { notes: [chosen.notes, writer.notes].concat(), ..writer }),
            Some(Err(obstacle)) => Err(vec![note_on_cpu(obstacle)]),
            None => Err(chosen.notes),
        })
    }

    /// The writer for so many points that were picked by their indexes. `None` unless the GPU would encode them.
    pub(super) fn for_indexes(cuda: &Cuda, scan: &Scan<'_>, format: &RecordFormat, points: u64) -> Option<Self> {
        let program = Program::new(Schema::new(scan.source.schema(), &Derivations::default()), &[]).ok()?;
        let spec = format.reading_all(program).ok()?;
        let writer = Self::new(cuda, &spec, &scan.stats_for(&spec.program), format, points).ok()?;
        (writer.encoder.is_some() && writer.plan.upload.decoding.is_some()).then_some(writer)
    }

    /// At most so many `points` are written.
    fn new(
        cuda: &Cuda,
        spec: &Arc<PassSpec>,
        stats: &SourceStats,
        format: &RecordFormat,
        points: u64,
    ) -> std::result::Result<Self, Obstacle> {
        const NO_ROOM: Obstacle = "the GPU has too little memory";
        let encoder = format.encoder();
        let record_bytes = format.format.size();
        let chunk_points = format.chunk_points;
        let chunks = points / chunk_points as u64 + format.files as u64;
        let written = RecordWorkload { record_bytes, chunk_points, chunks, encoder: encoder.as_ref() };
        let plan = GpuPlan::for_records(spec.workload(stats), &cuda.budget, written).map_err(|_| NO_ROOM)?;
        if plan.upload.binning != Binning::Device {
            return Err(NO_ROOM);
        }
        if encoder.is_none() && plan.upload.decoding.is_none() {
            return Err("the GPU would neither decode nor encode them");
        }
        let places = spec.program.stored_places();
        let column = |place| places.iter().position(|&own| own == place).expect("the program reads every field");
        let is_left_to_host = format.is_compressed && encoder.is_none();
        let note = "LAZ was encoded on the CPU, since a GPU encodes only point formats 6 to 8";
        Ok(Self {
            cuda: cuda.clone(),
            spec: spec.clone(),
            stats: stats.clone(),
            plan,
            fields: format.fields.iter().map(|&(field, place)| (field, column(place))).collect(),
            record_bytes,
            encoder,
            encoded: 0.into(),
            notes: Vec::from_iter(is_left_to_host.then(|| note.into())),
        })
    }

    pub(super) fn describe(&self) -> PassPlan {
        let mut plan = self.plan.describe(self.spec.workload(&self.stats));
        plan.notes.splice(..0, self.notes.iter().cloned());
        plan
    }

    /// How many points the GPU has encoded since this was last called.
    pub(crate) fn take_encoded(&self) -> u64 {
        self.encoded.swap(0, Relaxed)
    }

    /// Gives `write` the chunks of the points that a selection keeps, and adds to the selection's account.
    pub(crate) fn write_selected(
        &self,
        pass: RecordPass<'_>,
        selection: &Selection,
        write: impl FnMut(FetchedChunk) -> io::Result<()>,
    ) -> io::Result<()> {
        let keeps = if let Term::Number(_) = selection.fate() { Keeps::All } else { Keeps::ByFate };
        let (counters, fates) = self.run(pass, keeps, write)?;
        let [invalid, filtered, outside] =
            [Fate::Invalid, Fate::Filtered, Fate::Outside].map(|fate| fates[fate as usize]);
        selection.count(&PassCounters { invalid, filtered, outside, ..counters });
        Ok(())
    }

    /// Gives `write` the chunks of the points with these indexes, and returns how many of them there were.
    pub(crate) fn write_indexed(
        &self,
        pass: RecordPass<'_>,
        indexes: &[u64],
        write: impl FnMut(FetchedChunk) -> io::Result<()>,
    ) -> io::Result<u64> {
        self.run(pass, Keeps::Indexes(indexes), write).map(|(_, fates)| fates[Fate::Kept as usize])
    }

    fn run(
        &self,
        RecordPass { scan, routes, is_compressed, explain }: RecordPass<'_>,
        keeps: Keeps<'_>,
        write: impl FnMut(FetchedChunk) -> io::Result<()>,
    ) -> io::Result<(PassCounters, [u64; FATES])> {
        const _: () = assert!(FATES == Fate::COUNT);
        let buffers = &self.plan.buffers;
        let encoder = self.encoder.as_ref().filter(|_| is_compressed);
        let spec =
            RecordSpec { fields: &self.fields, record_bytes: self.record_bytes, encoder, routes, keeps, explain };
        let (to_fetchers, chunks) = unbounded();
        let read = || {
            let mut sink = RecordSink::new(&self.cuda, (&self.spec, &self.stats), &self.plan, spec, to_fetchers)?;
            run_pass(scan, &mut sink).map(|counters| (counters, sink.fates()))
        };
        let fetcher = ChunkFetcher::new(&self.cuda.gpu.context, buffers).map_err(io::Error::other)?;
        let fetch = |chunk: DeviceChunk, (): &mut ()| {
            let bytes = fetcher.fetch(&chunk).map_err(io::Error::other)?;
            self.encoded.fetch_add(chunk.encoded.map_or(0, |summary| summary.points()), Relaxed);
            Ok(FetchedChunk { file: chunk.file, bytes, encoded: chunk.encoded })
        };
        let write_all = || host::in_order(chunks.into_iter(), buffers.fetchers, fetch, write);
        let (written, read) = host::join(write_all, read).map_err(io::Error::other)?;
        // A failure to write stops the read too, so it comes first.
        written?;
        read.map_err(io::Error::other)
    }
}

pub(super) fn note_on_cpu(obstacle: Obstacle) -> String {
    format!("the points were filtered and written on the CPU, since {obstacle}")
}

/// Fails if a GPU could keep other points than the CPU does, or give them other values.
pub(super) fn expect_same_results(program: &Program) -> std::result::Result<(), Obstacle> {
    let derived = program.inputs.iter().filter_map(|input| match &input.origin {
        Origin::Expression(term) | Origin::Binned { value: term, .. } => Some(term),
        _ => None,
    });
    let outputs = program.outputs.iter().filter_map(|output| match &output.value {
        OutputValue::Term(term) => Some(term),
        _ => None,
    });
    match derived.chain(outputs).all(Term::is_exact) {
        true => Ok(()),
        false => Err("a GPU rounds functions such as exp and sin in its own way"),
    }
}
