//! Groups of options that several commands share.

use std::path::PathBuf;

use clap::Args;
use clap::builder::RangedU64ValueParser;

use crate::util::host;
use crate::{Error, ErrorKind, Ground, Job, Kernel, Outputs, Result, Session, human};

/// Numbers with commas between. A list of its own type, so that clap takes it as one value.
#[derive(Clone)]
pub struct List<T>(pub Vec<T>);

pub fn numbers(text: &str) -> Result<List<f64>> {
    let number = |word: &str| {
        word.trim().parse().map_err(|_| {
            Error::new(ErrorKind::Usage, format!("`{word}` is not a number"))
                .help("separate numbers with commas, as in 0.5,0.5")
        })
    };
    text.split(',').map(number).collect::<Result<_>>().map(List)
}

fn shape(text: &str) -> Result<List<usize>> {
    text.split(['x', 'X', '×', ',']).map(|word| Ok(human::parse_count(word)? as usize)).collect::<Result<_>>().map(List)
}

pub fn segment(text: &str) -> Result<usize> {
    match human::parse_count(text)? {
        points @ 1..=0x8000_0000 => Ok(points as usize),
        _ => Err(Error::new(ErrorKind::Usage, "a segment holds from 1 to 2,147,483,648 points")),
    }
}

pub fn up_to(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}

fn assignment(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').ok_or_else(|| Error::new(ErrorKind::Usage, "it must be NAME=VALUE"))?;
    Ok((name.trim().into(), value.into()))
}

#[derive(Args)]
pub struct GroundModel {
    /// A GeoTIFF of the ground, which gives each point a `height` column. Of several bands, `dtm` or else the first
    #[arg(long, value_name = "FILE")]
    ground: Option<PathBuf>,
}

impl GroundModel {
    /// Fails if an output would replace the ground.
    pub fn spare(&self, outputs: &Outputs) -> Result<()> {
        self.ground.iter().try_for_each(|path| outputs.spare_file(path))
    }

    /// Reads the ground on another thread while `meanwhile` runs, and adds it to the job.
    pub fn add_during<T>(&self, job: Job, machine: &Machine, meanwhile: impl FnOnce() -> T) -> Result<(Job, T)> {
        let Some(path) = &self.ground else { return Ok((job, meanwhile())) };
        let (made, ground) = host::join(meanwhile, || Ground::read(path, machine.host_limit()))?;
        Ok((job.ground(&ground?), made))
    }
}

#[derive(Args)]
#[command(next_help_heading = "Cells")]
pub struct Cells {
    /// The cell size. Three sizes make voxels
    #[arg(long, value_name = "C[,CY[,CZ]]", value_parser = numbers, allow_hyphen_values = true)]
    cell: Option<List<f64>>,
    /// Divide the bounds, or else the points' range, into this many cells
    #[arg(long, value_name = "NXxNY", value_parser = shape, conflicts_with = "cell")]
    shape: Option<List<usize>>,
    /// The area. Without it, the grid holds every point
    #[arg(long, value_name = "XMIN,YMIN,XMAX,YMAX", value_parser = numbers, allow_hyphen_values = true)]
    bounds: Option<List<f64>>,
    /// A point where cell edges cross [default: 0,0, or the low corner of the bounds]
    #[arg(long, value_name = "X,Y", value_parser = numbers, allow_hyphen_values = true)]
    origin: Option<List<f64>>,
    /// Bin on these columns, in place of x and y
    #[arg(long, value_name = "A[,B[,C]]", value_delimiter = ',')]
    axes: Vec<String>,
    /// Use only the points for which this holds
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    conditions: Vec<String>,
}

impl Cells {
    /// `usual` is the size of a cell where none is given, if the command has such a thing.
    pub fn job(&self, usual: Option<f64>) -> Result<Job> {
        let mut job = match (&self.cell, &self.shape) {
            (Some(List(sizes)), _) => Job::cells(sizes.clone()),
            (None, Some(List(counts))) => Job::shape(counts.clone()),
            (None, None) => Job::cell(usual.ok_or_else(|| {
                Error::new(ErrorKind::Usage, "the cells have no size").help("give --cell or --shape")
            })?),
        };
        if let Some(List(bounds)) = &self.bounds {
            job = job.bounds(bounds.clone());
        }
        if let Some(List(origin)) = &self.origin {
            job = job.origin(origin.clone());
        }
        if !self.axes.is_empty() {
            job = job.axes(self.axes.iter().map(|name| name.trim().trim_matches('"')));
        }
        self.conditions.iter().try_fold(job, |job, condition| job.filter(condition))
    }
}

