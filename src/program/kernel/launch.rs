//! The one argument of a compiled program: `gf::Launch` in kernels/common/launch.cuh.
//!
//! Its arrays are as long as the program needs, so it is built here as 8-byte words. Each field is added under its name
//! in C++, and [`Launch::layout_checks`] makes the compiler confirm that the field is where it was put.

use std::ops::Range;

use bytemuck::Pod;

use super::table::MOST_AXES;
use super::{Binning, PassCounters, Program, Table};
use crate::geometry::{AxisBinner, WholeAxis};
use crate::source::points::{Decode, Dtype};
use crate::util::error::{Error, Result};
use crate::util::shared_struct::{layout_checks, shared_struct};

shared_struct! {
    struct InputArgument as "gf::Input" {
        stored: u64,
        stride: i64,
        multiply: f64,
        add: f64,
        divide: f64,
    }
}

shared_struct! {
    struct BinnerArgument as "gf::AxisBinner" {
        thresholds: u64,
        centres: u64,
        low: f64,
        per_step: f64,
        cells: u64,
        margin: u64,
        spread: u64,
        is_cut: [u32; 2],
    }
}

shared_struct! {
    struct RasterArgument as "gf::Raster" {
        values: u64,
        width: u32,
        height: u32,
        corner: [f64; 2],
        cell: [f64; 2],
    }
}

shared_struct! {
    pub(crate) struct SortBufferArgument as "gf::SortBuffer" {
        records: u64,
        count: u64,
    }
}

shared_struct! {
    struct TableArgument as "gf::Table" {
        values: u64,
        size: u64,
        axes: i32,
        lengths: [i32; MOST_AXES],
    }
}

impl TableArgument {
    fn new(table: &Table, values: u64) -> Self {
        let mut lengths = [0; MOST_AXES];
        for (length, &own) in lengths.iter_mut().zip(table.shape()) {
            *length = own.try_into().unwrap_or(i32::MAX);
        }
        Self { values, size: table.len() as u64, axes: table.shape().len() as i32, lengths }
    }
}

shared_struct! {
    /// What finds the slot of a cell, where only the occupied cells are stored.
    #[derive(Default)]
    pub(crate) struct SparseArgument as "gf::Sparse" {
        keys: u64,
        /// On the host, a function that gives a cell its slot, and that function's first argument.
        assign: u64,
        index: u64,
    }
}

shared_struct! {
    /// The second argument of an entry point that calls a user's `gather` or `finish`.
    pub(crate) struct CellRun as "gf::CellRun" {
        /// The slots of the planes to work on.
        first: u64,
        end: u64,
        /// For `gather`: the address of sorted records, and how many they are.
        records: u64,
        count: u64,
    }
}

/// Where one input of a segment lies, on whichever device runs the launch.
#[derive(Clone, Copy)]
pub(crate) struct InputAddress {
    /// The address of the first point's number.
    pub first: u64,
    /// The bytes from one point's number to the next. It may be negative or zero.
    pub stride: i64,
    pub decode: Decode,
}

impl InputAddress {
    /// For numbers that lie one after another.
    pub(crate) fn contiguous(first: u64, dtype: Dtype, decode: Decode) -> Self {
        Self { first, stride: dtype.size() as i64, decode }
    }
}

/// Where a pass's memory is, on whichever device runs it.
#[derive(Clone, Default)]
pub(crate) struct Addresses {
    /// The thresholds and the centres of each axis.
    pub binners: Vec<[u64; 2]>,
    pub counters: u64,
    pub planes: Vec<u64>,
    pub sort_buffers: Vec<SortBufferArgument>,
    pub tables: Vec<u64>,
    pub rasters: Vec<u64>,
    pub sparse: SparseArgument,
    /// Each plane is `copies` runs of `cells` states.
    pub cells: usize,
    pub copies: usize,
}

