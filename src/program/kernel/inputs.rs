//! The columns that a program uses. Each is read from the source, or derived from others after decoding.

use std::sync::Arc;

use super::{Field, PassCounters, Program};
use crate::program::expr::Term;
use crate::source::crs::Crs;
use crate::source::points::{Column, Dtype, Request, find_column};
use crate::source::raster::Raster;
use crate::util::error::{Error, Result};
use crate::util::naming;

/// This many columns keep a launch's arguments within the 4 KiB that every GPU takes.
const MAX_COLUMNS: usize = 48;

/// A column of `f64` that is computed for each point, and can be used wherever a stored one can.
#[derive(Clone, Debug)]
pub(crate) struct DerivedColumn {
    pub name: &'static str,
    pub definition: Term<Operand>,
}

/// What a derived column is computed from.
#[derive(Clone, Debug)]
pub(crate) enum Operand {
    Column(&'static str),
    /// A raster's value at the point's `x` and `y`.
    Interpolated(Arc<Raster>),
}

impl DerivedColumn {
    pub(crate) fn rasters(&self) -> impl Iterator<Item = &Raster> {
        self.definition.leaves().into_iter().filter_map(|operand| match operand {
            Operand::Interpolated(raster) => Some(&**raster),
            Operand::Column(_) => None,
        })
    }
}

/// Every column that a program could use: the source's own, and then the derived ones.
#[derive(Clone, Debug, Default)]
pub(crate) struct Schema {
    columns: Vec<Column>,
    derived: Vec<DerivedColumn>,
}

impl Schema {
    /// A stored column that has a derived one's name gives way, and is then called `stored_NAME`.
    pub(crate) fn new(mut columns: Vec<Column>, derived: &[DerivedColumn]) -> Self {
        for DerivedColumn { name, .. } in derived {
            for column in columns.iter_mut().filter(|column| naming::plain(column.name()) == *name) {
                *column = column.clone().renamed(&format!("stored_{name}"));
            }
            columns.push(Column::new(*name, Dtype::F64));
        }
        Self { columns, derived: derived.to_vec() }
    }

    pub(crate) fn columns(&self) -> &[Column] {
        &self.columns
    }

    pub(crate) fn stored(&self) -> &[Column] {
        &self.columns[..self.columns.len() - self.derived.len()]
    }
}

/// A column that a program uses. Programs refer to it by its place among their inputs.
#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub column: Column,
    pub origin: Origin,
    /// Its place in the schema. A raster's values have none, since users cannot name them.
    pub(super) place: Option<usize>,
}

/// Where an input's values come from. An input is derived only from inputs before it.
#[derive(Clone, Debug)]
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
}

impl Program {
    /// The input for the column called `name`, which the program uses from now on.
    pub(crate) fn input(&mut self, name: &str) -> Result<usize> {
        self.input_at(find_column(&self.schema.columns, name)?)
    }

    pub(crate) fn input_at(&mut self, place: usize) -> Result<usize> {
        if let Some(input) = self.inputs.iter().position(|input| input.place == Some(place)) {
            return Ok(input);
        }
        let origin = match place.checked_sub(self.schema.stored().len()) {
            Some(derived) => Origin::Expression(self.bind_definition(&self.schema.derived[derived].clone())?),
            None if self.stored_inputs().len() < MAX_COLUMNS => Origin::Stored(place),
            None => {
                return Err(Error::usage(format!("the job needs more than {MAX_COLUMNS} columns"))
                    .help("split its statistics between jobs"));
            }
        };
        self.inputs.push(Input { column: self.schema.columns[place].clone(), origin, place: Some(place) });
        Ok(self.inputs.len() - 1)
    }

    fn bind_definition(&mut self, derived: &DerivedColumn) -> Result<Term<Field>> {
        let operands = derived.definition.leaves().into_iter().map(|operand| self.bind_operand(operand));
        let mut inputs = operands.collect::<Result<Vec<_>>>()?.into_iter();
        Ok(derived.definition.map(&mut |_| Field::Value(inputs.next().expect("each operand has an input"))))
    }

    fn bind_operand(&mut self, operand: &Operand) -> Result<usize> {
        match operand {
            Operand::Column(name) => self.input(name),
            Operand::Interpolated(raster) => {
                let origin =
                    Origin::Interpolated { raster: self.rasters.len(), x: self.input("x")?, y: self.input("y")? };
                self.rasters.push(raster.clone());
                self.inputs.push(Input { column: Column::new(raster.role, Dtype::F64), origin, place: None });
                Ok(self.inputs.len() - 1)
            }
        }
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
        (0..self.inputs.len()).filter(|&input| self.stored_place(input).is_some()).collect()
    }

    pub(crate) fn stored_dtypes(&self) -> Vec<Dtype> {
        self.stored_inputs().into_iter().map(|input| self.column(input).dtype()).collect()
    }

    /// The columns that are read, as places in the source's schema.
    pub(crate) fn stored_places(&self) -> Vec<usize> {
        (0..self.inputs.len()).filter_map(|input| self.stored_place(input)).collect()
    }

    pub(crate) fn request(&self, part_points: usize) -> Request {
        Request { columns: self.stored_places(), part_points }
    }

    pub(crate) fn derives_columns(&self) -> bool {
        self.stored_inputs().len() < self.inputs.len()
    }

    /// How many points were off the program's rasters. `None` if it looks up none.
    pub(crate) fn off_raster(&self, counters: &PassCounters) -> Option<u64> {
        (!self.rasters.is_empty()).then_some(counters.off_raster)
    }

    /// Fails if a raster of a derived column is in another coordinate reference system than the points.
    pub(crate) fn expect_crs(&self, of_points: Option<&Crs>) -> Result<()> {
        self.schema.derived.iter().flat_map(DerivedColumn::rasters).try_for_each(|raster| raster.expect_crs(of_points))
    }

    /// What a user should know of the derived columns, in sentences.
    pub(crate) fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for (place, derived) in (self.schema.stored().len()..).zip(&self.schema.derived) {
            let is_used = self.inputs.iter().any(|input| input.place == Some(place));
            for raster in derived.rasters() {
                let path = raster.path.display();
                if !is_used {
                    notes.push(format!("{path} changes nothing, since the job does not use `{}`", derived.name));
                } else if let Some(band) = &raster.chosen {
                    notes.push(format!("{} is {band} of {path}", raster.role));
                }
            }
        }
        notes
    }
}
