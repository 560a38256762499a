//! The one kind of record that holds those of all the inputs, and how each input's are turned into it.

use std::ops::Range;

use super::las::put;
use crate::source::formats::{ExtraBytes, PointFormat, StoredLas, number};
use crate::util::error::{Error, Result};

/// The fields up to the point source's ID, in formats 0 to 5.
const LEGACY_CORE: usize = 20;

pub(super) struct Records {
    pub format: PointFormat,
    pub stride: usize,
    /// The output's extra bytes, unless they are those of every input.
    pub extra_bytes: Option<Vec<ExtraBytes>>,
    /// For each input. `None` if its records need no change.
    pub conversions: Vec<Option<Conversion>>,
}

#[derive(Clone)]
pub(super) struct Conversion {
    stride: usize,
    /// Whether the fields of formats 0 to 5 become those of formats 6 to 10.
    modernises: bool,
    /// The bytes that are copied as they are, and where they go.
    moves: Vec<(Range<usize>, usize)>,
    /// An output record with what stands for each field that the input lacks.
    blank: Vec<u8>,
}

impl Records {
    pub(super) fn new(inputs: &[StoredLas<'_>]) -> Result<Self> {
        let format = PointFormat::holding(inputs.iter().map(|input| input.format));
        expect_one_clock(inputs)?;
        let extra_bytes = joined_extra_bytes(inputs, format.size())?;
        let stride = extra_bytes.last().map_or(format.size(), |last| last.bytes.end);
        if u16::try_from(stride).is_err() {
            return Err(
                Error::input("the inputs have more extra bytes between them than a LAS record holds").help(APART)
            );
        }
        let is_as_output =
            |input: &StoredLas<'_>| input.format == format && same_places(&input.extra_bytes, &extra_bytes);
        let convert = |input| (!is_as_output(input)).then(|| Conversion::new(input, format, &extra_bytes, stride));
        let conversions: Vec<_> = inputs.iter().map(convert).collect();
        let extra_bytes = conversions.iter().any(Option::is_some).then_some(extra_bytes);
        Ok(Self { format, stride, extra_bytes, conversions })
    }

    pub(super) fn note(&self) -> Option<String> {
        let number = self.format.number();
        self.extra_bytes.as_ref().map(|_| {
            format!("the inputs' records differ, so all were written in point format {number}; a field that an input lacks is zero or nodata")
        })
    }
}

const APART: &str = "thin them apart, or write .parquet or .ply";

fn unlike(a: &StoredLas<'_>, b: &StoredLas<'_>, what: &str) -> Error {
    Error::input(format!("{} and {} {what}", a.path.display(), b.path.display())).help(APART)
}

fn expect_one_clock(inputs: &[StoredLas<'_>]) -> Result<()> {
    let mut timed = inputs.iter().filter(|input| input.format.time().is_some());
    let Some(first) = timed.next() else { return Ok(()) };
    match timed.find(|input| input.time_offset != first.time_offset) {
        Some(other) => Err(unlike(first, other, "count GPS time from different starts")),
        None => Ok(()),
    }
}

fn same_places(own: &[ExtraBytes], all: &[ExtraBytes]) -> bool {
    own.len() == all.len() && own.iter().zip(all).all(|(own, other)| own.name == other.name && own.bytes == other.bytes)
}

/// Each name that any input has, laid out from `start`.
fn joined_extra_bytes(inputs: &[StoredLas<'_>], start: usize) -> Result<Vec<ExtraBytes>> {
    let mut joined: Vec<(ExtraBytes, &StoredLas<'_>)> = Vec::new();
    for input in inputs {
        for own in &input.extra_bytes {
            match joined.iter().find(|(other, _)| other.name == own.name) {
                Some((other, _)) if other.means_the_same_as(own) => {}
                Some((_, earlier)) => {
                    return Err(unlike(earlier, input, &format!("store `{}` in different ways", own.name)));
                }
                None => joined.push((own.clone(), input)),
            }
        }
    }
    // Bytes that nothing describes can only come last.
    joined.sort_by_key(|(field, _)| field.description.is_none());
    let mut end = start;
    let place = |(field, _): (ExtraBytes, _)| {
        let bytes = end..end + field.bytes.len();
        end = bytes.end;
        ExtraBytes { bytes, ..field }
    };
    Ok(joined.into_iter().map(place).collect())
}

impl Conversion {
    fn new(input: &StoredLas<'_>, format: PointFormat, extra_bytes: &[ExtraBytes], stride: usize) -> Self {
        let own = input.format;
        let modernises = format.is_modern() && !own.is_modern();
        // Coordinates and intensity are alike in every format.
        let core = if modernises {
            14
        } else if own.is_modern() {
            22
        } else {
            LEGACY_CORE
        };
        let mut moves = vec![(0..core, 0)];
        for field in [PointFormat::time, PointFormat::colour, PointFormat::infrared, PointFormat::waveform] {
            moves.extend(field(own).zip(field(format)).map(|(from, to)| (from, to.start)));
        }
        let mut blank = vec![0; stride];
        for field in extra_bytes {
            match input.extra_bytes.iter().find(|own| own.name == field.name) {
                Some(own) => moves.push((own.bytes.clone(), field.bytes.start)),
                None => blank[field.bytes.clone()].copy_from_slice(&field.nodata()),
            }
        }
        Self { stride: input.stride, modernises, moves, blank }
    }

    pub(super) fn apply(&self, records: &[u8]) -> Vec<u8> {
        let mut converted = self.blank.repeat(records.len() / self.stride);
        for (old, new) in records.chunks_exact(self.stride).zip(converted.chunks_exact_mut(self.blank.len())) {
            for (from, to) in &self.moves {
                new[*to..][..from.len()].copy_from_slice(&old[from.clone()]);
            }
            if self.modernises {
                modernise(old, new);
            }
        }
        converted
    }
}

/// The fields from the return number to the point source's ID.
fn modernise(old: &[u8], new: &mut [u8]) {
    const OVERLAP_CLASS: u8 = 12;
    let return_number = old[14] & 7;
    let number_of_returns = old[14] >> 3 & 7;
    let direction_and_edge = old[14] & 0b1100_0000;
    let class = old[15] & 31;
    let class_flags = old[15] >> 5;
    new[14] = return_number | number_of_returns << 4;
    new[15] = class_flags | u8::from(class == OVERLAP_CLASS) << 3 | direction_and_edge;
    new[16] = class;
    new[17] = old[17];
    put(new, 18, (f64::from(old[16] as i8) / 0.006).round() as i16);
    put(new, 20, number::<u16>(old, 18));
}
