//! What a session does for raw kernels: compiling them, giving them buffers, and feeding them segments.

use ndarray::{Dimension, IntoDimension};

use super::{Buffer, RawKernel, Segment, Segmentation, Session};
use crate::engine::Scan;
use crate::pipeline::Device;
use crate::plan::{Allocation, Place};
use crate::program::kernel::{Kernel, STANDARD};
use crate::source::points::{Element, Points};
use crate::util::error::{Error, Result};

impl Session {
    /// Compiles CUDA C++, and finds the `__global__` function `entry` in it. It need not be `extern "C"`, and may be an
    /// instance of a template: `"scale<float>"`.
    pub fn compile(&mut self, source: &str, entry: &str) -> Result<RawKernel> {
        let source = format!("{STANDARD}{}", Kernel::new(entry, source)?.code());
        Ok(RawKernel::new(self.devices.gpu()?.compile(entry, &source, &[entry])?))
    }

    /// An array on the GPU, filled with `value`. It counts against the memory limit until it is dropped.
    pub fn buffer<T: Element, S: IntoDimension>(&mut self, shape: S, value: T) -> Result<Buffer<T, S::Dim>> {
        let shape = shape.into_dimension();
        let limit = self.devices.settings.memory;
        let bytes = shape.size_checked().unwrap_or(usize::MAX).saturating_mul(size_of::<T>());
        self.devices.make_way();
        let gpu = self.devices.gpu()?;
        let purpose = format!("a buffer of {:?} {}", shape.slice(), T::DTYPE);
        let budget = gpu.budget(limit)?;
        budget
            .left_by(&[Allocation::new(&purpose, Place::Device, 1, bytes)])
            .map_err(|short| Error::from(short).under(format!("cannot allocate {purpose}")))?;
        gpu.make_way(budget, bytes as u64);
        Buffer::new(gpu.context.allocate(&purpose, bytes)?, shape, value)
    }

    /// Calls `each` with every segment of the points, in order, once it is on its way to the GPU.
    ///
    /// Whatever `each` launches runs after that segment has arrived, and while the next is copied. The buffers are
    /// allocated once. Returns the number of points, when all that was launched has finished.
    ///
    /// Files that may be [skipped](crate::ReadOptions::skip_bad) are read twice, since no segment can be taken back.
    pub fn segments(
        &mut self,
        points: &dyn Points,
        how: &Segmentation,
        mut each: impl FnMut(&Segment<'_>) -> Result<()>,
    ) -> Result<u64> {
        self.devices.remote_needs_everywhere(&how.monitor.cancel).meet(points, |points| {
            let scan = Scan::new(points, &how.monitor);
            self.reporting(|devices| {
                let report = how.spec.run(devices, &scan, |lent, columns| each(&Segment::new(lent, columns)))?;
                let points = report.points.read;
                Ok((report, points))
            })
        })
    }

    /// Every buffer that [`segments`](Self::segments) would allocate.
    pub fn plan_segments(&mut self, points: &dyn Points, how: &Segmentation) -> Result<Vec<Allocation>> {
        self.devices
            .remote_needs_everywhere(&how.monitor.cancel)
            .meet(points, |points| how.spec.plan(&mut self.devices, &Scan::new(points, &how.monitor)))
    }
}
