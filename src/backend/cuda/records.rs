//! The kernels that list a segment's kept rows and make LAS records of them, with their memory.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Zeroable;

use super::{Context, Memory, Module, Shape};
use crate::pipeline::{Device, Segment};
use crate::plan::RecordBuffers;
use crate::source::formats::{FieldSlot, RecordField};
use crate::source::points::{Dtype, Layout, Scale};
use crate::util::error::Result;
use crate::util::kernel_files::kernel_file;
use crate::util::shared_struct::shared_struct;

// As in kernels/map/records.cu.
const MOST_FIELDS: usize = 22;
const MOST_RECORD_BYTES: usize = 38;
const TILE_ROWS: usize = 512;
const WARPS_A_BLOCK: usize = 8;
/// A program's first output is a point's fate: a number below this, which is zero if the point is kept.
pub(crate) const FATES: usize = 4;

pub(super) const ENTRIES: [&str; 3] = ["gf_count_fates", "gf_list_kept", "gf_write_records"];

/// Where things are in the list's memory: the tally, one spare record, the tiles' counts, and then the kept rows.
const SPARE_RECORD_AT: usize = 64;
const TILE_COUNTS_AT: usize = 128;

shared_struct! {
    struct Tally as "gf::RecordTally" {
        fates: [u32; FATES],
        misfit: u32,
    }
}

shared_struct! {
    struct Listing as "gf::Listing" {
        fates: u64,
        rows: u64,
        tile_counts: u64,
        kept: u64,
        tally: u64,
    }
}

shared_struct! {
    struct CopiedField as "gf::CopiedField" {
        from: u64,
        size: u32,
        at: u32,
        bytes: u32,
        shift: u32,
    }
}

shared_struct! {
    struct SetField as "gf::SetField" {
        values: u64,
        scale: f64,
        offset: f64,
        least: f64,
        end: f64,
        at: u32,
        bytes: u32,
        shift: u32,
        mask: u32,
        is_scaled: u32,
        is_float: u32,
    }
}

shared_struct! {
    struct RecordLaunch as "gf::RecordLaunch" {
        kept: u64,
        first: u64,
        count: u64,
        out: u64,
        record_bytes: u64,
        tally: u64,
        rescales: [[i64; 2]; 3],
        field_count: u32,
        set_count: u32,
        fields: [CopiedField; MOST_FIELDS],
        sets: [SetField; MOST_FIELDS],
    }
}

pub(super) fn code() -> String {
    let kernels = concat!(kernel_file!("common/prelude.cuh"), kernel_file!("map/records.cu")).into();
    let checks = [Tally::layout_checks, Listing::layout_checks, CopiedField::layout_checks, SetField::layout_checks];
    [kernels, checks.map(|checks| checks()).concat(), RecordLaunch::layout_checks()].concat()
}

/// How the records of one input differ in the output.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RecordChanges {
    /// What each stored x, y and z is multiplied by, and what is then added.
    pub rescales: [(i32, i64); 3],
    /// The standard field that each of the program's outputs after the first goes to.
    pub sets: Vec<FieldSlot>,
}

impl RecordChanges {
    pub(crate) const NONE: Self = Self { rescales: [(1, 0); 3], sets: Vec::new() };
}

/// Some rows of a segment, in order.
#[derive(Clone, Copy)]
pub(super) struct KeptRows {
    pub count: usize,
    /// Whether the list has them. Else they are all the segment's rows.
    pub are_listed: bool,
}

/// A point with a value that its field cannot hold, as it was before any change.
pub(crate) struct Misfit {
    pub index: u64,
    pub record: Vec<u8>,
    /// The new value of each field that is set.
    pub values: Vec<f64>,
}

pub(super) struct RecordMaker {
    module: Arc<Module>,
    /// Each field of a record, and the column of a segment that has it.
    fields: Vec<(RecordField, usize)>,
    record_bytes: usize,
    layout: Layout,
    /// The program's outputs, in that layout.
    outputs: Memory,
    list: Memory,
}

impl RecordMaker {
    pub(super) fn new(
        module: Arc<Module>,
        buffers: &RecordBuffers,
        fields: Vec<(RecordField, usize)>,
        record_bytes: usize,
    ) -> Result<Self> {
        assert!(record_bytes <= MOST_RECORD_BYTES && record_bytes.is_multiple_of(2));
        assert!(fields.iter().all(|(field, _)| field.at + field.bytes <= record_bytes));
        let allocate = |purpose, bytes| module.context().allocate(purpose, bytes);
        let outputs = allocate("new values", buffers.outputs.bytes)?;
        let list = allocate("kept rows", buffers.list_bytes())?;
        list.clear(0..size_of::<Tally>())?;
        Ok(Self { module, fields, record_bytes, layout: buffers.outputs.clone(), outputs, list })
    }

    /// The most rows that a segment may have.
    pub(super) fn most_rows(&self) -> usize {
        self.layout.capacity
    }

    /// Where the program must write each of its outputs for so many rows.
    pub(super) fn output_addresses(&self, rows: usize) -> Vec<u64> {
        let spans = (0..self.layout.dtypes.len()).map(|output| self.layout.span(output, 0..rows));
        spans.map(|span| self.outputs.address(span.start, span.len())).collect()
    }

    fn kept_at(&self) -> usize {
        TILE_COUNTS_AT + self.most_rows().div_ceil(TILE_ROWS) * size_of::<u32>()
    }

