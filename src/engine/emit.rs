//! Gives some of a scan's points to a writer, in order. The points are picked by their indexes.
//!
//! Threads decode parts, pick their points and encode them, while the caller's thread writes what is ready. A thread
//! takes a permit before each part, and the permit comes back when that part is written, so few parts are held at once.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crossbeam_channel::{Receiver, Sender, unbounded};

use super::{Scan, run_pass};
use crate::backend::binning::HostSegment;
use crate::backend::cpu::{HostReader, HostSink, Worker};
use crate::source::formats::RecordField;
use crate::source::points::{Column, Layout, Request};
use crate::util::error::{Error, Result};
use crate::util::host;

const PART_POINTS: usize = 1 << 16;
const READ_AT_ONCE: usize = 1 << 12;
const PERMITS_A_THREAD: usize = 2;

/// What is read of each point.
#[derive(Clone, Copy)]
pub(crate) enum Shape<'a> {
    /// The columns at these places in the schema. Scaled ones come as their `f64` values.
    Columns(&'a [usize]),
    /// Whole LAS records. For each input in turn, `inputs` has the index after its last point and its bytes a record.
    /// If every record is made of the same standard fields and nothing else, `fields` has those.
    Records { inputs: &'a [(u64, usize)], fields: Option<&'a [RecordField]> },
}

/// The points that were picked from one part.
#[derive(Default)]
pub(crate) struct Picked {
    /// The bytes of each column, or of the records.
    pub columns: Vec<Vec<u8>>,
    /// Where these points are in the list of indexes.
    pub numbers: Range<usize>,
}

/// Calls `encode` with the picked points of each part, in parallel, and `write` with what it made, in order.
///
/// `indexes` must ascend. A part that has none of them is not decoded.
pub(crate) fn emit<T: Send>(
    scan: &Scan<'_>,
    shape: Shape<'_>,
    indexes: &[u64],
    threads: usize,
    encode: impl Fn(Picked) -> Result<T> + Sync,
    write: impl FnMut(T) -> io::Result<()>,
) -> io::Result<()> {
    let schema = scan.source.schema();
    let (request, layout) = shape.request(&schema);
    let reader = HostReader::new(request, &layout, threads, true).map_err(io::Error::other)?;
    let (to_writer, encoded) = unbounded();
    let (give_permit, permits) = unbounded();
    for _ in 0..PERMITS_A_THREAD * threads {
        give_permit.send(()).expect("the receiver is held here");
    }
    let picker = |_| Picker {
        shape,
        schema: &schema,
        indexes,
        picked: Picked::default(),
        encode: &encode,
        permits: permits.clone(),
        to_writer: to_writer.clone(),
    };
    let mut sink = HostSink { reader, workers: (0..threads).map(picker).collect() };
    drop(to_writer);

    let (written, read) = host::join(|| write_in_order(encoded, give_permit, write), move || run_pass(scan, &mut sink))
        .map_err(io::Error::other)?;
    // A failure to write stops the read too, so it comes first.
    let written = written?;
    read.map_err(io::Error::other)?;
    expect_all(written, indexes)
}

/// Fails unless a point was written for each index.
pub(super) fn expect_all(written: usize, indexes: &[u64]) -> io::Result<()> {
    if written != indexes.len() {
        let error = Error::input("these are not the points that were thinned");
        return Err(io::Error::other(error.help("the inputs must not change until the output is written")));
    }
    Ok(())
}

/// Reads these columns of every point, in no order, and says whether `holds` is true of any segment.
pub(crate) fn any_segment(
    scan: &Scan<'_>,
    places: &[usize],
    threads: usize,
    holds: impl Fn(&HostSegment<'_>) -> bool + Sync,
) -> Result<bool> {
    struct Search<'a>(&'a (dyn Fn(&HostSegment<'_>) -> bool + Sync), &'a AtomicBool);
    impl Worker for Search<'_> {
        const SPAN: &'static str = "read and search";

        fn is_ready(&mut self) -> bool {
            !self.1.load(Relaxed)
        }

        fn visit(&mut self, segment: &HostSegment<'_>) -> Result<()> {
            self.1.fetch_or((self.0)(segment), Relaxed);
            Ok(())
        }
    }
    let found = AtomicBool::new(false);
    let (request, layout) = Shape::Columns(places).request(&scan.source.schema());
    let workers = (0..threads).map(|_| Search(&holds, &found)).collect();
    run_pass(scan, &mut HostSink { reader: HostReader::new(request, &layout, threads, false)?, workers })?;
    Ok(found.into_inner())
}

impl Shape<'_> {
    fn request(self, schema: &[Column]) -> (Request, Layout) {
        let places = if let Self::Columns(places) = self { places } else { &[] };
        let dtypes = Vec::from_iter(places.iter().map(|&place| schema[place].dtype()));
        let mut layout = Layout::new(&dtypes, READ_AT_ONCE);
        if let Self::Records { inputs, .. } = self {
            layout.offsets = vec![0];
            layout.bytes = READ_AT_ONCE * inputs.iter().map(|&(_, stride)| stride).max().unwrap_or(0);
        }
        (Request { columns: places.to_vec(), part_points: PART_POINTS }, layout)
    }
}

