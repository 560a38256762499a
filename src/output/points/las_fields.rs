//! Where each column of a table goes in a LAS 1.4 record: in the field of its name if that can hold it, and else in extra bytes.

use super::las_sets::LONGEST_NAME;
use super::table::{Rows, View, value};
use crate::source::points::Dtype;
use crate::util::error::Result;
use crate::util::naming;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Slot {
    Coordinate(usize),
    /// A whole number of this many bits, from this bit of the record on.
    Bits(usize, u32),
    ScanAngle,
    Time,
    /// As it is, at this byte.
    Extra(usize),
}

/// Point formats 6 to 8.
#[rustfmt::skip]
const FIELDS: [(&str, Slot); 22] = [
    ("x", Slot::Coordinate(0)), ("y", Slot::Coordinate(1)), ("z", Slot::Coordinate(2)), ("intensity", Slot::Bits(96, 16)),
    ("return_number", Slot::Bits(112, 4)), ("number_of_returns", Slot::Bits(116, 4)), ("synthetic", Slot::Bits(120, 1)),
    ("key_point", Slot::Bits(121, 1)), ("withheld", Slot::Bits(122, 1)), ("overlap", Slot::Bits(123, 1)),
    ("scanner_channel", Slot::Bits(124, 2)), ("scan_direction_flag", Slot::Bits(126, 1)), ("edge_of_flight_line", Slot::Bits(127, 1)),
    ("classification", Slot::Bits(128, 8)), ("user_data", Slot::Bits(136, 8)), ("scan_angle", Slot::ScanAngle),
    ("point_source_id", Slot::Bits(160, 16)), ("gps_time", Slot::Time), ("red", RED), ("green", GREEN), ("blue", BLUE),
    ("nir", INFRARED),
];
const RED: Slot = Slot::Bits(240, 16);
const GREEN: Slot = Slot::Bits(256, 16);
const BLUE: Slot = Slot::Bits(272, 16);
const INFRARED: Slot = Slot::Bits(288, 16);

/// What the kept points have in one column.
#[derive(Clone, Copy)]
pub(super) struct Values {
    /// Of those that are not NaN.
    pub range: [f64; 2],
    are_whole: bool,
    pub have_three_places: bool,
    has_nan: bool,
}

impl Values {
    pub(super) const NONE: Self =
        Self { range: [f64::INFINITY, f64::NEG_INFINITY], are_whole: true, have_three_places: true, has_nan: false };

    /// For each column.
    pub(super) fn of(rows: &Rows, dtypes: &[Dtype]) -> Vec<Self> {
        let of_column = |(bytes, &dtype): (&Vec<u8>, &Dtype)| {
            (0..rows.indexes.len()).map(|row| Self::of_one(value(bytes, dtype, row))).fold(Self::NONE, Self::join)
        };
        rows.columns.iter().zip(dtypes).map(of_column).collect()
    }

    fn of_one(value: f64) -> Self {
        let have_three_places = (value * 1000.0).round() / 1000.0 == value;
        Self { range: [value; 2], are_whole: value.fract() == 0.0, have_three_places, has_nan: value.is_nan() }
    }

    pub(super) fn join(self, other: Self) -> Self {
        Self {
            range: [self.range[0].min(other.range[0]), self.range[1].max(other.range[1])],
            are_whole: self.are_whole && other.are_whole,
            have_three_places: self.have_three_places && other.have_three_places,
            has_nan: self.has_nan || other.has_nan,
        }
    }

    fn fit(self, slot: Slot) -> bool {
        let [low, high] = self.range;
        match slot {
            Slot::Bits(_, bits) => self.are_whole && low >= 0.0 && high < f64::from(1 << bits),
            Slot::ScanAngle => !self.has_nan && low >= -180.0 && high <= 180.0,
            _ => true,
        }
    }
}

/// One column's place.
pub(super) struct Placed {
    pub slot: Slot,
    /// What its values are multiplied by.
    pub factor: f64,
    /// Its name among the extra bytes, if it is there.
    pub extra_name: Option<String>,
}

pub(super) struct Fields {
    pub format: u8,
    pub stride: usize,
    pub columns: Vec<Placed>,
    pub notes: Vec<String>,
}

