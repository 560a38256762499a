//! `gridfold grid`.

use std::path::PathBuf;
use std::time::Instant;

use clap::Args;

use super::checkpoint::Checkpoint;
use super::options::Bands;
use super::run::{Common, closing};
use super::terminal;
use crate::{Dtype, Job, Outputs, Result};

const EXAMPLES: &str = "Examples:
  gridfold grid synthetic:50M --cell 1 -o surface.png
  gridfold grid tiles/ --cell 0.5 -o survey.tif \\
      --stat 'dsm=max(z)' --stat 'dtm=min(z where classification == 2)' --stat density
  gridfold grid tiles/ --cell 10 --ground dtm.tif --stat 'p95(height), count(where height > 2)/count(height)' -o canopy.tif
  gridfold grid scan.laz --cell 1 --kernel weighted.cu --param floor=2.5 -o out.tif

Aggregates: count density min max range sum mean var std first last nearest max_by min_by
            median p1…p99 quantile mode distinct idw
Each takes an expression over columns, and an optional condition: mean(intensity where z > 2).";

/// Fold points into a grid of statistics
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Where to write: .tif, .png, .npy, .npz, .csv, .parquet, .gridfold, or - for CSV on standard output. Repeat it for several
    #[arg(short, long, value_name = "FILE", required_unless_present_any = ["dry_run", "report"])]
    output: Vec<PathBuf>,
    /// The type of the values in .tif, .npy and .npz: f32, f64, u8 to u64, or i8 to i64
    #[arg(long, value_name = "TYPE")]
    dtype: Option<Dtype>,
    /// Close holes by inverse distance, from values up to N cells away
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    fill: usize,
    /// The index of the first point, for inputs that are a part of a larger cloud
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true, value_parser = clap::value_parser!(u64).range(..1 << 53))]
    first_index: u64,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    bands: Bands,
    #[command(flatten)]
    checkpoint: Checkpoint,
}

pub fn run(options: &Options) -> Result<()> {
    let started = Instant::now();
    let common = &options.common;
    let (job, mut outputs, bar) = common.prepare(&options.output, options.checkpoint.is_given())?;
    let job = options.checkpoint.add_to(job, &outputs)?;
    let job = options.bands.add_to(job.fill(options.fill).first_index(options.first_index), &outputs)?;
    if let Some(dtype) = options.dtype {
        outputs = outputs.dtype(dtype);
    }
    let job = checked_against(job, &outputs)?;
    let (job, points, mut session) = common.open(job, &outputs)?;
    if common.dry_run {
        let plan = session.plan(&job, &points)?;
        drop(bar);
        return terminal::print(plan);
    }
    let grid = session.run(&job, &points)?;
    drop(bar);
    let mut notes = closing(session, || outputs.write(&grid))?;
    notes.extend(options.checkpoint.finish());
    let empty =
        |name| format!("`{name}` has no value in any cell; `--axes COLUMN --stat count` shows a column's values");
    notes.extend(grid.empty_bands(outputs.cancel_flag()).into_iter().map(empty));
    common.sum_up(grid.report(), grid.crs(), &grid.names().join(", "), &notes, started);
    Ok(())
}

/// Fails unless each output is in a format that can hold the job's grid.
///
/// The grid's size is not known yet, so the job that is returned checks that before it folds.
fn checked_against(mut job: Job, outputs: &Outputs) -> Result<Job> {
    outputs.accept_grid(job.axis_names()?.len())?;
    for path in outputs.state_paths() {
        job.spec.expect_mergeable().map_err(|error| error.under(format!("cannot write {}", path.display())))?;
    }
    for check in outputs.size_checks() {
        job.spec.grid_checks.push(std::sync::Arc::new(check));
    }
    Ok(job)
}
