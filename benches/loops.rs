//! The hot CPU loops, each on one thread and on data that stays in the cache, so that the figures are steady.

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use gridfold::{Columns, Files, Job, Keep, Outputs, Points, Session, Synthetic};

const POINTS: usize = 1 << 18;

fn job(statistics: &str) -> Job {
    Job::cell(8.0).bounds([0.0, 0.0, 1000.0, 1000.0]).stat(statistics).unwrap()
}

fn measure(criterion: &mut Criterion, group: &str, cases: &[(&str, &dyn Points, Job)]) {
    let mut group = criterion.benchmark_group(group);
    let mut session = Session::cpu().threads(1);
    group.throughput(Throughput::Elements(POINTS as u64));
    for (name, points, job) in cases {
        group.bench_function(*name, |timer| timer.iter(|| session.run(job, *points).unwrap()));
    }
}

fn folding(criterion: &mut Criterion) {
    let mut random = fastrand::Rng::with_seed(1);
    let [x, y, z] = [(); 3].map(|()| (0..POINTS).map(|_| random.f32() * 1000.0).collect::<Vec<_>>());
    let along: Vec<_> = (0..POINTS).map(|at| (at % 4096) as f32 / 4.096).collect();
    let across: Vec<_> = (0..POINTS).map(|at| (at / 4096) as f32 * 15.0).collect();
    let scattered = Columns::xyz(&x, &y, &z).unwrap();
    let scanned = Columns::xyz(&along, &across, &z).unwrap();
    let cases: [(_, &dyn Points, _); 6] = [
        ("max", &scattered, job("max")),
        ("max in scan order", &scanned, job("max")),
        ("mean and std", &scattered, job("mean, std")),
        ("a condition", &scattered, job("count(where z > 2 and x + y < 1500)")),
        ("a pick", &scattered, job("max_by(index, z)")),
        ("median", &scattered, job("median")),
    ];
    measure(criterion, "fold", &cases);
}

fn reading(criterion: &mut Criterion) {
    let folder = tempfile::tempdir().unwrap();
    let points = Synthetic::new(POINTS as u64);
    let kinds = ["las", "laz", "ply", "csv", "parquet"];
    let paths = kinds.map(|kind| folder.path().join("points").with_extension(kind));
    // Cells this small hold a point each.
    let all = Session::cpu().thin(&Job::cell(0.01), &Keep::default(), &points).unwrap();
    Outputs::new(&paths).and_then(|outputs| outputs.write_points(&all, &points)).unwrap();
    let files = paths.map(|path| Files::open([path]).unwrap());
    let cases: Vec<_> = kinds.iter().zip(&files).map(|(&kind, file)| (kind, file as &dyn Points, job("max"))).collect();
    measure(criterion, "read", &cases);
}

criterion_group!(loops, folding, reading);
criterion_main!(loops);
