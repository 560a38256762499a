//! Many arrays through one session, each as a job of its own and all into one accumulator.

use gridfold::{Accumulator, Columns, Job, Result, Session};

pub fn main() -> Result<()> {
    let job = Job::cell(10.0).axes(["value"]).bounds([0.0, 40.0]).stat("count")?;
    let mut session = Session::auto().memory(256 << 20);
    let mut overall = Accumulator::new(Session::auto(), &job)?;

    for scan in 1..=4u32 {
        let array = Columns::new().with("value", Vec::from_iter(0..10 * scan))?;
        // The buffers and the compiled kernel of the first job serve the rest.
        println!("scan {scan}: {}", session.run(&job, &array)?.array("count")?);
        overall.push(&array)?;
    }
    assert!(overall.snapshot()?.array("count")?.iter().eq(&[40.0, 30.0, 20.0, 10.0]));
    Ok(())
}
