//! Users' fold kernels and maps.

use gridfold::{Columns, ErrorKind, Job, Kernel, Map, Place, Session, Synthetic};

use crate::support::{Folder, assert_says, bits, devices, sessions, totals};

fn kernel(body: &str) -> Kernel {
    let source = format!("#pragma gridfold columns(z)\n#pragma gridfold plane(n, u32, add)\n{body}");
    Kernel::new("my \"own\".cu", &source).unwrap()
}

#[test]
fn every_kind_of_plane_folds_and_shows_its_empty_value() {
    let points =
        Columns::xyz(&[0.5; 3], &[0.5; 3], &[-3.0, 5.0, -7.0]).unwrap().with("intensity", &[1u16, 2, 2]).unwrap();
    let every =
        Kernel::new("every.cu", include_str!("every_plane.cu")).unwrap().table("gain", [0.0, 0.5, 0.25]).unwrap();
    let (nan, flags) = (f64::NAN, 6.0 * 2f64.powi(40));
    #[rustfmt::skip]
    let expected = [
        3.0, 0.0, 305.0, 0.0, -2.0, 0.0, -2e10, 0.0, 1.0, 0.0, 1.0, u32::MAX.into(), 6.0, i32::MIN.into(), -6.0, i64::MAX as f64,
        2.0, 0.0, -7.0, nan, 0.5, nan, flags, 0.0, 6.0, nan, nan, 2.0,
    ];
    for mut session in sessions().map(|session| session.segment(2)) {
        let job = Job::cell(1.0).bounds([0.0, 0.0, 2.0, 1.0]).stat("count").unwrap();
        session.run(&job.clone().kernel(every.clone()), &points).unwrap();
        let kernels =
            |session: &Session| Vec::from_iter(session.held().into_iter().filter(|row| row.name.starts_with("kernel")));
        let held = kernels(&session);
        let grid = session.run(&job.kernel(every.clone().param("shift", 1.0).unwrap()), &points).unwrap();
        assert_eq!(format!("{:?}", totals(&grid)), format!("{expected:?}"));
        assert_eq!(kernels(&session), held, "a new parameter needs no new kernel");
    }
}

#[test]
fn a_kernel_gives_what_the_built_in_does() {
    let source = "#pragma gridfold columns(z, intensity)
        #pragma gridfold plane(top, f32, max)
        #pragma gridfold plane(bright, f64, pick)
        __device__ void fold(const Point& p, Cell cell, const Params&) {
            cell.top.max(p.z);
            cell.bright.pick(p.intensity, p.z);
        }";
    let (points, own) = (Synthetic::new(60_000), Job::cell(40.0).kernel(Kernel::new("top.cu", source).unwrap()));
    let expected =
        bits(&Session::cpu().run(&Job::cell(40.0).stat("max, max_by(z, intensity)").unwrap(), &points).unwrap());
    for (device, narrow) in devices().into_iter().flat_map(|device| [(device, false), (device, true)]) {
        let mut session = device.parse::<Session>().unwrap().threads(3).segment(7001).narrow(narrow);
        assert!(bits(&session.run(&own, &points).unwrap()) == expected, "{session:?}");
    }
}

#[test]
fn reach_has_no_seam_between_tiles_or_passes() {
    let splat = kernel(
        "#pragma gridfold reach(2)
        __device__ void fold(const Point& p, Cell cell, const Params&) {
            for (int dy = -2; dy <= 2; ++dy) cell.offset(1, 0).offset(1, dy).n.add(dy + 3);
        }",
    );
    let (points, job) = (Synthetic::new(5000), |bounds: [f64; 4]| Job::cell(2.0).bounds(bounds).kernel(splat.clone()));
    let whole = Session::cpu().run(&job([0.0, 0.0, 1000.0, 1000.0]), &points).unwrap();
    for session in sessions() {
        let tile = session.memory(400 << 10).run(&job([100.0, 200.0, 900.0, 1000.0]), &points).unwrap();
        assert_eq!(tile.band("n").unwrap(), whole.band("n").unwrap().slice(gridfold::ndarray::s![100.., 50..450]));
        let inside = Session::cpu().run(&Job::cell(2.0).bounds([100.0, 200.0, 900.0, 1000.0]), &points).unwrap();
        assert!(tile.report().passes > 2 && tile.report().points == inside.report().points, "{:?}", tile.report());
    }
}

/// Each cell is written to twice by one point, and is left as if it were untouched.
#[test]
fn a_cell_whose_writes_cancel_still_has_a_row() {
    let folder = Folder::new();
    folder.write("in.csv", "x,y,z\n0.5,0.5,1\n");
    let source = "#pragma gridfold reach(1)\n#pragma gridfold plane(v, f64, add)
        __device__ void fold(const Point&, Cell cell, const Params&) {
            for (int write = 0; write < 4; ++write) cell.offset(write / 2).v.add(write % 2 ? -0.1 : 0.1);
        }";
    folder.write("k.cu", source);
    for device in devices() {
        let line = format!("gridfold grid in.csv --cell 1 --bounds 0,0,3,1 --kernel k.cu --device {device} -o -");
        assert_eq!(folder.run(&line), "x,y,v\n0.5,0.5,0\n1.5,0.5,0\n");
    }
}

