//! Shares work among the host's threads, and sets how many rayon may use.

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::idle::Idle;
use super::scope::{IDLE_THREADS, scope};
use crate::util::error::Result;

/// Rayon's pools of other sizes than its global one.
static IDLE_POOLS: Idle<ThreadPool> = Idle::new();

/// How many threads this process may run at once.
pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// A session's share in the threads that wait for another job. Dropping it ends those that are idle.
pub(crate) struct IdleThreads;

impl Drop for IdleThreads {
    fn drop(&mut self) {
        IDLE_THREADS.clear();
        IDLE_POOLS.clear();
    }
}

/// Runs `work` so that rayon, inside it, uses `threads` threads.
pub(crate) fn with_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    if threads == rayon::current_num_threads() {
        return work();
    }
    let idle = IDLE_POOLS.take(|pool| pool.current_num_threads() == threads);
    let Some(pool) = idle.or_else(|| ThreadPoolBuilder::new().num_threads(threads).build().ok()) else { return work() };
    let made = pool.install(work);
    IDLE_POOLS.put(pool);
    made
}

/// Runs `work` on each item at once, the first on this thread and each other on one of its own.
///
/// These are not rayon's threads, because they block on a source, and a user's source may itself use rayon.
pub(crate) fn in_threads<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> R + Sync) -> Result<Vec<R>> {
    let mut results = Vec::from_iter(items.iter().map(|_| None));
    let work = &work;
    let mut tasks = items.into_iter().zip(&mut results).map(|(item, result)| move || *result = Some(work(item)));
    if let Some(own) = tasks.next() {
        scope(|scope| tasks.try_for_each(|task| scope.spawn(task)).map(|()| own()))?;
    }
    Ok(results.into_iter().flatten().collect())
}

/// Runs `here` on this thread while `there` runs on another.
pub(crate) fn join<A, B: Send>(here: impl FnOnce() -> A, there: impl FnOnce() -> B + Send) -> Result<(A, B)> {
    let mut other = None;
    let own = scope(|scope| scope.spawn(|| other = Some(there())).map(|()| here()))?;
    Ok((own, other.expect("the scope has waited for it")))
}

/// Copies bytes, on as many of `threads` as that is worth.
pub(crate) fn copy(to: &mut [u8], from: &[u8], threads: usize) -> Result<()> {
    let each = share_of(to.len(), threads);
    in_threads(to.chunks_mut(each).zip(from.chunks(each)).collect(), |(to, from)| to.copy_from_slice(from)).map(drop)
}

/// Sets bytes to zero, on as many of `threads` as that is worth.
pub(crate) fn clear(bytes: &mut [u8], threads: usize) -> Result<()> {
    let each = share_of(bytes.len(), threads);
    in_threads(bytes.chunks_mut(each).collect(), |bytes| bytes.fill(0)).map(drop)
}

/// How many bytes each thread writes.
fn share_of(bytes: usize, threads: usize) -> usize {
    /// Fewer bytes than this take less time to write than to hand to a thread.
    const LEAST: usize = 256 << 10;
    bytes.div_ceil(threads).max(LEAST).next_multiple_of(64)
}
