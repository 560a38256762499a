//! The threads that read parts into pinned slots. Each is called a filler.
//!
//! Each filler has slots of its own. A part can take many slots, so with one pool the later parts could take them all
//! while the earliest, which must go first, waited for one.

use crossbeam_channel::{Receiver, Sender};

use super::ring::Slot;
use crate::source::points::{Batch, ClaimedPart, Decode, DeviceDecoder, Filled, Layout, Part, PartQueue};
use crate::util::error::Result;
use crate::util::timeline::Timeline;

/// One thread's way of putting points in a slot.
pub(crate) trait Filler: Send {
    /// Fills `slot` with the next points of a part, of which `done` have gone before.
    fn fill(&mut self, claimed: &mut ClaimedPart<'_>, done: u64, slot: &mut Batch<'_>) -> Result<SlotContent>;
}

/// What a filler put in a slot.
pub(crate) struct SlotContent {
    pub filled: Filled,
    /// The arithmetic of each column.
    pub decodes: Vec<Decode>,
    /// The length of a compressed chunk, if the slot holds one in place of columns.
    pub chunk_bytes: Option<usize>,
}

fn decodes_of(part: &dyn Part, layout: &Layout) -> Vec<Decode> {
    (0..layout.dtypes.len()).map(|column| part.decode(column)).collect()
}

/// Reads the columns as the source stores them.
pub(crate) struct ColumnFiller;

impl Filler for ColumnFiller {
    fn fill(&mut self, claimed: &mut ClaimedPart<'_>, _: u64, slot: &mut Batch<'_>) -> Result<SlotContent> {
        let filled = claimed.part.read(slot)?;
        Ok(SlotContent { filled, decodes: decodes_of(&*claimed.part, slot.layout), chunk_bytes: None })
    }
}

/// Leaves a part compressed if this decoder can take it, and else reads its columns.
pub(crate) struct ChunkFiller<'a>(pub &'a DeviceDecoder);

impl Filler for ChunkFiller<'_> {
    fn fill(&mut self, claimed: &mut ClaimedPart<'_>, done: u64, slot: &mut Batch<'_>) -> Result<SlotContent> {
        if done == 0
            && let Some(chunk) = claimed.part.pack(self.0, slot.bytes)
        {
            let filled = Filled { points: chunk.points, more: false };
            let decodes = decodes_of(&*claimed.part, slot.layout);
            return Ok(SlotContent { filled, decodes, chunk_bytes: Some(chunk.bytes) });
        }
        ColumnFiller.fill(claimed, done, slot)
    }
}

/// A slot on its way from a filler to the thread that drives the device.
pub(super) struct FullSlot<'a> {
    pub slot: Slot<'a>,
    pub content: SlotContent,
    pub part_number: u64,
    /// The index of its first point, if the parts are counted.
    pub first_index: Option<u64>,
    /// If the slot holds a compressed chunk, the part that can describe a fault in it.
    pub packed_part: Option<Box<dyn Part + 'a>>,
}

/// A filler's two channels: its empty slots arrive on one, and its full ones leave on the other.
pub(super) struct SlotChannels<'a> {
    pub empty: Receiver<Slot<'a>>,
    /// `None` says that the filler has failed or panicked, so its part will never be whole.
    pub full: Sender<Option<FullSlot<'a>>>,
}

impl<'a> SlotChannels<'a> {
    /// Fills slots until the parts run out, or the other end hangs up.
    pub(super) fn fill_all<'p: 'a>(
        self,
        queue: &PartQueue<'p>,
        filler: &mut dyn Filler,
        layout: &Layout,
        timeline: Option<&Timeline>,
    ) {
        let fill_part = |(filler, scratch): &mut (&mut dyn Filler, Vec<u8>), mut slot: Slot<'a>, mut claimed| {
            let mut done = 0;
            loop {
                let span = timeline.map(|timeline| timeline.span("fill"));
                let content = filler.fill(&mut claimed, done, &mut Batch { bytes: slot.bytes, layout, scratch })?;
                drop(span);
                let Filled { points, more } = content.filled;
                let first_index = claimed.indexes.as_ref().map(|indexes| indexes.start + done);
                let mut full = FullSlot { slot, content, part_number: claimed.number, first_index, packed_part: None };
                if !more {
                    full.packed_part = full.content.chunk_bytes.and(Some(claimed.part));
                    self.send(Some(full));
                    return Ok(());
                }
                self.send(Some(full));
                let Ok(next) = self.empty.recv() else { return Ok(()) };
                slot = next;
                done += points as u64;
            }
        };
        if !queue.serve(&mut (filler, Vec::new()), |_| self.empty.recv().ok(), fill_part) {
            self.send(None);
        }
    }

    fn send(&self, full: Option<FullSlot<'a>>) {
        // If nobody listens, the pass has stopped, and no more empty slots will come.
        let _ = self.full.send(full);
    }
}

impl Drop for SlotChannels<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.send(None);
        }
    }
}
