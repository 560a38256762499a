//! Vector columns. To a source, the vector `f` is just the columns `f_0`, `f_1` and so on.
//!
//! A long vector whose elements are alike is *packed*. Its elements are read one after another, so that they are evenly
//! spaced in memory, and a launch has one address and that spacing for them all. It then counts as one column.

use super::{Input, Origin, Program};
use crate::util::error::Result;

/// Shorter vectors are better loaded into registers.
const SHORTEST_PACKED: usize = 5;

impl Program {
    /// The inputs for the columns with these names, which are the elements of a vector or else one column.
    pub(crate) fn vector(&mut self, elements: &[String]) -> Result<Vec<usize>> {
        match self.pack(elements) {
            Some(inputs) => Ok(inputs),
            None => elements.iter().map(|name| self.input(name)).collect(),
        }
    }

    /// Packs the columns with these names, if they are all there and alike. The program reads them from then on.
    pub(crate) fn pack(&mut self, elements: &[String]) -> Option<Vec<usize>> {
        if elements.len() < SHORTEST_PACKED {
            return None;
        }
        let places = elements.iter().map(|name| self.schema.find(name, None).ok()).collect::<Option<Vec<_>>>()?;
        let stored = self.schema.stored();
        let dtype = stored.get(places[0])?.dtype();
        let is_alike = |&place: &usize| stored.get(place).is_some_and(|own| own.dtype() == dtype && !own.is_scaled());
        if !places.iter().all(is_alike) {
            return None;
        }
        let inputs = Vec::from_iter(places.into_iter().map(|place| self.element_input(place)));
        if !self.packed.contains(&inputs) {
            self.packed.push(inputs.clone());
        }
        Some(inputs)
    }

    /// The inputs of the packed vector that has the column of this name, and the column's place among them.
    pub(crate) fn packed_element(&self, name: &str) -> Option<(&[usize], usize)> {
        let place = Some(self.schema.find(name, None).ok()?);
        let element_of = |inputs: &[usize]| inputs.iter().position(|&input| self.inputs[input].place == place);
        self.packed.iter().find_map(|inputs| Some((&inputs[..], element_of(inputs)?)))
    }

    fn element_input(&mut self, place: usize) -> usize {
        self.inputs.iter().position(|input| input.place == Some(place)).unwrap_or_else(|| {
            let column = self.schema.columns()[place].clone();
            self.inputs.push(Input { column, origin: Origin::Stored(place), place: Some(place), is_named: false });
            self.inputs.len() - 1
        })
    }

    /// Some inputs in the groups that a launch has an address for: each alone, and then each packed vector among them.
    pub(super) fn grouped(&self, inputs: impl Iterator<Item = usize>) -> Vec<Vec<usize>> {
        let mut is_alone = vec![false; self.inputs.len()];
        inputs.for_each(|input| is_alone[input] = true);
        let mut vectors = Vec::new();
        for elements in &self.packed {
            if elements.iter().all(|&input| is_alone[input]) {
                elements.iter().for_each(|&input| is_alone[input] = false);
                vectors.push(elements.clone());
            }
        }
        let alone = (0..is_alone.len()).filter(|&input| is_alone[input]);
        alone.map(|input| vec![input]).chain(vectors).collect()
    }
}
