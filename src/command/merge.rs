//! `gridfold merge`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;

use super::options::up_to;
use super::rasters::Rasters;
use super::run::sum_up;
use super::terminal;
use crate::source::formats;
use crate::{Crs, Outputs, Result, Session, human};

const EXAMPLES: &str = "Examples:
  gridfold grid north/ --cell 0.5 --stat max,mean,count -o north.gridfold
  gridfold grid south/ --cell 0.5 --stat max,mean,count -o south.gridfold
  gridfold merge north.gridfold south.gridfold -o all.tif
  gridfold merge '*.gridfold' --cog --split 1000 -o 'out/{x}_{y}.tif' -o all.vrt";

/// Merge saved states into the grid of all their points
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// The .gridfold files of consecutive parts of one cloud, in order, or quoted globs
    #[arg(required = true, value_name = "STATE")]
    states: Vec<PathBuf>,
    /// Where to write: .tif, .png, .npy, .npz, .csv, .parquet, .gridfold, or - for CSV on standard output. Repeat it for several
    #[arg(short, long, value_name = "FILE", required_unless_present = "report")]
    output: Vec<PathBuf>,
    /// Take the states to be in this CRS, whatever they state: EPSG:2154, WKT, or a file of WKT
    #[arg(long, value_parser = super::inputs::crs)]
    crs: Option<Crs>,
    /// Write the account of all the parts' points as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// The most of the merged grid to hold in RAM, such as 512MiB. The rest waits in temporary files
    #[arg(long, value_name = "SIZE", value_parser = human::parse_bytes)]
    memory: Option<u64>,
    /// Threads that write the outputs [default: one for each core]
    #[arg(long, value_name = "N", value_parser = up_to(1024))]
    threads: Option<usize>,
    /// Print no summary
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    rasters: Rasters,
}

pub fn run(options: &Options) -> Result<()> {
    let started = Instant::now();
    let cancel = terminal::cancel_on_signal(false);
    let mut outputs = Outputs::new(&options.output)?;
    if let Some(report) = &options.report {
        outputs = outputs.report(report)?;
    }
    outputs = outputs.cancel(&cancel);
    outputs = options.rasters.apply(outputs);
    // The axes are not yet known, and every format can show three.
    outputs.accept_grid(3)?;
    let states = options.states.iter().map(|state| matching(state)).collect::<Result<Vec<_>>>()?.concat();
    for state in &states {
        outputs.spare_file(state)?;
    }
    let mut session = Session::cpu();
    if let Some(memory) = options.memory {
        session = session.memory(memory);
    }
    if let Some(threads) = options.threads {
        session = session.threads(threads);
    }
    let grid = match &options.crs {
        Some(crs) => session.merge_files_in(&states, crs, &cancel)?,
        None => session.merge_files(&states, &cancel)?,
    };
    let notes = outputs.write(&grid)?;
    sum_up(options.quiet, grid.report(), grid.crs(), &grid.names().join(", "), &notes, started);
    Ok(())
}

/// The files that a glob matches, each once. Any other path is returned as it is.
fn matching(state: &Path) -> Result<Vec<PathBuf>> {
    let pattern = match state.to_str() {
        Some(pattern) if !state.exists() && !crate::storage::is_url(state) => pattern,
        _ => return Ok(vec![state.into()]),
    };
    let mut found = formats::matches(pattern).map_err(|error| error.reading(state))?;
    let mut seen = HashSet::new();
    found.retain(|path| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())));
    Ok(if found.is_empty() { vec![state.into()] } else { found })
}
