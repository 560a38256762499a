//! A fold kernel, run twice with different parameters and compiled once.

use gridfold::{Columns, Job, Kernel, Result, Session};

pub fn main() -> Result<()> {
    let kernel = Kernel::new("weighted.cu", include_str!("weighted.cu"))?;
    let points = Columns::xyz(&[0.5; 3], &[0.5; 3], &[1.0, 4.0, 8.0])?.with("intensity", &[4u16, 3, 1])?;
    let mut session = Session::auto();

    for (floor, expected) in [(0.0, 3.0), (2.0, 5.0)] {
        let grid = session.run(&Job::cell(1.0).kernel(kernel.clone().param("floor", floor)?), &points)?;
        println!("above {floor}: {}", grid.band("height")?);
        assert_eq!(grid.band("height")?[[0, 0]], expected);
    }
    Ok(())
}
