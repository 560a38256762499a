//! A plan as users see it.

use std::fmt;

use serde::Serialize;

use crate::geometry::Geometry;
use crate::grid::MemoryUse;
use crate::program::kernel::ZONE_AXIS;
use crate::util::human;

/// What a job would do and take. It prints as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plan {
    /// `cpu`, or `cuda:N`.
    pub device: String,
    /// The cells. Where the job has no bounds, they may come from the inputs' headers, and a run corrects them.
    pub geometry: Geometry,
    /// How many passes there are over the input, one that finds its bounds included.
    pub passes: u32,
    /// How the cells are stored, in words.
    pub storage: String,
    /// The most points that are folded at once.
    pub segment_points: usize,
    /// The host threads that read and fold.
    pub threads: usize,
    /// Every buffer.
    pub buffers: Vec<Allocation>,
    /// On a GPU, how much of the card was in use once its CUDA context was open. That is the context's own memory,
    /// and that of any other programs. No limit counts it.
    pub context_bytes: Option<u64>,
    /// Anything else worth knowing, in sentences.
    pub notes: Vec<String>,
}

/// One buffer, or several of a kind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Allocation {
    /// What it is for.
    pub name: String,
    /// Where it is.
    pub place: Place,
    /// Its size in all.
    pub bytes: u64,
}

/// A kind of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Place {
    /// The GPU's.
    Device,
    /// Page-locked host memory.
    Pinned,
    /// Ordinary host memory.
    Host,
}

impl Allocation {
    pub(crate) fn new(name: &str, place: Place, count: usize, each: usize) -> Self {
        let name =
            if count == 1 { name.to_owned() } else { format!("{name}, {count} × {}", human::bytes(each as u64)) };
        Self { name, place, bytes: (count as u64).saturating_mul(each as u64) }
    }
}

impl Plan {
    /// The buffers' totals.
    pub fn memory(&self) -> MemoryUse {
        totals(&self.buffers)
    }
}

/// What every kind of pass can say of its plan, on any device.
#[derive(Clone, Debug, Default)]
pub(crate) struct PassPlan {
    pub segment_points: usize,
    pub threads: usize,
    pub buffers: Vec<Allocation>,
    /// The most points that a GPU decodes at once. `None` if the host decodes them all.
    pub decode_batch_points: Option<usize>,
    /// About how long the pass takes for each point.
    pub nanoseconds: f64,
    pub notes: Vec<String>,
}

impl PassPlan {
    pub(crate) fn memory(&self) -> MemoryUse {
        totals(&self.buffers)
    }
}

fn totals(buffers: &[Allocation]) -> MemoryUse {
    let total = |place| buffers.iter().filter(|row| row.place == place).map(|row| row.bytes).sum();
    MemoryUse { device_bytes: total(Place::Device), pinned_bytes: total(Place::Pinned), host_bytes: total(Place::Host) }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Device => "device",
            Self::Pinned => "pinned",
            Self::Host => "host",
        })
    }
}

impl fmt::Display for Allocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:<7} {:>15} B {:>10}  {}",
            self.place,
            human::count(self.bytes),
            human::bytes(self.bytes),
            self.name
        )
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for axis in self.geometry.axes() {
            let cells = human::count(axis.cells() as u64);
            if axis.name() == ZONE_AXIS {
                writeln!(f, "zones   {cells}")?;
                continue;
            }
            let low = axis.edge(0);
            let high = axis.edge(axis.cells());
            writeln!(f, "{:<7} {cells} cells of {}, from {low} to {high}", axis.name(), axis.cell())?;
        }
        writeln!(f, "stores  {}", self.storage)?;
        writeln!(f, "runs on {}, with {} host threads", self.device, self.threads)?;
        writeln!(f, "passes  {}, in segments of {} points\n", self.passes, human::count(self.segment_points as u64))?;
        for place in [Place::Device, Place::Pinned, Place::Host] {
            let rows: Vec<_> = self.buffers.iter().filter(|row| row.place == place).collect();
            rows.iter().try_for_each(|row| writeln!(f, "{row}"))?;
            if rows.len() > 1 {
                writeln!(
                    f,
                    "{}",
                    Allocation { name: "in all".into(), place, bytes: rows.iter().map(|row| row.bytes).sum() }
                )?;
            }
        }
        if let Some(bytes) = self.context_bytes {
            let name = "the CUDA context, with any other programs on the card; outside the limit".into();
            writeln!(f, "\n{}", Allocation { name, place: Place::Device, bytes })?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "note: {note}"))
    }
}
