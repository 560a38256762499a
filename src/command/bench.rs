//! `gridfold bench`.

use std::path::PathBuf;

use clap::Args;

use super::inputs::Inputs;
use super::options::{Bands, Cells, Machine, MoreColumns, segment, up_to};
use super::terminal;
use crate::{Bench, Outputs, Points, Result};

const EXAMPLES: &str = "With no inputs, it times max(z) of made-up points in memory, at cell 1.

Examples:
  gridfold bench
  gridfold bench tiles/ --cell 0.5 --stat mean,std -o sweep.svg -o sweep.json
  gridfold bench --kernel mine.cu --buffers 2,4,8 --save";

/// Find the fastest segment size on this machine, and what limits it
#[derive(Args)]
#[command(after_help = EXAMPLES, mut_arg("inputs", |inputs| inputs.required(false)))]
pub struct Options {
    /// Also write the figures (.json, .csv) or a plot (.svg, .png). Repeat it for several
    #[arg(short, long, value_name = "FILE")]
    output: Vec<PathBuf>,
    /// The segment sizes to try [default: a range that suits the device]
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = segment)]
    segment: Vec<usize>,
    /// Numbers of staging buffers to try on a GPU
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = up_to(64))]
    buffers: Vec<usize>,
    /// Numbers of host threads to try
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = up_to(1024))]
    threads: Vec<usize>,
    /// How often each setting is timed. It takes 3 to tell a gain from noise
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = up_to(1000))]
    repeats: usize,
    /// Make the recommended setting the default for this device
    #[arg(long)]
    save: bool,
    #[command(flatten)]
    more_columns: MoreColumns,
    #[command(flatten)]
    cells: Cells,
    #[command(flatten)]
    bands: Bands,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    machine: Machine,
}

pub fn run(options: &Options) -> Result<()> {
    let cancel = terminal::cancel_on_signal(false);
    let outputs = Outputs::new(&options.output)?;
    outputs.accept_bench()?;
    let job = options.bands.add_to(options.cells.job(Some(1.0))?.cancel(&cancel), &outputs)?;
    let job = options.more_columns.add_to(job, &outputs)?;
    let (job, session) =
        options.more_columns.add_rasters_during(job, &options.machine, || options.machine.session())?;
    let mut session = session?;
    let points: Box<dyn Points> = match options.inputs.are_given() {
        true => Box::new(options.inputs.open(&cancel).and_then(|files| outputs.spare(&files).map(|()| files))?),
        false => Box::new(Bench::sample(&mut session)?),
    };
    let bench = Bench::new()
        .segment(&*options.segment)
        .buffers(&*options.buffers)
        .threads(&*options.threads)
        .repeats(options.repeats);
    let report = session.bench(&bench, &job, &*points)?;
    if options.output.iter().any(|path| path.as_os_str() == "-") {
        terminal::say(&report)
    } else {
        terminal::print(&report)?
    }
    outputs.write_bench(&report)?;
    if options.save {
        terminal::say(format_args!("saved in {}", report.save_as_default()?.display()));
    }
    Ok(())
}
