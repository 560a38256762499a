//! Reads columns that are on the GPU already, where they lie. Any other columns are uploaded to join them.

use super::Context;
use crate::backend::ScanContext;
use crate::pipeline::{ColumnFiller, Device, Filler, FinishOnDrop, Order, Ring, Segment, Stream, Upload};
use crate::plan::{Transfer, cost};
use crate::program::kernel::Program;
use crate::source::points::{Decode, Dtype, GpuAddress, GpuPart, PartQueue, Parts};
use crate::util::error::Result;

type Consumer<'c> = dyn FnMut(&Segment<'_, Context>) -> Result<()> + 'c;

pub(super) struct InPlaceReader {
    context: Context,
    /// The types of all the stored columns.
    dtypes: Vec<Dtype>,
}

impl InPlaceReader {
    pub(super) fn new(context: &Context, program: &Program) -> Self {
        Self { context: context.clone(), dtypes: program.stored_dtypes() }
    }

    /// Calls `consume` with every segment, in order. Returns how many points there were.
    pub(super) fn read(
        &self,
        parts: Parts<'_>,
        scan: &ScanContext<'_>,
        transfer: &Transfer,
        ring: &mut Ring<Context>,
        consume: &mut Consumer<'_>,
    ) -> Result<u64> {
        let mut read = 0;
        for part in parts {
            let part = part?;
            let GpuPart { points, addresses, on_host } =
                part.on_gpu(transfer.slot.capacity).expect("a cloud with columns on a GPU says where they are");
            // The arrays may be freed or overwritten once their part is dropped.
            let finish = FinishOnDrop(&self.context);
            self.wait_for_writers(&addresses)?;
            let staging = ring.staging.clone();
            let whole = Segment {
                memory: &*staging,
                dtypes: &self.dtypes,
                offsets: vec![0; addresses.len()],
                decodes: vec![Decode::PLAIN; addresses.len()],
                in_place: addresses,
                points,
                first_index: scan.first_index + read,
            };
            match transfer.ring.is_empty() {
                true => self.cut(&whole, transfer.segment.capacity, scan, consume)?,
                false => self.join_uploads(&whole, on_host, scan, transfer, ring, consume)?,
            }
            finish.now()?;
            read += points as u64;
        }
        Ok(read)
    }

    /// Holds our kernels back until the work that is queued on the columns' streams has run.
    fn wait_for_writers(&self, addresses: &[Option<GpuAddress>]) -> Result<()> {
        let ours = self.context.stream(Stream::Compute);
        let mut awaited = vec![ours.addr()];
        for stream in addresses.iter().filter_map(|address| address.as_ref()?.stream) {
            if !awaited.contains(&stream) {
                // SAFETY: whoever made the column vouched for its stream.
                unsafe { self.context.order(stream as _, ours)? };
                awaited.push(stream);
            }
        }
        Ok(())
    }

    /// Hands on points whose columns are all in place, `capacity` at a time.
    fn cut(
        &self,
        whole: &Segment<'_, Context>,
        capacity: usize,
        scan: &ScanContext<'_>,
        consume: &mut Consumer<'_>,
    ) -> Result<()> {
        let mut queued = 0;
        for start in (0..whole.points).step_by(capacity) {
            // Launches return at once. Without these waits a long job would show no progress, and could not be stopped.
            if queued >= cost::IN_PLACE_SEGMENT {
                self.context.finish()?;
                queued = 0;
            }
            let segment = whole.rows(start..whole.points.min(start + capacity));
            consume(&segment)?;
            queued += segment.points;
            (scan.advance)(segment.points as u64)?;
        }
        Ok(())
    }

    /// Uploads the host's columns in order, and hands on each segment of them with the same rows of the others.
    fn join_uploads(
        &self,
        whole: &Segment<'_, Context>,
        on_host: Parts<'_>,
        scan: &ScanContext<'_>,
        transfer: &Transfer,
        ring: &mut Ring<Context>,
        consume: &mut Consumer<'_>,
    ) -> Result<()> {
        let upload = Upload {
            device: &self.context,
            transfer,
            decoder: None,
            order: Order::Input,
            first_index: whole.first_index,
            advance: scan.advance,
            timeline: scan.timeline,
        };
        let mut fillers = Vec::from_iter((0..transfer.ring.fillers).map(|_| ColumnFiller));
        let fillers = fillers.iter_mut().map(|filler| filler as &mut dyn Filler).collect();
        let mut join = |uploaded: &Segment<'_, Context>| {
            let start = (uploaded.first_index - whole.first_index) as usize;
            let mut joined = whole.rows(start..start + uploaded.points);
            let staged = joined.offsets.iter_mut().zip(&whole.in_place).filter(|(_, address)| address.is_none());
            staged.zip(&uploaded.offsets).for_each(|((offset, _), &at)| *offset = at);
            consume(&joined)
        };
        upload.run(ring, &PartQueue::new(on_host, None), fillers, &mut join).map(drop)
    }
}
