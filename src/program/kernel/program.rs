//! The description of a pass that both back ends run.

use rayon::prelude::*;

use super::{Op, User, key32};
use crate::geometry::Axis;
use crate::program::expr::{Operator, Syntax, Term};
use crate::source::points::{Column, Dtype, Request, find_column};
use crate::util::error::{Error, Result};
use crate::util::exact::SINGLE_WHOLE_LIMIT;
use crate::util::host::HostBuffer;
use crate::util::naming;

/// The name of a point's index that no column can take, as one can take `index`.
pub(crate) const OWN_INDEX: &str = "\0index";

/// These keep a launch's arguments within the 4 KiB that every GPU takes.
const MAX_INPUTS: usize = 48;
const MAX_PLANES: usize = 160;
const MAX_SORT_BUFFERS: usize = 16;

/// A number that each point has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Field {
    /// The value of an input.
    Value(usize),
    /// The same before its division. It keeps the order of an exact column's values, and is cheaper.
    Numerator(usize),
    Index,
    /// Along one axis, the centre of the cell that the point is folded into.
    Centre(usize),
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
    /// Whatever the user's kernel gives to its plane of this number.
    User(usize),
    /// Nothing. After the pass it is given the key of a statistic of a sort buffer.
    Ranked {
        sort_buffer: usize,
        rank: Rank,
    },
}

/// A statistic of a cell's sorted values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rank {
    Quantile(f64),
    Mode,
    Distinct,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SortBuffer {
    pub term: Term<Field>,
    pub when: Option<Term<Field>>,
    /// Whether an `f32` holds every value.
    pub single: bool,
}

