//! Writes a GeoTIFF of several images: the raster, with overviews or a mask or both.
//!
//! A cloud-optimised file has its directories first, then the smallest overview, and the raster itself last. They are
//! made in the opposite order. So the compressed tiles wait in a temporary file, and are copied once at the end.

use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use tiff::tags::Tag;

use super::directories::{self, Directory};
use super::layout::Pixels;
use super::mask::Mask;
use super::overviews::{Overview, spool_failed};
use super::spool::Spool;
use super::tags::{self, Value};
use super::tiles::TileStore;
use super::{Fill, Filled};
use crate::grid::{Encoding, RasterOutline, TileSource, TileWriter, Tiling};
use crate::output::OutputFile;
use crate::program::expr::Evaluator;
use crate::util::cancel::Cancel;
use crate::util::error::Result;

/// The bits of the tag `NewSubfileType`.
const OVERVIEW: u32 = 1;
const MASK: u32 = 4;

/// `folder` is where temporary files go.
pub(super) fn write(
    raster: &RasterOutline,
    pixels: Pixels,
    is_cog: bool,
    folder: Option<&Path>,
    sink: &mut OutputFile,
    fill: &mut Fill<'_>,
) -> io::Result<Filled> {
    let cancel = sink.get_ref().cancel.clone();
    let spool = Spool::new(folder)?;
    let mut pyramid = Pyramid { raster, pixels, is_cog, folder, cancel, spool, levels: Vec::new() };
    let (has_value, mut overview) = match pyramid.add_level(Tiling::new(&raster.geometry, raster.bands.len()), fill)? {
        Ok(added) => added,
        Err(error) => return Ok(Err(error)),
    };
    // The raster's own values have settled the type.
    pyramid.pixels.encoding = Encoding { is_on_trial: false, ..pixels.encoding };
    while let Some(source) = overview {
        let added = pyramid.add_level(source.tiling, &mut |tiles| tiles.add(&source))?;
        overview = added.map_err(io::Error::other)?.1;
    }
    pyramid.assemble(sink).map(|()| Ok(has_value))
}

struct Pyramid<'a> {
    raster: &'a RasterOutline,
    pixels: Pixels,
    is_cog: bool,
    folder: Option<&'a Path>,
    cancel: Cancel,
    /// The compressed tiles of every level.
    spool: Spool,
    /// The raster, and then its overviews.
    levels: Vec<Level>,
}

/// The images of one size. Their offsets are still those in the spool.
struct Level {
    image: Directory,
    mask: Option<Directory>,
    in_spool: Range<u64>,
}

impl<'a> Pyramid<'a> {
    /// Stores the tiles that `fill` gives. Returns which bands have values and the next overview, or else `fill`'s error.
    fn add_level(
        &mut self,
        tiling: Tiling,
        fill: &mut Fill<'_>,
    ) -> io::Result<Result<(Vec<bool>, Option<Overview<'a>>)>> {
        let Self { raster, pixels, folder, .. } = *self;
        let start = self.spool.len();
        let overview = if self.is_cog { Overview::of(tiling, raster, pixels, folder)? } else { None };
        let mask = pixels.masked_bands().map(|bands| Mask::new(tiling, raster, bands, folder)).transpose()?;
        let watch = |number: usize, values: &[f64]| {
            overview.iter().try_for_each(|overview| overview.reduce(number, values))?;
            mask.iter().try_for_each(|mask| mask.note(number, values))
        };
        let mut append = |tile: &[u8]| self.append(tile);
        let mut store = TileStore::new(raster, tiling, pixels, &self.cancel, &mut append);
        if let Err(error) = fill(&mut Watched { inner: &mut store, watch: &watch }) {
            return store.failure.map_or(Ok(Err(error)), Err);
        }
        let table = store.finish()?;

        let kind = if self.levels.is_empty() { 0 } else { OVERVIEW };
        let mut tags = tags::of_pixels(tiling, &pixels, table.predictor);
        match kind {
            OVERVIEW => tags.push((Tag::NewSubfileType, Value::Longs(vec![kind]))),
            _ => tags.extend(tags::of_raster(raster, &pixels)),
        }
        let image = Directory { tags, offsets: table.offsets, lengths: table.lengths };
        let mask = mask.map(|mask| self.store_mask(&mask, tiling, kind | MASK)).transpose()?;
        self.levels.push(Level { image, mask, in_spool: start..self.spool.len() });
        Ok(Ok((table.has_value, overview)))
    }

    fn store_mask(&self, mask: &Mask, tiling: Tiling, kind: u32) -> io::Result<Directory> {
        let mut tags = tags::of_mask(tiling, self.pixels.compression);
        tags.push((Tag::NewSubfileType, Value::Longs(vec![kind])));
        let mut directory = Directory { tags, offsets: Vec::new(), lengths: Vec::new() };
        mask.for_each_tile(self.pixels.compression, &self.cancel, |tile| {
            directory.offsets.push(self.append(tile)?);
            directory.lengths.push(tile.len() as u32);
            Ok(())
        })?;
        Ok(directory)
    }

    /// Returns where the tile is in the spool.
    fn append(&self, tile: &[u8]) -> io::Result<u64> {
        if !self.is_cog {
            return self.spool.append(tile);
        }
        // GDAL reads a tile's length from before it, and its last four bytes again from after it.
        let leader = (tile.len() as u32).to_le_bytes();
        let trailer = &tile[tile.len() - 4..];
        Ok(self.spool.append(&[&leader, tile, trailer].concat())? + leader.len() as u64)
    }

    fn assemble(self, sink: &mut OutputFile) -> io::Result<()> {
        let note = if self.is_cog { structure_note() } else { String::new() };
        let runs = Vec::from_iter(self.levels.iter().rev().map(|level| level.in_spool.clone()));
        let mut directories = Vec::new();
        for Level { image, mask, in_spool } in self.levels {
            let start_in_file = self.spool.len() - in_spool.end;
            for mut directory in [image].into_iter().chain(mask) {
                for offset in &mut directory.offsets {
                    *offset = offset.saturating_sub(in_spool.start) + start_in_file;
                }
                directories.push(directory);
            }
        }
        sink.write_all(&directories::front(&directories, &note, self.spool.len()))?;
        runs.into_iter().try_for_each(|run| self.spool.copy_to(run, sink))
    }
}

/// The text by which GDAL knows a cloud-optimised file. It ends in a space, so that an editor can turn `NO` into `YES`.
fn structure_note() -> String {
    let lines = "LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n\
        BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n ";
    format!("GDAL_STRUCTURAL_METADATA_SIZE={:06} bytes\n{lines}", lines.len())
}

/// Is given a tile's number and values, on any thread.
type Watch<'a> = dyn Fn(usize, &[f64]) -> io::Result<()> + Sync + 'a;

/// A writer or a source whose tiles are also shown to `watch`. They are read as `f64`, whatever the source can encode.
struct Watched<'a, T> {
    inner: T,
    watch: &'a Watch<'a>,
}

impl TileWriter for Watched<'_, &mut TileStore<'_>> {
    fn add(&mut self, source: &dyn TileSource) -> Result<()> {
        self.inner.add(&Watched { inner: source, watch: self.watch })
    }
}

impl TileSource for Watched<'_, &dyn TileSource> {
    fn tiles(&self) -> Vec<usize> {
        self.inner.tiles()
    }

    fn read(&self, tile: usize, out: &mut [f64], evaluator: &mut Evaluator, cancel: &Cancel) -> Result<()> {
        self.inner.read(tile, out, evaluator, cancel)?;
        (self.watch)(tile, out).map_err(spool_failed)
    }
}
