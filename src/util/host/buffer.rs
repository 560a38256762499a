//! Large host buffers, mapped straight from the operating system or backed by a temporary file.

use std::any::Any;
use std::io::{self, Seek, Write};
use std::ops::{Deref, DerefMut};
use std::sync::Weak;
use std::sync::atomic::{AtomicU32, AtomicU64};

use bytemuck::Pod;
use memmap2::MmapMut;

use crate::util::error::{Error, ErrorKind, Result};
use crate::util::human;
use crate::util::spares::{Reusable, Spare, Spares};

pub(crate) type HostSpares = Spares<Mapping>;

#[derive(Debug)]
pub(crate) struct Mapping {
    /// It is dropped while the pages are still mapped.
    attachment: Option<Box<dyn Any + Send + Sync>>,
    pages: MmapMut,
}

impl From<MmapMut> for Mapping {
    fn from(pages: MmapMut) -> Self {
        Self { attachment: None, pages }
    }
}

impl Spare for Mapping {
    fn bytes(&self) -> usize {
        self.pages.len()
    }
}

/// Zeroed memory straight from the operating system, which gets it back on drop.
///
/// The allocator is bypassed because it keeps what is freed, and aborts when it has nothing to give.
#[derive(Debug)]
pub(crate) struct HostBuffer {
    map: Reusable<Mapping>,
    len: usize,
    /// Whether a temporary file backs the mapping.
    spooled: bool,
}

impl HostBuffer {
    pub(crate) fn zeroed(len: usize) -> Result<Self> {
        Self::to_overwrite(len, &Weak::new())
    }

    /// A buffer that may hold anything. It is one of a job's spares if that has any, and becomes one when it is dropped.
    pub(crate) fn to_overwrite(len: usize, spares: &Weak<HostSpares>) -> Result<Self> {
        Ok(Self { map: Spares::take_or(spares, len.max(1), || Self::map(len))?, len, spooled: false })
    }

    /// Like [`to_overwrite`](Self::to_overwrite), but zeroed. A spare is cleared on up to `threads` threads.
    pub(crate) fn zeroed_from(len: usize, spares: &Weak<HostSpares>, threads: usize) -> Result<Self> {
        match spares.upgrade().and_then(|spares| spares.take(len.max(1))) {
            Some(mut map) => super::clear(&mut map.pages, threads).map(|()| Self { map, len, spooled: false }),
            None => Ok(Self { map: Reusable::new(Self::map(len)?, spares.clone()), len, spooled: false }),
        }
    }

    /// Makes it one of a job's spares when it is dropped.
    pub(crate) fn return_to(&mut self, spares: Weak<HostSpares>) {
        self.map.set_home(spares);
    }

    /// Keeps something for as long as the memory is mapped, even while it is a spare.
    pub(crate) fn attach(&mut self, attachment: Box<dyn Any + Send + Sync>) {
        self.map.attachment = Some(attachment);
    }

    pub(crate) fn attachment(&self) -> Option<&(dyn Any + Send + Sync)> {
        self.map.attachment.as_deref()
    }

    fn map(len: usize) -> Result<Mapping> {
        let map = MmapMut::map_anon(len.max(1)).map_err(|cause| {
            Error::new(ErrorKind::Memory, format!("cannot allocate {} of memory", human::bytes(len as u64)))
                .because(cause)
                .help("use a larger cell or a smaller area")
        })?;
        // Scattered writes to small pages are bound by TLB misses. This is advice, so a refusal is harmless.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(map.into())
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
            Ok(file)
        };
        Self::of_temporary_file(&spool().map_err(cannot_spool)?, bytes.len())
    }

    /// The first `len` bytes of a file that has no name, and that nothing else will write to.
    pub(super) fn of_temporary_file(file: &std::fs::File, len: usize) -> Result<Self> {
        file.set_len(len.max(1) as u64).map_err(cannot_spool)?;
        // SAFETY: the file has no name and no other writer, so nothing else can change it.
        let map = unsafe { MmapMut::map_mut(file) }.map_err(cannot_spool)?;
        Ok(Self { map: Reusable::new(map.into(), Weak::new()), len, spooled: true })
    }

    pub(crate) fn is_spooled(&self) -> bool {
        self.spooled
    }

    /// Releases the resident pages of a spooled copy. The content stays in the file.
    pub(crate) fn page_out(&self) {
        #[cfg(unix)]
        if self.spooled {
            // SAFETY: dropping pages of a shared file mapping changes nothing that a reader can see.
            let _ = unsafe { self.map.pages.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
        }
    }

    /// The buffer as atomic words, for threads that each write words of their own.
    pub(crate) fn atomics(&mut self) -> &[AtomicU64] {
        let words: &mut [u64] = self.cast_mut();
        // SAFETY: the two types have one layout, pages are aligned for both, and the borrow is exclusive.
        unsafe { std::slice::from_raw_parts(words.as_mut_ptr().cast(), words.len()) }
    }

    /// The same, for words of 32 bits.
    pub(crate) fn atomic_halves(&mut self) -> &[AtomicU32] {
        let words: &mut [u32] = self.cast_mut();
        // SAFETY: as above.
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

impl Deref for HostBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.map.pages[..self.len]
    }
}

impl DerefMut for HostBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.map.pages[..self.len]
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
