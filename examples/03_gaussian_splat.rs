//! A kernel that writes to neighbouring cells.

use gridfold::{Columns, Job, Kernel, Result, Session};

pub fn main() -> Result<()> {
    let job = Job::cell(1.0).bounds([0.0, 0.0, 20.0, 20.0]).kernel(Kernel::new("splat.cu", include_str!("splat.cu"))?);
    // The second point is just outside the grid, and half of it spills in.
    let points = Columns::xyz(&[10.3, 20.0], &[9.8, 10.0], &[0.0, 0.0])?;
    let grid = Session::auto().run(&job, &points)?;

    let total = grid.band("density")?.sum();
    println!("the grid holds {total:.3} points");
    assert!((total - 1.5).abs() < 1e-3);
    Ok(())
}
