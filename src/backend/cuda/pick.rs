//! Picks points out of each segment by their indexes, so that only those come back.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Zeroable;

use super::reader::DeviceReader;
use super::{Context, Cuda, Memory, Module, Shape};
use crate::backend::{PassSpec, ScanContext, Sink};
use crate::pipeline::{Device, Segment};
use crate::plan::{GpuPlan, PickBuffers};
use crate::program::kernel::PassCounters;
use crate::source::formats::RecordField;
use crate::source::points::{Decode, Parts, Request, SourceStats};
use crate::util::error::Result;
use crate::util::kernel_files::kernel_file;
use crate::util::shared_struct::shared_struct;

/// As in kernels/map/pick.cu. A program has no more inputs than this.
const MOST_COLUMNS: usize = 48;

shared_struct! {
    struct ColumnArgument as "gf::PickedColumn" {
        from: u64,
        size: u64,
        to: u64,
        step: u64,
        bytes: u64,
        shift: u64,
    }
}

shared_struct! {
    struct Picking as "gf::Picking" {
        indexes: u64,
        count: u64,
        first_index: u64,
        out: u64,
        column_count: u64,
        columns: [ColumnArgument; MOST_COLUMNS],
    }
}

pub(super) fn code() -> String {
    let kernel = concat!(kernel_file!("common/prelude.cuh"), kernel_file!("map/pick.cu"));
    [kernel, &ColumnArgument::layout_checks(), &Picking::layout_checks()].concat()
}

/// Some picked points of one segment.
pub(crate) struct PickedRun<'a> {
    /// Their records, or else each of their columns in turn.
    pub bytes: Vec<u8>,
    pub decodes: &'a [Decode],
    /// Where these points are in the list of indexes.
    pub numbers: Range<usize>,
}

type Taker<'a> = dyn FnMut(PickedRun<'_>) -> Result<()> + 'a;

pub(crate) struct Pick<'a> {
    reader: DeviceReader,
    picker: Picker<'a>,
}

struct Picker<'a> {
    module: Arc<Module>,
    memory: Memory,
    buffers: PickBuffers,
    indexes: &'a [u64],
    record: Option<&'a [RecordField]>,
    take: &'a mut Taker<'a>,
}

impl<'a> Pick<'a> {
    /// `indexes` must ascend. With a `record`, which has a place for each column, points come back as records.
    pub(crate) fn new(
        Cuda { gpu, .. }: &Cuda,
        spec: &Arc<PassSpec>,
        GpuPlan { upload, buffers }: &GpuPlan<PickBuffers>,
        stats: &SourceStats,
        (indexes, record): (&'a [u64], Option<&'a [RecordField]>),
        take: &'a mut Taker<'a>,
    ) -> Result<Self> {
        let (mut reader, (module, memory)) = DeviceReader::new(gpu, spec, upload, stats, || {
            let (module, (ring, memory)) = gpu.compile_during("that picks points", &code(), &["gf_pick"], || {
                let ring = gpu.lend_rings(&[upload.transfer.ring])?.remove(0);
                Ok((ring, gpu.context.allocate("picked points", buffers.bytes())?))
            })?;
            Ok((ring, (module, memory)))
        })?;
        reader.is_ordered = true;
        Ok(Self { reader, picker: Picker { module, memory, buffers: buffers.clone(), indexes, record, take } })
    }
}

impl Sink for Pick<'_> {
    fn request(&self) -> Request {
        self.reader.request()
    }

    fn consume(&mut self, parts: Parts<'_>, scan: &ScanContext<'_>) -> Result<PassCounters> {
        let Self { reader, picker } = self;
        reader.read(parts, scan, |segment| {
            let below = |end| picker.indexes.partition_point(|&index| index < end);
            let end = below(segment.first_index + segment.points as u64);
            let at_once = picker.buffers.points;
            let starts = (below(segment.first_index)..end).step_by(at_once);
            starts.map(|start| start..end.min(start + at_once)).try_for_each(|numbers| picker.pick(segment, numbers))
        })
    }
}

impl Picker<'_> {
    fn pick(&mut self, segment: &Segment<'_, Context>, numbers: Range<usize>) -> Result<()> {
        let memory = &self.memory;
        let count = numbers.len();
        let out_at = self.buffers.points * size_of::<u64>();
        let out_bytes = count * self.buffers.point_bytes;
        let mut launch = Picking {
            indexes: memory.address(0, count * size_of::<u64>()),
            count: count as u64,
            first_index: segment.first_index,
            out: memory.address(out_at, out_bytes),
            column_count: segment.dtypes.len() as u64,
            ..Picking::zeroed()
        };
        let mut earlier_columns = 0;
        for (number, (dtype, &at)) in segment.dtypes.iter().zip(&segment.offsets).enumerate() {
            let size = dtype.size();
            let (to, step, bytes, shift) = match self.record.map(|record| record[number]) {
                Some(RecordField { at, bytes, shift, .. }) => (at, self.buffers.point_bytes, bytes, shift),
                None => (earlier_columns, size, size, 0),
            };
            assert!(bytes <= size && to + (count - 1) * step + bytes <= out_bytes);
            launch.columns[number] = ColumnArgument {
                from: segment.memory.address(at, segment.points * size),
                size: size as u64,
                to: to as u64,
                step: step as u64,
                bytes: bytes as u64,
                shift: shift.into(),
            };
            earlier_columns += count * size;
        }
        memory.write(0, bytemuck::cast_slice(&self.indexes[numbers.clone()]))?;
        memory.clear(out_at..out_at + out_bytes)?;
        // SAFETY: the words are a `gf::Picking`, over ranges that were just checked, and each index is in the segment.
        unsafe {
            self.module.launch_with(0, Shape::striding(count, memory.context()), bytemuck::cast_slice(&[launch]))?
        };
        let mut bytes = vec![0; out_bytes];
        memory.read(out_at, &mut bytes)?;
        (self.take)(PickedRun { bytes, decodes: &segment.decodes, numbers })
    }
}
