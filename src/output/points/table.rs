//! The points as a table, for every writer that does not copy LAS records.

use super::kept_text::KeptText;
use super::reader::PointReader;
use super::{Padded, set};
use crate::backend::binning::HostSegment;
use crate::engine::emit;
use crate::engine::pick::Picked;
use crate::engine::points::SetColumn;
use crate::source::formats::{FieldSlot, InputFile, number};
use crate::source::points::text::Text;
use crate::source::points::{Batch, Cloud, Column, Decode, Dtype, Layout, Request, find_column, with_type};
use crate::util::error::Result;
use crate::util::naming;

/// All the numeric columns of a cloud, with scales applied, and any text that is kept.
pub(super) struct Table {
    /// In the cloud's schema. Any beyond those of `columns` are read, and not written.
    pub places: Vec<usize>,
    columns: Vec<Column>,
    /// Whether any of the columns is kept as text, or may yet be.
    pub may_have_text: bool,
    pub notes: Vec<String>,
}

/// The columns of one file: those that its inputs have, with any that are set.
#[derive(Clone)]
pub(super) struct View {
    pub columns: Vec<ViewColumn>,
    pub note: Option<String>,
}

#[derive(Clone)]
pub(super) struct ViewColumn {
    /// With the type in which it is written.
    pub column: Column,
    /// Its place among the table's columns, and the type in which it is read. A new column has neither.
    pub stored: Option<(usize, Dtype)>,
    /// Its place among the columns that are set.
    pub set: Option<usize>,
}

/// Some points of a view.
pub(super) struct Rows {
    /// The bytes of each column.
    pub columns: Vec<Vec<u8>>,
    pub indexes: Vec<u64>,
    /// The values of any columns of text.
    pub text: Vec<u8>,
}

impl Rows {
    /// One value of a column of text. `None` is a null.
    pub(super) fn text(&self, column: usize, row: usize) -> Option<&[u8]> {
        Text::at(&self.text, value(&self.columns[column], Dtype::F64, row)).map(|text| text.bytes)
    }
}

impl Table {
    pub(super) fn new(points: &Padded<'_>) -> Result<Self> {
        if let Some((text, files)) = points.text().zip(points.files()) {
            return Self::with_text(&text, &points.cloud().schema(), &files.input_files());
        }
        let cloud = points.cloud();
        let schema = cloud.schema();
        let mut places: Vec<_> = (0..schema.len()).collect();
        let mut notes = Vec::new();
        let is_not_las = points.files().is_some_and(|files| !files.input_files().iter().all(|input| input.is_las()));
        // A column is text if it does not begin with a number. Any later slip in one that does is an error.
        if is_not_las && !begins_with_numbers(cloud, &places) {
            let axes = ["x", "y", "z"].map(|axis| find_column(&schema, axis).ok());
            let (numeric, text): (Vec<_>, Vec<_>) = places
                .into_iter()
                .partition(|&place| axes.contains(&Some(place)) || begins_with_numbers(cloud, &[place]));
            let note =
                |place: usize| format!("the column `{}` begins with text, and was not written", schema[place].name());
            notes = text.into_iter().map(note).collect();
            places = numeric;
        }
        let columns = places.iter().map(|&place| schema[place].clone().unscaled()).collect();
        Ok(Self { places, columns, may_have_text: false, notes })
    }

