//! What a LAS header says of its records.

use crate::source::formats::number;

/// The counts and the extremes of some records. Those of two runs of records can be merged.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RecordSummary {
    /// How many have each return number, from 0.
    pub by_return: [u64; 16],
    /// The least and the greatest stored x, y and z.
    pub ranges: [[i32; 2]; 3],
    /// The earliest and the latest time that is not zero, in formats 6 to 10.
    pub times: [f64; 2],
}

impl RecordSummary {
    pub(crate) const EMPTY: Self =
        Self { by_return: [0; 16], ranges: [[i32::MAX, i32::MIN]; 3], times: [f64::INFINITY, f64::NEG_INFINITY] };

    pub(crate) fn of(records: &[u8], format: u8, stride: usize) -> Self {
        let is_modern = format >= 6;
        let mut summary = Self::EMPTY;
        for record in records.chunks_exact(stride) {
            for ([least, greatest], value) in summary.ranges.iter_mut().zip(number::<[i32; 3]>(record, 0)) {
                *least = value.min(*least);
                *greatest = value.max(*greatest);
            }
            summary.by_return[usize::from(record[14] & if is_modern { 15 } else { 7 })] += 1;
            // A time of zero is no time.
            if let Some(time) = is_modern.then(|| number::<f64>(record, 22)).filter(|&time| time != 0.0) {
                summary.times = [summary.times[0].min(time), summary.times[1].max(time)];
            }
        }
        summary
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.by_return.iter_mut().zip(other.by_return).for_each(|(count, other)| *count += other);
        for (range, other) in self.ranges.iter_mut().zip(other.ranges) {
            *range = [range[0].min(other[0]), range[1].max(other[1])];
        }
        self.times = [self.times[0].min(other.times[0]), self.times[1].max(other.times[1])];
    }

    pub(crate) fn points(&self) -> u64 {
        self.by_return.iter().sum()
    }
}
