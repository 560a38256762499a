//! A cell and a value's key as one integer, which sorts by cell and then by value.

use bytemuck::Pod;

use crate::kernel::{key32, key64, unkey32, unkey64};

pub(crate) trait Record: Pod + Ord + Send + Sync {
    /// The value must not be NaN.
    fn new(cell: u32, value: f64) -> Self;

    fn cell(self) -> u32;

    fn value(self) -> f64;
}

impl Record for u64 {
    fn new(cell: u32, value: f64) -> Self {
        Self::from(cell) << 32 | Self::from(key32(value as f32, false))
    }

    fn cell(self) -> u32 {
        (self >> 32) as u32
    }

    fn value(self) -> f64 {
        unkey32(self as u32, false).into()
    }
}

impl Record for u128 {
    fn new(cell: u32, value: f64) -> Self {
        Self::from(cell) << 64 | Self::from(key64(value, false))
    }

    fn cell(self) -> u32 {
        (self >> 64) as u32
    }

    fn value(self) -> f64 {
        unkey64(self as u64, false)
    }
}

/// Evaluates `$body` with `$R` standing for the [`Record`] of `$bag`.
macro_rules! with_record {
    ($bag:expr, $R:ident => $body:expr) => {
        if $bag.single {
            type $R = u64;
            $body
        } else {
            type $R = u128;
            $body
        }
    };
}
pub(crate) use with_record;
