//! LAS 1.4 from another format. The kept points are read twice: first to see which fields and offsets suit them.

use std::collections::HashMap;

use super::las::{LasBatch, LasFiles, Outline, put, put_text, record, round_offset, stored};
use super::las_fields::{Fields, Placed, Slot, Values, field_name, widened};
use super::las_sets::describe_extra_bytes;
use super::set;
use super::table::{Rows, View, value};
use super::tables::Tables;
use crate::grid::Thinned;
use crate::source::crs::Crs;
use crate::source::formats::{FieldSlot, PointFormat};
use crate::source::points::{Dtype, Scale};
use crate::util::atomic_file::Draft;
use crate::util::error::Result;

/// A millimetre, and about a centimetre on the ground.
const STEP: f64 = 0.001;
const STEP_IN_DEGREES: f64 = 1e-7;

/// `steps` are those that the user chose for x, y and z.
pub(super) fn write(
    tables: Tables<'_>,
    steps: Option<[f64; 3]>,
    is_compressed: bool,
    notes: &mut Vec<String>,
) -> Result<Vec<Draft<'static>>> {
    let reader = tables.files.reader;
    // The centroid of whole numbers is whole in every format.
    let widen = |view: &View| if reader.thinned().is_some() { view.clone() } else { widened(view) };
    let views = &Vec::from_iter(tables.views.iter().map(widen));
    let tables = Tables { views, ..tables };
    let mut values = Vec::from_iter(views.iter().map(|view| vec![Values::NONE; view.columns.len()]));
    tables.look_ahead(
        &tables.table.places,
        |file, picked| Ok(Values::of(&views[file].rows(picked)?, &views[file].dtypes())),
        |file, found| values[file].iter_mut().zip(found).for_each(|(all, found)| *all = all.join(found)),
    )?;
    // The answer takes a pass, and serves every file.
    let mut answers = HashMap::new();
    let mut exceeds_8_bits = |columns: Vec<usize>| {
        answers.entry(columns).or_insert_with_key(|columns| tables.table.exceeds(columns, 255.0, reader)).clone()
    };
    let mut forms = Vec::new();
    for (view, values) in views.iter().zip(&values) {
        let fields = Fields::new(view, values, &mut exceeds_8_bits)?;
        notes.extend(fields.notes.iter().cloned());
        let scales = scales(view, &fields, values, steps, tables.crs);
        let mut outline = outline(view, &fields, scales);
        notes.extend(tables.crs.and_then(|crs| outline.state_system(crs)));
        notes.extend(reader.thinned().and_then(|thinned| note_on_coarse_steps(thinned, scales.map(|axis| axis.scale))));
        forms.push((fields, outline));
    }
    let las = LasFiles::new(is_compressed, reader.plan.threads)?;
    tables.write(
        |file, rows| records(&views[file], &forms[file].0, forms[file].1.scales, &rows),
        |file, batches, sink| las.write(forms[file].1.clone(), batches, sink),
    )
}

fn scales(view: &View, fields: &Fields, values: &[Values], steps: Option<[f64; 3]>, crs: Option<&Crs>) -> [Scale; 3] {
    let column_of = |axis| fields.columns.iter().position(|placed| placed.slot == Slot::Coordinate(axis));
    let x_and_y = column_of(0).zip(column_of(1)).map(|(x, y)| [values[x], values[y]]);
    let is_in_degrees = crs.map_or_else(|| may_be_degrees(view, x_and_y), Crs::is_geographic);
    let steps = steps.unwrap_or(if is_in_degrees { [STEP_IN_DEGREES, STEP_IN_DEGREES, STEP] } else { [STEP; 3] });
    std::array::from_fn(|axis| Scale {
        scale: steps[axis],
        offset: column_of(axis).map_or(0.0, |column| round_offset(values[column].range, steps[axis])),
    })
}

