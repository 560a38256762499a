//! The pipeline on the simulated device.

use std::cell::RefCell;
use std::rc::Rc;

use super::simulator::{Guard, Simulator};
use super::*;
use crate::plan::{CHUNK_ALIGN, DecodeBatchShape, DecodePlan, RingShape, Transfer};
use crate::source::points::{
    Batch, Cloud, Columns, DecodeEstimate, DeviceDecoder, Dtype, Filled, Gap, Layout, PackedChunk, Part, PartQueue,
    Request,
};
use crate::util::error::{Error, ErrorKind, Result};

const POINTS: u32 = 1009;

#[derive(Clone, Copy, Debug)]
struct Sizes {
    fillers: usize,
    part: usize,
    slot: usize,
    segment: usize,
}

const USUAL: Sizes = Sizes { fillers: 3, part: 32, slot: 32, segment: 32 };

fn transfer(sizes: Sizes) -> Transfer {
    let [slot, segment] = [sizes.slot, sizes.segment].map(|points| Layout::new(&[Dtype::U32, Dtype::U8], points));
    let Sizes { fillers, .. } = sizes;
    let ring = RingShape { fillers, slots: 2 * fillers, slot_bytes: slot.bytes, stages: 2, stage_bytes: segment.bytes };
    Transfer { ring, slot, segment }
}

fn upload<'a>(device: &'a Simulator, transfer: &'a Transfer, order: Order) -> Upload<'a, Simulator> {
    Upload { device, transfer, decoder: None, order, first_index: 0, advance: &|_| Ok(()), timeline: None }
}

fn each(fillers: &mut [impl Filler]) -> Vec<&mut dyn Filler> {
    fillers.iter_mut().map(|filler| filler as _).collect()
}

/// The points of each segment, as its kernel saw them.
fn run(device: &Simulator, sizes: Sizes, order: Order, after: Option<fn() -> Error>) -> Result<Vec<Vec<(u32, u8)>>> {
    let (wide, narrow): (Vec<_>, Vec<_>) = expected().into_iter().unzip();
    let points = Columns::new().with("wide", wide)?.with("narrow", narrow)?;
    let parts = Box::new(
        points
            .parts(&Request { columns: vec![0, 1], part_points: sizes.part })?
            .chain(after.map(|how| Ok(Box::new(Broken(how)) as Box<dyn Part>))),
    );
    let transfer = transfer(sizes);
    let seen = Rc::new(RefCell::new(Vec::new()));
    let mut ring = Ring::new(device, transfer.ring)?;
    let mut next_index = 0;
    let mut fillers = Vec::from_iter((0..sizes.fillers).map(|_| ColumnFiller));
    upload(device, &transfer, order).run(
        &mut ring,
        &PartQueue::new(parts, None),
        each(&mut fillers),
        &mut |segment| {
            assert_eq!(segment.first_index, next_index);
            next_index += segment.points as u64;
            let memory = segment.memory.0.clone();
            let at = segment.offsets.clone();
            let count = segment.points;
            let seen = seen.clone();
            device.launch(move || {
                let bytes = memory.borrow();
                let point = |row| (bytemuck::pod_read_unaligned(&bytes[at[0] + 4 * row..][..4]), bytes[at[1] + row]);
                seen.borrow_mut().push((0..count).map(point).collect());
            })
        },
    )?;
    Ok(seen.take())
}

fn expected() -> Vec<(u32, u8)> {
    (0..POINTS).map(|index| (index, (index % 251) as u8)).collect()
}

#[test]
fn every_point_arrives_once_whatever_the_sizes() {
    let mut seed = 0;
    for (fillers, part, slot) in [(1, 32, 32), (4, 32, 32), (3, 500, 16), (2, 7, 64)] {
        for segment in [1, 13, 32, 100, POINTS as usize - 1, POINTS as usize + 1] {
            let sizes = Sizes { fillers, part, slot, segment };
            seed += 1;
            let in_order = run(&Simulator::new(seed, None, None), sizes, Order::Input, None).unwrap();
            assert_eq!(in_order, expected().chunks(segment).collect::<Vec<_>>(), "{sizes:?}");
            let mut any = run(&Simulator::new(seed, None, None), sizes, Order::Any, None).unwrap().concat();
            any.sort_unstable();
            assert_eq!(any, expected(), "{sizes:?}");
        }
    }
}

#[test]
fn every_wait_is_needed() {
    for guard in [Guard::Wait(Stream::Copy), Guard::Wait(Stream::Compute), Guard::Reached] {
        let seen = |seed| run(&Simulator::new(seed, Some(guard), None), USUAL, Order::Input, None).unwrap();
        assert!((0..50).any(|seed| seen(seed).concat() != expected()), "{guard:?}");
    }
}

