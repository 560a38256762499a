//! Brings a scan's points to the GPU as segments, decoding them there if the plan says so. Every GPU sink has one.

use std::sync::Arc;

use super::decode::Decoder;
use super::gpu::RingLoan;
use super::in_place::InPlaceReader;
use super::{Context, Gpu};
use crate::backend::binning::HostBinner;
use crate::backend::{PassSpec, ScanContext};
use crate::pipeline::{ChunkDecoder, ChunkFiller, ColumnFiller, Device, Filler, Order, Segment, Upload};
use crate::plan::UploadPlan;
use crate::program::kernel::{Binning, PassCounters};
use crate::source::points::{DECODE_ENTRY, DeviceDecoder, PartQueue, Parts, Request, SourceStats};
use crate::util::error::Result;

pub(super) struct DeviceReader {
    context: Context,
    pub spec: Arc<PassSpec>,
    pub plan: UploadPlan,
    decoder: Option<Decoder>,
    /// `None` unless some columns are on the GPU already.
    in_place: Option<InPlaceReader>,
    pub ring: RingLoan,
    /// Whether segments must come in the input's order, with their points' true indexes.
    pub is_ordered: bool,
}

impl DeviceReader {
    /// Makes a reader, and whatever else its sink needs: `meanwhile` runs while the decoder compiles.
    ///
    /// `meanwhile` must borrow the plan's ring from the GPU, and return it with the rest.
    pub(super) fn new<T>(
        gpu: &Gpu,
        spec: &Arc<PassSpec>,
        plan: &UploadPlan,
        stats: &SourceStats,
        meanwhile: impl FnOnce() -> Result<(RingLoan, T)>,
    ) -> Result<(Self, T)> {
        let context = gpu.context.clone();
        let (decoder, (ring, made)) = match plan.decoding.clone().zip(stats.device_decoder.clone()) {
            Some((plan, source)) => {
                let allocate = || Ok((meanwhile()?, context.allocate("decoding", plan.bytes)?));
                let (module, (made, memory)) =
                    gpu.compile_during("that decodes", &source.code, &[DECODE_ENTRY], allocate)?;
                (Some(Decoder { source, plan, module, memory }), made)
            }
            None => (None, meanwhile()?),
        };
        let is_ordered = spec.program.uses_index() || !spec.program.outputs.is_empty();
        let in_place = (!plan.in_place.is_empty()).then(|| InPlaceReader::new(&context, &spec.program));
        Ok((Self { context, spec: spec.clone(), plan: plan.clone(), decoder, in_place, ring, is_ordered }, made))
    }

    pub(super) fn request(&self) -> Request {
        // Arrays on the GPU are taken whole, and cut into segments here.
        let is_staged = self.plan.in_place.is_empty();
        self.spec.program.request(if is_staged { self.plan.transfer.slot.capacity } else { usize::MAX })
    }

    /// Calls `consume` with every segment. Returns what the host counted; the sink's kernel has the rest.
    pub(super) fn read(
        &mut self,
        parts: Parts<'_>,
        scan: &ScanContext<'_>,
        mut consume: impl FnMut(&Segment<'_, Context>) -> Result<()>,
    ) -> Result<PassCounters> {
        let program = &self.spec.program;
        if let Some(in_place) = &self.in_place {
            let read = || in_place.read(parts, scan, &self.plan.transfer, self.ring.get(), &mut consume);
            return Ok(PassCounters { read: self.context.tracing(scan.timeline, read)?, ..PassCounters::default() });
        }
        let upload = Upload {
            device: &self.context,
            transfer: &self.plan.transfer,
            decoder: self.decoder.as_ref().map(|decoder| decoder as &dyn ChunkDecoder<Context>),
            order: if self.is_ordered { Order::Input } else { Order::Any },
            first_index: scan.first_index,
            advance: scan.advance,
            timeline: scan.timeline,
        };
        // The uploader numbers points as they arrive. Counting parts first is slower, and is done only where it must be.
        let must_count = scan.has_gaps || self.plan.binning != Binning::Device && program.binning_reads_index();
        let queue = PartQueue::new(parts, must_count.then_some(scan.first_index));
        let mut fillers = Fillers::new(&self.spec, &self.plan, self.decoder.as_ref().map(|decoder| &*decoder.source))?;
        let mut read = 0;
        let mut count_and_consume = |segment: &Segment<'_, Context>| {
            read += segment.points as u64;
            consume(segment)
        };
        let run = || upload.run(self.ring.get(), &queue, fillers.each(), &mut count_and_consume);
        let decoded_on_device = self.context.tracing(scan.timeline, run)?;
        Ok(PassCounters { read, decoded_on_device, ..fillers.take_counters() })
    }
}

/// The fillers that a plan calls for, one for each thread.
pub(crate) enum Fillers<'a> {
    Columns(Vec<ColumnFiller>),
    Chunks(Vec<ChunkFiller<'a>>),
    Binners(Vec<HostBinner<'a>>),
}

impl<'a> Fillers<'a> {
    pub(crate) fn new(spec: &'a PassSpec, plan: &UploadPlan, decoder: Option<&'a DeviceDecoder>) -> Result<Self> {
        let threads = 0..plan.transfer.ring.fillers;
        Ok(match (plan.binning, decoder.filter(|_| plan.decoding.is_some())) {
            (Binning::Device, Some(decoder)) => Self::Chunks(threads.map(|_| ChunkFiller(decoder)).collect()),
            (Binning::Device, None) => Self::Columns(threads.map(|_| ColumnFiller).collect()),
            _ => Self::Binners(threads.map(|_| HostBinner::new(spec, plan)).collect::<Result<_>>()?),
        })
    }

    pub(crate) fn each(&mut self) -> Vec<&mut dyn Filler> {
        match self {
            Self::Columns(fillers) => fillers.iter_mut().map(|filler| filler as _).collect(),
            Self::Chunks(fillers) => fillers.iter_mut().map(|filler| filler as _).collect(),
            Self::Binners(fillers) => fillers.iter_mut().map(|filler| filler as _).collect(),
        }
    }

    fn take_counters(&mut self) -> PassCounters {
        let mut counters = PassCounters::default();
        if let Self::Binners(binners) = self {
            binners.iter_mut().for_each(|binner| counters.merge(&binner.take_counters()));
        }
        counters
    }
}
