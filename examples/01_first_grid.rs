//! The highest point and the number of points in each cell.

use gridfold::{Columns, Job, Result, Session};

pub fn main() -> Result<()> {
    let (x, y, z) = (vec![0.2, 0.7, 1.5], vec![0.1, 0.9, 0.5], vec![3.0, 5.0, 4.0]);
    let job = Job::cell(1.0).stat("top=max(z), count")?;
    let grid = Session::auto().run(&job, &Columns::xyz(&x, &y, &z)?)?;

    println!("on {}: {}", grid.report().device, grid.band("top")?);
    assert_eq!(grid.band("top")?, gridfold::ndarray::array![[5.0, 4.0]]);
    Ok(())
}
