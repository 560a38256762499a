//! The sink that turns the kept points of LAS inputs into the chunks of LAS or LAZ files, all on the GPU.

use std::sync::Arc;

use crossbeam_channel::Sender;

use super::encode::{ChunkQueue, DeviceChunk, Encoder};
use super::program_kernel::{ProgramKernel, allocate_tables, take_counters};
use super::reader::DeviceReader;
use super::records::{self, FATES, KeptRows, Misfit, RecordChanges, RecordMaker};
use super::{Context, Cuda, Memory};
use crate::backend::{PassSpec, ScanContext, Sink};
use crate::pipeline::{Device, Segment};
use crate::plan::{GpuPlan, RecordBuffers};
use crate::program::kernel::PassCounters;
use crate::source::formats::RecordField;
use crate::source::points::{DeviceEncoder, ENCODE_ENTRY, Parts, Request, SourceStats};
use crate::util::error::{Error, Result};

/// What becomes of the points of one input.
#[derive(Clone, Debug)]
pub(crate) struct RecordRoute {
    /// The index after its last point.
    pub end: u64,
    /// The number of the file that they go to. It never falls from one input to the next.
    pub file: usize,
    pub changes: RecordChanges,
}

/// Which points are written.
#[derive(Clone, Copy)]
pub(crate) enum Keeps<'a> {
    All,
    /// Those to which the program's first output gives the fate zero.
    ByFate,
    /// Those with these indexes, which ascend.
    Indexes(&'a [u64]),
}

/// All that one pass writes.
#[derive(Clone, Copy)]
pub(crate) struct RecordSpec<'a> {
    /// Each field of a record, and which of the program's stored columns has it.
    pub fields: &'a [(RecordField, usize)],
    pub record_bytes: usize,
    pub encoder: Option<&'a DeviceEncoder>,
    /// One for each input, in order.
    pub routes: &'a [RecordRoute],
    pub keeps: Keeps<'a>,
    /// Words the error for a point of the input with this number.
    pub explain: &'a (dyn Fn(usize, Misfit) -> Error + Sync),
}

pub(crate) struct RecordSink<'a> {
    reader: DeviceReader,
    writer: SegmentWriter<'a>,
}

struct SegmentWriter<'a> {
    spec: RecordSpec<'a>,
    /// The program with its tables and counters, unless it has no outputs.
    program: Option<(ProgramKernel, Memory)>,
    maker: RecordMaker,
    queue: ChunkQueue,
    fates: [u64; FATES],
}

impl<'a> RecordSink<'a> {
    /// The chunks are sent in order. The pass waits if their receiver keeps too many.
    pub(crate) fn new(
        Cuda { gpu, .. }: &Cuda,
        (pass, stats): (&Arc<PassSpec>, &SourceStats),
        GpuPlan { upload, buffers }: &GpuPlan<RecordBuffers>,
        spec: RecordSpec<'a>,
        to_fetchers: Sender<DeviceChunk>,
    ) -> Result<Self> {
        let context = &gpu.context;
        // Each of these runs while the next one's kernel compiles.
        let make_program = || {
            let ring = || gpu.lend_rings(&[upload.transfer.ring]).map(|mut rings| rings.remove(0));
            if pass.program.outputs.is_empty() {
                return Ok((ring()?, None));
            }
            let (kernel, (ring, tables)) = ProgramKernel::new(gpu, pass, upload, || {
                let ring = ring()?;
                allocate_tables(context, pass).map(|(addresses, tables)| (addresses, (ring, tables)))
            })?;
            Ok((ring, Some((kernel, tables))))
        };
        let make_records =
            || gpu.compile_during("that makes records", &records::code(), &records::ENTRIES, make_program);
        let make_encoder = || -> Result<_> {
            let Some(encoder) = spec.encoder else { return Ok((None, make_records()?)) };
            let (module, made) = gpu.compile_during("that encodes", &encoder.code, &[ENCODE_ENTRY], make_records)?;
            Ok((Some(Encoder { module, memory: context.allocate("encoding", buffers.encoder_bytes())? }), made))
        };
        let (mut reader, writer) = DeviceReader::new(gpu, pass, upload, stats, || {
            let (encoder, (module, (ring, program))) = make_encoder()?;
            let maker = RecordMaker::new(module, buffers, spec.fields.to_vec(), spec.record_bytes)?;
            let queue = ChunkQueue::new(context, buffers, spec.record_bytes, encoder, to_fetchers)?;
            Ok((ring, SegmentWriter { spec, program, maker, queue, fates: [0; FATES] }))
        })?;
        reader.is_ordered = true;
        Ok(Self { reader, writer })
    }

