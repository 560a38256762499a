//! Cuts a segment into blocks, and computes the derived columns of each.
//!
//! A derived column exists only for the block at hand, so it stays in the first-level cache.

use super::block::{Values, View};
use super::{BlockArray, BlockEvaluator, HostSegment, Rows};
use crate::backend::PassSpec;
use crate::geometry::{NO_CELL, WholeAxis};
use crate::program::expr::{BLOCK, Leaves, Term};
use crate::program::kernel::{Field, Origin, PolygonSearch, Program, cell_between, edges_at_most, first_zone};
use crate::source::points::Decode;
use crate::source::polygons::PolygonIndex;
use crate::source::raster::Raster;
use crate::source::raster::remote::unfetched;
use crate::util::error::Result;

/// One thread's working state.
pub(crate) struct Deriver {
    /// The values of each derived input, in the order of the inputs.
    derived: Vec<BlockArray<f64>>,
    /// The inputs that are read from the source, in order.
    stored: Vec<usize>,
    evaluators: [BlockEvaluator; 2],
    /// How often a point was looked up in the ground where that has no value.
    pub off_raster: u64,
}

impl Deriver {
    pub(crate) fn new(program: &Program) -> Self {
        let stored = program.stored_inputs();
        let derived = vec![BlockArray([0.0; BLOCK]); program.inputs.len() - stored.len()];
        Self { derived, stored, evaluators: [BlockEvaluator::new(), BlockEvaluator::new()], off_raster: 0 }
    }

