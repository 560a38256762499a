//! The front of a TIFF whose directories all come before its tiles. The `tiff` crate can only put them after.

use tiff::tags::Tag;

use super::tags::{Tags, Value};

/// One image of a file.
pub(super) struct Directory {
    pub tags: Tags,
    /// Where each tile is, counted from the end of the front. A tile of no length is left out of the file.
    pub offsets: Vec<u64>,
    pub lengths: Vec<u32>,
}

/// All that comes before the tiles, which take `tile_bytes`. GDAL looks for `note` straight after the TIFF header.
pub(super) fn front(directories: &[Directory], note: &str, tile_bytes: u64) -> Vec<u8> {
    let length = |is_big| Front::write(directories, note, is_big, 0).len() as u64;
    let is_big = length(false) + tile_bytes > u32::MAX.into();
    Front::write(directories, note, is_big, length(is_big))
}

struct Front {
    bytes: Vec<u8>,
    /// The bytes of an offset or a count: 8 in a BigTIFF, and else 4.
    word: usize,
    /// The values that are too long for their entries, each with the place of the word that must point to it.
    long_values: Vec<(usize, Vec<u8>)>,
}

impl Front {
    fn write(directories: &[Directory], note: &str, is_big: bool, tiles_start: u64) -> Vec<u8> {
        let signature: &[u8] = if is_big { b"II\x2b\0\x08\0\0\0" } else { b"II\x2a\0" };
        let mut front = Self { bytes: signature.into(), word: if is_big { 8 } else { 4 }, long_values: Vec::new() };
        let mut link = front.push_word(0);
        front.bytes.extend(note.as_bytes());
        // The long values come last, so that a reader finds every directory in its first request.
        for directory in directories {
            front.point_here(link);
            front.push_directory(directory, tiles_start);
            link = front.push_word(0);
        }
        let mut long_values = std::mem::take(&mut front.long_values);
        long_values.sort_by_key(|(_, value)| value.len());
        for (link, value) in long_values {
            front.point_here(link);
            front.bytes.extend(value);
        }
        front.bytes
    }

    fn push_directory(&mut self, Directory { tags, offsets, lengths }: &Directory, tiles_start: u64) {
        let in_file =
            offsets.iter().zip(lengths).map(|(offset, &length)| if length == 0 { 0 } else { tiles_start + offset });
        let places = [
            (Tag::TileOffsets, Value::Offsets(in_file.collect())),
            (Tag::TileByteCounts, Value::Longs(lengths.clone())),
        ];
        let mut entries = Vec::from_iter(tags.iter().chain(&places));
        entries.sort_by_key(|(tag, _)| tag.to_u16());
        let count_bytes = if self.word == 8 { 8 } else { 2 };
        self.bytes.extend(&(entries.len() as u64).to_le_bytes()[..count_bytes]);
        for (tag, value) in entries {
            self.push_entry(*tag, value);
        }
    }

    fn push_entry(&mut self, tag: Tag, value: &Value) {
        const ASCII: u16 = 2;
        const SHORT: u16 = 3;
        const LONG: u16 = 4;
        const DOUBLE: u16 = 12;
        const LONG8: u16 = 16;
        let (kind, size, mut bytes): (_, _, Vec<u8>) = match value {
            Value::Text(text) => (ASCII, 1, [text, &b"\0"[..]].concat()),
            Value::Shorts(all) => (SHORT, 2, all.iter().flat_map(|each| each.to_le_bytes()).collect()),
            Value::Longs(all) => (LONG, 4, all.iter().flat_map(|each| each.to_le_bytes()).collect()),
            Value::Doubles(all) => (DOUBLE, 8, all.iter().flat_map(|each| each.to_le_bytes()).collect()),
            Value::Offsets(all) if self.word == 8 => {
                (LONG8, 8, all.iter().flat_map(|each| each.to_le_bytes()).collect())
            }
            Value::Offsets(all) => (LONG, 4, all.iter().flat_map(|&each| (each as u32).to_le_bytes()).collect()),
        };
        self.bytes.extend([tag.to_u16(), kind].map(u16::to_le_bytes).as_flattened());
        self.push_word(bytes.len() / size);
        if bytes.len() <= self.word {
            bytes.resize(self.word, 0);
            self.bytes.extend(bytes);
        } else {
            let link = self.push_word(0);
            self.long_values.push((link, bytes));
        }
    }

    /// Returns where the word is.
    fn push_word(&mut self, value: usize) -> usize {
        self.bytes.extend(&(value as u64).to_le_bytes()[..self.word]);
        self.bytes.len() - self.word
    }

    /// Makes the word at `link` point to whatever is added next, which the standard wants on an even offset.
    fn point_here(&mut self, link: usize) {
        self.bytes.resize(self.bytes.len().next_multiple_of(2), 0);
        let here = (self.bytes.len() as u64).to_le_bytes();
        self.bytes[link..][..self.word].copy_from_slice(&here[..self.word]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::grid::Tiling;
    use crate::output::compression::Compression;

    #[test]
    fn a_file_past_four_gibibytes_is_a_bigtiff() {
        for (offset, version) in [(1000, 42), (5 << 30, 43)] {
            let tiling = Tiling { shape: [600, 1, 1], across: 3, down: 1, samples: 1 };
            let tags = super::super::tags::of_mask(tiling, Compression::None);
            let directory = Directory { tags, offsets: vec![0, 0, offset], lengths: vec![7, 0, 9] };
            let bytes = front(&[directory], "odd", offset + 9);
            let start = bytes.len() as u64;
            let mut file = tiff::decoder::Decoder::new(std::io::Cursor::new(&bytes)).unwrap();
            assert_eq!((bytes[2], file.dimensions().unwrap()), (version, (600, 1)));
            assert_eq!(file.get_tag_u64_vec(Tag::TileOffsets).unwrap(), [start, 0, start + offset]);
        }
    }
}
