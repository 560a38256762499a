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
        "# Point ID X Y Z\n1 1000.5 20.25 3\n2 2000.5 -4 0.125\n",
        "// GPS Time Point No Easting Northing Elevation\n7 1 1000.5 20.25 3\n8 2 2000.5 -4 0.125\n",
        "# Columns: id x y z\n1 1000.5 20.25 3\n2 2000.5 -4 0.125\n",
        "# Sample ID X coord Y coord Z coord\n1 1000.5 20.25 3\n2 2000.5 -4 0.125\n",
        "// Cloud export X Y Z I\n1000.5 20.25 3 7\n2000.5 -4 0.125 8\n",
        "# Scan data: x y z\n1000.5 20.25 3 7\n2000.5 -4 0.125 8\n",
        "# Exported as x y z by the scanner on the third day\n1000.5 20.25 3\n2000.5 -4 0.125\n",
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
        ("# Point ID X Y Z Signal strength\n1 10.5 20.5 3 7\n", "--columns"),
        ("# Tree tag X Y Z\n1 10.5 20.5 3\n", "--columns"),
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

#[test]
fn nan_and_infinity_are_read_as_windows_programs_print_them() {
    let folder = Folder::new();
    let words = ["1.#QNAN", "-1.#IND", "-1.#IND00", "1.#SNAN", "-nan(ind)", "1.#INF", "-1.#INF00", "5"];
    let path = folder.write("a.xyz", words.map(|z| format!("0.5 0.5 {z}\n")).concat());
    let found = summarise(&[&path], "count, count(z), min(z), max(z)").unwrap();
    assert_eq!(found, [8.0, 3.0, f64::NEG_INFINITY, f64::INFINITY]);
}

#[test]
fn a_row_of_totals_is_no_point() {
    let folder = Folder::new();
    let tables = [
        "id,x,y,z\n1,0.5,0.5,1\n2,1.5,0.5,2\nTotal,2,1,3\n",
        "id,x,y,z\n1,0.5,0.5,1\nSubtotal,0.5,0.5,1\n2,1.5,0.5,2\n,,,\nGrand Total,2,1,3\nAverage,1,0.5,1.5\n",
        "Name;x;y;z\r\nEiche;0,5;0,5;1\r\nBuche;1,5;0,5;2\r\nSumme;2;1;3\r\n\r\n",
        "x,y,z\n0.5,0.5,1\n1.5,0.5,2\nTotal:,,3\n",
        "id,x,y,z\n1,0.5,0.5,1\n2,1.5,0.5,2\nTOTAL:,2,1,3\nMin,0.5,0.5,0\nMax,1.5,0.5,9\nStd Dev,9,9,9\n",
        "site,x,y,z\nA,0.5,0.5,1\nA Total,9,9,9\nB,1.5,0.5,2\n\"B Total\",9,9,9\nGrand Total,2,1,3\nChecked,,,\n",
    ];
    for table in tables {
        folder.write("a.csv", table);
        let (out, said) = folder.expect(0, "gridfold grid a.csv --cell 1 --device cpu -o - --report r.json");
        assert_eq!(out, "x,y,max(z)\n0.5,0.5,1\n1.5,0.5,2\n", "{table}");
        assert_says(said, &["total row", "a.csv", "is labelled"]);
        assert_says(String::from_utf8(folder.read("r.json")).unwrap(), &["total_rows"]);
    }
    for named in ["name,x,y,z\nMax,0.5,0.5,1\nTotal Station 4,2.5,0.5,3\n", "id,code,x,y,z\n1,TOP,1,1,1\n2,SUM,2,2,2\n"]
    {
        assert_eq!(sums(named).unwrap()[0], 2.0, "{named}");
    }
}

