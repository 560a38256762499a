//! LAS, LAZ and COPC.

use gridfold::{ErrorKind, Files, Job, ReadOptions, Session};
use las::Point;
use las::point::ScanDirection;

use crate::support::laszip::{Chunks, add_record, compress, number, pad, patch, points_start};
use crate::support::survey::{PLAIN, Survey};
use crate::support::{Folder, assert_says, sessions, summarise, totals};

type Getter = fn(&Point) -> Option<f64>;

#[rustfmt::skip]
const FIELDS: [(&str, Getter); 22] = [
    ("x", |p| Some(p.x)), ("y", |p| Some(p.y)), ("z", |p| Some(p.z)), ("intensity", |p| Some(p.intensity.into())),
    ("ReturnNumber", |p| Some(p.return_number.into())), ("number_of_returns", |p| Some(p.number_of_returns.into())),
    ("classification", |p| Some(u8::from(p.classification).into())), ("scan_angle", |p| Some(p.scan_angle.into())),
    ("user_data", |p| Some(p.user_data.into())), ("point_source_id", |p| Some(p.point_source_id.into())),
    ("synthetic", |p| Some(p.is_synthetic.into())), ("key_point", |p| Some(p.is_key_point.into())),
    ("withheld", |p| Some(p.is_withheld.into())), ("overlap", |p| Some(p.is_overlap.into())),
    ("scanner_channel", |p| Some(p.scanner_channel.into())), ("edge_of_flight_line", |p| Some(p.is_edge_of_flight_line.into())),
    ("scan_direction_flag", |p| Some((p.scan_direction == ScanDirection::LeftToRight).into())),
    ("gps_time", |p| p.gps_time), ("nir", |p| p.nir.map(f64::from)), ("red", |p| p.color.map(|c| c.red.into())),
    ("green", |p| p.color.map(|c| c.green.into())), ("blue", |p| p.color.map(|c| c.blue.into())),
];

/// One field to a job, so that each must find its own layer.
#[test]
fn every_field_of_every_format_is_read() {
    let folder = Folder::new();
    for (format, compressed) in (0..=10).flat_map(|format| [(format, false), (format, true)]) {
        // The writer puts the infrared and the waveform of format 10 in each other's place.
        let fields = FIELDS.iter().filter(|(name, _)| (format, *name) != (10, "nir"));
        let survey = Survey { format, compressed, ..PLAIN };
        let points = survey.scatter(300);
        let path = folder.write("points", survey.write(points.clone()));
        for (name, get) in fields {
            let found = summarise(&[&path], &format!("sum({name} * (index + 1))"));
            let expected: Option<f64> =
                points.iter().zip(1..).map(|(point, weight)| Some(get(point)? * f64::from(weight))).sum();
            let slack = if *name == "scan_angle" { 0.007 * 45_150.0 } else { 1e-6 };
            match expected {
                Some(expected) => assert!((found.unwrap()[0] - expected).abs() < slack, "{name} of format {format}"),
                None => assert_says(found.unwrap_err(), &["no column named"]),
            }
        }
    }
}

#[test]
fn chunks_are_read_in_order_with_or_without_their_table() {
    let folder = Folder::new();
    for format in [1, 6] {
        let survey = Survey { format, compressed: true, ..PLAIN };
        let mut bytes = survey.write(survey.scatter(120_001));
        let whole = folder.write("whole.laz", &bytes);
        let start = u32::from_le_bytes(bytes[96..100].try_into().unwrap()) as usize;
        bytes.truncate(u64::from_le_bytes(bytes[start..start + 8].try_into().unwrap()) as usize);
        bytes[start..start + 8].fill(0);
        for path in [whole, folder.write("no table.laz", &bytes)] {
            let job = Job::cell(1000.0).stat("count, count(where gps_time != 100000 + index / 4)").unwrap();
            for session in sessions() {
                assert_eq!(
                    totals(&session.threads(3).run(&job, &Files::open([&path]).unwrap()).unwrap()),
                    [120_001.0, 0.0]
                );
            }
        }
    }
}

#[test]
fn extra_bytes_are_scaled_split_and_may_be_missing() {
    let entry = |name: &str, kind: u8, options: u8| {
        let mut entry = [0; 192];
        (entry[2], entry[3], entry[40]) = (kind, options, 2);
        entry[4..4 + name.len()].copy_from_slice(name.as_bytes());
        entry[112..120].copy_from_slice(&0.1f64.to_le_bytes());
        entry
    };
    let described = [entry("Pulse width", 1, 8), entry("gap", 1, 1), entry("pair", 11, 0)].concat();
    for (format, compressed) in [(1, false), (1, true), (6, true)] {
        let survey =
            Survey { format, compressed, extra_bytes: 5, ..PLAIN }.with_record("LASF_Spec", 4, described.clone());
        let folder = Folder::new();
        let path = folder.write("a.las", survey.of(&[[0.0; 3]; 4]));
        let found = summarise(&[&path], "max(pulse_width), count(gap), sum(gap), sum(pair_1), sum(extra_4)").unwrap();
        assert_eq!(found, [0.3, 3.0, 4.0, 6.0, 6.0]);
    }
}

