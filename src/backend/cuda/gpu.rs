//! An open GPU, with the buffers and kernels that it keeps from job to job.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::driver::Driver;
use super::nvrtc::Nvrtc;
use super::{Context, Module};
use crate::pipeline::Ring;
use crate::plan::cost::GpuCapacity;
use crate::plan::{MemoryBudget, Place, RingShape};
use crate::util::cache::LoadedKernels;
use crate::util::error::{ErrorKind, Result};
use crate::util::host;

/// This much is left free for the driver, which rounds allocations up and loads kernels lazily.
const MARGIN: u64 = 32 << 20;

pub(crate) struct Gpu {
    pub context: Context,
    nvrtc: &'static Nvrtc,
    /// The rings that the last sink used, for the next one.
    idle_rings: Mutex<Vec<Ring<Context>>>,
    kernels: Mutex<LoadedKernels<Module>>,
    /// How much of the card was in use once the context was open.
    pub taken_at_start: u64,
}

impl Gpu {
    /// `alive` is a context of this GPU that is still open, if there is one.
    pub(crate) fn open(ordinal: usize, alive: Option<Context>) -> Result<Arc<Self>> {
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
        let taken_at_start = total - free;
        Ok(Arc::new(Self { context, nvrtc, idle_rings: Mutex::default(), kernels: Mutex::default(), taken_at_start }))
    }

    pub(crate) fn model(&self) -> &str {
        &self.context.card().name
    }

    pub(crate) fn processors(&self) -> usize {
        self.context.card().processors
    }

    pub(crate) fn capacity(&self) -> GpuCapacity {
        self.context.card().capacity()
    }

    pub(crate) fn is_integrated(&self) -> bool {
        self.context.card().is_integrated
    }

    /// What the next job may take. The idle rings count as free, since that job reuses or replaces them.
    pub(crate) fn budget(&self, limit: Option<u64>) -> Result<MemoryBudget> {
        let rings = self.idle_ring_bytes();
        let others = self.context.counted_bytes() - rings;
        // The driver of an integrated GPU counts the page cache as taken, though the kernel gives it up on demand.
        let unused = if self.is_integrated() { host::available_memory() } else { self.context.memory()?.0 };
        let free = (unused + rings).saturating_sub(MARGIN);
        Ok(MemoryBudget { place: Place::Device, free, limit: limit.map(|limit| limit.saturating_sub(others)) })
    }

    /// Frees the idle rings, unless the budget has room for them beside this many more bytes.
    pub(crate) fn make_way(&self, budget: MemoryBudget, bytes: u64) {
        if self.idle_ring_bytes() + bytes > budget.bytes() {
            lock(&self.idle_rings).clear();
        }
    }

    fn idle_ring_bytes(&self) -> u64 {
        lock(&self.idle_rings).iter().map(|ring| (ring.shape.stages * ring.shape.stage_bytes) as u64).sum()
    }

    /// Lends rings of these shapes. A sink calls this before it allocates anything else.
    pub(super) fn lend_rings(self: &Arc<Self>, shapes: &[RingShape]) -> Result<Vec<RingLoan>> {
        let mut idle = std::mem::take(&mut *lock(&self.idle_rings));
        let mut reuse = |shape| idle.iter().position(|ring| ring.shape == shape).map(|at| idle.remove(at));
        let reused = Vec::from_iter(shapes.iter().map(|&shape| reuse(shape)));
        // Rings of other shapes go first, so that they never count against the limit together with the new ones.
        drop(idle);
        let lend = |(reused, &shape): (Option<_>, _)| {
            let ring = reused.map_or_else(|| Ring::new(&self.context, shape), Ok)?;
            Ok(RingLoan { ring: Some(ring), gpu: self.clone() })
        };
        reused.into_iter().zip(shapes).map(lend).collect()
    }

    /// Gets a kernel. `name` follows the word "kernel" in messages.
    pub(crate) fn compile(&self, name: &str, source: &str, entries: &[&str]) -> Result<Arc<Module>> {
        Ok(self.compile_during(name, source, entries, || Ok(()))?.0)
    }

    /// Like [`compile`](Self::compile), and does `meanwhile` on this thread while the kernel compiles.
    pub(super) fn compile_during<T>(
        &self,
        name: &str,
        source: &str,
        entries: &[&str],
        meanwhile: impl FnOnce() -> Result<T>,
    ) -> Result<(Arc<Module>, T)> {
        let key = format!("{entries:?}{source}");
        let loaded = lock(&self.kernels).get(&key);
        if let Some(module) = loaded {
            return Ok((module, meanwhile()?));
        }
        let nvrtc = self.nvrtc;
        let architecture = self.context.card().architecture;
        let (made, image) = host::join(meanwhile, || nvrtc.build(source, entries, architecture))?;
        let image = image.map_err(|error| match error.kind() {
            ErrorKind::Kernel => error.under(format!("the kernel {name} does not compile")),
            _ => error,
        })?;
        let module = Module::load(&self.context, name, &image)?;
        Ok((lock(&self.kernels).keep(&key, module), made?))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A ring that goes back to its GPU when it is dropped.
pub(super) struct RingLoan {
    ring: Option<Ring<Context>>,
    gpu: Arc<Gpu>,
}

impl RingLoan {
    pub(super) fn get(&mut self) -> &mut Ring<Context> {
        self.ring.as_mut().expect("only `drop` takes the ring")
    }
}

impl Drop for RingLoan {
    fn drop(&mut self) {
        // Staging buffers that a user still has a lease on are left to that lease, so that no later job writes to them.
        let unleased = self.ring.take().filter(|ring| Arc::strong_count(&ring.staging) == 1);
        lock(&self.gpu.idle_rings).extend(unleased);
    }
}