    /// Calls `visit` with each block of the segment, in which every input of the program has its values.
    pub(crate) fn for_each_block(
        &mut self,
        spec: &PassSpec,
        segment: &HostSegment<'_>,
        mut visit: impl FnMut(&Rows<'_>) -> Result<()>,
    ) -> Result<()> {
        let views = views_of(&spec.program, &self.stored, segment);
        for start in (0..segment.points).step_by(BLOCK) {
            let rows = start..segment.points.min(start + BLOCK);
            let stored = Rows { views: &views, derived: &[], first: segment.first_index, rows, indexes: None };
            if !self.derived.is_empty() {
                self.derive(spec, &stored)?;
            }
            visit(&Rows { derived: &self.derived, ..stored })?;
        }
        Ok(())
    }

    fn derive(&mut self, spec: &PassSpec, stored: &Rows<'_>) -> Result<()> {
        let program = &spec.program;
        let [first, second] = &mut self.evaluators;
        for (input, view) in program.inputs.iter().zip(stored.views) {
            let Values::Derived(number) = view.values else { continue };
            let (earlier, later) = self.derived.split_at_mut(number);
            let rows = Rows { derived: earlier, ..stored.clone() };
            let out = &mut later[0].0[..rows.len()];
            match input.origin {
                Origin::Stored(_) => {}
                Origin::Expression(ref term) => out.copy_from_slice(first.run(term, &rows)),
                Origin::Interpolated { raster, x, y } | Origin::InterpolatedInTiles { raster, x, y } => {
                    let is_ground = matches!(input.origin, Origin::Interpolated { .. });
                    let xs = first.run(&Term::Leaf(Field::Value(x)), &rows);
                    let ys = second.run(&Term::Leaf(Field::Value(y)), &rows);
                    for (out, (&x, &y)) in out.iter_mut().zip(xs.iter().zip(ys)) {
                        *out = program.rasters[raster].interpolate(x, y).ok_or_else(unfetched)?;
                        self.off_raster += u64::from(is_ground && out.is_nan());
                    }
                }
                Origin::Binned { table, ref value } => {
                    let edges: &[f64] = &program.tables()[table];
                    for (out, &value) in out.iter_mut().zip(first.run(value, &rows)) {
                        *out = edges_at_most(edges, value);
                    }
                }
                Origin::Located { table, number, is_reversed } => {
                    let thresholds: &[f64] = &program.tables()[table];
                    for (out, &number) in out.iter_mut().zip(first.run(&Term::Leaf(number), &rows)) {
                        *out = cell_between(thresholds, number, is_reversed);
                    }
                }
                Origin::LookedUp { raster, ref places } => look_up(&program.rasters[raster], places, &rows, out)?,
                Origin::InPolygon(search) => {
                    search_polygons(program, search, &rows, out, |index, x, y| index.holds(x, y).into());
                }
                Origin::FirstZone(search) => search_polygons(program, search, &rows, out, first_zone),
                Origin::Centre(axis) => centres(spec, axis, &rows, out),
                Origin::CellIndex => cell_indexes(spec, &rows, out),
            }
        }
        Ok(())
    }
}

/// Gives each point what `find` makes of its coordinates and an index of polygons.
fn search_polygons(
    program: &Program,
    search: PolygonSearch,
    rows: &Rows<'_>,
    out: &mut [f64],
    find: impl Fn(&PolygonIndex<'_>, f64, f64) -> f64,
) {
    let index = PolygonIndex::new(&program.tables()[search.table]);
    let mut ys = [0.0; BLOCK];
    rows.write(&Field::Value(search.x), out);
    rows.write(&Field::Value(search.y), &mut ys[..out.len()]);
    for (x, y) in out.iter_mut().zip(ys) {
        *x = find(&index, *x, y);
    }
}

/// `places` has an input for each of the raster's axes.
fn look_up(raster: &Raster, places: &[usize], rows: &Rows<'_>, out: &mut [f64]) -> Result<()> {
    // The cells' numbers are whole floats, so that a NaN along any axis carries through.
    out.fill(0.0);
    for (&input, stride) in places.iter().zip([1, raster.width, raster.width * raster.height]) {
        for (cell, place) in out.iter_mut().zip(bytemuck::cast_slice::<u8, f64>(rows.stored(input))) {
            *cell += place * stride as f64;
        }
    }
    for cell in out {
        *cell = if cell.is_nan() { f64::NAN } else { raster.at(*cell as usize).ok_or_else(unfetched)? };
    }
    Ok(())
}

/// Along one axis, the centre of the cell that holds each point, or NaN if the pass has no such cell.
fn centres(spec: &PassSpec, axis: usize, rows: &Rows<'_>, out: &mut [f64]) {
    let binner = &spec.binners[axis];
    let input = spec.program.axes[axis];
    let mut places = [0; BLOCK];
    binner.locate(rows.stored(input), rows.decode(input), &mut places);
    if spec.bins_on_whole_axes() {
        rows.write(&spec.program.domain(input), out);
        for (out, place) in out.iter_mut().zip(places) {
            let index = binner.index(*out, place);
            *out = if index == WholeAxis::NO_INDEX { f64::NAN } else { binner.whole.centre(index) };
        }
        return;
    }
    for (out, place) in out.iter_mut().zip(places) {
        *out = binner.centres.get(place as usize).copied().unwrap_or(f64::NAN);
    }
}

/// The number in the whole grid of the cell that holds each point, or NaN if the grid or the pass has no such cell.
fn cell_indexes(spec: &PassSpec, rows: &Rows<'_>, out: &mut [f64]) {
    let is_whole = spec.bins_on_whole_axes();
    let mut numbers = [0.0; BLOCK];
    out.fill(0.0);
    for (binner, &input) in spec.binners.iter().zip(&spec.program.axes).rev() {
        let mut places = [0; BLOCK];
        binner.locate(rows.stored(input), rows.decode(input), &mut places);
        if is_whole {
            rows.write(&spec.program.domain(input), &mut numbers[..out.len()]);
        }
        for (out, (&place, &number)) in out.iter_mut().zip(places.iter().zip(&numbers)) {
            let index = match place {
                _ if is_whole => binner.index(number, place),
                NO_CELL => WholeAxis::NO_INDEX,
                _ => binner.whole.first + i64::from(place),
            };
            *out = binner.whole.descend(*out, index);
        }
    }
}

/// Where the values of each of the program's inputs are. `stored` has the input of each of the segment's columns.
fn views_of<'a>(program: &Program, stored: &[usize], segment: &HostSegment<'a>) -> Vec<View<'a>> {
    let mut derived = 0;
    let mut views = Vec::with_capacity(program.inputs.len());
    for input in &program.inputs {
        let values = Values::Derived(derived);
        views.push(View { dtype: input.column.dtype(), decode: Decode::PLAIN, values, in_place: None });
        derived += usize::from(!matches!(input.origin, Origin::Stored(_)));
    }
    for (column, &input) in stored.iter().enumerate() {
        let view = &mut views[input];
        view.decode = segment.decodes[column];
        view.values = Values::Stored(segment.columns[column]);
        view.in_place = segment.in_place.get(column).copied();
    }
    views
}
