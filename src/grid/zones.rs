//! A grid whose cells are zones: one for each polygon, along one axis.

use super::window_planes::Found;
use super::{Grid, State};
use crate::program::expr::{Evaluator, Term};
use crate::program::statistics::{Cells, Reading};
use crate::source::polygons::Polygons;

impl State {
    pub(crate) fn zones(&self) -> Option<&Polygons> {
        self.statistics.recipe.zones.as_ref()
    }

    /// Writes a term's values for the zones from `first` on. Each has an area of its own, so they are read one by one.
    pub(super) fn read_zones(
        &self,
        zones: &Polygons,
        term: &Term<Reading>,
        first: isize,
        out: &mut [f64],
        evaluator: &mut Evaluator,
    ) {
        for (run, window_planes, found) in self.runs([first, 0, 0], out.len()) {
            let Found::All(states) = found else { unreachable!("every zone is stored") };
            for (at, state) in run.zip(states) {
                let measure = zones.shapes.area(first as usize + at);
                let zone = Cells { planes: &window_planes.planes, range: state..state + 1, measure };
                evaluator.run(term, &zone, &mut out[at..=at]);
            }
        }
        self.have_read(out.len());
    }
}

impl Grid {
    /// For a grid of zones, a JSON list with the name and the values of each attribute, as a file would have them.
    #[doc(hidden)]
    pub fn attributes_as_json(&self) -> Option<String> {
        let layer = &self.state.zones()?.layer;
        let values = layer.attributes.iter().map(|attribute| &attribute.values);
        serde_json::to_string(&Vec::from_iter(layer.names_beside(&self.names()).into_iter().zip(values))).ok()
    }
}
