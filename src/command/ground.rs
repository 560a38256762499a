//! `gridfold ground`.

use std::path::PathBuf;
use std::time::Instant;

use clap::Args;

use super::options::{LIKE_MEMORY, List, numbers, shape};
use super::rasters::Rasters;
use super::run::{Common, JobOptions};
use super::terminal;
use super::thin::scales;
use crate::{GroundFilter, Job, Lookup, Outputs, Polygons, Result, human};

const EXAMPLES: &str = "Examples:
  gridfold ground scan.laz -o classified.laz
  gridfold ground raw/ -o 'classified/{name}.laz' -o dtm.tif --cell 0.5
  gridfold ground raw/ --cell 0.5 --cog --split 1000 -o 'dtm/{x}_{y}.tif' -o dtm.vrt
  gridfold ground docks.laz --window 60 --where 'classification != 9' -o classified.laz
  gridfold ground synthetic:5M -o dtm.png --cell 1

Ground gets class 2, and a former 2 that is not ground gets 1. Noise, and returns before the last, are never ground.
Lengths that you give are in the CRS's unit. The defaults are converted to it, and no CRS means metres.";

/// Classify the ground, and make a terrain model of it
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Where to write the points: .las, .laz, .ply, .csv, .parquet, .npy, or - for CSV on standard output; with {name} in it, a file for each input. Or the terrain model: .tif, .png or .npz. Repeat it for several
    #[arg(short, long, value_name = "FILE", required_unless_present = "dry_run")]
    output: Vec<PathBuf>,
    /// Round x, y and z to this step in LAS output, or each to its own [default: that of LAS inputs; else 0.001]
    #[arg(long, value_name = "STEP[,SY,SZ]", value_parser = scales)]
    scale: Option<[f64; 3]>,
    #[command(flatten)]
    common: Common<Area>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    rasters: Rasters,
}

#[derive(Args)]
#[command(next_help_heading = "Ground filter")]
struct Filter {
    /// The size of the cells whose lowest points make the surface [default: 1 m]
    #[arg(long, value_name = "SIZE", allow_hyphen_values = true)]
    ground_cell: Option<f64>,
    /// The radius of the largest opening, which removes buildings up to twice as wide [default: 32 m]
    #[arg(long, value_name = "RADIUS", allow_hyphen_values = true)]
    window: Option<f64>,
    /// How steeply a rise can stand out and still be ground, as rise over run. Raise it to keep sharp ridges [default: 0.15]
    #[arg(long, value_name = "RISE", allow_hyphen_values = true)]
    slope: Option<f64>,
    /// How far from a level surface a ground point can be. Lower it to leave out low plants [default: 0.5 m]
    #[arg(long, value_name = "HEIGHT", allow_hyphen_values = true)]
    threshold: Option<f64>,
}

impl Filter {
    fn filter(&self) -> Result<GroundFilter> {
        let filter = self.ground_cell.into_iter().fold(GroundFilter::new(), GroundFilter::cell);
        let filter = self.window.into_iter().fold(filter, GroundFilter::window);
        let filter = self.slope.into_iter().fold(filter, GroundFilter::slope);
        let filter = self.threshold.into_iter().fold(filter, GroundFilter::threshold);
        filter.expect_sound().map(|()| filter)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Cells and points")]
struct Area {
    /// The terrain model's cell size
    #[arg(long, value_name = "C[,CY]", value_parser = numbers, allow_hyphen_values = true, group = "size")]
    cell: Option<List<f64>>,
    /// Divide the bounds, or else the points' range, into this many cells
    #[arg(long, value_name = "NXxNY", value_parser = shape, group = "size")]
    shape: Option<List<usize>>,
    /// Give the terrain model the cells and the extent of this GeoTIFF or .gridfold file
    #[arg(long, value_name = "RASTER", group = "size", conflicts_with_all = ["bounds", "origin"])]
    like: Option<PathBuf>,
    /// A point where the terrain model's cell edges cross [default: 0,0, or the low corner of the bounds]
    #[arg(long, value_name = "X,Y", value_parser = numbers, allow_hyphen_values = true, requires = "size")]
    origin: Option<List<f64>>,
    /// Write only this area. The filter sees the points past it
    #[arg(long, value_name = "XMIN,YMIN,XMAX,YMAX", value_parser = numbers, allow_hyphen_values = true)]
    bounds: Option<List<f64>>,
    /// Write only what is inside the polygons of a GeoJSON file or a Shapefile. The filter sees the points past them
    #[arg(long, value_name = "POLYGONS")]
    clip: Option<PathBuf>,
    /// Only the points for which this holds can be ground. The others are still written
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    conditions: Vec<String>,
}

impl JobOptions for Area {
    fn job(&self) -> Result<Job> {
        let job = match (&self.like, &self.cell, &self.shape) {
            (Some(raster), ..) => Job::like(&Lookup::open_within(raster, LIKE_MEMORY)?),
            (_, Some(List(sizes)), _) => Job::cells(sizes.clone()),
            (_, _, Some(List(counts))) => Job::shape(counts.clone()),
            _ => Job::points(),
        };
        let job = self.bounds.iter().fold(job, |job, List(bounds)| job.bounds(bounds.clone()));
        let job = self.origin.iter().fold(job, |job, List(origin)| job.origin(origin.clone()));
        let job = self.clip.as_ref().map(Polygons::open).transpose()?.iter().fold(job, Job::clip);
        self.conditions.iter().try_fold(job, |job, condition| job.filter(condition))
    }

    fn raster(&self) -> Option<&PathBuf> {
        self.like.as_ref()
    }
}

pub fn run(options: &Options) -> Result<()> {
    let started = Instant::now();
    let common = &options.common;
    let filter = options.filter.filter()?;
    let (job, outputs, bar) = common.prepare(&options.output, false)?;
    let outputs = options.scale.into_iter().fold(options.rasters.apply(outputs), Outputs::scales);
    let (job, points, mut session) = common.open(job, &outputs)?;
    if common.dry_run {
        return session.plan_ground(&job, &filter, &points, outputs).inspect(|_| drop(bar)).and_then(terminal::print);
    }
    let written = session.write_ground(&job, &filter, &points, outputs)?;
    drop(bar);
    let classified = written.report.kept.map(|points| format!("classified {} points", human::count(points)));
    let made = Vec::from_iter(written.bands.iter().cloned().chain(classified)).join("; ");
    common.sum_up(&written.report, written.crs.as_ref(), &made, &written.notes, started);
    Ok(())
}
