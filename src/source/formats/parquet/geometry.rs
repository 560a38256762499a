//! GeoParquet: a file's primary geometry, and the columns `x`, `y`, `z` and `m` that it gives.

use std::sync::Arc;

use parquet::basic::{ConvertedType, LogicalType, Type};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::ColumnDescriptor;
use serde_json::Value;

use super::columns::{Leaf, Meaning, Stored};
use super::decode::Decoder;
use super::pages::{self, Bytes};
use super::ranges::Limits;
use super::strings::Strings;
use super::wkb::{self, Code};
use crate::source::formats::input::guarded;
use crate::source::formats::{Field, names};
use crate::source::points::Dtype;
use crate::util::{json, naming};

const AXES: [&str; wkb::WIDTH] = ["x", "y", "z", "m"];
/// What a column of WKB is usually called, for a file that has lost its `geo` metadata.
const USUAL_NAMES: [&str; 4] = ["geometry", "geom", "wkb", "wkbgeometry"];
/// If the footer does not say whether points have Z and M, this many rows are looked at.
const ROWS_SAMPLED: usize = 1 << 12;

pub(super) struct Geometry {
    pub name: String,
    /// Its entry in the `geo` metadata. It is null if there is none.
    pub described: Value,
    /// Its leaf, if it is WKB.
    pub wkb: Option<usize>,
}

/// The value of one of the file's own keys.
pub(super) fn metadata_value<'a>(metadata: &'a ParquetMetaData, key: &str) -> Option<&'a str> {
    metadata.file_metadata().key_value_metadata()?.iter().find(|pair| pair.key == key)?.value.as_deref()
}

fn leaves(metadata: &ParquetMetaData) -> &[Arc<ColumnDescriptor>] {
    metadata.file_metadata().schema_descr().columns()
}

/// Whether a leaf could be WKB.
fn is_binary(leaf: &ColumnDescriptor) -> bool {
    let is_single = leaf.path().parts().len() == 1 && leaf.max_rep_level() == 0;
    is_single && leaf.physical_type() == Type::BYTE_ARRAY && leaf.converted_type() == ConvertedType::NONE
}

fn has_geometry_type(leaf: &ColumnDescriptor) -> bool {
    matches!(leaf.logical_type_ref(), Some(LogicalType::Geometry(_) | LogicalType::Geography(_)))
}

impl Geometry {
    /// The column that the `geo` metadata names, or else the first of Parquet's own geometry types, or of a usual name.
    pub(super) fn primary(metadata: &ParquetMetaData) -> Option<Self> {
        let geo = metadata_value(metadata, "geo").map(json::with_null_for_nan);
        let geo: Value = geo.and_then(|text| text.parse().ok()).unwrap_or_default();
        let leaves = leaves(metadata);
        let is_in_file = |name: &&str| leaves.iter().any(|leaf| leaf.path().parts()[0] == *name);
        let binary = || leaves.iter().filter(|leaf| is_binary(leaf));
        let typed = || binary().find(|leaf| has_geometry_type(leaf));
        let usual = || binary().find(|leaf| USUAL_NAMES.contains(&naming::plain(leaf.name()).as_str()));
        let stated = geo["primary_column"].as_str();
        // A file that has been cut down to its x and y may still have their CRS in the metadata.
        let name = stated.filter(is_in_file).or_else(|| Some(typed().or_else(usual)?.name())).or(stated)?;
        let wkb = leaves.iter().position(|leaf| is_binary(leaf) && leaf.name() == name);
        Some(Self { name: name.into(), described: geo["columns"][name].clone(), wkb })
    }

    /// Makes the geometry's coordinates columns, unless the file has an `x` and a `y` already. Returns whether it gives `x`.
    ///
    /// `given` are the user's names for the columns.
    pub(super) fn add_columns(
        &self,
        file: &Arc<Bytes>,
        metadata: &ParquetMetaData,
        given: &[String],
        columns: &mut Vec<(Field, Stored)>,
    ) -> bool {
        if has_coordinates(columns, given) || (0..AXES.len()).any(|axis| self.given_name(axis, given).is_some()) {
            return self.add_beside_coordinates(file, metadata, given, columns);
        }
        let mut own = match self.wkb {
            Some(index) => self.wkb_columns(file, metadata, index),
            None => self.take_native_columns(metadata, columns),
        };
        let has_any = !own.is_empty();
        for (field, _) in &mut own {
            // The file's own `z` or `m` keeps its name.
            let is_taken = columns.iter().any(|(other, _)| naming::plain(&other.name) == field.name);
            if is_taken && AXES[2..].contains(&&*field.name) {
                field.name = format!("{}_{}", self.name, field.name).into();
            }
        }
        columns.splice(..0, own);
        has_any
    }

