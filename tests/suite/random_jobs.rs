//! Random jobs on the GPU, against the CPU. They share a few dozen kernels, since compiling is what takes the time.

use fastrand::Rng;
use gridfold::{Columns, Decoder, Files, Grid, Job, Kernel, Points, Session};

use crate::support::laszip::{Chunks, compress};
use crate::support::survey::{PLAIN, Survey};
use crate::support::{Folder, bits, has_gpu, on_real_gpu};

/// Each kind of job, and whether its answer is exact.
fn recipes(cell: f64) -> [(Job, bool); 8] {
    let flat = |statistics| Job::cell(cell).stat(statistics).unwrap();
    let kernel = |source| Job::cell(cell).kernel(Kernel::new("example.cu", source).unwrap());
    [
        (flat("count, min, max, std(intensity)"), true),
        (flat("sum(z * z), mean(x - y), var(sqrt(intensity))"), false),
        (flat("first, last(intensity), max_by(index, z), nearest").filter("intensity % 3 != 0").unwrap(), true),
        (flat("median, p90(intensity), mode(intensity % 4), distinct(z where z > 5)"), true),
        (flat("count, max, idw").radius(1.3 * cell), false),
        (Job::cells([cell, cell, 10.0]).stat("count, min(index)").unwrap(), true),
        (kernel(include_str!("../../examples/weighted.cu")), false),
        (kernel(include_str!("../../examples/splat.cu")), false),
    ]
}

/// Points in runs of any length, as arrays with some that are not finite, or as LAZ in chunks of any size.
fn cloud(random: &mut Rng, folder: &Folder, most: usize) -> Box<dyn Points> {
    let (count, stay) = (1 + (random.usize(..most) >> random.u32(..8)), [0, 200, 255][random.usize(..3)]);
    let mut place = [0.0; 3];
    let mut next = |_| {
        for axis in &mut place[if random.u8(..) < stay { 2 } else { 0 }..] {
            *axis = f64::from(random.i32(-5000..5000)) / 100.0;
        }
        place
    };
    let places: Vec<_> = (0..count).map(&mut next).collect();
    if random.bool() {
        let las = Survey { format: 6, ..PLAIN }.of(&places);
        let file = compress(&las, 3, Chunks::Of(random.u32(1..=count as u32).max(count as u32 / 50)));
        return Box::new(Files::open([folder.write("cloud.laz", file)]).unwrap());
    }
    let mut column = |axis: usize| {
        let value =
            |(at, place): (usize, &[f64; 3])| if at > 0 && random.u8(..) == 0 { f32::NAN } else { place[axis] as f32 };
        places.iter().enumerate().map(value).collect::<Vec<_>>()
    };
    let points = Columns::xyz(column(0), column(1), column(2)).unwrap();
    Box::new(points.with("intensity", (0..count).map(|_| random.u16(..)).collect::<Vec<_>>()).unwrap())
}

fn alike(found: &Grid, expected: &Grid, exact: bool) -> bool {
    let close = |(a, b): (u64, u64)| {
        let [x, y] = [a, b].map(f64::from_bits);
        a == b || !exact && (x - y).abs() <= 1e-9 * (1.0 + y.abs())
    };
    (found.report().points, &found.report().grid) == (expected.report().points, &expected.report().grid)
        && bits(found).into_iter().zip(bits(expected)).all(close)
}

#[test]
fn random_jobs_give_the_cpus_answer() {
    if !has_gpu() {
        return;
    }
    let (threads, each, most) = if on_real_gpu() { (8, 125, 60_000) } else { (1, 8, 1500) };
    let run = move |thread: usize| {
        let (folder, mut cpu) = (Folder::new(), Session::cpu().threads(2));
        for number in 0..each {
            let seed = thread * each + number;
            let mut random = Rng::with_seed(seed as u64);
            let cell = [0.3, 1.0, 2.5, 7.0, 200.0][random.usize(..5)];
            // A thread keeps to one recipe, so that no two compile the same kernel.
            let (job, exact) = recipes(cell)[if threads > 1 { thread } else { number }].clone();
            let axes = job.axis_names().unwrap().len();
            let job = if random.bool() { job.bounds([vec![-31.0; axes], vec![42.5; axes]].concat()) } else { job };
            let points = cloud(&mut random, &folder, most);
            let mut gpu = Session::cuda(0).unwrap().threads(random.usize(1..5)).buffers(random.usize(1..5));
            gpu = gpu.narrow(random.bool()).decode([Decoder::Cpu, Decoder::Gpu][random.usize(..2)]);
            gpu =
                gpu.segment([61, 1000, 4096, 50_000][random.usize(..4)]).memory([24 << 20, 1 << 30][random.usize(..2)]);
            let (found, expected) = (gpu.run(&job, &*points).unwrap(), cpu.run(&job, &*points).unwrap());
            assert!(alike(&found, &expected, exact), "seed {seed}: {job:?} on {gpu:?}");
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|thread| _ = scope.spawn(move || run(thread))));
}
