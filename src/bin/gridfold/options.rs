//! Groups of options that several commands share.

use clap::Args;
use gridfold::{Error, ErrorKind, Job, Result, Session, human};

/// Numbers with commas between. A list of its own type, so that clap takes it as one value.
#[derive(Clone)]
pub struct List<T>(Vec<T>);

fn numbers(text: &str) -> Result<List<f64>> {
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

fn segment(text: &str) -> Result<usize> {
    match human::parse_count(text)? {
        points @ 1..=0x8000_0000 => Ok(points as usize),
        _ => Err(Error::new(ErrorKind::Usage, "a segment holds from 1 to 2,147,483,648 points")),
    }
}

#[derive(Args)]
#[command(next_help_heading = "Cells")]
pub struct Cells {
    /// The cell size. Three sizes make voxels
    #[arg(long, value_name = "C[,CY[,CZ]]", value_parser = numbers, allow_hyphen_values = true, required_unless_present = "shape")]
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
    pub fn job(&self) -> Result<Job> {
        let mut job = match (&self.cell, &self.shape) {
            (Some(List(sizes)), _) => Job::cells(sizes.clone()),
            (None, shape) => Job::shape(shape.clone().map(|List(counts)| counts).unwrap_or_default()),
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
#[command(next_help_heading = "Machine")]
pub struct Machine {
    /// auto takes whichever will finish first; cuda never falls back
    #[arg(long, value_name = "auto|cpu|cuda[:N]", default_value = "auto")]
    device: String,
    /// The most that the job may allocate on its device (on the CPU, in RAM), such as 512MiB
    #[arg(long, value_name = "SIZE", value_parser = human::parse_bytes)]
    memory: Option<u64>,
    /// Points per segment. It never changes the answer
    #[arg(long, value_name = "N", value_parser = segment)]
    segment: Option<usize>,
    /// Host threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

impl Machine {
    pub fn session(&self) -> Result<Session> {
        let mut session: Session = self.device.parse()?;
        if let Some(bytes) = self.memory {
            session = session.memory(bytes);
        }
        if let Some(points) = self.segment {
            session = session.segment(points);
        }
        if let Some(threads) = self.threads {
            session = session.threads(threads.into());
        }
        Ok(session)
    }
}
