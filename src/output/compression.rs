//! Compresses tiles.

use crate::source::points::Dtype;

#[derive(Clone, Copy)]
pub(super) enum Predictor {
    None,
}

impl Predictor {
    pub(super) fn tag(self) -> u16 {
        1
    }
    pub(super) fn best_for(_: &[&[u8]], _: Dtype) -> Self {
        Self::None
    }
}

pub(super) fn compress(tile: &[u8], dtype: Dtype, _: Predictor) -> Vec<u8> {
    super::deflate::compress(tile, dtype.size())
}
