//! Deflate's two alphabets (RFC 1951, section 3.2.5): how often each symbol occurs, and the tables that code them.

use super::bits::{BitWriter, Code, join};
use super::huffman;

const END_OF_BLOCK: usize = 256;
const SHORTEST_MATCH: usize = 3;
pub(super) const LONGEST_MATCH: usize = 258;
/// The first alphabet has the bytes, the end of a block, and the lengths of matches.
const SYMBOLS: usize = 286;
const DISTANCE_SYMBOLS: usize = 30;
/// Deflate allows 15 bits. With 14, four literals fit one push of the writer.
const LONGEST_CODE: usize = 14;

/// A length's symbol and extra bits. Four symbols share each number of extra bits.
#[inline(always)]
fn length_symbol(length: usize) -> (usize, Code) {
    if length == LONGEST_MATCH {
        return (SYMBOLS - 1, (0, 0));
    }
    let above = length - SHORTEST_MATCH;
    let extra = (above | 4).ilog2() - 2;
    (END_OF_BLOCK + 1 + 4 * extra as usize + (above >> extra), (above as u64 % (1 << extra), extra))
}

/// A distance's symbol and extra bits. Two symbols share each number of extra bits.
#[inline(always)]
fn distance_symbol(distance: usize) -> (usize, Code) {
    let above = distance - 1;
    let extra = (above | 2).ilog2() - 1;
    (2 * extra as usize + (above >> extra), (above as u64 % (1 << extra), extra))
}

/// Splits a long match into a number of the longest matches, and two more lengths. The first of those is usually 0.
#[inline(always)]
pub(super) fn split_match(length: usize) -> (usize, [usize; 2]) {
    let longest = (length - SHORTEST_MATCH) / LONGEST_MATCH;
    let rest = length - longest * LONGEST_MATCH;
    if rest > LONGEST_MATCH { (longest, [SHORTEST_MATCH, rest - SHORTEST_MATCH]) } else { (longest, [0, rest]) }
}

/// How often each symbol occurs.
pub(super) struct Counts {
    symbols: [u32; SYMBOLS],
    distances: [u32; DISTANCE_SYMBOLS],
    extra_bits: u32,
}

impl Counts {
    pub(super) fn new() -> Self {
        let mut symbols = [0; SYMBOLS];
        symbols[END_OF_BLOCK] = 1;
        Self { symbols, distances: [0; DISTANCE_SYMBOLS], extra_bits: 0 }
    }

    /// Counts the bytes if they are `used`, without a branch.
    #[inline(always)]
    pub(super) fn add_literals(&mut self, bytes: &[u8], used: bool) {
        for &byte in bytes {
            self.symbols[usize::from(byte)] += u32::from(used);
        }
    }

    /// Counts a match of any length if it is `used`.
    #[inline(always)]
    pub(super) fn add_match(&mut self, length: usize, distance: usize, used: bool) {
        if length <= LONGEST_MATCH {
            return self.add_short_match(length, distance, used.into());
        }
        let (longest, rest) = split_match(length);
        self.add_short_match(LONGEST_MATCH, distance, longest as u32);
        for length in rest.into_iter().filter(|&length| length > 0) {
            self.add_short_match(length, distance, 1);
        }
    }

    #[inline(always)]
    fn add_short_match(&mut self, length: usize, distance: usize, times: u32) {
        let (length, length_extra) = length_symbol(length);
        let (distance, distance_extra) = distance_symbol(distance);
        self.symbols[length] += times;
        self.distances[distance] += times;
        self.extra_bits += times * (length_extra.1 + distance_extra.1);
    }

    /// Turns the counts of a sample into an estimate for the whole.
    pub(super) fn scale(&mut self, factor: u32) {
        self.symbols.iter_mut().chain(&mut self.distances).for_each(|count| *count *= factor);
        self.extra_bits *= factor;
    }
}

