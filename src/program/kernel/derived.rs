//! Adds derived columns to a program: the user's expressions, lookups and ground.

use std::sync::Arc;

use super::schema::Definition;
use super::{Field, LookupGrid, Origin, PassCounters, Program};
use crate::geometry::{AxisBinner, AxisRange};
use crate::program::expr::Term;
use crate::source::crs::Crs;
use crate::source::raster::Values;
use crate::util::error::{Error, Result};

impl Program {
    /// Adds what the derived column at `place` is made from, and returns how it is made.
    pub(super) fn bind_definition(&mut self, place: usize, definition: Definition) -> Result<Origin> {
        let derivations = self.schema.derivations.clone();
        match definition {
            Definition::Expression(number) => {
                // Binding these first keeps the recursion shallow.
                for operand in self.schema.operands(place) {
                    self.input_at(operand)?;
                }
                let expression = &derivations.expressions[number];
                let term = self.bind_within(&expression.syntax, Some(place));
                term.map(Origin::Expression)
                    .map_err(|error| error.under(format!("cannot derive `{}`", expression.name)))
            }
            Definition::Height => {
                self.expect_unambiguous(place)?;
                let z = self.input_within("z", Some(place))?;
                let x = self.input_within("x", Some(place))?;
                let y = self.input_within("y", Some(place))?;
                let raster = self.rasters.len();
                self.rasters.extend(derivations.ground.clone());
                let ground = self.unnamed_input("the ground", Origin::Interpolated { raster, x, y });
                Ok(Origin::Expression(Term::apply("-", [z, ground].map(|input| Term::Leaf(Field::Value(input))))))
            }
            Definition::Band { lookup, band } => {
                self.expect_unambiguous(place)?;
                let grid = &derivations.lookups[lookup];
                let raster = Arc::new(grid.raster(band)?);
                if let Values::Tiled(_) = *raster.values {
                    let x = self.input_within("x", Some(place))?;
                    let y = self.input_within("y", Some(place))?;
                    self.rasters.push(raster);
                    return Ok(Origin::InterpolatedInTiles { raster: self.rasters.len() - 1, x, y });
                }
                let places = self.places_in_lookup(lookup, place);
                let places =
                    places.map_err(|error| error.under(format!("cannot look the points up in {}", grid.name)))?;
                self.rasters.push(raster);
                Ok(Origin::LookedUp { raster: self.rasters.len() - 1, places })
            }
        }
    }

    /// For each axis of a lookup, the input that has a point's place along it. The lookup's bands share them.
    fn places_in_lookup(&mut self, lookup: usize, band_place: usize) -> Result<Vec<usize>> {
        let of_same_lookup = self.inputs.iter().find_map(|input| {
            match (input.place.and_then(|place| self.schema.definition(place)), &input.origin) {
                (Some(Definition::Band { lookup: other, .. }), Origin::LookedUp { places, .. }) if other == lookup => {
                    Some(places.clone())
                }
                _ => None,
            }
        });
        if let Some(places) = of_same_lookup {
            return Ok(places);
        }
        let grid = self.schema.derivations.lookups[lookup].clone();
        let mut places = Vec::new();
        for (axis, is_reversed) in grid.geometry.axes().iter().zip(grid.is_reversed) {
            let input = self.input_within(axis.name(), Some(band_place))?;
            let all = AxisRange { cells: 0..axis.cells(), margin: 0, spread: 0, centres: false, whole: None };
            self.tables.push(AxisBinner::new(axis, self.column(input), &all)?.edges.thresholds.into());
            let origin = Origin::Located { table: self.tables.len() - 1, number: self.domain(input), is_reversed };
            places.push(self.unnamed_input("a place in a lookup", origin));
        }
        Ok(places)
    }

