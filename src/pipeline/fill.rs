//! The threads that decode parts into slots.
//!
//! Each filler has slots of its own. A part can take many slots, so with one pool the later parts could take them all
//! while the earliest, which must go first, waited for one.

use crossbeam_channel::{Receiver, Sender};

use super::ring::Slot;
use crate::points::{Batch, Dealer, Decode, Filled, Layout};
use crate::timeline::Timeline;

/// A slot that holds points.
pub(super) struct Full<'a> {
    pub slot: Slot<'a>,
    pub part: u64,
    pub filled: Filled,
    pub decodes: Vec<Decode>,
}

/// `None` says that a filler has failed or panicked, so its part will never be whole.
pub(super) type Delivery<'a> = Option<Full<'a>>;

/// Fills slots until the parts run out, or the other end hangs up.
pub(super) fn fill<'a>(
    dealer: &Dealer<'_>,
    layout: &Layout,
    free: &Receiver<Slot<'a>>,
    full: Sender<Delivery<'a>>,
    timeline: Option<&Timeline>,
) {
    let alarm = Alarm(full);
    let mut scratch = Vec::new();
    // The slot comes first: a part that was claimed with none would hold up all that follow it.
    while let Ok(mut slot) = free.recv() {
        let Some((number, mut part, ())) = dealer.deal(|_| Ok(())) else { return };
        loop {
            let span = timeline.map(|timeline| timeline.span("fill"));
            let filled = match part.read(&mut Batch { bytes: slot.bytes, layout, scratch: &mut scratch }) {
                Ok(filled) => filled,
                Err(error) => {
                    dealer.fail(number, error);
                    return alarm.raise();
                }
            };
            drop(span);
            let decodes = (0..layout.dtypes.len()).map(|column| part.decode(column)).collect();
            if alarm.0.send(Some(Full { slot, part: number, filled, decodes })).is_err() {
                return;
            }
            if !filled.more {
                break;
            }
            let Ok(next) = free.recv() else { return };
            slot = next;
        }
    }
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
