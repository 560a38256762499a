//! Finds the chunks of a LAZ file, each of which can be decoded alone.

use std::io::BufReader;

use laz::laszip::ChunkTable;

use super::laz::Codec;
use crate::source::formats::input::{INCOMPLETE, Span, cut_off, damaged, guarded, number};
use crate::util::error::{Error, Result};
use crate::util::human;

#[derive(Clone, Copy, Debug)]
pub(super) struct Chunk {
    pub start: u64,
    pub end: u64,
    pub points: u64,
}

/// Finds the chunks, which hold `points` in all. `file` is at the start of the point data.
///
/// Pointwise chunks cannot be found without their table, so a file that has no table comes as one chunk.
pub(super) fn find(codec: &Codec, file: &Span, points: u64) -> Result<Vec<Chunk>> {
    let first = file.at + 8;
    let stated = number::<i64>(&file.load(file.at, 8)?, 0);
    if !codec.chunked {
        return Ok(vec![Chunk { start: file.at, end: file.end, points }]);
    }
    let mut chunks = match table(codec, file, stated)? {
        Some(chunks) => chunks,
        None if codec.layers > 0 => walk(codec, file, points)?,
        None if stated > file.end as i64 => {
            let end = human::count(file.end);
            let stated = human::count(stated as u64);
            return Err(
                Error::input(format!("it ends at byte {end}, but its points run to byte {stated}")).help(INCOMPLETE)
            );
        }
        None if codec.chunk_points.is_some() => vec![Chunk { start: first, end: file.end, points }],
        None => return Err(damaged("its chunks vary in size, and their table is missing")),
    };
    let mut left = points;
    for chunk in &mut chunks {
        chunk.points = chunk.points.min(left);
        left -= chunk.points;
    }
    chunks.retain(|chunk| chunk.points > 0);
    if left > 0 { Err(cut_off(points, points - left)) } else { Ok(chunks) }
}

/// Whether the file has points after the chunk `last`. Pointwise chunks have no count, so only whole chunks are seen.
pub(super) fn has_more(codec: &Codec, file: &Span, last: &Chunk) -> Result<bool> {
    let points_at = |start| layered(codec, file, start).map_or(0, |(stated, _)| stated.points);
    // Some writers end with an empty chunk.
    let holds_any = |chunk: &Chunk| match codec.layers {
        0 => chunk.end - chunk.start >= codec.stride as u64,
        _ => points_at(chunk.start) > 0,
    };
    let listed = if codec.chunked { table(codec, file, number(&file.load(file.at, 8)?, 0))? } else { None };
    let later = listed.iter().flatten().any(|chunk| chunk.start >= last.end && chunk.points > 0 && holds_any(chunk));
    // In a remote file, a look at the last chunk would take a request.
    Ok(later || codec.layers > 0 && file.remote().is_none() && points_at(last.start) > last.points)
}

/// Reads the chunk table. `None` if the table is missing, or does not describe this file.
fn table(codec: &Codec, file: &Span, stated: i64) -> Result<Option<Vec<Chunk>>> {
    let first = file.at + 8;
    // A writer that cannot seek puts the table's place at the end of the file.
    let at = if stated == -1 { number::<u64>(&file.load(file.end - 8, 8)?, 0) } else { stated as u64 };
    if at < first || at > file.end - 8 {
        return Ok(None);
    }
    // A chunk begins with one whole record, which bounds how many there can be. COPC may add an empty chunk.
    let head = file.load(at, 8)?;
    if number::<u32>(&head, 0) != 0 || u64::from(number::<u32>(&head, 4)) > (at - first) / codec.stride as u64 + 1 {
        return Ok(None);
    }
    let read = || ChunkTable::read(&mut BufReader::new(file.part(at, file.end)), codec.chunk_points.is_none());
    let Ok(entries) = guarded(read) else { return Ok(None) };
    let mut end = first;
    let chunk = |entry: &laz::laszip::ChunkTableEntry| {
        let start = end;
        end = end.saturating_add(entry.byte_count);
        Chunk { start, end, points: codec.chunk_points.unwrap_or(entry.point_count) }
    };
    let chunks: Vec<_> = entries.as_ref().iter().map(chunk).collect();
    Ok((end <= at && !chunks.is_empty()).then_some(chunks))
}

/// Finds layered chunks without a table. Each states its own size, which leads to the next.
fn walk(codec: &Codec, file: &Span, points: u64) -> Result<Vec<Chunk>> {
    let mut chunks = Vec::new();
    let mut start = file.at + 8;
    let mut found = 0;
    while found < points {
        let (chunk, _) = layered(codec, file, start).map_err(|_| cut_off(points, found))?;
        start = chunk.end;
        found += chunk.points;
        chunks.push(chunk);
    }
    Ok(chunks)
}

/// The layered chunk at `start`, as it describes itself. It lies within `file`.
///
/// The words that describe the chunk are returned too: its number of points, and then the bytes of each layer.
pub(super) fn layered(codec: &Codec, file: &Span, start: u64) -> Result<(Chunk, Vec<u8>)> {
    let sizes_at = start + codec.stride as u64;
    let head = file.load(sizes_at, 4 * (1 + codec.layers))?;
    let layers: u64 = (1..=codec.layers).map(|layer| u64::from(number::<u32>(&head, 4 * layer))).sum();
    let chunk = Chunk { start, end: sizes_at + head.len() as u64 + layers, points: number::<u32>(&head, 0).into() };
    if chunk.end > file.end || chunk.points == 0 {
        Err(damaged("its layers do not fit in it"))
    } else {
        Ok((chunk, head))
    }
}