    /// In a file with an `x` and a `y` of its own, the geometry gives only a missing `z`, and what the user names.
    fn add_beside_coordinates(
        &self,
        file: &Arc<Bytes>,
        metadata: &ParquetMetaData,
        given: &[String],
        columns: &mut Vec<(Field, Stored)>,
    ) -> bool {
        let new_names = given.iter().filter_map(|entry| entry.split('=').next());
        let mut all_names = columns.iter().map(|(field, _)| &*field.name).chain(new_names);
        let gives_z = self.is_of_points() && !all_names.any(|name| names::axis_named(name) == Some(2));
        let is_wanted = |axis: usize| self.given_name(axis, given).is_some() || axis == 2 && gives_z;
        if let Some(index) = self.wkb.filter(|_| (0..AXES.len()).any(is_wanted)) {
            let own = self.wkb_columns(file, metadata, index).into_iter();
            for (mut field, stored) in own.filter(|(_, stored)| is_wanted(stored.element)) {
                if self.given_name(stored.element, given).is_some() {
                    field.name = self.full_name(stored.element).into();
                }
                columns.push((field, stored));
            }
        }
        self.given_name(0, given) == Some("x")
    }

    /// What a coordinate is called where the file's own columns come first.
    fn full_name(&self, axis: usize) -> String {
        format!("{}_{}", self.name, AXES[axis])
    }

    /// The name that the user gives to a coordinate, as in `x=geometry_x`.
    fn given_name<'a>(&self, axis: usize, given: &'a [String]) -> Option<&'a str> {
        let mut renames = given.iter().filter_map(|entry| entry.split_once('='));
        let (name, _) = renames.find(|(_, old)| naming::plain(old) == naming::plain(&self.full_name(axis)))?;
        Some(name.trim())
    }

    /// Whether the metadata says that it has points and no other shapes.
    fn is_of_points(&self) -> bool {
        let kinds = self.described["geometry_types"].as_array().filter(|kinds| !kinds.is_empty());
        kinds.is_some_and(|kinds| kinds.iter().all(|kind| kind.as_str().is_some_and(|kind| kind.starts_with("Point"))))
    }

    /// A note for a file whose coordinates are these `fields`, if its points are elsewhere by their geometry.
    pub(super) fn doubt(&self, fields: &[Field]) -> Option<String> {
        let has_z = self.listed_codes().iter().any(|code| code.has_z);
        let axes = if has_z { 3 } else { 2 };
        let differs = |axis: usize| {
            let field = &fields[names::coordinate(fields, axis)?];
            let Some(claimed) = self.claimed_range(axis) else {
                return Some(axis == 2 && naming::plain(&field.name) != "z");
            };
            let [low, high] = field.range?;
            // A box may be rounded to `f32`, or be of a larger table that this was cut from.
            let spare = 1e-6 * claimed[0].abs().max(claimed[1].abs());
            Some(low < claimed[0] - spare || high > claimed[1] + spare)
        };
        let renames = Vec::from_iter((0..axes).map(|axis| format!("{}={}", AXES[axis], self.full_name(axis))));
        (self.is_of_points() && (0..axes).any(|axis| differs(axis) == Some(true))).then(|| {
            format!(
                "has coordinates in columns of its own, which were read; --columns '{}' takes its geometry's",
                renames.join(",")
            )
        })
    }

    /// Takes the fields of a struct of coordinates out of `columns`, and names them for their axes.
    fn take_native_columns(
        &self,
        metadata: &ParquetMetaData,
        columns: &mut Vec<(Field, Stored)>,
    ) -> Vec<(Field, Stored)> {
        let axis = |stored: &Stored| match leaves(metadata)[stored.leaf.index].path().parts() {
            [outer, inner] if *outer == self.name => AXES.into_iter().find(|axis| axis == inner),
            _ => None,
        };
        let mut own = Vec::from_iter(columns.extract_if(.., |(_, stored)| axis(stored).is_some()));
        for (field, stored) in &mut own {
            names::rename(field, axis(stored).expect("it was taken for its axis"));
        }
        own
    }

    fn wkb_columns(&self, file: &Arc<Bytes>, metadata: &ParquetMetaData, index: usize) -> Vec<(Field, Stored)> {
        let mut codes = self.listed_codes();
        codes.extend(metadata.row_groups().iter().flat_map(|group| codes_in_statistics(group, index)));
        if codes.is_empty() {
            codes = sampled_codes(file, metadata, index);
        }
        let is_declared = !self.described.is_null() || has_geometry_type(&leaves(metadata)[index]);
        if codes.is_empty() && !is_declared {
            return Vec::new();
        }
        let has = [true, true, codes.iter().any(|code| code.has_z), codes.iter().any(|code| code.has_m)];
        let leaf = Leaf { index, name: self.name.clone(), width: wkb::WIDTH, dtype: Dtype::F64, meaning: Meaning::Wkb };
        let column = |axis: usize| {
            let limits = Limits::Geometry { leaf: index, axis, covering: self.covering(metadata, axis) };
            let field = Field {
                range: limits.of_file(metadata, self.claimed_range(axis)),
                ..Field::new(AXES[axis], Dtype::F64)
            };
            (field, Stored { leaf: leaf.clone(), element: axis, limits })
        };
        (0..wkb::WIDTH).filter(|&axis| has[axis]).map(column).collect()
    }

    /// The range of x, y or z in the metadata's `bbox`, unless it crosses the antimeridian.
    pub(super) fn claimed_range(&self, axis: usize) -> Option<[f64; 2]> {
        let edges = self.described["bbox"].as_array()?;
        let (lows, highs) = edges.split_at(edges.len() / 2);
        let [low, high] = [lows.get(axis)?.as_f64()?, highs.get(axis)?.as_f64()?];
        (low <= high && axis < 3).then_some([low, high])
    }

    /// The dimensions of `geometry_types`, such as `Point Z`, as the codes of points.
    fn listed_codes(&self) -> Vec<Code> {
        let code = |name: &str| match name.rsplit(' ').next() {
            Some("Z") => Code::new(1001),
            Some("M") => Code::new(2001),
            Some("ZM") => Code::new(3001),
            _ => Code::new(1),
        };
        let listed = self.described["geometry_types"].as_array().into_iter().flatten();
        listed.filter_map(|name| code(name.as_str()?)).collect()
    }

    /// The leaves of the `bbox` column that have each row's least and greatest value along an axis.
    fn covering(&self, metadata: &ParquetMetaData, axis: usize) -> Option<[usize; 2]> {
        let leaf = |end: &str| {
            let path = self.described["covering"]["bbox"][format!("{}{end}", AXES[axis])].as_array()?;
            leaves(metadata).iter().position(|leaf| path == leaf.path().parts())
        };
        Some([leaf("min")?, leaf("max")?])
    }
}

