//! Jobs on arrays that are on the GPU already, and results that stay there.

use gridfold::ndarray::{Array2, Axis, s};
use gridfold::{
    Accumulator, Batches, Bench, Columns, DeviceArray, DeviceColumn, Dtype, ErrorKind, Grid, Job, Kernel, LaunchShape,
    Map, Outputs, Place, Segmentation, Session, Synthetic,
};

use crate::support::device::{columns_of, counts_calls, driver_calls, rows, upload};
use crate::support::{Folder, assert_says, bits, has_gpu};

const POINTS: usize = 3000;
const SQUARE: [f64; 4] = [0.0, 0.0, 40.0, 40.0];

fn gpu() -> Option<Session> {
    has_gpu().then(|| Session::cuda(0).unwrap())
}

fn job(cell: f64, statistics: &str) -> Job {
    Job::cell(cell).stat(statistics).unwrap()
}

fn on_cpu(job: &Job, rows: &Array2<f32>) -> Grid {
    Session::cpu().run(job, &Columns::rows(rows.view()).unwrap()).unwrap()
}

fn bits_of(array: &DeviceArray) -> Vec<u64> {
    array.download::<f64>().unwrap().iter().map(|value| value.to_bits()).collect()
}

/// Checks a grid's bands on the GPU and on the host, and its account of the points.
#[track_caller]
fn assert_same(found: &Grid, expected: &Grid) {
    assert!(bits_of(&found.to_device(Dtype::F64).unwrap()) == bits(expected), "{found:?}");
    assert!(bits(found) == bits(expected), "{found:?}");
    assert_eq!((found.geometry(), found.report().points), (expected.geometry(), expected.report().points));
}

#[test]
fn a_grid_of_device_arrays_stays_there_and_is_that_of_host_arrays() {
    let Some(mut gpu) = gpu() else { return };
    let rows = rows(POINTS, 0);
    let buffer = upload(&mut gpu, &rows);
    let jobs = [
        job(2.0, "max, mean, count, std, first, max_by(x, z)").bounds([4.0, 4.0, 36.0, 30.0]),
        job(0.25, "min, density").filter("z > 3").unwrap().fill(2).bounds([1.0, 2.0, 39.0, 40.0]),
        job(1.0, "median, p90"),
        job(0.5, "mean, nearest(z)").filter("z > 3").unwrap().bounds([4.0, 4.0, 36.0, 30.0]),
        job(1.0, "sum(index)").radius(1.5),
        Job::shape([5, 4, 3]).stat("count").unwrap(),
        Job::shape([7]).axes(["z"]).stat("max(x)").unwrap(),
    ];
    for job in jobs {
        let grid = gpu.run(&job, &columns_of(&buffer)).unwrap();
        assert!(grid.is_resident() && grid.report().memory.pinned_bytes == 0, "{grid:?}");
        let shape = Vec::from_iter([grid.names().len()].into_iter().chain(grid.geometry().shape().into_iter().rev()));
        assert_eq!(grid.to_device(Dtype::F32).unwrap().shape(), shape);
        assert_same(&grid, &on_cpu(&job, &rows));
    }
}

#[test]
fn points_in_scan_order_are_merged_without_loss() {
    let Some(mut gpu) = gpu() else { return };
    // Runs of one cell have every length up to several warps', and the last warp is not full.
    let mut rows = rows(70_001, 14);
    for (at, mut row) in rows.rows_mut().into_iter().enumerate().filter(|(at, _)| at % 501 != 0) {
        let run = (2 * at).isqrt();
        (row[0], row[1]) = ((run % 41) as f32, (run / 41) as f32);
    }
    let buffer = upload(&mut gpu, &rows);
    for statistics in ["max", "mean, count", "last, min_by(index, z)"] {
        let job = job(1.0, statistics).bounds(SQUARE).filter("index % 97 != 0").unwrap();
        assert_same(&gpu.run(&job, &columns_of(&buffer)).unwrap(), &on_cpu(&job, &rows));
    }
}

