//! Packs codes into bytes, lowest bit first.

/// Some bits, the first in the lowest place, and the number of bits.
pub(super) type Code = (u64, u32);

#[inline(always)]
pub(super) fn join(first: Code, second: Code) -> Code {
    (first.0 | second.0 << first.1, first.1 + second.1)
}

pub(super) struct BitWriter<'a> {
    stream: &'a mut [u8],
    at: usize,
    /// The bits of the byte at `at`.
    pending: Code,
}

impl<'a> BitWriter<'a> {
    /// `stream` needs eight bytes to spare after the last code.
    pub(super) fn new(stream: &'a mut [u8]) -> Self {
        Self { stream, at: 0, pending: (0, 0) }
    }

    /// Appends at most 56 bits.
    #[inline(always)]
    pub(super) fn push(&mut self, code: Code) {
        let (bits, count) = join(self.pending, code);
        self.stream[self.at..self.at + 8].copy_from_slice(&bits.to_le_bytes());
        self.at += count as usize / 8;
        self.pending = (bits >> (count & !7), count % 8);
    }

    /// The bytes written, of which the last may be partly filled.
    #[inline(always)]
    pub(super) fn length(&self) -> usize {
        self.at + usize::from(self.pending.1 > 0)
    }
}
