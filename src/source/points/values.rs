//! A cloud whose scaled columns come as their `f64` values, for code that knows nothing of scales.

use super::{Batch, Cloud, Column, Decode, Dtype, Filled, Layout, Part, Parts, Request, SourceStats, with_type};
use crate::util::error::Result;

pub(crate) struct Unscaled<'a>(pub &'a dyn Cloud);

impl Cloud for Unscaled<'_> {
    fn schema(&self) -> Vec<Column> {
        self.0.schema().into_iter().map(Column::unscaled).collect()
    }

    fn stats(&self) -> SourceStats {
        self.0.stats()
    }

    fn parts(&self, request: &Request) -> Result<Parts<'_>> {
        let schema = self.0.schema();
        let columns: Vec<_> = request.columns.iter().map(|&at| (schema[at].dtype(), schema[at].is_scaled())).collect();
        Ok(Box::new(
            self.0
                .parts(request)?
                .map(move |part| Ok(Box::new(Widening { part: part?, columns: columns.clone() }) as Box<dyn Part>)),
        ))
    }
}

struct Widening<'a> {
    part: Box<dyn Part + 'a>,
    /// The stored type of each, and whether it is scaled.
    columns: Vec<(Dtype, bool)>,
}

impl Part for Widening<'_> {
    fn count(&mut self) -> Result<u64> {
        self.part.count()
    }

    fn read(&mut self, out: &mut Batch<'_>) -> Result<Filled> {
        let layout = Layout { dtypes: self.columns.iter().map(|&(dtype, _)| dtype).collect(), ..out.layout.clone() };
        let filled = self.part.read(&mut Batch { bytes: out.bytes, layout: &layout, scratch: out.scratch })?;
        for (at, &(dtype, _)) in self.columns.iter().enumerate().filter(|(_, (_, scaled))| *scaled) {
            self.part.decode(at).widen_in_place(dtype, out.raw(at, 0..filled.points));
        }
        Ok(filled)
    }
}

impl Decode {
    /// Turns the stored numbers at the start of `bytes` into the `f64` values that fill it. It works from the end
    /// backwards, so that no number is overwritten before it is read.
    pub(crate) fn widen_in_place(self, stored: Dtype, bytes: &mut [u8]) {
        with_type!(stored, T => for at in (0..bytes.len() / 8).rev() {
            let value = self.value(bytemuck::pod_read_unaligned::<T>(&bytes[at * size_of::<T>()..][..size_of::<T>()]));
            bytes[at * 8..][..8].copy_from_slice(&value.to_ne_bytes());
        });
    }
}
