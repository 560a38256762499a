//! Grids that are folded in passes, or stored only where they have points.

use gridfold::{Batches, Columns, Job, Session, Synthetic};
use proptest::prelude::*;

use crate::properties::{cloud, columns, files, seeded};
use crate::reference;
use crate::support::{Folder, assert_says, bits, devices, sessions};

fn csv(folder: &Folder, grid: &gridfold::Grid) -> Vec<u8> {
    grid.save(folder.path("out.csv")).unwrap();
    folder.read("out.csv")
}

proptest! {
    #![proptest_config(seeded(8))]

    /// The same cells, in a dense grid and in a corner of a vast one.
    #[test]
    fn sparse_and_dense_grids_list_the_same_bytes(points in cloud(), threads in 1..4usize, voxels in any::<bool>()) {
        let (folder, sizes) = (Folder::new(), if voxels { vec![0.5, 0.5, 40.0] } else { vec![0.1, 0.1] });
        let job = Job::cells(sizes.clone()).filter(reference::FILTER).unwrap().stat(reference::STATISTICS).unwrap().stat("nearest").unwrap();
        let (points, vast) = (files(&folder, &points), [-4000.0, 4000.0].map(|end| vec![end; sizes.len()]).concat());
        let expected = csv(&folder, &Session::cpu().run(&job, &points).unwrap());
        for session in sessions() {
            let (mut session, job) = (session.threads(threads), job.clone().bounds(vast.clone()));
            assert_says(session.plan(&job, &points).unwrap().storage, &["occupied"]);
            prop_assert!(csv(&folder, &session.run(&job, &points).unwrap()) == expected);
        }
    }

    #[test]
    fn many_passes_give_the_bits_of_one(points in cloud(), closed in any::<bool>(), voxels in any::<bool>()) {
        let job = match (closed, voxels) {
            (true, _) => Job::shape([150, 90]),
            (_, true) => Job::cells([0.1, 0.1, 60.0]),
            _ => Job::cell(0.05),
        };
        let (job, points) = (job.radius(0.08).fill(2).stat("count, max, first").unwrap(), columns(&points));
        let one = Session::cpu().run(&job, &points).unwrap();
        for session in sessions() {
            let many = session.memory(100 << 10).run(&job, &points).unwrap();
            prop_assert!(bits(&many) == bits(&one) && many.report().points == one.report().points);
            prop_assert!(many.report().passes > 2 || many.geometry().shape().iter().product::<usize>() < 4000);
        }
    }
}

#[test]
fn more_occupied_cells_than_fit_take_more_passes() {
    let (folder, points, job) =
        (Folder::new(), Synthetic::new(30_000), Job::cell(0.1).stat("count, min, last").unwrap());
    let expected = csv(&folder, &Session::cpu().run(&job, &points).unwrap());
    for session in sessions() {
        let grid = session.memory(700 << 10).run(&job, &points).unwrap();
        assert!(grid.report().passes > 2 && csv(&folder, &grid) == expected, "{:?}", grid.report());
    }
}

/// With one cell, no split of the grid can help.
#[test]
fn order_statistics_outgrow_the_limit_in_one_read() {
    let points = Synthetic::new(70_000);
    for cell in [1000.0, 50.0] {
        let job = Job::cell(cell)
            .stat("median, p1, mode(intensity), distinct(z * 2), quantile(z where x > 100, 0.3)")
            .unwrap();
        let expected = bits(&Session::cpu().run(&job, &points).unwrap());
        for (device, limit) in devices().into_iter().zip([1 << 20, 3 << 20]) {
            let grid = device.parse::<Session>().unwrap().memory(limit).segment(4096).run(&job, &points).unwrap();
            assert!(bits(&grid) == expected && grid.report().passes == 1, "{device} at cell {cell}");
        }
    }
}

#[test]
fn a_stream_is_spooled_if_its_grid_takes_passes() {
    let strips = Batches::try_new((0..300).map(|row| Columns::xyz(vec![row], vec![row], vec![row]))).unwrap();
    let grid = Session::cpu().memory(100 << 10).run(&Job::cell(1.0).bounds([0.0, 0.0, 300.0, 300.0]), &strips).unwrap();
    assert_eq!(grid.band("max(z)").unwrap().diag().to_vec(), Vec::from_iter((0..300).map(f64::from)));
}

#[test]
fn a_mostly_empty_extent_is_written_in_every_format_that_can_hold_it() {
    let folder = Folder::new();
    folder.write("far.csv", "x,y,z\n0,0,1\n70000,70000,2\n");
    let job = "gridfold grid far.csv --cell 1 --memory 64MiB --device cpu";
    assert_eq!(folder.run(&format!("{job} -o - -o a.tif")), "x,y,max(z)\n0.5,0.5,1\n70000.5,70000.5,2\n");
    let mut tiff = tiff::decoder::Decoder::new(std::fs::File::open(folder.path("a.tif")).unwrap()).unwrap();
    let mut numbers = |tile| match tiff.read_chunk(tile).unwrap() {
        tiff::decoder::DecodingResult::F32(values) => {
            values.into_iter().filter(|value| !value.is_nan()).collect::<Vec<_>>()
        }
        _ => panic!("these values fit f32"),
    };
    assert_eq!([273, 273 * 274].map(&mut numbers), [vec![2.0], vec![1.0]]);
    // So vast a raster leaves its blank tiles out.
    let lengths = tiff.get_tag_u32_vec(tiff::tags::Tag::TileByteCounts).unwrap();
    assert_eq!(lengths.iter().filter(|&&length| length > 0).count(), 2);
    assert!(folder.read("a.tif").len() < 1 << 20);
}

#[test]
fn a_spool_that_cannot_be_written_leaves_nothing() {
    let folder = Folder::new();
    let job = "gridfold grid synthetic:900k --cell 1 --memory 1MiB --device cpu -o a.tif";
    for setting in ["TMPDIR=nowhere", "trap '' XFSZ; ulimit -f 64; TMPDIR=."] {
        assert_says(folder.expect(1, &format!("{setting} {job}")).1, &["temporary file", "TMPDIR"]);
        assert!(folder.names().is_empty());
    }
}
