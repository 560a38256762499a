//! What the `laz` crate takes to decode x, y and z on all cores, with nothing done to the points.

use std::fs::File;
use std::io::{BufReader, Seek, SeekFrom};
use std::path::Path;
use std::time::Instant;

use laz::{DecompressionSelection, ParLasZipDecompressor};
use serde_json::json;

use crate::Answer;

pub fn decode(path: &Path) -> Answer {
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
