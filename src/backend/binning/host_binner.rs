//! A GPU's filler that derives columns and bins points itself, and sends only what the kernel then needs.

use super::{Binner, Deriver, HostSegment, ReadBuffer};
use crate::backend::PassSpec;
use crate::geometry::NO_CELL;
use crate::pipeline::{Filler, SlotContent};
use crate::plan::UploadPlan;
use crate::program::kernel::PassCounters;
use crate::source::points::{Batch, ClaimedPart, Decode, Filled};
use crate::util::error::Result;
use crate::util::host;

/// It fills slots with the columns of [`Program::sent_dtypes`](crate::program::kernel::Program::sent_dtypes).
///
/// Fillers lie side by side in a list, so each has cache lines of its own.
#[repr(align(128))]
pub(crate) struct HostBinner<'a> {
    spec: &'a PassSpec,
    sent: Vec<usize>,
    buffer: ReadBuffer,
    deriver: Deriver,
    /// `None` if the program has no axes.
    binner: Option<Binner>,
}

impl<'a> HostBinner<'a> {
    pub(crate) fn new(spec: &'a PassSpec, plan: &UploadPlan) -> Result<Self> {
        Ok(Self {
            spec,
            sent: spec.program.sent(plan.binning),
            buffer: ReadBuffer::new(&plan.unbinned)?,
            deriver: Deriver::new(&spec.program),
            binner: spec.program.sends_cells(plan.binning).then(|| Binner::new(spec)),
        })
    }

    pub(crate) fn take_counters(&mut self) -> PassCounters {
        match &mut self.binner {
            Some(binner) => binner.take_counters(&mut self.deriver),
            None => PassCounters { off_raster: std::mem::take(&mut self.deriver.off_raster), ..Default::default() },
        }
    }
}

impl Filler for HostBinner<'_> {
    fn fill(&mut self, claimed: &mut ClaimedPart<'_>, done: u64, slot: &mut Batch<'_>) -> Result<SlotContent> {
        let Self { spec, sent, buffer, deriver, binner } = self;
        let first_index = claimed.indexes.as_ref().map_or(0, |indexes| indexes.start) + done;
        let room = slot.capacity();
        let uncached = host::Uncached;
        let mut decodes = vec![Decode::PLAIN; slot.layout.dtypes.len()];
        let mut written = 0;
        let mut write = |segment: &HostSegment<'_>| {
            deriver.for_each_block(spec, segment, |rows| {
                let mut cells = None;
                if let Some(binner) = binner {
                    binner.bin(spec, rows);
                    let own = &mut *binner.own_cells;
                    if spec.bins_on_whole_axes() {
                        own.cells.0 = own.is_kept.0.map(|is_kept| if is_kept { 0 } else { NO_CELL });
                    }
                    cells = Some(bytemuck::cast_slice(&own.cells.0[..rows.len()]));
                }
                for (column, bytes) in sent.iter().map(|&input| rows.stored(input)).chain(cells).enumerate() {
                    // SAFETY: each span is written once, and the slot is ours until this returns.
                    unsafe { uncached.copy(bytes, slot.raw(column, written..written + rows.len())) };
                }
                if written == 0 {
                    decodes.splice(..sent.len(), sent.iter().map(|&input| rows.decode(input)));
                }
                written += rows.len();
                Ok(())
            })
        };
        let mut filled = Filled { points: 0, more: true };
        while filled.more && filled.points + buffer.capacity() <= room {
            // A part that can be borrowed is no longer than the request asked, which is one slot.
            let may_borrow = filled.points == 0;
            let read = buffer.read(&mut *claimed.part, first_index + filled.points as u64, may_borrow, &mut write)?;
            filled = Filled { points: filled.points + read.points, more: read.more };
        }
        Ok(SlotContent { filled, decodes, chunk_bytes: None })
    }
}
