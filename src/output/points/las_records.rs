//! The one kind of record that holds those of all the inputs, and how each input's are turned into it.

use std::ops::Range;

use super::las::put;
use super::las_sets::SetField;
use crate::source::formats::{ExtraBytes, PointFormat, StoredLas, number};
use crate::util::error::{Error, Result};

/// The fields up to the point source's ID, in formats 0 to 5.
const LEGACY_CORE: usize = 20;

pub(super) struct Records {
    pub format: PointFormat,
    pub stride: usize,
    pub extra_bytes: Vec<ExtraBytes>,
    /// For each input. `None` if its records need no change.
    pub conversions: Vec<Option<Conversion>>,
    /// What a user should know of the format.
    pub note: Option<String>,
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
    /// The records also have room for the fields that are set.
    pub(super) fn new(inputs: &[StoredLas<'_>], sets: &[SetField]) -> Result<Self> {
        let formats = inputs.iter().map(|input| input.format);
        let format = PointFormat::holding(formats.clone().chain(sets.iter().map(SetField::least_format)));
        expect_one_clock(inputs)?;
        let extra_bytes = joined_extra_bytes(inputs, sets, format.size())?;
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
        let first = &inputs[0];
        let are_alike =
            |input: &StoredLas<'_>| input.format == first.format && same_places(&input.extra_bytes, &first.extra_bytes);
        let number = format.number();
        let note = if !inputs.iter().all(are_alike) {
            Some(format!(
                "the inputs' records differ, so all were written in point format {number}; a field that an input lacks is zero or nodata"
            ))
        } else {
            let own = first.format.number();
            (own != number)
                .then(|| format!("point format {own} lacks a field that is set, so format {number} was written"))
        };
        Ok(Self { format, stride, extra_bytes, conversions, note })
    }
}

const APART: &str = "write them apart, with {name} in the output's name; or write .parquet or .ply";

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

/// Each name that any input has, and then the new ones, laid out from `start`.
fn joined_extra_bytes(inputs: &[StoredLas<'_>], sets: &[SetField], start: usize) -> Result<Vec<ExtraBytes>> {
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
    let added = sets.iter().filter_map(SetField::new_extra_bytes);
    let mut joined = Vec::from_iter(joined.into_iter().map(|(field, _)| field).chain(added));
    // Bytes that nothing describes can only come last.
    joined.sort_by_key(|field| field.description.is_none());
    let mut end = start;
    let place = |field: ExtraBytes| {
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
