//! The description of a pass that both back ends run.

use std::sync::Arc;

use rayon::prelude::*;

use super::{
    BandFunction, Derivations, FurtherZones, Input, Interpolation, Op, Origin, RecordShape, SampledValues, Schema,
    SortBuffer, SortedValues, Table, User, key32,
};
use crate::program::expr::Term;
use crate::source::crs::Crs;
use crate::source::points::{Column, Dtype};
use crate::source::raster::Raster;
use crate::util::error::{Error, Result};
use crate::util::exact::SINGLE_WHOLE_LIMIT;
use crate::util::host::HostBuffer;

/// The name of a point's index that no column can take, as one can take `index`.
pub(crate) const OWN_INDEX: &str = "\0index";

/// These keep a launch's arguments within the 4 KiB that every GPU takes.
const MAX_PLANES: usize = 160;
const MAX_SORT_BUFFERS: usize = 16;

/// A number that each point has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Field {
    /// The value of an input.
    Value(usize),
    /// An input's value before its division. It keeps the order of an exact column's values, and is cheaper.
    Numerator(usize),
    Index,
    /// Along one axis, the centre of the cell that the point is folded into.
    Centre(usize),
    /// The number of that cell in the whole grid. Only a job with a radius has it, since others derive it.
    CellIndex,
}

/// The word that a point gives to a plane.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Feed {
    One,
    /// The term's key, as wide as the plane.
    Key {
        term: Term<Field>,
        least: bool,
    },
    /// The numerator of an exact input.
    Whole(usize),
    /// The low or high 64 bits of that numerator's square.
    Square {
        input: usize,
        high: bool,
    },
    /// The term's bits, or zero for NaN.
    Float(Term<Field>),
    /// A key, the index, and a value unless that is the index too.
    Pick {
        key: Term<Field>,
        value: Option<Term<Field>>,
    },
    /// A word from each element of a packed vector, for the same element of a vector plane.
    Elements {
        inputs: Vec<usize>,
        word: ElementWord,
    },
    /// Whatever the user's kernel gives to its plane of this number.
    User(usize),
    /// Nothing. After the pass it is given the key of a statistic of a sort buffer.
    Ranked {
        sort_buffer: usize,
        rank: Rank,
    },
    /// Nothing. After the pass it is given the key of a value that is interpolated at the cell's centre.
    Interpolated(Interpolation),
}

/// What an element of a vector gives to its state.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ElementWord {
    /// Its key, as wide as the state.
    Key { least: bool },
    /// Its bits, or zero for NaN.
    Float,
    /// One, or zero for NaN.
    Count,
}

/// A statistic of a cell's sorted values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rank {
    Quantile(f64),
    Mode,
    Distinct,
    /// Shannon's, in nats, over the distinct values.
    Entropy,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Plane {
    pub op: Op,
    pub feed: Feed,
    /// Points for which this is false give zero.
    pub when: Option<Term<Field>>,
}

impl Plane {
    /// Whether the plane keeps an exact column's numerators as `f32`, which is exact only if they are small.
    pub(crate) fn is_said_to_be_small(&self) -> bool {
        self.op == Op::Max32 && matches!(self.feed, Feed::Key { term: Term::Leaf(Field::Numerator(_)), .. })
    }
}

/// A number that a program gives for each point, in place of folding it.
#[derive(Clone, Debug)]
pub(crate) struct Output {
    pub value: OutputValue,
    pub dtype: Dtype,
}

#[derive(Clone, Debug)]
pub(crate) enum OutputValue {
    Term(Term<Field>),
    /// An input with no scale, as it is stored. A 64-bit integer keeps every bit.
    Stored(usize),
    /// The result of the user's `map` function.
    User,
}

