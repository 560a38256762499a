//! Parts of a cloud, folded apart and merged, against one job over all of it.

use gridfold::{Accumulator, Cancel, Columns, ErrorKind, Files, Grid, Job, Kernel, Points, Session, Synthetic};
use proptest::prelude::*;

use crate::properties::{cloud, seeded};
use crate::reference::Point;
use crate::support::survey::{PLAIN, Survey};
use crate::support::{Folder, assert_says, bits, devices, sessions, totals};

const EXACT: &str = "count, density, range(z), min(z where intensity > 30000), sum(intensity), mean(z), std(z), \
    var(intensity), count(z / (intensity % 2) * 0), first, last, nearest, max_by(z, intensity % 4), cover=-count(where z > 2)/count";

fn run(job: &Job, points: &dyn Points) -> Grid {
    Session::cpu().run(job, points).unwrap()
}

fn through_bytes(grid: Grid) -> Grid {
    Grid::from_bytes(&grid.to_bytes().unwrap()).unwrap()
}

#[track_caller]
fn assert_same(merged: &Grid, whole: &Grid) {
    assert_eq!((merged.geometry(), merged.names()), (whole.geometry(), whole.names()));
    assert_eq!(merged.report().points, whole.report().points);
    assert!(bits(merged) == bits(whole));
}

fn csv(grid: &Grid) -> String {
    let folder = Folder::new();
    grid.save(folder.path("a.csv")).unwrap();
    String::from_utf8(folder.read("a.csv")).unwrap()
}

/// Merges neighbours, in an order that `seed` chooses, and saves each result.
fn merge_in_a_tree(mut grids: Vec<Grid>, seed: u64) -> Grid {
    let mut random = fastrand::Rng::with_seed(seed);
    while grids.len() > 1 {
        let first = random.usize(..grids.len() - 1);
        let merged = Grid::merge(grids.drain(first..=random.usize(first + 1..grids.len()))).unwrap();
        grids.insert(first, if random.bool() { through_bytes(merged) } else { merged });
    }
    grids.remove(0)
}

fn las(points: &[Point], survey: &Survey) -> Vec<u8> {
    let place = |point: &Point| [point.x, point.y, point.z].map(|thousandths| thousandths as f64 / 1000.0);
    survey.write(points.iter().map(|point| las::Point { intensity: point.intensity, ..survey.point(place(point), 0) }))
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn any_split_and_merge_gives_the_bits_of_one_job(
        points in cloud(),
        parts in prop::collection::vec((0..=8usize, 0..4usize, 0..3usize, any::<bool>()), 1..6),
        cell in prop::sample::select(vec![0.03, 0.1, 0.25, 7.0]),
        (bounded, indexed, radius) in any::<(bool, bool, bool)>(),
        seed in any::<u64>(),
    ) {
        let mut job = Job::cell(cell).filter("intensity % 5 != 0").unwrap().stat(EXACT).unwrap();
        job = if indexed { job.stat("max_by(index, intensity % 4), min(index)").unwrap() } else { job };
        job = if bounded { job.bounds([-2.0, -2.5, 2.5, 1.0]) } else { job };
        job = if radius { job.radius(1.2 * cell) } else { job };
        let mut ends: Vec<_> = parts.iter().map(|part| part.0 * points.len() / 8).collect();
        ends[0] = points.len();
        ends.sort();

        let (folder, mut paths, mut grids, mut start) = (Folder::new(), Vec::new(), Vec::new(), 0);
        for (number, (end, (_, form, limit, on_gpu))) in ends.into_iter().zip(parts).enumerate() {
            // Only bounds can place a grid with no points.
            if start == end && !bounded {
                continue;
            }
            let (scale, offset) = [(0.001, 0.0), (0.00025, 17.5), (0.0002, -3000.0), (0.001, 0.001)][form];
            let survey = Survey { scale, offset, compressed: form == 1, ..PLAIN };
            paths.push(folder.write(&format!("{number}.las"), las(&points[start..end], &survey)));
            let device = if on_gpu && !radius { devices().pop().unwrap() } else { "cpu" };
            let mut session = device.parse::<Session>().unwrap().memory([2 << 20, 4 << 20, 1 << 30][limit]);
            let job = job.clone().first_index(if indexed { start as u64 } else { seed % 5 });
            grids.push(session.run(&job, &Files::open(paths.last()).unwrap()).unwrap());
            start = end;
        }
        let whole = run(&job, &Files::open(&paths).unwrap());
        let saved = |(grid, path): (&Grid, &std::path::PathBuf)| {
            let path = path.with_extension("gridfold");
            grid.save(&path).map(|()| path).unwrap()
        };
        let states: Vec<_> = grids.iter().zip(&paths).map(saved).collect();
        let in_windows = Session::cpu().memory(20_000).merge_files(states, &Cancel::new()).unwrap();
        for merged in [in_windows, merge_in_a_tree(grids, seed)] {
            assert_same(&merged, &whole);
            prop_assert!(csv(&merged) == csv(&whole));
            assert_same(&through_bytes(merged), &whole);
        }
    }
}

