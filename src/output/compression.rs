//! Compresses a GeoTIFF's tiles: a predictor, then Deflate or Zstandard.
//!
//! No predictor suits every raster. Heights in centimetres and counts repeat exactly, which a predictor hides, while a
//! smooth surface shrinks only with one. So a sample of the file chooses.

use std::borrow::Cow;
use std::io;
use std::str::FromStr;

use rayon::prelude::*;

use super::deflate;
use crate::grid::TILE;
use crate::source::points::Dtype;
use crate::util::error::{Error, Result};
use crate::util::host::vectorised;

/// The rows of each tile that [`Predictor::best_for`] tries. Fewer would miss the matches that lie far back.
const SAMPLE_ROWS: usize = 64;

/// Zstandard's own default.
const ZSTD_LEVEL: i32 = 3;

/// How a GeoTIFF's tiles are compressed. All the ways are lossless.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// Every reader of GeoTIFF knows it.
    #[default]
    Deflate,
    /// Zstandard is quicker to read, and needs GDAL 2.3 or later.
    Zstd,
    /// The values as they are.
    None,
}

impl Compression {
    /// The value of the TIFF tag `Compression`.
    pub(super) fn tag(self) -> u16 {
        match self {
            Self::Deflate => 8,
            Self::Zstd => 50_000,
            Self::None => 1,
        }
    }

    /// A tile as it is stored. An uncompressed tile has no predictor.
    pub(super) fn compress(self, tile: &[u8], dtype: Dtype, predictor: Predictor) -> io::Result<Vec<u8>> {
        match self {
            Self::Deflate => Ok(compress(tile, dtype, predictor)),
            Self::Zstd => zstd::bulk::compress(&predictor.apply(tile, dtype), ZSTD_LEVEL),
            Self::None => Ok(tile.into()),
        }
    }
}

/// Reads `deflate`, `zstd` or `none`.
impl FromStr for Compression {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_ascii_lowercase().as_str() {
            "deflate" => Ok(Self::Deflate),
            "zstd" => Ok(Self::Zstd),
            "none" => Ok(Self::None),
            _ => Err(Error::usage(format!("gridfold does not write `{text}`")).help("use deflate, zstd or none")),
        }
    }
}

/// What is done to each row of a tile before it is compressed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Predictor {
    None = 1,
    /// The value to the left is subtracted from each value, both taken as integers.
    Horizontal = 2,
    /// The row's bytes are grouped by significance, and the byte to the left is subtracted from each byte.
    FloatingPoint = 3,
}

impl Predictor {
    /// The value of the TIFF tag `Predictor`.
    pub(super) fn tag(self) -> u16 {
        self as u16
    }

    /// The predictor under which these tiles are smallest, as far as a sample of their rows shows.
    pub(super) fn best_for(tiles: &[&[u8]], dtype: Dtype) -> Self {
        let samples: Vec<_> = tiles.iter().map(|tile| varied_rows(tile, dtype.size())).collect();
        let bits_under = |predictor: &Self| -> u64 {
            let bits = |rows: &Vec<u8>| deflate::estimate_bits(&predictor.apply(rows, dtype), predictor.word(dtype));
            samples.par_iter().map(bits).sum()
        };
        let candidates: &[Self] = match dtype.is_float() {
            true => &[Self::None, Self::Horizontal, Self::FloatingPoint],
            false => &[Self::None, Self::Horizontal],
        };
        candidates.iter().copied().min_by_key(bits_under).unwrap_or(Self::None)
    }

    fn apply(self, rows: &[u8], dtype: Dtype) -> Cow<'_, [u8]> {
        match (self, dtype.size()) {
            (Self::None, _) => rows.into(),
            (Self::Horizontal, 1) => subtract_values::<1>(rows).into(),
            (Self::Horizontal, 2) => subtract_values::<2>(rows).into(),
            (Self::Horizontal, 4) => subtract_values::<4>(rows).into(),
            (Self::Horizontal, _) => subtract_values::<8>(rows).into(),
            (Self::FloatingPoint, 4) => subtract_grouped_bytes::<4>(rows).into(),
            (Self::FloatingPoint, _) => subtract_grouped_bytes::<8>(rows).into(),
        }
    }

    /// The unit in which the predicted bytes repeat.
    fn word(self, dtype: Dtype) -> deflate::Word {
        if dtype.size() == 8 && self != Self::FloatingPoint { deflate::Word::Eight } else { deflate::Word::Four }
    }
}

/// The zlib stream of a tile, which is 256 rows of 256 little-endian values.
fn compress(tile: &[u8], dtype: Dtype, predictor: Predictor) -> Vec<u8> {
    deflate::compress(&predictor.apply(tile, dtype), predictor.word(dtype))
}

/// The first rows that have more than one value. The other rows are small under any predictor.
fn varied_rows(tile: &[u8], size: usize) -> Vec<u8> {
    let is_varied = |row: &&[u8]| row[size..] != row[..row.len() - size];
    tile.chunks_exact(TILE * size).filter(is_varied).take(SAMPLE_ROWS).collect::<Vec<_>>().concat()
}

