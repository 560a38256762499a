//! Pictures that are large enough to be painted in several strips.

use std::io::Cursor;

use gridfold::{Columns, Job, Session};

use crate::support::Folder;

/// The rows of the picture of one point in each cell of a unit grid. `height` is given a cell's column and row.
fn picture(job: Job, [width, rows]: [usize; 2], height: impl Fn(usize, usize) -> f64) -> Vec<Vec<u8>> {
    let column = |value: &dyn Fn(usize, usize) -> f64| {
        Vec::from_iter((0..width * rows).map(|cell| value(cell % width, cell / width)))
    };
    let x = column(&|x, _| x as f64 + 0.5);
    let y = column(&|_, y| y as f64 + 0.5);
    let z = column(&height);
    let folder = Folder::new();
    Session::cpu().run(&job, &Columns::xyz(&x, &y, &z).unwrap()).unwrap().save(folder.path("a.png")).unwrap();
    let mut reader = png::Decoder::new(Cursor::new(folder.read("a.png"))).read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    let frame = reader.next_frame(&mut pixels).unwrap();
    pixels.chunks(frame.line_size).map(Vec::from).collect()
}

#[test]
fn shading_has_no_seams_and_strays_do_not_stretch_the_colours() {
    const PERIOD: usize = 10;
    let waves = |x: usize, y: usize| (y % PERIOD + x % 3) as f64;
    let rows = picture(Job::cell(1.0), [1000, 300], waves);
    assert!((1..299 - PERIOD).all(|row| rows[row] == rows[row + PERIOD] && rows[row] != rows[row + 1]));

    let with_strays =
        picture(Job::cell(1.0), [1000, 300], |x, y| if y == 0 { x as f64 * 99.0 - 5e4 } else { waves(x, y) });
    assert!(with_strays[..298] == rows[..298]);
}

#[test]
fn a_wide_grid_is_averaged_down_as_voxels_are() {
    let height = |x: usize, y: usize| (x % 7 + y) as f64;
    let flat = picture(Job::cell(1.0), [10_000, 6], height);
    // Every point is in the lower of two layers.
    let voxels = Job::cells([1.0, 1.0, 50.0]).bounds([0.0, 0.0, 0.0, 10_000.0, 6.0, 100.0]).stat("max(z)").unwrap();
    assert_eq!((flat.len(), flat[0].len()), (3, 5000 * 4));
    assert!(flat == picture(voxels, [10_000, 6], height));
}
