//! The columns that a program uses. Each is read from the source, or derived from others after decoding.

use super::{Field, PolygonSearch, Program};
use crate::program::expr::{Term, is_aggregate};
use crate::source::points::{Column, Dtype, Request};
use crate::util::error::{Error, Result};

/// This many columns keep a launch's arguments within the 4 KiB that every GPU takes.
const MAX_COLUMNS: usize = 48;

/// A column that a program uses. Programs refer to it by its place among their inputs.
#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub column: Column,
    pub origin: Origin,
    /// Its place in the schema. Columns that are built in, or are only steps towards another, have none.
    pub(super) place: Option<usize>,
    /// False if it is only an element of a packed vector, which is read as a whole.
    pub is_named: bool,
}

/// Where an input's values come from. An input is derived only from inputs before it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Origin {
    /// The source's column at this place in its schema.
    Stored(usize),
    Expression(Term<Field>),
    /// One of the program's rasters, at the inputs `x` and `y`.
    Interpolated {
        raster: usize,
        x: usize,
        y: usize,
    },
    /// The same, for a raster that stores only some tiles. Points where it has no value are not counted.
    InterpolatedInTiles {
        raster: usize,
        x: usize,
        y: usize,
    },
    /// How many numbers of one of the program's tables are at most the value.
    Binned {
        table: usize,
        value: Term<Field>,
    },
    /// The place along one axis of a lookup, whose cells' thresholds are one of the program's tables. NaN outside.
    Located {
        table: usize,
        number: Field,
        is_reversed: bool,
    },
    /// One of the program's rasters, in the cell whose place along each axis these inputs have.
    LookedUp {
        raster: usize,
        places: Vec<usize>,
    },
    /// 1 if a polygon holds the point, and else 0.
    InPolygon(PolygonSearch),
    /// As [`first_zone`](super::first_zone) gives it.
    FirstZone(PolygonSearch),
    /// Along one of the program's axes, the centre of the cell that holds the point. NaN if the pass has no such cell.
    Centre(usize),
    /// The number in the whole grid of the cell that holds the point. NaN if the grid or the pass has no such cell.
    CellIndex,
}

impl Program {
    /// The input for the column called `name`, which the program uses from now on.
    pub(crate) fn input(&mut self, name: &str) -> Result<usize> {
        self.input_within(name, None)
    }

    /// `within` is the place of the derived column whose definition has the name, if any.
    pub(super) fn input_within(&mut self, name: &str, within: Option<usize>) -> Result<usize> {
        let unknown = match self.schema.find(name, within) {
            Ok(place) => return self.input_at(place),
            Err(unknown) => unknown,
        };
        self.built_in_input(name)?.ok_or_else(|| self.explain_unknown(name, within, unknown))
    }

    /// Adds to the error for a name that is no column, if the name means something else.
    fn explain_unknown(&self, name: &str, within: Option<usize>, unknown: Error) -> Error {
        let has_element = |element: usize| self.schema.find(&format!("{name}_{element}"), within).is_ok();
        if has_element(0) {
            return Error::usage(format!("`{name}` is a vector, and one column is needed here"))
                .help(format!("name one element, such as {name}_0"));
        }
        if self.schema.find(name, None).is_ok() {
            return Error::usage(format!("`{name}` is not yet defined"))
                .help("a derived column can use only the columns before it");
        }
        if has_element(1) {
            return unknown.help(format!("a vector begins with `{name}_0`; rename its columns, or name one of them"));
        }
        if self.schema.derivations.table(name).is_some() {
            return unknown.help(format!("`{name}` is a table, which comes last in bin(VALUE, {name})"));
        }
        if name == "noise" {
            return unknown.help("`noise` is made from the column `classification`; add that column to the points");
        }
        match name.strip_prefix("center") {
            Some(along) => unknown.help(format!("did you mean `centre{along}`?")),
            None if is_aggregate(name) => unknown.because(format!("`{name}` is an aggregate, of a whole cell")),
            None => unknown,
        }
    }

    pub(crate) fn input_at(&mut self, place: usize) -> Result<usize> {
        if let Some(input) = self.inputs.iter().position(|input| input.place == Some(place)) {
            self.inputs[input].is_named = true;
            return Ok(input);
        }
        let origin = match self.schema.definition(place) {
            Some(definition) => self.bind_definition(place, definition)?,
            None if self.stored_groups().len() < MAX_COLUMNS => Origin::Stored(place),
            None => {
                return Err(Error::usage(format!("the job needs more than {MAX_COLUMNS} columns"))
                    .help("split its statistics between jobs"));
            }
        };
        self.inputs.push(Input {
            column: self.schema.columns()[place].clone(),
            origin,
            place: Some(place),
            is_named: true,
        });
        Ok(self.inputs.len() - 1)
    }

    /// A derived input that is not in the schema. It is shared if the program already has it.
    pub(super) fn unnamed_input(&mut self, label: &str, origin: Origin) -> usize {
        self.inputs.iter().position(|input| input.place.is_none() && input.origin == origin).unwrap_or_else(|| {
            self.inputs.push(Input { column: Column::new(label, Dtype::F64), origin, place: None, is_named: true });
            self.inputs.len() - 1
        })
    }

    /// Points are counted by their columns, so one is read even if everything is made from the index alone.
    pub(crate) fn read_some_column(&mut self) -> Result<()> {
        if self.schema.stored().is_empty() {
            return Err(Error::usage("the points have no columns"));
        }
        if self.stored_inputs().is_empty() {
            self.input_at(0)?;
        }
        Ok(())
    }

    pub(crate) fn column(&self, input: usize) -> &Column {
        &self.inputs[input].column
    }

    /// The place of an input among the source's columns, unless it is derived.
    pub(crate) fn stored_place(&self, input: usize) -> Option<usize> {
        if let Origin::Stored(place) = self.inputs[input].origin { Some(place) } else { None }
    }

    /// The inputs that are read from the source, in the order in which they are asked for.
    pub(crate) fn stored_inputs(&self) -> Vec<usize> {
        self.stored_groups().concat()
    }

    pub(super) fn stored_groups(&self) -> Vec<Vec<usize>> {
        self.grouped((0..self.inputs.len()).filter(|&input| self.stored_place(input).is_some()))
    }

    pub(crate) fn stored_dtypes(&self) -> Vec<Dtype> {
        self.stored_inputs().into_iter().map(|input| self.column(input).dtype()).collect()
    }

    /// The columns that are read, as places in the source's schema.
    pub(crate) fn stored_places(&self) -> Vec<usize> {
        self.stored_inputs().into_iter().filter_map(|input| self.stored_place(input)).collect()
    }

    pub(crate) fn request(&self, part_points: usize) -> Request {
        Request { columns: self.stored_places(), part_points }
    }

    pub(crate) fn derives_columns(&self) -> bool {
        self.stored_inputs().len() < self.inputs.len()
    }

    /// Whether a derived column is made from the points' indexes.
    pub(super) fn derives_from_index(&self) -> bool {
        self.inputs.iter().any(|input| match &input.origin {
            Origin::Expression(term) | Origin::Binned { value: term, .. } => term.leaves().contains(&&Field::Index),
            _ => false,
        })
    }
}
