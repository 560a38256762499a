//! The CUDA back end. The driver and the compiler are found at run time, so it builds with no toolkit.

mod context;
mod devices;
mod driver;
mod fold;
mod locate;
mod memory;
mod module;
mod nvrtc;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use context::Context;
pub use devices::{DeviceInfo, devices};
use driver::Driver;
use module::Module;
use nvrtc::Nvrtc;

use crate::error::Result;
use crate::host;
use crate::pipeline::Ring;
use crate::plan::{Allocation, Place, RingShape, Room};

/// The most kernels that stay loaded for later jobs.
const KEPT_KERNELS: usize = 16;
/// Left free for the driver, which rounds allocations up and loads kernels lazily.
const MARGIN: u64 = 32 << 20;

/// Whether this machine has a GPU at all, usable or not.
pub(crate) fn is_present() -> bool {
    Driver::start().is_ok()
}

/// An open GPU, with the buffers and kernels that it keeps from job to job.
pub(crate) struct Gpu {
    context: Context,
    nvrtc: &'static Nvrtc,
    ring: Option<Ring<Context>>,
    /// With their sources, the most recently used last.
    kernels: Vec<(String, Arc<Module>)>,
    /// How much of the card was in use once the context was open.
    taken_at_start: u64,
}

impl Gpu {
    pub(crate) fn open(ordinal: usize) -> Result<Self> {
        let driver = Driver::start()?;
        let card = driver.card(ordinal)?;
        let architecture = card.architecture;
        let (context, nvrtc) = host::join(|| Context::open(card), || Nvrtc::find(driver.version.0, architecture))?;
        let (nvrtc, context) = (nvrtc?, context?);
        let (free, total) = context.memory()?;
        Ok(Self { context, nvrtc, ring: None, kernels: Vec::new(), taken_at_start: total - free })
    }

    pub(crate) fn name(&self) -> String {
        format!("cuda:{}", self.context.card().ordinal)
    }

    pub(crate) fn taken_at_start(&self) -> u64 {
        self.taken_at_start
    }

    /// What the next job may take. The ring counts as free, since that job reuses or replaces it.
    pub(crate) fn room(&self, limit: Option<u64>) -> Result<Room> {
        let ring = self.ring.as_ref().map_or(0, |ring| ring.shape.stages * ring.shape.stage_bytes) as u64;
        Ok(Room { place: Place::Device, free: (self.context.memory()?.0 + ring).saturating_sub(MARGIN), limit })
    }

    pub(crate) fn held(&self) -> Vec<Allocation> {
        self.context.held()
    }

    fn ring(&mut self, shape: RingShape) -> Result<&mut Ring<Context>> {
        // The old one goes first, so that the two never count against the limit together.
        let kept = self.ring.take().filter(|ring| ring.shape == shape);
        Ok(self.ring.insert(kept.map_or_else(|| Ring::new(&self.context, shape), Ok)?))
    }

    /// Gets a kernel, and does `meanwhile` while it compiles.
    fn compile_during<T>(
        &mut self,
        purpose: &str,
        source: &str,
        entries: &[&str],
        meanwhile: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(Arc<Module>, T)> {
        let (module, made) = match self.kernels.iter().position(|(kept, _)| kept == source) {
            Some(at) => (self.kernels.remove(at).1, meanwhile(self)),
            None => {
                let (nvrtc, architecture) = (self.nvrtc, self.context.card().architecture);
                let (made, image) = host::join(|| meanwhile(self), || nvrtc.build(source, entries, architecture))?;
                (Arc::new(Module::load(&self.context, purpose, &image?)?), made)
            }
        };
        if self.kernels.len() == KEPT_KERNELS {
            self.kernels.remove(0);
        }
        self.kernels.push((source.to_owned(), module.clone()));
        Ok((module, made?))
    }
}
