//! The plan of a pass on a GPU: how the points get there, whatever is then done with them.
//!
//! The fastest way is tried first. A slower one that is taken for want of memory leaves a note for the report.

use super::{
    Allocation, DOWNLOADS, DecodePlan, Decoder, DeviceBudget, PassPlan, Place, Shortfall, Transfer, Tuning, Workload,
    cost, first_fitting,
};
use crate::program::kernel::Binning;
use crate::source::points::{DeviceDecoder, Layout};

/// A filler that bins points, and cannot borrow them, reads this many at a time.
const BINNED_AT_ONCE: usize = 1 << 12;

/// `B` is the sink's own part of the plan.
#[derive(Clone, Debug)]
pub(crate) struct GpuPlan<B> {
    pub upload: UploadPlan,
    pub buffers: B,
}

#[derive(Clone, Debug)]
pub(crate) struct UploadPlan {
    pub binning: Binning,
    /// For each stored column, whether it is read where it lies on the GPU. It is empty if none is.
    pub in_place: Vec<bool>,
    /// How the other columns travel.
    pub transfer: Transfer,
    /// The layout of what a filler reads, if the host bins the points.
    pub unbinned: Layout,
    /// `None` if the host decodes the points.
    pub decoding: Option<DecodePlan>,
    /// About how long each point takes to arrive.
    pub nanoseconds: f64,
    pub notes: Vec<String>,
}

/// The memory that a sink takes.
pub(crate) trait SinkBuffers {
    fn table(&self, workload: Workload<'_>) -> Vec<Allocation>;
}

/// Gives the buffers that a sink could have beside an upload, from the fastest to the smallest.
pub(super) type Candidates<'a, B> = &'a dyn Fn(&UploadPlan) -> Vec<B>;

impl<B: SinkBuffers> GpuPlan<B> {
    /// The fastest plan that fits both the device and the host.
    ///
    /// With `can_shrink`, the caller can ask for fewer cells. It is then told if there is no room to decode as it asked.
    pub(super) fn fastest(
        workload: Workload<'_>,
        budget: &DeviceBudget,
        can_shrink: bool,
        candidates: Candidates<'_, B>,
    ) -> Result<Self, Shortfall> {
        let tuning = budget.tuning;
        let mut notes = Vec::new();
        if let Some(decoder) = workload.stats.device_decoder.as_deref().filter(|_| tuning.decoder != Decoder::Cpu) {
            let is_asked = tuning.decoder == Decoder::Gpu;
            let is_wanted = |chunks_at_once| {
                let on_gpu = cost::decoding_on_gpu(&decoder.estimate, chunks_at_once, tuning.processors);
                is_asked || on_gpu < cost::decoding_on_host(&decoder.estimate, tuning.threads)
            };
            match Self::decoding_on_gpu(workload, budget, decoder, candidates) {
                Ok((plan, chunks_at_once)) if is_wanted(chunks_at_once) => return Ok(plan),
                Err(short) if is_asked && can_shrink && workload.program.rasters.is_empty() => return Err(short),
                _ => {}
            }
            if is_wanted(tuning.processors * decoder.warps) {
                notes.push("LAZ is decoded on the CPU, since the GPU has too little memory left for it".into());
            }
        }
        let mut plan = Self::decoding_on_host(workload, budget, candidates)?;
        plan.upload.notes.extend(notes);
        Ok(plan)
    }

    /// Also returns how many chunks are decoded at once.
    fn decoding_on_gpu(
        workload: Workload<'_>,
        budget: &DeviceBudget,
        decoder: &DeviceDecoder,
        candidates: Candidates<'_, B>,
    ) -> Result<(Self, usize), Shortfall> {
        let uploads = Transfer::for_decoding(workload, budget.tuning).into_iter().map(|transfer| UploadPlan {
            decoding: Some(DecodePlan::new(decoder, &transfer, 1)),
            ..UploadPlan::new(workload, Binning::Device, transfer)
        });
        let (mut plan, left) = Self::first_fitting(workload, budget, uploads, candidates)?;

        // The decoder takes what the sink leaves, or half of that if there are values to sort.
        let more = if workload.program.sort_buffers.is_empty() { left } else { left / 2 };
        let transfer = &plan.upload.transfer;
        let bytes = DecodePlan::new(decoder, transfer, 1).bytes as u64 + more;
        let decoding = DecodePlan::largest(decoder, transfer, budget.tuning.processors, bytes);
        let chunks_at_once = decoding.batch.chunks;
        let time = cost::decoding_on_gpu(&decoder.estimate, chunks_at_once, budget.tuning.processors);
        plan.upload.nanoseconds = time / decoder.estimate.points as f64;
        plan.upload.decoding = Some(decoding);
        Ok((plan, chunks_at_once))
    }