    /// Fails if the ground or a band of a lookup gives a column of the same name as this one does.
    fn expect_unambiguous(&self, place: usize) -> Result<()> {
        let schema = &self.schema;
        let name = schema.columns()[place].name();
        let source = |other: usize| match schema.definition(other)? {
            _ if schema.columns()[other].name() != name => None,
            Definition::Height => Some("the ground".to_owned()),
            Definition::Band { lookup, band } => {
                Some(format!("band {} of {}", band + 1, schema.derivations.lookups[lookup].name))
            }
            Definition::Expression(_) => None,
        };
        match &Vec::from_iter(schema.derived_places().filter_map(source))[..] {
            [first, second, ..] => Err(Error::usage(format!("two columns are named `{name}`"))
                .because(format!("one is from {first}, and one from {second}"))
                .help("give the bands names of their own; in a GeoTIFF, a band's name is its description")),
            _ => Ok(()),
        }
    }

    /// Fails if any of the user's expressions makes no sense, whether or not the job goes on to use it.
    pub(crate) fn expect_sound_derivations(&self) -> Result<()> {
        self.expression_places().try_for_each(|place| self.clone().input_at(place).map(drop))
    }

    /// The places of the stored columns that the source must have: those that are read, and then those that only an
    /// unused derivation names.
    pub(crate) fn required_places(&self) -> Result<Vec<usize>> {
        let mut all = self.clone();
        for place in self.expression_places() {
            all.input_at(place)?;
        }
        Ok(all.stored_places())
    }

    fn expression_places(&self) -> impl Iterator<Item = usize> {
        let is_expression = |&place: &usize| matches!(self.schema.definition(place), Some(Definition::Expression(_)));
        self.schema.derived_places().filter(is_expression)
    }

    /// Each band of a lookup that the program uses: its column's name, its lookup, and its number there.
    pub(crate) fn lookup_bands(&self) -> Vec<(&str, &Arc<LookupGrid>, usize)> {
        let mut bands = Vec::new();
        for input in &self.inputs {
            if let Some(Definition::Band { lookup, band }) = input.place.and_then(|place| self.schema.definition(place))
            {
                bands.push((input.column.name(), &self.schema.derivations.lookups[lookup], band));
            }
        }
        bands
    }

    /// How many points were off the ground. `None` if the program does not look it up.
    pub(crate) fn off_raster(&self, counters: &PassCounters) -> Option<u64> {
        let has_ground = self.inputs.iter().any(|input| matches!(input.origin, Origin::Interpolated { .. }));
        has_ground.then_some(counters.off_raster)
    }

    /// Fails if the ground or a lookup is in another coordinate reference system than the points.
    pub(crate) fn expect_crs(&self, of_points: Option<&Crs>) -> Result<()> {
        self.schema.derivations.expect_crs(of_points)
    }

    /// What a user should know of the derived columns and the tables, in sentences.
    pub(crate) fn notes(&self) -> Vec<String> {
        let derivations = &self.schema.derivations;
        let used = Vec::from_iter(self.inputs.iter().filter_map(|input| {
            let place = input.place?;
            Some((place, self.schema.definition(place)?))
        }));
        let mut notes = Vec::new();
        if let Some(ground) = &derivations.ground {
            if !used.iter().any(|(_, definition)| *definition == Definition::Height) {
                notes.push(format!("{} changes nothing, since the job does not use `height`", ground.name));
            } else if let Some(band) = &ground.chosen {
                notes.push(format!("{} is {band} of {}", ground.role, ground.name));
            }
        }
        for (number, grid) in derivations.lookups.iter().enumerate() {
            let is_its_band = |(_, definition): &&(usize, Definition)| matches!(definition, Definition::Band { lookup, .. } if *lookup == number);
            let bands = Vec::from_iter(used.iter().filter(is_its_band));
            if bands.is_empty() {
                notes.push(format!("{} changes nothing, since the job uses none of its bands", grid.name));
            }
            for &(place, _) in bands {
                if let Some(stored) = self.schema.replaced_by(place) {
                    let name = self.schema.columns()[place].name();
                    notes.push(format!("`{name}` is a band of {}, and the points' own is `{stored}`", grid.name));
                }
            }
        }
        notes.extend(self.notes_on_remote_rasters());
        for (name, _) in &derivations.tables {
            if !self.table_names.iter().any(|(other, _)| other == name) {
                notes.push(format!("the table `{name}` changes nothing, since the job does not use it"));
            }
        }
        notes
    }
}
