//! What a GPU finishes itself has the bits of what the host finishes. It does so only for a million cells or more.

use gridfold::{Columns, Dtype, Job, Kernel, Outputs, Points, Session, Synthetic, Written};

use crate::support::{Folder, assert_says, devices, has_gpu, sessions};

/// A grid with far fewer points than cells would be stored sparsely. So invalid points make up a column's length.
fn padded<T: Clone>(values: impl IntoIterator<Item = T>, length: usize, invalid: T) -> Vec<T> {
    let mut values = Vec::from_iter(values);
    values.resize(length, invalid);
    values
}

/// 20,000 valid points over 1,100 by 1,100 in clumps, with a column of each kind that is summed in its own way.
fn clumps(length: usize) -> Columns<'static> {
    let mut random = fastrand::Rng::with_seed(14);
    let centres = Vec::from_iter((0..3000).map(|_| [random.f64() * 1098.0, random.f64() * 1098.0]));
    let valid = || 0..20_000;
    let [x, y] =
        [0, 1].map(|axis| padded(valid().map(|at| centres[at % 3000][axis] + 2.0 * random.f64()), length, f64::NAN));
    let z = padded(valid().map(|at| if at % 97 == 0 { f32::NAN } else { random.f32() * 100.0 - 30.0 }), length, 0.0);
    let class = padded(valid().map(|_| random.u8(0..5)), length, 0);
    let huge = padded(valid().map(|_| random.u64(..) >> random.u32(0..20)), length, 0);
    let signed = padded(valid().map(|_| random.i64(..) >> random.u32(0..40)), length, 0);
    let columns = Columns::xyz(x, y, z).unwrap().with("class", class).unwrap();
    columns.with("huge", huge).unwrap().with("signed", signed).unwrap()
}

fn outputs(folder: &Folder, name: &str, dtype: Option<Dtype>) -> Outputs {
    dtype.into_iter().fold(Outputs::new([folder.path(name)]).unwrap(), Outputs::dtype)
}

/// Writes the job's raster on each device, whole and under `limit`, and compares it with that of a grid.
#[track_caller]
fn assert_same_raster(job: &Job, points: &dyn Points, dtype: Option<Dtype>, limit: Option<u64>) -> Vec<Written> {
    let folder = Folder::new();
    outputs(&folder, "grid.tif", dtype).write(&Session::cpu().run(job, points).unwrap()).unwrap();
    let mut all = Vec::new();
    for device in devices() {
        for limit in [None].into_iter().chain(limit.map(Some)) {
            let mut session = limit.into_iter().fold(device.parse().unwrap(), Session::memory);
            let outputs = outputs(&folder, "tiles.tif", dtype);
            let plan = session.plan_writing(job, points, &outputs).unwrap();
            let written = session.run_and_write(job, points, &outputs).unwrap();
            assert!(folder.read("tiles.tif") == folder.read("grid.tif"), "{plan}");
            assert_eq!(plan.storage.contains("which are then written"), limit.is_some(), "{plan}");
            let is_on_device = plan.buffers.iter().any(|row| row.name == "room to finish the cells");
            let is_said_to_be_on_host = written.report.notes.concat().contains("finished on the CPU");
            assert!(is_on_device == (device == "cuda" && !is_said_to_be_on_host), "{plan}");
            all.push(written);
        }
    }
    all
}

#[test]
fn every_kind_of_plane_is_finished_to_the_bit() {
    let statistics = "density, range(z), mean(z), std(z), mean(class), var(class), sum(signed), mean(signed), \
        var(signed), mean(huge), var(huge), max(huge), idw, last(class), max_by(index, z), p30(z), count(z) / count % 2";
    let job = Job::cell(1.0).stat(statistics).unwrap();
    let written = assert_same_raster(&job, &clumps(600_000), Some(Dtype::F64), None);
    assert!(written.iter().all(|written| written.report.notes.is_empty()));
}

