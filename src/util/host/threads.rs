//! Starts threads on the host, and sets how many rayon may use.

use crate::util::error::{Error, ErrorKind, Result};

/// How many threads this process may run at once.
pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Runs `work` so that rayon, inside it, uses `threads` threads.
pub(crate) fn with_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    if threads == rayon::current_num_threads() {
        return work();
    }
    match rayon::ThreadPoolBuilder::new().num_threads(threads).build() {
        Ok(pool) => pool.install(work),
        Err(_) => work(),
    }
}

/// Runs `work` on each item at once, the first on this thread and each other on a new one.
///
/// These are not rayon's threads, because they block on a source, and a user's source may itself use rayon.
pub(crate) fn in_threads<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> R + Sync) -> Result<Vec<R>> {
    std::thread::scope(|scope| {
        let mut items = items.into_iter();
        let work = &work;
        let own = items.next();
        let others = items.map(|item| spawn(scope, move || work(item))).collect::<Result<Vec<_>>>()?;
        let own = own.map(work);
        let others =
            others.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        Ok(own.into_iter().chain(others).collect())
    })
}

/// Runs `here` on this thread while `there` runs on another.
pub(crate) fn join<A, B: Send>(here: impl FnOnce() -> A, there: impl FnOnce() -> B + Send) -> Result<(A, B)> {
    std::thread::scope(|scope| {
        let other = spawn(scope, there)?;
        Ok((here(), other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
    })
}

/// Starts a thread, or says why it cannot.
pub(crate) fn spawn<'scope, R: Send + 'scope>(
    scope: &'scope std::thread::Scope<'scope, '_>,
    work: impl FnOnce() -> R + Send + 'scope,
) -> Result<std::thread::ScopedJoinHandle<'scope, R>> {
    /// The stack costs only address space, unless the `laz` crate recurses on a damaged pointwise chunk.
    const STACK: usize = 32 << 20;
    let thread = std::thread::Builder::new().name("gridfold".into()).stack_size(STACK).spawn_scoped(scope, work);
    thread.map_err(|cause| {
        Error::new(ErrorKind::Memory, "cannot start a thread").because(cause).help("use fewer threads")
    })
}
