//! Cuts words into tokens. A token is a word that is new, or some words that match earlier ones.

use super::integer;
use crate::util::host::vectorised;

/// The most bytes that a match can reach back.
pub(super) const WINDOW: usize = 32 << 10;
const HASH_BITS: u32 = 14;
/// Tokens are gathered this many at a time, which keeps the growth of their list out of the inner loop.
const BATCH: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct Token {
    /// The index of its first word.
    pub start: u32,
    /// How many words match, or 0 for a new word.
    pub matched: u16,
    /// How many words back the match is. For a new word it means nothing.
    pub back: u16,
}

impl Token {
    /// The words between the match and the token. For a new word too, the number is within the window.
    #[inline(always)]
    pub(super) fn gap<const SIZE: usize>(self) -> usize {
        usize::from(self.back).wrapping_sub(1) % (WINDOW / SIZE)
    }
}

vectorised! {
    /// Looks up a word in a table of where words were last seen, and takes as many words as match from there.
    pub(super) fn find<const SIZE: usize>(words: &[[u8; SIZE]]) -> Vec<Token> {
        // Indexes wrap around, which is harmless because the word at each is checked.
        let mut last_seen = [0u16; 1 << HASH_BITS];
        let mut tokens = Vec::with_capacity(words.len());
        let mut batch = [Token { start: 0, matched: 0, back: 0 }; BATCH];
        let mut at = 0;
        while at + 1 < words.len() {
            let mut count = 0;
            while count < BATCH && at + 1 < words.len() {
                let word = words[at];
                let seen = std::mem::replace(&mut last_seen[slot(word)], at as u16);
                let back = (at as u16).wrapping_sub(seen);
                let earlier = &words[at - usize::from(back)..][..2];
                let in_reach = usize::from(back).wrapping_sub(1) < WINDOW / SIZE;
                // New and matching words alternate at random, so only a longer match takes a branch.
                let first_difference = integer(earlier[0]) ^ integer(word) | u64::from(!in_reach);
                let second_difference = integer(earlier[1]) ^ integer(words[at + 1]);
                batch[count] = Token { start: at as u32, matched: (first_difference == 0).into(), back };
                if first_difference | second_difference == 0 {
                    let matched = match_length(words, at, back.into()).min(u16::MAX.into());
                    batch[count].matched = matched as u16;
                    at += matched - 1;
                    // If the match ends within a run, the next token then finds the word before it.
                    last_seen[slot(words[at])] = at as u16;
                }
                at += 1;
                count += 1;
            }
            tokens.extend_from_slice(&batch[..count]);
        }
        if at < words.len() {
            tokens.push(Token { start: at as u32, matched: 0, back: 0 });
        }
        tokens
    }
}

#[inline(always)]
fn slot<const SIZE: usize>(word: [u8; SIZE]) -> usize {
    (integer(word).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - HASH_BITS)) as usize
}

/// How many words from `start` onwards equal those `back` words before them.
#[inline(always)]
fn match_length<const SIZE: usize>(words: &[[u8; SIZE]], start: usize, back: usize) -> usize {
    let bytes = words.as_flattened();
    let mut at = start * SIZE;
    while let Some(later) = bytes[at..].first_chunk()
        && let Some(earlier) = bytes[at - back * SIZE..].first_chunk()
    {
        let same = common_prefix(earlier, later);
        if same < later.len() {
            return (at + same) / SIZE - start;
        }
        at += later.len();
    }
    while at < bytes.len() && bytes[at] == bytes[at - back * SIZE] {
        at += 1;
    }
    at / SIZE - start
}

/// How many leading bytes are equal. Most matches end within this many, at a place that no branch could predict.
#[inline(always)]
fn common_prefix(a: &[u8; 64], b: &[u8; 64]) -> usize {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{__m128i, _mm_cmpeq_epi8, _mm_movemask_epi8};
        let a: [__m128i; 4] = bytemuck::cast(*a);
        let b: [__m128i; 4] = bytemuck::cast(*b);
        let mut equal = 0;
        for quarter in 0..4 {
            // SAFETY: every x86-64 processor has SSE2.
            let mask = unsafe { _mm_movemask_epi8(_mm_cmpeq_epi8(a[quarter], b[quarter])) };
            equal |= (mask as u64) << (16 * quarter);
        }
        equal.trailing_ones() as usize
    }
    #[cfg(not(target_arch = "x86_64"))]
    {
        let eights = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
        let differences = eights.map(|(&a, &b)| integer(a) ^ integer(b));
        let first = differences.enumerate().find(|&(_, difference)| difference != 0);
        first.map_or(a.len(), |(eight, difference)| 8 * eight + difference.trailing_zeros() as usize / 8)
    }
}
