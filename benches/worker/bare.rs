//! The least that a job could take: only decoding, only reading, or only opening the GPU.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::time::Instant;

use laz::{DecompressionSelection, ParLasZipDecompressor};
use rayon::prelude::*;
use serde_json::json;

use crate::Answer;

/// `x`, `y` and `z`, with the `laz` crate on all cores.
pub fn decode_laz(path: &Path) -> Answer {
    let started = Instant::now();
    let mut file = BufReader::new(File::open(path)?);
    let start = las::raw::Header::read_from(&mut file)?.offset_to_point_data;
    let header = las::Reader::from_path(path)?.header().clone();
    let vlr = header.laz_vlr()?;
    let (points, stride) = (header.number_of_points() as usize, vlr.items_size() as usize);
    // Whole chunks, and enough of them that threads seldom wait for the last.
    let batch = 50_000 * 32 * rayon::current_num_threads();
    file.seek(SeekFrom::Start(start.into()))?;
    let mut decoder =
        ParLasZipDecompressor::selective(file, vlr, DecompressionSelection::xy_returns_channel().decompress_z())?;
    let mut records = vec![0; batch.min(points) * stride];
    for first in (0..points).step_by(batch) {
        decoder.decompress_many(&mut records[..batch.min(points - first) * stride])?;
    }
    Ok(json!({"seconds": started.elapsed().as_secs_f64(), "points": points}))
}

/// Every byte of a file, on all cores, in pieces that stay in the cache.
pub fn read(path: &Path, times: usize) -> Answer {
    const SHARE: u64 = 16 << 20;
    let (started, length) = (Instant::now(), path.metadata()?.len());
    let shares: Vec<_> = (0..times).flat_map(|_| (0..length).step_by(SHARE as usize)).collect();
    shares.into_par_iter().with_max_len(1).try_for_each(|start| -> std::io::Result<()> {
        let (mut file, mut piece) = (File::open(path)?, vec![0; 1 << 17]);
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
