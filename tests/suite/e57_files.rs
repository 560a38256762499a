//! E57.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, FRAC_PI_6};

use e57::RecordName::*;
use e57::RecordValue::{Double, Integer};
use e57::{Quaternion, RecordDataType as Stored, Transform, Translation};
use gridfold::{Files, Job, Session};

use crate::support::samples::{cloud, e57, every_format};
use crate::support::{Folder, assert_says, summarise};

#[test]
fn scans_are_posed_and_keep_their_own_fields() {
    let quarter_turn = Transform {
        rotation: Quaternion { w: FRAC_1_SQRT_2, x: 0.0, y: 0.0, z: FRAC_1_SQRT_2 },
        translation: Translation { x: 100.0, y: 200.0, z: 300.0 },
    };
    let (state, constant) = (Stored::Integer { min: 0, max: 2 }, Stored::Integer { min: 9, max: 9 });
    let with = |names: [_; 3], more: &[_]| [&names.map(|name| (name, Stored::F64))[..], more].concat();
    let point = |place: [f64; 3], more: &[i64]| {
        place.map(Double).into_iter().chain(more.iter().copied().map(Integer)).collect()
    };
    let cartesian =
        with([CartesianX, CartesianY, CartesianZ], &[(CartesianInvalidState, state.clone()), (Intensity, constant)]);
    let spherical = with([SphericalRange, SphericalAzimuth, SphericalElevation], &[(SphericalInvalidState, state)]);
    let file = e57(vec![
        (cartesian.clone(), Some(quarter_turn), vec![point([1.0, 2.0, 3.0], &[0, 9]), point([1.0; 3], &[1, 9])]),
        (cartesian, None, vec![]),
        (spherical, None, vec![point([0.0; 3], &[2]), point([2.0, FRAC_PI_2, FRAC_PI_6], &[0])]),
    ]);
    let folder = Folder::new();
    let path = folder.write("a.e57", file);
    for (scan, expected) in [(0, [98.0, 201.0, 303.0, 9.0]), (2, [0.0, 3f64.sqrt(), 1.0, 0.0])] {
        let statistics = ["x", "y", "z", "intensity"].map(|name| format!("sum({name} where scan == {scan})"));
        let found = summarise(&[&path], &statistics.join(",")).unwrap();
        assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-12), "{found:?}");
    }
    let points = Session::cpu().run(&Job::cell(10.0), &Files::open([path]).unwrap()).unwrap().report().points;
    assert_eq!((points.used, points.invalid), (2, 2));
}

#[test]
fn a_changed_byte_fails_its_checksum() {
    let (_, mut file) = every_format(&cloud(500)).into_iter().find(|(name, _)| *name == "a.e57").unwrap();
    file[2100] ^= 1;
    assert_says(summarise(&[&Folder::new().write("a.e57", file)], "max").unwrap_err(), &["byte 2,048", "checksum"]);
}
