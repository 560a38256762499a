//! Every column that a program could use, and which of them a name means.
//!
//! The source's columns come first. The derived ones follow: the ground's `height`, the lookups' bands, and then the
//! user's expressions. A derived column replaces any earlier column of its name. An expression sees only the columns
//! before it. The ground and a lookup see every column that is not made from them, so their order makes no difference.

use std::sync::Arc;

use super::{LookupGrid, Table};
use crate::program::expr::{Named, parse_expression};
use crate::source::crs::Crs;
use crate::source::points::{Column, Dtype, find_column};
use crate::source::polygons::Polygons;
use crate::source::raster::{Raster, expect_crs};
use crate::util::error::{Error, Result};
use crate::util::naming;

/// Each may use the one before, and they are bound by recursion.
const MOST_EXPRESSIONS: usize = 256;

/// What a user has added to the points' own columns.
#[derive(Clone, Debug, Default)]
pub(crate) struct Derivations {
    pub ground: Option<Arc<Raster>>,
    pub lookups: Vec<Arc<LookupGrid>>,
    pub expressions: Vec<Named>,
    pub tables: Vec<(String, Table)>,
    /// The name and the system of the raster that the job's cells were taken from, which the points must share.
    pub cells_from: Option<(String, Option<Crs>)>,
    pub clip: Option<Polygons>,
    pub zones: Option<Polygons>,
}

impl Derivations {
    pub(crate) fn derive(&mut self, name: &str, expression: &str) -> Result<()> {
        if name.is_empty() || name.contains(char::is_control) {
            return Err(Error::usage("a derived column needs a name").help("write --derive NAME=EXPR"));
        }
        if self.expressions.len() == MOST_EXPRESSIONS {
            return Err(Error::usage(format!("a job can derive up to {MOST_EXPRESSIONS} columns")));
        }
        let syntax = parse_expression(expression).map_err(|error| error.under(format!("cannot derive `{name}`")))?;
        self.expressions.push(Named { name: name.into(), syntax });
        Ok(())
    }

    /// Replaces any earlier table of this name.
    pub(crate) fn set_table(&mut self, name: &str, table: Table) {
        self.tables.retain(|(other, _)| other != name);
        self.tables.push((name.into(), table));
    }

    pub(super) fn table(&self, name: &str) -> Option<&Table> {
        self.tables.iter().find(|(other, _)| other == name).map(|(_, table)| table)
    }

    pub(crate) fn polygons(&self) -> impl Iterator<Item = &Polygons> {
        self.clip.iter().chain(&self.zones)
    }

    /// Fails if any raster or polygons are in another coordinate reference system than the points.
    pub(super) fn expect_crs(&self, of_points: Option<&Crs>) -> Result<()> {
        self.polygons().try_for_each(|polygons| polygons.expect_crs(of_points))?;
        if let Some((name, crs)) = &self.cells_from {
            expect_crs(name, "the model for the cells", crs.as_ref(), of_points)?;
        }
        if let Some(ground) = &self.ground {
            expect_crs(&ground.name, ground.role, ground.crs.as_ref(), of_points)?;
        }
        let check = |grid: &Arc<LookupGrid>| expect_crs(&grid.name, super::lookup::ROLE, grid.crs.as_ref(), of_points);
        self.lookups.iter().try_for_each(check)
    }
}

/// What a derived column is. The numbers are places in the lists of [`Derivations`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Definition {
    Height,
    Band { lookup: usize, band: usize },
    Expression(usize),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Schema {
    /// A stored column that has been replaced is called `stored_NAME` here.
    columns: Vec<Column>,
    pub(crate) derivations: Arc<Derivations>,
    derived: Vec<Derived>,
    replaced: Vec<Replaced>,
}

#[derive(Clone, Debug)]
struct Derived {
    definition: Definition,
    /// The places of the derived columns that its definition can name, ascending.
    sees: Arc<[usize]>,
}

/// A stored column whose name has been given to derived ones.
#[derive(Clone, Debug)]
struct Replaced {
    place: usize,
    original: Column,
    by: Vec<usize>,
}

impl Schema {
    pub(crate) fn new(mut columns: Vec<Column>, derivations: &Derivations) -> Self {
        let stored = columns.len();
        let mut derived = Vec::new();
        let mut add = |name: &str, definition| {
            let earlier = if let Definition::Expression(_) = definition { stored..columns.len() } else { 0..0 };
            derived.push(Derived { definition, sees: earlier.collect() });
            columns.push(Column::new(name, Dtype::F64));
        };
        if derivations.ground.is_some() {
            add("height", Definition::Height);
        }
        for (lookup, grid) in derivations.lookups.iter().enumerate() {
            for (band, own) in grid.bands.iter().enumerate() {
                add(&own.name, Definition::Band { lookup, band });
            }
        }
        for (number, expression) in derivations.expressions.iter().enumerate() {
            add(&expression.name, Definition::Expression(number));
        }
        let mut schema = Self { columns, derivations: Arc::new(derivations.clone()), derived, replaced: Vec::new() };
        schema.rename_replaced_columns();
        schema.show_columns_to_rasters();
        schema
    }

