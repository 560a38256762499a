//! PLY and PCD.

use crate::support::samples::{gzip, headed, lzf};
use crate::support::{Folder, assert_says, summarise};

const SUMS: &str = "count, sum(x), sum(y), sum(z)";
const PLY: &str =
    "ply|format ascii 1.0|element vertex 2|property double x|property float y|property uchar z|end_header|";
const PCD: &str = "VERSION .7|FIELDS x y z|SIZE 8 4 1|TYPE F F U|WIDTH 1|HEIGHT 2|POINTS 2|DATA ascii|";

fn read(content: impl AsRef<[u8]>, statistics: &str) -> gridfold::Result<Vec<f64>> {
    summarise(&[&Folder::new().write("points", content)], statistics)
}

#[test]
fn text_saved_in_other_ways_reads_alike() {
    for header in [PLY, PCD] {
        let clean = format!("{header}1.5 2 3|-4 5.25 6|").replace('|', "\n");
        let texts = [
            clean.replace('\n', "\r\n"),
            clean.replace('\n', "\r"),
            clean.replace('\n', " \n\n"),
            clean.replace(" 2 3", "\t 2e0\t3.0").replace("1.5", "  1,5"),
            format!("\u{feff}\n{}", clean.trim_end()),
            format!("{clean}\x1a"),
        ];
        let wide = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for content in texts.map(String::into_bytes).into_iter().chain([wide, gzip(clean.as_bytes())]) {
            assert_eq!(read(&content, SUMS).unwrap(), [2.0, -2.5, 7.25, 9.0], "{}", content.escape_ascii());
        }
    }
}

#[test]
fn text_has_its_declared_type() {
    assert_eq!(read(headed(PLY, "0.1 0.1 0\n0 0 0\n"), "max(x), max(y)").unwrap(), [0.1, 0.1f32.into()]);
}

#[test]
fn lists_and_other_elements_are_passed_over() {
    let header = "ply|format ascii 1.0|element camera 1|property float f|element vertex 2|property float y|\
        property list uchar int seen|property float x|element face 1|property list uchar int corners|end_header|";
    assert_eq!(read(headed(header, "9\n1 2 7 7 10\n2 0 20\n3 0 1 0\n"), "sum(x), sum(y)").unwrap(), [30.0, 3.0]);
}

#[test]
fn binary_data_may_begin_with_a_line_feed() {
    for ending in ["\n", "\r\n", "\r"] {
        let header = "ply|format binary_big_endian 1.0|element vertex 1|property uchar x|property short y|end_header|";
        assert_eq!(read(header.replace('|', ending) + "\n\x01\x02", "max(x), max(y)").unwrap(), [10.0, 258.0]);
    }
}

#[test]
fn pcd_has_old_headers_padding_arrays_colours_and_holes() {
    assert_eq!(
        read(headed("COLUMNS x y z|POINTS 2|DATA ascii|", "1 2 3\nnan nan nan\n"), SUMS).unwrap(),
        [1.0, 1.0, 2.0, 3.0]
    );

    let header =
        |data| format!("FIELDS x _ y rgb h|SIZE 1 1 1 4 1|TYPE I U U F U|COUNT 1 2 1 1 2|WIDTH 2|DATA {data}|");
    let colour = f32::from_le_bytes([30, 20, 10, 0]);
    let files = [
        headed(&header("ascii"), format!("-1 2 {colour:e} 3 4\n-1 0 0 2 {colour:e} 5 6\n")),
        headed(&header("binary"), [[255, 0, 0, 2, 30, 20, 10, 0, 3, 4], [255, 0, 0, 2, 30, 20, 10, 0, 5, 6]].concat()),
        headed(&header("binary_compressed"), lzf(&[255, 255, 2, 2, 30, 20, 10, 0, 30, 20, 10, 0, 3, 4, 5, 6])),
    ];
    for file in files {
        assert_eq!(read(file, "sum(x), sum(y), sum(red), sum(blue), sum(h_1)").unwrap(), [-2.0, 4.0, 20.0, 60.0, 10.0]);
    }
}

#[test]
fn a_long_run_is_unpacked() {
    let header = "FIELDS x y|POINTS 500|DATA binary_compressed|";
    let block = lzf(bytemuck::cast_slice(&[[1.5f32; 500], [2.0; 500]]));
    assert_eq!(read(headed(header, block), "sum(x), sum(y)").unwrap(), [750.0, 1000.0]);
}

#[test]
fn damage_is_refused_with_its_place() {
    let cases = [
        (headed(PLY, "1 2 3\n1 oops 3\n"), "line 9 has `oops` in column `y`"),
        (headed(PLY, "1 2 300\n1 2 3\n"), "line 8 has `300` in column `z`, which is not a number of type u8"),
        (headed(PLY, "1 2 3\n\n1 2\n"), "line 10 has 2 values"),
        (headed(PCD, "1 2 3 4\n1 2 3\n"), "line 9 has 4 values"),
        (headed(PCD, "1 2 3\n"), "promises 2 points, but the file ends after 1"),
        (headed(PCD, "1 2 3\n1 2 3\n1 2 3\n"), "line 11 is beyond the 2 points"),
        (headed(&PLY.replace("uchar", "text"), ""), "line 6 has the type `text`"),
        (headed(&PLY.replace("vertex", "edge"), ""), "no `vertex` element"),
        (headed(&PCD.replace("POINTS 2", "POINTS 3"), ""), "3 POINTS, but its WIDTH and HEIGHT make 2"),
        (headed(&PCD.replace("8 4 1", "8 4"), ""), "3 FIELDS, but 2 of SIZE"),
        (
            headed("FIELDS x y z|POINTS 100000000|DATA binary_compressed|", b"\x01\0\0\0\0\x8c\x86\x47\0"),
            "is not 100,000,000 points",
        ),
    ];
    cases.into_iter().for_each(|(content, phrase)| assert_says(read(content, SUMS).unwrap_err(), &[phrase, "help: "]));
}