#[test]
fn a_wrong_box_changes_nothing() {
    let (folder, sound) = (Folder::new(), PLAIN.of(&[[0.5, 0.5, 1.0], [5.5, 2.5, 2.0]]));
    for (ends, passes) in [
        ([5.5, 0.5, 2.5, 0.5], 1),
        ([90.0, -70.0, 80.0, -60.0], 1),
        ([1.0, 0.0, 1.0, 0.0], 2),
        ([1e300, 0.0, f64::NAN, 0.0], 2),
        ([1e9, 0.0, 1e9, 0.0], 2),
    ] {
        let mut bytes = sound.clone();
        bytes[179..211].copy_from_slice(bytemuck::bytes_of::<[f64; 4]>(&ends));
        for mut session in sessions() {
            let grid = session.run(&Job::cell(1.0), &Files::open([folder.write("a.las", &bytes)]).unwrap()).unwrap();
            let band = grid.band("max(z)").unwrap();
            assert_eq!((band.dim(), band[[0, 0]], band[[2, 5]], grid.report().passes), ((3, 6), 1.0, 2.0, passes));
        }
    }
}

#[test]
fn heights_keep_every_digit_when_the_header_understates_them() {
    let (folder, mut bytes) = (Folder::new(), PLAIN.of(&[[0.0, 0.0, 200_000.01], [0.0, 0.0, -200_000.01]]));
    bytes[211..227].fill(0);
    let files = Files::open([folder.write("a.las", bytes)]).unwrap();
    for mut session in sessions() {
        for (statistic, height) in [("max", 200_000.01), ("min", -200_000.01)] {
            assert_eq!(totals(&session.run(&Job::cell(1.0).stat(statistic).unwrap(), &files).unwrap()), [height]);
        }
    }
}

#[test]
fn unlike_files_are_one_cloud() {
    let folder = Folder::new();
    let a = folder.write("a.las", Survey { format: 1, ..PLAIN }.of(&[[0.0, 0.0, 0.1]]));
    let b = folder.write("b.las", Survey { scale: 0.00025, offset: 100.0, ..PLAIN }.of(&[[0.0, 0.0, 0.2]]));
    let (empty, text) = (folder.write("empty.las", PLAIN.of(&[])), folder.write("c.csv", "X,Y,Z\n0,0,0.35\n"));
    assert_eq!(summarise(&[&a, &empty, &b], "sum(z), min(z)").unwrap(), [0.3, 0.1]);
    assert_eq!(summarise(&[&a, &text, &b], "count(where z in (0.1, 0.2, 0.35))").unwrap(), [3.0]);
    assert_eq!(summarise(&[&empty, &a], "max(gps_time)").unwrap(), [1e5]);
    assert_says(summarise(&[&a, &b], "max(gps_time)").unwrap_err(), &["b.las", "no column `gps_time`"]);
}

#[test]
fn differing_systems_are_refused_unless_one_is_given() {
    let folder = Folder::new();
    let paths = [2154, 32631].map(|code| folder.write(&format!("{code}.las"), PLAIN.in_system(code).of(&[[0.0; 3]])));
    assert_says(
        Files::open(&paths).err().unwrap(),
        &["2154.las is in EPSG:2154", "32631.las is in EPSG:32631", "--crs"],
    );
    let files = Files::open_with(&paths, &ReadOptions::new().crs("EPSG:2154".parse().unwrap())).unwrap();
    assert_eq!(Session::cpu().run(&Job::cell(1.0), &files).unwrap().crs().unwrap().epsg(), Some(2154));
}

#[test]
fn a_file_cut_anywhere_is_refused_by_name() {
    let folder = Folder::new();
    for (format, compressed) in [(1, false), (1, true), (6, true)] {
        let survey = Survey { format, compressed, ..PLAIN };
        let bytes = survey.write(survey.scatter(60));
        // The last bytes of a LAZ file are its table, which the points can do without.
        for length in (0..bytes.len() - if compressed { 20 } else { 0 }).step_by(7) {
            let error = summarise(&[&folder.write("cut.las", &bytes[..length])], "count").unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Input);
            assert_says(error, &["cut.las", "help: "]);
        }
    }
}

#[test]
fn a_file_that_shrinks_midway_is_an_error() {
    let (folder, bytes) = (Folder::new(), PLAIN.write(PLAIN.scatter(1000)));
    let files = Files::open([folder.write("a.las", &bytes)]).unwrap();
    folder.write("a.las", &bytes[..5000]);
    for mut session in sessions() {
        assert_says(session.run(&Job::cell(10.0), &files).unwrap_err(), &["a.las", "shrank"]);
    }
}

#[test]
fn every_coder_is_read_in_chunks_or_without() {
    let folder = Folder::new();
    let varied = Chunks::Sizes(&[1, 200, 99]);
    let chunked =
        [(1, 1), (3, 2), (8, 3), (8, 4)].into_iter().flat_map(|coder| [(coder, Chunks::Of(70)), (coder, varied)]);
    for ((format, version), chunks) in chunked.chain([((3, 1), Chunks::None), ((3, 2), Chunks::None)]) {
        let survey = Survey { format, ..PLAIN };
        let las = survey.write(survey.scatter(300));
        let sums = format!(
            "sum(x * index), sum(z), sum(gps_time), sum({})",
            if format > 1 { "red + 2 * green + 3 * blue" } else { "y" }
        );
        let read = |bytes| summarise(&[&folder.write("a", bytes)], &sums);
        assert_eq!(read(compress(&las, version, chunks)).unwrap(), read(las).unwrap(), "version {version}");
    }
}

