//! A compiled `__global__` function, and launches of it.

use std::sync::Arc;

use ndarray::Dimension;

use super::{Buffer, DeviceSlice};
use crate::backend::cuda::{Module, Shape};
use crate::source::points::Element;
use crate::util::error::{Error, Result};

/// A user's own `__global__` function, from [`Session::compile`](crate::Session::compile).
#[derive(Clone)]
pub struct RawKernel(Arc<Module>);

/// The blocks and threads of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaunchShape(Shape);

impl LaunchShape {
    /// Along `x`, `y` and `z`.
    pub fn new(blocks: [u32; 3], threads: [u32; 3]) -> Self {
        Self(Shape { blocks, threads, shared_bytes: 0 })
    }

    /// At least one thread for each of `items`, in blocks of 256.
    pub fn covering(items: usize) -> Self {
        Self::new([items.div_ceil(256).clamp(1, u32::MAX as usize) as u32, 1, 1], [256, 1, 1])
    }

    /// Gives each block this much `extern __shared__` memory.
    #[must_use]
    pub fn shared_bytes(self, shared_bytes: u32) -> Self {
        Self(Shape { shared_bytes, ..self.0 })
    }
}

impl RawKernel {
    pub(crate) fn new(module: Arc<Module>) -> Self {
        Self(module)
    }

    /// Queues the kernel. Launches run one after another, in a loop over segments or outside it.
    ///
    /// A fault is reported by this or a later call. It spoils the CUDA context for the whole process.
    ///
    /// # Safety
    /// `arguments` must match the function's parameters in number, order and type, and the function must touch only
    /// the memory that they give it.
    pub unsafe fn launch(&self, shape: LaunchShape, arguments: impl Arguments) -> Result<()> {
        let words = arguments.words();
        if words.iter().filter_map(|word| word.context).any(|context| !context.is(self.0.context())) {
            return Err(Error::usage("a kernel was given memory of another session")
                .help("compile and allocate in one session"));
        }
        let mut pointers: Vec<_> = words.iter().map(|word| (&raw const word.bits).cast_mut().cast()).collect();
        // SAFETY: each pointer is to an argument, and the caller vouches for their types and for the kernel.
        unsafe { self.0.launch(0, shape.0, &mut pointers) }
    }
}

/// What a kernel can be given: a number, a `usize` (as 64 bits), a `bool`, a [`Buffer`] or a [`DeviceSlice`].
pub trait Argument: sealed::Argument {}

impl<T: sealed::Argument> Argument for T {}

/// A tuple of up to sixteen [`Argument`]s.
pub trait Arguments: sealed::Arguments {}

impl<T: sealed::Arguments> Arguments for T {}

mod sealed {
    pub struct Word<'a> {
        /// The argument in the first bytes, and zeros after it.
        pub(super) bits: u64,
        pub(super) context: Option<&'a crate::backend::cuda::Context>,
    }

    pub trait Argument {
        fn word(&self) -> Word<'_>;
    }

    pub trait Arguments {
        fn words(&self) -> Vec<Word<'_>>;
    }
}
use sealed::Word;

macro_rules! argument {
    ($([$($generics:tt)*] $type:ty => |$this:ident| $bits:expr, $context:expr;)*) => {$(
        impl<$($generics)*> sealed::Argument for $type {
            fn word(&self) -> Word<'_> {
                let $this = self;
                Word { bits: $bits, context: $context }
            }
        }
    )*};
}

macro_rules! numbers {
    ($($number:ty),*) => {
        argument!($([] $number => |number| padded(bytemuck::bytes_of(number)), None;)*);
    };
}
numbers!(u8, i8, u16, i16, u32, i32, u64, i64, usize, f32, f64);
argument! {
    [] bool => |flag| u64::from(*flag), None;
    [T: Element, D: Dimension] &Buffer<T, D> => |buffer| buffer.memory.address(0, 0), Some(buffer.memory.context());
    [T: Element, D: Dimension] &mut Buffer<T, D> => |buffer| buffer.memory.address(0, 0), Some(buffer.memory.context());
    [T] DeviceSlice<'_, T> => |slice| slice.address(), Some(slice.memory.context());
}

fn padded(bytes: &[u8]) -> u64 {
    u64::from_ne_bytes(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)))
}

macro_rules! arguments {
    () => {
        impl sealed::Arguments for () {
            fn words(&self) -> Vec<Word<'_>> {
                Vec::new()
            }
        }
    };
    ($First:ident $first:ident $($T:ident $value:ident)*) => {
        impl<$First: Argument, $($T: Argument),*> sealed::Arguments for ($First, $($T,)*) {
            fn words(&self) -> Vec<Word<'_>> {
                let ($first, $($value,)*) = self;
                vec![$first.word(), $($value.word()),*]
            }
        }
        arguments!($($T $value)*);
    };
}
arguments!(A a B b C c D d E e F f G g H h I i J j K k L l M m N n O o P p);
