//! Groups of options that several commands share.

use std::path::PathBuf;

use clap::Args;
use clap::builder::RangedU64ValueParser;

use crate::storage;
use crate::util::host;
use crate::{Error, ErrorKind, Ground, Job, Kernel, Lookup, Outputs, Polygons, Result, Session, Table, human};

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

pub fn shape(text: &str) -> Result<List<usize>> {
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
    // The `=` in a URL's query does not end a name.
    let parts = text.split_once('=').filter(|_| !storage::is_url(text.as_ref()));
    let (name, value) = parts.ok_or_else(|| Error::new(ErrorKind::Usage, "it must be NAME=VALUE"))?;
    Ok((name.trim().into(), value.into()))
}

/// Like [`assignment`], but the `=` of a comparison is not taken for the end of a name.
pub fn derivation(text: &str) -> Result<(String, String)> {
    match assignment(text) {
        Ok((name, expression)) if !name.ends_with(['<', '>', '!']) && !expression.starts_with('=') => {
            Ok((name.trim_matches('"').into(), expression))
        }
        _ => {
            Err(Error::new(ErrorKind::Usage, "it must be NAME=EXPR").help(format!("give it a name, as in 'a={text}'")))
        }
    }
}

/// Names with commas between. A comma in brackets is left alone, so that an expression can be refused whole.
fn names(text: &str) -> Result<List<String>> {
    let mut depth = 0;
    let is_separator = |letter: char| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        letter == ',' && depth <= 0
    };
    Ok(List(text.split(is_separator).map(|name| name.trim().trim_matches('"').into()).collect()))
}

#[derive(Args)]
pub struct MoreColumns {
    /// A column that is computed from others, for use wherever a stored one is. Repeat it for several
    #[arg(long, value_name = "NAME=EXPR", value_parser = derivation)]
    derive: Vec<(String, String)>,
    /// A GeoTIFF or .gridfold file. Each band is a column, with its value in the point's cell. Repeat it for several
    #[arg(long, value_name = "GRID")]
    lookup: Vec<PathBuf>,
    /// A GeoTIFF or .gridfold file of the ground, which gives each point a `height` column. Of several bands, `dtm` or else the first
    #[arg(long, value_name = "FILE")]
    ground: Option<PathBuf>,
    /// A table for bin(v, NAME) or for the kernel: numbers with commas between, a text file of them, or a .npy array
    #[arg(long, value_name = "NAME=VALUES", value_parser = assignment)]
    table: Vec<(String, String)>,
}

impl MoreColumns {
    /// Adds the expressions and the tables. It fails if an output would replace any of the files.
    pub fn add_to(&self, mut job: Job, outputs: &Outputs) -> Result<Job> {
        self.ground.iter().chain(&self.lookup).try_for_each(|path| outputs.spare_file(path))?;
        outputs.spare_polygons(&job.spec)?;
        for (name, expression) in &self.derive {
            job = job.derive(name, expression)?;
        }
        for (name, values) in &self.table {
            let table = match numbers(values) {
                Ok(List(values)) => Table::new(values),
                Err(_) => outputs.spare_file(values).and_then(|()| Table::open(values))?,
            };
            job = job.table(name, table);
        }
        Ok(job)
    }

    /// Opens the ground and the lookups on another thread while `meanwhile` runs, and adds them to the job.
    pub fn add_rasters_during<T>(
        &self,
        job: Job,
        machine: &Machine,
        meanwhile: impl FnOnce() -> T,
    ) -> Result<(Job, T)> {
        if self.ground.is_none() && self.lookup.is_empty() {
            return Ok((job, meanwhile()));
        }
        let cancel = job.spec.monitor.cancel.clone();
        let (made, job) =
            host::join(meanwhile, || storage::heeding(&cancel, || self.add_rasters(job, machine.host_limit())))?;
        Ok((job?, made))
    }

    fn add_rasters(&self, mut job: Job, limit: Option<u64>) -> Result<Job> {
        let files = self.lookup.len() + usize::from(self.ground.is_some());
        let share = limit.map(|limit| limit / files as u64);
        if let Some(path) = &self.ground {
            job = job.ground(&Ground::read(path, share)?);
        }
        for path in &self.lookup {
            job = job.lookup(&Lookup::read(path, share)?);
        }
        Ok(job)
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
    /// In place of cells, a row for each polygon of a GeoJSON file or a Shapefile, with its attributes
    #[arg(long, value_name = "POLYGONS", conflicts_with_all = ["cell", "shape", "like", "bounds", "origin", "axes", "wrap"])]
    zones: Option<PathBuf>,
    /// The area. Without it, the grid holds every point
    #[arg(long, value_name = "XMIN,YMIN,XMAX,YMAX", value_parser = numbers, allow_hyphen_values = true)]
    bounds: Option<List<f64>>,
    /// Take the cells and the extent of this GeoTIFF or .gridfold file, which must be in the inputs' CRS
    #[arg(long, value_name = "RASTER", conflicts_with_all = ["cell", "shape", "bounds", "origin"])]
    pub like: Option<PathBuf>,
    /// A point where cell edges cross [default: 0,0, or the low corner of the bounds]
    #[arg(long, value_name = "X,Y", value_parser = numbers, allow_hyphen_values = true)]
    origin: Option<List<f64>>,
    /// Bin on these columns, in place of x and y
    #[arg(long, value_name = "A[,B[,C]]", value_parser = names)]
    axes: Vec<List<String>>,
    /// Make these axes periodic over the bounds
    #[arg(long, value_name = "AXIS[,AXIS]", value_parser = names)]
    wrap: Vec<List<String>>,
    /// Use only the points for which this holds
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    conditions: Vec<String>,
    /// Use only the points inside the polygons of a GeoJSON file or a Shapefile, and only the cells whose centres are
    #[arg(long, value_name = "POLYGONS")]
    clip: Option<PathBuf>,
}

/// The values of the raster in `--like` are not used, so a saved state is opened in this little memory.
pub const LIKE_MEMORY: u64 = 32 << 20;

impl Cells {
    /// `usual` is the size of a cell where none is given, if the command has such a thing.
    pub fn job(&self, usual: Option<f64>) -> Result<Job> {
        let mut job = match (&self.like, &self.cell, &self.shape, &self.zones) {
            (Some(raster), ..) => Job::like(&Lookup::open_within(raster, LIKE_MEMORY)?),
            (None, Some(List(sizes)), ..) => Job::cells(sizes.clone()),
            (None, None, Some(List(counts)), _) => Job::shape(counts.clone()),
            (None, None, None, Some(path)) => Job::zones(&Polygons::open(path)?),
            (None, None, None, None) => Job::cell(usual.ok_or_else(|| {
                Error::new(ErrorKind::Usage, "the cells have no size").help("give --cell or --shape, or --like RASTER")
            })?),
        };
        if let Some(List(bounds)) = &self.bounds {
            job = job.bounds(bounds.clone());
        }
        if let Some(List(origin)) = &self.origin {
            job = job.origin(origin.clone());
        }
        job = job.wrap(self.wrap.iter().flat_map(|List(names)| names));
        if !self.axes.is_empty() {
            job = job.axes(self.axes.iter().flat_map(|List(names)| names));
        }
        if let Some(path) = &self.clip {
            job = job.clip(&Polygons::open(path)?);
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
