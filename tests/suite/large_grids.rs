//! Grids that are folded in passes, or stored only where they have points.

use gridfold::{Batches, Columns, Job, Kernel, Session, Synthetic};
use proptest::prelude::*;

use crate::properties::{cloud, columns, files, seeded};
use crate::reference;
use crate::support::{Folder, assert_says, bits, devices, sessions};

fn csv(folder: &Folder, grid: &gridfold::Grid) -> Vec<u8> {
    grid.save(folder.path("out.csv")).unwrap();
    folder.read("out.csv")
}

const SMEAR: &str = "#pragma gridfold columns(intensity)
    #pragma gridfold reach(1)
    #pragma gridfold plane(smeared, u64, add)
    __device__ void fold(const Point& p, Cell cell, const Params&) {
        cell.offset(1, -1).smeared.add(p.intensity);
        cell.offset(-1, 0);
    }";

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

    /// The vast grid is also folded in many sparse windows, whose margins must not show.
    #[test]
    fn a_sparse_grid_has_radius_reach_and_fill(points in cloud(), fill in 0..4usize, voxels in any::<bool>()) {
        let (folder, sizes) = (Folder::new(), if voxels { vec![0.2, 0.2, 40.0] } else { vec![0.05, 0.05] });
        let smear = Kernel::new("smear.cu", SMEAR).unwrap();
        let job = Job::cells(sizes.clone()).radius(if voxels { 0.3 } else { 0.07 }).fill(fill);
        let job = job.stat("max(z), mode(intensity % 3)").unwrap().kernel(smear);
        // Some points lie past the low bounds, and reach in.
        let bounds = |high: f64| [&[-2.0, -2.0, -200.0][..sizes.len()], &[high, high, 200.0][..sizes.len()]].concat();
        let points = columns(&points);
        let expected = csv(&folder, &Session::cpu().run(&job.clone().bounds(bounds(6.0)), &points).unwrap());
        let vast = job.bounds(bounds(400.0));
        for (device, limit) in devices().into_iter().zip([800 << 10, 3 << 20]) {
            for limit in [1 << 30, limit] {
                let mut session = device.parse::<Session>().unwrap().memory(limit);
                assert_says(session.plan(&vast, &points).unwrap().storage, &["occupied"]);
                prop_assert!(csv(&folder, &session.run(&vast, &points).unwrap()) == expected, "{device} under {limit}");
            }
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
            let mut session = session.memory(100 << 10);
            let many = session.run(&job, &points).unwrap();
            prop_assert!(bits(&many) == bits(&one) && many.report().points == one.report().points);
            let is_sparse = session.plan(&job, &points).unwrap().storage.contains("occupied");
            prop_assert!(is_sparse || many.report().passes > 2 || many.geometry().shape().iter().product::<usize>() < 4000);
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
    let job = "gridfold grid synthetic:900k --cell 1 --memory 1MiB --device cpu -o a.npy";
    for setting in ["TMPDIR=nowhere", "trap '' XFSZ; ulimit -f 64; TMPDIR=."] {
        assert_says(folder.expect(1, &format!("{setting} {job}")).1, &["temporary file", "TMPDIR"]);
        assert!(folder.names().is_empty());
    }
}

#[test]
fn a_sparse_raster_has_the_bytes_of_a_dense_one() {
    let folder = Folder::new();
    // The first point fills holes across the corner of four tiles.
    let places = [[255.5, 2744.5, 1.0], [2999.5, 0.5, 2.0], [0.5, 2999.5, 3.0]];
    let job = Job::cell(1.0).fill(2).stat("max(z), count").unwrap();
    let mut rasters = Vec::new();
    // Points that are filtered out make the planner expect a dense grid.
    for (filler, storage) in [(0, "occupied"), (3_000_000, "every cell")] {
        let column = |axis: usize| Vec::from_iter(places.iter().map(|place| place[axis]).chain(vec![9.0; filler]));
        let points = Columns::xyz(column(0), column(1), column(2)).unwrap();
        let job = job.clone().filter("z < 9").unwrap();
        assert_says(Session::cpu().plan(&job, &points).unwrap().storage, &[storage]);
        Session::cpu().run(&job, &points).unwrap().save(folder.path("out.tif")).unwrap();
        rasters.push(folder.read("out.tif"));
    }
    assert!(rasters[0] == rasters[1]);
}

#[test]
fn many_points_with_no_bounds_are_read_once_unless_a_few_lie_far_out() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut x = Vec::from_iter((0..4_200_000).map(|_| random.f32()));
    let job = Job::cell(0.01).axes(["x"]).stat("count").unwrap();
    for (stray, passes) in [(1.005, 1), (7.005, 2)] {
        x[1000] = stray;
        let points = Columns::new().with("x", &x[..]).unwrap();
        let grid = Session::cpu().run(&job, &points).unwrap();
        let plan = Session::cpu().plan(&job, &points).unwrap();
        assert_eq!((grid.report().passes, plan.passes), (passes, passes));
        assert_eq!((grid.geometry(), plan.memory()), (&plan.geometry, grid.report().memory));
        let bounded = job.clone().bounds([0.0, f64::from(stray)]);
        assert!(bits(&grid) == bits(&Session::cpu().run(&bounded, &points).unwrap()));
    }
}
