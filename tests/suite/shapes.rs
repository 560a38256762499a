//! `skew`, `kurtosis` and `entropy`. python/tests/test_shape_statistics.py compares them with SciPy's.

use gridfold::{Columns, Grid, Job, Synthetic};

use crate::support::{Folder, assert_says, bits, sessions, totals};

fn in_one_cell(values: &[f64]) -> Columns<'_> {
    Columns::xyz(vec![0u8; values.len()], vec![0u8; values.len()], values).unwrap()
}

#[test]
fn small_cells_have_the_values_of_the_definitions() {
    let nan = f64::NAN;
    let entropy = 3f64.ln() - 2f64.ln() * 2.0 / 3.0;
    let cases: [(&[f64], [f64; 3]); 6] = [
        (&[1.0, nan, 1.0, 4.0], [0.5f64.sqrt(), -1.5, entropy]),
        (&[0.0, -3.0, -0.0], [-(0.5f64.sqrt()), -1.5, entropy]),
        (&[0.1, 0.7], [0.0, -2.0, 2f64.ln()]),
        (&[1e9 + 0.1; 5], [nan, nan, 0.0]),
        (&[1.0, f64::INFINITY], [nan, nan, 2f64.ln()]),
        (&[nan], [nan; 3]),
    ];
    let job = Job::cell(1.0).stat("skew, kurtosis, entropy").unwrap();
    for mut session in sessions() {
        for (values, expected) in cases {
            let found = totals(&session.run(&job, &in_one_cell(values)).unwrap());
            let is_close = |(a, b): (&f64, f64)| (a - b).abs() < 1e-14 || a.is_nan() && b.is_nan();
            assert!(found.iter().zip(expected).all(is_close), "{values:?} gave {found:?}");
        }
    }
}

#[test]
fn an_offset_of_a_billion_changes_nothing_in_any_order_or_merge() {
    let mut random = fastrand::Rng::with_seed(1);
    // These are multiples of 2^-20, so the offset is added exactly. The first value is an outlier.
    let mut near_zero = Vec::from_iter((0..5000).map(|_| f64::from(random.u32(..64).pow(2)) / f64::from(1 << 20)));
    near_zero[0] = 0.125;
    let far = Vec::from_iter(near_zero.iter().map(|value| value + 1e9));
    let mean = near_zero.iter().sum::<f64>() / 5000.0;
    let moment = |power| near_zero.iter().map(|value| (value - mean).powi(power)).sum::<f64>() / 5000.0;
    let expected = [moment(3) / moment(2).powf(1.5), moment(4) / moment(2).powi(2) - 3.0];

    let job = Job::cell(1.0).stat("skew, kurtosis").unwrap();
    for mut session in sessions() {
        let whole = session.run(&job, &in_one_cell(&far)).unwrap();
        let parts = far.chunks(777).rev().map(|part| session.run(&job, &in_one_cell(part)).unwrap());
        let merged = Grid::merge(parts.map(|part| Grid::from_bytes(&part.to_bytes().unwrap()).unwrap())).unwrap();
        assert_eq!(bits(&merged), bits(&whole));
        for (found, expected) in totals(&whole).into_iter().zip(expected) {
            assert!((found / expected - 1.0).abs() < 1e-11, "{found} is not {expected}");
        }
    }
}

#[test]
fn devices_limits_and_finishing_on_the_gpu_agree() {
    let job = Job::cell(6.0).stat("skew, kurtosis, skew(intensity where z > 20), entropy(classification)").unwrap();
    let runs = sessions().chain(sessions().map(|session| session.memory(3 << 20)));
    let grids = Vec::from_iter(runs.map(|mut session| bits(&session.run(&job, &Synthetic::new(40_000)).unwrap())));
    assert!(grids[0].iter().filter(|&&bits| f64::from_bits(bits).is_finite()).count() > 1000);
    assert!(grids.iter().all(|grid| *grid == grids[0]));

    let folder = Folder::new();
    for device in crate::support::devices() {
        let job = "gridfold grid synthetic:20k --cell 50 --stat skew,kurtosis --dtype f64";
        folder.run(&format!("{job} --device {device} -o {device}.tif"));
        assert!(folder.read(&format!("{device}.tif")) == folder.read("cpu.tif"));
    }
}

#[test]
fn the_names_give_way_to_a_users_own_and_entropy_has_no_state() {
    let folder = Folder::new();
    folder.write("in.csv", "x,y,z,skew\n0,0,3,5\n0,0,4,6\n");
    folder.run("gridfold grid in.csv --cell 1 --stat 'entropy=max(skew), twice=2 * entropy' -o own.gridfold");
    assert_eq!(folder.run("gridfold merge own.gridfold -o -"), "x,y,entropy,twice\n0.5,0.5,6,12\n");
    assert_says(folder.expect(2, "gridfold grid in.csv --cell 1 --stat skew -o -").1, &["mean(skew)"]);
    assert_says(folder.expect(2, "gridfold grid in.csv --cell 1 --stat entropy -o a.gridfold").1, &["no state"]);
}
