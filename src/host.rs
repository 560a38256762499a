//! The host's memory and threads.

use std::io::{self, Seek, Write};
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicU64;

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
    /// Whether a temporary file is behind it.
    spooled: bool,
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
        Ok(Self { map, len, spooled: false })
    }

    pub(crate) fn copy_of(bytes: &[u8]) -> Result<Self> {
        let mut copy = Self::zeroed(bytes.len())?;
        copy.copy_from_slice(bytes);
        Ok(copy)
    }

    /// A copy in a temporary file that has no name, which takes memory only while it is read. Zeros take no disk.
    pub(crate) fn spooled(bytes: &[u8]) -> Result<Self> {
        const BLOCK: usize = 1 << 16;
        let spool = || {
            let mut file = tempfile::tempfile()?;
            let skips_zeros = holes_stay_free(&file);
            for block in bytes.chunks(BLOCK) {
                match block.iter().fold(0, |any, byte| any | byte) {
                    0 if skips_zeros => file.seek_relative(block.len() as i64)?,
                    _ => file.write_all(block)?,
                }
            }
            file.set_len(bytes.len().max(1) as u64)?;
            // SAFETY: the file has no name and no other handle, so nothing else can change it.
            unsafe { MmapMut::map_mut(&file) }
        };
        Ok(Self { map: spool().map_err(cannot_spool)?, len: bytes.len(), spooled: true })
    }

    /// Lets go of whatever of a spooled copy has been read in. Its content stays.
    pub(crate) fn page_out(&self) {
        #[cfg(unix)]
        if self.spooled {
            // SAFETY: dropping pages of a shared file mapping changes nothing that a reader can see.
            let _ = unsafe { self.map.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
        }
    }

    /// For threads that each write words of their own.
    pub(crate) fn atomics(&mut self) -> &[AtomicU64] {
        let words: &mut [u64] = self.cast_mut();
        // SAFETY: the two types have one layout, pages are aligned for both, and the borrow is exclusive.
        unsafe { std::slice::from_raw_parts(words.as_mut_ptr().cast(), words.len()) }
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

/// On tmpfs, reading a hole through a mapping fills it, and where there is no room that is a SIGBUS and not an error.
#[cfg(target_os = "linux")]
fn holes_stay_free(file: &std::fs::File) -> bool {
    const TMPFS: rustix::fs::FsWord = 0x0102_1994;
    rustix::fs::fstatfs(file).is_ok_and(|system| system.f_type != TMPFS)
}

#[cfg(not(target_os = "linux"))]
fn holes_stay_free(_: &std::fs::File) -> bool {
    true
}

pub(crate) fn cannot_spool(cause: io::Error) -> Error {
    Error::new(ErrorKind::Output, format!("cannot write a temporary file in {}", std::env::temp_dir().display()))
        .because(cause)
        .help("set TMPDIR to a folder with room; a job with bounds and enough memory needs none")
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
    /// Only address space, unless the `laz` crate recurses on a damaged chunk.
    const STACK: usize = 32 << 20;
    let thread = std::thread::Builder::new().name("gridfold".into()).stack_size(STACK).spawn_scoped(scope, work);
    thread.map_err(|cause| {
        Error::new(ErrorKind::Memory, "cannot start a thread").because(cause).help("use fewer threads")
    })
}

/// Copies to memory that only a device will read. Going round the cache spares reading what is about to be replaced.
///
/// [`finish_copies`] must follow before anything else touches `to`.
#[inline]
pub(crate) fn copy_past_cache(from: &[u8], to: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    if to.as_ptr().addr().is_multiple_of(64) {
        use std::arch::x86_64::{__m128i, _mm_stream_si128};
        let ((from_lines, from_rest), (to_lines, to_rest)) = (from.as_chunks::<64>(), to.as_chunks_mut::<64>());
        for (from, to) in from_lines.iter().zip(to_lines) {
            prefetch_beyond(from);
            for (at, quarter) in bytemuck::cast::<_, [__m128i; 4]>(*from).into_iter().enumerate() {
                // SAFETY: the line is aligned and ours, and the caller fences before it is read.
                unsafe { _mm_stream_si128(to.as_mut_ptr().cast::<__m128i>().add(at), quarter) };
            }
        }
        return to_rest.copy_from_slice(from_rest);
    }
    to.copy_from_slice(from);
}

pub(crate) fn finish_copies() {
    // SAFETY: a fence changes nothing, and every x86-64 has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}

/// Starts what lies a page beyond `values` on its way into the cache. Done little and often, this hides memory's
/// latency under a loop's arithmetic; the processor's own prefetcher stops at the end of each page.
#[inline(always)]
pub(crate) fn prefetch_beyond<T>(values: &[T]) {
    #[cfg(target_arch = "x86_64")]
    for line in (0..size_of_val(values)).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: a prefetch changes nothing and cannot fault, whatever the address, and every x86-64 has it.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(values.as_ptr().cast::<i8>().wrapping_add(line + 4096)) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = values;
}