/// A program either folds points into planes, or gives outputs for each.
#[derive(Clone, Debug, Default)]
pub(crate) struct Program {
    pub schema: Schema,
    pub inputs: Vec<Input>,
    /// The inputs of each packed vector.
    pub(super) packed: Vec<Vec<usize>>,
    /// The rasters that derived inputs look up.
    pub rasters: Vec<Arc<Raster>>,
    /// The user's tables that are used, the thresholds of lookups' cells, and the indexes of polygons.
    pub(super) tables: Vec<Table>,
    /// The name of each of the user's tables, and its place among those.
    pub table_names: Vec<(String, usize)>,
    pub outputs: Vec<Output>,
    /// Whether a point's outputs are written side by side, as a row. Else each output is a column of its own.
    pub writes_rows: bool,
    /// The inputs that are binned on.
    pub axes: Vec<usize>,
    /// Whether each axis is periodic over its bounds.
    pub periodic: [bool; 3],
    /// The job's bounds, if it has any: all the low ends, and then all the high ends.
    pub bounds: Option<Vec<f64>>,
    pub filter: Option<Term<Field>>,
    /// The input that says whether a point is inside the job's clip.
    pub(super) clip: Option<usize>,
    /// `None` unless the job has zones that may overlap.
    pub further_zones: Option<FurtherZones>,
    pub planes: Vec<Plane>,
    /// Places in the schema of exact columns whose numerators are said to be small enough for an `f32`. Their extremes
    /// get planes of half the size, which [`extremes_are_exact`](Self::extremes_are_exact) checks afterwards.
    pub stated_small: Vec<usize>,
    pub sort_buffers: Vec<SortBuffer>,
    /// The plane that shows which cells are occupied, once the program has its statistics.
    pub presence: Option<usize>,
    pub user: Option<User>,
    /// If there is one, a point is folded into every cell whose centre is this near.
    pub radius: Option<f64>,
    /// How many cells past the bounds must be complete, because holes are filled from them or stencils read them.
    pub fill_margin: usize,
    /// How many cells away the bands' stencils read.
    pub stencil_reach: usize,
    /// What statistics can call besides the engine's own aggregates.
    pub functions: &'static [BandFunction],
}

impl Program {
    /// A program that only bins points.
    pub(crate) fn new(schema: Schema, axes: &[&str]) -> Result<Self> {
        let mut program = Self { schema, ..Self::default() };
        // The program has no axes until all are bound, so none can be made from the cells.
        let mut inputs = Vec::new();
        for name in axes {
            let input = program.input(name).map_err(|error| program.advise_on_axis(name, error))?;
            if inputs.contains(&input) {
                return Err(Error::usage(format!("`{name}` is an axis twice")));
            }
            inputs.push(input);
        }
        program.axes = inputs;
        if !axes.is_empty() {
            program.read_some_column()?;
        }
        Ok(program)
    }

    /// Like [`new`](Self::new), for points with these columns. It fails unless all the derivations suit them.
    pub(crate) fn for_points(
        columns: Vec<Column>,
        crs: Option<&Crs>,
        derivations: &Derivations,
        axes: &[&str],
    ) -> Result<Self> {
        let program = Self::new(Schema::new(columns, derivations), axes)?;
        program.expect_crs(crs)?;
        program.expect_sound_derivations()?;
        Ok(program)
    }

    /// Points to derived columns, if an axis that is no column looks like an expression.
    fn advise_on_axis(&self, name: &str, error: Error) -> Error {
        let is_expression = name.contains(['(', '+', '-', '*', '/', '%', '<', '>', '=']);
        if !is_expression || self.schema.find(name, None).is_ok() {
            return error;
        }
        error
            .because("an axis is the name of a column, and cannot be an expression")
            .help(format!("name the expression with --derive 'a={name}', and bin on `a`"))
    }

    /// This program with nothing but its axes.
    pub(crate) fn axes_only(&self) -> Result<Self> {
        let names = Vec::from_iter(self.axis_columns().into_iter().map(Column::name));
        Ok(Self::new(self.schema.clone(), &names)?.with_patches_of(self))
    }

    /// A program that reads the same columns, and does nothing with them.
    pub(crate) fn reading_only(&self) -> Self {
        let inputs = self.stored_inputs().into_iter().map(|input| self.inputs[input].clone()).collect();
        Self { schema: self.schema.clone(), inputs, ..Self::default() }
    }

    pub(crate) fn tables(&self) -> &[Table] {
        &self.tables
    }

