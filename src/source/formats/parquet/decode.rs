//! Decodes a leaf's stored values, which leave out its nulls, to a value for every row.

use num_bigint::BigInt;
use parquet::basic::Type;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{
    BoolType, DataType, DoubleType, FixedLenByteArray, FixedLenByteArrayType, FloatType, Int32Type, Int64Type,
};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescPtr;

use super::columns::{Leaf, Meaning};
use super::dictionary::{DictionaryReader, LookUp, look_up};
use super::pages::Pages;
use super::strings::Strings;
use super::wkb::PointDecoder;
use crate::source::formats::input::number;
use crate::source::points::{Dtype, Element, with_type};
use crate::util::exact::{nearest_decimal, nearest_wide_decimal};

pub(super) trait Decoder: Send {
    /// Decodes the next `rows`.
    fn advance(&mut self, rows: usize) -> Result<()>;

    /// Fills `out`, in the leaf's type, with number `first` of those rows and the same number of each later row.
    ///
    /// A column of text puts its values in `text`.
    fn write(&self, first: usize, out: &mut [u8], text: &mut Vec<u8>);
}

/// Writes every `step`th value to `out`.
type Convert<S> = fn(leaf: &Leaf, values: &[S], step: usize, out: &mut [u8]);

pub(super) fn start(leaf: &Leaf, column: ColumnDescPtr, pages: Pages) -> Box<dyn Decoder> {
    /// Makes the converter for an integer type. `$unsigned` is the unsigned type of the same size.
    macro_rules! machine {
        ($stored:ty, $unsigned:ty) => {
            |leaf, values, step, out| match leaf.meaning {
                Meaning::Decimal(places) => each(values, step, out, |&value: &$stored| nearest_decimal(value.into(), places)),
                Meaning::Unsigned => with_type!(leaf.dtype, T => each(values, step, out, |&value| value as $unsigned as T)),
                _ => with_type!(leaf.dtype, T => each(values, step, out, |&value| value as T)),
            }
        };
    }
    let flags: Convert<bool> = |leaf, values, step, out| {
        with_type!(leaf.dtype, T => each(values, step, out, |&flag| u8::from(flag) as T));
    };
    match column.physical_type() {
        Type::BYTE_ARRAY if leaf.meaning == Meaning::Text => Box::new(Strings::new(column, pages)),
        Type::BYTE_ARRAY => Box::new(PointDecoder::new(Strings::new(column, pages))),
        Type::BOOLEAN => Typed::<BoolType>::boxed(leaf, column, pages, None, flags),
        Type::INT32 => Typed::<Int32Type>::boxed(leaf, column, pages, Some(look_up::<i32, 4>), machine!(i32, u32)),
        Type::INT64 => Typed::<Int64Type>::boxed(leaf, column, pages, Some(look_up::<i64, 8>), machine!(i64, u64)),
        Type::FLOAT => {
            Typed::<FloatType>::boxed(leaf, column, pages, Some(look_up::<f32, 4>), |_, values, step, out| {
                each(values, step, out, |&value| value)
            })
        }
        Type::DOUBLE => {
            Typed::<DoubleType>::boxed(leaf, column, pages, Some(look_up::<f64, 8>), |_, values, step, out| {
                each(values, step, out, |&value| value)
            })
        }
        _ => Typed::<FixedLenByteArrayType>::boxed(leaf, column, pages, None, from_bytes),
    }
}

pub(super) fn each<S, T: Element>(values: &[S], step: usize, out: &mut [u8], convert: impl Fn(&S) -> T) {
    let out = bytemuck::cast_slice_mut::<u8, T>(out).iter_mut();
    match step {
        1 => out.zip(values).for_each(|(out, value)| *out = convert(value)),
        _ => out.zip(values.iter().step_by(step)).for_each(|(out, value)| *out = convert(value)),
    }
}

/// A decimal that is stored as a big-endian signed integer.
pub(super) fn wide_decimal(bytes: &[u8], places: i32) -> f64 {
    if bytes.len() > size_of::<i128>() {
        return nearest_wide_decimal(&BigInt::from_signed_bytes_be(bytes), places);
    }
    let sign = -i128::from(bytes.first().is_some_and(|&first| first >= 0x80));
    nearest_decimal(bytes.iter().fold(sign, |whole, &byte| whole << 8 | i128::from(byte)), places)
}

/// What is not a decimal is a 16-bit float.
fn from_bytes(leaf: &Leaf, values: &[FixedLenByteArray], step: usize, out: &mut [u8]) {
    match leaf.meaning {
        Meaning::Decimal(places) => each(values, step, out, |value| wide_decimal(value.data(), places)),
        _ => each(values, step, out, |value| {
            value.data().try_into().map_or(f32::NAN, |bytes| half::f16::from_le_bytes(bytes).to_f32())
        }),
    }
}

