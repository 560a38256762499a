//! Compresses a GeoTIFF's tiles on many threads, and stores them in the order of their numbers.
//!
//! A file has one predictor, which is chosen from its first few tiles that are not blank. Those are held until then.
//! So the file's bytes depend only on its values, and not on where they came from or in how many strips.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::{fmt, io};

use super::layout::Pixels;
use crate::grid::{RasterOutline, TILE, TILE_CELLS, Tile, TileSource, TileWriter, Tiling};
use crate::output::compression::Predictor;
use crate::output::values::EmptyCells;
use crate::program::expr::Evaluator;
use crate::util::cancel::Cancel;
use crate::util::error::{Error, Result};
use crate::util::host;

/// The predictor is chosen from this many tiles.
const SAMPLED: usize = 16;
const MOST_STORED_BLANKS: usize = 1 << 16;

/// A value would lose a stored digit as `f32`.
#[derive(Debug)]
pub(super) struct NeedsDoubles;

impl fmt::Display for NeedsDoubles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value needs 64 bits")
    }
}

impl std::error::Error for NeedsDoubles {}

/// Where the tiles are in the file, in the order of TIFF's table: all those of one sample, and then of the next.
pub(super) struct TileTable {
    pub offsets: Vec<u64>,
    pub lengths: Vec<u32>,
    /// Where the last tile ends.
    pub end: u64,
    pub predictor: Predictor,
    /// For each band, whether any cell has a value.
    pub has_value: Vec<bool>,
}

/// Adds bytes to the file, and returns where they begin.
type Append<'a> = dyn FnMut(&[u8]) -> io::Result<u64> + 'a;

/// A tile's number, and its bytes.
type Numbered = (usize, Vec<u8>);

pub(super) struct TileStore<'a> {
    encoder: TileEncoder<'a>,
    stored: StoredTiles<'a>,
    /// `None` until it is chosen.
    predictor: Option<Predictor>,
    /// The tiles that wait for the predictor, uncompressed.
    held: Vec<Numbered>,
    /// Why tiles could not be added, if that was the file's fault or the type's.
    pub failure: Option<io::Error>,
}

impl<'a> TileStore<'a> {
    /// `tiling` is that of the raster, or of one of its overviews.
    pub(super) fn new(
        raster: &'a RasterOutline,
        tiling: Tiling,
        pixels: Pixels,
        cancel: &'a Cancel,
        append: &'a mut Append<'a>,
    ) -> Self {
        let empty_bytes = raster.empty.iter().map(|&empty| pixels.encode(&[empty], "", empty).ok()).collect();
        let stored = StoredTiles {
            append,
            offsets: vec![0; tiling.tiles()],
            lengths: vec![0; tiling.tiles()],
            end: 0,
            next: 0,
            blanks: HashMap::new(),
            has_value: raster.empty.iter().map(|empty| !empty.is_nan() || pixels.writes_empty_as_zero()).collect(),
        };
        let encoder = TileEncoder { raster, tiling, pixels, empty_bytes, cancel };
        Self { encoder, stored, predictor: None, held: Vec::new(), failure: None }
    }

    pub(super) fn finish(mut self) -> io::Result<TileTable> {
        let predictor = self.predictor.map_or_else(|| self.choose_predictor(), Ok)?;
        self.stored.store_blanks_before(self.encoder.tiling.tiles(), &self.encoder, predictor)?;
        let StoredTiles { offsets, lengths, end, has_value, .. } = self.stored;
        Ok(TileTable { offsets, lengths, end, predictor, has_value })
    }