    /// Whether it has no user's kernel, no vector plane and nothing to sort.
    pub(crate) fn has_only_scalar_planes(&self) -> bool {
        let has_vectors = self.planes.iter().any(|plane| plane.op != plane.op.element());
        self.user.is_none() && self.sort_buffers.is_empty() && !has_vectors
    }

    /// Whether the code and the memory of another program of the same job serve this one.
    pub(crate) fn has_code_of(&self, other: &Self) -> bool {
        self.planes == other.planes
            && self.tables().iter().map(Table::shape).eq(other.tables().iter().map(Table::shape))
    }

    pub(crate) fn axis_columns(&self) -> Vec<&Column> {
        self.axes.iter().map(|&input| self.column(input)).collect()
    }

    /// An input in its domain: the numerator if it is exact, and else the value.
    pub(crate) fn domain(&self, input: usize) -> Field {
        if self.column(input).exact().is_some() { Field::Numerator(input) } else { Field::Value(input) }
    }

    /// Whether an `f32` holds every value of an input, or is said to.
    pub(crate) fn fits_single(&self, input: usize) -> bool {
        let column = self.column(input);
        let is_stated_small = self.stored_place(input).is_some_and(|place| self.stated_small.contains(&place));
        match column.exact() {
            Some((_, magnitude)) => magnitude < SINGLE_WHOLE_LIMIT || is_stated_small,
            None => column.dtype() == Dtype::F32 && !column.is_scaled(),
        }
    }

    /// Whether the columns that were said to be small were so. Rounding keeps the order, so an extreme that is small
    /// is exact, whatever the other values were.
    pub(crate) fn extremes_are_exact(&self, planes: &[(Op, HostBuffer)]) -> bool {
        let limits = [-SINGLE_WHOLE_LIMIT, SINGLE_WHOLE_LIMIT].map(|limit| key32(limit as f32, false));
        let small = |keys: &[u32]| {
            keys.iter().fold(true, |all, &key| all & ((key == 0) | (key > limits[0]) & (key < limits[1])))
        };
        let mut narrow = self.planes.iter().zip(planes).filter(|(plane, _)| plane.is_said_to_be_small());
        narrow.all(|(_, (_, states))| states.cast().par_chunks(1 << 16).all(small))
    }

    pub(crate) fn ops(&self) -> Vec<Op> {
        self.planes.iter().map(|plane| plane.op).collect()
    }

    /// The bytes of all planes for one cell.
    pub(crate) fn cell_bytes(&self) -> usize {
        self.planes.iter().map(|plane| plane.op.size()).sum()
    }

    /// The fields that planes, sort buffers and outputs are fed from.
    pub(super) fn sink_fields(&self) -> Vec<Field> {
        let mut terms = Vec::new();
        let mut fields = Vec::from_iter(self.further_zone_fields());
        for Plane { feed, when, .. } in &self.planes {
            terms.extend(when);
            match feed {
                Feed::Key { term, .. } | Feed::Float(term) => terms.push(term),
                Feed::Whole(input) | Feed::Square { input, .. } => fields.push(Field::Numerator(*input)),
                Feed::Pick { key, value } => terms.extend(value.iter().chain([key])),
                Feed::Elements { inputs, .. } => fields.extend(inputs.iter().copied().map(Field::Value)),
                Feed::One | Feed::User(_) | Feed::Ranked { .. } | Feed::Interpolated(_) => {}
            }
        }
        for SortedValues { term, when, .. } in self.sort_buffers.iter().filter_map(SortBuffer::values) {
            terms.extend(when.iter().chain([term]));
        }
        for SampledValues { place, value, when } in self.sort_buffers.iter().filter_map(SortBuffer::samples) {
            terms.extend(place.iter().chain([value]).chain(when));
        }
        for output in &self.outputs {
            match &output.value {
                OutputValue::Term(term) => terms.push(term),
                OutputValue::Stored(input) => fields.push(Field::Value(*input)),
                OutputValue::User => {}
            }
        }
        fields.extend(terms.into_iter().flat_map(Term::leaves));
        fields
    }

    /// Whether `index` is a value, so that it matters where the cloud begins.
    pub(crate) fn reads_index(&self) -> bool {
        let picked = self.planes.iter().any(|plane| plane.op == Op::PickIndex);
        self.binning_reads_index()
            || picked
            || self.sink_fields().contains(&Field::Index)
            || self.user.as_ref().is_some_and(|user| user.uses_index)
    }

