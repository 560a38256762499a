//! One of a cloud's files, as a writer of points sees it.

use std::path::Path;

use super::part::Conversion;
use super::records::Picker;
use super::source::Source;
use super::{FieldSlot, Files, PointFormat, StoredLas};
use crate::source::points::{Column, Decode, Dtype, Layout, Size};
use crate::util::error::Result;

#[derive(Clone, Copy)]
pub(crate) struct InputFile<'a> {
    source: &'a Source,
    /// What [`Part::input`](crate::source::points::Part::input) says of its parts. `None` if it has no points.
    pub number: Option<usize>,
}

/// Where a LAS file keeps one of its columns.
pub(crate) enum LasField {
    /// In the field of this name, which every file of its point format has.
    Standard(&'static str),
    Extra(FieldSlot),
}

/// Makes some of a cloud's columns from the records of one LAS file, as a read of those columns would give them.
pub(crate) struct RecordColumns {
    picker: Picker,
    conversions: Vec<Conversion>,
    pub decodes: Vec<Decode>,
}

impl Files {
    /// The inputs that are in use, in order.
    pub(crate) fn input_files(&self) -> Vec<InputFile<'_>> {
        let mut numbers = 0..;
        let mut number = |source: &Source| if source.header.size == Size::Exactly(0) { None } else { numbers.next() };
        let describe = |source| InputFile { source: header_for(source), number: number(source) };
        self.in_use().map(describe).collect()
    }
}

/// A listed tile that is not open gives no points, and another input's header stands for its own.
fn header_for(source: &Source) -> &Source {
    source.stand_in.as_ref().and_then(|stand_in| stand_in.model.as_deref()).unwrap_or(source)
}

impl<'a> InputFile<'a> {
    pub(crate) fn path(self) -> &'a Path {
        &self.source.path
    }

    /// The path that it was named by. Unlike [`path`](Self::path), it is `-` for standard input.
    pub(crate) fn given_path(self) -> &'a Path {
        self.source.stream.as_ref().unwrap_or(&self.source.path)
    }

    /// Whether a read of no columns gives its records.
    pub(crate) fn is_las(self) -> bool {
        self.source.reader.las().is_some()
    }

    /// The type of its own values in one of the cloud's columns, with any scale applied. `None` if it lacks the column.
    pub(crate) fn dtype_of(self, column: &Column) -> Option<Dtype> {
        // A column of text comes after the fields.
        let Some(field) = self.source.header.fields.get(self.source.place(column)?) else { return Some(Dtype::F64) };
        Some(if field.scale.is_some() { Dtype::F64 } else { field.dtype })
    }

    /// Where one of the cloud's columns is in the file, as a key that sorts them. `None` if it lacks the column.
    pub(crate) fn position(self, column: &Column) -> Option<(usize, usize)> {
        self.source.position(column)
    }

    /// Whether its format says that the column of this name is text.
    pub(crate) fn declares_text(self, column: &Column) -> bool {
        let header = &self.source.header;
        header.text_place(column.name()).is_some_and(|at| header.texts[at].own_name.is_some())
    }

    /// Reads the header again. The file must be LAS.
    pub(crate) fn stored_las(self) -> Result<StoredLas<'a>> {
        let input = self.source.reader.las().expect("the file is LAS");
        StoredLas::new(self, input, self.source.header.size.exactly().unwrap_or(0))
    }

    /// Where one of the cloud's columns is, in a LAS file of this format. `None` if it lacks the column.
    pub(crate) fn las_field(self, column: &Column, format: PointFormat) -> Option<LasField> {
        let place = self.source.place(column)?;
        if let Some(name) = FieldSlot::standard_names(format).get(place) {
            return Some(LasField::Standard(name));
        }
        let field = &self.source.header.fields[place];
        let slice = self.source.reader.record_picker(&[place])?.slices[0];
        FieldSlot::new(slice, field.dtype, field.scale).map(LasField::Extra)
    }

    /// The file must be LAS. It is an error if it lacks one of the columns.
    pub(crate) fn record_columns(self, columns: &[Column]) -> Result<RecordColumns> {
        let places = self.source.places(columns)?;
        let conversion = |(&place, column): (&usize, _)| Conversion::new(&self.source.header.fields[place], column);
        let conversions = Vec::from_iter(places.iter().zip(columns).map(conversion));
        Ok(RecordColumns {
            picker: self.source.reader.record_picker(&places).expect("the file is LAS"),
            decodes: conversions.iter().map(Conversion::decode_left).collect(),
            conversions,
        })
    }
}

impl RecordColumns {
    /// The bytes of a record.
    pub(crate) fn stride(&self) -> usize {
        self.picker.stride
    }

    /// Writes the columns of some records to `bytes`, which has this layout.
    pub(crate) fn extract(&self, records: &[u8], layout: &Layout, bytes: &mut [u8]) {
        let points = records.len() / self.stride();
        for (column, (slice, conversion)) in self.picker.slices.iter().zip(&self.conversions).enumerate() {
            let values = &mut bytes[layout.span(column, 0..points)];
            slice.extract(records, self.stride(), conversion.stored, &mut values[..points * conversion.stored.size()]);
            if conversion.widened {
                conversion.decode.widen_in_place(conversion.stored, values);
            }
        }
    }
}
