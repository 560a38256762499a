//! Helpers for hot loops on the CPU: dispatch by vector width, non-temporal copies and prefetching.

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

/// Copies to memory that only a device will read. Going round the cache spares reading what is about to be replaced.
///
/// Dropping it finishes the copies.
pub(crate) struct Uncached;

impl Uncached {
    /// # Safety
    /// Nothing else may touch `to` until this is dropped.
    #[inline]
    pub(crate) unsafe fn copy(&self, from: &[u8], to: &mut [u8]) {
        #[cfg(target_arch = "x86_64")]
        if to.as_ptr().addr().is_multiple_of(64) {
            use std::arch::x86_64::{__m128i, _mm_stream_si128};
            let (from_lines, from_rest) = from.as_chunks::<64>();
            let (to_lines, to_rest) = to.as_chunks_mut::<64>();
            for (from, to) in from_lines.iter().zip(to_lines) {
                prefetch_beyond(from);
                for (at, quarter) in bytemuck::cast::<_, [__m128i; 4]>(*from).into_iter().enumerate() {
                    // SAFETY: the line is aligned and ours, and the drop fences before it is read.
                    unsafe { _mm_stream_si128(to.as_mut_ptr().cast::<__m128i>().add(at), quarter) };
                }
            }
            return to_rest.copy_from_slice(from_rest);
        }
        to.copy_from_slice(from);
    }
}

impl Drop for Uncached {
    fn drop(&mut self) {
        // SAFETY: a fence changes nothing, and every x86-64 has it.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::x86_64::_mm_sfence();
        }
    }
}

/// Prefetches the memory that lies one page beyond `values`. Done little and often, this hides memory's latency under a
/// loop's arithmetic; the processor's own prefetcher stops at the end of each page.
#[inline(always)]
pub(crate) fn prefetch_beyond<T>(values: &[T]) {
    prefetch(values.as_ptr().addr().wrapping_add(4096), size_of_val(values));
}

/// Prefetches some bytes, which need not exist.
#[inline(always)]
pub(crate) fn prefetch(address: usize, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    for line in (0..bytes).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: a prefetch changes nothing and cannot fault, whatever the address, and every x86-64 has it.
        unsafe { _mm_prefetch::<_MM_HINT_T1>(std::ptr::without_provenance(address.wrapping_add(line))) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (address, bytes);
}