#[test]
fn a_users_planes_are_finished_to_the_bit() {
    let source = "#pragma gridfold columns(z, huge)
        #pragma gridfold plane(low, i32, min)
        #pragma gridfold plane(flags, u64, or)
        #pragma gridfold plane(total, f32, add)
        __device__ void fold(const Point& p, Cell cell, const Params&) {
            cell.low.min(i32(p.huge % 1000));
            cell.flags.or_(1ull << (p.huge & 63));
            cell.total.add(p.z == p.z ? p.z : 0);
        }";
    let job = Job::cell(1.0).kernel(Kernel::new("planes.cu", source).unwrap());
    assert_same_raster(&job, &clumps(20_000), None, None);
}

#[test]
fn strips_fill_their_holes_with_no_seam_and_in_any_type() {
    let points = clumps(3_500_000);
    let job = Job::cells([0.5, 0.7]).fill(3).stat("max(z), count").unwrap();
    assert_same_raster(&job, &points, None, Some(22 << 20));
    let job = job.bounds([100.0, 50.0, 700.0, 800.0]);
    assert_same_raster(&job, &points, Some(Dtype::I16), None);

    for mut session in sessions() {
        let folder = Folder::new();
        let error = session.run_and_write(&job, &points, &outputs(&folder, "a.tif", Some(Dtype::U8))).unwrap_err();
        assert_says(error, &["cannot write", "a.tif", "u8 cannot hold"]);
        assert!(folder.names().is_empty());
    }
}

#[test]
fn a_value_that_needs_64_bits_starts_the_file_again() {
    // The one value that an `f32` would spoil is in the last strip.
    let columns = [[0.0, 1100.0, 5.0], [2500.0, 1000.0, 0.0], [1.5, 2.1, 0.123_456_789_012]];
    let [x, y, z] = columns.map(|values| padded(values, 2_500_000, f64::NAN));
    let points = Columns::xyz(x, y, z).unwrap();
    let job = Job::cell(1.0).bounds([0.0, 0.0, 1101.0, 2501.0]);
    let passes =
        Vec::from_iter(assert_same_raster(&job, &points, None, Some(16 << 20)).iter().map(|run| run.report.passes));
    assert_eq!(passes[..2], [1, 4]);
}

#[test]
fn voxels_are_layers_and_a_library_function_is_left_to_the_host() {
    let job = Job::cells([2.0, 2.0, 25.0]).stat("mean(class)").unwrap();
    assert_same_raster(&job, &clumps(20_000), None, None);
    let written = assert_same_raster(&job.stat("log(count)").unwrap(), &clumps(20_000), None, None);
    if has_gpu() {
        assert_says(written[1].report.notes.concat(), &["finished on the CPU", "round"]);
    }
}

#[test]
fn a_gpu_collects_the_occupied_cells_and_marks_the_kept_points() {
    let points = Synthetic::new(1_100_000);
    let dense = Job::cells([2.0, 2.0, 1.0]).bounds([0.0, 0.0, 100.0, 1000.0, 1000.0, 170.0]);
    let sparse = Job::cells([0.01, 0.01, 0.01]);
    for (job, storage) in [(dense, "every cell"), (sparse, "occupied")] {
        let job = job.filter("index % 13 == 0").unwrap();
        let kept = Session::cpu().thin(&job, &"first".parse().unwrap(), &points).unwrap();
        let counting = job.clone().stat("count").unwrap();
        let counts = Session::cpu().run(&counting, &points).unwrap().to_bytes().unwrap();
        if has_gpu() {
            let mut gpu = Session::cuda(0).unwrap();
            assert_says(gpu.plan(&counting, &points).unwrap(), &[storage, "room to finish the cells"]);
            assert!(gpu.run(&counting, &points).unwrap().to_bytes().unwrap() == counts);
            assert_says(
                gpu.plan_thin(&job, &"first".parse().unwrap(), &points).unwrap(),
                &["room to finish the cells"],
            );
            assert!(gpu.thin(&job, &"first".parse().unwrap(), &points).unwrap().indexes() == kept.indexes());
        }
    }
}
