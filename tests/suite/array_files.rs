//! NPY and raw records.

use gridfold::{ErrorKind, RecordLayout};

use crate::support::samples::{gzip, npy};
use crate::support::{Folder, assert_says, summarise};

fn read(content: impl AsRef<[u8]>) -> gridfold::Result<Vec<f64>> {
    summarise(&[&Folder::new().write("points", content)], "count, sum(x), sum(y), sum(z)")
}

#[test]
fn arrays_of_any_type_and_shape_are_points() {
    let halves = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0].map(half::f16::from_f32);
    let fields = "[('it\\'s', '<U1'), ((\"a title\", 'xyz'), '|u1', (3,)), ('more', [('when', '<M8[s]')])]";
    let files = [
        npy("'>i2'", false, "(2L, 3L)", [0, 1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6]),
        npy("'>i2'", true, "(2, 3)", [0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6]),
        npy("'<f2'", false, "(2, 3)", halves.map(half::f16::to_le_bytes).concat()),
        npy("'|u1'", false, "(1, 2, 3)", [1, 2, 3, 4, 5, 6]),
        npy(fields, false, "(2,)", [&[9; 4][..], &[1, 2, 3], &[9; 12], &[4, 5, 6], &[9; 8]].concat()),
    ];
    files.into_iter().for_each(|file| assert_eq!(read(file).unwrap(), [2.0, 5.0, 7.0, 9.0]));
    let stacked = npy("'|u1'", false, "(3, 100)", [[1; 100], [2; 100], [3; 100]].concat());
    assert_eq!(read(stacked).unwrap(), [100.0, 100.0, 200.0, 300.0]);
    assert_eq!(read(npy("'<f8'", false, "(0, 3)", [])).unwrap(), [0.0; 4]);
}

#[test]
fn arrays_that_are_not_points_are_refused() {
    let cases = [
        (npy("'|O'", false, "(2, 3)", [0; 48]), "Python objects"),
        (npy("'<c8'", false, "(2, 3)", [0; 48]), "not real numbers"),
        (npy("'<f8'", false, "()", [0; 8]), "single number"),
        (npy("'<f8'", true, "(99999999999999, 3)", [0; 48]), "ends after 0"),
        (npy("'<f8'", false, "(99, 99999999999999)", [0; 48]), "limit is 4096"),
    ];
    cases.into_iter().for_each(|(content, phrase)| assert_says(read(content).unwrap_err(), &[phrase]));
}

#[test]
fn raw_records_are_read_as_described() {
    // The first two bytes are gzip's mark.
    let (folder, first) = (Folder::new(), f32::from_bits(0x3f80_8b1f));
    let records = bytemuck::cast_slice::<f32, u8>(&[first, 0.5, 2.0, 7.0, 1.5, 0.5, 3.0, 8.0]).to_vec();
    folder.write("scans/0.bin", &records);
    folder.write("1.bin.gz", gzip(&records));
    folder.write("2.csv", "x,y,intensity\n1.5,0.5,100\n");
    let line = "gridfold grid scans 1.bin.gz 2.csv --cell 2 --stat 'count,sum(intensity)' -o -";
    assert_eq!(folder.run(&format!("{line} --raw KITTI")), "x,y,count,sum(intensity)\n1,1,5,130\n");
    assert_says(folder.expect(1, "gridfold info scans/0.bin --raw x,y,z").1, &["32 bytes are not whole records of 12"]);
    folder.write("3.bin", &records[16..]);
    assert_says(folder.expect(1, "gridfold info 3.bin").1, &["no known format", "--raw"]);
    for wrong in ["", "kiti", "f32,f32,f32", "x:f33,y", "x,,y", "_:4", "x,_:many"] {
        assert_eq!(wrong.parse::<RecordLayout>().unwrap_err().kind(), ErrorKind::Usage, "{wrong}");
    }
}

#[test]
fn not_a_time_is_nan() {
    let folder = Folder::new();
    for (code, to_bytes) in [("<M8[s]", i64::to_le_bytes as fn(i64) -> [u8; 8]), (">m8[ns]", i64::to_be_bytes)] {
        let records = [70, i64::MIN, 90].map(|time| [&[1, 2][..], &to_bytes(time)].concat()).concat();
        let fields = format!("[('x', '|u1'), ('y', '|u1'), ('time', '{code}')]");
        let path = folder.write("a.npy", npy(&fields, false, "(3,)", records));
        assert_eq!(summarise(&[&path], "count, count(time), mean(time)").unwrap(), [3.0, 2.0, 80.0]);
    }
}
