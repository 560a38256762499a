//! Points from memory, and the library's own surface.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use gridfold::ndarray::{Array2, ShapeBuilder, array, s};
use gridfold::{Accumulator, Batches, Cancel, Columns, Dtype, ErrorKind, Job, Session, Synthetic, Values};

use crate::support::{assert_says, bits, sessions, totals};

fn one_cell(statistics: &str) -> Job {
    Job::cell(1.0).axes(["x"]).stat(statistics).unwrap()
}

#[test]
fn any_stride_or_order_gives_one_grid() {
    let rows = Array2::from_shape_fn((3000, 3), |(row, column)| (row * (7 + column) % 101) as f32 / 4.0);
    let by_columns = Array2::from_shape_fn((3000, 3).f(), |at| rows[at]);
    let backwards = rows.slice(s![..;-1, ..]);
    let job = Job::cell(5.0).stat("count, max, sum").unwrap();
    for mut session in sessions() {
        let grids = [rows.view(), by_columns.view(), backwards]
            .map(|view| bits(&session.run(&job, &Columns::rows(view).unwrap()).unwrap()));
        assert!(grids[0] == grids[1] && grids[0] == grids[2]);
        assert_eq!(
            f64::from_bits(grids[0][0]),
            rows.outer_iter().filter(|point| point[0] < 5.0 && point[1] < 5.0).count() as f64
        );
    }
}

#[test]
fn integer_sums_are_exact_past_64_bits() {
    let points = Columns::new().with("x", vec![0u8; 4]).unwrap();
    let points = points.with("u", vec![u64::MAX, u64::MAX - 2, u64::MAX, u64::MAX - 2]).unwrap();
    let points = points.with("i", vec![i64::MIN, i64::MIN, i64::MAX, i64::MAX - 1]).unwrap();
    for mut session in sessions() {
        assert_eq!(
            totals(&session.run(&one_cell("var(u), sum(u), sum(i)"), &points).unwrap()),
            [1.0, 2f64.powi(66), -3.0]
        );
    }
}

#[test]
fn floats_keep_their_spread_their_zeros_and_their_gaps() {
    let large: Vec<f64> = (0..3000).map(|at| 1e9 + f64::from(at % 3) / 4.0).collect();
    let odd: Vec<f32> = [0.0, -0.0, f32::NAN].repeat(1000);
    let points =
        Columns::new().with("x", vec![0i16; 3000]).unwrap().with("large", large).unwrap().with("odd", odd).unwrap();
    for mut session in sessions() {
        let job = one_cell("var(large) * 24, count(odd), 1 / min(odd), 1 / max(odd), sum(1 / abs(odd))");
        let found = totals(&session.run(&job, &points).unwrap());
        assert!((found[0] - 1.0).abs() < 1e-9, "{found:?}");
        assert_eq!(found[1..], [2000.0, f64::NEG_INFINITY, f64::INFINITY, f64::INFINITY]);
    }
}

#[test]
fn functions_agree_between_devices() {
    let names = "abs floor ceil trunc round sqrt cbrt exp log log2 log10 sin cos tan asin acos atan sinh cosh tanh radians degrees isnan";
    let calls = names.split(' ').map(|name| format!("max({name}(v))"));
    let pairs =
        ["pow(v, 3)", "hypot(v, 2)", "atan2(v, 2)", "fmin(v, 0)", "fmax(v, 0)", "v % -2", "v in (0, 1) or not v < 2"];
    let job = one_cell(&calls.chain(pairs.map(|call| format!("max({call})"))).collect::<Vec<_>>().join(","));
    let values = vec![-2.5, -0.5, 0.0, 0.75, 1.0, 3.5, f64::INFINITY, f64::NAN];
    let points = Columns::new().with("x", Vec::from_iter(0..8u32)).unwrap().with("v", values).unwrap();
    let grids: Vec<_> = sessions().map(|mut session| totals(&session.run(&job, &points).unwrap())).collect();
    assert_eq!(grids[0][..3], [2.5, 0.5, 0.0]);
    for (a, b) in grids[0].iter().zip(grids.last().unwrap()) {
        assert!(a.to_bits() == b.to_bits() || (a - b).abs() <= 4.0 * f64::EPSILON * a.abs(), "{a} and {b}");
    }
}

