//! What a session does for raw kernels: compiling them, giving them buffers, and feeding them segments.

use ndarray::{Dimension, IntoDimension};

use super::Session;
use crate::api::raw::{Buffer, RawKernel, Segment, Segmentation};
use crate::pipeline::{self, Device, Order};
use crate::plan::{Allocation, Place, Transfer, Tuning, first_fitting};
use crate::program::kernel::{Kernel, Program, STANDARD};
use crate::source::points::{Cloud, Element, Points, Unscaled};
use crate::util::error::{Error, Result};

/// Long enough that a launch costs little beside its copy, and short enough to take little memory.
const USUAL_SEGMENT: usize = 1 << 20;

impl Session {
    /// Compiles CUDA C++, and finds the `__global__` function `entry` in it. It need not be `extern "C"`, and may be an
    /// instance of a template: `"scale<float>"`.
    pub fn compile(&mut self, source: &str, entry: &str) -> Result<RawKernel> {
        let source = format!("{STANDARD}{}", Kernel::new(entry, source)?.code());
        Ok(RawKernel::new(self.gpu()?.compile_during(entry, &source, &[entry], |_| Ok(()))?.0))
    }

    /// An array on the GPU, filled with `value`. It counts against the memory limit until it is dropped.
    pub fn buffer<T: Element, S: IntoDimension>(&mut self, shape: S, value: T) -> Result<Buffer<T, S::Dim>> {
        let shape = shape.into_dimension();
        let limit = self.settings.memory;
        let bytes = shape.size_checked().unwrap_or(usize::MAX).saturating_mul(size_of::<T>());
        let gpu = self.gpu()?;
        let purpose = format!("a buffer of {:?} {}", shape.slice(), T::DTYPE);
        let room = gpu.room(limit)?;
        room.left_by(&[Allocation::new(&purpose, Place::Device, 1, bytes)])
            .map_err(|short| Error::from(short).under(format!("cannot allocate {purpose}")))?;
        gpu.make_way(room, bytes as u64);
        Buffer::new(gpu.context.allocate(&purpose, bytes)?, shape, value)
    }

    /// Calls `each` with every segment of the points, in order, once it is on its way to the GPU.
    ///
    /// Whatever `each` launches runs after that segment has arrived, and while the next is copied. The buffers are
    /// allocated once. Returns the number of points, when all that was launched has finished.
    pub fn segments(
        &mut self,
        points: &dyn Points,
        how: &Segmentation,
        mut each: impl FnMut(&Segment<'_>) -> Result<()>,
    ) -> Result<u64> {
        let cloud = Unscaled(points);
        let (program, transfer) = self.fit_segments(&cloud, how)?;
        let gpu = self.gpu()?;
        let schema = program.columns();
        let context = gpu.context.clone();
        let ring = gpu.ring(transfer.ring)?;
        let scratch = context.allocate("scratch", how.scratch)?;
        let parts = cloud.parts(&program.request(transfer.slot.capacity))?;
        let staging = ring.staging.clone();
        let streamed = pipeline::stream(&context, ring, &transfer, parts, Order::Input, None, move |segment| {
            each(&Segment::new(segment, &staging, &schema, &scratch))
        });
        gpu.give_up_leased();
        streamed
    }

    /// Every buffer that [`segments`](Self::segments) would allocate.
    pub fn plan_segments(&mut self, points: &dyn Points, how: &Segmentation) -> Result<Vec<Allocation>> {
        Ok(table(&self.fit_segments(&Unscaled(points), how)?.1, how))
    }

    fn fit_segments(&mut self, cloud: &dyn Cloud, how: &Segmentation) -> Result<(Program, Transfer)> {
        let mut program = Program::new(cloud.schema(), &[])?;
        let budget = self.gpu_budget()?;
        let names = if how.columns.is_empty() {
            cloud.schema().iter().map(|column| column.name().into()).collect()
        } else {
            how.columns.clone()
        };
        names.iter().try_for_each(|name| program.input(name).map(drop))?;
        if names.is_empty() {
            return Err(Error::usage("the points have no columns"));
        }
        let device = budget.gpu.expect("a GPU's site has its room");
        let chosen = how.points.or(self.settings.chosen.segment);
        let each: usize = program.dtypes().iter().map(|dtype| dtype.size()).sum();
        let within = |bytes: usize| 1 << (bytes / each).clamp(1, 1 << 31).ilog2();
        let halved = |&points: &usize| (chosen.is_none() && points > 1024).then_some(points / 2);
        let sizes = std::iter::successors(
            Some(chosen.or(how.bytes.map(within)).or(budget.tuning.segment).unwrap_or(USUAL_SEGMENT)),
            halved,
        );
        let dtypes = program.dtypes();
        let stats = cloud.stats();
        let transfers = sizes
            .flat_map(|points| Transfer::choices(&dtypes, &stats, Tuning { segment: Some(points), ..budget.tuning }));
        let (transfer, _) = first_fitting(transfers, |transfer| {
            budget.host.left_by(&table(transfer, how)).and(device.left_by(&table(transfer, how)))
        })?;
        Ok((program, transfer))
    }
}

fn table(transfer: &Transfer, how: &Segmentation) -> Vec<Allocation> {
    transfer.ring.table().into_iter().chain([Allocation::new("scratch", Place::Device, 1, how.scratch)]).collect()
}