    fn decoding_on_host(
        workload: Workload<'_>,
        budget: &DeviceBudget,
        candidates: Candidates<'_, B>,
    ) -> Result<Self, Shortfall> {
        let Workload { program, extent, stats } = workload;
        let on_gpu = workload.columns_on_gpu();
        let fit = |binning| {
            let in_place = if binning == Binning::Device { &on_gpu[..] } else { &[] };
            let uploads = UploadPlan::choices(workload, budget.tuning, binning, in_place);
            Self::first_fitting(workload, budget, uploads, candidates).map(|(plan, _)| plan)
        };
        let on_host =
            if extent.slots.is_some() || program.bins_on_whole_axes() { Binning::Sparse } else { Binning::Host };
        let pays = || on_host == Binning::Host && cost::host_binning_pays(program, stats, budget.tuning.threads);
        if !extent.axes.is_empty() && on_gpu.is_empty() && budget.tuning.narrow.unwrap_or_else(pays) {
            return fit(on_host);
        }
        match (fit(Binning::Device), program.rasters.first()) {
            (Err(_), Some(raster)) => {
                let mut plan = fit(on_host)?;
                let role = raster.role;
                plan.upload.notes.push(format!("{role} is looked up on the CPU, since the GPU has too little memory"));
                Ok(plan)
            }
            (plan, _) => plan,
        }
    }

    /// Also returns what the plan leaves of the device's memory.
    fn first_fitting(
        workload: Workload<'_>,
        budget: &DeviceBudget,
        uploads: impl Iterator<Item = UploadPlan>,
        candidates: Candidates<'_, B>,
    ) -> Result<(Self, u64), Shortfall> {
        let plans = uploads.flat_map(|upload| {
            candidates(&upload).into_iter().map(move |buffers| Self { upload: upload.clone(), buffers })
        });
        first_fitting(plans, |plan| budget.left_by(&plan.table(workload)))
    }

    pub(crate) fn describe(&self, workload: Workload<'_>) -> PassPlan {
        PassPlan {
            segment_points: self.upload.transfer.segment.capacity,
            threads: self.upload.transfer.ring.fillers,
            buffers: self.table(workload),
            decode_batch_points: self.upload.decoding.as_ref().map(|decoding| decoding.batch.points),
            nanoseconds: self.upload.nanoseconds,
            notes: self.upload.notes.clone(),
        }
    }

    pub(super) fn table(&self, workload: Workload<'_>) -> Vec<Allocation> {
        let mut rows = self.upload.table(workload);
        rows.extend(self.buffers.table(workload));
        rows.retain(|row| row.bytes > 0);
        rows
    }
}

impl UploadPlan {
    fn new(workload: Workload<'_>, binning: Binning, transfer: Transfer) -> Self {
        let unbinned = Layout::new(&workload.program.stored_dtypes(), BINNED_AT_ONCE.min(transfer.slot.capacity));
        let nanoseconds = workload.stats.nanoseconds / transfer.ring.fillers as f64;
        Self { binning, in_place: Vec::new(), transfer, unbinned, decoding: None, nanoseconds, notes: Vec::new() }
    }

    /// Uploads of the columns that are not read in place, from the fastest to the smallest.
    fn choices(
        workload: Workload<'_>,
        tuning: Tuning,
        binning: Binning,
        in_place: &[bool],
    ) -> impl Iterator<Item = Self> {
        let sent = workload.program.sent_dtypes(binning).into_iter().enumerate();
        let copied = Vec::from_iter(sent.filter(|(at, _)| in_place.get(*at) != Some(&true)).map(|(_, dtype)| dtype));
        let transfers = match copied.is_empty() {
            true => Transfer::in_place(workload, tuning),
            false => Transfer::choices(&copied, workload, tuning),
        };
        transfers.into_iter().map(move |transfer| {
            let upload = Self::new(workload, binning, transfer);
            let nanoseconds = if copied.is_empty() { cost::FOLD_IN_PLACE } else { upload.nanoseconds };
            Self { in_place: in_place.to_vec(), nanoseconds, ..upload }
        })
    }

    fn table(&self, workload: Workload<'_>) -> Vec<Allocation> {
        let mut rows = Vec::from(self.transfer.ring.table());
        rows.extend(self.decoding.iter().flat_map(DecodePlan::table));
        let mut each_filler = workload.stats.scratch as usize;
        if self.binning == Binning::Device {
            let rasters = workload.program.rasters.iter();
            rows.extend(rasters.map(|raster| Allocation::new(raster.role, Place::Device, 1, raster.values.len())));
        } else {
            each_filler += self.unbinned.bytes;
        }
        rows.push(Allocation::new("readers (an estimate)", Place::Host, self.transfer.ring.fillers, each_filler));
        if workload.stats.download_bytes > 0 {
            rows.push(Allocation::new(DOWNLOADS, Place::Host, 1, workload.stats.download_bytes as usize));
        }
        rows
    }
}
