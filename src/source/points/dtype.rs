//! The numeric types that a column can be stored in.

use std::fmt;

use crate::util::error::{Error, Result};

/// The stored type of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Dtype {
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    F32,
    F64,
}

/// A Rust type that a column can hold: an integer of 8 to 64 bits, `f32` or `f64`.
pub trait Element: sealed::Widen + Copy + PartialOrd + Send + Sync {
    /// The matching [`Dtype`].
    const DTYPE: Dtype;
}

mod sealed {
    pub trait Widen: bytemuck::Pod {
        fn widen(self) -> f64;
    }
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl Element for $rust {
            const DTYPE: Dtype = Dtype::$dtype;
        }

        impl sealed::Widen for $rust {
            #[inline(always)]
            fn widen(self) -> f64 {
                self as f64
            }
        }
    )*};
}
elements!(u8 => U8, i8 => I8, u16 => U16, i16 => I16, u32 => U32, i32 => I32, u64 => U64, i64 => I64, f32 => F32, f64 => F64);

/// Evaluates `$body` with `$T` standing for the Rust type of `$dtype`.
macro_rules! with_type {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::source::points::with_type!(@each $dtype, $T, $body,
            u8 U8 i8 I8 u16 U16 i16 I16 u32 U32 i32 I32 u64 U64 i64 I64 f32 F32 f64 F64)
    };
    (@each $dtype:expr, $T:ident, $body:expr, $($rust:ident $name:ident)*) => {
        match $dtype {
            $($crate::source::points::Dtype::$name => {
                type $T = $rust;
                $body
            })*
        }
    };
}
pub(crate) use with_type;

impl Dtype {
    /// The bytes of one value.
    pub fn size(self) -> usize {
        with_type!(self, T => size_of::<T>())
    }

    /// For an integer type in a raster: its least value, the number after its greatest, and its nodata.
    ///
    /// Nodata is the end of the type that is least likely to be a value.
    #[expect(clippy::unnecessary_cast, reason = "the same line serves every type")]
    pub(crate) fn integer_range(self) -> [f64; 3] {
        let [least, greatest] = with_type!(self, T => [T::MIN as f64, T::MAX as f64]);
        [least, greatest + 1.0, if least == 0.0 { greatest } else { least }]
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// The largest absolute value that the type can hold.
    pub(crate) fn magnitude(self) -> f64 {
        fn extreme<T: Element>(least: T, greatest: T) -> f64 {
            greatest.widen().max(-least.widen())
        }
        with_type!(self, T => extreme(T::MIN, T::MAX))
    }
}

/// Reads `u8` or `f64`, or NumPy's `uint8` or `float64`.
impl std::str::FromStr for Dtype {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        use Dtype::*;
        let name = text.to_ascii_lowercase().replace("uint", "u").replace("int", "i").replace("float", "f");
        let all = [U8, I8, U16, I16, U32, I32, U64, I64, F32, F64];
        all.into_iter().find(|dtype| dtype.to_string() == name).ok_or_else(|| {
            Error::usage(format!("`{text}` is not a type"))
                .help(format!("use one of {}", all.map(|dtype| dtype.to_string()).join(", ")))
        })
    }
}

/// The name that Rust and kernels use: `u8`, `f64`.
impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(with_type!(self, T => std::any::type_name::<T>()))
    }
}
