//! The host's memory and threads.

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use memmap2::MmapMut;

use crate::error::{Error, ErrorKind, Result};
use crate::human;

/// Zeroed memory straight from the operating system, which gets it back on drop.
///
/// The allocator is bypassed because it keeps what is freed, and aborts when it has nothing to give.
pub(crate) struct Pages {
    map: MmapMut,
    len: usize,
}

impl Pages {
    pub(crate) fn zeroed(len: usize) -> Result<Self> {
        let map = MmapMut::map_anon(len.max(1)).map_err(|cause| {
            Error::new(ErrorKind::Memory, format!("cannot allocate {} of memory", human::bytes(len as u64)))
                .because(cause)
                .help("use a larger cell or a smaller area")
        })?;
        // Scattered writes to small pages are bound by TLB misses. This is advice, so a refusal is harmless.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self { map, len })
    }

    pub(crate) fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    pub(crate) fn cast<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(self)
    }

    pub(crate) fn cast_mut<T: Pod>(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(self)
    }
}

impl Deref for Pages {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.map[..self.len]
    }
}

impl DerefMut for Pages {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.map[..self.len]
    }
}

/// The bytes of RAM that this process can still take, within its container's limit if it has one.
pub(crate) fn available_memory() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
    // A container's page cache is reclaimable, so only its resident memory is taken off.
    let contained = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    match system.available_memory() {
        0 => contained,
        available => available.min(contained),
    }
}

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

/// Compiles a function once for each width of vector, and picks one at run time.
///
/// Whatever the function calls in its loops must be `#[inline(always)]` to share in that.
macro_rules! vectorised {
    ($function:item) => {
        #[multiversion::multiversion(targets(
            "x86_64+avx512f+avx512dq+avx512vl+avx512bw+avx2+fma+bmi1+bmi2+lzcnt",
            "x86_64+avx2+fma+bmi1+bmi2+lzcnt",
        ))]
        $function
    };
}
pub(crate) use vectorised;

/// Runs `work` on each item at once, the first on this thread and each other on a new one.
///
/// These are not rayon's threads, because they block on a source, and a user's source may itself use rayon.
pub(crate) fn in_threads<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> R + Sync) -> Result<Vec<R>> {
    std::thread::scope(|scope| {
        let (mut items, work) = (items.into_iter(), &work);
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
    let thread = std::thread::Builder::new().name("gridfold".into()).spawn_scoped(scope, work);
    thread.map_err(|cause| {
        Error::new(ErrorKind::Memory, "cannot start a thread").because(cause).help("use fewer threads")
    })
}