/// The Huffman code of each symbol.
pub(super) struct Tables {
    symbols: [Code; SYMBOLS],
    distances: [Code; DISTANCE_SYMBOLS],
}

impl Tables {
    /// A sample may have missed any symbol, so then every symbol gets a code.
    pub(super) fn new(counts: &Counts, is_sample: bool) -> Self {
        let at_least = |count: u32| count.max(is_sample.into());
        Self {
            symbols: huffman::codes(&counts.symbols.map(at_least), LONGEST_CODE),
            distances: huffman::codes(&counts.distances.map(at_least), LONGEST_CODE),
        }
    }

    pub(super) fn bits_for(&self, counts: &Counts) -> u64 {
        let codes = self.symbols.iter().zip(counts.symbols).chain(self.distances.iter().zip(counts.distances));
        codes.map(|(code, count)| u64::from(code.1 * count)).sum::<u64>() + u64::from(counts.extra_bits)
    }

    #[inline(always)]
    pub(super) fn literals(&self, [a, b, c, d]: [u8; 4]) -> Code {
        let code = |byte: u8| self.symbols[usize::from(byte)];
        join(join(code(a), code(b)), join(code(c), code(d)))
    }

    pub(super) fn end_of_block(&self) -> Code {
        self.symbols[END_OF_BLOCK]
    }

    /// The whole code of each length, with its extra bits.
    pub(super) fn length_codes(&self) -> [Code; LONGEST_MATCH + 1] {
        std::array::from_fn(|length| {
            let (symbol, extra) = length_symbol(length.max(SHORTEST_MATCH));
            join(self.symbols[symbol], extra)
        })
    }

    /// The whole code of each distance from one word to `reach` words. Its number of bits is in the lowest five bits.
    #[inline(always)]
    pub(super) fn distance_codes(&self, word: usize, reach: usize) -> Vec<u32> {
        let mut codes = Vec::with_capacity(reach);
        while codes.len() < reach {
            let (symbol, (first, extra)) = distance_symbol((codes.len() + 1) * word);
            let (bits, length) = self.distances[symbol];
            let count = ((1 << extra) - first as usize).div_ceil(word).min(reach - codes.len());
            let whole = |at: usize| bits as u32 | (first as u32 + (at * word) as u32) << length;
            codes.extend((0..count).map(|at| whole(at) << 5 | (length + extra)));
        }
        codes
    }

    /// Writes the tables as a block's header has them: the length of each code (RFC 1951, section 3.2.7).
    pub(super) fn describe(&self, out: &mut BitWriter<'_>) {
        const ORDER: [usize; 19] = [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];
        let lengths: Vec<_> = self.symbols.iter().chain(&self.distances).map(|code| code.1 as usize).collect();
        let items = shorten_zeros(&lengths);
        let mut counts = [0; ORDER.len()];
        items.iter().for_each(|&(symbol, _)| counts[symbol] += 1);
        let codes = huffman::codes(&counts, 7);

        out.push((SYMBOLS as u64 - 257, 5));
        out.push((DISTANCE_SYMBOLS as u64 - 1, 5));
        out.push((ORDER.len() as u64 - 4, 4));
        for symbol in ORDER {
            out.push((codes[symbol].1.into(), 3));
        }
        for (symbol, extra) in items {
            out.push(join(codes[symbol], extra));
        }
    }
}

/// The header's symbols and extra bits for these lengths of codes. The symbol 18 stands for 11 to 138 zeros.
fn shorten_zeros(lengths: &[usize]) -> Vec<(usize, Code)> {
    let mut items = Vec::new();
    for run in lengths.chunk_by(|a, b| a == b).flat_map(|run| run.chunks(138)) {
        if run[0] == 0 && run.len() >= 11 {
            items.push((18, (run.len() as u64 - 11, 7)));
        } else {
            items.extend(run.iter().map(|&length| (length, (0, 0))));
        }
    }
    items
}