/// A part's number, how many of its points were picked, and what they were encoded as if there were any.
type Encoded<T> = (u64, usize, Option<T>);

/// Returns how many points were written. It stops early if a thread says, with `None`, that it has gone.
fn write_in_order<T>(
    encoded: Receiver<Option<Encoded<T>>>,
    give_permit: Sender<()>,
    mut write: impl FnMut(T) -> io::Result<()>,
) -> io::Result<usize> {
    let mut early = BTreeMap::new();
    let mut next_part = 0;
    let mut written = 0;
    while let Ok(Some((part, points, made))) = encoded.recv() {
        early.insert(part, (points, made));
        while let Some((points, made)) = early.remove(&next_part) {
            made.map_or(Ok(()), &mut write)?;
            written += points;
            next_part += 1;
            // If nobody listens, every part has been claimed.
            let _ = give_permit.send(());
        }
    }
    Ok(written)
}

struct Picker<'a, T> {
    shape: Shape<'a>,
    schema: &'a [Column],
    indexes: &'a [u64],
    /// The points so far of the part at hand.
    picked: Picked,
    encode: &'a (dyn Fn(Picked) -> Result<T> + Sync),
    permits: Receiver<()>,
    to_writer: Sender<Option<Encoded<T>>>,
}

impl<T> Picker<'_, T> {
    /// The places in the list of those indexes that are in a range.
    fn numbers_in(&self, range: Range<u64>) -> Range<usize> {
        let below = |end| self.indexes.partition_point(|&index| index < end);
        below(range.start)..below(range.end)
    }
}

impl<T: Send> Worker for Picker<'_, T> {
    const SPAN: &'static str = "read and pick";

    fn is_ready(&mut self) -> bool {
        self.permits.recv().is_ok()
    }

    fn wants(&self, indexes: Range<u64>) -> bool {
        !self.numbers_in(indexes).is_empty()
    }

    fn visit(&mut self, segment: &HostSegment<'_>) -> Result<()> {
        let numbers = self.numbers_in(segment.first_index..segment.first_index + segment.points as u64);
        let rows = self.indexes[numbers.clone()].iter().map(|index| (index - segment.first_index) as usize);
        if self.picked.columns.is_empty() {
            self.picked = Picked { columns: vec![Vec::new(); segment.columns.len()], numbers: numbers.clone() };
        }
        self.picked.numbers.end = numbers.end;
        for (at, (picked, stored)) in self.picked.columns.iter_mut().zip(segment.columns).enumerate() {
            let start = picked.len();
            let size = match self.shape {
                Shape::Columns(places) => self.schema[places[at]].dtype().size(),
                Shape::Records { inputs, .. } => {
                    inputs[inputs.partition_point(|&(end, _)| end <= segment.first_index)].1
                }
            };
            for row in rows.clone() {
                picked.extend_from_slice(&stored[row * size..][..size]);
            }
            if let Shape::Columns(places) = self.shape
                && self.schema[places[at]].is_scaled()
            {
                picked.resize(start + numbers.len() * size_of::<f64>(), 0);
                segment.decodes[at].widen_in_place(self.schema[places[at]].dtype(), &mut picked[start..]);
            }
        }
        Ok(())
    }

    fn end_part(&mut self, number: u64) -> Result<()> {
        let picked = std::mem::take(&mut self.picked);
        let points = picked.numbers.len();
        let made = if points > 0 { Some((self.encode)(picked)?) } else { None };
        // If nobody listens, the writer has failed.
        self.to_writer.send(Some((number, points, made))).map_err(|_| Error::cancelled())
    }
}

impl<T> Drop for Picker<'_, T> {
    /// A picker goes before the others only if it has failed. The writer must not wait for its part.
    fn drop(&mut self) {
        let _ = self.to_writer.send(None);
    }
}
