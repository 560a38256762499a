//! `gridfold points`.

use std::path::PathBuf;
use std::time::Instant;

use clap::Args;

use super::options::{List, derivation, numbers};
use super::run::{Common, JobOptions};
use super::terminal;
use super::thin::scales;
use crate::{Job, Outputs, Polygons, Result, human};

const EXAMPLES: &str = "Examples:
  gridfold points scan.laz --where 'classification == 2' -o ground.laz
  gridfold points tiles/ --bounds 500000,6200000,500200,6200200 -o plot.laz
  gridfold points tiles/ --clip site.geojson -o site.laz
  gridfold points tiles/ --ground dtm.tif --set z=height -o 'normalised/{name}.laz'
  gridfold points scan.laz --set 'classification=if(z > 900, 18, classification)' -o cleaned.laz
  gridfold points scan.e57 -o scan.parquet";

/// Filter points, set their columns, and write them
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Where to write: .las, .laz, .ply, .csv, .parquet, .npy, or - for CSV on standard output. With {name} in it, a file for each input. Repeat it for several
    #[arg(short, long, value_name = "FILE", required_unless_present_any = ["dry_run", "report"])]
    output: Vec<PathBuf>,
    /// Replace a column, or add one. Each reads the old values. Repeat it for several
    #[arg(long, value_name = "NAME=EXPR", value_parser = derivation)]
    set: Vec<(String, String)>,
    /// Round x, y and z to this step in LAS output, or each to its own [default: that of LAS inputs; else 0.001, or 1e-7 for degrees]
    #[arg(long, value_name = "STEP[,SY,SZ]", value_parser = scales)]
    scale: Option<[f64; 3]>,
    /// Carry columns of text, from CSV and Parquet to .csv and .parquet
    #[arg(long)]
    keep_text: bool,
    #[command(flatten)]
    common: Common<Selection>,
}

#[derive(Args)]
#[command(next_help_heading = "Which points")]
pub struct Selection {
    /// Write only the points in this box, with its low ends and without its high ends. Six numbers bound z too
    #[arg(long, value_name = "XMIN,YMIN,XMAX,YMAX", value_parser = numbers, allow_hyphen_values = true)]
    bounds: Option<List<f64>>,
    /// Write only the points for which this holds
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    conditions: Vec<String>,
    /// Write only the points inside the polygons of a GeoJSON file or a Shapefile
    #[arg(long, value_name = "POLYGONS")]
    clip: Option<PathBuf>,
}

impl JobOptions for Selection {
    fn job(&self) -> Result<Job> {
        let job = self.bounds.iter().fold(Job::points(), |job, List(bounds)| job.bounds(bounds.clone()));
        let job = self.clip.as_ref().map(Polygons::open).transpose()?.iter().fold(job, Job::clip);
        self.conditions.iter().try_fold(job, |job, condition| job.filter(condition))
    }
}

pub fn run(options: &Options) -> Result<()> {
    let started = Instant::now();
    let common = &options.common;
    let (job, outputs, bar) = common.prepare(&options.output, false)?;
    let job = options.set.iter().try_fold(job, |job, (name, expression)| job.set(name, expression))?;
    let outputs = options.scale.into_iter().fold(outputs, Outputs::scales).keep_text(options.keep_text);
    let (job, points, mut session) = common.open(job, &outputs)?;
    if common.dry_run {
        return session.plan_points(&job, &points, &outputs).inspect(|_| drop(bar)).and_then(terminal::print);
    }
    let written = session.write_points(&job, &points, &outputs)?;
    drop(bar);
    let report = &written.report;
    let made = format!("kept {} of {} points", human::count(report.points.used), human::count(report.points.read));
    common.sum_up(report, None, &made, &written.notes, started);
    Ok(())
}
