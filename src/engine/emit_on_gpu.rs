//! Does what [`emit`](super::emit) does, for points that a GPU decodes. Only the picked points come back.
//!
//! One thread drives the GPU, others encode what it has picked, and the caller's thread writes. The GPU gives a whole
//! decode batch's points at once, so they wait in a long queue while it decodes the next.

use std::io;
use std::sync::Arc;

use crossbeam_channel::{Sender, bounded};

use super::pick::{Picked, Shape};
use super::records_on_gpu::{GpuWriter, RecordFormat};
use super::{Devices, Scan, run_pass};
use crate::backend::PassSpec;
use crate::backend::cuda::{Cuda, Pick, PickedRun};
use crate::plan::{GpuPlan, PickBuffers};
use crate::program::kernel::{Derivations, Program, Schema};
use crate::source::formats::RecordField;
use crate::source::points::{Column, Decode, SourceStats, find_column};
use crate::util::error::{Error, Result};
use crate::util::host;

/// The most runs of picked points that wait to be encoded. A decode batch of small tiles gives about this many.
const MOST_WAITING: usize = 1024;

/// A GPU on which points may be picked.
pub(crate) struct GpuPicker(Cuda);

/// How one read would go on a GPU.
pub(crate) struct PickPlan<'a> {
    cuda: &'a Cuda,
    spec: Arc<PassSpec>,
    stats: SourceStats,
    plan: GpuPlan<PickBuffers>,
    shape: Shape<'a>,
}

/// Picked points as they came back.
struct Waiting {
    bytes: Vec<u8>,
    decodes: Vec<Decode>,
    numbers: std::ops::Range<usize>,
}

impl GpuPicker {
    pub(crate) fn new(devices: &mut Devices) -> Result<Self> {
        devices.cuda().map(Self)
    }

    /// What writes so many picked points as LAZ, if the GPU would both decode and encode them.
    pub(crate) fn writer(&self, scan: &Scan<'_>, format: &RecordFormat, points: u64) -> Option<GpuWriter> {
        GpuWriter::for_indexes(&self.0, scan, format, points)
    }

    /// `None` unless the GPU would decode all that is asked for. Points that the host decodes are best picked there.
    pub(crate) fn plan<'a>(&'a self, scan: &Scan<'_>, shape: Shape<'a>) -> Option<PickPlan<'a>> {
        let schema = scan.source.schema();
        let (places, fields) = match shape {
            Shape::Columns(places) => (places.to_vec(), None),
            Shape::Records { fields, .. } => {
                let place = |name, dtype| find_column(&schema, name).ok().filter(|&at| schema[at].dtype() == dtype);
                (fields?.iter().map(|field| place(field.name, field.dtype)).collect::<Option<_>>()?, fields)
            }
        };
        let mut program = Program::new(Schema::new(schema, &Derivations::default()), &[]).ok()?;
        places.into_iter().try_for_each(|place| program.input_at(place).map(drop)).ok()?;
        let stats = scan.stats_for(&program);
        let decoded = &stats.device_decoder.as_ref()?.fields;
        // A user may have given the fields each other's names.
        if fields.is_some_and(|fields| !fields.iter().map(|field| &field.name).eq(decoded)) {
            return None;
        }
        let point_bytes = match shape {
            Shape::Columns(_) => program.stored_dtypes().iter().map(|dtype| dtype.size()).sum(),
            Shape::Records { inputs, .. } => inputs[0].1,
        };
        let spec = PassSpec::without_cells(program);
        let plan = GpuPlan::for_picking(spec.workload(&stats), &self.0.budget, point_bytes).ok()?;
        plan.upload.decoding.is_some().then_some(PickPlan { cuda: &self.0, spec, stats, plan, shape })
    }
}

impl PickPlan<'_> {
    /// As [`Emit::run`](super::emit::Emit::run), for the points with these indexes.
    pub(crate) fn emit<T: Send>(
        &self,
        scan: &Scan<'_>,
        indexes: &[u64],
        threads: usize,
        encode: impl Fn(Picked) -> Result<T> + Sync,
        write: impl FnMut(T) -> io::Result<()>,
    ) -> io::Result<()> {
        let affordable = self.cuda.budget.host.bytes() as usize / 4 / self.plan.buffers.bytes();
        let (to_encoders, waiting) = bounded(affordable.min(MOST_WAITING));
        let encode = |waiting, (): &mut ()| encode(self.unpacked(waiting, indexes)).map_err(io::Error::other);
        let write_all = || host::in_order(waiting.into_iter(), threads, encode, write);
        let (written, read) =
            host::join(write_all, || self.read(scan, indexes, to_encoders)).map_err(io::Error::other)?;
        // A failure to encode or to write stops the read too, so it comes first.
        written?;
        read.map_err(io::Error::other)
    }

    /// The fields of a record, if points come back as records.
    fn record(&self) -> Option<&[RecordField]> {
        match self.shape {
            Shape::Records { fields, .. } => fields,
            Shape::Columns(_) => None,
        }
    }

    fn read(&self, scan: &Scan<'_>, indexes: &[u64], to_encoders: Sender<Waiting>) -> Result<()> {
        let mut queue = |PickedRun { mut bytes, decodes, mut numbers }: PickedRun<'_>| {
            while !numbers.is_empty() {
                let count = self.of_one_input(&indexes[numbers.clone()]);
                let rest = bytes.split_off(count * self.plan.buffers.point_bytes);
                let own = numbers.start..numbers.start + count;
                numbers.start = own.end;
                let bytes = std::mem::replace(&mut bytes, rest);
                // If nobody listens, a later stage has failed.
                let waiting = Waiting { bytes, decodes: decodes.to_vec(), numbers: own };
                to_encoders.send(waiting).map_err(|_| Error::cancelled())?;
            }
            Ok(())
        };
        let picking = (indexes, self.record());
        run_pass(scan, &mut Pick::new(self.cuda, &self.spec, &self.plan, &self.stats, picking, &mut queue)?).map(drop)
    }

    /// How many of these points can be encoded together. Records must be of one input, since each has its own scales.
    fn of_one_input(&self, indexes: &[u64]) -> usize {
        let Shape::Records { inputs, .. } = self.shape else { return indexes.len() };
        let end = inputs.get(inputs.partition_point(|&(end, _)| end <= indexes[0])).map_or(u64::MAX, |&(end, _)| end);
        indexes.partition_point(|&index| index < end)
    }

    /// Only records say which input they are from.
    fn unpacked(&self, Waiting { bytes, decodes, numbers }: Waiting, indexes: &[u64]) -> Picked {
        let indexes = indexes[numbers.clone()].to_vec();
        if let Shape::Records { inputs, .. } = self.shape {
            let input = inputs.partition_point(|&(end, _)| end <= indexes[0]);
            return Picked { input, columns: vec![bytes], indexes, ..Picked::default() };
        }
        let mut rest = &bytes[..];
        let values_of = |(column, decode): (&Column, Decode)| {
            let stored = rest.split_off(..numbers.len() * column.dtype().size()).expect("every column came back");
            let mut values = stored.to_vec();
            if column.is_scaled() {
                values.resize(numbers.len() * size_of::<f64>(), 0);
                decode.widen_in_place(column.dtype(), &mut values);
            }
            values
        };
        let columns = self.spec.program.inputs.iter().map(|input| &input.column).zip(decodes).map(values_of).collect();
        Picked { columns, indexes, ..Picked::default() }
    }
}
