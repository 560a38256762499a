//! A state's windows, which may stay on a GPU until the host first reads them.

use std::any::Any;
use std::ops::{Deref, Range};
use std::sync::OnceLock;

use super::{State, WindowPlanes};
use crate::program::kernel::Op;
use crate::util::error::Result;
use crate::util::host::HostBuffer;

/// The planes of a whole grid, on a GPU.
pub(crate) trait DevicePlanes: Any + Send + Sync {
    fn ops(&self) -> Vec<Op>;

    fn download(&self) -> Result<WindowPlanes>;

    /// Computes the bands of the state that has these planes, and downloads each of `runs` of them as one array.
    fn download_bands(&self, state: &State, runs: &[Range<usize>]) -> Result<Vec<HostBuffer>>;
}

pub(super) struct StoredWindows {
    on_host: OnceLock<Vec<WindowPlanes>>,
    pub on_device: Option<Box<dyn DevicePlanes>>,
}

impl StoredWindows {
    pub(super) fn on_host(windows: Vec<WindowPlanes>) -> Self {
        Self { on_host: windows.into(), on_device: None }
    }

    pub(super) fn on_device(planes: Box<dyn DevicePlanes>) -> Self {
        Self { on_host: OnceLock::new(), on_device: Some(planes) }
    }

    /// The windows, which are downloaded if this is the first read.
    pub(super) fn fetch(&self) -> Result<&[WindowPlanes]> {
        if let (None, Some(planes)) = (self.on_host.get(), &self.on_device) {
            let window = planes.download()?;
            return Ok(self.on_host.get_or_init(|| vec![window]));
        }
        Ok(self.on_host.get().expect("the windows are in one place or the other"))
    }

    /// Only for windows that were made on the host.
    pub(super) fn into_vec(self) -> Vec<WindowPlanes> {
        self.on_host.into_inner().expect("a job that takes its windows back keeps none on a GPU")
    }
}

/// Reading cells cannot fail. So whatever begins to read a user's grid first calls [`State::fetch`].
impl Deref for StoredWindows {
    type Target = [WindowPlanes];

    fn deref(&self) -> &[WindowPlanes] {
        self.fetch().expect("the planes were fetched before they were read")
    }
}
