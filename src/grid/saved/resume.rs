//! The record that makes a state a checkpoint: which job wrote it, and how far that job had read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::geometry::Window;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Resume {
    /// The version of the crate that wrote the checkpoint. Another version may split the inputs into other parts.
    pub release: String,
    /// Each option that changes the answer, by its name in errors.
    pub options: BTreeMap<String, String>,
    /// The input files, in order.
    pub inputs: Vec<Stamp>,
    /// The size of part that the inputs were asked for, and how many parts have been folded.
    pub part_points: usize,
    pub parts: u64,
    /// Whether those parts leave out Parquet's row groups outside the bounds. Release 0.1.0 read them.
    #[serde(default)]
    pub skips_row_groups: bool,
    /// For a job in windows, which has folded all the points of some cells and not some points of all cells.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub windows: Option<FoldedWindows>,
}

/// The windows that a job has folded, and what they counted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FoldedWindows {
    pub done: Vec<Window>,
    pub trust: Trust,
    /// How many points all windows must count, and how many these did. The next four are among the latter.
    pub points: u64,
    pub counted: u64,
    pub outside: u64,
    pub filtered: u64,
    pub invalid: u64,
    pub off_ground: u64,
    /// The range of the points that were read, as in [`PassCounters`](crate::program::kernel::PassCounters).
    pub extremes: [[u64; 2]; 3],
}

/// What a job still believes of its inputs' headers.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Trust {
    /// That the columns' values are as small as they say.
    pub ranges: bool,
    /// That each file's points are within its box.
    pub boxes: bool,
}

impl FoldedWindows {
    /// Whether the counts add up, and the windows are within a grid of this shape.
    fn is_sound(&self, shape: &[usize]) -> bool {
        let unused = [self.outside, self.filtered, self.invalid].into_iter().fold(0, u64::saturating_add);
        let is_within = |window: &Window| Window::whole(shape).holds(window) && !window.shape().contains(&0);
        unused <= self.counted && self.counted <= self.points && self.done.iter().all(is_within)
    }
}

/// A file's size and date, which show that it has changed without reading it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub path: String,
    pub bytes: u64,
    /// Seconds and nanoseconds since 1970.
    pub modified: (u64, u32),
    /// For a URL, its ETag or else its date, in place of `modified`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Whether it is a listed tile of which this job has not asked for the header. Only its path is then known.
    #[serde(skip)]
    pub is_unopened: bool,
}

impl Stamp {
    /// A path that names no file has a stamp of zeros.
    pub(crate) fn of(path: &std::path::Path) -> Self {
        let metadata = path.metadata().ok();
        let modified = metadata.as_ref().and_then(|metadata| metadata.modified().ok());
        let modified = modified.and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
        Self {
            path: path.display().to_string(),
            bytes: metadata.map_or(0, |metadata| metadata.len()),
            modified: modified.map_or((0, 0), |time| (time.as_secs(), time.subsec_nanos())),
            version: None,
            is_unopened: false,
        }
    }

    /// Of a URL, by the name that is shown for it. `seen` is its length and version, if it has been opened.
    pub(crate) fn of_url(shown: &std::path::Path, seen: Option<(u64, &str)>) -> Self {
        Self {
            path: shown.display().to_string(),
            bytes: seen.map_or(0, |(bytes, _)| bytes),
            modified: (0, 0),
            version: seen.map(|(_, version)| version.into()),
            is_unopened: seen.is_none(),
        }
    }

    fn agrees_with(&self, saved: &Self) -> bool {
        if self.is_unopened { self.path == saved.path } else { self == saved }
    }
}

impl Resume {
    /// Whether it could be of a grid of this shape.
    pub(super) fn is_sound(&self, shape: &[usize]) -> bool {
        (1..=1 << 40).contains(&self.part_points) && self.windows.as_ref().is_none_or(|windows| windows.is_sound(shape))
    }

    /// How the job has changed since `saved`, in a sentence.
    pub(crate) fn change_since(&self, saved: &Self) -> Option<String> {
        let mut names = saved.options.keys().chain(self.options.keys());
        if let Some(name) = names.find(|&name| saved.options.get(name) != self.options.get(name)) {
            let [then, now] = [saved, self].map(|resume| resume.options.get(name).map_or("none", |value| value));
            return Some(format!(
                "the options have changed: for the {name} it has {then:.200}, and this job has {now:.200}"
            ));
        }
        let agrees = |at| {
            self.inputs.get(at).zip(saved.inputs.get(at)).is_some_and(|(now, then): (&Stamp, _)| now.agrees_with(then))
        };
        let at = (0..saved.inputs.len().max(self.inputs.len())).find(|&at| !agrees(at))?;
        Some(match [saved, self].map(|resume| resume.inputs.get(at).map_or("missing", |stamp| &stamp.path)) {
            [then, now] if then == now => format!("the input {now} has changed in size or date"),
            [then, now] => format!("the inputs have changed: number {} was {then}, and is now {now}", at + 1),
        })
    }
}