#[test]
fn a_state_is_the_same_bytes_however_it_was_folded() {
    for (job, limit, storage) in [
        (Job::cell(4.0), 1 << 20, "in each pass"),
        (Job::cell(4.0).radius(2.5), 1 << 20, "in each pass"),
        (Job::cells([0.01, 500.0]).radius(0.02), 5 << 20, "20,000 × 2 cells in each pass"),
        (Job::cells([0.5, 0.5, 0.5]), 4 << 20, "only the occupied"),
    ] {
        let (job, points) = (job.stat("count, max(z), std(intensity), last").unwrap(), Synthetic::new(60_000));
        let expected = run(&job, &points).to_bytes().unwrap();
        assert_says(Session::cpu().memory(limit).plan(&job, &points).unwrap(), &[storage]);
        for session in sessions() {
            let grid = session.memory(limit).run(&job, &points).unwrap();
            assert!(grid.report().passes > 1 && grid.to_bytes().unwrap() == expected, "{job:?}");
        }
        assert!(Grid::from_bytes(&expected).unwrap().to_bytes().unwrap() == expected);
    }
}

#[test]
fn parts_far_apart_take_only_their_own_cells() {
    let job = Job::cell(1.0).radius(1.0).stat("n=count").unwrap();
    let part = |at: f64| run(&job, &Columns::xyz(vec![at], vec![at], vec![0.0]).unwrap());
    let merged = Grid::merge([part(0.5), part(99_999.5)]).unwrap();
    assert!(merged.report().memory.host_bytes < 10_000);
    let rows = "0.5,0.5,1\n1.5,0.5,1\n0.5,1.5,1\n99999.5,99998.5,1\n99998.5,99999.5,1\n99999.5,99999.5,1\n";
    assert_eq!(csv(&merged), format!("x,y,n\n{rows}"));
    assert_says(Grid::merge([part(0.5), part(1e9)]).unwrap_err(), &["too large"]);
}

#[test]
fn parts_may_store_a_column_in_different_types() {
    fn part<T: gridfold::Element>(values: Vec<T>) -> Grid {
        let job =
            Job::cell(1.0).bounds([0.0, 0.0, 1.0, 1.0]).stat("count, count(z), sum, mean, var, min, last").unwrap();
        run(&job, &Columns::xyz(vec![0.5; values.len()], vec![0.5; values.len()], values).unwrap())
    }
    let merged = Grid::merge([part(vec![1u8, 200]), part(Vec::<f32>::new()), part(vec![-70_000i32, 3])]).unwrap();
    assert_same(&merged, &part(vec![1i64, 200, -70_000, 3]));
    assert_eq!(merged.report().notes, [""; 0]);

    let merged = Grid::merge([merged, part(vec![0.5f32, f32::NAN])]).unwrap();
    assert_same(&merged, &part(vec![1.0, 200.0, -70_000.0, 3.0, 0.5, f64::NAN]));
    assert_says(merged.report().notes.join("\n"), &["`sum` is summed as floats"]);

    let huge = [u64::MAX, u64::MAX - 2, u64::MAX - 7];
    assert_same(&merge_in_a_tree(huge.map(|value| part(vec![value])).into(), 1), &part(huge.into()));
}

#[test]
fn exact_sums_keep_their_spread_when_they_become_floats() {
    let (folder, job) = (Folder::new(), Job::cell(1.0).stat("mean, var").unwrap());
    let scaled = Survey { offset: -1e9, ..PLAIN };
    let at = |z: f64| [-1e9, -1e9, -1e9 - z];
    let exact = run(&job, &Files::open([folder.write("a.las", scaled.of(&[at(0.01), at(0.49)]))]).unwrap());
    let floats = run(&job, &Columns::xyz(vec![-1e9], vec![-1e9], vec![-1e9 - 0.25]).unwrap());
    let found = totals(&Grid::merge([exact, floats]).unwrap());
    assert!(found[0] == -1e9 - 0.25 && (found[1] - 0.0384).abs() < 1e-12, "{found:?}");
}