    fn add_tiles(&mut self, source: &dyn TileSource) -> io::Result<()> {
        let tiles = source.tiles();
        let mut rest = &tiles[..];
        let predictor = loop {
            match self.predictor {
                Some(predictor) => break predictor,
                None if self.held.len() >= SAMPLED => break self.choose_predictor()?,
                None if rest.is_empty() => return Ok(()),
                None => {}
            }
            let (first, later) = rest.split_at(rest.len().min(SAMPLED));
            let hold = |tile| {
                self.held.push(tile);
                Ok(())
            };
            self.encoder.for_each(source, first, &|bytes| Ok(bytes.into()), hold)?;
            rest = later;
        };
        let store = |tile| self.stored.store(tile, &self.encoder, predictor);
        self.encoder.for_each(source, rest, &|bytes| self.encoder.compress(bytes, predictor), store)
    }

    /// Also stores the tiles that were held.
    fn choose_predictor(&mut self) -> io::Result<Predictor> {
        let held = std::mem::take(&mut self.held);
        let dtype = self.encoder.pixels.dtype();
        let sampled = Vec::from_iter(held.iter().take(SAMPLED).map(|(_, bytes)| &bytes[..]));
        let predictor = *self.predictor.insert(Predictor::best_for(&sampled, dtype));
        let compressed =
            |(number, bytes): &Numbered, (): &mut ()| Ok((*number, self.encoder.compress(bytes, predictor)?));
        let store = |tile| self.stored.store(tile, &self.encoder, predictor);
        host::in_order(held.iter(), self.encoder.raster.threads, compressed, store).map(|()| predictor)
    }
}

impl TileWriter for TileStore<'_> {
    fn add(&mut self, source: &dyn TileSource) -> Result<()> {
        self.add_tiles(source).map_err(|cause| {
            self.failure = Some(cause);
            Error::cancelled()
        })
    }
}

/// Gets tiles in the file's type.
struct TileEncoder<'a> {
    raster: &'a RasterOutline,
    tiling: Tiling,
    pixels: Pixels,
    /// Each band's empty value in that type, if the type holds it.
    empty_bytes: Vec<Option<Vec<u8>>>,
    cancel: &'a Cancel,
}

impl TileEncoder<'_> {
    /// Calls `pack` on many threads with each of these tiles that is not blank, and `take` with what it made, in order.
    fn for_each(
        &self,
        source: &dyn TileSource,
        tiles: &[usize],
        pack: &(dyn Fn(&[u8]) -> io::Result<Vec<u8>> + Sync),
        mut take: impl FnMut(Numbered) -> io::Result<()>,
    ) -> io::Result<()> {
        // A source can encode tiles only with the usual nodata.
        let may_encode = self.pixels.empty_cells == EmptyCells::Usual;
        let at_once = if may_encode { source.at_once(self.pixels.dtype()) } else { 1 };
        let make = |run: &[usize], (evaluator, values): &mut (Evaluator, Vec<f64>)| {
            self.cancel.check().map_err(io::Error::other)?;
            let mut packed = Vec::new();
            let mut add = |number: usize, bytes: &[u8]| {
                if !self.is_blank(self.tiling.tile(number), bytes) {
                    packed.push((number, pack(bytes)));
                }
            };
            let mut add_all = |bytes: &[u8]| {
                run.iter().zip(bytes.chunks(bytes.len() / run.len())).for_each(|(&number, bytes)| add(number, bytes));
            };
            let numbers = run[0]..run[0] + run.len();
            let encoding = self.pixels.encoding;
            if !(may_encode && source.read_encoded(numbers, encoding, &mut add_all).map_err(io::Error::other)?) {
                values.resize(TILE_CELLS, 0.0);
                for &number in run {
                    source.read(number, values, evaluator, self.cancel).map_err(io::Error::other)?;
                    add(number, &self.encode(self.tiling.tile(number).band, values)?);
                }
            }
            packed.into_iter().map(|(number, bytes)| Ok((number, bytes?))).collect()
        };
        let take_all = |packed: Vec<Numbered>| packed.into_iter().try_for_each(&mut take);
        host::in_order(tiles.chunks(at_once), self.raster.threads, make, take_all)
    }

    fn encode(&self, band: usize, values: &[f64]) -> io::Result<Vec<u8>> {
        let empty = self.raster.without_points[band];
        let band = &self.raster.bands[band];
        if self.pixels.encoding.is_on_trial && !band.fits_single(values) {
            return Err(io::Error::other(NeedsDoubles));
        }
        self.pixels.encode(values, &band.name, empty)
    }

    fn compress(&self, tile: &[u8], predictor: Predictor) -> io::Result<Vec<u8>> {
        self.pixels.compression.compress(tile, self.pixels.dtype(), predictor)
    }

    /// Whether each of the tile's cells has the value of an empty one.
    fn is_blank(&self, tile: Tile, bytes: &[u8]) -> bool {
        let Some(empty) = &self.empty_bytes[tile.band] else { return false };
        let size = empty.len();
        let mut rows = bytes.chunks(TILE * size).take(tile.height).map(|row| &row[..tile.width * size]);
        rows.all(|row| row.starts_with(empty) && row[size..] == row[..row.len() - size])
    }

    fn blank(&self, tile: Tile) -> io::Result<Vec<u8>> {
        let mut values = vec![f64::NAN; TILE_CELLS];
        for row in values.chunks_mut(TILE).take(tile.height) {
            row[..tile.width].fill(self.raster.empty[tile.band]);
        }
        self.encode(tile.band, &values)
    }
}

