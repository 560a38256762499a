//! `gridfold grid`.

use std::path::PathBuf;
use std::time::Instant;

use clap::Args;
use gridfold::{Dtype, Grid, Outputs, Result, human};

use crate::inputs::Inputs;
use crate::options::{Cells, Machine};
use crate::terminal::{self, Bar};

const EXAMPLES: &str = "Examples:
  gridfold grid synthetic:50M --cell 1 -o surface.png
  gridfold grid tiles/ --cell 0.5 -o survey.tif \\
      --stat 'dsm=max(z)' --stat 'dtm=min(z where classification == 2)' --stat density
  gridfold grid scan.laz --cell 10 --where 'not withheld' --stat 'cover=count(where z > 2)/count' -o -

Aggregates: count density min max range sum mean var std
Each takes an expression over columns, and an optional condition: mean(intensity where z > 2).";

/// Fold points into a grid of statistics
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Where to write: .tif, .png, .npy, .npz, .csv, or - for CSV on standard output. Repeat it for several
    #[arg(short, long, value_name = "FILE", required_unless_present_any = ["dry_run", "report"])]
    output: Vec<PathBuf>,
    /// A band. Repeat it, or separate with commas [default: max(z)]
    #[arg(long, value_name = "[NAME=]STAT", allow_hyphen_values = true)]
    stat: Vec<String>,
    /// The type of the values in .tif, .npy and .npz: f32, f64, u8 to u64, or i8 to i64
    #[arg(long, value_name = "TYPE")]
    dtype: Option<Dtype>,
    /// Write the account of the run as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Print the plan, with every buffer's bytes, and stop
    #[arg(long)]
    dry_run: bool,
    /// Print no progress and no summary
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    cells: Cells,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    machine: Machine,
}

pub fn run(options: &Options) -> Result<()> {
    let (started, cancel, bar) = (Instant::now(), terminal::cancel_on_signal(), Bar::new(options.quiet));
    let job = options.stat.iter().try_fold(options.cells.job()?, |job, stat| job.stat(stat))?;
    let job = job.cancel(&cancel).progress(bar.watcher());
    let mut outputs = options.report.iter().try_fold(Outputs::new(&options.output)?, Outputs::report)?.cancel(&cancel);
    if let Some(dtype) = options.dtype {
        outputs = outputs.dtype(dtype);
    }
    outputs.accept_axes(job.axis_names()?.len())?;

    let (points, session) = rayon::join(|| options.inputs.open(), || options.machine.session());
    let (points, mut session) = (points?, session?);
    outputs.spare(&points)?;
    if options.dry_run {
        let plan = session.plan(&job, &points)?;
        drop(bar);
        return terminal::print(plan);
    }
    let grid = session.run(&job, &points)?;
    drop(bar);
    // Giving a GPU back takes a moment, which the writing hides.
    let notes = std::thread::scope(|scope| {
        scope.spawn(|| drop(session));
        outputs.write(&grid)
    })?;
    if !options.quiet {
        terminal::say(summary(&grid, started.elapsed().as_secs_f64()));
    }
    grid.report().notes.iter().chain(&notes).for_each(|note| terminal::say(format_args!("note: {note}")));
    Ok(())
}

fn summary(grid: &Grid, seconds: f64) -> String {
    let (report, points) = (grid.report(), grid.report().points);
    let shape: Vec<_> = report.grid.shape.iter().map(|&cells| human::count(cells as u64)).collect();
    let mut sizes: Vec<_> = report.grid.cell.iter().map(f64::to_string).collect();
    if sizes.iter().all(|size| *size == sizes[0]) {
        sizes.truncate(1);
    }
    let unit = grid.crs().and_then(|crs| crs.unit()).map(|unit| format!(" {unit}")).unwrap_or_default();
    let left_out = [(points.outside, "outside"), (points.filtered, "filtered"), (points.invalid, "invalid")];
    let left_out =
        left_out.iter().filter(|(count, _)| *count > 0).map(|(count, why)| format!(", {} {why}", human::count(*count)));
    format!(
        "{} cells of {}{unit}: {}\n{} points used{}; {seconds:.2} s on {}, {}",
        shape.join(" × "),
        sizes.join(" × "),
        grid.names().join(", "),
        human::count(points.used),
        left_out.collect::<String>(),
        report.device,
        terminal::rate(points.read as f64 / seconds),
    )
}
