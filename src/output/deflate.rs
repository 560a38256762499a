//! A zlib stream for rasters.
//!
//! A general compressor looks for repeats at every byte, which even at its quickest would be the largest cost of a job
//! from LAS to GeoTIFF. Rasters repeat whole values, so this compressor looks once for each value, and codes with
//! DEFLATE's fixed tables.

use std::hint::select_unpredictable;

use bytemuck::Pod;

use crate::util::host::vectorised;

const LONGEST_MATCH: usize = 256;
const WINDOW: usize = 1 << 15;
const HASH_BITS: u32 = 12;

/// Some bits, the first in the lowest place, and the number of bits.
type Code = (u64, u32);

/// Compresses values of `size` bytes each. There must be a multiple of four bytes.
pub(super) fn compress(bytes: &[u8], size: usize) -> Vec<u8> {
    // No byte takes more than nine bits.
    let mut stream = vec![0; bytes.len() + bytes.len() / 8 + 32];
    let length =
        if size == 8 { code_words::<8, u64>(bytes, &mut stream) } else { code_words::<4, u32>(bytes, &mut stream) };
    [&stream[..length], &simd_adler32::adler32(&bytes).to_be_bytes()].concat()
}

vectorised! {
    /// Returns the length of the stream. Empty and full cells alternate at random, so this chooses without branching.
    fn code_words<const SIZE: usize, W: Pod + Into<u64>>(bytes: &[u8], stream: &mut [u8]) -> usize {
        let words = bytes.as_chunks::<SIZE>().0;
        let mut out = Bits { stream, at: 0, pending: 0, count: 0 };
        // A zlib header, then the bits that open a last block with fixed tables.
        out.push((0x0178, 16));
        out.push((0b011, 3));
        let mut last_seen = [0u32; 1 << HASH_BITS];
        for run in run_starts(words).windows(2) {
            let at = run[0] as usize;
            let word = words[run[0] as usize];
            let bits: u64 = bytemuck::pod_read_unaligned::<W>(&word).into();
            let seen = &mut last_seen[(bits.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - HASH_BITS)) as usize];
            let earlier = std::mem::replace(seen, run[1] - 1) as usize;
            let back = ((at - earlier) * SIZE).wrapping_sub(1);
            let found = (words[earlier] == word) & (back < WINDOW);
            let mut instead = join(LENGTHS[SIZE], distance_code(back % WINDOW + 1));
            for four in word.as_chunks::<4>().0 {
                let literal = four.iter().fold((0, 0), |code, &byte| join(code, SYMBOLS[usize::from(byte)]));
                out.push(select_unpredictable(found, std::mem::take(&mut instead), literal));
            }
            let mut left = run[1] as usize - at - 1;
            while left > LONGEST_MATCH / SIZE {
                out.push(repeat::<SIZE>(LONGEST_MATCH / SIZE));
                left -= LONGEST_MATCH / SIZE;
            }
            out.push(repeat::<SIZE>(left));
        }
        out.push(SYMBOLS[256]);
        out.at + usize::from(out.count > 0)
    }
}

/// The code that repeats the last word `count` times.
#[inline(always)]
fn repeat<const SIZE: usize>(count: usize) -> Code {
    select_unpredictable(count > 0, join(LENGTHS[count * SIZE], distance_code(SIZE)), (0, 0))
}

/// Where each run of equal words begins, and then where the last ends.
fn run_starts<W: PartialEq>(words: &[W]) -> Vec<u32> {
    let mut starts = vec![0; words.len() + 1];
    let mut count = words.len().min(1);
    for (pair, at) in words.windows(2).zip(1..) {
        starts[count] = at;
        count += usize::from(pair[0] != pair[1]);
    }
    starts[count] = words.len() as u32;
    starts.truncate(count + 1);
    starts
}

struct Bits<'a> {
    stream: &'a mut [u8],
    at: usize,
    /// The bits of the byte at `at`.
    pending: u64,
    count: u32,
}

impl Bits<'_> {
    #[inline(always)]
    fn push(&mut self, code: Code) {
        let (bits, count) = join((self.pending, self.count), code);
        self.stream[self.at..self.at + 8].copy_from_slice(&bits.to_le_bytes());
        self.at += count as usize / 8;
        self.pending = bits >> (count & !7);
        self.count = count % 8;
    }
}

#[inline(always)]
const fn join(first: Code, second: Code) -> Code {
    (first.0 | second.0 << first.1, first.1 + second.1)
}

/// Huffman codes are packed from their highest bit.
const fn huffman(code: usize, length: u32) -> Code {
    ((code as u64).reverse_bits() >> (64 - length), length)
}

/// The fixed codes of RFC 1951, section 3.2.6: bytes, the end of a block, then lengths.
const SYMBOLS: [Code; 288] = {
    let mut codes = [(0, 0); 288];
    let mut symbol = 0;
    while symbol < codes.len() {
        codes[symbol] = match symbol {
            0..144 => huffman(0x30 + symbol, 8),
            144..256 => huffman(0x190 + symbol - 144, 9),
            256..280 => huffman(symbol - 256, 7),
            _ => huffman(0xC0 + symbol - 280, 8),
        };
        symbol += 1;
    }
    codes
};

/// Each length's symbol and extra bits. Four symbols share each number of extra bits.
const LENGTHS: [Code; LONGEST_MATCH + 1] = {
    let mut codes = [(0, 0); LONGEST_MATCH + 1];
    let mut above = 0usize;
    while above + 3 < codes.len() {
        let extra = (above | 4).ilog2() - 2;
        codes[above + 3] =
            join(SYMBOLS[257 + 4 * extra as usize + (above >> extra)], (above as u64 % (1 << extra), extra));
        above += 1;
    }
    codes
};

/// Two symbols share each number of extra bits.
#[inline(always)]
fn distance_code(distance: usize) -> Code {
    const SYMBOLS: [u8; 32] = {
        let mut codes = [0; 32];
        let mut symbol = 0;
        while symbol < codes.len() {
            codes[symbol] = huffman(symbol, 5).0 as u8;
            symbol += 1;
        }
        codes
    };
    let above = distance - 1;
    let extra = (above | 2).ilog2() - 1;
    join((SYMBOLS[(2 * extra as usize + (above >> extra)) % 32].into(), 5), (above as u64 % (1 << extra), extra))
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn every_length_and_distance_inflates() {
        let noise = |at: usize| (at as u64 + 1).wrapping_mul(0xBF58_476D_1CE4_E5B9).rotate_left(29);
        let runs = (1..200).flat_map(|length| vec![noise(length); length]);
        let echoes = (0..40).flat_map(|round| {
            (0..2).flat_map(move |_| (0..1 + round * round * 6).map(move |at| noise(at + (round << 20))))
        });
        for values in [Vec::new(), vec![u64::MAX - 1], runs.collect(), echoes.collect()] {
            let singles: Vec<u32> = values.iter().map(|&value| value as u32).collect();
            for (bytes, size) in [(bytemuck::cast_slice(&values), 8), (bytemuck::cast_slice(&singles), 4)] {
                let mut inflated = Vec::new();
                flate2::read::ZlibDecoder::new(compress(bytes, size).as_slice()).read_to_end(&mut inflated).unwrap();
                assert!(inflated == bytes);
            }
        }
        assert!(compress(&[7; 1 << 18], 4).len() < 1 << 12);
    }
}