#[test]
fn a_result_that_cannot_stay_says_why_and_is_still_right() {
    let Some(mut owner) = gpu() else { return };
    let rows = rows(POINTS, 1);
    let buffer = upload(&mut owner, &rows);
    let unlimited = || Session::cuda(0).unwrap();
    let cases = [
        (unlimited(), job(2.0, "exp(mean(z))"), "would round a band's function"),
        (unlimited(), job(2.0, "mode(z)"), "sorted values was finished on the CPU"),
        (unlimited().memory(100 << 10), job(0.25, "max, mean").radius(0.3), "came to the host"),
        (unlimited().memory(150 << 10), job(0.25, "max"), "too little memory"),
        (Session::cpu(), job(2.0, "max"), "copied to the host, since the job ran on the CPU"),
    ];
    for (mut session, job, why) in cases {
        let job = job.bounds(SQUARE);
        let grid = session.run(&job, &columns_of(&buffer)).unwrap();
        assert!(!grid.is_resident(), "{why}");
        assert_says(grid.report().notes.join("\n"), &[why]);
        assert_same(&grid, &on_cpu(&job, &rows));
    }
}

#[test]
fn a_sparse_grid_of_device_arrays_is_right() {
    let Some(mut gpu) = gpu() else { return };
    let rows = rows(POINTS, 2);
    let buffer = upload(&mut gpu, &rows);
    let job = Job::cells([0.01; 3]).stat("count").unwrap();
    let grid = gpu.run(&job, &columns_of(&buffer)).unwrap();
    assert_says(grid.report().notes.join("\n"), &["only its occupied cells"]);
    assert!(grid.to_bytes().unwrap().len() > POINTS);
    let folder = Folder::new();
    for (grid, name) in [(grid, "gpu.csv"), (on_cpu(&job, &rows), "cpu.csv")] {
        Outputs::new([folder.path(name)]).unwrap().write(&grid).unwrap();
    }
    assert!(folder.read("gpu.csv") == folder.read("cpu.csv"));
}

#[test]
fn resident_is_a_choice_for_points_from_anywhere() {
    let Some(mut gpu) = gpu() else { return };
    let rows = rows(POINTS, 3);
    let buffer = upload(&mut gpu, &rows);
    let job = job(1.0, "max, count").bounds(SQUARE);
    let on_host = Columns::rows(rows.view()).unwrap();
    let mut auto = Session::auto();
    let grids = [
        (auto.run(&job, &on_host).unwrap(), "cpu", false),
        (auto.run(&job, &columns_of(&buffer)).unwrap(), "cuda:0", true),
        (auto.run(&job.clone().resident(true), &on_host).unwrap(), "cuda:0", true),
        (gpu.run(&job.clone().resident(false), &columns_of(&buffer)).unwrap(), "cuda:0", false),
        (gpu.run(&job, &on_host).unwrap(), "cuda:0", false),
    ];
    for (grid, device, is_resident) in grids {
        assert_eq!((grid.report().device.as_str(), grid.is_resident()), (device, is_resident));
        assert_same(&grid, &on_cpu(&job, &rows));
    }

    // Its header gives the bounds, and its columns are scaled.
    let survey = Synthetic::new(2000);
    let job = Job::cell(50.0).stat("max, mean").unwrap();
    let grid = gpu.run(&job.clone().resident(true), &survey).unwrap();
    assert!(grid.is_resident());
    assert_same(&grid, &Session::cpu().run(&job, &survey).unwrap());
}

#[test]
fn a_resident_grid_is_saved_and_merged_like_any_other_even_after_its_session() {
    let Some(mut gpu) = gpu() else { return };
    let rows = rows(POINTS, 4);
    let buffer = upload(&mut gpu, &rows);
    let job = job(1.0, "max, mean").bounds(SQUARE);
    let [written, saved] = [(); 2].map(|()| gpu.run(&job, &columns_of(&buffer)).unwrap());
    drop(gpu);
    let expected = on_cpu(&job, &rows);
    let folder = Folder::new();
    Outputs::new([folder.path("gpu.tif")]).unwrap().write(&written).unwrap();
    Outputs::new([folder.path("cpu.tif")]).unwrap().write(&expected).unwrap();
    assert!(folder.read("gpu.tif") == folder.read("cpu.tif"));
    assert_same(&Grid::from_bytes(&saved.to_bytes().unwrap()).unwrap(), &expected);
}