#[test]
fn a_failure_of_any_call_leaves_the_device_idle_and_empty() {
    let sizes = Sizes { segment: 300, slot: 256, part: 256, ..USUAL };
    let mut failures = 0;
    for call in 0..120 {
        let device = Simulator::new(call, None, Some(call));
        match run(&device, sizes, Order::Input, None) {
            Ok(seen) => assert_eq!(seen.concat(), expected()),
            Err(error) => failures += u32::from(error.kind() == ErrorKind::Device),
        }
        assert!(device.is_idle() && Rc::strong_count(&device.live) == 1, "call {call}");
    }
    assert!(failures > 40, "{failures}");
}

struct Broken(fn() -> Error);

impl Part for Broken {
    fn count(&mut self) -> Result<u64> {
        Ok(1)
    }

    fn read(&mut self, _: &mut Batch<'_>) -> Result<Filled> {
        Err(self.0())
    }
}

#[test]
fn a_sources_error_or_panic_comes_through() {
    let device = Simulator::new(1, None, None);
    let error = run(&device, USUAL, Order::Input, Some(|| Error::input("torn"))).unwrap_err();
    assert_eq!(error.to_string(), "torn");
    let panics = std::panic::AssertUnwindSafe(|| run(&device, USUAL, Order::Input, Some(|| panic!("a test"))));
    assert!(std::panic::catch_unwind(panics).is_err());
    assert!(device.is_idle() && Rc::strong_count(&device.live) == 1);
}

#[test]
fn downloads_come_back_whole() {
    let fetch = |seed, guard, length: usize| {
        let device = Simulator::new(seed, guard, None);
        let mut ring = Ring::new(&device, transfer(USUAL).ring).unwrap();
        let memory = device.allocate("", length + 9).unwrap();
        let content: Vec<u8> = (0..length + 9).map(|at| (at % 253) as u8).collect();
        memory.0.replace(content.clone());
        let mut head = vec![0; 9];
        let mut tail = vec![0; length];
        download(&device, &mut ring, &memory, vec![(9, &mut tail), (0, &mut head)]).unwrap();
        [head, tail].concat() == content
    };
    assert!([0, 1, 512, 20_001].into_iter().all(|length| fetch(length as u64, None, length)));
    assert!(!(0..20).all(|seed| fetch(seed, Some(Guard::Reached), 100)));
}

#[test]
fn results_return_while_later_ones_are_made() {
    let produce = |seed, guard| {
        let device = Simulator::new(seed, guard, None);
        let mut ring = Ring::new(&device, transfer(USUAL).ring).unwrap();
        let mut results = [[0; 100]; 60];
        let make = |number: u8, memory: &<Simulator as Device>::Memory, at: usize| {
            let memory = memory.0.clone();
            device.launch(move || memory.borrow_mut()[at..at + 100].fill(number))
        };
        let targets = (0..).zip(&mut results);
        with_downloader(&device, &mut ring, 6000, |downloader| {
            targets
                .into_iter()
                .try_for_each(|(number, target)| downloader.produce(target, |memory, at| make(number, memory, at)))
        })
        .unwrap();
        (0..).zip(results).all(|(number, result)| result == [number; 100])
    };
    assert!((0..20).all(|seed| produce(seed, None)));
    for stream in [Stream::Compute, Stream::Return] {
        assert!(!(0..50).all(|seed| produce(seed, Some(Guard::Wait(stream)))), "{stream:?}");
    }
}

/// Three numbers in a row. Packed, it is only the first.
struct Triple(u32);

impl Part for Triple {
    fn count(&mut self) -> Result<u64> {
        Ok(3)
    }

    fn read(&mut self, out: &mut Batch<'_>) -> Result<Filled> {
        out.raw(0, 0..3).copy_from_slice(bytemuck::bytes_of(&[self.0, self.0 + 1, self.0 + 2]));
        Ok(Filled { points: 3, more: false })
    }

    fn pack(&mut self, _: &DeviceDecoder, out: &mut [u8]) -> Option<PackedChunk> {
        out[..4].copy_from_slice(&self.0.to_ne_bytes());
        (!self.0.is_multiple_of(5)).then_some(PackedChunk { bytes: 4, points: 3 })
    }
}

type Memory = <Simulator as Device>::Memory;

/// Decodes triples, when the simulator gets round to it.
struct TripleDecoder<'a> {
    device: &'a Simulator,
    memory: Memory,
    plan: DecodePlan,
}

