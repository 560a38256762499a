//! Copies a band's values into memory that the caller owns.

use super::Grid;
use crate::util::cancel::Cancel;
use crate::util::error::Result;
use crate::util::host::HostBuffer;

pub(super) struct Owned(pub HostBuffer);

impl<T: bytemuck::Pod> AsMut<[T]> for Owned {
    fn as_mut(&mut self) -> &mut [T] {
        self.0.cast_mut()
    }
}

impl Grid {
    /// A band's or a vector's values in the order of [`array`](Self::array), in new memory that can be changed and outlives the grid.
    #[doc(hidden)]
    pub fn to_values(&self, name: &str, cancel: &Cancel) -> Result<Box<dyn AsMut<[f64]> + Send + Sync>> {
        Ok(Box::new(Owned(self.finish(self.bands_named(name)?.bands, cancel)?)))
    }
}