#[derive(Default)]
pub(crate) struct Launch {
    words: Vec<u64>,
    /// The name of each field, and its words.
    fields: Vec<(&'static str, Range<usize>)>,
    /// For each input in the launch, how many of the program's it stands for, and the first one's name.
    groups: Vec<(usize, String)>,
}

impl Launch {
    /// A launch with all that holds for the whole pass. The rest is set for each segment.
    pub(crate) fn new(
        program: &Program,
        binning: Binning,
        binners: &[AxisBinner],
        track_range: bool,
        at: &Addresses,
    ) -> Self {
        let whole_axes = binners.iter().map(|binner| binner.whole).take(program.whole_axes());
        let binners = binners.iter().zip(&at.binners).map(|(binner, &[thresholds, centres])| BinnerArgument {
            thresholds,
            centres,
            low: binner.edges.low,
            per_step: binner.edges.per_step,
            cells: binner.cells.into(),
            margin: binner.margin.into(),
            spread: binner.spread.into(),
            is_cut: binner.is_cut.map(u32::from),
        });
        let rasters = program.rasters.iter().zip(&at.rasters).map(|(raster, &values)| RasterArgument {
            values,
            width: raster.width as u32,
            height: raster.height as u32,
            corner: raster.corner,
            cell: raster.cell,
        });
        let tables = program.tables().iter().zip(&at.tables);
        let tables = tables.map(|(table, &values)| TableArgument::new(table, values));
        let params = program.user.as_ref().map_or(&[][..], |user| &user.kernel.declared.params);

        let groups = program.sent_groups(binning);
        let vectors = groups.iter().filter(|group| group.len() > 1).count();
        let described = |group: &Vec<usize>| (group.len(), program.column(group[0]).name().to_owned());

        let mut launch = Self { groups: groups.iter().map(described).collect(), ..Self::default() };
        for name in ["phase", "points", "first_index", "cell_of_point"] {
            launch.add(name, &[0]);
        }
        launch.add_array::<InputArgument>("inputs", groups.len(), []);
        launch.add_array::<i64>("spacings", vectors, []);
        launch.add_array("binners", program.axes.len(), binners);
        launch.add_array("whole_axes", program.whole_axes(), whole_axes);
        launch.add_array("rasters", program.rasters.len(), rasters);
        launch.add("cells", &[at.cells as u64]);
        launch.add("copies", &[at.copies as u64]);
        launch.add("sparse", bytemuck::cast_slice(&[at.sparse]));
        launch.add("track_range", &[track_range.into()]);
        launch.add("counters", &[at.counters]);
        launch.add_array("planes", program.planes.len(), at.planes.iter().copied());
        launch.add_array::<u64>("outputs", program.outputs.len(), []);
        launch.add_array("sort_buffers", program.sort_buffers.len(), at.sort_buffers.iter().copied());
        launch.add_array("params", params.len(), params.iter().map(|&(_, value)| value));
        launch.add_array("tables", program.tables().len(), tables);
        launch
    }

    /// C++ that compiles only if its `gf::Launch` is laid out as this program's launches are.
    pub(super) fn layout_checks(program: &Program, binning: Binning) -> String {
        let Self { words, fields, .. } = Self::new(program, binning, &[], false, &Addresses::default());
        let fields = Vec::from_iter(fields.into_iter().map(|(name, words)| (name, 8 * words.start, 8 * words.len())));
        [
            layout_checks("gf::Launch", 8 * words.len(), &fields),
            InputArgument::layout_checks(),
            BinnerArgument::layout_checks(),
            WholeAxis::layout_checks(),
            CellRun::layout_checks(),
            RasterArgument::layout_checks(),
            SortBufferArgument::layout_checks(),
            TableArgument::layout_checks(),
            SparseArgument::layout_checks(),
            PassCounters::layout_checks(),
        ]
        .concat()
    }

