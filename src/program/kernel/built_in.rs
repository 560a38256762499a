//! The columns that a job has without being given them: `index`, `noise`, the centres and `cell_index`.

use super::{Field, Origin, Program, ZONE, not_for_zones};
use crate::program::expr::{Syntax, Term};
use crate::util::error::{Error, Result};
use crate::util::naming;

/// Derived columns that are written out in a statistic can double its size with each one.
const MOST_NODES: usize = 1024;
/// The classes that LAS gives to low noise and to high noise.
const NOISE_CLASSES: [f64; 2] = [7.0, 18.0];

impl Program {
    /// The input for a column that is built in. `None` if there is none of this name.
    pub(super) fn built_in_input(&mut self, name: &str) -> Result<Option<usize>> {
        if let Some(zones) = self.zones().filter(|_| name == ZONE).cloned() {
            return self.zone_input(&zones).map(Some);
        }
        let plain = naming::plain(name);
        let origin = match plain.as_str() {
            "index" => return Ok(Some(self.unnamed_input("index", Origin::Expression(Term::Leaf(Field::Index))))),
            "noise" => return self.noise_input(),
            "cellindex" => Origin::CellIndex,
            _ => match plain.strip_prefix("centre").and_then(|along| self.axis_called(along)) {
                Some(axis) => Origin::Centre(axis),
                None => return Ok(None),
            },
        };
        if self.zones().is_some() {
            return Err(not_for_zones(&format!("`{name}`")));
        }
        if self.axes.is_empty() {
            return Err(Error::usage(format!("`{name}` is a column of the job's grid, and there is no grid here"))
                .because("a map and segments have no cells, and an axis cannot be made from the cells")
                .help("compute it from the coordinates: with cells of size 1, floor(x) counts them and floor(x) + 0.5 is the centre"));
        }
        if matches!(origin, Origin::Centre(axis) if axis >= self.axes.len()) {
            let axes = Vec::from_iter(self.axis_columns().into_iter().map(|column| column.name())).join(", ");
            return Err(Error::usage(format!("`{name}` is along an axis that the grid lacks"))
                .because(format!("the axes are {axes}")));
        }
        Ok(Some(self.unnamed_input(name, origin)))
    }

    /// The axis that is binned on the column of this plain name. Failing that, `x`, `y` and `z` are the first three.
    fn axis_called(&self, plain: &str) -> Option<usize> {
        let by_column = self.axis_columns().iter().position(|column| naming::plain(column.name()) == plain);
        by_column.or_else(|| ["x", "y", "z"].iter().position(|name| *name == plain))
    }

    /// `None` unless the source has classes.
    fn noise_input(&mut self) -> Result<Option<usize>> {
        let Some(place) = self.schema.find_stored("classification") else { return Ok(None) };
        let class = Term::Leaf(Field::Value(self.input_at(place)?));
        let mut noise =
            Term::apply("||", NOISE_CLASSES.map(|own| Term::apply("==", [class.clone(), Term::Number(own)])));
        if let Some(place) = self.schema.find_stored("withheld") {
            noise = Term::apply("||", [noise, Term::Leaf(Field::Value(self.input_at(place)?))]);
        }
        Ok(Some(self.unnamed_input("noise", Origin::Expression(noise))))
    }

    /// Makes a filter that reads a point's cell pass the points that have none, so that they count as outside.
    pub(super) fn passing_points_outside(&mut self, mut filter: Term<Field>) -> Term<Field> {
        if self.inputs.iter().any(|input| matches!(input.origin, Origin::Centre(_) | Origin::CellIndex)) {
            for axis in 0..self.axes.len() {
                let centre = Term::Leaf(Field::Value(self.unnamed_input("a centre", Origin::Centre(axis))));
                filter = Term::apply("||", [Term::apply("isnan", [centre]), filter]);
            }
        }
        filter
    }

    /// Whether a value depends on where the grid begins and ends, and not just on where its edges lie.
    pub(crate) fn reads_cell_index(&self) -> bool {
        self.inputs.iter().any(|input| input.origin == Origin::CellIndex)
    }

    /// Resolves an expression inside an aggregate.
    ///
    /// A radius counts a point in several cells, and the centres and `cell_index` are then those of each cell in turn.
    pub(crate) fn bind_folded(&mut self, syntax: &Syntax) -> Result<Term<Field>> {
        let term = self.bind(syntax)?;
        if self.radius.is_none() {
            return Ok(term);
        }
        let mut in_each_cell = Vec::new();
        for input in &self.inputs {
            in_each_cell.push(InEachCell::of(&input.origin, &in_each_cell));
        }
        match InEachCell::of_term(&term, &in_each_cell) {
            InEachCell::Same => Ok(term),
            InEachCell::Computed(term) => Ok(term),
            InEachCell::Unavailable => Err(Error::usage(format!("cannot compute `{syntax}` with a radius"))
                .because("it differs in each cell that a point is counted in, and is too long or has `bin` or a lookup")
                .help("write a kernel, in which `cell.centre(axis)` is the centre of each of those cells")),
        }
    }
}

/// What a value is in each of the cells that a radius counts a point in.
#[derive(Clone)]
enum InEachCell {
    Same,
    Computed(Term<Field>),
    /// It differs between the cells, but can be computed only once for a point.
    Unavailable,
}

impl InEachCell {
    /// `earlier` has the answer for each input before this one.
    fn of(origin: &Origin, earlier: &[Self]) -> Self {
        let operands = match origin {
            Origin::Centre(axis) => return Self::Computed(Term::Leaf(Field::Centre(*axis))),
            Origin::CellIndex => return Self::Computed(Term::Leaf(Field::CellIndex)),
            Origin::Expression(term) => return Self::of_term(term, earlier),
            Origin::Stored(_) => Vec::new(),
            Origin::Binned { value, .. } => value.leaves().into_iter().copied().collect(),
            Origin::Located { number, .. } => vec![*number],
            Origin::Interpolated { x, y, .. } | Origin::InterpolatedInTiles { x, y, .. } => {
                vec![Field::Value(*x), Field::Value(*y)]
            }
            Origin::InPolygon(search) | Origin::FirstZone(search) => {
                vec![Field::Value(search.x), Field::Value(search.y)]
            }
            Origin::LookedUp { places, .. } => places.iter().copied().map(Field::Value).collect(),
        };
        let is_same = |field: &Field| matches!(Self::of_field(field, earlier), Self::Same);
        if operands.iter().all(is_same) { Self::Same } else { Self::Unavailable }
    }

    fn of_field<'a>(field: &Field, inputs: &'a [Self]) -> &'a Self {
        if let Field::Value(input) = field { &inputs[*input] } else { &Self::Same }
    }

    fn of_term(term: &Term<Field>, inputs: &[Self]) -> Self {
        let mut added_nodes = 0;
        for field in term.leaves() {
            match Self::of_field(field, inputs) {
                Self::Same => {}
                Self::Computed(own) => added_nodes += own.size(),
                Self::Unavailable => return Self::Unavailable,
            }
        }
        if added_nodes == 0 {
            return Self::Same;
        }
        if term.size() + added_nodes > MOST_NODES {
            return Self::Unavailable;
        }
        Self::Computed(term.substitute(&mut |field| match Self::of_field(field, inputs) {
            Self::Computed(own) => own.clone(),
            _ => Term::Leaf(*field),
        }))
    }
}
