//! A band that the caller owns.

use super::Grid;
use crate::error::Result;
use crate::host::Pages;
use crate::naming;

struct Owned(Pages);

impl AsMut<[f64]> for Owned {
    fn as_mut(&mut self) -> &mut [f64] {
        self.0.cast_mut()
    }
}

impl Grid {
    /// A band's values in the order of [`array`](Self::array), in new memory that can be changed and outlives the grid.
    #[doc(hidden)]
    pub fn to_values(&self, name: &str) -> Result<Box<dyn AsMut<[f64]> + Send + Sync>> {
        let band = self.names().iter().position(|other| *other == name);
        Ok(Box::new(Owned(self.finish(band.ok_or_else(|| naming::unknown("band", name, self.names()))?)?)))
    }
}
