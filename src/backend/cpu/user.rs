//! Calls a user's fold kernel on blocks, and folds what it lists into the planes.

use std::ffi::c_void;

use bytemuck::{Pod, Zeroable};

use super::Compiled;
use super::store::Store;
use crate::backend::PassSpec;
use crate::backend::binning::Rows;
use crate::geometry::{NO_CELL, SparseCellIndex};
use crate::program::kernel::{Addresses, Binning, Launch, PassCounters, Program, SparseArgument};
use crate::util::error::Result;
use crate::util::host::HostBuffer;

const LIST_LENGTH: usize = 1024;

/// As `gf::List` in kernels/host/fold.h.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct List {
    length: u64,
    cells: [u32; LIST_LENGTH],
    words: [u64; 3 * LIST_LENGTH],
}

pub(super) struct Runner<'a> {
    program: &'a Program,
    kernel: &'a Compiled,
    launch: Launch,
    sent: Vec<usize>,
    /// A [`List`] for each plane. The kernel reaches these and the counters by their addresses.
    lists: HostBuffer,
    counters: HostBuffer,
}

/// What the kernel hands back to [`flush`].
struct Context<'r, 's> {
    program: &'r Program,
    lists: *mut List,
    store: &'r mut Store<'s>,
}

pub(super) fn address<T>(values: &[T]) -> u64 {
    values.as_ptr().expose_provenance() as u64
}

pub(super) fn table_addresses(program: &Program) -> Vec<u64> {
    program.tables().iter().map(|values| address(values)).collect()
}

impl<'a> Runner<'a> {
    pub(super) fn new(spec: &'a PassSpec, kernel: &'a Compiled, index: Option<&'a SparseCellIndex>) -> Result<Self> {
        let program = &spec.program;
        let mut lists = HostBuffer::zeroed(program.planes.len() * size_of::<List>())?;
        let mut counters = HostBuffer::zeroed(size_of::<PassCounters>())?;
        let [first_list, counters_address] =
            [&mut lists, &mut counters].map(|pages| pages.as_mut_ptr().expose_provenance() as u64);
        let addresses = Addresses {
            binners: spec
                .binners
                .iter()
                .map(|binner| [address(&binner.edges.thresholds), address(&binner.centres)])
                .collect(),
            counters: counters_address,
            planes: (first_list..).step_by(size_of::<List>()).take(program.planes.len()).collect(),
            tables: table_addresses(program),
            sparse: index.map_or_else(SparseArgument::default, |index| SparseArgument {
                keys: index.keys_address(),
                assign: (assign as *const ()).expose_provenance() as u64,
                index: address(std::slice::from_ref(index)),
            }),
            ..Addresses::default()
        };
        let launch = Launch::new(program, Binning::Host, &spec.binners, false, &addresses);
        Ok(Self { program, kernel, launch, sent: program.sent(Binning::Host), lists, counters })
    }

    pub(super) fn fold(&mut self, rows: &Rows<'_>, cells: &[u32], store: &mut Store<'_>) {
        let inputs = self.sent.iter().map(|&input| rows.input_address(input));
        self.launch.aim(rows.len(), rows.first_index(), address(cells), inputs);
        let mut context = Context { program: self.program, lists: self.lists.as_mut_ptr().cast(), store };
        // SAFETY: the launch describes this block and our lists, for the program that the kernel was compiled from.
        unsafe { (self.kernel.entry)(self.launch.in_phase(0).as_ptr(), Some(flush), (&raw mut context).cast()) };
    }

    /// Folds what is still listed. Returns how often the kernel went past its reach.
    pub(super) fn finish(mut self, store: &mut Store<'_>) -> u64 {
        self.lists.cast_mut().iter_mut().enumerate().for_each(|(plane, list)| empty(self.program, plane, list, store));
        self.counters.cast::<PassCounters>()[0].out_of_reach
    }
}

/// The slot of a cell that the kernel writes to. If there is none left, the write is dropped and the pass then fails.
extern "C" fn assign(index: &SparseCellIndex, x: u32, y: u32, z: u32) -> u32 {
    let mut slot = [0];
    index.assign(&mut slot, |_| [x, y, z]).map_or(NO_CELL, |()| slot[0])
}

unsafe extern "C" fn flush(context: *mut c_void, plane: u64) {
    // SAFETY: this is the context of the call that is under way, and the kernel waits while its list is emptied.
    let (context, list) = unsafe {
        let context = &mut *context.cast::<Context<'_, '_>>();
        let list = &mut *context.lists.add(plane as usize);
        (context, list)
    };
    empty(context.program, plane as usize, list, context.store);
}

fn empty(program: &Program, plane: usize, list: &mut List, store: &mut Store<'_>) {
    let length = std::mem::take(&mut list.length) as usize;
    store.fold(plane, &list.cells[..length], &list.words[..length * program.planes[plane].op.words()]);
}
