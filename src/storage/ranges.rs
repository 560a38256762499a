//! Ranges of bytes: which to ask for together, and which are here already.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::ReadAt;

/// A gap is fetched with the ranges around it if it is no longer than this...
const LONGEST_GAP: u64 = 256 << 10;
/// ...and if all the gaps in the request are then at most one part in this many of what it is for.
const GAP_SHARE: u64 = 8;

pub(super) fn bytes_of(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().map(|range| range.end.saturating_sub(range.start)).fold(0, u64::saturating_add)
}

/// The requests that fetch these ranges, in ascending order. Ranges that are close share one.
pub(crate) fn merged(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_unstable_by_key(|range| range.start);
    let mut requests: Vec<Range<u64>> = Vec::new();
    // The bytes of gaps in the last request.
    let mut gaps = 0;
    for range in ranges {
        if let Some(last) = requests.last_mut() {
            let gap = range.start.saturating_sub(last.end);
            let end = last.end.max(range.end);
            if gap == 0 || gap <= LONGEST_GAP && (gaps + gap) * (GAP_SHARE + 1) <= end - last.start {
                last.end = end;
                gaps += gap;
                continue;
            }
        }
        requests.push(range);
        gaps = 0;
    }
    requests
}

/// The ranges of a file that have been fetched, by where each begins.
#[derive(Default)]
pub(super) struct Fetched(BTreeMap<u64, Arc<dyn ReadAt>>);

impl Fetched {
    /// Bytes that overlap what is here already are passed over.
    pub(super) fn add(&mut self, start: u64, bytes: Arc<dyn ReadAt>) {
        let range = start..start + bytes.length();
        if !range.is_empty() && self.missing(range.clone()) == [range] {
            self.0.insert(start, bytes);
        }
    }

    /// The last range that begins at byte `at` or before it.
    pub(super) fn up_to(&self, at: u64) -> Option<(Range<u64>, &Arc<dyn ReadAt>)> {
        let (&start, bytes) = self.0.range(..=at).next_back()?;
        Some((start..start + bytes.length(), bytes))
    }

    /// Reads as far as the end of the range that has byte `at`. `None` if none has.
    pub(super) fn read_at(&self, out: &mut [u8], at: u64) -> Option<io::Result<usize>> {
        let (range, bytes) = self.up_to(at).filter(|(range, _)| range.contains(&at))?;
        Some(bytes.read_at(out, at - range.start))
    }

    /// The parts of a range that are not here.
    pub(super) fn missing(&self, range: Range<u64>) -> Vec<Range<u64>> {
        let mut missing = Vec::new();
        let mut at = self.up_to(range.start).map_or(0, |(here, _)| here.end).max(range.start);
        for (&start, bytes) in self.0.range(at..range.end.max(at)) {
            missing.push(at..start);
            at = start + bytes.length();
        }
        missing.push(at..range.end);
        missing.retain(|range| !range.is_empty());
        missing
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::InMemory;

    #[test]
    fn merged_ranges_cover_what_was_wanted_with_an_eighth_more_at_most() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut saved_requests = 0;
        for _ in 0..200 {
            let mut at = 0;
            let next = |_| {
                let start = at + random.u64(0..300);
                at = start + random.u64(1..2000);
                start..at
            };
            let wanted: Vec<_> = (0..20).map(next).collect();
            let requests = merged(wanted.iter().rev().cloned().collect());
            assert!(wanted.iter().all(|own| requests.iter().any(|all| all.start <= own.start && own.end <= all.end)));
            assert!(8 * bytes_of(&requests) <= 9 * bytes_of(&wanted));
            saved_requests += wanted.len() - requests.len();
        }
        assert!(saved_requests > 1000);
    }

    #[test]
    fn only_what_is_not_here_is_missing() {
        let mut fetched = Fetched::default();
        for start in [10, 30, 40, 35] {
            fetched.add(start, Arc::new(InMemory(vec![Box::new([0; 10])])));
        }
        assert_eq!(fetched.missing(0..60), [0..10, 20..30, 50..60]);
        assert_eq!(fetched.missing(15..45), vec![20..30; 1]);
        assert_eq!(fetched.missing(32..48), []);
    }
}
