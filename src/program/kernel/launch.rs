//! The one argument of a compiled program: `gf::Launch` in kernels/common/points.cuh, as 8-byte words.

use super::{Binning, Program};
use crate::geometry::AxisBinner;
use crate::source::points::Decode;

/// Where a pass's memory is, on whichever device runs it.
#[derive(Default)]
pub(crate) struct Addresses {
    /// Of the thresholds and the centres of each axis.
    pub binners: Vec<[u64; 2]>,
    pub counters: u64,
    /// For a map, one, which is set for each segment.
    pub planes: Vec<u64>,
    /// Of the records and the count of each sort buffer.
    pub sort_buffers: Vec<[u64; 2]>,
    pub tables: Vec<u64>,
    /// Each plane is `copies` runs of `cells` states.
    pub cells: usize,
    pub copies: usize,
}

pub(crate) struct Launch {
    words: Vec<u64>,
    first_plane: usize,
}

const FIRST_INPUT: usize = 4;
const INPUT_WORDS: usize = 4;

impl Launch {
    /// With all that holds for the whole pass.
    pub(crate) fn new(
        program: &Program,
        binning: Binning,
        binners: &[AxisBinner],
        track_range: bool,
        at: &Addresses,
    ) -> Self {
        let mut words = vec![0; FIRST_INPUT + INPUT_WORDS * (program.sent(binning).len() + 1)];
        for (binner, &[thresholds, centres]) in binners.iter().zip(&at.binners) {
            let edges = &binner.edges;
            words.extend([thresholds, centres, edges.low.to_bits(), edges.per_step.to_bits(), edges.cells().into()]);
            words.extend([binner.margin, binner.spread].map(u64::from));
        }
        words.extend([0; 7]);
        words.extend([at.cells as u64, at.copies as u64, track_range.into(), at.counters]);
        let first_plane = words.len();
        words.extend(at.planes.iter().chain(&[0]).chain(at.sort_buffers.as_flattened()).chain(&[0; 2]));
        let user = program.user.iter();
        words.extend(
            user.clone().flat_map(|user| &user.kernel.declared.params).map(|(_, value)| value.to_bits()).chain([0]),
        );
        let tables = user.flat_map(|user| &user.tables).zip(&at.tables);
        words.extend(tables.flat_map(|(values, &address)| [address, values.len() as u64]).chain([0; 2]));
        Self { words, first_plane }
    }

    /// Aims it at a segment. `inputs` are those that the program sends, and `placed` the cells if the host found them.
    pub(crate) fn aim(
        &mut self,
        points: usize,
        first_index: u64,
        placed: u64,
        inputs: impl Iterator<Item = (u64, Decode)>,
    ) {
        self.words[1..FIRST_INPUT].copy_from_slice(&[points as u64, first_index, placed]);
        for (words, (address, decode)) in self.words[FIRST_INPUT..].chunks_mut(INPUT_WORDS).zip(inputs) {
            words.copy_from_slice(&[address, decode.multiply.to_bits(), decode.add.to_bits(), decode.divide.to_bits()]);
        }
    }

    /// Where a map writes.
    pub(crate) fn set_output(&mut self, address: u64) {
        self.words[self.first_plane] = address;
    }

    pub(crate) fn in_phase(&mut self, phase: usize) -> &[u64] {
        self.words[0] = phase as u64;
        &self.words
    }
}
