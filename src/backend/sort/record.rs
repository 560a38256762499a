//! A cell and a value's key as one integer, which sorts by cell and then by value.

use bytemuck::Pod;

use crate::program::kernel::{key32, key64, unkey32, unkey64};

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

/// Sorts `records` into `sorted`. One counting pass splits them into buckets by cell, which leaves only short sorts.
pub(super) fn sort_into<R: Record>(records: &[R], sorted: &mut [R]) {
    const BUCKET_BITS: u32 = 14;
    let (lowest, highest) =
        records.iter().fold((u32::MAX, 0), |(low, high), record| (record.cell().min(low), record.cell().max(high)));
    let shift = (u32::BITS - highest.saturating_sub(lowest).leading_zeros()).saturating_sub(BUCKET_BITS);
    let bucket = |record: &R| ((record.cell() - lowest) >> shift) as usize;
    let mut next = vec![0u32; 1 << BUCKET_BITS];
    for record in records {
        next[bucket(record)] += 1;
    }
    // An exclusive prefix sum turns each bucket's count into its start.
    let mut total = 0;
    for count in &mut next {
        total += std::mem::replace(count, total);
    }
    for record in records {
        let at = &mut next[bucket(record)];
        sorted[*at as usize] = *record;
        *at += 1;
    }
    // Each entry of `next` is now the end of its bucket.
    let mut start = 0;
    for end in next {
        sorted[start as usize..end as usize].sort_unstable();
        start = end;
    }
}

/// Evaluates `$body` with `$R` standing for the [`Record`] of `$values`.
macro_rules! with_record {
    ($values:expr, $R:ident => $body:expr) => {
        if $values.single {
            type $R = u64;
            $body
        } else {
            type $R = u128;
            $body
        }
    };
}
pub(crate) use with_record;