impl Fields {
    /// `exceeds_8_bits` says whether any point has more than 255 in these of the table's columns.
    pub(super) fn new(
        view: &View,
        values: &[Values],
        exceeds_8_bits: &mut dyn FnMut(Vec<usize>) -> Result<bool>,
    ) -> Result<Self> {
        let claimed = claims(view);
        let is_colour = |at: &usize| [RED, GREEN, BLUE].map(Some).contains(&claimed[*at]);
        // A colour's three channels are kept together.
        let companions = |at: usize| match is_colour(&at) {
            true => (0..claimed.len()).filter(is_colour).collect(),
            false => vec![at],
        };
        // A value that is set is rounded to its field, or else is an error.
        let fits = |at: usize| claimed[at].is_some_and(|slot| view.columns[at].set.is_some() || values[at].fit(slot));
        let slots: Vec<_> =
            (0..claimed.len()).map(|at| claimed[at].filter(|_| companions(at).into_iter().all(fits))).collect();
        let has = |wanted: &[Slot]| slots.iter().flatten().any(|slot| wanted.contains(slot));
        let (format, stride) = if has(&[INFRARED]) {
            (8, 38)
        } else if has(&[RED, GREEN, BLUE]) {
            (7, 36)
        } else {
            (6, 30)
        };

        let mut scaled = Vec::new();
        for slots_of_kind in [&[RED, GREEN, BLUE][..], &[INFRARED]] {
            let is_of_kind = |&at: &usize| slots[at].is_some_and(|slot| slots_of_kind.contains(&slot));
            let channels = Vec::from_iter((0..slots.len()).filter(is_of_kind));
            if has_8_bits(view, &channels, values, exceeds_8_bits)? {
                scaled.extend(channels);
            }
        }
        let mut fields = Self { format, stride, columns: Vec::new(), notes: Vec::new() };
        for (at, column) in view.columns.iter().map(|own| &own.column).enumerate() {
            let placed = match slots[at] {
                Some(slot) => Placed { slot, factor: if scaled.contains(&at) { 256.0 } else { 1.0 }, extra_name: None },
                None => fields.add_extra_bytes(column.name(), column.dtype(), claimed[at].is_some()),
            };
            fields.columns.push(placed);
        }
        if !scaled.is_empty() {
            fields.notes.push("8-bit colours were multiplied by 256, since those of LAS have 16 bits".into());
        }
        Ok(fields)
    }

    /// `is_misfit` says that the column has the name of a field that cannot hold it.
    fn add_extra_bytes(&mut self, name: &str, dtype: Dtype, is_misfit: bool) -> Placed {
        let extra_name = self.unused_name(&if is_misfit { format!("original_{name}") } else { name.into() });
        if is_misfit {
            self.notes.push(format!(
                "LAS's own field cannot hold the values of `{name}`, so they are in the extra bytes `{extra_name}`"
            ));
        } else if extra_name != name {
            self.notes
                .push(format!("`{name}` is written as `{extra_name}`, since names in LAS must differ within 32 bytes"));
        }
        let slot = Slot::Extra(self.stride);
        self.stride += dtype.size();
        Placed { slot, factor: 1.0, extra_name: Some(extra_name) }
    }

    /// The name, cut to what LAS has room for, and numbered if that makes it another's.
    fn unused_name(&self, name: &str) -> String {
        let numbered = |number: usize| {
            let suffix = if number > 1 { format!("_{number}") } else { String::new() };
            let length = (0..=LONGEST_NAME - suffix.len()).rfind(|&length| name.is_char_boundary(length)).unwrap_or(0);
            format!("{}{suffix}", name[..length].trim_end())
        };
        let extra_names = self.columns.iter().filter_map(|placed| placed.extra_name.as_deref());
        let taken: Vec<&str> = FIELDS.iter().map(|(field, _)| *field).chain(extra_names).collect();
        (1..).map(numbered).find(|name| !taken.contains(&name.as_str())).expect("some number is free")
    }
}

/// A 16-bit column is taken at its word, however dark it is, and so is a new one. Of other types the points that were
/// not kept are asked too.
fn has_8_bits(
    view: &View,
    channels: &[usize],
    kept: &[Values],
    exceeds_8_bits: &mut dyn FnMut(Vec<usize>) -> Result<bool>,
) -> Result<bool> {
    let Some(stored) = channels.iter().map(|&at| Some(view.columns[at].stored?.0)).collect() else { return Ok(false) };
    let dtype = |at: usize| view.columns[at].column.dtype();
    if channels.iter().any(|&at| dtype(at) == Dtype::U16 || kept[at].range[1] > 255.0) {
        return Ok(false);
    }
    Ok(channels.iter().all(|&at| dtype(at) == Dtype::U8) || !exceeds_8_bits(stored)?)
}

/// For each column, the field of its name, unless an earlier column has that.
fn claims(view: &View) -> Vec<Option<Slot>> {
    let mut unused = FIELDS.to_vec();
    let mut claim = |name: &str| {
        let at = unused.iter().position(|(field, _)| naming::plain(field) == naming::plain(name))?;
        Some(unused.remove(at).1)
    };
    view.columns.iter().map(|own| claim(own.column.name())).collect()
}

/// The name of the standard field in a slot.
pub(super) fn field_name(slot: Slot) -> Option<&'static str> {
    FIELDS.into_iter().find(|&(_, own)| own == slot).map(|(name, _)| name)
}

/// The view with `f64` for each column that is set and has a field, so that only the field limits its values.
///
/// Colours keep their type, which tells how many bits they have.
pub(super) fn widened(view: &View) -> View {
    let mut wide = view.clone();
    for (own, slot) in wide.columns.iter_mut().zip(claims(view)) {
        if own.set.is_some() && slot.is_some_and(|slot| ![RED, GREEN, BLUE, INFRARED].contains(&slot)) {
            own.column = own.column.clone().retyped(Dtype::F64);
        }
    }
    wide
}