#[test]
fn bands_take_a_type_as_files_do() {
    let Some(mut gpu) = gpu() else { return };
    let rows = rows(500, 5);
    let buffer = upload(&mut gpu, &rows);
    let job = job(2.0, "mean, big=100*count").bounds(SQUARE);
    let [resident, on_host] = [gpu.run(&job, &columns_of(&buffer)).unwrap(), on_cpu(&job, &rows)];
    let doubles = resident.to_device(Dtype::F64).unwrap().download::<f64>().unwrap();
    assert!(doubles.iter().any(|value| value.is_nan()));
    for grid in [resident, on_host] {
        let singles = grid.to_device(Dtype::F32).unwrap().download::<f32>().unwrap();
        assert_eq!(singles.mapv(f32::to_bits), doubles.mapv(|value| (value as f32).to_bits()));
        let whole = grid.to_device(Dtype::I16).unwrap();
        let rounded = doubles.mapv(|value| if value.is_nan() { i16::MIN } else { value.round_ties_even() as i16 });
        assert_eq!(whole.download::<i16>().unwrap(), rounded);
        assert_says(whole.download::<f32>().unwrap_err(), &["i16, not f32"]);
        assert_says(grid.to_device(Dtype::U8).unwrap_err(), &["`big` has the value", "u8 cannot hold"]);
    }
}

#[test]
fn host_and_device_columns_mix_in_arrays_batches_and_pushes() {
    let Some(mut owner) = gpu() else { return };
    let rows = rows(9000, 6);
    let buffer = upload(&mut owner, &rows);
    let job = job(2.0, "last, sum(x * index), median").bounds(SQUARE);
    let expected = on_cpu(&job, &rows);
    let mixed = || {
        let points = Columns::new().with("x", rows.column(0)).unwrap();
        points.with_device("y", buffer.column(1).unwrap()).unwrap().with("z", rows.column(2)).unwrap()
    };
    let small_segments = || Session::cuda(0).unwrap().memory(4 << 20).segment(700).threads(3);
    assert_same(&small_segments().run(&job, &mixed()).unwrap(), &expected);
    assert_same(&small_segments().run(&job, &columns_of(&buffer)).unwrap(), &expected);

    let thrice = gridfold::ndarray::concatenate(Axis(0), &[rows.view(); 3]).unwrap();
    let expected = on_cpu(&job, &thrice);
    assert_same(&small_segments().run(&job, &Batches::new([(); 3].map(|()| mixed()))).unwrap(), &expected);
    let mut pushed = Accumulator::new(Session::cuda(0).unwrap().memory(4 << 20), &job).unwrap();
    for points in [columns_of(&buffer), Columns::rows(rows.view()).unwrap(), mixed()] {
        pushed.push(&points).unwrap();
    }
    assert_same(&pushed.snapshot().unwrap(), &expected);

    let unbounded = Job::cell(2.0);
    let grid = small_segments().run(&unbounded, &Batches::new([columns_of(&buffer)])).unwrap();
    assert_says(grid.report().notes.join("\n"), &["copied to a temporary file"]);
    assert_same(&grid, &on_cpu(&unbounded, &rows));

    let moving = Batches::new([columns_of(&buffer), mixed()]);
    assert_says(small_segments().run(&job, &moving).unwrap_err(), &["batch 1", "`x` is on the host", "is on cuda:0"]);
}

/// Some of an array's numbers, as another library would describe them.
fn foreign(
    array: &DeviceArray,
    start: usize,
    len: usize,
    stride: isize,
    device: Option<usize>,
) -> DeviceColumn<'static> {
    let address = array.address() + start as u64;
    // SAFETY: each test keeps within its array, which is kept alive.
    unsafe {
        DeviceColumn::new(address, array.dtype(), len, stride, device, Some(array.stream()), array.clone()).unwrap()
    }
}

