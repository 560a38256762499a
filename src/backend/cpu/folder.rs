//! What one thread does with each block of points: it bins them, and folds them into every cell that they count in.

use bytemuck::Pod;

use super::store::Store;
use super::user::{HostLaunch, addresses_of};
use super::words::WordMaker;
use super::{Compiled, Worker};
use crate::backend::PassSpec;
use crate::backend::binning::{
    Binner, CellIndexes, Deriver, HostSegment, Rows, Spreader, VectorRows, ZoneWalker, image_count, take_to_image,
};
use crate::backend::sort::{Record, Runs, with_record};
use crate::geometry::SparseCellIndex;
use crate::program::kernel::{Addresses, Feed, PassCounters, RecordShape, SortBuffer, SortBufferArgument};
use crate::util::error::Result;
use crate::util::host::{self, HostBuffer};

pub(super) struct FoldWorker<'a> {
    deriver: Deriver,
    binner: Binner,
    /// Only in a pass that bins on whole axes: the periodic images that are being folded.
    image: Option<Box<CellIndexes>>,
    spreader: Option<Spreader>,
    zone_walker: Option<ZoneWalker<'a>>,
    folder: Folder<'a>,
}

impl<'a> FoldWorker<'a> {
    /// `run` is the number of records in a sorted run.
    pub(super) fn new(
        spec: &'a PassSpec,
        mut store: Store<'a>,
        sparse_index: Option<&'a SparseCellIndex>,
        kernel: Option<&'a Compiled>,
        runs: &'a Runs,
        run: usize,
    ) -> Result<Self> {
        let program = &spec.program;
        let unsorted = program.sort_buffers.iter().map(|buffer| Unsorted::new(buffer, run));
        let mut unsorted = unsorted.collect::<Result<Vec<_>>>()?;
        let user = kernel.map(|kernel| {
            let sort_buffers = unsorted.iter_mut().map(Unsorted::argument).collect();
            let addresses = Addresses { planes: store.addresses(), sort_buffers, ..addresses_of(spec, sparse_index) };
            (kernel, HostLaunch::new(spec, addresses))
        });
        Ok(Self {
            deriver: Deriver::new(program),
            binner: Binner::new(spec),
            image: spec.bins_on_whole_axes().then(CellIndexes::boxed),
            spreader: Spreader::new(spec),
            zone_walker: ZoneWalker::new(spec),
            folder: Folder {
                spec,
                word_maker: WordMaker::new(),
                vector_room: Vec::new(),
                store,
                sparse_index,
                user,
                runs,
                unsorted,
            },
        })
    }

    /// Folds all that is still queued, and sorts the last records.
    pub(super) fn finish(self) -> Result<()> {
        let Folder { mut unsorted, runs, store, .. } = self.folder;
        store.finish();
        unsorted.iter_mut().enumerate().try_for_each(|(number, unsorted)| unsorted.hand_over(runs, number))
    }
}

impl Worker for FoldWorker<'_> {
    fn visit(&mut self, segment: &HostSegment<'_>) -> Result<()> {
        let Self { deriver, binner, image, spreader, zone_walker, folder } = self;
        let spec = folder.spec;
        deriver.for_each_block(spec, segment, |rows| {
            let binned = binner.bin(spec, rows);
            // Binning has done the same for the axes.
            for (number, input) in spec.program.inputs.iter().enumerate() {
                if input.is_named && !spec.program.axes.contains(&number) {
                    host::prefetch_beyond(rows.stored(number));
                }
            }
            if let Some(walker) = zone_walker {
                walker.begin(rows);
                while let Some(binned) = walker.step() {
                    folder.fold(rows, &mut walker.cells, binned)?;
                }
            }
            let Some(image) = image else {
                return folder.fold_around(rows, &mut binner.own_cells, binned, spreader);
            };
            for number in 0..image_count(spec) {
                let binned = take_to_image(spec, &binner.own_cells, number, image, rows.len());
                folder.fold_around(rows, image, binned, spreader)?;
            }
            Ok(())
        })
    }

    fn take_counters(&mut self) -> PassCounters {
        let mut counters = self.binner.take_counters(&mut self.deriver);
        if let Some((_, launch)) = &mut self.folder.user {
            counters.merge(&launch.take_counters());
        }
        counters
    }
}

/// All that one thread does with points whose cells are known.
struct Folder<'a> {
    spec: &'a PassSpec,
    word_maker: WordMaker,
    /// For a block of a vector whose elements the source keeps apart.
    vector_room: Vec<u64>,
    store: Store<'a>,
    sparse_index: Option<&'a SparseCellIndex>,
    /// The user's kernel, if the program has one.
    user: Option<(&'a Compiled, HostLaunch)>,
    runs: &'a Runs,
    /// For each sort buffer.
    unsorted: Vec<Unsorted>,
}

