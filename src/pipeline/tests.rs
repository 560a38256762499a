//! The pipeline on the simulated device.

use std::cell::RefCell;
use std::rc::Rc;

use super::simulator::{Guard, Simulator};
use super::*;
use crate::plan::{CHUNK_ALIGN, DecodeBatchShape, RingShape, Transfer};
use crate::source::points::{Batch, Cloud, Columns, DeviceDecoder, Dtype, Filled, Layout, PackedChunk, Part, Request};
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
    stream(device, &mut ring, &transfer, parts, order, None, |segment| {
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
    })?;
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
        drain(&device, &mut ring, 6000, |drain| {
            targets
                .into_iter()
                .try_for_each(|(number, target)| drain.produce(target, |memory, at| make(number, memory, at)))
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

struct Collector<'a> {
    device: &'a Simulator,
    bays: &'a <Simulator as Device>::Memory,
    shape: DecodeBatchShape,
    seen: Rc<RefCell<Vec<u32>>>,
}

impl Unloader for Collector<'_> {
    fn advance(&mut self, _: usize) -> Result<()> {
        Ok(())
    }

    fn start(&mut self, load: &[StagedChunk<'_>]) -> Result<()> {
        let chunks = load.iter().filter(|staged| matches!(staged.content, Content::PackedChunk { .. })).count();
        assert!(chunks <= self.shape.chunks && 3 * chunks <= self.shape.points);
        Ok(())
    }

    fn finish(&mut self, load: &[StagedChunk<'_>]) -> Result<()> {
        let places = load.iter().flat_map(|staged| match &staged.content {
            Content::PackedChunk { start, .. } => [0, 1, 2].map(|more| (*start, more)),
            Content::Columns { starts } => [0, 4, 8].map(|at| (starts[0] + at, 0)),
        });
        let (places, bays, seen): (Vec<_>, _, _) = (places.collect(), self.bays.0.clone(), self.seen.clone());
        self.device.launch(move || {
            let number = |at: usize| bytemuck::pod_read_unaligned::<u32>(&bays.borrow()[at..at + 4]);
            seen.borrow_mut().extend(places.into_iter().map(|(at, more)| number(at).wrapping_add(more)));
        })
    }
}

#[test]
fn loads_bring_packets_and_columns_in_order() {
    let in_order = |seed: u64, guard, stages, [chunks, points, chunk_table]: [usize; 3]| {
        let device = Simulator::new(seed, guard, None);
        let layout = Layout::new(&[Dtype::U32], 3);
        let shape = DecodeBatchShape { chunks, points, bytes: chunk_table * CHUNK_ALIGN };
        let ring = RingShape { fillers: 3, slots: 6, slot_bytes: layout.bytes, stages, stage_bytes: 0 };
        let mut ring = Ring::new(&device, ring).unwrap();
        let bays = device.allocate("", stages * shape.bytes).unwrap();
        let device_decoder =
            DeviceDecoder { code: String::new(), fields: vec![], scratch: 0, warps: 1, estimate: Default::default() };
        let filling = Filling { layout: &layout, device_decoder: Some(&device_decoder), timeline: None };
        let parts = Box::new((0..300).step_by(3).map(|first| Ok(Box::new(Triple(first)) as Box<dyn Part>)));
        let mut collector = Collector { device: &device, bays: &bays, shape, seen: Rc::default() };
        let read = stream_loads(&device, &mut ring, (&bays, shape), parts, filling, Order::Input, &mut collector);
        read.unwrap() == 300 && collector.seen.take().into_iter().eq(0..300)
    };
    for (seed, room) in (0..).zip([[1, 3, 1], [2, 99, 9], [9, 10, 9], [9, 99, 4], [999, 999, 999]]) {
        assert!((1..4).all(|stages| in_order(seed, None, stages, room)), "{room:?}");
    }
    for guard in [Guard::Wait(Stream::Copy), Guard::Wait(Stream::Compute), Guard::Reached] {
        assert!(!(0..50).all(|seed| in_order(seed, Some(guard), 2, [2, 99, 9])), "{guard:?}");
    }
}
