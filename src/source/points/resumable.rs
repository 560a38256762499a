//! One read of a cloud, handed to a back end a leg at a time. Between legs, all that was dealt has been folded.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::{Cloud, Column, Part, Parts, Request, SourceStats};
use crate::util::error::Result;

/// Each call of [`Cloud::parts`] goes on where the last one stopped, so all must ask for the same columns. The parts
/// are the cloud's own, untouched.
pub(crate) struct ResumableScan<'a> {
    cloud: &'a dyn Cloud,
    /// Is asked before each part, with how many the leg has had.
    leg_is_over: &'a (dyn Fn(u64) -> bool + Sync),
    /// Is given each part that an earlier read dealt.
    pass_over: &'a (dyn Fn(&mut dyn Part) -> Result<()> + Sync),
    read: Mutex<Read<'a>>,
}

struct Read<'a> {
    parts: Option<Parts<'a>>,
    place: ScanPosition,
    ended: bool,
}

/// A place between two parts.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ScanPosition {
    /// The size of part that is asked for. It is settled by the first leg of all, which finds it zero.
    pub part_points: usize,
    pub parts: u64,
}

impl<'a> ResumableScan<'a> {
    pub(crate) fn new(
        cloud: &'a dyn Cloud,
        place: ScanPosition,
        leg_is_over: &'a (dyn Fn(u64) -> bool + Sync),
        pass_over: &'a (dyn Fn(&mut dyn Part) -> Result<()> + Sync),
    ) -> Self {
        Self { cloud, leg_is_over, pass_over, read: Mutex::new(Read { parts: None, place, ended: false }) }
    }

    pub(crate) fn place(&self) -> ScanPosition {
        self.lock().place
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.lock().ended
    }

    fn lock(&self) -> MutexGuard<'_, Read<'a>> {
        self.read.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Cloud for ResumableScan<'_> {
    fn schema(&self) -> Vec<Column> {
        self.cloud.schema()
    }

    fn stats(&self) -> SourceStats {
        self.cloud.stats()
    }

    fn parts(&self, request: &Request) -> Result<Parts<'_>> {
        let Read { parts, place, .. } = &mut *self.lock();
        if parts.is_none() {
            place.part_points = if place.part_points == 0 { request.part_points } else { place.part_points };
            let parts = parts.insert(self.cloud.parts(&Request { part_points: place.part_points, ..request.clone() })?);
            (0..place.parts).zip(parts).try_for_each(|(_, part)| (self.pass_over)(part?.as_mut()))?;
        }
        let next = move |dealt| {
            if (self.leg_is_over)(dealt) {
                return None;
            }
            let mut read = self.lock();
            let part = read.parts.as_mut()?.next();
            read.ended = part.is_none();
            read.place.parts += u64::from(part.is_some());
            part.map(|part| part.map(|part| part as Box<dyn Part>))
        };
        // Fused, so that a leg that is over stays so.
        Ok(Box::new((0..).map_while(next).fuse()))
    }
}
