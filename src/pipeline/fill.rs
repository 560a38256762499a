//! The threads that decode parts into slots.
//!
//! Each filler has slots of its own. A part can take many slots, so with one pool the later parts could take them all
//! while the earliest, which must go first, waited for one.

use crossbeam_channel::{Receiver, Sender};

use super::ring::Slot;
use crate::source::points::{Batch, Decode, DeviceDecoder, Filled, Layout, Part, PartQueue};
use crate::util::error::Result;
use crate::util::timeline::Timeline;

/// A slot that holds points.
pub(super) struct Full<'a> {
    pub slot: Slot<'a>,
    pub part: u64,
    pub filled: Filled,
    pub decodes: Vec<Decode>,
    /// If it holds a packed chunk and not columns: its bytes, and the part that answers for it.
    pub packed: Option<(usize, Box<dyn Part + 'a>)>,
}

/// What fillers put in a slot.
#[derive(Clone, Copy)]
pub(crate) struct Filling<'a> {
    pub layout: &'a Layout,
    /// With one, they pack each part that can be packed.
    pub device_decoder: Option<&'a DeviceDecoder>,
    pub timeline: Option<&'a Timeline>,
}

/// `None` says that a filler has failed or panicked, so its part will never be whole.
pub(super) type Delivery<'a> = Option<Full<'a>>;

/// Fills slots until the parts run out, or the other end hangs up.
pub(super) fn fill<'a, 'p: 'a>(
    queue: &PartQueue<'p>,
    filling: Filling<'_>,
    free: &Receiver<Slot<'a>>,
    full: Sender<Delivery<'a>>,
) {
    let alarm = Alarm(full);
    let mut scratch = Vec::new();
    // The slot comes first: a part that was claimed with none would hold up all that follow it.
    while let Ok(mut slot) = free.recv() {
        let Some((number, mut part, ())) = queue.claim(|_| Ok(())) else { return };
        let mut device_decoder = filling.device_decoder;
        loop {
            let mut batch = Batch { bytes: slot.bytes, layout: filling.layout, scratch: &mut scratch };
            let span = filling.timeline.map(|timeline| timeline.span("fill"));
            let (filled, bytes) = match pack_or_read(part.as_mut(), device_decoder.take(), &mut batch) {
                Ok(done) => done,
                Err(error) => {
                    // A source may be waiting, under the dealer's lock, for its parts to be dropped.
                    drop(part);
                    queue.fail(number, error);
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

/// With the bytes of the packed chunk, if it made one.
fn pack_or_read(
    part: &mut dyn Part,
    device_decoder: Option<&DeviceDecoder>,
    batch: &mut Batch<'_>,
) -> Result<(Filled, Option<usize>)> {
    Ok(match device_decoder.and_then(|device_decoder| part.pack(device_decoder, batch.bytes)) {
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
