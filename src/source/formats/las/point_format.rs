//! Which fields each of LAS's point formats has, and where they are.

use std::ops::Range;

use super::header::RECORD_SIZES;

/// For each format, the offsets of its time, its colour, its infrared and its waveform packet, or 0 for none.
#[rustfmt::skip]
const PLACES: [[usize; 4]; 11] = [
    [0, 0, 0, 0], [20, 0, 0, 0], [0, 20, 0, 0], [20, 28, 0, 0], [20, 0, 0, 28], [20, 28, 0, 34],
    [22, 0, 0, 0], [22, 30, 0, 0], [22, 30, 36, 0], [22, 0, 0, 30], [22, 30, 36, 38],
];
const SIZES: [usize; 4] = [8, 6, 2, 29];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PointFormat(u8);

impl PointFormat {
    /// The number must be 10 at most.
    pub(crate) fn new(number: u8) -> Self {
        Self(number)
    }

    /// The first format that has every field of all `formats`. Format 10 has every field there is.
    pub(crate) fn holding(formats: impl Iterator<Item = Self> + Clone) -> Self {
        let holds = |wide: Self, narrow: Self| {
            let has_its_fields =
                (0..SIZES.len()).all(|field| wide.field(field).is_some() || narrow.field(field).is_none());
            has_its_fields && (wide.is_modern() || !narrow.is_modern())
        };
        (0..10).map(Self).find(|&wide| formats.clone().all(|narrow| holds(wide, narrow))).unwrap_or(Self(10))
    }

    pub(crate) fn number(self) -> u8 {
        self.0
    }

    /// Whether this is one of the formats that came with LAS 1.4.
    pub(crate) fn is_modern(self) -> bool {
        self.0 >= 6
    }

    /// The size of a record, without extra bytes.
    pub(crate) fn size(self) -> usize {
        RECORD_SIZES[usize::from(self.0)]
    }

    pub(crate) fn time(self) -> Option<Range<usize>> {
        self.field(0)
    }

    pub(crate) fn colour(self) -> Option<Range<usize>> {
        self.field(1)
    }

    pub(crate) fn infrared(self) -> Option<Range<usize>> {
        self.field(2)
    }

    pub(crate) fn waveform(self) -> Option<Range<usize>> {
        self.field(3)
    }

    fn field(self, field: usize) -> Option<Range<usize>> {
        let start = PLACES[usize::from(self.0)][field];
        (start > 0).then(|| start..start + SIZES[field])
    }
}