    /// How many of the points so far had each fate. The first is that of those which were written.
    pub(crate) fn fates(&self) -> [u64; FATES] {
        self.writer.fates
    }
}

impl Sink for RecordSink<'_> {
    fn request(&self) -> Request {
        self.reader.request()
    }

    fn consume(&mut self, parts: Parts<'_>, scan: &ScanContext<'_>) -> Result<PassCounters> {
        let Self { reader, writer } = self;
        let mut counters = reader.read(parts, scan, |segment| writer.write_by_input(segment))?;
        writer.queue.send_batch()?;
        if let Some((_, tables)) = &writer.program {
            counters.merge(&take_counters(tables, 0)?);
        }
        Ok(counters)
    }
}

impl SegmentWriter<'_> {
    /// Cuts a segment where an input ends, and wherever it is too long.
    fn write_by_input(&mut self, segment: &Segment<'_, Context>) -> Result<()> {
        let mut start = 0;
        while start < segment.points {
            let index = segment.first_index + start as u64;
            let input = self.spec.routes.partition_point(|route| route.end <= index);
            let route = self.spec.routes.get(input).ok_or_else(|| {
                Error::input("the inputs have more points than they had")
                    .help("they must not change while they are read")
            })?;
            let most = (segment.points - start).min(self.maker.most_rows());
            let rows = (route.end - index).min(most as u64) as usize;
            self.write(&segment.rows(start..start + rows), input)?;
            start += rows;
        }
        Ok(())
    }

    /// The segment must be of this one input.
    fn write(&mut self, segment: &Segment<'_, Context>, input: usize) -> Result<()> {
        let RecordRoute { file, changes, .. } = &self.spec.routes[input];
        if let Some((kernel, _)) = &mut self.program {
            // SAFETY: each address has been checked to have room for the segment's rows.
            unsafe { kernel.launch(segment, &self.maker.output_addresses(segment.points))? };
        }
        let kept = self.choose(segment)?;
        self.fates[0] += kept.count as u64;
        let mut done = 0;
        while done < kept.count {
            let (out, count) = self.queue.claim(*file, kept.count - done)?;
            // SAFETY: the queue has made this room, and the list and the outputs were just made.
            unsafe { self.maker.write((segment, kept), done..done + count, changes, out)? };
            done += count;
        }
        if *changes == RecordChanges::NONE {
            return Ok(());
        }
        // SAFETY: as above.
        let misfit = unsafe { self.maker.first_misfit(segment, kept)? };
        misfit.map_or(Ok(()), |misfit| Err((self.spec.explain)(input, misfit)))
    }

    /// Finds the rows to write, and counts the others.
    fn choose(&mut self, segment: &Segment<'_, Context>) -> Result<KeptRows> {
        let count = match self.spec.keeps {
            Keeps::All => return Ok(KeptRows { count: segment.points, are_listed: false }),
            Keeps::ByFate => {
                let counts = self.maker.list_kept(segment.points)?;
                self.fates.iter_mut().zip(counts).skip(1).for_each(|(all, count)| *all += u64::from(count));
                counts[0] as usize
            }
            Keeps::Indexes(indexes) => {
                let below = |end| indexes.partition_point(|&index| index < end);
                let own = &indexes[below(segment.first_index)..below(segment.first_index + segment.points as u64)];
                self.maker.list_rows(&Vec::from_iter(own.iter().map(|index| (index - segment.first_index) as u32)))?;
                own.len()
            }
        };
        Ok(KeptRows { count, are_listed: true })
    }
}
