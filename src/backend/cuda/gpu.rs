//! An open GPU, with the buffers and kernels that it keeps from job to job.

use std::sync::Arc;

use super::driver::Driver;
use super::module::KERNEL;
use super::nvrtc::Nvrtc;
use super::{Context, Module};
use crate::pipeline::{Ring, Segment};
use crate::plan::{MemoryBudget, Place, RingShape};
use crate::source::points::{Decode, Layout};
use crate::util::cache::LoadedKernels;
use crate::util::error::{ErrorKind, Result};
use crate::util::host;

/// Left free for the driver, which rounds allocations up and loads kernels lazily.
const MARGIN: u64 = 32 << 20;

pub(crate) struct Gpu {
    pub context: Context,
    nvrtc: &'static Nvrtc,
    /// For points, and for a map's results.
    rings: [Option<Ring<Context>>; 2],
    kernels: LoadedKernels<Module>,
    /// How much of the card was in use once the context was open.
    pub taken_at_start: u64,
}

impl Gpu {
    /// `alive` is a context of this GPU that is still open, if there is one.
    pub(crate) fn open(ordinal: usize, alive: Option<Context>) -> Result<Self> {
        let driver = Driver::start()?;
        let card = driver.card(ordinal)?;
        let architecture = card.architecture;
        let (context, nvrtc) = host::join(
            || alive.map_or_else(|| Context::open(card), Ok),
            || Nvrtc::find(driver.version.0, architecture),
        )?;
        let nvrtc = nvrtc?;
        let context = context?;
        let (free, total) = context.memory()?;
        Ok(Self {
            context,
            nvrtc,
            rings: [None, None],
            kernels: LoadedKernels::default(),
            taken_at_start: total - free,
        })
    }

    pub(crate) fn name(&self) -> String {
        format!("cuda:{}", self.context.card().ordinal)
    }

    pub(crate) fn describe(&self) -> &str {
        &self.context.card().name
    }

    pub(crate) fn processors(&self) -> usize {
        self.context.card().processors
    }

    pub(crate) fn is_integrated(&self) -> bool {
        self.context.card().is_integrated
    }

    /// What the next job may take. The rings count as free, since that job reuses or replaces them.
    pub(crate) fn room(&self, limit: Option<u64>) -> Result<MemoryBudget> {
        let rings = self.ring_bytes();
        let counted =
            self.context.held().into_iter().filter(|row| row.place == Place::Device && !row.name.starts_with(KERNEL));
        let others = counted.map(|row| row.bytes).sum::<u64>() - rings;
        // The driver of an integrated GPU counts the page cache as taken, though the kernel gives it up on demand.
        let unused = if self.is_integrated() { host::available_memory() } else { self.context.memory()?.0 };
        let free = (unused + rings).saturating_sub(MARGIN);
        Ok(MemoryBudget { place: Place::Device, free, limit: limit.map(|limit| limit.saturating_sub(others)) })
    }

    fn ring_bytes(&self) -> u64 {
        self.rings.iter().flatten().map(|ring| (ring.shape.stages * ring.shape.stage_bytes) as u64).sum()
    }

    pub(crate) fn ring(&mut self, shape: RingShape) -> Result<&mut Ring<Context>> {
        Ok(self.rings(shape, None)?.0)
    }

    pub(super) fn rings(
        &mut self,
        points: RingShape,
        results: Option<RingShape>,
    ) -> Result<(&mut Ring<Context>, Option<&mut Ring<Context>>)> {
        // Old ones go first, so that they never count against the limit together with the new.
        let kept = [(0, Some(points)), (1, results)]
            .map(|(at, shape)| self.rings[at].take().filter(|ring| Some(ring.shape) == shape));
        let [kept_points, kept_results] = kept;
        let [for_points, for_results] = &mut self.rings;
        let ring = |kept: Option<_>, shape| kept.map_or_else(|| Ring::new(&self.context, shape), Ok);
        *for_results = results.map(|shape| ring(kept_results, shape)).transpose()?;
        Ok((for_points.insert(ring(kept_points, points)?), for_results.as_mut()))
    }

    /// Leaves staging buffers to the leases that are still alive, so that no later job writes to them.
    pub(crate) fn give_up_leased(&mut self) {
        self.rings[0].take_if(|ring| Arc::strong_count(&ring.staging) > 1);
    }

    /// Frees the rings, unless the limit has room for them beside this many more bytes.
    pub(crate) fn make_way(&mut self, room: MemoryBudget, bytes: u64) {
        if self.ring_bytes() + bytes > room.bytes() {
            self.rings = [None, None];
        }
    }

    /// Gets a kernel, and does `meanwhile` while it compiles. `name` follows the word "kernel" in messages.
    pub(crate) fn compile_during<T>(
        &mut self,
        name: &str,
        source: &str,
        entries: &[&str],
        meanwhile: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(Arc<Module>, T)> {
        let key = format!("{entries:?}{source}");
        if let Some(module) = self.kernels.get(&key) {
            return Ok((module, meanwhile(self)?));
        }
        let nvrtc = self.nvrtc;
        let architecture = self.context.card().architecture;
        let (made, image) = host::join(|| meanwhile(self), || nvrtc.build(source, entries, architecture))?;
        let image = image.map_err(|error| {
            if error.kind() == ErrorKind::Kernel {
                error.under(format!("the kernel {name} does not compile"))
            } else {
                error
            }
        })?;
        Ok((self.kernels.keep(&key, Module::load(&self.context, name, &image)?), made?))
    }
}

impl Segment<'_, Context> {
    /// The address and the arithmetic of each column.
    pub(crate) fn columns<'s>(&'s self, layout: &'s Layout) -> impl DoubleEndedIterator<Item = (u64, Decode)> + 's {
        let columns = layout.dtypes.iter().zip(&self.offsets).zip(&self.decodes);
        columns.map(|((dtype, &at), &decode)| (self.memory.address(at, self.points * dtype.size()), decode))
    }
}