impl SortBuffer {
    /// The 64-bit words of one record.
    pub(crate) fn words(&self) -> usize {
        if self.single { 1 } else { 2 }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Plane {
    pub op: Op,
    pub feed: Feed,
    /// Points for which this is false give zero.
    pub when: Option<Term<Field>>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Program {
    schema: Vec<Column>,
    /// The columns that are read, as places in the schema. An *input* is a place in this list.
    inputs: Vec<usize>,
    /// The inputs that are binned on.
    pub axes: Vec<usize>,
    pub filter: Option<Term<Field>>,
    pub planes: Vec<Plane>,
    /// Places in the schema of exact columns whose numerators are said to be small enough for an `f32`. Their extremes
    /// get planes of half the size, which [`extremes_are_exact`](Self::extremes_are_exact) checks afterwards.
    pub stated_small: Vec<usize>,
    pub sort_buffers: Vec<SortBuffer>,
    pub user: Option<User>,
    /// If there is one, a point is folded into every cell whose centre is this near.
    pub radius: Option<f64>,
    /// How many cells past the bounds must be complete, because holes are filled from them.
    pub fill_margin: usize,
}

impl Program {
    /// A program that only places points.
    pub(crate) fn new(schema: Vec<Column>, axes: &[&str]) -> Result<Self> {
        let mut program = Self { schema, ..Self::default() };
        for name in axes {
            let input = program.input(name)?;
            if program.axes.contains(&input) {
                return Err(Error::usage(format!("`{name}` is an axis twice")));
            }
            program.axes.push(input);
        }
        Ok(program)
    }

    /// This program with nothing but its axes, which are its first inputs.
    pub(crate) fn axes_only(&self) -> Self {
        let schema = self.schema.clone();
        let inputs = self.inputs[..self.axes.len()].to_vec();
        Self { schema, inputs, axes: self.axes.clone(), ..Self::default() }
    }

    pub(crate) fn column(&self, input: usize) -> &Column {
        &self.schema[self.inputs[input]]
    }

    /// The column of each input.
    pub(crate) fn columns(&self) -> Vec<Column> {
        self.inputs.iter().map(|&column| self.schema[column].clone()).collect()
    }

    pub(crate) fn axis_columns(&self) -> Vec<&Column> {
        self.axes.iter().map(|&input| self.column(input)).collect()
    }

    /// The stored type of each input.
    pub(crate) fn dtypes(&self) -> Vec<Dtype> {
        self.inputs.iter().map(|&column| self.schema[column].dtype()).collect()
    }

    pub(crate) fn request(&self, part_points: usize) -> Request {
        Request { columns: self.inputs.clone(), part_points }
    }

    /// An input in its domain: the numerator if it is exact, and else the value.
    pub(crate) fn domain(&self, input: usize) -> Field {
        if self.column(input).exact().is_some() { Field::Numerator(input) } else { Field::Value(input) }
    }

    /// Whether an `f32` holds every value of an input, or is said to.
    pub(crate) fn fits_single(&self, input: usize) -> bool {
        let column = self.column(input);
        match column.exact() {
            Some((_, magnitude)) => magnitude < SINGLE_WHOLE_LIMIT || self.stated_small.contains(&self.inputs[input]),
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
        self.planes.iter().zip(planes).all(|(plane, (op, states))| match (op, &plane.feed) {
            (Op::Max32, Feed::Key { term: Term::Leaf(Field::Numerator(_)), .. }) => {
                states.cast().par_chunks(1 << 16).all(small)
            }
            _ => true,
        })
    }

    /// The bytes of all planes for one cell.
    pub(crate) fn cell_bytes(&self) -> usize {
        self.planes.iter().map(|plane| plane.op.size()).sum()
    }

    /// The fields that planes and sort buffers are fed from.
    pub(super) fn folded_fields(&self) -> Vec<Field> {
        let of_terms = |terms: &[Option<&Term<Field>>]| {
            terms.iter().flatten().flat_map(|term| term.leaves()).copied().collect::<Vec<_>>()
        };
        let fed = self.planes.iter().flat_map(|Plane { feed, when, .. }| {
            let fields = match feed {
                Feed::Key { term, .. } | Feed::Float(term) => of_terms(&[Some(term)]),
                Feed::Whole(input) | Feed::Square { input, .. } => vec![Field::Numerator(*input)],
                Feed::Pick { key, value } => of_terms(&[Some(key), value.as_ref()]),
                Feed::One | Feed::User(_) | Feed::Ranked { .. } => Vec::new(),
            };
            [fields, of_terms(&[when.as_ref()])].concat()
        });
        fed.chain(
            self.sort_buffers
                .iter()
                .flat_map(|sort_buffer| of_terms(&[Some(&sort_buffer.term), sort_buffer.when.as_ref()])),
        )
        .collect()
    }

    /// Whether `index` is a value, so that it matters where the cloud begins.
    pub(crate) fn reads_index(&self) -> bool {
        let picked = self.planes.iter().any(|plane| plane.op == Op::PickIndex);
        self.filter_reads_index()
            || picked
            || self.folded_fields().contains(&Field::Index)
            || self.user.as_ref().is_some_and(|user| user.uses_index)
    }

    /// The same, but for picks of the last point, which need only the points' order.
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

    pub(crate) fn filter_reads_index(&self) -> bool {
        self.filter.iter().any(|filter| filter.leaves().contains(&&Field::Index))
    }

    /// Whether points must be numbered, for their values or to break ties.
    pub(crate) fn uses_index(&self) -> bool {
        self.reads_index() || self.phases() > 1
    }

    pub(crate) fn phases(&self) -> usize {
        self.planes.iter().map(|plane| plane.op.words()).max().unwrap_or(1)
    }

    pub(crate) fn uses_centres(&self) -> bool {
        let folded = self.folded_fields().iter().any(|field| matches!(field, Field::Centre(_)));
        folded || self.radius.is_some() || self.user.as_ref().is_some_and(|user| user.uses_centres)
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

    /// How many cells away the radius can take a point, and how many more a kernel can reach from there.
    pub(crate) fn spread_and_reach(&self, axis: &Axis) -> (usize, usize) {
        // The slack covers rounding. A cell too many only costs time.
        let spread = self.radius.map_or(0.0, |radius| (radius / axis.cell() + 0.5 + 1e-6).floor());
        (spread.min(1e9) as usize, self.user.as_ref().map_or(0, |user| user.kernel.declared.reach))
    }

    /// How many cells past each end of the grid's axis `at` a pass folds points into.
    pub(crate) fn margin(&self, at: usize, axis: &Axis) -> usize {
        let (spread, reach) = self.spread_and_reach(axis);
        // Holes are filled within a layer.
        spread + reach + if at < 2 { self.fill_margin } else { 0 }
    }

    /// The planes that hold statistics of a sort buffer.
    pub(crate) fn ranks(&self, of: usize) -> Vec<(usize, Rank)> {
        let rank = |(at, plane): (usize, &Plane)| match plane.feed {
            Feed::Ranked { sort_buffer, rank } if sort_buffer == of => Some((at, rank)),
            _ => None,
        };
        self.planes.iter().enumerate().filter_map(rank).collect()
    }

    /// Resolves an expression over columns, and reads those that it names.
    pub(crate) fn bind(&mut self, syntax: &Syntax) -> Result<Term<Field>> {
        syntax.bind(&mut |name, call| match (call, self.input(name)) {
            (None, _) if name == OWN_INDEX => Ok(Term::Leaf(Field::Index)),
            (Some(_), _) if ["min", "max"].contains(&name) => Err(Error::usage(format!("`{name}` is an aggregate"))
                .because("an aggregate cannot be in a condition or in another aggregate")
                .help(format!("`f{name}(a, b)` compares two values"))),
            (Some(_), _) => Err(naming::unknown("function", name, Operator::function_names())),
            (None, Err(_)) if naming::plain(name) == "index" => Ok(Term::Leaf(Field::Index)),
            (None, Err(_)) if name == "pi" => Ok(Term::Number(std::f64::consts::PI)),
            (None, input) => Ok(Term::Leaf(Field::Value(input?))),
        })
    }

    /// The place of this plane, which is shared if the program already has it.
    pub(crate) fn plane(&mut self, plane: Plane) -> Result<usize> {
        intern(&mut self.planes, plane, MAX_PLANES, "planes")
    }

    pub(crate) fn sort_buffer(&mut self, sort_buffer: SortBuffer) -> Result<usize> {
        intern(&mut self.sort_buffers, sort_buffer, MAX_SORT_BUFFERS, "sorted columns")
    }

    /// The input that reads the column called `name`.
    pub(crate) fn input(&mut self, name: &str) -> Result<usize> {
        intern(&mut self.inputs, find_column(&self.schema, name)?, MAX_INPUTS, "columns")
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
