//! A zlib stream for rasters (RFC 1950 and RFC 1951).
//!
//! A general compressor looks for repeats at every byte, which even at its quickest would be the largest cost of a job
//! from LAS to GeoTIFF. Rasters repeat whole values, so this compressor looks once for each word of four or eight bytes.
//!
//! `tokens` finds the repeats. A sample of the tokens then gives the Huffman tables, and one block codes them all.
//! All the arithmetic is on integers, so every CPU writes the same bytes.

mod bits;
mod huffman;
mod symbols;
mod tokens;

use std::hint::select_unpredictable;

use bits::{BitWriter, Code, join};
use symbols::{Counts, LONGEST_MATCH, Tables, split_match};
use tokens::{Token, WINDOW};

use crate::util::host::vectorised;

/// About this many tokens are counted to make the Huffman tables.
const SAMPLE: usize = 2048;

/// The bytes in a word.
#[derive(Clone, Copy)]
pub(super) enum Word {
    Four,
    Eight,
}

/// Compresses a whole number of words.
pub(super) fn compress(bytes: &[u8], word: Word) -> Vec<u8> {
    let mut stream = match word {
        Word::Four => Block::<4>::plan(bytes).write(),
        Word::Eight => Block::<8>::plan(bytes).write(),
    };
    stream.extend(simd_adler32::adler32(&bytes).to_be_bytes());
    stream.shrink_to_fit();
    stream
}

/// About how many bits [`compress`] would write.
pub(super) fn estimate_bits(bytes: &[u8], word: Word) -> u64 {
    match word {
        Word::Four => Block::<4>::plan(bytes).coding.estimated_bits,
        Word::Eight => Block::<8>::plan(bytes).coding.estimated_bits,
    }
}

/// Up to eight little-endian bytes as an integer.
#[inline(always)]
pub(super) fn integer<const SIZE: usize>(bytes: [u8; SIZE]) -> u64 {
    let mut padded = [0; 8];
    padded[..SIZE].copy_from_slice(&bytes);
    u64::from_le_bytes(padded)
}

struct Block<'a, const SIZE: usize> {
    words: &'a [[u8; SIZE]],
    tokens: Vec<Token>,
    coding: Coding,
}

/// One way to code the tokens.
struct Coding {
    /// The words in the shortest match that is used: 1 or 2. A shorter match is written as literal bytes.
    shortest_match: u16,
    tables: Tables,
    estimated_bits: u64,
}

impl<'a, const SIZE: usize> Block<'a, SIZE> {
    /// Where most bytes are small, as after a predictor, a word's literals are shorter than its match.
    /// So this weighs the block with and without the matches of one word.
    fn plan(bytes: &'a [u8]) -> Self {
        let (words, rest) = bytes.as_chunks();
        assert!(rest.is_empty(), "a tile is a whole number of words");
        let tokens = tokens::find(words);
        // An odd step does not keep to the same columns of every row.
        let step = (tokens.len() / SAMPLE) | 1;
        let with = Coding::fit(words, &tokens, step, 1);
        let without = Coding::fit(words, &tokens, step, 2);
        let coding = if with.estimated_bits <= without.estimated_bits { with } else { without };
        Self { words, tokens, coding }
    }

    fn write(&self) -> Vec<u8> {
        const ZLIB_HEADER: Code = (0x0178, 16);
        const LAST_BLOCK_WITH_ITS_OWN_TABLES: Code = (0b101, 3);
        // A code takes less than two bytes for each byte of a word, and the tables take less than 1 KiB.
        let most_codes = self.tokens.len() + 2 * size_of_val(self.words) / LONGEST_MATCH;
        let mut stream = vec![0; 2 * SIZE * most_codes + 1024];
        let mut out = BitWriter::new(&mut stream);
        out.push(ZLIB_HEADER);
        out.push(LAST_BLOCK_WITH_ITS_OWN_TABLES);
        self.coding.tables.describe(&mut out);
        let length = write_tokens(self, out);
        stream.truncate(length);
        stream
    }
}

