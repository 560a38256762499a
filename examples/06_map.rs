//! A number for each point: into another array, in place, and into a mapped file.

use gridfold::{Columns, Map, Session};

pub fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (mut feet, mut session) = (vec![10.0f32, 20.0, 30.0], Session::auto());

    let mut tall = [0u8; 3];
    session.map(&Map::expression("z > 15")?, &Columns::new().with("z", &feet)?, &mut tall)?;
    assert_eq!(tall, [0, 1, 1]);

    session.map_in_place(&Map::expression("z * 0.3048")?, "z", &mut feet)?;
    assert_eq!(feet, [3.048, 6.096, 9.144]);

    let file = tempfile::tempfile()?;
    file.set_len(3 * 8)?;
    // SAFETY: the file has no name, so nothing else can change it.
    let mut mapped = unsafe { memmap2::MmapMut::map_mut(&file)? };
    let out: &mut [f64] = bytemuck::cast_slice_mut(&mut mapped);
    session.map(&Map::expression("round(z)")?, &Columns::new().with("z", &feet)?, out)?;
    println!("in the file: {out:?}");
    assert_eq!(out, [3.0, 6.0, 9.0]);
    Ok(())
}