/// The tiles that are in the file so far.
struct StoredTiles<'a> {
    append: &'a mut Append<'a>,
    offsets: Vec<u64>,
    lengths: Vec<u32>,
    end: u64,
    /// The number of the first tile that is not yet dealt with.
    next: usize,
    /// Compressed blank tiles, by their band, width and height.
    blanks: HashMap<[usize; 3], Vec<u8>>,
    has_value: Vec<bool>,
}

impl StoredTiles<'_> {
    /// Stores a compressed tile. The tiles between the last one and this are blank.
    fn store(&mut self, (number, bytes): Numbered, encoder: &TileEncoder<'_>, predictor: Predictor) -> io::Result<()> {
        self.store_blanks_before(number, encoder, predictor)?;
        self.has_value[encoder.tiling.tile(number).band] = true;
        let offset = (self.append)(&bytes)?;
        self.note(number, offset, bytes.len(), encoder.tiling);
        self.next = number + 1;
        Ok(())
    }

    /// A blank tile is compressed once, but each has bytes of its own in the file, since editors overwrite a tile where
    /// it lies. GDAL reads a missing tile as nodata. Some other readers refuse such a file, so only a vast raster leaves
    /// tiles out.
    fn store_blanks_before(&mut self, end: usize, encoder: &TileEncoder<'_>, predictor: Predictor) -> io::Result<()> {
        let TileEncoder { raster, tiling, pixels, .. } = *encoder;
        let is_vast = tiling.tiles() > MOST_STORED_BLANKS;
        let leaves_out = |empty: &f64| is_vast && pixels.can_leave_out_tiles() && empty.is_nan();
        if raster.empty.iter().all(leaves_out) {
            return Ok(());
        }
        for number in self.next..end {
            let tile = tiling.tile(number);
            if leaves_out(&raster.empty[tile.band]) {
                continue;
            }
            let bytes = match self.blanks.entry([tile.band, tile.width, tile.height]) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(room) => room.insert(encoder.compress(&encoder.blank(tile)?, predictor)?),
            };
            let length = bytes.len();
            let offset = (self.append)(bytes)?;
            self.note(number, offset, length, tiling);
        }
        Ok(())
    }

    fn note(&mut self, number: usize, offset: u64, length: usize, tiling: Tiling) {
        let place = number % tiling.samples * tiling.across * tiling.down + number / tiling.samples;
        self.offsets[place] = offset;
        self.lengths[place] = length as u32;
        self.end = offset + length as u64;
    }
}
