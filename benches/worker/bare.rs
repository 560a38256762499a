//! The least that a job could take: only decoding, only decoding and encoding, only reading, or only opening the GPU.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use laz::{DecompressionSelection, LasZipCompressor, LasZipDecompressor, LazVlr, ParLasZipDecompressor};
use rayon::prelude::*;
use serde_json::json;

use crate::Answer;

fn xyz() -> DecompressionSelection {
    DecompressionSelection::xy_returns_channel().decompress_z()
}

/// The file at its first point, how it is compressed, and how many points it has.
fn open_laz(path: &Path) -> las::Result<(BufReader<File>, LazVlr, usize)> {
    let mut file = BufReader::new(File::open(path)?);
    let start = las::raw::Header::read_from(&mut file)?.offset_to_point_data;
    let header = file.rewind().map_err(las::Error::from).and_then(|()| las::Header::new(&mut file))?;
    file.seek(SeekFrom::Start(start.into()))?;
    Ok((file, header.laz_vlr()?, header.number_of_points() as usize))
}

/// `x`, `y` and `z`, with the `laz` crate on all cores.
pub fn decode_laz(path: &Path) -> Answer {
    let started = Instant::now();
    let (file, vlr, points) = open_laz(path)?;
    // Whole chunks, and enough of them that threads seldom wait for the last.
    let batch = 50_000 * 32 * rayon::current_num_threads();
    let stride = vlr.items_size() as usize;
    let mut decoder = ParLasZipDecompressor::selective(file, vlr, xyz())?;
    let mut records = vec![0; batch.min(points) * stride];
    for first in (0..points).step_by(batch) {
        decoder.decompress_many(&mut records[..batch.min(points - first) * stride])?;
    }
    Ok(json!({"seconds": started.elapsed().as_secs_f64(), "points": points}))
}

/// The same for many small files, one to a core, into a buffer that stays in the cache.
pub fn decode_laz_files(paths: &[PathBuf]) -> Answer {
    const BATCH: usize = 1000;
    let decode = |path: &PathBuf| -> las::Result<usize> {
        let (file, vlr, points) = open_laz(path)?;
        let stride = vlr.items_size() as usize;
        let mut decoder = LasZipDecompressor::selective(file, vlr, xyz())?;
        let mut records = vec![0; BATCH * stride];
        for first in (0..points).step_by(BATCH) {
            decoder.decompress_many(&mut records[..BATCH.min(points - first) * stride])?;
        }
        Ok(points)
    };
    let started = Instant::now();
    let points = paths.par_iter().with_max_len(1).map(decode).sum::<las::Result<usize>>()?;
    Ok(json!({"seconds": started.elapsed().as_secs_f64(), "points": points}))
}

/// Decodes every field of many files and encodes them again, into files of the same names in the folder `to`.
///
/// Each core takes a file at a time, through a buffer that stays in the cache. The header is copied as it is.
pub fn recode_laz_files(paths: &[PathBuf], to: &Path) -> Answer {
    const BATCH: usize = 1000;
    let recode = |path: &PathBuf| -> las::Result<usize> {
        let (mut file, vlr, points) = open_laz(path)?;
        let mut header = vec![0; file.stream_position()? as usize];
        file.rewind()?;
        file.read_exact(&mut header)?;
        let mut out = BufWriter::with_capacity(1 << 20, File::create(to.join(path.file_name().unwrap_or_default()))?);
        out.write_all(&header)?;
        let stride = vlr.items_size() as usize;
        let mut decoder = LasZipDecompressor::new(file, vlr.clone())?;
        let mut encoder = LasZipCompressor::new(out, vlr)?;
        let mut records = vec![0; BATCH * stride];
        for first in (0..points).step_by(BATCH) {
            let records = &mut records[..BATCH.min(points - first) * stride];
            decoder.decompress_many(records)?;
            encoder.compress_many(records)?;
        }
        encoder.done()?;
        encoder.into_inner().flush()?;
        Ok(points)
    };
    let started = Instant::now();
    std::fs::create_dir_all(to)?;
    let points = paths.par_iter().with_max_len(1).map(recode).sum::<las::Result<usize>>()?;
    Ok(json!({"seconds": started.elapsed().as_secs_f64(), "points": points}))
}

/// Every byte of a file, on all cores, in pieces that stay in the cache.
pub fn read(path: &Path, times: usize) -> Answer {
    const SHARE: u64 = 16 << 20;
    let started = Instant::now();
    let length = path.metadata()?.len();
    let shares: Vec<_> = (0..times).flat_map(|_| (0..length).step_by(SHARE as usize)).collect();
    shares.into_par_iter().with_max_len(1).try_for_each(|start| -> std::io::Result<()> {
        let mut file = File::open(path)?;
        let mut piece = vec![0; 1 << 17];
        file.seek(SeekFrom::Start(start))?;
        let mut share = file.take(SHARE);
        while share.read(&mut piece)? > 0 {}
        Ok(())
    })?;
    Ok(json!({"seconds": started.elapsed().as_secs_f64()}))
}

pub fn context() -> Answer {
    drop(cudarc::driver::CudaContext::new(0).map_err(|error| format!("{error:?}"))?);
    Ok(json!({}))
}