#[test]
fn a_foreign_array_may_have_any_stride() {
    let Some(mut owner) = gpu() else { return };
    let values = Vec::from_iter((0..2000).map(|at| at * 65_537));
    let on_host = Columns::new().with("v", &values).unwrap();
    let array = owner.map_to_device(&Map::expression("v").unwrap(), &on_host, Dtype::I32).unwrap();
    let bytes: &[u8] = bytemuck::cast_slice::<i32, u8>(&values);
    for (start, stride) in [(0, 4), (8, 12), (7996, -4), (7000, -8), (40, 0), (1, 7), (7001, -5)] {
        let at = |row: isize| (start as isize + row * stride) as usize;
        let expected = Vec::from_iter((0..600).map(|row| bytemuck::pod_read_unaligned::<i32>(&bytes[at(row)..][..4])));
        for mut session in [Session::cuda(0).unwrap().segment(256), Session::cpu().segment(256)] {
            let points = Columns::new().with_device("v", foreign(&array, start, 600, stride, None)).unwrap();
            let mut found = vec![0; 600];
            session.map(&Map::expression("v").unwrap(), &points, &mut found).unwrap();
            assert_eq!(found, expected, "from {start} by {stride}");
            let says_unaligned = session.last_report().unwrap().notes.join("\n").contains("`v` is not aligned");
            assert_eq!(says_unaligned, start % 4 != 0);
        }
    }
}

#[test]
fn an_array_that_is_on_another_gpu_or_on_none_is_named() {
    let Some(mut gpu) = gpu() else { return };
    let array = gpu.map_to_device(&Map::expression("x").unwrap(), &Synthetic::new(9), Dtype::F32).unwrap();
    let on = |device| foreign(&array, 0, 9, 4, Some(device));
    let job = Job::cell(1.0).axes(["far"]).bounds([0.0, 9.0]).stat("count").unwrap();
    let far = || Columns::new().with_device("far", on(97)).unwrap();

    let error = gpu.run(&job, &far()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Usage);
    assert_says(error, &["`far` is on another GPU", "cuda:97", "cuda:0"]);
    assert_says(Session::auto().run(&job, &far()).unwrap_err(), &["`far` is on cuda:97", "no GPU number 97"]);
    assert_says(gpu.segments(&far(), &Segmentation::default(), |_| Ok(())).unwrap_err(), &["`far` is on another GPU"]);
    assert_says(far().with_device("near", on(0)).err().unwrap(), &["`near` is on another GPU", "`far` is on cuda:97"]);
    assert_says(gpu.bench(&Bench::new(), &job, &far()).err().unwrap(), &["a benchmark", "`far` is there"]);
    let mut pushed = Accumulator::new(gpu, &job).unwrap();
    pushed.push(&Columns::new().with_device("far", on(0)).unwrap()).unwrap();
    assert_says(pushed.push(&far()).unwrap_err(), &["`far` is on another GPU"]);
    assert_eq!(pushed.snapshot().unwrap().report().points.read, 9);

    // SAFETY: the driver is asked about the address before anything reads it.
    let nowhere = unsafe { DeviceColumn::new(4096, Dtype::F32, 9, 4, None, None, ()) };
    assert_says(nowhere.err().unwrap(), &["said to be on a GPU is not", "0x1000"]);
}

#[test]
fn a_job_waits_for_the_stream_that_writes_its_columns() {
    let Some(mut writer) = gpu() else { return };
    let mut reader = Session::cuda(0).unwrap();
    let source = "__global__ void set(float* x, float to) { x[blockIdx.x * 256 + threadIdx.x] = to; }";
    let set = writer.compile(source, "set").unwrap();
    let mut values = writer.buffer(512, 0.0f32).unwrap();
    let job = Job::cell(1e3).axes(["x"]).bounds([0.0, 1e3]).stat("min(x)").unwrap();
    for round in 1..20 {
        // SAFETY: the arguments are the kernel's, and it has a thread for each element.
        unsafe { set.launch(LaunchShape::covering(512), (&mut values, round as f32)).unwrap() };
        let grid = reader.run(&job, &Columns::new().with_device("x", &values).unwrap()).unwrap();
        assert_eq!(bits(&grid), [f64::from(round).to_bits()]);
    }
}

