//! Unpacks LZF: runs of literal bytes, and copies of earlier ones.

use std::io::{self, BufReader, Read};

use crate::source::formats::input::{Span, damaged, unreadable};
use crate::util::error::Result;
use crate::util::human;

/// The most that LZF can expand: three bytes make at most 264.
pub(super) const BEST_RATIO: u64 = 88;
const LONGEST_RUN: usize = 264;

/// Unpacks at least the first `needed` bytes of the block.
pub(super) fn unpack(packed: Span, needed: usize) -> Result<Vec<u8>> {
    let start = packed.at;
    let mut out = Vec::new();
    out.try_reserve_exact(needed + LONGEST_RUN).map_err(|cause| unreadable(cause.into()))?;
    let mut packed = BufReader::with_capacity(1 << 16, packed);
    while out.len() < needed {
        step(&mut packed, &mut out).map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidData => {
                damaged(format!("its block at byte {start} breaks off after {} bytes", human::count(out.len() as u64)))
            }
            _ => unreadable(cause),
        })?;
    }
    Ok(out)
}

fn step(packed: &mut impl Read, out: &mut Vec<u8>) -> io::Result<()> {
    let mut byte = || {
        let mut byte = [0];
        packed.read_exact(&mut byte).map(|()| usize::from(byte[0]))
    };
    let control = byte()?;
    if control < 32 {
        let mut literal = [0; 32];
        packed.read_exact(&mut literal[..=control])?;
        out.extend_from_slice(&literal[..=control]);
        return Ok(());
    }
    let length = 2 + (control >> 5) + if control >> 5 == 7 { byte()? } else { 0 };
    let distance = ((control & 31) << 8) + byte()? + 1;
    let from = out.len().checked_sub(distance).ok_or(io::ErrorKind::InvalidData)?;
    let end = out.len() + length;
    // A copy may overlap its own output, which repeats it.
    while out.len() < end {
        out.extend_from_within(from..out.len().min(from + end - out.len()));
    }
    Ok(())
}
