//! The record that makes a state a checkpoint: which job wrote it, and how far that job had read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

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
}

/// A file's size and date, which show that it has changed without reading it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub path: String,
    pub bytes: u64,
    /// Seconds and nanoseconds since 1970.
    pub modified: (u64, u32),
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
        }
    }
}

impl Resume {
    /// How the job has changed since `saved`, in a sentence.
    pub(crate) fn change_since(&self, saved: &Self) -> Option<String> {
        let mut names = saved.options.keys().chain(self.options.keys());
        if let Some(name) = names.find(|&name| saved.options.get(name) != self.options.get(name)) {
            let [then, now] = [saved, self].map(|resume| resume.options.get(name).map_or("none", |value| value));
            return Some(format!(
                "the options have changed: for the {name} it has {then:.200}, and this job has {now:.200}"
            ));
        }
        let at =
            (0..saved.inputs.len().max(self.inputs.len())).find(|&at| saved.inputs.get(at) != self.inputs.get(at))?;
        Some(match [saved, self].map(|resume| resume.inputs.get(at).map_or("missing", |stamp| &stamp.path)) {
            [then, now] if then == now => format!("the input {now} has changed in size or date"),
            [then, now] => format!("the inputs have changed: number {} was {then}, and is now {now}", at + 1),
        })
    }
}