#[test]
fn a_vector_on_the_device_reaches_statistics_and_kernels() {
    let Some(mut gpu) = gpu() else { return };
    let (rows, features) = (rows(POINTS, 7), rows(POINTS, 8));
    let buffers = [&rows, &features].map(|rows| upload(&mut gpu, rows));
    let source = "#pragma gridfold columns(f[3])\n#pragma gridfold plane(low[3], f32, min)
        __device__ void fold(const Point& p, Cell cell, const Params&) { for (int c = 0; c < 3; ++c) cell.low[c].min(p.f[c]); }";
    let job = job(4.0, "top=max(f)").bounds(SQUARE).kernel(Kernel::new("low.cu", source).unwrap());
    let on_host = Columns::rows(rows.view()).unwrap().with_vector("f", features.view()).unwrap();
    let expected = Session::cpu().run(&job, &on_host).unwrap();
    let grid = gpu.run(&job, &columns_of(&buffers[0]).with_device_vector("f", &buffers[1]).unwrap()).unwrap();
    assert!(grid.is_resident() && grid.names().len() == 6);
    assert_same(&grid, &expected);

    // The elements may also lie apart, and some may be on the host.
    let apart = columns_of(&buffers[0]).with_device("f_0", buffers[1].column(0).unwrap()).unwrap();
    let apart =
        apart.with("f_1", features.column(1)).unwrap().with_device("f_2", buffers[1].column(2).unwrap()).unwrap();
    assert_same(&gpu.run(&job, &apart).unwrap(), &expected);
    assert_says(buffers[1].column(3).err().unwrap(), &["3 columns", "no column 3"]);
}

#[test]
fn a_map_of_several_expressions_gives_rows_on_either_side() {
    let Some(mut gpu) = gpu() else { return };
    let rows = rows(POINTS, 9).mapv(|value| if value.is_nan() { 0.0 } else { value });
    let buffer = upload(&mut gpu, &rows);
    let map = Map::expressions(["z - x", "index"]).unwrap();
    let expected =
        Array2::from_shape_fn((POINTS, 2), |(at, column)| [rows[(at, 2)] - rows[(at, 0)], at as f32][column]);
    for mut session in [Session::cuda(0).unwrap().segment(700), Session::cpu()] {
        for points in [columns_of(&buffer), Columns::rows(rows.view()).unwrap()] {
            let mut on_host = Array2::<f32>::zeros((POINTS, 2));
            session.map(&map, &points, on_host.as_slice_mut().unwrap()).unwrap();
            assert_eq!(on_host, expected);
            let on_gpu = session.map_to_device(&map, &points, Dtype::F32).unwrap();
            assert_eq!(on_gpu.download::<f32>().unwrap(), expected.view().into_dyn());
            let one = session.map_to_device(&Map::expression("index").unwrap(), &points, Dtype::F32).unwrap();
            assert_eq!(one.download::<f32>().unwrap(), expected.column(1).into_dyn());
        }
    }
    let points = columns_of(&buffer);
    assert_says(gpu.map(&map, &points, &mut [0.0; 7]).unwrap_err(), &["room for 7", "each point has 2"]);
    assert_says(gpu.map(&map, &points, &mut [0.0; 8]).unwrap_err(), &["room for 4 rows", "3,000 points"]);
    assert_says(gpu.map_in_place(&map, "z", &mut [0.0; 8]).unwrap_err(), &["one number for each point"]);
    assert_says(gpu.map_to_device(&map, &Batches::new([points]), Dtype::F32).unwrap_err(), &["number of points"]);
    assert_says(Map::expressions([""; 0]).unwrap_err(), &["at least one expression"]);
}

#[test]
fn thinning_lists_its_points_on_the_device_however_the_cells_are_stored() {
    let Some(mut owner) = gpu() else { return };
    let rows = rows(40_000, 10);
    let buffer = upload(&mut owner, &rows);
    let keep = "highest".parse().unwrap();
    let unlimited = || Session::cuda(0).unwrap();
    let cases = [
        (unlimited(), Job::cell(4.0), false),
        (unlimited(), Job::cells([0.01; 3]), false),
        (unlimited().memory(300 << 10), Job::cell(0.25), false),
        (Session::cpu(), Job::cell(4.0), true),
    ];
    for (mut session, job, is_from_host) in cases {
        let expected = Session::cpu().thin(&job, &keep, &Columns::rows(rows.view()).unwrap()).unwrap();
        let indexes = session.thin_to_device(&job, &keep, &columns_of(&buffer)).unwrap().download::<i64>().unwrap();
        assert!(indexes.iter().map(|&index| index as u64).eq(expected.indexes().iter().copied()), "{job:?}");
        let report = session.last_report().unwrap();
        assert_eq!(report.kept, expected.report().kept);
        assert_eq!(report.notes.join("\n").contains("came to the host"), is_from_host, "{report:?}");
    }

    let folder = Folder::new();
    for (points, name) in [(columns_of(&buffer), "gpu.csv"), (Columns::rows(rows.view()).unwrap(), "host.csv")] {
        let kept = owner.thin(&Job::cell(4.0), &keep, &points).unwrap();
        Outputs::new([folder.path(name)]).unwrap().write_points(&kept, &points).unwrap();
    }
    assert!(folder.read("gpu.csv") == folder.read("host.csv"));
}