impl Coding {
    /// Makes tables from every `step`th token.
    fn fit<const SIZE: usize>(words: &[[u8; SIZE]], tokens: &[Token], step: usize, shortest_match: u16) -> Self {
        let mut counts = Counts::new();
        for token in tokens.iter().step_by(step) {
            let is_match = token.matched >= shortest_match;
            counts.add_literals(&words[token.start as usize], !is_match);
            counts.add_match(usize::from(token.matched.max(1)) * SIZE, (token.gap::<SIZE>() + 1) * SIZE, is_match);
        }
        counts.scale(step as u32);
        let tables = Tables::new(&counts, step > 1);
        Self { shortest_match, estimated_bits: tables.bits_for(&counts), tables }
    }
}

vectorised! {
    /// Ends the block, and returns the length of the stream.
    ///
    /// Matches and literals alternate at random, so this makes both codes and chooses without branching.
    fn write_tokens<const SIZE: usize>(block: &Block<'_, SIZE>, writer: BitWriter<'_>) -> usize {
        // A local writer stays in registers.
        let mut out = writer;
        let Coding { shortest_match, ref tables, .. } = block.coding;
        let words = block.words;
        let lengths = tables.length_codes();
        let distances = &tables.distance_codes(SIZE, WINDOW / SIZE)[..WINDOW / SIZE];
        for token in &block.tokens {
            let is_match = token.matched >= shortest_match;
            let distance = distances[token.gap::<SIZE>()];
            let distance = (u64::from(distance >> 5), distance & 31);
            let mut length = usize::from(token.matched) * SIZE;
            if length > LONGEST_MATCH {
                let (longest, rest) = split_match(length);
                for _ in 0..longest {
                    out.push(join(lengths[LONGEST_MATCH], distance));
                }
                length = rest[1];
                if rest[0] > 0 {
                    out.push(join(lengths[rest[0]], distance));
                }
            }
            let mut matched = join(lengths[length], distance);
            for &four in words[token.start as usize].as_chunks::<4>().0 {
                let literals = tables.literals(four);
                out.push(select_unpredictable(is_match, std::mem::take(&mut matched), literals));
            }
        }
        out.push(tables.end_of_block());
        out.length()
    }
}

#[cfg(test)]
pub(super) mod tests {
    use std::io::Read;

    use super::*;

    pub(in crate::output) fn inflate(stream: &[u8]) -> Vec<u8> {
        let mut bytes = Vec::new();
        flate2::read::ZlibDecoder::new(stream).read_to_end(&mut bytes).unwrap();
        bytes
    }

    fn assert_inflates(values: &[u64]) {
        let singles: Vec<u32> = values.iter().map(|&value| value as u32).collect();
        let doubles: &[u8] = bytemuck::cast_slice(values);
        for (bytes, word) in
            [(doubles, Word::Eight), (doubles, Word::Four), (bytemuck::cast_slice(&singles), Word::Four)]
        {
            assert!(inflate(&compress(bytes, word)) == bytes, "{} values", values.len());
        }
    }

    #[test]
    fn a_run_of_every_length_inflates() {
        for length in (0..400).chain(65_530..65_540) {
            assert_inflates(&vec![u64::MAX - 1; length]);
        }
    }

    #[test]
    fn matches_at_every_distance_inflate() {
        let mut random = fastrand::Rng::with_seed(1);
        for longest in [0, 1, 3, 300] {
            let mut values = vec![0];
            while values.len() < 70_000 {
                values.push(random.u64(..));
                // Some are beyond the window.
                let farthest = values.len().min(1 << random.u32(..15));
                let back = random.usize(1..=farthest);
                for _ in 0..random.usize(..=longest) {
                    values.push(values[values.len() - back]);
                }
            }
            assert_inflates(&values);
        }
    }

    #[test]
    fn bytes_that_the_sample_misses_inflate() {
        let mut random = fastrand::Rng::with_seed(2);
        let step = (65_536 / SAMPLE) | 1;
        let value = |at: usize| if at.is_multiple_of(step) { 0 } else { random.u64(..) | 0x0101_0101_0101_0101 };
        assert_inflates(&(0..65_536).map(value).collect::<Vec<_>>());
    }
}