    fn with_text(text: &KeptText, schema: &[Column], inputs: &[InputFile<'_>]) -> Result<Self> {
        let mut places = Vec::new();
        for (place, column) in schema.iter().enumerate().filter(|(_, column)| !column.is_text) {
            if !text.replaces(column, schema, inputs)? {
                places.push(place);
            }
        }
        places.extend(&text.places);
        let columns = places.iter().map(|&place| schema[place].clone().unscaled()).collect();
        let unwritten = Vec::from_iter(text.job_places.iter().filter(|place| !places.contains(place)));
        places.extend(unwritten);
        Ok(Self { places, columns, may_have_text: text.may_have_any(), notes: Vec::new() })
    }

    /// The columns of a file of these inputs' points. A file that `is_apart` has only its one input's, in their types.
    pub(super) fn view(&self, inputs: &[InputFile<'_>], is_apart: bool, sets: &[SetColumn]) -> View {
        let mut columns = Vec::new();
        let mut partial = Vec::new();
        for (at, (column, &place)) in self.columns.iter().zip(&self.places).enumerate() {
            let is_set = |set: &SetColumn| match column.is_text {
                true => naming::plain(&set.name) == naming::plain(column.name()) && !self.is_written(set),
                false => set.place == Some(place),
            };
            let set = sets.iter().position(is_set);
            let dtype = match inputs {
                [input] if is_apart => input.dtype_of(column),
                _ => Some(column.dtype()),
            };
            if !is_apart && set.is_none() && inputs.iter().any(|input| input.dtype_of(column).is_none()) {
                partial.push(column.name());
            }
            if let Some(dtype) = dtype {
                columns.push(ViewColumn {
                    column: column.clone().retyped(dtype),
                    stored: Some((at, column.dtype())),
                    set,
                });
            }
        }
        if self.may_have_text {
            arrange(&mut columns, inputs);
        }
        for (at, set) in sets.iter().enumerate() {
            if !columns.iter().any(|column| column.set == Some(at)) {
                columns.push(ViewColumn { column: Column::new(&set.name, Dtype::F64), stored: None, set: Some(at) });
            }
        }
        let note = (!partial.is_empty()).then(|| {
            format!("only some inputs have `{}`; the points of the others have no value there", partial.join("`, `"))
        });
        View { columns, note }
    }

    /// Whether a set is of one of the columns of numbers.
    fn is_written(&self, set: &SetColumn) -> bool {
        set.place.is_some_and(|place| self.places[..self.columns.len()].contains(&place))
    }

    /// Whether any point, written or not, has more than `limit` in one of these columns.
    pub(super) fn exceeds(&self, columns: &[usize], limit: f64, reader: PointReader<'_>) -> Result<bool> {
        let schema = reader.scan.source.schema();
        let places = Vec::from_iter(columns.iter().map(|&at| self.places[at]));
        let exceeds = |segment: &HostSegment<'_>| {
            (0..places.len()).any(|at| {
                let decode = segment.decodes[at];
                with_type!(schema[places[at]].dtype(), T => {
                    bytemuck::cast_slice::<u8, T>(segment.columns[at]).iter().any(|&stored| decode.value(stored) > limit)
                })
            })
        };
        emit::any_segment(reader.scan, &places, reader.plan, exceeds)
    }
}

/// Puts columns of text among those of numbers, in the order in which the inputs first have them.
fn arrange(columns: &mut [ViewColumn], inputs: &[InputFile<'_>]) {
    let first_seen =
        |column: &Column| inputs.iter().enumerate().find_map(|(at, input)| Some((at, input.position(column)?)));
    columns.sort_by_cached_key(|own| first_seen(&own.column));
    // A column that is set holds numbers, whatever it held before.
    columns.iter_mut().filter(|own| own.set.is_some()).for_each(|own| own.column.is_text = false);
    for at in 0..columns.len() {
        let column = &columns[at].column;
        if column.is_text && columns.iter().any(|other| !other.column.is_text && other.column.name() == column.name()) {
            columns[at].column = column.clone().renamed(&format!("{}_text", column.name()));
        }
    }
}

fn begins_with_numbers(cloud: &dyn Cloud, places: &[usize]) -> bool {
    let schema = cloud.schema();
    let layout = Layout::new(&Vec::from_iter(places.iter().map(|&place| schema[place].dtype())), 1);
    let mut words = vec![0u64; layout.bytes / 8];
    let mut batch = Batch { bytes: bytemuck::cast_slice_mut(&mut words), layout: &layout, scratch: &mut Vec::new() };
    let parts = cloud.parts(&Request { columns: places.to_vec(), part_points: 1 << 16 });
    parts.and_then(|mut parts| parts.next().map(|part| part?.read(&mut batch)).transpose()).is_ok()
}

impl View {
    pub(super) fn dtypes(&self) -> Vec<Dtype> {
        self.columns.iter().map(|own| own.column.dtype()).collect()
    }

    pub(super) fn row_bytes(&self) -> usize {
        self.dtypes().into_iter().map(Dtype::size).sum()
    }

    /// The view's columns of some points that were picked with all the table's.
    pub(super) fn rows(&self, Picked { columns: mut read, values, indexes, text, .. }: Picked) -> Result<Rows> {
        let mut columns = Vec::new();
        for ViewColumn { column, stored, set } in &self.columns {
            let dtype = column.dtype();
            columns.push(match (*set, *stored) {
                (Some(set), _) => {
                    let mut bytes = vec![0; indexes.len() * dtype.size()];
                    let slot = FieldSlot::plain(0, dtype);
                    set::store(column.name(), &slot, (&mut bytes, dtype.size()), &values[set], &indexes)?;
                    bytes
                }
                (None, Some((at, read_as))) if read_as == dtype => std::mem::take(&mut read[at]),
                // Other inputs store it in another type, so it was read as `f64`.
                (None, Some((at, read_as))) => {
                    let values = (0..indexes.len()).map(|row| value(&read[at], read_as, row));
                    with_type!(dtype, T => values.flat_map(|value| (value as T).to_le_bytes()).collect())
                }
                (None, None) => unreachable!("a new column is set"),
            });
        }
        Ok(Rows { columns, indexes, text })
    }
}

/// One value of a column.
pub(super) fn value(column: &[u8], dtype: Dtype, row: usize) -> f64 {
    with_type!(dtype, T => Decode::PLAIN.value(number::<T>(column, row * size_of::<T>())))
}