fn records(view: &View, fields: &Fields, scales: [Scale; 3], rows: &Rows) -> Result<LasBatch> {
    // Returns are numbered from 1, so a cloud that says nothing of them has only single ones.
    let mut blank = vec![0; fields.stride];
    if !fields.columns.iter().any(|placed| matches!(placed.slot, Slot::Bits(112..120, _))) {
        blank[14] = 0x11;
    }
    let mut records = blank.repeat(rows.indexes.len());
    for ((bytes, placed), own) in rows.columns.iter().zip(&fields.columns).zip(&view.columns) {
        let dtype = own.column.dtype();
        let field = own.set.and_then(|_| field_name(placed.slot));
        if let Some(slot) = field.and_then(|name| FieldSlot::standard(name, PointFormat::new(fields.format), scales)) {
            let values = Vec::from_iter((0..rows.indexes.len()).map(|row| placed.factor * value(bytes, dtype, row)));
            set::store(own.column.name(), &slot, (&mut records, fields.stride), &values, &rows.indexes)?;
            continue;
        }
        for (record, bytes) in records.chunks_exact_mut(fields.stride).zip(bytes.chunks_exact(dtype.size())) {
            fill(record, placed, bytes, dtype, scales)?;
        }
    }
    Ok(LasBatch::of_records(records, fields.format, fields.stride))
}

/// With no CRS, the name that the input gave to x must tell, or else the values of x and y.
///
/// A small scan in metres may be mistaken, and is then only stored more finely.
fn may_be_degrees(view: &View, x_and_y: Option<[Values; 2]>) -> bool {
    let is_within = |values: Values, low: f64, high: f64| values.range[0] >= low && values.range[1] <= high;
    let looks_so = x_and_y.is_some_and(|[x, y]| {
        let is_on_earth = (is_within(x, -180.0, 180.0) || is_within(x, 0.0, 360.0)) && is_within(y, -90.0, 90.0);
        is_on_earth && !(x.have_three_places && y.have_three_places)
    });
    view.columns.iter().any(|own| own.column.is_longitude()) || looks_so
}

fn note_on_coarse_steps(thinned: &Thinned, steps: [f64; 3]) -> Option<String> {
    let grid = &thinned.report().grid;
    let step_along = |name: &String| Some(steps[["x", "y", "z"].iter().position(|axis| axis == name)?]);
    let step = grid
        .axes
        .iter()
        .zip(&grid.cell)
        .find_map(|(name, &cell)| step_along(name).filter(|step| cell < 10.0 * step))?;
    Some(format!(
        "coordinates were rounded to steps of {step}, which is coarse beside the cells; --scale makes them finer"
    ))
}

fn outline(view: &View, fields: &Fields, scales: [Scale; 3]) -> Outline {
    let mut descriptions = Vec::new();
    for (own, placed) in view.columns.iter().zip(&fields.columns) {
        descriptions.extend(placed.extra_name.iter().flat_map(|name| describe_extra_bytes(name, own.column.dtype())));
    }
    let mut head = vec![0; 375];
    put(&mut head, 0, *b"LASF");
    put(&mut head, 6, 16u16);
    put(&mut head, 24, [1u8, 4]);
    put_text(&mut head[26..58], "EXTRACTION");
    put(&mut head, 94, 375u16);
    let records = (!descriptions.is_empty()).then(|| record("LASF_Spec", 4, descriptions)).into_iter().collect();
    Outline { head, format: fields.format, stride: fields.stride, scales, records, infers_time: true }
}

/// Puts one value in a record. `bytes` are the value as its column stores it.
fn fill(record: &mut [u8], placed: &Placed, bytes: &[u8], dtype: Dtype, scales: [Scale; 3]) -> Result<()> {
    let value = placed.factor * value(bytes, dtype, 0);
    match placed.slot {
        Slot::Coordinate(axis) => put(record, 4 * axis, stored(value, scales[axis], axis)?),
        Slot::Bits(at, _) => {
            let bits = ((value as u16) << (at % 8)).to_le_bytes();
            record[at / 8..].iter_mut().zip(bits).for_each(|(byte, bits)| *byte |= bits);
        }
        Slot::ScanAngle => put(record, 18, (value / 0.006).round() as i16),
        Slot::Time => put(record, 22, value),
        Slot::Extra(at) => record[at..at + bytes.len()].copy_from_slice(bytes),
    }
    Ok(())
}
