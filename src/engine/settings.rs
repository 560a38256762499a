//! A session's settings, and those that were saved for this machine.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::plan::{Decoder, Tuning};
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::host;
use crate::util::human;

/// What a user can choose of how a device is driven. None of it changes an answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Choices {
    pub segment: Option<usize>,
    pub buffers: Option<usize>,
    pub threads: Option<usize>,
}

impl Choices {
    /// Beyond these, a setting is a slip of the finger.
    pub(crate) fn bounded(self) -> Self {
        Self {
            segment: self.segment.map(|points| points.clamp(1, 1 << 31)),
            buffers: self.buffers.map(|buffers| buffers.clamp(1, 64)),
            threads: self.threads.map(|threads| threads.clamp(1, 1024)),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Settings {
    pub memory: Option<u64>,
    pub chosen: Choices,
    pub narrow: Option<bool>,
    pub decoder: Decoder,
    /// By the kind of device: `cpu`, or a GPU's model.
    pub saved: BTreeMap<String, Choices>,
    /// Asking the system takes as long as a small job.
    cores: usize,
}

/// The file of saved settings. A file that cannot be understood is passed over, since it only ever changes speed.
#[derive(Default, Serialize, Deserialize)]
struct Saved {
    version: u32,
    devices: BTreeMap<String, Choices>,
}

impl Settings {
    pub(super) fn new() -> Self {
        Self {
            memory: None,
            chosen: Choices::default(),
            narrow: None,
            decoder: Decoder::Auto,
            saved: load().devices,
            cores: host::cores(),
        }
    }

    pub(crate) fn threads(&self) -> usize {
        self.chosen.threads.unwrap_or(self.cores)
    }

    /// The tuning for a kind of device, with a note if a saved setting is in use.
    ///
    /// Under a memory limit the plan must be free to choose, so no saved setting is used.
    pub(crate) fn tuning(&self, device: &str) -> (Tuning, Option<String>) {
        let saved = self.saved.get(device).filter(|_| self.memory.is_none()).copied().unwrap_or_default().bounded();
        let mut used = Vec::new();
        let mut either = |chosen: Option<usize>, saved: Option<usize>, what: &str| {
            used.extend(
                saved.filter(|_| chosen.is_none()).map(|saved| format!("{} {what}", human::count(saved as u64))),
            );
            chosen.or(saved)
        };
        let tuning = Tuning {
            segment: either(self.chosen.segment, saved.segment, "points a segment"),
            buffers: either(self.chosen.buffers, saved.buffers, "buffers"),
            threads: either(self.chosen.threads, saved.threads, "threads").unwrap_or(self.cores),
            narrow: self.narrow,
            decoder: self.decoder,
            processors: 0,
        };
        let note = path()
            .filter(|_| !used.is_empty())
            .map(|path| format!("the saved setting of {} is in use, from {}", used.join(" and "), path.display()));
        (tuning, note)
    }
}

fn path() -> Option<PathBuf> {
    let chosen = std::env::var_os("GRIDFOLD_SETTINGS").filter(|path| !path.is_empty());
    chosen.map(PathBuf::from).or_else(|| Some(dirs::config_dir()?.join("gridfold").join("settings.json")))
}

fn load() -> Saved {
    path().and_then(|path| serde_json::from_str(&crate::storage::read_text(&path).ok()?).ok()).unwrap_or_default()
}

/// Makes these the defaults for a kind of device. Returns the file.
pub(crate) fn save(device: &str, choices: Choices) -> Result<PathBuf> {
    let failure = |cause: &dyn std::fmt::Display| {
        Error::new(ErrorKind::Output, "cannot save the setting")
            .because(cause)
            .help("set GRIDFOLD_SETTINGS to a file that you can write")
    };
    let path = path().ok_or_else(|| failure(&"this user has no folder for settings"))?;
    let mut saved = Saved { version: 1, ..load() };
    saved.devices.insert(device.into(), choices);
    let write = || -> std::io::Result<()> {
        let folder = std::path::absolute(&path)?.with_file_name("");
        std::fs::create_dir_all(&folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        serde_json::to_writer_pretty(&mut file, &saved)?;
        Ok(file.persist(&path).map(drop)?)
    };
    write().map_err(|cause| failure(&format!("{}: {cause}", path.display()))).map(|()| path.clone())
}
