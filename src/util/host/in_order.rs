//! Makes pieces on many threads and takes them in order, holding only a few at once.
//!
//! A thread takes a permit before each piece, and the permit comes back when that piece has been taken.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Mutex, PoisonError};

use crossbeam_channel::{Sender, unbounded};

use super::scope;

const PERMITS_A_THREAD: usize = 3;

/// Calls `make` with each item, and `take` on this thread with what was made. The items may be slow to come.
///
/// Each thread has a working space `S` of its own. The error is that of the earliest piece that failed.
pub(crate) fn in_order<I, S: Default, T: Send>(
    mut items: impl Iterator<Item = I> + Send,
    threads: usize,
    make: impl Fn(I, &mut S) -> io::Result<T> + Sync,
    mut take: impl FnMut(T) -> io::Result<()>,
) -> io::Result<()> {
    let threads = items.size_hint().1.map_or(threads, |most| threads.min(most));
    if threads <= 1 {
        let mut space = S::default();
        return items.try_for_each(|item| take(make(item, &mut space)?));
    }
    let items = Mutex::new(items.enumerate());
    let next_item = || items.lock().unwrap_or_else(PoisonError::into_inner).next();
    scope(|scope| {
        let (give_permit, permits) = unbounded();
        let (to_taker, made) = unbounded();
        for _ in 0..threads {
            let permits = permits.clone();
            let to_taker = HangUpOnPanic(to_taker.clone());
            let make = &make;
            let work = move || {
                let mut space = S::default();
                let mut items = permits.iter().map_while(|()| next_item());
                // If nobody listens, an earlier piece has failed.
                items.all(|(number, item)| to_taker.send(Some((number, make(item, &mut space)))));
            };
            scope.spawn(work).map_err(io::Error::other)?;
        }
        drop(to_taker);
        let permit = || give_permit.send(()).expect("a receiver is held here");
        (0..PERMITS_A_THREAD * threads).for_each(|_| permit());

        let mut early = BTreeMap::new();
        let mut wanted = 0;
        for arrival in made {
            let (number, piece) = arrival.ok_or_else(|| io::Error::other("a thread panicked"))?;
            early.insert(number, piece);
            while let Some(piece) = early.remove(&wanted) {
                take(piece?)?;
                wanted += 1;
                permit();
            }
        }
        Ok(())
    })
}

/// Sends `None` if its thread panics, so that nobody waits for that thread's piece.
struct HangUpOnPanic<T>(Sender<Option<T>>);

impl<T> HangUpOnPanic<T> {
    fn send(&self, piece: Option<T>) -> bool {
        self.0.send(piece).is_ok()
    }
}

impl<T> Drop for HangUpOnPanic<T> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.send(None);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_come_in_order_and_the_earliest_failure_wins() {
        for threads in [1, 2, 7] {
            let mut taken = Vec::new();
            let make = |number, (): &mut ()| match number {
                90.. => Err(io::Error::other(format!("piece {number}"))),
                _ => Ok(number),
            };
            let take = |number| {
                taken.push(number);
                Ok(())
            };
            assert_eq!(in_order(0..100, threads, make, take).unwrap_err().to_string(), "piece 90");
            assert_eq!(taken, Vec::from_iter(0..90));
        }
    }

    #[test]
    fn items_from_a_channel_are_all_taken_and_a_failure_stops_their_sender() {
        for (bad, sends_all) in [(usize::MAX, true), (5, false)] {
            let (sender, items) = crossbeam_channel::bounded(0);
            let mut taken = Vec::new();
            let take = |item| {
                taken.push(item);
                if item == bad { Err(io::Error::other("full")) } else { Ok(()) }
            };
            let take_all = || in_order(items.into_iter(), 3, |item, (): &mut ()| Ok(item), take);
            let send_all = move || (0..100).all(|item| sender.send(item).is_ok());
            let (result, sent_all) = crate::util::host::join(take_all, send_all).unwrap();
            assert_eq!((result.is_ok(), sent_all), (sends_all, sends_all));
            assert_eq!(taken, Vec::from_iter(0..=bad.min(99)));
        }
    }
}
