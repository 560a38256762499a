//! A raw kernel in place of a hand-written loop over segments. It needs a GPU.

use gridfold::{Job, Result, Segmentation, Session, Synthetic};

pub fn main() -> Result<()> {
    let (points, side) = (Synthetic::new(100_000), 8);
    let mut gpu = Session::cuda(0)?;
    let keep_top = gpu.compile(include_str!("keep_top.cu"), "keep_top")?;
    let mut best = gpu.buffer([side, side], 0u64)?;

    // The next segment is copied while this one's kernel runs.
    gpu.segments(&points, &Segmentation::of(["x", "y", "z"]).points(30_000), |segment| {
        let [x, y, z] = [segment.column::<f32>("x")?, segment.column("y")?, segment.column("z")?];
        // SAFETY: these are the kernel's parameters, and it checks each cell against `side`.
        unsafe { segment.launch(&keep_top, (x, y, z, segment.len(), segment.first_index(), &mut best, side as i32)) }
    })?;
    let indexes = best.download()?.mapv(|word| f64::from(!(word as u32)));

    println!("the highest point of the first cell is number {}", indexes[[0, 0]]);
    let built_in = gpu.run(&Job::cell(125.0).stat("top=max_by(index, z)")?, &points)?;
    assert_eq!(indexes, built_in.band("top")?);
    Ok(())
}