#[test]
fn a_table_that_is_zeroed_or_found_from_the_end_serves() {
    let folder = Folder::new();
    for (format, version) in [(1, 2), (6, 3)] {
        let survey = Survey { format, ..PLAIN };
        let sound = compress(&survey.write(survey.scatter(300)), version, Chunks::Of(70));
        let (start, mut zeroed, mut streamed) = (points_start(&sound), sound.clone(), sound.clone());
        zeroed[number::<u64>(&sound, start) as usize..].fill(0);
        streamed.extend_from_within(start..start + 8);
        patch(&mut streamed, start, -1i64);
        for bytes in [zeroed, streamed] {
            let found = summarise(&[&folder.write("a.laz", bytes)], "count(where gps_time == 100000 + index / 4)");
            assert_eq!(found.unwrap(), [300.0]);
        }
    }
}

#[test]
fn many_records_padding_and_stale_copc_change_nothing() {
    let (folder, survey) = (Folder::new(), Survey { format: 6, ..PLAIN }.in_system(2154));
    let mut las = survey.write(survey.scatter(300));
    (0..500).for_each(|id| _ = add_record(&mut las, "vendor", id, &[id as u8; 33]));
    add_record(&mut las, "copc", 1, &[0x40; 160]);
    add_record(&mut las, "LASF_Projection", 2112, b"\0");
    let mut laz = compress(&las, 3, Chunks::Of(70));
    pad(&mut las, &[0xCC; 377]);
    pad(&mut laz, &[0xDD, 0xCC]);
    for (bytes, format) in [(las, "LAS 1.4"), (laz, "LAZ 1.4")] {
        let path = folder.write("a", bytes);
        assert_eq!(summarise(&[&path], "count(where gps_time == 100000 + index / 4)").unwrap(), [300.0]);
        let files = Files::open([path]).unwrap();
        assert_eq!((files.crs().unwrap().epsg(), &files.inputs()[0].format[..7]), (Some(2154), format));
    }
}

#[test]
fn of_two_systems_the_point_format_chooses() {
    let wkt = r#"GEOGCS["WGS 84",DATUM["WGS_1984",SPHEROID["WGS 84",6378137,298.257223563]],AUTHORITY["EPSG","4326"]]"#;
    for (format, code) in [(1, 2154), (6, 4326)] {
        let (folder, mut las) = (Folder::new(), Survey { format, ..PLAIN }.in_system(2154).of(&[[0.0; 3]]));
        add_record(&mut las, "LASF_Projection", 2112, wkt.as_bytes());
        assert_eq!(Files::open([folder.write("a.las", las)]).unwrap().crs().unwrap().epsg(), Some(code));
    }
}

#[test]
fn extra_bytes_may_be_described_in_several_records() {
    let entry = |name: u8, kind: u8| [&[0, 0, kind, 0, name][..], &[0; 187]].concat();
    let (wide, narrow) = (entry(b'a', 3), entry(b'b', 1));
    for second in [narrow.clone(), [wide.clone(), narrow].concat()] {
        let mut las = Survey { extra_bytes: 3, ..PLAIN }.of(&[[0.0; 3]]);
        las.splice(las.len() - 3.., [1, 2, 3]);
        add_record(&mut las, "LASF_Spec", 4, &wide);
        add_record(&mut las, "LASF_Spec", 4, &second);
        assert_eq!(summarise(&[&Folder::new().write("a.las", las)], "max(a), max(b)").unwrap(), [513.0, 3.0]);
    }
}

#[test]
fn a_long_run_of_one_byte_in_a_chunk_is_an_error() {
    let (folder, survey) = (Folder::new(), Survey { format: 1, compressed: true, ..PLAIN });
    let mut bytes = survey.write(survey.scatter(60_000));
    let length = bytes.len();
    bytes[length / 10..length / 2].fill(0xFF);
    assert_says(summarise(&[&folder.write("bad.laz", bytes)], "count").unwrap_err(), &["bad.laz", "chunk 0"]);
}

#[test]
fn a_header_that_counts_too_few_points_gets_a_note() {
    let folder = Folder::new();
    for compressed in [false, true] {
        let survey = Survey { format: 6, compressed, ..PLAIN };
        let (mut short, mut rival) = (survey.write(survey.scatter(50_100)), survey.write(survey.scatter(100)));
        patch(&mut short, 247, 50_000u64);
        patch(&mut rival, 107, 60u32);
        for (bytes, phrase) in [(short, "more bytes than its header"), (rival, "both 100 and 60 points")] {
            assert_says(Files::open([folder.write("a.laz", bytes)]).unwrap().notes().join("\n"), &[phrase]);
        }
    }
}