#[test]
fn every_kind_of_plane_of_a_kernel_merges_with_its_halo() {
    let kernel = Kernel::new("every_plane.cu", include_str!("every_plane.cu")).unwrap();
    let job = Job::cell(1.0).kernel(kernel.table("gain", [0.5, 1.25, 2.0]).unwrap());
    let points = |range: std::ops::Range<u8>| {
        let column = |value: fn(f64) -> f64| Vec::from_iter(range.clone().map(|at| value(at.into())));
        let columns = Columns::xyz(column(|at| at / 4.0), column(|at| at % 2.0), column(|at| at * 7.0 % 11.0 - 5.0));
        columns.unwrap().with("intensity", Vec::from_iter(range.map(|at| u16::from(at % 3)))).unwrap()
    };
    for mut session in sessions() {
        // In any order, since each says where it lies.
        let parts = [10..30, 30..31, 0..4, 4..10].map(|range| {
            through_bytes(session.run(&job.clone().first_index(range.start.into()), &points(range)).unwrap())
        });
        assert_same(&merge_in_a_tree(parts.into(), 3), &run(&job, &points(0..31)));
    }
}

#[test]
fn tiles_have_no_seam_whether_cut_by_points_or_by_bounds() {
    let job = |west: f64, east: f64| Job::cell(1.0).bounds([west, 0.0, east, 1.0]).radius(1.6).stat("n=count").unwrap();
    let points = |x: &[f64]| Columns::xyz(x.to_vec(), vec![0.5; x.len()], vec![0.0; x.len()]).unwrap();
    let all = [-0.5, 1.9, 2.1, 4.2];
    let expected = ndarray::array![[3.0, 2.0, 2.0, 3.0]];
    assert_eq!(run(&job(0.0, 4.0), &points(&all)).band("n").unwrap(), expected);

    let mut east = Accumulator::new(Session::cpu(), &job(2.0, 4.0)).unwrap();
    east.push(&points(&all[2..])).unwrap();
    let by_points = Grid::merge([run(&job(0.0, 2.0), &points(&all[..2])), east.snapshot().unwrap()]).unwrap();
    assert_eq!((by_points.band("n").unwrap(), by_points.report().notes.len()), (expected.view(), 0));

    let tiles = [0.0, 1.0, 2.0, 3.0].map(|west| run(&job(west, west + 1.0), &points(&all)));
    let by_bounds = merge_in_a_tree(tiles.into(), 2);
    assert_eq!(by_bounds.band("n").unwrap(), expected);
    assert_says(by_bounds.report().notes.join("\n"), &["finished tiles"]);
}

#[test]
fn the_longest_statistic_can_be_saved() {
    let job = Job::cell(1000.0).stat(&format!("n={}-count", "1+".repeat(1020))).unwrap();
    let parts = [2, 3].map(|points| through_bytes(run(&job, &Synthetic::new(points))));
    assert_eq!(totals(&Grid::merge(parts).unwrap()), [1015.0]);
}

#[test]
fn parts_that_use_index_must_not_overlap() {
    let points = Synthetic::new(10);
    for job in [Job::cell(500.0).stat("max_by(index, z)"), Job::cell(500.0).filter("index % 2 == 0")] {
        let part = |first| run(&job.clone().unwrap().first_index(first), &points);
        let apart = || through_bytes(Grid::merge([part(0), part(20)]).unwrap());
        assert_eq!(Grid::merge([apart(), part(10)]).unwrap().report().points.read, 30);
        let error = Grid::merge([apart(), part(11)]).unwrap_err();
        assert_says(
            error,
            &["overlap", "grid 2 has the indexes 11 to 20", "grid 1 has the indexes 20 to 29", "--first-index"],
        );
    }
}

