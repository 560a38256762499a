//! Calls a user's compiled kernel on blocks of points.

use super::Compiled;
use crate::backend::PassSpec;
use crate::backend::binning::{CellIndexes, Rows, VectorRows};
use crate::geometry::{NO_CELL, SparseCellIndex};
use crate::program::kernel::{Addresses, Binning, Launch, PassCounters, SparseArgument};

pub(super) fn address<T>(values: &[T]) -> u64 {
    values.as_ptr().expose_provenance() as u64
}

/// Where a pass's cell edges, tables and directory of occupied cells are.
pub(super) fn addresses_of(spec: &PassSpec, index: Option<&SparseCellIndex>) -> Addresses {
    let binners = spec.binners.iter().map(|binner| [address(&binner.edges.thresholds), address(&binner.centres)]);
    Addresses {
        binners: binners.collect(),
        tables: spec.program.tables().iter().map(|values| address(values)).collect(),
        sparse: index.map_or_else(SparseArgument::default, |index| SparseArgument {
            keys: index.keys_address(),
            assign: (assign as *const ()).expose_provenance() as u64,
            index: address(std::slice::from_ref(index)),
        }),
        ..Addresses::default()
    }
}

/// One thread's launch, with the memory of its own that the kernel reaches by address.
pub(super) struct HostLaunch {
    pub launch: Launch,
    /// The inputs that the kernel is given, in the launch's groups.
    groups: Vec<Vec<usize>>,
    /// For each group that is a vector, room for a block with each point's elements side by side.
    vectors: Vec<Vec<u64>>,
    /// It has one element.
    counters: Vec<PassCounters>,
}

impl HostLaunch {
    pub(super) fn new(spec: &PassSpec, mut addresses: Addresses) -> Self {
        let mut counters = vec![PassCounters::default()];
        addresses.counters = counters.as_mut_ptr().expose_provenance() as u64;
        let launch = Launch::new(&spec.program, Binning::Host, &spec.binners, false, &addresses);
        let groups = spec.program.sent_groups(Binning::Host);
        Self { launch, vectors: vec![Vec::new(); groups.len()], groups, counters }
    }

    /// `cells` is the address of the block's [`CellIndexes`], if it has any.
    pub(super) fn aim(&mut self, rows: &Rows<'_>, cells: u64) {
        let groups = self.groups.iter().zip(&mut self.vectors).map(|(inputs, room)| match inputs[..] {
            [input] => (rows.input_address(input), 0),
            _ => (VectorRows::new(rows, inputs, room).address(), rows.dtype(inputs[0]).size() as i64),
        });
        self.launch.aim_groups(rows.len(), rows.first_index(), cells, groups);
    }

    pub(super) fn words(&mut self) -> *const u64 {
        self.launch.in_phase(0).as_ptr()
    }

    /// What the kernel has reported since this was last asked.
    pub(super) fn take_counters(&mut self) -> PassCounters {
        // SAFETY: the kernel has returned, and the address that it has stays valid.
        unsafe { self.counters.as_mut_ptr().replace(PassCounters::default()) }
    }

    /// Folds a block into the planes, and appends its records if the kernel gathers.
    ///
    /// # Safety
    /// The launch's planes must be alive. No other thread may touch those that the kernel writes, unless it was compiled
    /// to share them. Any sort buffer of the kernel's must have room for the block.
    pub(super) unsafe fn fold(&mut self, kernel: &Compiled, rows: &Rows<'_>, indexes: &CellIndexes) {
        self.aim(rows, address(std::slice::from_ref(indexes)));
        // SAFETY: the launch describes this block, for the program that the kernel was compiled from.
        unsafe { (kernel.entry)(self.words(), give_way) };
    }
}

/// The kernel calls this while another thread has the lock that it wants.
pub(super) extern "C" fn give_way() {
    std::thread::yield_now();
}

/// The slot of a cell that the kernel writes to. If there is none left, the write is dropped and the pass then fails.
extern "C" fn assign(index: &SparseCellIndex, x: u32, y: u32, z: u32) -> u32 {
    let mut slot = [0];
    index.assign(&mut slot, |_| [x, y, z]).map_or(NO_CELL, |()| slot[0])
}