/// Whether the columns have an `x` and a `y`, by their usual names or by the user's.
fn has_coordinates(columns: &[(Field, Stored)], given: &[String]) -> bool {
    let mut fields = Vec::from_iter(columns.iter().map(|(field, _)| field.clone()));
    let has_both = |fields: &[Field]| names::has_coordinates(fields.iter().map(|field| &*field.name));
    has_both(&fields) || names::settle(&mut fields, given).is_ok() && has_both(&fields)
}

/// The types that a row group lists, and those of its least and greatest value as bytes.
fn codes_in_statistics(group: &RowGroupMetaData, index: usize) -> Vec<Code> {
    let Some(chunk) = group.columns().get(index) else { return Vec::new() };
    let listed = chunk.geo_statistics().and_then(|stated| stated.geospatial_types()).into_iter().flatten();
    let ends = chunk.statistics().into_iter().flat_map(|stated| [stated.min_bytes_opt(), stated.max_bytes_opt()]);
    listed.filter_map(|&code| Code::new(code as u32)).chain(ends.flatten().filter_map(Code::of)).collect()
}

/// The types of the first geometries that are not null. Any fault is left for a read to report.
fn sampled_codes(file: &Arc<Bytes>, metadata: &ParquetMetaData, index: usize) -> Vec<Code> {
    let of_group = |group: &RowGroupMetaData| {
        let chunk = group.columns().get(index)?;
        let mut left = group.num_rows() as usize;
        let pages = guarded(|| pages::of(file.clone(), chunk, left)).ok()?;
        let mut geometries = Strings::new(chunk.column_descr_ptr(), pages);
        while left > 0 {
            let rows = left.min(ROWS_SAMPLED);
            guarded(|| geometries.advance(rows)).ok()?;
            if geometries.rows().any(|geometry| geometry.is_some()) {
                return Some(geometries.rows().flatten().filter_map(Code::of).collect());
            }
            left -= rows;
        }
        None
    };
    metadata.row_groups().iter().find_map(of_group).unwrap_or_default()
}
