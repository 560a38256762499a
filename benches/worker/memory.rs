//! Steps after each of which benches/gpu_memory.py asks the driver how much memory is taken.

use gridfold::{Accumulator, Batches, Cancel, Columns, Error, ErrorKind, Job, LaunchShape, Session, Synthetic};
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::json;

use crate::Answer;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// Opens a session with this limit.
    Open(u64),
    /// Sums the rows of an array of 17 × 8,025,472 `u32` that is made from this seed.
    SumArray(u32),
    /// Starts a job and leaves it open.
    Hold,
    /// This many jobs, of which every third fails or is cancelled.
    Jobs(usize),
    /// This many sessions, one after another.
    Sessions(usize),
    /// A raw kernel on a result of 10,000 × 10,000 × 3 `f32`.
    LargeResult,
}

#[derive(Default)]
pub struct Holder {
    session: Option<Session>,
    open_job: Option<Accumulator>,
    array: Vec<u32>,
}

fn usual_job() -> gridfold::Result<Job> {
    Job::cell(0.5).bounds([0.0, 0.0, 1000.0, 1000.0]).stat("max, mean")
}

impl Holder {
    pub fn take(&mut self, step: Step) -> Answer {
        if let Step::Open(limit) = step {
            self.session = Some(Session::cuda(0)?.memory(limit));
        }
        let session = self.session.as_mut().ok_or("no session is open")?;
        match step {
            Step::Open(_) => {}
            Step::SumArray(seed) => return sum_rows(session, &mut self.array, seed),
            Step::Hold => {
                let job = self
                    .open_job
                    .insert(Accumulator::new(self.session.take().ok_or("no session is open")?, &usual_job()?)?);
                job.push(&Synthetic::new(1 << 22))?;
                return Ok(json!({"planned": job.snapshot()?.report().memory.device_bytes}));
            }
            Step::Jobs(count) => {
                return Ok(json!({"failed": (0..count).map(|number| churn(session, number)).sum::<Result<u32, _>>()?}));
            }
            Step::Sessions(count) => {
                (0..count).try_for_each(|_| Session::cuda(0)?.run(&usual_job()?, &Synthetic::new(1 << 20)).map(drop))?
            }
            Step::LargeResult => {
                let mut result = session.buffer([10_000, 10_000, 3], 1f32)?;
                let count = 300_000_000usize;
                let source = "__global__ void twice(float* values, size_t count) {
                    const size_t at = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
                    if (at < count) values[at] *= 2;
                }";
                // SAFETY: these are the kernel's parameters, and the buffer has `count` values.
                unsafe {
                    session.compile(source, "twice")?.launch(LaunchShape::covering(count), (&mut result, count))?
                };
                return Ok(json!({"right": result.download()?.iter().all(|&value| value == 2.0)}));
            }
        }
        Ok(json!({}))
    }
}

fn sum_rows(session: &mut Session, array: &mut Vec<u32>, seed: u32) -> Answer {
    const ROW: usize = 8_025_472;
    array.resize(17 * ROW, 0);
    array
        .par_iter_mut()
        .enumerate()
        .for_each(|(at, value)| *value = (at as u32 ^ seed).wrapping_mul(2_654_435_761) >> 4);
    let numbers: Vec<_> = (0..17u8).map(|row| vec![row; ROW]).collect();
    let rows = array
        .chunks(ROW)
        .zip(&numbers)
        .map(|(values, numbers)| Columns::new().with("row", numbers)?.with("value", values));
    let grid = session
        .run(&Job::cell(1.0).axes(["row"]).bounds([0.0, 17.0]).stat("total=sum(value)")?, &Batches::try_new(rows)?)?;
    let expected: Vec<_> =
        array.par_chunks(ROW).map(|row| row.iter().map(|&value| u64::from(value)).sum::<u64>() as f64).collect();
    Ok(json!({"right": grid.array("total")?.iter().eq(&expected)}))
}

/// 1 if the job failed as it was meant to.
fn churn(session: &mut Session, number: usize) -> gridfold::Result<u32> {
    let job = usual_job()?;
    let cancel = Cancel::new();
    let outcome = match number % 6 {
        2 => {
            let raised = cancel.clone();
            session.run(
                &job.cancel(&cancel).progress(move |progress| {
                    if progress.points > 0 {
                        raised.cancel()
                    }
                }),
                &Synthetic::new(1 << 30),
            )
        }
        5 => {
            let good = Columns::xyz(vec![1f32; 1 << 20], vec![1f32; 1 << 20], vec![1f32; 1 << 20]);
            session.run(&job, &Batches::try_new([good, Err(Error::new(ErrorKind::Input, "on purpose"))])?)
        }
        _ => return session.run(&job, &Synthetic::new(1 << 22)).map(|_| 0),
    };
    Ok(outcome.is_err().into())
}
