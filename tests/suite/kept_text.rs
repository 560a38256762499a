//! `--keep-text`.

use std::fmt::Write;

use gridfold::{Files, Job, Outputs, Session};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;

use crate::support::survey::PLAIN;
use crate::support::{Folder, assert_says, devices};

/// It is written as gridfold would write it, so it must come back with the same bytes.
const TREES: &str = "tag,x,y,species,z,note\n\
    007,0.5,0.5,Chêne,1,\"tall, \"\"old\"\"\"\n\
    12,1.5,0.5,NA,2,\"two\r\nlines\"\n\
    13,1.6,0.5,\"\",3,\n\
    14,2.5,0.5,,4,\" 松 \"\n";

fn parquet_rows(folder: &Folder, name: &str) -> Vec<Vec<Field>> {
    let file = SerializedFileReader::new(std::fs::File::open(folder.path(name)).unwrap()).unwrap();
    file.into_iter().map(|row| row.unwrap().into_columns().into_iter().map(|(_, value)| value).collect()).collect()
}

#[test]
fn text_is_carried_exactly_between_csv_and_parquet() {
    let folder = Folder::new();
    folder.write("a.csv", TREES);
    assert_eq!(folder.run("gridfold points a.csv --keep-text -o - -o a.parquet"), TREES);
    assert_eq!(folder.run("gridfold points a.parquet --keep-text -o -"), TREES);
    let species = Vec::from_iter(parquet_rows(&folder, "a.parquet").into_iter().map(|row| row[3].clone()));
    assert_eq!(species, [Field::Str("Chêne".into()), Field::Str("NA".into()), Field::Str(String::new()), Field::Null]);
    for input in ["a.csv", "a.parquet"] {
        for device in devices() {
            let line = format!("gridfold thin {input} --device {device} --cell 1 --keep highest --keep-text -o -");
            assert_eq!(folder.run(&line), TREES.replace("12,1.5,0.5,NA,2,\"two\r\nlines\"\n", ""));
        }
    }
    assert!(folder.run("gridfold points a.csv -o -").starts_with("tag,x,y,z\n7,"));
    assert!(folder.run("gridfold points a.parquet -o -").starts_with("x,y,z\n"));
}

#[test]
fn a_file_as_users_save_it_gives_the_same_text() {
    let folder = Folder::new();
    let kept = |content: &[u8]| {
        folder.write("a.txt", content);
        folder.run("gridfold points a.txt --keep-text -o -")
    };
    let expected = "x,y,z,name\n1.5,2,3,große Eiche\n4,5,6,\n";
    assert_eq!(kept(b"x;y;z;name\r\n1,5;2;3; gro\xdfe Eiche \r\n4;5;6;\r\n"), expected);
    assert_eq!(kept("x y z name\n1.5 2 3 große Eiche\n4 5 6".as_bytes()), expected);
    let wide = "\u{feff}x\ty\tz\tname\r\n1.5\t2\t3\t\"große Eiche\"\r\n4\t5\t6\t\r\n".encode_utf16();
    assert_eq!(kept(&Vec::from_iter(wide.flat_map(u16::to_le_bytes))), expected);
    assert_eq!(kept(b"x,y,id\n1,2,=A1\n3,4,12345678901234567891\n"), "x,y,id\n1,2,'=A1\n3,4,12345678901234567891\n");
}

#[test]
fn inputs_with_different_columns_are_padded_or_kept_apart() {
    let folder = Folder::new();
    folder.write("a.csv", "x,y,z,Name\n1,1,1,oak\n");
    folder.write("b.csv", "kind,x,y,z,name\nshrub,2,2,2,5\n");
    folder.write("c.las", PLAIN.of(&[[3.0; 3]]));
    let rows = folder.run("gridfold points a.csv b.csv --keep-text -o - -o 'out/{name}.csv'");
    assert_eq!(rows, "x,y,z,Name,kind\n1,1,1,oak,\n2,2,2,5,shrub\n");
    assert_eq!(folder.read("out/a.csv"), folder.read("a.csv"));
    assert_eq!(folder.read("out/b.csv"), b"kind,x,y,z,Name\nshrub,2,2,2,5\n");
    assert_says(
        folder.run("gridfold points a.csv c.las --keep-text -o -"),
        &["Name,intensity", "\n1,1,1,oak,", "\n3,3,3,,"],
    );

    folder.write("d.csv", "x,y,z,intensity\n1,1,1,high\n");
    let said = folder.expect(2, "gridfold points c.las d.csv --keep-text -o all.csv").1;
    assert_says(said, &["`intensity` is not text in every input", "text in d.csv", "numbers in c.las"]);
}

