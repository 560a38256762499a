//! Jobs, timed from host memory to finished host arrays, on a device that is already open.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Instant;

use gridfold::{Batches, Bench, Columns, Files, Job, Kernel, Map, Outputs, Points, Session};
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::json;

use crate::Answer;
use crate::arrays::Arrays;

#[derive(Clone, Default, Deserialize, PartialEq, Eq, Hash)]
struct Setup {
    device: String,
    segment: Option<usize>,
    threads: Option<usize>,
    buffers: Option<usize>,
    narrow: Option<bool>,
    memory: Option<u64>,
}

#[derive(Deserialize)]
pub struct Work {
    #[serde(flatten)]
    setup: Setup,
    /// Cells along each side of the unit square, unless there are files.
    side: Option<usize>,
    /// Leave the bounds for the job to find.
    #[serde(default)]
    unbounded: bool,
    stat: Option<String>,
    kernel: Option<String>,
    /// Use only the first points.
    points: Option<usize>,
    /// Read them this many times, the last time one higher.
    replay: Option<usize>,
    /// Inputs in place of the arrays, and their cell size.
    files: Option<(Vec<PathBuf>, f64)>,
    save: Option<PathBuf>,
}

#[derive(Default)]
pub struct Jobs(HashMap<Setup, Session>);

impl Jobs {
    pub fn fold(&mut self, work: &Work, arrays: &mut Arrays) -> Answer {
        let session = self.session(&work.setup)?;
        let job = work.job()?;
        let points = work.points(arrays)?;
        let started = Instant::now();
        let grid = session.run(&job, &*points)?;
        grid.names().into_iter().try_for_each(|name| grid.band(name).map(drop))?;
        let seconds = started.elapsed().as_secs_f64();
        work.save.iter().try_for_each(|path| grid.save(path))?;
        Ok(json!({"seconds": seconds, "report": grid.report()}))
    }

    pub fn sweep(&mut self, work: &Work, arrays: &mut Arrays) -> Answer {
        let report =
            self.session(&work.setup)?.bench(&Bench::new().repeats(3), &work.job()?, &*work.points(arrays)?)?;
        Outputs::new(&work.save)?.write_bench(&report)?;
        Ok(json!(report))
    }

    /// `z + 1`, into an array that is already there.
    pub fn map(&mut self, device: &str, arrays: &mut Arrays) -> Answer {
        let session = self.session(&Setup { device: device.into(), ..Setup::default() })?;
        let (z, out) = arrays.heights_and_room()?;
        out.par_chunks_mut(1 << 20).for_each(|run| run.fill(0.0));
        let started = Instant::now();
        session.map(&Map::expression("z + 1")?, &Columns::new().with("z", z)?, out)?;
        let seconds = started.elapsed().as_secs_f64();
        Ok(json!({"seconds": seconds, "right": out.par_iter().zip(z).all(|(found, z)| *found == z + 1.0)}))
    }

    fn session(&mut self, setup: &Setup) -> gridfold::Result<&mut Session> {
        let open = || {
            let session = setup.segment.into_iter().fold(setup.device.parse()?, Session::segment);
            let session = setup
                .buffers
                .into_iter()
                .fold(setup.threads.into_iter().fold(session, Session::threads), Session::buffers);
            Ok(setup.memory.into_iter().fold(setup.narrow.into_iter().fold(session, Session::narrow), Session::memory))
        };
        let session: gridfold::Result<_> = self.0.remove(setup).map_or_else(open, Ok);
        Ok(self.0.entry(setup.clone()).or_insert(session?))
    }
}

impl Work {
    fn job(&self) -> gridfold::Result<Job> {
        let on_arrays = || {
            let job = Job::cell(1.0 / self.side.unwrap_or(1024) as f64);
            if self.unbounded { job } else { job.bounds([0.0, 0.0, 1.0, 1.0]) }
        };
        let job = self
            .stat
            .iter()
            .try_fold(self.files.as_ref().map_or_else(on_arrays, |(_, cell)| Job::cell(*cell)), |job, stat| {
                job.stat(stat)
            })?;
        self.kernel.iter().try_fold(job, |job, source| Ok(job.kernel(Kernel::new("bench.cu", source)?)))
    }

    fn points<'a>(&self, arrays: &'a mut Arrays) -> Result<Box<dyn Points + 'a>, Box<dyn std::error::Error>> {
        Ok(match (&self.files, self.replay) {
            (Some((paths, _)), _) => Box::new(Files::open(paths)?),
            (None, None) => Box::new(arrays.columns(self.points, false)?),
            (None, Some(times)) => {
                arrays.heights_and_room()?;
                let arrays = &*arrays;
                let points = self.points;
                Box::new(Batches::try_new((1..=times).map(move |time| arrays.columns(points, time == times)))?)
            }
        })
    }
}
