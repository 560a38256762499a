//! Finds tiles that lie beside a copy of themselves in another form: `t.las`, `t.laz`, or the `t.copc.laz` that a
//! viewer leaves. Reading both would count the points twice.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Header;
use super::source::Source;
use crate::util::human;

/// Takes out of `sources` the copies that one folder or glob gave, and returns their paths.
///
/// Files that were named one by one are all read, with a note.
pub(super) fn leave_out(sources: &mut Vec<Arc<Source>>, notes: &mut Vec<String>) -> Vec<PathBuf> {
    let mut by_name = BTreeMap::<String, Vec<usize>>::new();
    for (at, source) in sources.iter().enumerate() {
        by_name.entry(tile_name(&source.path)).or_default().push(at);
    }
    // Each pair is the place in `sources` of a copy, and of its original.
    let mut left_out = Vec::new();
    let mut named_apart = Vec::new();
    for namesakes in by_name.values_mut() {
        // A viewer's copy may be older than the last edit of its tile, so the tile is the one that is read.
        namesakes.sort_by_key(|&at| sources[at].header.format.starts_with("COPC") || is_named_copc(&sources[at].path));
        for (rank, &copy) in namesakes.iter().enumerate() {
            let mut originals = namesakes[..rank].iter().filter(|&&other| is_copy(&sources[copy], &sources[other]));
            let found_together =
                |&&other: &&usize| sources[copy].group.is_some() && sources[copy].group == sources[other].group;
            if let Some(&original) = originals.clone().find(found_together) {
                left_out.push((copy, original));
            } else if let Some(&original) = originals.next() {
                named_apart.push((copy, original));
            }
        }
    }
    let describe = |pairs: &[(usize, usize)]| {
        let &(copy, original) = pairs.first()?;
        let copy = sources[copy].path.display();
        let original = sources[original].path.display();
        let others = if pairs.len() > 1 {
            format!(", like {} more,", human::count(pairs.len() as u64 - 1))
        } else {
            String::new()
        };
        Some(format!("{copy}{others} has the name, the count and the box of {original}"))
    };
    notes.extend(describe(&left_out).map(|copy| format!("{copy}, and was left out as a copy; name both to read both")));
    notes.extend(describe(&named_apart).map(|copy| format!("{copy}; if it is a copy, its points count twice")));
    let mut places: Vec<usize> = left_out.into_iter().map(|(copy, _)| copy).collect();
    places.sort_unstable();
    places.into_iter().rev().map(|at| sources.remove(at).path.clone()).collect()
}

/// The file's name less `.gz` and its extensions, as in `t.las.copc.laz`, in lower case.
fn tile_name(path: &Path) -> String {
    let name = file_name(path);
    let unzipped = name.strip_suffix(".gz").unwrap_or(&name);
    let stem = unzipped.rsplit_once('.').map_or(unzipped, |(stem, _)| stem);
    [".copc", ".las", ".laz"].iter().fold(stem, |stem, inner| stem.strip_suffix(inner).unwrap_or(stem)).into()
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn is_named_copc(path: &Path) -> bool {
    file_name(path).contains(".copc.")
}

/// Whether two files seem to hold the same tile. Files with the same full name in two folders are not copies: they are
/// two tiles, or two years of one tile.
fn is_copy(a: &Source, b: &Source) -> bool {
    let count = a.header.size.exactly();
    count.is_some_and(|count| count > 0)
        && count == b.header.size.exactly()
        && file_name(&a.path) != file_name(&b.path)
        && ["x", "y", "z"].into_iter().all(|axis| ranges_agree(&a.header, &b.header, axis))
}

/// Whether two headers state the same range along an axis, allowing for a copy that was rounded to another scale.
fn ranges_agree(a: &Header, b: &Header, axis: &str) -> bool {
    let stated = |header: &Header| {
        let field = header.fields.iter().find(|field| field.name == axis)?;
        Some((field.range?, field.scale.map_or(0.0, |scale| scale.scale.abs())))
    };
    let Some(((own, own_step), (theirs, their_step))) = stated(a).zip(stated(b)) else { return false };
    own.into_iter().zip(theirs).all(|(own, theirs)| (own - theirs).abs() <= 1.001 * own_step.max(their_step))
}
