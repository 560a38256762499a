//! The threads that decode parts into slots.
//!
//! Each filler has slots of its own. A part can take many slots, so with one pool the later parts could take them all
//! while the earliest, which must go first, waited for one.

use crossbeam_channel::{Receiver, Sender};

use super::ring::Slot;
use crate::error::Result;
use crate::points::{Batch, Dealer, Decode, Filled, Layout, Part, Unpacker};
use crate::timeline::Timeline;

/// A slot that holds points.
pub(super) struct Full<'a> {
    pub slot: Slot<'a>,
    pub part: u64,
    pub filled: Filled,
    pub decodes: Vec<Decode>,
    /// If it holds a packet and not columns: its bytes, and the part that answers for it.
    pub packed: Option<(usize, Box<dyn Part + 'a>)>,
}

/// What fillers put in a slot.
#[derive(Clone, Copy)]
pub(crate) struct Filling<'a> {
    pub layout: &'a Layout,
    /// With one, they pack each part that can be packed.
    pub unpacker: Option<&'a Unpacker>,
    pub timeline: Option<&'a Timeline>,
}

/// `None` says that a filler has failed or panicked, so its part will never be whole.
pub(super) type Delivery<'a> = Option<Full<'a>>;

/// Fills slots until the parts run out, or the other end hangs up.
pub(super) fn fill<'a, 'p: 'a>(
    dealer: &Dealer<'p>,
    filling: Filling<'_>,
    free: &Receiver<Slot<'a>>,
    full: Sender<Delivery<'a>>,
) {
    let alarm = Alarm(full);
    let mut scratch = Vec::new();
    // The slot comes first: a part that was claimed with none would hold up all that follow it.
    while let Ok(mut slot) = free.recv() {
        let Some((number, mut part, ())) = dealer.deal(|_| Ok(())) else { return };
        let mut unpacker = filling.unpacker;
        loop {
            let mut batch = Batch { bytes: slot.bytes, layout: filling.layout, scratch: &mut scratch };
            let span = filling.timeline.map(|timeline| timeline.span("fill"));
            let (filled, bytes) = match pack_or_read(part.as_mut(), unpacker.take(), &mut batch) {
                Ok(done) => done,
                Err(error) => {
                    // A source may be waiting, under the dealer's lock, for its parts to be dropped.
                    drop(part);
                    dealer.fail(number, error);
                    return alarm.raise();
                }
            };
            drop(span);
            let decodes = (0..filling.layout.dtypes.len()).map(|column| part.decode(column)).collect();
            let full = Full { slot, part: number, filled, decodes, packed: None };
            if !filled.more {
                // If nobody listens, the next slot never comes.
                let _ = alarm.0.send(Some(Full { packed: bytes.zip(Some(part)), ..full }));
                break;
            }
            let Some(next) = alarm.0.send(Some(full)).ok().and_then(|()| free.recv().ok()) else { return };
            slot = next;
        }
    }
}

/// With the bytes of the packet, if it made one.
fn pack_or_read(
    part: &mut dyn Part,
    unpacker: Option<&Unpacker>,
    batch: &mut Batch<'_>,
) -> Result<(Filled, Option<usize>)> {
    Ok(match unpacker.and_then(|unpacker| part.pack(unpacker, batch.bytes)) {
        Some(packet) => (Filled { points: packet.points, more: false }, Some(packet.bytes)),
        None => (part.read(batch)?, None),
    })
}

struct Alarm<'a>(Sender<Delivery<'a>>);

impl Alarm<'_> {
    fn raise(&self) {
        // If nobody listens, the pass has already stopped.
        let _ = self.0.send(None);
    }
}

impl Drop for Alarm<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.raise();
        }
    }
}
