//! Where the columns that are set go, in LAS that is written from LAS.
//!
//! A column that the inputs have stays in its field. One with the name of a field that their point format lacks raises
//! the format. Any other becomes extra bytes.

use super::las::put_text;
use super::las_records::Records;
use crate::engine::points::SetColumn;
use crate::source::formats::{ExtraBytes, FieldSlot, LasField, PointFormat, Record, StoredLas};
use crate::source::points::{Column, Dtype, Scale};
use crate::util::error::{Error, Result};
use crate::util::naming;

/// The most bytes in the name of a field of extra bytes.
pub(super) const LONGEST_NAME: usize = 32;

pub(super) enum SetField {
    Standard(&'static str),
    /// In the extra bytes of this name. The slot counts its bytes from their start.
    Extra {
        name: String,
        slot: FieldSlot,
        is_new: bool,
    },
}

impl SetField {
    /// `schema` is that of the cloud.
    pub(super) fn new(set: &SetColumn, schema: &[Column], inputs: &[StoredLas<'_>]) -> Result<Self> {
        let column = set.place.map(|place| &schema[place]);
        let existing = inputs.iter().find_map(|input| Some((input, input.file.las_field(column?, input.format)?)));
        match existing {
            Some((_, LasField::Standard(name))) => Ok(Self::Standard(name)),
            Some((input, LasField::Extra(slot))) => {
                let holds = |field: &&ExtraBytes| field.bytes.contains(&slot.at);
                let field = input.extra_bytes.iter().find(holds).expect("every byte of a record is in some field");
                let slot = FieldSlot { at: slot.at - field.bytes.start, ..slot };
                Ok(Self::Extra { name: field.name.clone(), slot, is_new: false })
            }
            None => Self::added(column.map_or(&set.name, |column| column.name()), inputs),
        }
    }

    fn added(name: &str, inputs: &[StoredLas<'_>]) -> Result<Self> {
        let standard = FieldSlot::standard_names(PointFormat::new(10));
        if let Some(own) = standard.into_iter().find(|own| naming::plain(own) == naming::plain(name)) {
            return Ok(Self::Standard(own));
        }
        let refusal = |cause: String| Error::usage(format!("cannot set `{name}`")).because(cause);
        if name.len() > LONGEST_NAME {
            return Err(refusal(format!("a name in LAS has at most {LONGEST_NAME} bytes")).help("choose a shorter one"));
        }
        if let Some(input) = inputs.iter().find(|input| input.extra_bytes.iter().any(|field| field.name == name)) {
            let cause = format!("{} has extra bytes of that name, which are not one column", input.path.display());
            return Err(refusal(cause).help("set one of their elements, or choose another name"));
        }
        Ok(Self::Extra { name: name.into(), slot: FieldSlot::plain(0, Dtype::F64), is_new: true })
    }

    /// Which of x, y and z it is.
    pub(super) fn axis(&self) -> Option<usize> {
        ["x", "y", "z"].into_iter().position(|axis| matches!(self, Self::Standard(name) if *name == axis))
    }

    /// The first point format that has room for it.
    pub(super) fn least_format(&self) -> PointFormat {
        let Self::Standard(name) = self else { return PointFormat::new(0) };
        let has_room = |&format: &PointFormat| FieldSlot::standard(name, format, [Scale::ONE; 3]).is_some();
        (0..=10).map(PointFormat::new).find(has_room).expect("format 10 has every field")
    }

    /// The extra bytes that must be added for it.
    pub(super) fn new_extra_bytes(&self) -> Option<ExtraBytes> {
        let Self::Extra { name, slot, is_new: true } = self else { return None };
        let description = Some(describe_extra_bytes(name, slot.dtype));
        Some(ExtraBytes { name: name.clone(), description, bytes: 0..slot.dtype.size() })
    }

    /// Where it is in the output's records.
    pub(super) fn slot(&self, records: &Records, scales: [Scale; 3]) -> FieldSlot {
        let slot = match self {
            Self::Standard(name) => FieldSlot::standard(name, records.format, scales),
            Self::Extra { name, slot, .. } => {
                let field = records.extra_bytes.iter().find(|field| field.name == *name);
                field.map(|field| FieldSlot { at: field.bytes.start + slot.at, ..*slot })
            }
        };
        slot.expect("the records were made to have room for it")
    }
}

/// An entry of the record that describes extra bytes.
pub(super) fn describe_extra_bytes(name: &str, dtype: Dtype) -> [u8; 192] {
    let mut entry = [0; 192];
    entry[2] = Record::EXTRA_TYPES.iter().position(|own| *own == dtype).map_or(0, |at| at as u8 + 1);
    put_text(&mut entry[4..36], name);
    entry
}