#[test]
fn a_column_that_is_set_holds_numbers() {
    let folder = Folder::new();
    folder.write("a.csv", "x,name,y,tag\n1,oak,2,007\n3,ash,4,008\n");
    folder.run("gridfold points a.csv --keep-text -o a.parquet");
    let line = "--keep-text --set name=x+y --set more=1 -o -";
    assert_eq!(
        folder.run(&format!("gridfold points a.csv --where 'tag == 8' {line}")),
        "x,name,y,tag,more\n3,7,4,008,1\n"
    );
    assert_eq!(
        folder.run(&format!("gridfold points a.parquet --where 'x > 1' {line}")),
        "x,name,y,tag,more\n3,7,4,008,1\n"
    );
}

#[test]
fn bad_lines_take_their_text_with_them() {
    let folder = Folder::new();
    let good = "x,y,name,z,mass\n1,1,a,1,5\n2,2,d,2,6\n3,3,e,3,7\n";
    folder.write("a.csv", good.replace("2,2,d", "?,1,b,1,5\n1,1,c,1,heavy\n1,1\n2,2,d"));
    for job in ["points --where 'mass > 0'", "thin --cell 1 --keep 'max(mass)'"] {
        let (rows, said) = folder.expect(0, &format!("gridfold {job} a.csv --skip-bad --keep-text -o -"));
        assert_eq!(rows, good);
        assert_says(said, &["skipped 3 bad lines"]);
    }
}

#[test]
fn late_and_long_text_is_kept_under_any_limit() {
    let folder = Folder::new();
    let mut rows = String::from("x,y,code,note\n");
    for row in 0..40_000 {
        let code = if row == 39_000 { "A1".into() } else { row.to_string() };
        writeln!(rows, "{row},0,{code},{}", "é".repeat(row % 150)).unwrap();
    }
    folder.write("a.csv", &rows);
    let files = Files::open([folder.path("a.csv")]).unwrap();
    let outputs = Outputs::new([folder.path("a.parquet")]).unwrap().keep_text(true);
    Session::cpu().threads(3).write_points(&Job::points(), &files, &outputs).unwrap();
    folder.run("gridfold points a.csv --keep-text --memory 2M -o small.parquet");
    assert!(folder.read("a.parquet") == folder.read("small.parquet"));
    let file = SerializedFileReader::new(std::fs::File::open(folder.path("a.parquet")).unwrap()).unwrap();
    assert_eq!(file.num_row_groups(), 2);
    assert!(folder.run("gridfold points a.parquet --keep-text -o -") == rows);
    let (last, said) = folder.expect(0, "gridfold points a.parquet --bounds 39000,0,39001,1 --keep-text -o -");
    assert_says(last + &said, &["x,y,code,note\n39000,0,A1,\n", "skipped 1 row group"]);
}

#[test]
fn a_format_that_cannot_hold_text_is_refused_first() {
    let folder = Folder::new();
    folder.write("a.csv", TREES);
    for job in ["points", "thin --cell 1"] {
        for output in ["b.laz", "b.ply", "b.npy", "'{name}.LAS'"] {
            let said = folder.expect(2, &format!("gridfold {job} a.csv --keep-text -o b.csv -o {output}")).1;
            assert_says(said, &["cannot hold columns of text", "--keep-text"]);
        }
    }
    assert_eq!(folder.names(), ["a.csv"]);
}
