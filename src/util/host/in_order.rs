//! Makes pieces on many threads and takes them in order, holding only a few at once.
//!
//! A thread takes a permit before each piece, and the permit comes back when that piece has been taken.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crossbeam_channel::{Sender, unbounded};

use super::spawn;

const PERMITS_A_THREAD: usize = 3;

/// Calls `make` with each number below `count`, and `take` on this thread with what was made.
///
/// Each thread has a working space `S` of its own. The error is that of the earliest piece that failed.
pub(crate) fn in_order<S: Default, T: Send>(
    count: usize,
    threads: usize,
    make: impl Fn(usize, &mut S) -> io::Result<T> + Sync,
    mut take: impl FnMut(T) -> io::Result<()>,
) -> io::Result<()> {
    let threads = threads.min(count);
    if threads <= 1 {
        let mut space = S::default();
        return (0..count).try_for_each(|number| take(make(number, &mut space)?));
    }
    let next = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        let (give_permit, permits) = unbounded();
        let (to_taker, made) = unbounded();
        for _ in 0..threads {
            let permits = permits.clone();
            let to_taker = HangUpOnPanic(to_taker.clone());
            let (next, make) = (&next, &make);
            let work = move || {
                let mut space = S::default();
                let numbers = permits.iter().map(|()| next.fetch_add(1, Relaxed));
                let mut numbers = numbers.take_while(|&number| number < count);
                // If nobody listens, an earlier piece has failed.
                numbers.all(|number| to_taker.send(Some((number, make(number, &mut space)))))
            };
            spawn(scope, work).map_err(io::Error::other)?;
        }
        let permit = || give_permit.send(()).expect("a receiver is held here");
        (0..PERMITS_A_THREAD * threads).for_each(|_| permit());

        let mut early = BTreeMap::new();
        for wanted in 0..count {
            while !early.contains_key(&wanted) {
                let Ok(Some((number, piece))) = made.recv() else { return Err(io::Error::other("a thread panicked")) };
                early.insert(number, piece);
            }
            take(early.remove(&wanted).expect("it has just arrived")?)?;
            permit();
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
            assert_eq!(in_order(100, threads, make, take).unwrap_err().to_string(), "piece 90");
            assert_eq!(taken, Vec::from_iter(0..90));
        }
    }
}
