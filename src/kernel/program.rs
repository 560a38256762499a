//! The description of a pass that both back ends run.

use rayon::prelude::*;

use super::{Op, key32};
use crate::error::{Error, Result};
use crate::exact::SINGLE_WHOLE_LIMIT;
use crate::expr::{Operator, Syntax, Term};
use crate::host::Pages;
use crate::human;
use crate::points::{Column, Dtype, Request, find_column};

/// These keep a launch's arguments within the 4 KiB that every GPU takes.
const MAX_INPUTS: usize = 48;
const MAX_PLANES: usize = 192;

/// A number that each point has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Field {
    /// The value of an input.
    Value(usize),
    /// The same before its division. It keeps the order of an exact column's values, and is cheaper.
    Numerator(usize),
    Index,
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
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Plane {
    pub op: Op,
    pub feed: Feed,
    /// Points for which this is false give zero.
    pub when: Option<Term<Field>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Program {
    schema: Vec<Column>,
    /// The columns that are read, as places in the schema. An *input* is a place in this list.
    inputs: Vec<usize>,
    /// The inputs that are binned on.
    pub axes: Vec<usize>,
    pub filter: Option<Term<Field>>,
    pub planes: Vec<Plane>,
    /// Places in the schema of exact columns whose numerators are said to be small enough for an `f32`. Their extremes
    /// get planes of half the size, which [`kept_every_digit`](Self::kept_every_digit) checks afterwards.
    pub said_small: Vec<usize>,
}

impl Program {
    /// A program that only places points.
    pub(crate) fn new(schema: Vec<Column>, axes: &[&str]) -> Result<Self> {
        let mut program = Self {
            schema,
            inputs: Vec::new(),
            axes: Vec::new(),
            filter: None,
            planes: Vec::new(),
            said_small: Vec::new(),
        };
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
        Self { inputs: self.inputs[..self.axes.len()].to_vec(), filter: None, planes: Vec::new(), ..self.clone() }
    }

    pub(crate) fn column(&self, input: usize) -> &Column {
        &self.schema[self.inputs[input]]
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
            Some((_, magnitude)) => magnitude < SINGLE_WHOLE_LIMIT || self.said_small.contains(&self.inputs[input]),
            None => column.dtype() == Dtype::F32 && !column.is_scaled(),
        }
    }

    /// Whether the columns that were said to be small were so. Rounding keeps the order, so an extreme that is small
    /// is exact, whatever the other values were.
    pub(crate) fn kept_every_digit(&self, planes: &[(Op, Pages)]) -> bool {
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

    pub(crate) fn uses_index(&self) -> bool {
        let fed = self.planes.iter().filter_map(|plane| match &plane.feed {
            Feed::Key { term, .. } | Feed::Float(term) => Some(term),
            _ => None,
        });
        let conditions = self.planes.iter().filter_map(|plane| plane.when.as_ref());
        fed.chain(conditions).chain(&self.filter).any(|term| term.leaves().contains(&&Field::Index))
    }

    /// Resolves an expression over columns, and reads those that it names.
    pub(crate) fn bind(&mut self, syntax: &Syntax) -> Result<Term<Field>> {
        syntax.bind(&mut |name, call| match (call, self.input(name)) {
            (Some(_), _) if ["min", "max"].contains(&name) => Err(Error::usage(format!("`{name}` is an aggregate"))
                .because("an aggregate cannot be in a condition or in another aggregate")
                .help(format!("`f{name}(a, b)` compares two values"))),
            (Some(_), _) => Err(human::unknown("function", name, Operator::function_names())),
            (None, Err(_)) if human::plain(name) == "index" => Ok(Term::Leaf(Field::Index)),
            (None, Err(_)) if name == "pi" => Ok(Term::Number(std::f64::consts::PI)),
            (None, input) => Ok(Term::Leaf(Field::Value(input?))),
        })
    }

    /// The place of this plane, which is shared if the program already has it.
    pub(crate) fn plane(&mut self, plane: Plane) -> Result<usize> {
        intern(&mut self.planes, plane, MAX_PLANES, "planes")
    }

    fn input(&mut self, name: &str) -> Result<usize> {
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