#[test]
fn a_comment_that_may_be_prose_or_a_header_gets_a_note() {
    let folder = Folder::new();
    folder.write("a.txt", "# Point cloud x y z\n10.5 20.5 3 7\n");
    let (out, said) = folder.expect(0, "gridfold grid a.txt --cell 1 --device cpu -o -");
    assert_eq!(out, "x,y,max(z)\n10.5,20.5,3\n");
    assert_says(said, &["read from its first columns", "--columns"]);
}

#[test]
fn a_commented_header_with_an_id_and_unknown_names_asks_for_the_coordinates() {
    let (folder, job) = (Folder::new(), "gridfold grid a.txt --cell 1 --stat count --device cpu -o -");
    folder.write("a.txt", "# Punkt Nr Rechtswert Hochwert Hoehe\n1 10.5 20.5 3\n");
    assert_says(folder.expect(2, job).1, &["Punkt Nr, Rechtswert", "--columns 'x=NAME,y=NAME'"]);
    assert_eq!(folder.run(&format!("{job} --columns 'x=Rechtswert,y=Hochwert'")), "x,y,count\n10.5,20.5,1\n");
}

#[test]
fn a_first_row_with_no_values_is_no_header() {
    for missing in ["-1.#IND", "NA"] {
        let folder = Folder::new();
        folder.write("a.txt", format!("{missing} {missing} {missing}\n10.5 20.5 3\n"));
        assert_eq!(folder.run("gridfold grid a.txt --cell 1 --device cpu -o -"), "x,y,max(z)\n10.5,20.5,3\n");
    }
}

#[test]
fn pts_has_its_names_with_a_count_line_or_without() {
    let folder = Folder::new();
    for count_line in ["", "1\n"] {
        let path = folder.write("scan.pts", format!("{count_line}1 2 3 -700 10 20 30\n"));
        let found = summarise(&[&path], "max(intensity), max(red), max(blue), max(column4)").unwrap();
        assert_eq!(found, [-700.0, 10.0, 30.0, -700.0]);
    }
}

#[test]
fn names_keep_their_letters_in_any_usual_encoding() {
    use encoding_rs::{SHIFT_JIS, UTF_8, WINDOWS_1251, WINDOWS_1252};
    let folder = Folder::new();
    let cases = [
        (UTF_8, "Höhe"),
        (WINDOWS_1252, "Höhe"),
        (WINDOWS_1252, "intensité"),
        (WINDOWS_1252, "año"),
        (WINDOWS_1251, "Интенсивность отражения"),
        (SHIFT_JIS, "レーザーの反射強度"),
    ];
    for (encoding, name) in cases {
        let encoded = |text: String| encoding.encode(&text).0.into_owned();
        folder.write(&format!("{name}.csv"), encoded(format!("x,y,{name}\n1,2,3\n")));
        folder.write("list", encoded(format!("{name}.csv\r\n")));
        let out = folder.run(&format!("gridfold grid @list --cell 4 --stat 'v=max(\"{name}\")' --device cpu -o -"));
        assert_eq!(out, "x,y,v\n2,2,3\n", "{name}");
    }
}

#[test]
fn a_short_table_may_have_columns_of_text_with_gaps() {
    let folder = Folder::new();
    folder.write("a.csv", "id,x,y,z,code,note\n1,1,2,3,5,a\nCP4,4,5,6,,\n");
    assert_eq!(folder.run("gridfold points a.csv --keep-text -o -"), "id,x,y,z,code,note\n1,1,2,3,5,a\nCP4,4,5,6,,\n");
}

#[test]
fn a_comment_that_may_be_a_point_with_a_name_gets_a_note() {
    let folder = Folder::new();
    for (comment, is_noted) in [("#5,3,4,5", true), ("# moved, see page 4", false)] {
        folder.write("a.csv", format!("id,x,y,z\nA,1,2,3\n{comment}\nB,4,5,6\n"));
        let notes = Files::open([folder.path("a.csv")]).unwrap().notes().join("\n");
        assert_eq!(notes.contains(comment), is_noted);
    }
}