    /// Fails if the launch is larger than the arguments that every GPU takes.
    pub(crate) fn expect_to_fit_a_gpu(program: &Program, binning: Binning) -> Result<()> {
        const MOST_BYTES: usize = 4096;
        let bytes = 8 * Self::new(program, binning, &[], false, &Addresses::default()).words.len();
        if bytes <= MOST_BYTES {
            return Ok(());
        }
        Err(Error::usage("the job has too many columns, planes, tables and bands of lookups for a GPU")
            .because(format!("their addresses take {bytes} bytes, and a launch has room for {MOST_BYTES}"))
            .help("split its statistics between jobs, or run it on the CPU"))
    }

    /// Aims the launch at a segment. It fails if the elements of a packed vector are not evenly spaced.
    ///
    /// `inputs` has each input that is sent. `cells` is the address of the points' cells, if the host found them.
    pub(crate) fn aim(
        &mut self,
        points: usize,
        first_index: u64,
        cells: u64,
        mut inputs: impl Iterator<Item = InputAddress>,
    ) -> Result<()> {
        let group = |(length, name): &(usize, String)| {
            let elements = Vec::from_iter(inputs.by_ref().take(*length));
            let spacing = even_spacing(&elements).ok_or_else(|| {
                Error::usage(format!("`{name}` and the other elements of its vector are separate arrays on the GPU"))
                    .help("stack them into one array, with a row for each point")
            })?;
            Ok((elements[0], spacing))
        };
        let groups = self.groups.iter().map(group).collect::<Result<Vec<_>>>()?;
        self.aim_groups(points, first_index, cells, groups.into_iter());
        Ok(())
    }

    /// Like [`aim`](Self::aim), given the first input of each group and the bytes from each element to the next.
    pub(crate) fn aim_groups(
        &mut self,
        points: usize,
        first_index: u64,
        cells: u64,
        groups: impl Iterator<Item = (InputAddress, i64)>,
    ) {
        self.field("points")[0] = points as u64;
        self.field("first_index")[0] = first_index;
        self.field("cell_of_point")[0] = cells;
        let singles = self.groups.iter().filter(|(length, _)| *length == 1).count();
        for (group, (InputAddress { first, stride, decode }, spacing)) in groups.enumerate() {
            let Decode { multiply, add, divide } = decode;
            let argument = InputArgument { stored: first, stride, multiply, add, divide };
            bytemuck::cast_slice_mut(self.field("inputs"))[group] = argument;
            if let Some(vector) = group.checked_sub(singles) {
                self.field("spacings")[vector] = spacing as u64;
            }
        }
    }

    /// Sets where each of the program's outputs is written.
    pub(crate) fn set_outputs(&mut self, addresses: &[u64]) {
        self.field("outputs")[..addresses.len()].copy_from_slice(addresses);
    }

    /// The whole argument, for one phase of the fold.
    pub(crate) fn in_phase(&mut self, phase: usize) -> &[u64] {
        self.field("phase")[0] = phase as u64;
        &self.words
    }

    fn add(&mut self, name: &'static str, words: &[u64]) {
        let start = self.words.len();
        self.words.extend(words);
        self.fields.push((name, start..self.words.len()));
    }

    /// C++ has no empty arrays, so each has a spare element. Elements that are not given are zero.
    fn add_array<T: Pod>(&mut self, name: &'static str, length: usize, elements: impl IntoIterator<Item = T>) {
        let mut elements = Vec::from_iter(elements);
        elements.resize(length + 1, T::zeroed());
        self.add(name, bytemuck::cast_slice(&elements));
    }

    fn field(&mut self, name: &str) -> &mut [u64] {
        let (_, words) = self.fields.iter().find(|(other, _)| *other == name).expect("a launch has every field");
        &mut self.words[words.clone()]
    }
}

/// The bytes from each element to the next, if that is the same for every element and every point.
fn even_spacing(elements: &[InputAddress]) -> Option<i64> {
    let spacing_of = |pair: &[InputAddress]| pair[1].first.wrapping_sub(pair[0].first) as i64;
    let spacing = elements.get(..2).map_or(0, spacing_of);
    let is_even = |pair: &[InputAddress]| spacing_of(pair) == spacing && pair[1].stride == pair[0].stride;
    elements.windows(2).all(is_even).then_some(spacing)
}
