//! `gridfold thin`.

use std::path::PathBuf;
use std::time::Instant;

use clap::Args;

use super::options::numbers;
use super::run::Common;
use super::terminal;
use crate::{Error, ErrorKind, Keep, Outputs, Result, human};

const EXAMPLES: &str = "Examples:
  gridfold thin scan.laz --cell 0.25 --keep highest -o thin.laz
  gridfold thin tiles/ --cell 1 --clip site.geojson -o site.laz
  gridfold thin tiles/ --cell 0.1,0.1,0.1 --keep 'max(intensity)' -o voxels.ply
  gridfold thin tiles/ --cell 1 --keep lowest -o 'lowest/{name}.laz'";

pub fn scales(text: &str) -> Result<[f64; 3]> {
    match numbers(text)?.0[..] {
        [step] => Ok([step; 3]),
        [x, y, z] => Ok([x, y, z]),
        _ => Err(Error::new(ErrorKind::Usage, "it takes one step, or one for each of x, y and z")),
    }
}

/// Keep one point in each cell or voxel
#[derive(Args)]
#[command(after_help = EXAMPLES, mut_arg("zones", |zones| zones.hide(true)))]
pub struct Options {
    /// Where to write: .las, .laz, .ply, .csv, .parquet, .npy, or - for CSV on standard output. With {name} in it, a file for each input. Repeat it for several
    #[arg(short, long, value_name = "FILE", required_unless_present_any = ["dry_run", "report"])]
    output: Vec<PathBuf>,
    /// nearest (to the centre), highest, lowest, first, last, random, random(SEED), max(EXPR), min(EXPR) or centroid
    #[arg(long, value_name = "RULE", default_value = "nearest")]
    keep: Keep,
    /// Round x, y and z to this step in LAS output, or each to its own [default: that of LAS inputs; else 0.001, or 1e-7 for degrees]
    #[arg(long, value_name = "STEP[,SY,SZ]", value_parser = scales)]
    scale: Option<[f64; 3]>,
    /// Carry columns of text, from CSV and Parquet to .csv and .parquet
    #[arg(long)]
    keep_text: bool,
    /// It is taken only so that the refusal can say why.
    #[arg(long, hide = true)]
    checkpoint: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

pub fn run(options: &Options) -> Result<()> {
    let started = Instant::now();
    let common = &options.common;
    let (job, outputs, bar) = common.prepare(&options.output, false)?;
    let job = options.checkpoint.iter().fold(job, |job, path| job.checkpoint(path));
    let outputs = options.scale.into_iter().fold(outputs, Outputs::scales).keep_text(options.keep_text);
    let (job, points, mut session) = common.open(job, &outputs)?;
    outputs.accept_points(&points)?;
    if common.dry_run {
        return session.plan_thin(&job, &options.keep, &points).inspect(|_| drop(bar)).and_then(terminal::print);
    }
    let (thinned, notes) = session.thin_and_write(&job, &options.keep, &points, &outputs, true)?;
    drop(bar);
    let made = format!("kept {} points", human::count(thinned.indexes().len() as u64));
    common.sum_up(thinned.report(), points.crs(), &made, &notes, started);
    Ok(())
}
