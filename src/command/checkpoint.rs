//! The options that make a job resumable.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use crate::{Error, ErrorKind, Job, Outputs, Result};

fn interval(text: &str) -> Result<Duration> {
    let units = [("ms", 0.001), ("s", 1.0), ("min", 60.0), ("m", 60.0), ("h", 3600.0), ("", 1.0)];
    let seconds =
        units.iter().find_map(|(unit, each)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * each));
    seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).ok_or_else(|| {
        Error::new(ErrorKind::Usage, format!("`{text}` is not a length of time")).help("write it like 30s, 10m or 1h")
    })
}

#[derive(Args)]
#[command(next_help_heading = "Long jobs")]
pub struct Checkpoint {
    /// Save the work so far here, at intervals and on Ctrl-C or SIGTERM. The same command then resumes
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// How often to save it, such as 30s, 10m or 1h [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = interval, requires = "checkpoint")]
    checkpoint_every: Option<Duration>,
}

impl Checkpoint {
    pub fn is_given(&self) -> bool {
        self.checkpoint.is_some()
    }

    pub fn add_to(&self, job: Job, outputs: &Outputs) -> Result<Job> {
        let Some(path) = &self.checkpoint else { return Ok(job) };
        outputs.spare_file(path).map_err(|_| {
            Error::new(ErrorKind::Usage, format!("{} is named as both the checkpoint and an output", path.display()))
                .help("give each its own name")
        })?;
        let job = job.checkpoint(path);
        Ok(match self.checkpoint_every {
            Some(interval) => job.checkpoint_every(interval),
            None => job,
        })
    }

    /// Deletes the file, once the outputs are in place. Returns a note if it stays.
    pub fn finish(&self) -> Option<String> {
        let path = self.checkpoint.as_ref()?;
        let cause = path.canonicalize().and_then(std::fs::remove_file).err()?;
        if cause.kind() == io::ErrorKind::NotFound {
            return None;
        }
        Some(format!("{} is no longer needed, but cannot be deleted: {cause}", path.display()))
    }
}
