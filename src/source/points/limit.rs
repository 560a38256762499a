//! Ends a read after its first points.

use super::{Batch, Decode, Filled, GpuPart, Part, Parts};
use crate::util::error::Result;

/// The parts that hold the first `points` points. All but the last are untouched, so a GPU can still decode them.
pub(crate) fn first_points(mut parts: Parts<'_>, points: u64) -> Parts<'_> {
    let mut left = points;
    Box::new(std::iter::from_fn(move || {
        if left == 0 {
            return None;
        }
        Some(parts.next()?.and_then(|mut part| {
            let count = part.count()?;
            let wanted = left;
            left = left.saturating_sub(count);
            Ok(if count <= wanted { part } else { Box::new(Shortened { part, left: wanted }) })
        }))
    }))
}

struct Shortened<'a> {
    part: Box<dyn Part + 'a>,
    left: u64,
}

impl Part for Shortened<'_> {
    fn count(&mut self) -> Result<u64> {
        Ok(self.left)
    }

    fn read(&mut self, out: &mut Batch<'_>) -> Result<Filled> {
        let filled = self.part.read(out)?;
        let points = (filled.points as u64).min(self.left);
        self.left -= points;
        Ok(Filled { points: points as usize, more: filled.more && self.left > 0 })
    }

    fn decode(&self, column: usize) -> Decode {
        self.part.decode(column)
    }

    fn on_gpu(&self, part_points: usize) -> Option<GpuPart<'_>> {
        let whole = self.part.on_gpu(part_points)?;
        Some(GpuPart { points: self.left as usize, on_host: first_points(whole.on_host, self.left), ..whole })
    }
}
