//! Delimited text.

use std::io::Write;

use gridfold::{Files, Job, ReadOptions, Session};

use crate::support::{Folder, assert_says, sessions, summarise, totals};

const SUMS: &str = "count, sum(x), sum(y), sum(z)";

fn sums(content: impl AsRef<[u8]>) -> gridfold::Result<Vec<f64>> {
    let folder = Folder::new();
    summarise(&[&folder.write("points.txt", content)], SUMS)
}

#[test]
fn the_usual_ways_to_save_a_table_all_read_alike() {
    let clean = "x,y,z\n1000.5,20.25,3\n2000.5,-4,0.125\n";
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(clean.as_bytes()).unwrap();
    let binary = [
        zipped.finish().unwrap(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        b"x,y,z,H\xf6he \xb0\n1000.5,20.25,3,caf\xe9\n2000.5,-4,0.125,\xe9t\xe9\n".to_vec(),
    ];
    let texts = [
        clean,
        &clean.replace('\n', "\r\n"),
        &clean.replace('\n', "\r"),
        &clean.replace(',', " | "),
        &clean.replace('\n', ",\n"),
        "\u{feff}Site 7, north\n\nZ (m),Northing [m],Easting\n3,20.25,1000.5\n,,\n0.125,-4,2000.5",
        "sep=;\nX;Y;Z\n1.000,5;20,25;3\n2.000,5;-4;0,125\n",
        "x,y,z\n\"1000,5\",\"20,25\",3\n\"2000,5\",-4,\"0,125\"\n",
        "x\ty\tz\n1,000.5\t20.25\t3\n2,000.5\t-4\t0.125\n",
        "name,x,y,z\n\"oak, \"\"old\"\"\nand tall\",1000.5,20.25,3\n5\" pipe,2000.5,-4,0.125\n",
        ",x,y,z\n0,1000.5,20.25,3\n1,2000.5,-4,0.125\n",
        "\"x\" \"y\" \"z\"\n\"1\" 1000.5 20.25 3\n\"2\" 2000.5 -4 0.125\n",
        "x,y,z\nm,m,m\n1000.5,20.25,3\n# moved\nx,y,z\n2000.5,-4,0.125\n\x1a",
        "# X (m)  Y (m)  Z (m)\n  1.0005e3   +20.25\t3 \n2000.5 -4 .125",
        "1\n1000.5 20.25 3 -7 1 2 3\n1\n2000.5 -4 0.125 -9 1 2 3\n",
        "1000.5\t\t20.25\t\t3\n2000.5\t\t-4\t\t0.125\n",
        "1000,5 20,25 3\n2000,5 -4 0,125\n",
        "x;y;z\n1\u{a0}000,5;20,25;3\n2 000,5;-4;0,125\n",
        "x;y;z\n1'000.5;20.25;3\n2'000.5;-4;0.125\n",
        "```csv\nx,y,z,note\n1000.5,20.25,3,a\0b\n2000.5,-4,0.125,c\n```\n",
        "x y z note\n1000.5 20.25 3 big tree\n2000.5 -4 0.125 shrub\n",
    ];
    for content in texts.map(|text| text.as_bytes().to_vec()).into_iter().chain(binary) {
        let shown = String::from_utf8_lossy(&content).into_owned();
        assert_eq!(
            sums(content).unwrap_or_else(|error| panic!("{shown}\n{error}")),
            [2.0, 3001.0, 16.25, 3.125],
            "{shown}"
        );
    }
}

#[test]
fn gaps_are_nan_and_a_header_alone_is_empty() {
    assert_eq!(sums("x,y,z\n1,2,\n1,2,NA\n1,2,nan\n1,2,5\n").unwrap(), [4.0, 4.0, 8.0, 5.0]);
    assert_eq!(sums("x,y,z\n").unwrap(), [0.0; 4]);
}

#[test]
fn damage_is_refused_with_its_line() {
    let cases = [
        ("x,y,z\n1,oops,3\n1,2,3\n1,2,3\n", "line 2 has `oops` in column `y`"),
        ("x,y,z\r\n1,2,3\r\n\r\n1,2,3\r\n1,2", "line 5 has 2 fields"),
        ("x,y,z\n1,2,3\n1,2,3\n1,2,3,4\n", "line 4 has 4 fields"),
        ("x,y,z\n1,2,3\n1,2,3\n1,\"2,3\n", "line 4 has a quote"),
        ("x,y,z\n0,5,0,5,1,5\n", "header has 3 names"),
        ("x\ty\tz\n1,234\t5,678\t9\n", "--decimal"),
        ("Dear all,\nthe survey is attached.\n", "no known format"),
        ("\x00\x01\x02 1 2 3", "no known format"),
    ];
    cases.into_iter().for_each(|(content, phrase)| assert_says(sums(content).unwrap_err(), &["points.txt", phrase]));
}

#[test]
fn options_settle_what_the_file_does_not() {
    let folder = Folder::new();
    let path = folder.write("a.txt", "P1\t1,234\t5,678\t9\n");
    for (comma, x) in [(true, 5.678), (false, 5678.0)] {
        let files =
            Files::open_with([&path], &ReadOptions::new().columns(["id", "y", "x", "z"]).decimal_comma(comma)).unwrap();
        assert_eq!(totals(&Session::cpu().run(&Job::cell(1e6).stat("max(x)").unwrap(), &files).unwrap()), [x]);
    }
}

#[test]
fn many_blocks_keep_their_indexes_and_line_numbers() {
    let folder = Folder::new();
    let rows: String = (0..90_000).map(|row| format!("{row},0.5,\"a label\non two lines\"\n")).collect();
    let good = Files::open([folder.write("good.csv", format!("x,y,label\n{rows}"))]).unwrap();
    let bad = Files::open([folder.write("bad.csv", format!("x,y,label\n{rows}?,1,c\n{rows}"))]).unwrap();
    let job = Job::cell(1e6).bounds([0.0, 0.0, 1e6, 1e6]).stat("count, count(where x != index)").unwrap();
    for session in sessions() {
        let mut session = session.threads(4);
        assert_eq!(totals(&session.run(&job, &good).unwrap()), [90_000.0, 0.0]);
        assert_says(session.run(&job, &bad).unwrap_err(), &["line 180002 "]);
    }
}