#[test]
fn segments_of_device_arrays_are_contiguous() {
    let Some(mut gpu) = gpu() else { return };
    let rows = rows(1000, 11);
    let buffer = upload(&mut gpu, &rows);
    let source = "__global__ void copy(const float* from, float* to, size_t first, size_t count) {
        const size_t at = blockIdx.x * 256 + threadIdx.x;
        if (at < count) to[first + at] = from[at];
    }";
    let copy = gpu.compile(source, "copy").unwrap();
    let mut copied = gpu.buffer(1000, 0.0f32).unwrap();
    gpu.segments(&columns_of(&buffer), &Segmentation::of(["y"]).points(300), |segment| {
        // SAFETY: the arguments are the kernel's, and the buffer has room for every point.
        unsafe {
            segment.launch(&copy, (segment.column::<f32>("y")?, &mut copied, segment.first_index(), segment.len()))
        }
    })
    .unwrap();
    assert_eq!(copied.download().unwrap().mapv(f32::to_bits), rows.slice(s![.., 1]).mapv(f32::to_bits));
}

#[test]
fn neither_points_nor_results_touch_the_host_until_it_reads_them() {
    if !counts_calls() {
        return;
    }
    let mut gpu = Session::cuda(0).unwrap();
    let buffer = upload(&mut gpu, &rows(20_000, 12));
    let points = columns_of(&buffer);
    let cells = Job::cell(0.25);
    let mut grid = None;
    let calls = driver_calls(|| {
        grid = Some(gpu.run(&cells.clone().stat("max, mean").unwrap(), &points).unwrap());
        grid.as_ref().unwrap().to_device(Dtype::F32).unwrap();
        gpu.map_to_device(&Map::expression("x + y").unwrap(), &points, Dtype::F32).unwrap();
        gpu.thin_to_device(&cells, &"first".parse().unwrap(), &points).unwrap();
    });
    // The cells' edges go up, and counters come down.
    assert!(calls.bytes_up < 8000 && calls.bytes_down < 1000, "{calls:?}");
    let read = || driver_calls(|| drop(grid.as_ref().unwrap().band("max"))).bytes_down;
    assert!(read() > 160 * 160 * 8 && read() == 0);
}

#[test]
fn results_are_listed_until_they_are_dropped_and_keep_to_half_of_a_limit() {
    let Some(mut owner) = gpu() else { return };
    let rows = rows(POINTS, 13);
    let buffer = upload(&mut owner, &rows);
    let on_device = |session: &Session, prefix: &str| {
        let held = session.held().into_iter();
        held.filter(|row| row.place == Place::Device && row.name.starts_with(prefix)).map(|row| row.bytes).sum::<u64>()
    };
    const PLANES: u64 = 160 * 160 * 4;
    let job = job(0.25, "max").bounds(SQUARE);
    let mut limited = Session::cuda(0).unwrap().memory(7 * PLANES);
    let grids = [(); 5].map(|()| limited.run(&job, &columns_of(&buffer)).unwrap());
    assert_eq!(grids.each_ref().map(Grid::is_resident), [true, true, true, false, false]);
    assert_says(grids[4].report().notes.join("\n"), &["too little memory"]);

    let array = grids[0].to_device(Dtype::F64).unwrap();
    limited.release();
    assert_eq!(
        [on_device(&limited, "a result's planes"), on_device(&limited, "a result's array")],
        [3, 2].map(|n| n * PLANES)
    );
    drop(grids);
    assert_eq!(on_device(&limited, ""), 2 * PLANES);
    assert!(bits_of(&array) == bits(&on_cpu(&job, &rows)));
    drop(array);
    assert_eq!(limited.held(), []);
}