#[derive(Args)]
#[command(next_help_heading = "Bands")]
pub struct Bands {
    /// A band. Repeat it, or separate with commas [default: max(z)]
    #[arg(long, value_name = "[NAME=]STAT", allow_hyphen_values = true)]
    stat: Vec<String>,
    /// Count each point in every cell whose centre is within R of it
    #[arg(long, value_name = "R", allow_hyphen_values = true)]
    radius: Option<f64>,
    /// A fold kernel of your own, in CUDA C++
    #[arg(long, value_name = "FILE")]
    kernel: Option<PathBuf>,
    /// A parameter of the kernel
    #[arg(long, value_name = "NAME=V", value_parser = assignment, requires = "kernel")]
    param: Vec<(String, String)>,
    /// A look-up table of the kernel: numbers with commas between, or a file of them
    #[arg(long, value_name = "NAME=VALUES", value_parser = assignment, requires = "kernel")]
    table: Vec<(String, String)>,
}

impl Bands {
    pub fn add_to(&self, job: Job, outputs: &Outputs) -> Result<Job> {
        let job =
            self.stat.iter().try_fold(self.radius.into_iter().fold(job, Job::radius), |job, stat| job.stat(stat))?;
        let Some(path) = &self.kernel else { return Ok(job) };
        let mut kernel = outputs.spare_file(path).and_then(|()| Kernel::open(path))?;
        for (name, value) in &self.param {
            let number = value.trim().parse().map_err(|_| {
                Error::new(ErrorKind::Usage, format!("the parameter `{name}` is `{value}`, which is not a number"))
            });
            kernel = kernel.param(name, number?)?;
        }
        for (name, values) in &self.table {
            kernel = match numbers(values) {
                Ok(List(values)) => kernel.table(name, values)?,
                Err(_) => outputs.spare_file(values).and_then(|()| kernel.table_file(name, values))?,
            };
        }
        Ok(job.kernel(kernel))
    }
}

#[derive(Args)]
#[command(next_help_heading = "Machine")]
pub struct Machine {
    /// auto takes whichever will finish first; cuda never falls back
    #[arg(long, value_name = "auto|cpu|cuda[:N]", default_value = "auto")]
    device: String,
    /// The most that the job may allocate on its device (on the CPU, in RAM), such as 512MiB
    #[arg(long, value_name = "SIZE", value_parser = human::parse_bytes)]
    memory: Option<u64>,
    /// Whether the host finds the cells and sends a GPU those [default: where that should be quicker]
    #[arg(long, value_name = "true|false", hide_possible_values = true)]
    narrow: Option<bool>,
    /// Where LAZ is decompressed, in a job that can run on a GPU
    #[arg(long, value_name = "auto|cpu|gpu", default_value = "auto")]
    decode: String,
}

impl Machine {
    pub fn session(&self) -> Result<Session> {
        let decoder = self.decode.parse()?;
        let session = self.memory.into_iter().fold(self.device.parse()?, Session::memory);
        Ok(self.narrow.into_iter().fold(session, Session::narrow).decode(decoder))
    }

    /// The limit, unless it is known to be a GPU's. With `auto`, the job may run on the CPU.
    fn host_limit(&self) -> Option<u64> {
        let is_gpu = self.device.trim().to_ascii_lowercase().starts_with("cuda");
        if is_gpu { None } else { self.memory }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Machine")]
pub struct Tuning {
    /// Points per segment. It never changes the answer
    #[arg(long, value_name = "N", value_parser = segment)]
    segment: Option<usize>,
    /// Staging buffers on a GPU
    #[arg(long, value_name = "N", value_parser = up_to(64))]
    buffers: Option<usize>,
    /// Host threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = up_to(1024))]
    threads: Option<usize>,
}

impl Tuning {
    pub fn apply(&self, session: Session) -> Session {
        let session =
            self.buffers.into_iter().fold(self.segment.into_iter().fold(session, Session::segment), Session::buffers);
        self.threads.into_iter().fold(session, Session::threads)
    }
}