impl Folder<'_> {
    /// Folds points into their own cells, or else into each cell that is within the radius. `binned` of them have a cell.
    fn fold_around(
        &mut self,
        rows: &Rows<'_>,
        own: &mut CellIndexes,
        binned: usize,
        spreader: &mut Option<Spreader>,
    ) -> Result<()> {
        let Some(spreader) = spreader.as_mut().filter(|_| binned > 0) else { return self.fold(rows, own, binned) };
        for neighbour in 0..self.spec.extent.neighbours() {
            let binned = spreader.spread(self.spec, rows, own, neighbour);
            self.fold(rows, &mut spreader.moved, binned)?;
        }
        Ok(())
    }

    fn fold(&mut self, rows: &Rows<'_>, indexes: &mut CellIndexes, binned: usize) -> Result<()> {
        let program = &self.spec.program;
        if binned == 0 && !program.reaches_all() {
            return Ok(());
        }
        if let Some(index) = self.sparse_index {
            indexes.assign_slots(index, rows.len())?;
        }
        let cells = &indexes.cells.0[..rows.len()];
        let rows = &rows.in_cells(indexes, self.spec);
        for (number, plane) in program.planes.iter().enumerate() {
            if !program.takes_words(number) || !self.store.has(number) {
                continue;
            }
            let (cells, words) = self.word_maker.feed(plane, rows, cells, binned == cells.len());
            self.store.fold(number, cells, words);
        }
        for (number, plane) in program.planes.iter().enumerate() {
            if let Feed::Elements { inputs, word } = &plane.feed {
                let vectors = VectorRows::new(rows, inputs, &mut self.vector_room);
                self.store.fold_vectors(number, cells, vectors, *word);
            }
        }
        for (number, (buffer, unsorted)) in program.sort_buffers.iter().zip(&mut self.unsorted).enumerate() {
            match buffer {
                SortBuffer::Points(_) => unsorted.make_room(binned, self.runs, number)?,
                SortBuffer::Values(values) => {
                    with_record!(values, R => for (cell, value) in self.word_maker.values(values, rows, cells) {
                        unsorted.make_room(1, self.runs, number)?;
                        unsorted.push(R::new(cell, value));
                    });
                }
                SortBuffer::Samples(samples) => {
                    for record in self.word_maker.samples(samples, rows, cells) {
                        unsorted.make_room(1, self.runs, number)?;
                        unsorted.push(record);
                    }
                }
            }
        }
        if let Some((kernel, launch)) = &mut self.user {
            // SAFETY: the store has the planes, and is shared only if the kernel was compiled to share. Room was just made.
            unsafe { launch.fold(kernel, rows, indexes) };
            if self.sparse_index.is_some_and(SparseCellIndex::overflowed) {
                return Err(SparseCellIndex::overflow());
            }
        }
        Ok(())
    }
}

/// One thread's records for one sort buffer, until they make a run. A user's kernel appends to it by address.
struct Unsorted {
    shape: RecordShape,
    capacity: usize,
    records: HostBuffer,
    count: u64,
}

impl Unsorted {
    fn new(buffer: &SortBuffer, capacity: usize) -> Result<Self> {
        let shape = buffer.shape();
        Ok(Self { shape, capacity, records: HostBuffer::zeroed(capacity * shape.bytes())?, count: 0 })
    }

    /// The addresses hold while it stays where it is, in its list.
    fn argument(&mut self) -> SortBufferArgument {
        let records = self.records.as_mut_ptr().expose_provenance() as u64;
        SortBufferArgument { records, count: (&raw mut self.count).expose_provenance() as u64 }
    }

    #[inline]
    fn make_room(&mut self, more: usize, runs: &Runs, sort_buffer: usize) -> Result<()> {
        if self.count as usize + more > self.capacity { self.hand_over(runs, sort_buffer) } else { Ok(()) }
    }

    #[inline]
    fn push<R: Pod>(&mut self, record: R) {
        self.records.cast_mut()[self.count as usize] = record;
        self.count += 1;
    }

    fn hand_over(&mut self, runs: &Runs, sort_buffer: usize) -> Result<()> {
        let words = std::mem::take(&mut self.count) as usize * self.shape.words;
        runs.sort_and_add(sort_buffer, self.shape, &self.records.cast()[..words])
    }
}
