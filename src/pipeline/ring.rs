//! The buffers and events that the pipeline goes round.

use std::sync::Arc;

use super::Device;
use crate::plan::RingShape;
use crate::util::error::Result;

pub(crate) struct Ring<D: Device> {
    pub shape: RingShape,
    pub(super) pinned: D::Pinned,
    /// For each slot, the end of the last copy to or from it.
    pub(super) copied: Vec<D::Event>,
    /// All the staging buffers, one after another. A lease shares them.
    pub staging: Arc<D::Memory>,
    pub(super) stages: Vec<Stage<D>>,
}

pub(super) struct Stage<D: Device> {
    pub filled: D::Event,
    pub consumed: D::Event,
}

impl<D: Device> Ring<D> {
    pub(crate) fn new(device: &D, shape: RingShape) -> Result<Self> {
        let stage = |_| Ok(Stage { filled: device.event()?, consumed: device.event()? });
        Ok(Self {
            shape,
            staging: device.allocate("staging buffers", shape.stages * shape.stage_bytes)?.into(),
            pinned: device.pin("slots", shape.slots * shape.slot_bytes)?,
            copied: (0..shape.slots).map(|_| device.event()).collect::<Result<_>>()?,
            stages: (0..shape.stages).map(stage).collect::<Result<_>>()?,
        })
    }
}

/// One pinned slot. Whoever holds this may touch its bytes, unless a copy is in flight.
pub(super) struct Slot<'a> {
    pub number: usize,
    pub bytes: &'a mut [u8],
}

pub(super) fn slots(pinned: &mut [u8], shape: RingShape) -> impl Iterator<Item = Slot<'_>> {
    pinned.chunks_exact_mut(shape.slot_bytes).enumerate().map(|(number, bytes)| Slot { number, bytes })
}