#[test]
fn a_point_is_invalid_before_it_is_filtered_before_it_is_outside() {
    let points = Columns::xyz(
        vec![f64::NAN, 9.0, 9.0, 0.5, 0.5],
        vec![0.0, 0.0, 0.0, f64::INFINITY, 0.0],
        vec![0u8, 0, 1, 1, 1],
    )
    .unwrap();
    for mut session in sessions() {
        let counts = session
            .run(&Job::cell(1.0).bounds([0.0, 0.0, 1.0, 1.0]).filter("z").unwrap(), &points)
            .unwrap()
            .report()
            .points;
        assert_eq!([counts.read, counts.invalid, counts.filtered, counts.outside, counts.used], [5, 2, 1, 1, 1]);
    }
}

#[test]
fn a_shape_follows_numpy() {
    let points = Columns::xyz(vec![0.0, 1.0, 2.0], vec![7.0; 3], vec![1.0; 3]).unwrap();
    for mut session in sessions() {
        let grid = session.run(&Job::shape([2, 2]).stat("count").unwrap(), &points).unwrap();
        assert_eq!(grid.band("count").unwrap(), array![[0.0, 0.0], [1.0, 2.0]]);
        assert_eq!(grid.geometry().corner(), [0.0, 6.5]);
    }
}

#[test]
fn batches_stream_with_bounds_and_are_spooled_without() {
    let strips = || {
        (0..40u32).map(|strip| {
            Columns::xyz(vec![strip; strip as usize], vec![0u8; strip as usize], vec![1.5; strip as usize])
        })
    };
    for mut session in sessions() {
        for (job, passes) in [(Job::cell(20.0), 3), (Job::cell(20.0).bounds([0.0, 0.0, 40.0, 1.0]), 1)] {
            let grid = session.run(&job.stat("count").unwrap(), &Batches::try_new(strips()).unwrap()).unwrap();
            assert_eq!((totals(&grid), grid.report().passes), (vec![190.0, 590.0], passes));
        }
        let unlike = Batches::try_new(strips().chain([Columns::xyz(vec![1.0], vec![1.0], vec![1.0])])).unwrap();
        assert_says(session.run(&Job::cell(20.0), &unlike).unwrap_err(), &["batch 40", "x (f64)"]);
    }
}

#[test]
fn a_job_reports_progress_and_can_be_cancelled() {
    for mut session in sessions() {
        let (cancel, seen) = (Cancel::new(), Arc::new(AtomicU64::new(0)));
        let (raise, furthest) = (cancel.clone(), seen.clone());
        let job = Job::cell(100.0).cancel(&cancel).progress(move |progress| {
            if furthest.fetch_max(progress.points, Ordering::Relaxed) > 0 {
                raise.cancel();
            }
        });
        assert_eq!(session.run(&job, &Synthetic::new(1 << 50)).unwrap_err().kind(), ErrorKind::Cancelled);
        assert!(seen.load(Ordering::Relaxed) > 0);
        assert_eq!(session.run(&Job::cell(100.0), &Synthetic::new(999)).unwrap().report().points.used, 999);
    }
}

#[test]
fn memory_does_not_grow_with_the_points() {
    for mut session in sessions() {
        let plans =
            [1 << 30, 1 << 40].map(|points| session.plan(&Job::cell(1.0), &Synthetic::new(points)).unwrap().buffers);
        assert_eq!(plans[0], plans[1]);
    }
}