#[test]
fn unlike_states_are_refused_with_the_difference_named() {
    let folder = Folder::new();
    folder.write("a.las", PLAIN.in_system(2154).of(&[[0.5, 0.5, 1.0], [3.5, 1.5, 2.0]]));
    let source = "#pragma gridfold param(k, 1)\n#pragma gridfold plane(n, u32, add)\n\
        __device__ void fold(const Point&, Cell cell, const Params& params) { cell.n.add(params.k); }\n";
    folder.write("k.cu", source);
    folder.write("windows.cu", source.replace('\n', "\r\n"));
    folder.write("other.cu", source.replace("params.k", "2"));
    let merge = |status, a: &str, b: &str| {
        let grid = "gridfold grid a.las -q --device cpu";
        folder.run(&format!("rm -f all.csv; {grid} {a} -o a.gridfold && {grid} {b} -o b.gridfold"));
        let said = folder.expect(status, "gridfold merge a.gridfold b.gridfold -o all.csv").1;
        assert_eq!(folder.path("all.csv").exists(), status == 0);
        said
    };
    #[rustfmt::skip]
    let cases = [
        ("--cell 1", "--cell 1,2", "b.gridfold has cells of 1, 2"), ("--cell 1", "--cell 1 --origin 0.5,0", "edges"),
        ("--cell 1", "--cell 1 --axes x,z", "axes"), ("--cell 1", "--cell 1,1,1", "axes"),
        ("--cell 1 --stat h=max", "--cell 1 --stat h=min", "statistics"), ("--cell 1", "--cell 1 --stat 'max(z),count'", "statistics"),
        ("--cell 1", "--cell 1 --where 'z>1'", "b.gridfold has z > 1"), ("--cell 1 --radius 1", "--cell 1 --radius 1.1", "radius"),
        ("--cell 1", "--cell 1 --fill 2", "--fill 2"),
        ("--shape 2x2 --bounds 0,0,2,2", "--shape 2x2 --bounds 2,0,4,2", "the same --shape and --bounds"),
        ("--cell 1 --kernel k.cu", "--cell 1 --kernel other.cu", "the kernel"),
        ("--cell 1 --kernel k.cu", "--cell 1 --kernel k.cu --param k=2", "the parameter k"),
    ];
    for (a, b, phrase) in cases {
        assert_says(merge(1, a, b), &["cannot merge a.gridfold with b.gridfold", phrase, "help: "]);
    }
    assert_says(
        merge(1, "--cell 1", "--cell 1 --crs EPSG:32631"),
        &["cannot merge", "a.gridfold is in EPSG:2154", "b.gridfold is in EPSG:32631", "--crs"],
    );
    merge(0, "--cell 1 --kernel k.cu", "--cell 1 --kernel windows.cu");
    merge(0, "--shape 2x2 --bounds 0,0,2,2", "--shape 2x2 --bounds 0,0,2,2");
    merge(
        0,
        "--cell 1 --where 'z>0' --where 'x<9' --stat 'max( z )'",
        "--cell 1.0 --origin 5,-3 --where '(z > 0) and x < 9.0'",
    );
}

#[test]
fn statistics_with_no_bounded_state_are_refused_before_the_work() {
    for statistic in ["median", "p95(z) - min", "quantile(z, 0.1)", "MODE(classification)", "distinct(x)"] {
        let job = Job::cell(100.0).stat(&format!("count, q={statistic}")).unwrap();
        let grid = run(&job, &Synthetic::new(9));
        for error in [grid.to_bytes().err(), Grid::merge([grid]).err()].map(Option::unwrap) {
            assert_eq!(error.kind(), ErrorKind::Usage);
            assert_says(error, &["`q`", "tiles", "--bounds"]);
        }
    }
    let kernel = Kernel::new("k.cu", "#pragma gridfold plane(mode, u32, max)\nvoid fold();").unwrap();
    assert!(Job::cell(1.0).kernel(kernel).stat("mode + 1").unwrap().outline(&Synthetic::new(9)).unwrap().merges);
    assert_says(Grid::merge(Vec::<Grid>::new()).unwrap_err(), &["nothing to merge"]);

    let folder = Folder::new();
    let said = folder.expect(2, "gridfold grid synthetic:9000G --cell 1 --stat median -o a.gridfold").1;
    assert_says(said, &["cannot write a.gridfold", "`median`", "tiles"]);
    assert!(folder.names().is_empty());
}

#[test]
fn the_command_writes_the_files_that_one_job_does() {
    let (folder, survey) = (Folder::new(), PLAIN.in_system(2154));
    let points = survey.scatter(900);
    for (name, points) in ["a", "b", "c"].into_iter().zip(points.chunks(300)) {
        folder.write(&format!("{name}.las"), survey.write(points.to_vec()));
    }
    let outputs = |name| ["tif", "png", "npz", "csv", "parquet"].map(|kind| format!("{name}.{kind}"));
    let grid = "gridfold grid --cell 5 --fill 1 --stat max,mean,last";
    folder.run(&format!("{grid} *.las -o {}", outputs("whole").join(" -o ")));
    folder.run(&format!("for part in a b c; do {grid} $part.las -o $part.gridfold; done"));
    folder.run("gridfold merge a.gridfold b.gridfold -o ab.gridfold");
    let line = format!(
        "cat c.gridfold | gridfold merge ab.gridfold /dev/stdin --report r.json -o {}",
        outputs("merged").join(" -o ")
    );
    assert_says(folder.expect(0, &line).1, &["20 × 20 cells of 5 m", "900 points used"]);
    for (merged, whole) in outputs("merged").iter().zip(outputs("whole")) {
        assert!(folder.read(merged) == folder.read(&whole), "{merged}");
    }
    assert_says(String::from_utf8(folder.read("r.json")).unwrap(), &["\"read\": 900"]);
    assert_says(folder.expect(2, "gridfold merge a.gridfold b.gridfold -o a.gridfold").1, &["replace the input"]);
    assert_says(folder.expect(1, "gridfold grid a.gridfold --cell 1 -o -").1, &["a.gridfold", "gridfold merge"]);
    let many = "ulimit -n 32; gridfold merge $(yes a.gridfold | head -200) -o all.npy";
    assert_says(folder.expect(0, many).1, &["60,000 points used"]);
}
