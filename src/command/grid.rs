//! `gridfold grid`.

use std::path::PathBuf;
use std::time::Instant;

use clap::Args;

use super::checkpoint::Checkpoint;
use super::options::Bands;
use super::rasters::Rasters;
use super::run::Common;
use super::terminal;
use crate::Result;

const EXAMPLES: &str = "Examples:
  gridfold grid synthetic:50M --cell 1 -o surface.png
  gridfold grid tiles/ --cell 0.5 -o survey.tif \\
      --stat 'dsm=max(z)' --stat 'dtm=min(z where classification == 2)' --stat density
  gridfold grid tiles/ --cell 10 --ground dtm.tif --stat 'p95(height), count(where height > 2)/count(height)' -o canopy.tif
  gridfold grid tiles/ --cell 0.5 --clip estate.shp -o estate.tif
  gridfold grid tiles/ --zones plots.geojson --ground dtm.tif --stat 'p95(height), density' -o plots.csv
  gridfold grid tiles/ --like dtm.tif --ground dtm.tif --stat 'chm=max(height)' --cog -o chm.tif
  gridfold grid tiles/ --cell 0.5 --split 1000 -o 'dsm/{x}_{y}.tif' -o dsm.vrt
  gridfold grid scan.laz --cell 1 --kernel weighted.cu --param floor=2.5 -o out.tif

Aggregates: count density min max range sum mean var std skew kurtosis first last nearest
            max_by min_by median p1…p99 quantile mode distinct entropy idw
Each takes an expression over columns, and an optional condition: mean(intensity where z > 2).";

/// Fold points into a grid of statistics
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Where to write: .tif, .png, .npy, .npz, .csv, .parquet, .gridfold, or - for CSV on standard output. Zones go to .csv, .parquet or .geojson. Repeat it for several
    #[arg(short, long, value_name = "FILE", required_unless_present_any = ["dry_run", "report"])]
    output: Vec<PathBuf>,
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
    rasters: Rasters,
    #[command(flatten)]
    checkpoint: Checkpoint,
}

pub fn run(options: &Options) -> Result<()> {
    let started = Instant::now();
    let common = &options.common;
    let (job, outputs, bar) = common.prepare(&options.output, options.checkpoint.is_given())?;
    let job = options.checkpoint.add_to(job, &outputs)?;
    let job = options.bands.add_to(job.fill(options.fill).first_index(options.first_index), &outputs)?;
    let outputs = options.rasters.apply(outputs);
    // This fails before any input is opened.
    outputs.checking(&job.spec)?;
    let (job, points, mut session) = common.open(job, &outputs)?;
    if common.dry_run {
        let plan = session.plan_writing(&job, &points, &outputs)?;
        drop(bar);
        return terminal::print(plan);
    }
    let mut written = session.write_job(&job, &points, &outputs, true)?;
    drop(bar);
    written.notes.extend(options.checkpoint.finish());
    common.sum_up(&written.report, written.crs.as_ref(), &written.bands.join(", "), &written.notes, started);
    Ok(())
}
