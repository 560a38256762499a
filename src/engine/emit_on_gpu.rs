//! Does what [`emit`](super::emit) does, for points that a GPU decodes. Only the picked points come back.
//!
//! One thread drives the GPU, others encode what it has picked, and the caller's thread writes. The GPU gives a whole
//! decode batch's points at once, so they wait in a long queue while it decodes the next.

use std::io;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};

use super::emit::{Encoded, Picked, Shape, expect_all, permits, write_in_order};
use super::{Devices, Scan, run_pass};
use crate::backend::PassSpec;
use crate::backend::cuda::{Cuda, Pick, PickedColumn, PickedRun};
use crate::plan::{GpuPlan, PickBuffers};
use crate::program::kernel::{Program, Schema};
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
    record: Option<Vec<PickedColumn>>,
}

/// Picked points as they came back, with their place in the queue.
struct Waiting {
    number: u64,
    bytes: Vec<u8>,
    decodes: Vec<Decode>,
    numbers: std::ops::Range<usize>,
}

impl GpuPicker {
    pub(crate) fn new(devices: &mut Devices) -> Result<Self> {
        devices.cuda().map(Self)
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
        let mut program = Program::new(Schema::new(schema, &[]), &[]).ok()?;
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
        let record = fields.map(|fields| {
            fields.iter().map(|field| PickedColumn { at: field.at, bytes: field.bytes, shift: field.shift }).collect()
        });
        plan.upload.decoding.is_some().then_some(PickPlan { cuda: &self.0, spec, stats, plan, shape, record })
    }
}

impl PickPlan<'_> {
    /// As [`emit`](super::emit::emit).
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
        let (to_writer, encoded) = unbounded();
        let (give_permit, permits) = permits(2 * threads);
        let encoder = |_| Encoder {
            waiting: waiting.clone(),
            permits: permits.clone(),
            to_writer: to_writer.clone(),
            is_done: false,
        };
        let encoders = Vec::from_iter((0..threads).map(encoder));
        drop((waiting, to_writer));

        let encode = |waiting| encode(self.unpacked(waiting));
        let encode_all =
            || host::in_threads(encoders, |encoder| encoder.run(&encode))?.into_iter().collect::<Result<()>>();
        let read_and_encode = || {
            let (encoded, read) = host::join(encode_all, || self.read(scan, indexes, to_encoders))?;
            encoded.and(read)
        };
        let (written, made) =
            host::join(|| write_in_order(encoded, give_permit, write), read_and_encode).map_err(io::Error::other)?;
        // A failure stops the stages before it too, so the last stage's comes first.
        let written = written?;
        made.map_err(io::Error::other)?;
        expect_all(written, indexes)
    }

    fn read(&self, scan: &Scan<'_>, indexes: &[u64], to_encoders: Sender<Waiting>) -> Result<()> {
        let mut number = 0;
        let mut queue = |PickedRun { mut bytes, decodes, mut numbers }: PickedRun<'_>| {
            while !numbers.is_empty() {
                let count = self.of_one_input(&indexes[numbers.clone()]);
                let rest = bytes.split_off(count * self.plan.buffers.point_bytes);
                let own = numbers.start..numbers.start + count;
                numbers.start = own.end;
                let bytes = std::mem::replace(&mut bytes, rest);
                // If nobody listens, a later stage has failed.
                let waiting = Waiting { number, bytes, decodes: decodes.to_vec(), numbers: own };
                to_encoders.send(waiting).map_err(|_| Error::cancelled())?;
                number += 1;
            }
            Ok(())
        };
        let picking = (indexes, self.record.as_deref());
        run_pass(scan, &mut Pick::new(self.cuda, &self.spec, &self.plan, &self.stats, picking, &mut queue)?).map(drop)
    }

    /// How many of these points can be encoded together. Records must be of one input, since each has its own scales.
    fn of_one_input(&self, indexes: &[u64]) -> usize {
        let Shape::Records { inputs, .. } = self.shape else { return indexes.len() };
        let end = inputs.get(inputs.partition_point(|&(end, _)| end <= indexes[0])).map_or(u64::MAX, |&(end, _)| end);
        indexes.partition_point(|&index| index < end)
    }

    fn unpacked(&self, Waiting { bytes, decodes, numbers, .. }: Waiting) -> Picked {
        if self.record.is_some() {
            return Picked { columns: vec![bytes], numbers };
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
        Picked { columns, numbers }
    }
}

struct Encoder<T> {
    waiting: Receiver<Waiting>,
    permits: Receiver<()>,
    to_writer: Sender<Option<Encoded<T>>>,
    is_done: bool,
}

impl<T> Encoder<T> {
    fn run(mut self, encode: &impl Fn(Waiting) -> Result<T>) -> Result<()> {
        while self.permits.recv().is_ok()
            && let Ok(waiting) = self.waiting.recv()
        {
            let number = waiting.number;
            let points = waiting.numbers.len();
            // If nobody listens, the writer has stopped, and no more permits will come.
            let _ = self.to_writer.send(Some((number, points, Some(encode(waiting)?))));
        }
        self.is_done = true;
        Ok(())
    }
}

impl<T> Drop for Encoder<T> {
    /// The writer must not wait for the points of an encoder that has failed.
    fn drop(&mut self) {
        if !self.is_done {
            let _ = self.to_writer.send(None);
        }
    }
}