#[test]
fn mistakes_are_explained() {
    let points = Columns::xyz(vec![0.0, 1e5], vec![0.0, 1e5], vec![1.0, 2.0]).unwrap();
    let stat = |text| Job::cell(1e5).stat(text).unwrap();
    #[rustfmt::skip]
    let cases = [
        (stat("maximum(z)"), "no function named `maximum`"), (stat("max(zz)"), "did you mean `z`"), (stat("z"), "mean(z)"),
        (stat("max(x, y)"), "fmax(a, b)"), (stat("max(min(z))"), "is an aggregate"), (stat("a=max, a=min"), "already names"),
        (stat("max_by(z)"), "max_by(value, key)"), (stat("quantile(z, 95)"), "from 0 to 1"), (Job::cell(1e5).radius(0.0), "radius"),
        (Job::cell(f64::NAN), "positive number"), (Job::cell(1.0).bounds([0.0, 4.0, 0.0, 4.0]), "bounds are empty"),
        (Job::cell(1.0).bounds([0.0, 1.0]), "take 4, not 2"), (Job::shape([0, 1]), "at least one cell"),
        (Job::cell(1e-9).bounds([1e9, 1e9, 1e9 + 1e-6, 1e9 + 1e-6]), "cannot be told apart"),
    ];
    for (job, phrase) in cases {
        let error = Session::cpu().run(&job, &points).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Usage, "{error}");
        assert_says(error, &[phrase]);
    }
    assert_says(Columns::xyz(&[1.0], &[1.0, 2.0], &[1.0]).err().unwrap(), &["`y` has 2 values"]);
    for session in sessions() {
        let error = session.memory(1 << 20).run(&Job::cell(1e-6).bounds([0.0, 0.0, 1e5, 1e5]), &points).unwrap_err();
        assert_says(error, &["100,000,000,000 × 100,000,000,000 cells", "use a cell of"]);
    }
}

#[test]
fn batches_in_different_systems_are_refused() {
    let batch = |code: &str| Columns::xyz(&[0.5], &[0.5], &[1.0]).unwrap().crs(code.parse().unwrap());
    let (batches, job) = (|| ["EPSG:32631", "EPSG:32632"].map(batch), one_cell("count").bounds([0.0, 1.0]));
    let mut accumulator = Accumulator::new(Session::cpu(), &job).unwrap();
    let pushed = batches().iter().try_for_each(|batch| accumulator.push(batch));
    for error in [pushed.unwrap_err(), Session::cpu().run(&job, &Batches::new(batches())).unwrap_err()] {
        assert_says(error, &["batch 0 is in EPSG:32631", "batch 1 is in EPSG:32632"]);
    }
}

/// It lends every row, whichever are asked for.
struct Careless(Vec<f64>);

impl Values for Careless {
    fn dtype(&self) -> Dtype {
        Dtype::F64
    }

    fn count(&self) -> usize {
        self.0.len()
    }

    fn contiguous(&self, _: Range<usize>) -> Option<&[u8]> {
        Some(bytemuck::cast_slice(&self.0))
    }

    fn copy_to(&self, rows: Range<usize>, out: &mut [u8]) -> gridfold::Result<()> {
        out.copy_from_slice(bytemuck::cast_slice(&self.0[rows]));
        Ok(())
    }
}

#[test]
fn a_column_that_lends_the_wrong_rows_is_copied() {
    let add = |points: Columns<'static>, name| points.with_values(name, Careless(vec![0.5; 999])).unwrap();
    let points = ["x", "y", "z"].into_iter().fold(Columns::new(), add);
    assert_eq!(totals(&Session::cpu().segment(100).run(&one_cell("count"), &points).unwrap()), [999.0]);
}

#[test]
fn an_index_that_would_round_is_refused() {
    let job = one_cell("last").first_index(1 << 53);
    assert_says(Session::cpu().run(&job, &Synthetic::new(9)).unwrap_err(), &["below 2^53"]);
}

#[test]
fn a_percentile_may_have_decimals() {
    let z = Vec::from_iter((0..=1000).map(f64::from));
    let points = Columns::xyz(vec![0.5; 1001], vec![0.5; 1001], z).unwrap();
    let [typed, spelt] = ["p99.9, p0.5(z)", "quantile(z, 0.999), quantile(z, 0.005)"]
        .map(|stats| totals(&Session::cpu().run(&one_cell(stats), &points).unwrap()));
    assert_eq!((&typed, typed[1]), (&spelt, 5.0));
}
