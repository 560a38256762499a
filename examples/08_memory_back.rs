//! Seeing what a job will take, what a session holds afterwards, and giving it all back. It needs a GPU.

use gridfold::{Job, Result, Session, Synthetic};

pub fn main() -> Result<()> {
    let (job, points) = (Job::cell(2.0).stat("mean")?, Synthetic::new(50_000));
    let mut gpu = Session::cuda(0)?.memory(64 << 20);
    println!("{}", gpu.plan(&job, &points)?);

    let grid = gpu.run(&job, &points)?;
    assert!(grid.report().memory.device_bytes <= 64 << 20);
    // The planes have gone with the job. The rest waits for the next one.
    gpu.held().iter().for_each(|held| println!("{held}"));

    // Dropping the session does the same.
    gpu.release();
    assert!(gpu.held().is_empty());
    Ok(())
}
