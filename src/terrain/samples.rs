//! The numbers in one band of a TIFF image, whatever their type and compression.

use std::ops::Range;

use tiff_reader::header::ByteOrder;
use tiff_reader::{Ifd, RasterLayout, TiffError, TiffFile};

use super::blocks::{Area, Blocks};
use super::unpack;
use crate::source::formats::number;
use crate::source::points::{Dtype, with_type};
use crate::storage;
use crate::util::error::{Error, Result};

pub(super) fn not_understood(cause: TiffError) -> Error {
    // A server's fault says nothing of the file.
    if let TiffError::Io(cause, _) = &cause
        && let Some(fault) = storage::fault_in(cause)
    {
        return fault;
    }
    Error::input(cause).help(
        "it must be a GeoTIFF or a .gridfold file; `gdal_translate -co COMPRESS=DEFLATE` makes a GeoTIFF of any raster",
    )
}

#[derive(Clone, Copy)]
enum Sample {
    Plain(Dtype),
    Half,
}

pub(super) struct Band<'a> {
    tiff: &'a TiffFile,
    image: &'a Ifd,
    layout: RasterLayout,
    blocks: Blocks,
    number: usize,
    sample: Sample,
}

impl<'a> Band<'a> {
    pub(super) fn new(tiff: &'a TiffFile, image: &'a Ifd, number: usize) -> Result<Self> {
        const UNSIGNED: u16 = 1;
        const SIGNED: u16 = 2;
        const FLOAT: u16 = 3;
        const LERC: u16 = 34887;
        let layout = unpack::layout(image).map_err(not_understood)?;
        // GDAL turns the bytes of each number round before it compresses them, and the decoder does not undo that.
        if image.compression() == LERC && tiff.byte_order() == ByteOrder::BigEndian && layout.bytes_per_sample > 1 {
            return Err(Error::input("it is LERC in a big-endian file")
                .help("`gdal_translate -co COMPRESS=DEFLATE` makes one that can be read"));
        }
        let sample = match (layout.sample_format, layout.bits_per_sample) {
            (FLOAT, 16) => Some(Sample::Half),
            (FLOAT, bits) => format!("f{bits}").parse().ok().map(Sample::Plain),
            (SIGNED, bits) => format!("i{bits}").parse().ok().map(Sample::Plain),
            // The decoder widens narrow samples, such as a mask's single bits.
            (UNSIGNED, _) => format!("u{}", 8 * layout.bytes_per_sample).parse().ok().map(Sample::Plain),
            _ => None,
        };
        let sample = sample.ok_or_else(|| {
            Error::input(format!("its values are of an unusual type, {} bits wide", layout.bits_per_sample))
                .help("`gdal_translate -ot Float32` makes plain numbers of it")
        })?;
        Ok(Self { tiff, image, blocks: Blocks::new(image, &layout, number), layout, number, sample })
    }

    /// The width and the height of the least that can be decoded at once.
    pub(super) fn block_size(&self) -> [usize; 2] {
        [self.blocks.width, self.blocks.height]
    }

    /// The bytes of each pixel of a block, which may hold other bands too.
    pub(super) fn pixel_bytes(&self) -> usize {
        self.blocks.samples * self.layout.bytes_per_sample
    }

    /// Whether a number of this band is the stated nodata, which the band's type may not hold exactly.
    pub(super) fn is_nodata(&self, value: f64, nodata: f64) -> bool {
        // Writers round the ends of `f32`'s range when they state one as nodata.
        let is_extreme = |number: f64| number.abs() > 3.4e38;
        match self.sample {
            _ if is_extreme(value) && is_extreme(nodata) => true,
            Sample::Plain(Dtype::F32) => value == f64::from(nodata as f32),
            Sample::Plain(_) => value == nodata,
            // Some writers round to 16 bits, and others cut off.
            Sample::Half => {
                let rounded = half::f16::from_f64(nodata);
                let is_rounded_away = rounded.to_f64().abs() > nodata.abs();
                let cut_off = half::f16::from_bits(rounded.to_bits() - u16::from(is_rounded_away));
                value == rounded.to_f64() || value == cut_off.to_f64()
            }
        }
    }

    /// The bytes of the file that a read of an area takes. It is for the read to report a file that is damaged.
    pub(super) fn ranges(&self, area: &Area) -> impl Iterator<Item = Range<u64>> + use<> {
        /// In a cloud-optimised file, the decoder checks this many bytes at each end of a block.
        const FRAME: u64 = 4;
        self.blocks.of_area(area).into_iter().flatten().filter_map(|block| {
            Some(block.offset.saturating_sub(FRAME)..block.offset.saturating_add(block.length?).saturating_add(FRAME))
        })
    }

    /// The band's number for each cell of an area, row by row. It is NaN where the file stores none.
    pub(super) fn read(&self, area: &Area) -> Result<Vec<f64>> {
        let blocks = self.blocks.of_area(area).ok_or_else(|| {
            Error::input("it lists too few tiles or strips for its size").help("the file is damaged; get it again")
        })?;
        let (missing, stored): (Vec<_>, Vec<_>) = blocks.into_iter().partition(|block| block.length.is_none());
        if unpack::is_needed(self.image, &self.layout) {
            let mut values = vec![f64::NAN; area.cells()];
            for block in &stored {
                let bytes = unpack::read(self.tiff, self.image, &self.blocks, block).map_err(not_understood)?;
                let wanted = block.area.overlap(area);
                let size = self.layout.bytes_per_sample;
                for (to, from) in wanted.runs_in(area).zip(wanted.runs_in(&block.area)) {
                    values[to].copy_from_slice(&self.widened(&bytes[from.start * size..from.end * size]));
                }
            }
            return Ok(values);
        }
        let Area { rows, columns } = area;
        let bytes = self.tiff.read_band_window_bytes_from_ifd(
            self.image,
            self.number,
            rows.start,
            columns.start,
            rows.len(),
            columns.len(),
        );
        let mut values = self.widened(&bytes.map_err(not_understood)?);
        // The decoder gives zeros for the blocks that a sparse file leaves out.
        for block in &missing {
            for run in block.area.overlap(area).runs_in(area) {
                values[run].fill(f64::NAN);
            }
        }
        Ok(values)
    }

    fn widened(&self, bytes: &[u8]) -> Vec<f64> {
        match self.sample {
            Sample::Half => bytes.as_chunks().0.iter().map(|&bits| half::f16::from_ne_bytes(bits).to_f64()).collect(),
            Sample::Plain(dtype) => with_type!(dtype, T => {
                let values = bytes.chunks_exact(size_of::<T>()).map(|sample| number::<T>(sample, 0));
                values.map(|value| crate::source::points::Decode::PLAIN.value(value)).collect()
            }),
        }
    }
}