vectorised! {
    fn subtract_values<const SIZE: usize>(rows: &[u8]) -> Vec<u8> {
        let mut predicted = rows.to_vec();
        let rows = rows.as_chunks::<SIZE>().0.chunks_exact(TILE);
        for (row, out) in rows.zip(predicted.as_chunks_mut::<SIZE>().0.chunks_exact_mut(TILE)) {
            for at in 1..TILE {
                let difference = deflate::integer(row[at]).wrapping_sub(deflate::integer(row[at - 1]));
                out[at].copy_from_slice(&difference.to_le_bytes()[..SIZE]);
            }
        }
        predicted
    }
}

vectorised! {
    fn subtract_grouped_bytes<const SIZE: usize>(rows: &[u8]) -> Vec<u8> {
        let mut predicted = Vec::with_capacity(rows.len());
        let mut groups = [[0u8; TILE]; SIZE];
        for row in rows.as_chunks::<SIZE>().0.chunks_exact(TILE) {
            for (at, &value) in row.iter().enumerate() {
                // The most significant bytes come first.
                for (group, byte) in groups.iter_mut().rev().zip(value) {
                    group[at] = byte;
                }
            }
            let bytes = groups.as_flattened();
            predicted.push(bytes[0]);
            predicted.extend(bytes[1..].iter().zip(bytes).map(|(byte, &left)| byte.wrapping_sub(left)));
        }
        predicted
    }
}

#[cfg(test)]
mod tests {
    use tiff_reader::{ByteOrder, filters};

    use super::deflate::tests::inflate;
    use super::*;
    use crate::output::values::encode;

    const PREDICTORS: [Predictor; 3] = [Predictor::None, Predictor::Horizontal, Predictor::FloatingPoint];

    fn tile(dtype: Dtype, mut value: impl FnMut(f64, f64) -> f64) -> Vec<u8> {
        let values: Vec<_> = (0..TILE * TILE).map(|at| value((at % TILE) as f64, (at / TILE) as f64)).collect();
        encode(&values, dtype, "band").unwrap()
    }

    fn hills(x: f64, y: f64) -> f64 {
        60.0 + 20.0 * (x / 50.0).sin() * (y / 70.0).cos()
    }

    /// Heights in centimetres, with a third of the cells empty.
    fn surface(dtype: Dtype) -> Vec<u8> {
        let mut random = fastrand::Rng::with_seed(1);
        tile(
            dtype,
            |x, y| if random.u8(..3) == 0 { f64::NAN } else { (100.0 * (hills(x, y) + random.f64())).round() / 100.0 },
        )
    }

    #[test]
    fn a_tiff_reader_restores_every_type_under_every_predictor() {
        use Dtype::*;
        let mut random = fastrand::Rng::with_seed(2);
        for dtype in [U8, I8, U16, I16, U32, I32, U64, I64, F32, F64] {
            let noise = (0..TILE * TILE * dtype.size()).map(|_| random.u8(..)).collect();
            for tile in [noise, surface(dtype), tile(dtype, hills), tile(dtype, |_, _| f64::NAN)] {
                for &predictor in &PREDICTORS[..if dtype.is_float() { 3 } else { 2 }] {
                    let mut bytes = inflate(&compress(&tile, dtype, predictor));
                    let bits = 8 * dtype.size() as u16;
                    for row in bytes.chunks_mut(TILE * dtype.size()) {
                        filters::fix_endianness_and_predict(row, bits, 1, ByteOrder::LittleEndian, predictor.tag())
                            .unwrap();
                    }
                    assert!(bytes == tile, "{dtype} under {predictor:?}");
                }
            }
        }
    }

    #[test]
    fn the_predictor_suits_the_values() {
        let best = |tile: Vec<u8>, dtype| Predictor::best_for(&[&tile], dtype);
        assert_eq!(best(surface(Dtype::F32), Dtype::F32), Predictor::None);
        assert_eq!(best(tile(Dtype::F32, hills), Dtype::F32), Predictor::FloatingPoint);
        assert_eq!(best(tile(Dtype::I32, |x, y| 1000.0 * hills(x, y)), Dtype::I32), Predictor::Horizontal);
        // The sample passes over the empty rows.
        let southern = tile(Dtype::F32, |x, y| if y < 200.0 { f64::NAN } else { hills(x, y) });
        assert_eq!(best(southern, Dtype::F32), Predictor::FloatingPoint);
        assert_eq!(best(tile(Dtype::F32, |_, _| 0.0), Dtype::F32), Predictor::None);
        assert_eq!(Predictor::best_for(&[], Dtype::F64), Predictor::None);
    }

    #[test]
    fn a_uniform_tile_is_small() {
        let blank = tile(Dtype::F32, |_, _| f64::NAN);
        let sizes = PREDICTORS.map(|predictor| compress(&blank, Dtype::F32, predictor).len());
        // A predictor starts again on each row, which costs a few bytes.
        assert!(sizes[0] < 300 && sizes.iter().all(|&size| size < 6 * TILE), "{sizes:?}");
    }

    #[test]
    fn a_surface_is_about_as_small_as_zlib_makes_it() {
        let tile = surface(Dtype::F32);
        let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::new(2));
        std::io::Write::write_all(&mut zlib, &tile).unwrap();
        let ratio = compress(&tile, Dtype::F32, Predictor::None).len() as f64 / zlib.finish().unwrap().len() as f64;
        assert!(ratio < 1.1, "{ratio}");
    }
}
