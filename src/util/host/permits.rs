//! A counting semaphore, which limits how many buffers some threads hold between them.

use crossbeam_channel::{Receiver, Sender, bounded};

/// A fixed number of permits. The channel has a message for each one that is taken.
pub(crate) struct Permits(Sender<()>, Receiver<()>);

/// It is given back when it is dropped.
pub(crate) struct Permit(Receiver<()>);

impl Permits {
    pub(crate) fn new(count: usize) -> Self {
        let (take, give_back) = bounded(count.max(1));
        Self(take, give_back)
    }

    /// Waits until one is free.
    pub(crate) fn take(&self) -> Permit {
        self.0.send(()).expect("a receiver is held here");
        Permit(self.1.clone())
    }

    #[cfg(feature = "laz")]
    pub(crate) fn try_take(&self) -> Option<Permit> {
        self.0.try_send(()).ok().map(|()| Permit(self.1.clone()))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.recv().expect("the permit's own message is in the channel");
    }
}