struct Typed<D: DataType> {
    leaf: Leaf,
    column: ColumnDescPtr,
    /// Reads the first pages, for as long as it can.
    quick: Option<DictionaryReader<D::T>>,
    /// Reads the rest, once `quick` is gone.
    general: Option<ColumnReaderImpl<D>>,
    convert: Convert<D::T>,
    /// The definition level of a value that is there.
    present: i16,
    values: Vec<D::T>,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    /// If any number in the rows is null, the place of each number among the values. Otherwise empty.
    places: Vec<Option<usize>>,
    /// When `places` is in use, the values converted to the leaf's type.
    converted: Vec<u64>,
}

impl<D: DataType> Typed<D> {
    fn boxed(
        leaf: &Leaf,
        column: ColumnDescPtr,
        pages: Pages,
        look_up: Option<LookUp<D::T>>,
        convert: Convert<D::T>,
    ) -> Box<dyn Decoder> {
        let (quick, general) = match look_up {
            Some(look_up) if column.max_rep_level() == 0 => {
                (Some(DictionaryReader::new(pages, column.max_def_level(), look_up)), None)
            }
            _ => (None, Some(ColumnReaderImpl::new(column.clone(), Box::new(pages)))),
        };
        Box::new(Self {
            leaf: leaf.clone(),
            present: column.max_def_level(),
            column,
            quick,
            general,
            convert,
            values: Vec::new(),
            definitions: Vec::new(),
            repetitions: Vec::new(),
            places: Vec::new(),
            converted: Vec::new(),
        })
    }

    /// Reads the values and levels of the next `rows`. Returns how many rows there were.
    ///
    /// The levels may be left out if no value is null.
    fn read(&mut self, rows: usize) -> Result<usize> {
        let Self { column, present, quick, general, values, definitions, repetitions, .. } = self;
        if let Some(quick) = quick {
            quick.read(rows, values)?;
        }
        let done = values.len();
        if let Some(quick) = quick.take_if(|_| done < rows) {
            *general = Some(ColumnReaderImpl::new(column.clone(), Box::new(quick.into_pages())));
            definitions.resize(done, *present);
        }
        let Some(general) = general else { return Ok(done) };
        Ok(done + general.read_records(rows - done, Some(definitions), Some(repetitions), values)?.0)
    }

    /// Fills `places` from the definition levels. A list that is null or empty has one level, and stands for three
    /// nulls.
    fn place_nulls(&mut self) -> Result<()> {
        let mut levels = self.definitions.iter();
        let mut next = 0..;
        let lists = self.repetitions.chunk_by(|_, &next| next != 0).map(<[i16]>::len);
        let singles = std::iter::repeat_n(1, if self.leaf.width == 1 { self.definitions.len() } else { 0 });
        for length in lists.chain(singles) {
            let start = self.places.len();
            let place = |&level| if level == self.present { next.next() } else { None };
            self.places.extend(levels.by_ref().take(length).map(place));
            if length != self.leaf.width && self.places[start..] != [None] {
                return Err(ParquetError::General(format!("a list has {length} numbers, not {}", self.leaf.width)));
            }
            self.places.resize(start + self.leaf.width, None);
        }
        self.converted.resize(self.values.len(), 0);
        (self.convert)(&self.leaf, &self.values, 1, bytemuck::cast_slice_mut(&mut self.converted));
        Ok(())
    }
}

impl<D: DataType> Decoder for Typed<D> {
    fn advance(&mut self, rows: usize) -> Result<()> {
        self.values.clear();
        self.definitions.clear();
        self.repetitions.clear();
        self.places.clear();
        if self.read(rows)? != rows {
            return Err(ParquetError::General("it ends before its row group does".into()));
        }
        let Self { leaf, values, definitions, repetitions, .. } = self;
        let regular = repetitions.chunks(3).all(|levels| levels == [0, 1, 1]) && values.len() == rows * leaf.width;
        if regular && definitions.len() <= values.len() {
            Ok(())
        } else if leaf.dtype.is_float() {
            self.place_nulls()
        } else {
            Err(ParquetError::General("it has nulls, though its statistics count none".into()))
        }
    }

    fn write(&self, first: usize, out: &mut [u8], _: &mut Vec<u8>) {
        let leaf = &self.leaf;
        let size = self.leaf.dtype.size();
        if self.places.is_empty() {
            return (self.convert)(leaf, &self.values[first..], leaf.width, out);
        }
        let dense = bytemuck::cast_slice(&self.converted);
        let places = &self.places[first..];
        match leaf.dtype {
            Dtype::F32 => each(places, leaf.width, out, |place| place.map_or(f32::NAN, |at| number(dense, at * size))),
            _ => each(places, leaf.width, out, |place| place.map_or(f64::NAN, |at| number(dense, at * size))),
        }
    }
}