    /// Lists the rows that the program has kept, and returns how many have each fate.
    pub(super) fn list_kept(&self, rows: usize) -> Result<[u32; FATES]> {
        let tiles = rows.div_ceil(TILE_ROWS);
        let launch = Listing {
            fates: self.output_addresses(rows)[0],
            rows: rows as u64,
            tile_counts: self.list.address(TILE_COUNTS_AT, tiles * size_of::<u32>()),
            kept: self.list.address(self.kept_at(), rows * size_of::<u32>()),
            tally: self.list.address(0, size_of::<Tally>()),
        };
        self.list.clear(0..size_of::<Tally>())?;
        let shape = Shape::of_blocks(tiles.div_ceil(WARPS_A_BLOCK));
        for entry in [0, 1] {
            // SAFETY: the words are a `gf::Listing`, over ranges that were just checked.
            unsafe { self.module.launch_with(entry, shape, bytemuck::cast_slice(&[launch]))? };
        }
        Ok(self.tally()?.fates)
    }

    /// Lists rows that the host has chosen.
    pub(super) fn list_rows(&self, rows: &[u32]) -> Result<()> {
        self.list.write(self.kept_at(), bytemuck::cast_slice(rows))
    }

    /// Queues the making of records from some places of the kept rows.
    ///
    /// # Safety
    /// There must be room for them at `out`, and any list and the program's outputs must be this segment's.
    pub(super) unsafe fn write(
        &self,
        (segment, kept): (&Segment<'_, Context>, KeptRows),
        places: Range<usize>,
        changes: &RecordChanges,
        out: u64,
    ) -> Result<()> {
        let mut launch = RecordLaunch {
            kept: if kept.are_listed { self.list.address(self.kept_at(), kept.count * size_of::<u32>()) } else { 0 },
            first: places.start as u64,
            count: places.len() as u64,
            out,
            record_bytes: self.record_bytes as u64,
            tally: self.list.address(0, size_of::<Tally>()),
            rescales: changes.rescales.map(|(multiply, add)| [multiply.into(), add]),
            field_count: self.fields.len() as u32,
            set_count: changes.sets.len() as u32,
            ..RecordLaunch::zeroed()
        };
        for (number, &(RecordField { at, bytes, shift, .. }, column)) in self.fields.iter().enumerate() {
            let size = segment.dtypes[column].size();
            assert!(bytes <= size);
            let from = segment.memory.address(segment.offsets[column], segment.points * size);
            launch.fields[number] =
                CopiedField { from, size: size as u32, at: at as u32, bytes: bytes as u32, shift: shift.into() };
        }
        let values = self.output_addresses(segment.points);
        for (number, slot) in changes.sets.iter().enumerate() {
            assert!(slot.at + slot.dtype.size() <= self.record_bytes);
            launch.sets[number] = set_field(slot, values[1 + number]);
        }
        let shape = Shape::of_blocks(places.len().div_ceil(32 * WARPS_A_BLOCK));
        // SAFETY: the words are a `gf::RecordLaunch`, over ranges that were just checked or that the caller vouches for.
        unsafe { self.module.launch_with(2, shape, bytemuck::cast_slice(&[launch])) }
    }

    /// Waits for the segment's records, and returns the first of its points that could not be written.
    ///
    /// # Safety
    /// Any list and the program's outputs must still be this segment's.
    pub(super) unsafe fn first_misfit(&self, segment: &Segment<'_, Context>, kept: KeptRows) -> Result<Option<Misfit>> {
        let place = match self.tally()?.misfit {
            0 => return Ok(None),
            complement => !complement as usize,
        };
        let mut row = place as u32;
        if kept.are_listed {
            self.list.read(self.kept_at() + place * size_of::<u32>(), bytemuck::bytes_of_mut(&mut row))?;
        }
        let row = row as usize;
        let mut record = vec![0; self.record_bytes];
        let spare = self.list.address(SPARE_RECORD_AT, record.len());
        // SAFETY: the spare record has room for one.
        unsafe { self.write((segment, kept), place..place + 1, &RecordChanges::NONE, spare)? };
        self.list.read(SPARE_RECORD_AT, &mut record)?;
        let mut values = vec![0.0; self.layout.dtypes.len().saturating_sub(1)];
        for (output, value) in (1..).zip(&mut values) {
            self.outputs.read(self.layout.span(output, row..row).start, bytemuck::bytes_of_mut(value))?;
        }
        Ok(Some(Misfit { index: segment.first_index + row as u64, record, values }))
    }

    fn tally(&self) -> Result<Tally> {
        let mut tally = Tally::zeroed();
        self.list.read(0, bytemuck::bytes_of_mut(&mut tally)).map(|()| tally)
    }
}

fn set_field(slot: &FieldSlot, values: u64) -> SetField {
    assert!(slot.nodata.is_none() && slot.dtype != Dtype::F32, "no standard field is so");
    let (shift, mask) = slot.bits.unwrap_or((0, u8::MAX));
    let [least, end] = slot.stored_range();
    SetField {
        values,
        scale: slot.scale.scale,
        offset: slot.scale.offset,
        least,
        end,
        at: slot.at as u32,
        bytes: slot.dtype.size() as u32,
        shift: shift.into(),
        mask: (mask << shift).into(),
        is_scaled: (slot.scale != Scale::ONE).into(),
        is_float: slot.dtype.is_float().into(),
    }
}