    fn rename_replaced_columns(&mut self) {
        for place in 0..self.stored().len() {
            let own = self.columns[place].name();
            let replaces = |&other: &usize| match self.definition(other) {
                Some(Definition::Height) => naming::plain(own) == "height",
                _ => own == self.columns[other].name(),
            };
            let by = Vec::from_iter(self.derived_places().filter(replaces));
            if let Some(&first) = by.first() {
                let original = self.columns[place].clone();
                self.columns[place] = original.clone().renamed(&format!("stored_{}", self.columns[first].name()));
                self.replaced.push(Replaced { place, original, by });
            }
        }
    }

    /// Lets the ground, and then each lookup, see the derived columns that are not made from it.
    fn show_columns_to_rasters(&mut self) {
        let stored = self.stored().len();
        let rasters = std::iter::once(None).chain((0..self.derivations.lookups.len()).map(Some));
        for lookup in rasters {
            let is_own = |&place: &usize| match self.definition(place) {
                Some(Definition::Height) => lookup.is_none(),
                Some(Definition::Band { lookup: other, .. }) => lookup == Some(other),
                _ => false,
            };
            let own = Vec::from_iter(self.derived_places().filter(is_own));
            if own.is_empty() {
                continue;
            }
            let dependent = self.made_from(own.clone());
            let sees: Arc<[usize]> = self.derived_places().filter(|place| !dependent.contains(place)).collect();
            for place in own {
                self.derived[place - stored].sees = sees.clone();
            }
        }
    }

    /// These columns, and all that are made from them at any remove.
    fn made_from(&self, mut places: Vec<usize>) -> Vec<usize> {
        let operands = Vec::from_iter(self.derived_places().map(|place| (place, self.operands(place))));
        while let Some((next, _)) = operands
            .iter()
            .find(|(place, operands)| !places.contains(place) && operands.iter().any(|used| places.contains(used)))
        {
            places.push(*next);
        }
        places
    }

    /// The places of the columns that a derived column's definition names.
    pub(super) fn operands(&self, place: usize) -> Vec<usize> {
        let names = match self.definition(place) {
            None => Vec::new(),
            Some(Definition::Height) => vec!["z", "x", "y"],
            Some(Definition::Band { lookup, .. }) => {
                self.derivations.lookups[lookup].geometry.axes().iter().map(|axis| axis.name()).collect()
            }
            Some(Definition::Expression(number)) => self.derivations.expressions[number].syntax.names(),
        };
        names.into_iter().filter_map(|name| self.find(name, Some(place)).ok()).collect()
    }

    /// The place of the column called `name`. `within` is the derived column whose definition has the name, if any.
    pub(crate) fn find(&self, name: &str, within: Option<usize>) -> Result<usize> {
        let stored = self.stored().len();
        if self.derived.is_empty() {
            return find_column(&self.columns, name);
        }
        let seen =
            within.map_or_else(|| self.derived_places().collect(), |own| self.derived[own - stored].sees.clone());
        let mut places = Vec::from_iter((0..stored).chain(seen.iter().rev().copied()));
        let mut columns = Vec::from_iter(places.iter().map(|&place| self.columns[place].clone()));
        for replaced in self.replaced.iter().filter(|replaced| !replaced.by.iter().any(|by| seen.contains(by))) {
            places.push(replaced.place);
            columns.push(replaced.original.clone());
        }
        find_column(&columns, name).map(|at| places[at])
    }

    /// The place of a column of the source, by the name that the source gives it.
    pub(crate) fn find_stored(&self, name: &str) -> Option<usize> {
        let mut columns = self.stored().to_vec();
        for replaced in &self.replaced {
            columns[replaced.place] = replaced.original.clone();
        }
        find_column(&columns, name).ok()
    }

    /// The length of the vector `name`: how many of the columns `name_0`, `name_1` and so on there are. `None` if there
    /// are none, or if `name` is itself a column.
    pub(crate) fn vector_length(&self, name: &str) -> Option<usize> {
        let has = |name: &str| self.find(name, None).is_ok();
        if has(name) {
            return None;
        }
        (0..).find(|element| !has(&format!("{name}_{element}"))).filter(|&length| length > 0)
    }

    pub(crate) fn columns(&self) -> &[Column] {
        &self.columns
    }

    pub(crate) fn stored(&self) -> &[Column] {
        &self.columns[..self.columns.len() - self.derived.len()]
    }

    /// The places of the columns that a user gets without naming them: the stored ones, and the ground's `height`.
    pub(crate) fn listed_places(&self) -> std::ops::Range<usize> {
        0..self.stored().len() + usize::from(self.derivations.ground.is_some())
    }

    pub(super) fn derived_places(&self) -> std::ops::Range<usize> {
        self.stored().len()..self.columns.len()
    }

    /// `None` for a stored column.
    pub(super) fn definition(&self, place: usize) -> Option<Definition> {
        Some(self.derived[place.checked_sub(self.stored().len())?].definition)
    }

    /// The name of the stored column that this derived one has replaced, if there is one.
    pub(super) fn replaced_by(&self, place: usize) -> Option<&str> {
        let replaced = self.replaced.iter().find(|replaced| replaced.by.contains(&place))?;
        Some(self.columns[replaced.place].name())
    }
}
