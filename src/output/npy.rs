//! NumPy's `.npy` and `.npz`. Arrays are indexed last axis first, ascending, and are `f64` unless a type is asked for.

use std::io::{self, Write};
use std::mem::ManuallyDrop;

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::values::encode;
use super::{OutputFile, in_order};
use crate::geometry::Geometry;
use crate::grid::Grid;
use crate::source::points::Dtype;
use crate::util::cancel::Cancel;
use crate::util::error::Result;

/// The largest file, in bytes. Every cell is written, so a larger file comes from a mistake in the cell size.
const LARGEST: u64 = 1 << 38;
/// How many cells a thread encodes at a time.
const CHUNK: usize = 1 << 15;

pub(super) fn check_size(geometry: &Geometry, bands: usize, dtype: Option<Dtype>) -> Result<()> {
    geometry.expect_dense(LARGEST, bands * dtype.unwrap_or(Dtype::F64).size(), "a NumPy file").map(drop)
}

/// Writes one array. With several bands, the band is the first index.
pub(super) fn write(grid: &Grid, dtype: Option<Dtype>, sink: &mut OutputFile) -> io::Result<()> {
    let bands = grid.names().len();
    let dtype = dtype.unwrap_or(Dtype::F64);
    let mut shape = shape(grid);
    if bands > 1 {
        shape.insert(0, bands);
    }
    write_header(sink, &descriptor(dtype), &shape)?;
    let cancel = sink.get_ref().cancel.clone();
    (0..bands).try_for_each(|band| write_band(grid, band, dtype, &cancel, sink))
}

/// Writes an array for each band, and an array of the cells' centres for each axis.
pub(super) fn write_archive(grid: &Grid, dtype: Option<Dtype>, sink: &mut OutputFile) -> io::Result<()> {
    let cancel = sink.get_ref().cancel.clone();
    let dtype = dtype.unwrap_or(Dtype::F64);
    // If dropped after a failure, the writer would try to finish the file and print to standard error. Leaking it loses
    // only the names that it holds.
    let mut archive = ManuallyDrop::new(ZipWriter::new(sink));
    let options = SimpleFileOptions::default().large_file(grid.state.cells() >= (u32::MAX / 8 - 64) as usize);
    for (band, name) in grid.names().into_iter().enumerate() {
        archive.start_file(format!("{name}.npy"), options)?;
        write_header(&mut *archive, &descriptor(dtype), &shape(grid))?;
        write_band(grid, band, dtype, &cancel, &mut *archive)?;
    }
    for axis in grid.geometry().axes() {
        archive.start_file(format!("{}.npy", axis.name()), options)?;
        write_header(&mut *archive, &descriptor(Dtype::F64), &[axis.cells()])?;
        archive.write_all(bytemuck::cast_slice(&axis.centres()))?;
    }
    archive.flush()?;
    Ok(ManuallyDrop::into_inner(archive).finish().map(drop)?)
}

fn shape(grid: &Grid) -> Vec<usize> {
    grid.geometry().shape().into_iter().rev().collect()
}

/// A type as NumPy spells it, in quotes.
pub(super) fn descriptor(dtype: Dtype) -> String {
    format!("'{}{}{}'", if dtype.size() == 1 { '|' } else { '<' }, &dtype.to_string()[..1], dtype.size())
}

pub(super) fn write_header(out: &mut impl Write, descriptor: &str, shape: &[usize]) -> io::Result<()> {
    const MAGIC: &[u8] = b"\x93NUMPY\x01\x00";
    let shape: String = shape.iter().map(|length| format!("{length}, ")).collect();
    let text = format!("{{'descr': {descriptor}, 'fortran_order': False, 'shape': ({shape}), }}");
    // The data begins on a multiple of 64 bytes, after the magic, two bytes of length, and the text with its newline.
    let length = (MAGIC.len() + 2 + text.len() + 1).next_multiple_of(64) - MAGIC.len() - 2;
    let stated = u16::try_from(length).map_err(|_| io::Error::other("it would have too many columns"))?;
    out.write_all(&[MAGIC, &stated.to_le_bytes()].concat())?;
    writeln!(out, "{text:<0$}", length - 1)
}

fn write_band(
    grid: &Grid,
    band: usize,
    dtype: Dtype,
    cancel: &Cancel,
    out: &mut (impl Write + Send),
) -> io::Result<()> {
    let state = &grid.state;
    let encode_chunk = |chunk: usize, evaluator: &mut _, values: &mut Vec<f64>| {
        values.resize(CHUNK.min(state.cells() - chunk * CHUNK), 0.0);
        state.read(band, chunk * CHUNK, values, evaluator, cancel);
        encode(values, dtype, &state.bands()[band].name)
    };
    in_order(state.cells().div_ceil(CHUNK), cancel, encode_chunk, |bytes| out.write_all(&bytes))
}