    /// Like [`reads_index`](Self::reads_index), but a pick of the last point does not count: it needs only their order.
    pub(crate) fn values_index(&self) -> bool {
        let mut others = self.clone();
        for plane in self.keyed_by_index() {
            if let Feed::Pick { key, .. } = &mut others.planes[plane].feed {
                *key = Term::Number(0.0);
            }
        }
        others.reads_index()
    }

    /// The planes that pick the last point.
    pub(crate) fn keyed_by_index(&self) -> Vec<usize> {
        let is_last = |&at: &usize| matches!(self.planes[at].feed, Feed::Pick { key: Term::Leaf(Field::Index), .. });
        (0..self.planes.len()).filter(is_last).collect()
    }

    /// Whether the filter or a derived column reads `index`.
    pub(crate) fn binning_reads_index(&self) -> bool {
        self.derives_from_index() || self.filter.iter().any(|filter| filter.leaves().contains(&&Field::Index))
    }

    /// Whether points must be numbered, for their values or to break ties.
    pub(crate) fn uses_index(&self) -> bool {
        let gathers_in_order = self.sort_buffers.iter().map(SortBuffer::shape).any(RecordShape::has_index);
        self.reads_index() || self.phases() > 1 || gathers_in_order
    }

    /// How many times a GPU folds each segment.
    pub(crate) fn phases(&self) -> usize {
        self.planes.iter().map(|plane| plane.op.words()).max().unwrap_or(1)
    }

    pub(crate) fn uses_centres(&self) -> bool {
        let folded = self.sink_fields().iter().any(|field| matches!(field, Field::Centre(_)));
        let derived = self.inputs.iter().any(|input| matches!(input.origin, Origin::Centre(_)));
        let by_kernel = self.user.as_ref().is_some_and(|user| user.uses_centres);
        folded || derived || by_kernel || self.radius.is_some() || self.interpolates()
    }

    /// The square of a point's distance from the centre of its cell.
    pub(crate) fn squared_distance(&self) -> Term<Field> {
        let squares = self.axes.iter().enumerate().map(|(axis, &input)| {
            let along = Term::apply("-", [Term::Leaf(Field::Value(input)), Term::Leaf(Field::Centre(axis))]);
            Term::apply("*", [along.clone(), along])
        });
        squares.reduce(|a, b| Term::apply("+", [a, b])).unwrap_or(Term::Number(0.0))
    }

    /// Whether a point counts in the cell at hand.
    pub(crate) fn in_radius(&self) -> Option<Term<Field>> {
        self.radius
            .map(|radius| Term::apply("<=", [Term::apply("sqrt", [self.squared_distance()]), Term::Number(radius)]))
    }

    /// The planes that hold statistics of a sort buffer.
    pub(crate) fn ranks(&self, of: usize) -> Vec<(usize, Rank)> {
        let rank = |(at, plane): (usize, &Plane)| match plane.feed {
            Feed::Ranked { sort_buffer, rank } if sort_buffer == of => Some((at, rank)),
            _ => None,
        };
        self.planes.iter().enumerate().filter_map(rank).collect()
    }

    /// The place of this plane, which is shared if the program already has it.
    pub(crate) fn plane(&mut self, plane: Plane) -> Result<usize> {
        intern(&mut self.planes, plane, MAX_PLANES, "planes")
    }

    pub(crate) fn sort_buffer(&mut self, sort_buffer: SortBuffer) -> Result<usize> {
        intern(&mut self.sort_buffers, sort_buffer, MAX_SORT_BUFFERS, "sorted columns")
    }
}

fn intern<T: PartialEq>(list: &mut Vec<T>, item: T, limit: usize, what: &str) -> Result<usize> {
    if let Some(place) = list.iter().position(|other| *other == item) {
        return Ok(place);
    }
    if list.len() == limit {
        return Err(
            Error::usage(format!("the job needs more than {limit} {what}")).help("split its statistics between jobs")
        );
    }
    list.push(item);
    Ok(list.len() - 1)
}