impl ChunkDecoder<Simulator> for TripleDecoder<'_> {
    fn memory(&self) -> (&Memory, &DecodePlan) {
        (&self.memory, &self.plan)
    }

    fn start(&self, chunks: &[&StagedChunk<'_>]) -> Result<()> {
        assert!(chunks.len() <= self.plan.batch.chunks && 3 * chunks.len() <= self.plan.batch.points);
        let places =
            Vec::from_iter(chunks.iter().map(|chunk| (chunk.start, self.plan.decoded_offsets(chunk.first_row)[0])));
        let memory = self.memory.0.clone();
        self.device.launch(move || {
            let mut bytes = memory.borrow_mut();
            for (from, to) in places {
                let first: u32 = bytemuck::pod_read_unaligned(&bytes[from..from + 4]);
                bytes[to..to + 12].copy_from_slice(bytemuck::bytes_of(&[0, 1, 2].map(|more| first.wrapping_add(more))));
            }
        })
    }

    fn check(&self, _: &[&StagedChunk<'_>]) -> Result<()> {
        Ok(())
    }
}

/// Uploads triples of which each seventh is a gap, and says whether every number arrived in order and with its index.
fn triples_arrive(seed: u64, guard: Option<Guard>, stages: usize, batch: Option<[usize; 3]>) -> bool {
    let device = Simulator::new(seed, guard, None);
    let slot = Layout::new(&[Dtype::U32], 3);
    let segment = Layout::new(&[Dtype::U32], 7);
    let ring = RingShape { fillers: 3, slots: 6, slot_bytes: slot.bytes, stages, stage_bytes: segment.bytes };
    let transfer = Transfer { ring, slot, segment };
    let estimate = DecodeEstimate { chunks: 999, points: 2997, bytes: 3996, symbols: 0.0, longest: 3 };
    let source = DeviceDecoder { code: String::new(), fields: vec![], scratch: 0, warps: 1, estimate };
    let mut plan = DecodePlan::new(&source, &transfer, 999);
    let memory = device.allocate("", plan.bytes).unwrap();
    let [chunks, points, places] = batch.unwrap_or_default();
    plan.batch = DecodeBatchShape { chunks, points, bytes: places * CHUNK_ALIGN };
    let decoder = TripleDecoder { device: &device, memory, plan };

    let is_gap = |number: u32| number / 3 % 7 == 6;
    let part = |first| Ok(if is_gap(first) { Box::new(Gap(3)) as Box<dyn Part> } else { Box::new(Triple(first)) });
    let parts = PartQueue::new(Box::new((0..300).step_by(3).map(part)), Some(0));
    let mut packers = [(); 3].map(|()| ChunkFiller(&source));
    let mut readers = [(); 3].map(|()| ColumnFiller);
    let fillers = if batch.is_some() { each(&mut packers) } else { each(&mut readers) };
    let seen = Rc::new(RefCell::new(Vec::new()));
    let mut note = |segment: &Segment<'_, Simulator>| {
        let rows = (segment.first_index..).zip((segment.offsets[0]..).step_by(4)).take(segment.points);
        let (memory, seen) = (segment.memory.0.clone(), seen.clone());
        device.launch(move || {
            let number = |at: usize| bytemuck::pod_read_unaligned::<u32>(&memory.borrow()[at..at + 4]);
            seen.borrow_mut().extend(rows.map(|(index, at)| (index, number(at))));
        })
    };
    let upload = Upload { decoder: batch.and(Some(&decoder)), ..upload(&device, &transfer, Order::Input) };
    let decoded = upload.run(&mut Ring::new(&device, ring).unwrap(), &parts, fillers, &mut note).unwrap();
    assert_eq!(decoded > 0, batch.is_some());
    seen.take().into_iter().eq((0..300).filter(|&number| !is_gap(number)).map(|number| (number.into(), number)))
}

#[test]
fn points_after_a_gap_keep_their_indexes() {
    assert!((1..4).all(|stages| triples_arrive(0, None, stages, None)));
}

#[test]
fn chunks_and_columns_arrive_in_order() {
    for (seed, batch) in (0..).zip([[1, 3, 1], [2, 99, 9], [9, 10, 9], [9, 99, 4], [999, 999, 999]]) {
        assert!((1..4).all(|stages| triples_arrive(seed, None, stages, Some(batch))), "{batch:?}");
    }
    for guard in [Guard::Wait(Stream::Copy), Guard::Wait(Stream::Compute), Guard::Reached] {
        assert!(!(0..50).all(|seed| triples_arrive(seed, Some(guard), 2, Some([2, 99, 9]))), "{guard:?}");
    }
}
