//! The rasters of a program that lie behind URLs, and the inputs that say where a point is in each.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Field, Origin, Program};
use crate::source::raster::remote::RemoteBand;
use crate::source::raster::{Raster, Values};

impl Program {
    /// The place of each remote raster among the program's, with its band and the inputs `x` and `y`.
    pub(crate) fn remote_rasters(&self) -> Vec<(usize, &RemoteBand, [usize; 2])> {
        let located = |place: usize| match self.inputs[place].origin {
            Origin::Located { number: Field::Value(input) | Field::Numerator(input), .. } => Some(input),
            _ => None,
        };
        let remote = self.inputs.iter().filter_map(|input| {
            let (raster, coordinates) = match input.origin {
                Origin::Interpolated { raster, x, y } => (raster, [x, y]),
                Origin::LookedUp { raster, ref places } => (raster, [located(places[0])?, located(*places.get(1)?)?]),
                _ => return None,
            };
            Some((raster, self.rasters[raster].values.remote()?, coordinates))
        });
        remote.collect()
    }

    pub(super) fn notes_on_remote_rasters(&self) -> BTreeSet<String> {
        let mut notes = BTreeSet::new();
        for (place, band, _) in self.remote_rasters() {
            notes.extend(band.raster.notes().iter().map(|clause| format!("{} {clause}", self.rasters[place].name)));
        }
        notes
    }

    /// Replaces the band of the remote raster at this place, to give it patches or take them away.
    pub(crate) fn set_remote_band(&mut self, raster: usize, band: RemoteBand) {
        let values = Values::Remote(band).into();
        self.rasters[raster] = Arc::new(Raster { values, ..Raster::clone(&self.rasters[raster]) });
    }

    /// Takes the patches that another program of the same job has fetched.
    pub(crate) fn with_patches_of(mut self, other: &Self) -> Self {
        for raster in 0..self.rasters.len() {
            let own = &self.rasters[raster];
            let Some(own_band) = own.values.remote() else { continue };
            let mut bands =
                other.rasters.iter().filter(|other| other.role == own.role).flat_map(|other| other.values.remote());
            if let Some(band) =
                bands.find(|band| Arc::ptr_eq(&band.raster, &own_band.raster) && band.number == own_band.number)
            {
                self.set_remote_band(raster, band.clone());
            }
        }
        self
    }

    /// A program that only gives these two inputs, with their places in it. `None` if they need a raster or the grid.
    pub(crate) fn giving_only(&self, [x, y]: [usize; 2]) -> Option<(Self, [usize; 2])> {
        let mut program = Self { schema: self.schema.clone(), ..Self::default() };
        let mut bind = |input: usize| program.input_at(self.inputs[input].place?).ok();
        let inputs = [bind(x)?, bind(y)?];
        program.read_some_column().ok()?;
        program.remote_rasters().is_empty().then_some((program, inputs))
    }
}
