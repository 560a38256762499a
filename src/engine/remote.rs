//! What a job asks of remote inputs: which of a list's tiles to open first, and how much to download ahead.

use super::{Devices, JobSpec};
use crate::source::formats::RemoteNeeds;
use crate::util::cancel::Cancel;
use crate::util::naming;

impl Devices {
    /// For a job that reads every point.
    pub(crate) fn remote_needs_everywhere(&self, cancel: &Cancel) -> RemoteNeeds {
        RemoteNeeds { host_limit: self.host_limit(), ..RemoteNeeds::everywhere(cancel) }
    }

    /// The area is only a first guess. It has no margin, and the job's scan finds what else it reaches.
    pub(crate) fn remote_needs(&self, job: &JobSpec) -> RemoteNeeds {
        let mut needs = self.remote_needs_everywhere(&job.monitor.cancel);
        let bounds = job.cells.bounds.as_deref().unwrap_or_default();
        let (lows, highs) = bounds.split_at(bounds.len() / 2);
        for (axis, (&low, &high)) in lows.iter().zip(highs).enumerate() {
            let name = job.cells.axes.as_ref().and_then(|names| names.get(axis)).map(|name| naming::plain(name));
            let column = name.map_or(Some(axis), |name| ["x", "y"].iter().position(|own| *own == name));
            needs.near.ranges.extend(column.filter(|&column| column < 2).map(|column| (column, [low, high])));
        }
        let polygons = job.derived.clip.iter().chain(&job.derived.zones);
        needs.near.shapes.extend(polygons.map(|polygons| (polygons.shapes.clone(), [0, 1])));
        needs
    }
}