#[test]
fn mistakes_in_a_kernel_name_its_file_and_line() {
    let fold = |body| kernel(&format!("__device__ void fold(const Point& p, Cell cell, const Params&) {{\n{body}\n}}"));
    for mut session in sessions() {
        let mut error = |kernel| session.run(&Job::cell(100.0).kernel(kernel), &Synthetic::new(9)).unwrap_err();
        let text = error(fold("cell.n.max(1);")).to_string();
        assert!(text.contains("\"own\".cu:4:") || text.contains("\"own\".cu(4)"), "{text}");
        assert_says(error(fold("cell.offset(1, 0).n.add(1);")), &["reach(N)"]);
        assert_says(
            error(fold("#pragma gridfold reach(1)\ncell.offset(2, 0).n.add(1);")),
            &["further than its reach of 1"],
        );
        assert_says(error(fold("#pragma gridfold columns(intensty)")), &["did you mean `intensity`"]);
        assert_says(error(fold("#pragma gridfold table(gain)")), &["--table gain="]);
        assert_says(error(fold("cell.n.add(p.x);")), &["`x` and `y` too"]);
        assert_says(error(fold("cell.n += 1;")), &["cell.total.add(v)"]);
        assert_says(error(fold("cell.m.add(1);")), &["plane(NAME"]);
        assert_says(error(kernel("// fold")), &["no function named `fold`"]);
    }
    for (pragma, phrase) in [
        ("plain(n, u32, add)", "did you mean `plane`"),
        ("plane(n, f32, or)", "integer"),
        ("param(a b, 1)", "name in C++"),
        ("reach(-1)", "whole number"),
        ("columns(z, \\\n class)", "write class_"),
    ] {
        let error = Kernel::new("k.cu", &format!("\r\n#pragma gridfold {pragma}")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Kernel);
        assert_says(error, &["k.cu:2", phrase]);
    }
    for pragma in ["#pragma gridfld band(a, n)", "#pragma plane(n, u32, add)"] {
        assert_says(Kernel::new("k.cu", pragma).unwrap_err(), &["k.cu:1", "begin it with #pragma gridfold"]);
    }
    Kernel::new("k.cu", "#pragma unroll\n#pragma once\n#pragma GCC ivdep\n#pragma omp simd").unwrap();
}

#[test]
fn the_command_takes_kernels_parameters_and_tables() {
    let folder = Folder::new();
    folder.write("in.csv", "x,y,z\n0,0,2\n");
    folder.write("gain.txt", "\u{feff}# by height\r\n1,\r\n10,\r\n100\r\n");
    let source = "#pragma gridfold columns(z)\n#pragma gridfold param(add, 0)\n#pragma gridfold table(gain)\n#pragma gridfold plane(v, f64, add)
        #pragma gridfold band(twice, 2 * v + add)
        __device__ void fold(const Point& p, Cell cell, const Params& params) { cell.v.add(params.gain[p.z]); }";
    folder.write("k.cu", source);
    let line = |more: &str| {
        format!("GRIDFOLD_CACHE=cache gridfold grid in.csv --cell 1 --kernel k.cu --param add=1 -o - {more}")
    };
    for device in devices() {
        assert_eq!(
            folder.run(&line(&format!("--device {device} --table gain=gain.txt --stat v/count"))),
            "x,y,v/count,twice\n0.5,0.5,100,201\n"
        );
        assert_eq!(folder.run(&line(&format!("--device {device} --table gain=5,6"))), "x,y,twice\n0.5,0.5,\n");
    }
    assert_says(
        folder.expect(1, &format!("CXX=/nowhere {}", line("--device cpu --table gain=1"))).1,
        &["no C++ compiler", "CXX"],
    );
    assert_says(folder.expect(2, &line("--table gain=1 --report k.cu")).1, &["replace the input"]);
    assert!(!folder.run("GRIDFOLD_CACHE=cache gridfold cache").contains("\n0 kernels"));
    assert_says(folder.run("GRIDFOLD_CACHE=cache gridfold cache --clear"), &["\n0 kernels"]);
}

#[test]
fn maps_write_beside_or_in_place() {
    let values: Vec<f32> = (0..50_001).map(|at| at as f32 / 4.0).collect();
    let source = "#pragma gridfold columns(v)\n#pragma gridfold table(steps)
        __device__ u64 map(const Point& p, const Params& params) { return (1ull << 60) + p.index + u64(params.steps[p.v > 1]); }";
    let own = Map::kernel(Kernel::new("map.cu", source).unwrap().table("steps", [0.0, 10.0]).unwrap()).unwrap();
    for session in sessions() {
        let (mut session, points) = (session.threads(4).segment(4999), Columns::new().with("v", &values).unwrap());
        let (mut in_place, mut bytes, mut wide) = (values.clone(), vec![0u8; values.len()], vec![0u64; values.len()]);
        session.map_in_place(&Map::expression("v + 1").unwrap(), "v", &mut in_place).unwrap();
        assert!(in_place.iter().zip(&values).all(|(found, value)| *found == value + 1.0));
        session.map(&Map::expression("sqrt(v - 1) * 9").unwrap(), &points, &mut bytes).unwrap();
        assert!(
            bytes.iter().zip(&values).all(|(&found, &value)| found == ((f64::from(value) - 1.0).sqrt() * 9.0) as u8)
        );
        session.map(&own, &points, &mut wide).unwrap();
        assert!((0..).zip(wide).all(|(index, found)| found == (1 << 60) + index + if index > 4 { 10 } else { 0 }));
        assert_says(session.map(&own, &points, &mut [0u64; 3]).unwrap_err(), &["room for 3 results", "50,001 points"]);
        assert!(session.held().iter().any(|held| held.name == "kernel map.cu" && held.place != Place::Pinned));
    }
}
