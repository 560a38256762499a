//! Written files, read back by other code.

use std::fs::File;
use std::io::{BufReader, Cursor};

use gridfold::ndarray::{Array2, Array3, array};
use gridfold::{Columns, Dtype, Files, Grid, Job, Outputs, Session, Synthetic};
use ndarray_npy::ReadNpyExt;
use tiff::decoder::{Decoder, DecodingResult};
use tiff::tags::Tag;

use crate::support::survey::PLAIN;
use crate::support::{Folder, assert_says};

/// Two rows of two cells, with the north-east one empty.
fn small(statistics: &str) -> Grid {
    let points = Columns::xyz(vec![10.5, 11.5, 10.5], vec![20.5, 20.5, 21.5], vec![1.0, 2.5, 0.1]).unwrap();
    Session::cpu().run(&Job::cell(1.0).stat(statistics).unwrap(), &points).unwrap()
}

fn tiff(folder: &Folder, grid: &Grid) -> Decoder<File> {
    grid.save(folder.path("out.tif")).unwrap();
    Decoder::new(File::open(folder.path("out.tif")).unwrap()).unwrap()
}

#[test]
fn a_geotiff_is_north_up_and_carries_its_place_system_and_names() {
    let folder = Folder::new();
    let files =
        Files::open([folder.write("a.las", PLAIN.in_system(2154).of(&[[10.5, 20.5, 1.25], [11.5, 22.5, 7.0]]))])
            .unwrap();
    let mut file =
        tiff(&folder, &Session::cpu().run(&Job::cell(1.0).stat("max(z where z < 9)").unwrap(), &files).unwrap());
    assert_eq!(file.get_tag_f64_vec(Tag::ModelTiepointTag).unwrap(), [0.0, 0.0, 0.0, 10.0, 23.0, 0.0]);
    assert_eq!(file.get_tag_f64_vec(Tag::ModelPixelScaleTag).unwrap(), [1.0, 1.0, 0.0]);
    assert_eq!(
        file.get_tag_u16_vec(Tag::GeoKeyDirectoryTag).unwrap(),
        [1, 1, 1, 3, 1024, 0, 1, 1, 1025, 0, 1, 1, 3072, 0, 1, 2154]
    );
    assert_eq!(file.get_tag_ascii_string(Tag::GdalNodata).unwrap(), "nan");
    assert_says(file.get_tag_ascii_string(Tag::Unknown(42112)).unwrap(), &[">max(z where z &amp;lt; 9)</Item>"]);
    let DecodingResult::F32(values) = file.read_image().unwrap() else { panic!("these values fit f32") };
    assert_eq!(format!("{values:?}"), "[NaN, 7.0, NaN, NaN, 1.25, NaN]");
}

#[test]
fn a_geotiff_of_many_tiles_equals_its_band() {
    let (folder, grid) =
        (Folder::new(), Session::cpu().run(&Job::cells([1.7, 3.1]), &Synthetic::new(300_000)).unwrap());
    let DecodingResult::F32(values) = tiff(&folder, &grid).read_image().unwrap() else { panic!("f32 points fit f32") };
    let band = grid.band("max(z)").unwrap();
    assert!(
        band.outer_iter()
            .rev()
            .flatten()
            .map(|&value| (value as f32).to_bits())
            .eq(values.into_iter().map(f32::to_bits))
    );
}

#[test]
fn a_geotiff_is_f64_where_f32_would_lose_a_digit() {
    let folder = Folder::new();
    let files = Files::open([folder.write("a.las", PLAIN.of(&[[0.0, 5_400_000.01, 12.34]]))]).unwrap();
    let bits = |statistic| {
        let grid = Session::cpu().run(&Job::cell(1.0).stat(statistic).unwrap(), &files).unwrap();
        tiff(&folder, &grid).get_tag_u32(Tag::BitsPerSample).unwrap()
    };
    assert_eq!(["max(z)", "mean(z)", "count", "max(y)", "count + 16777216"].map(bits), [32, 32, 32, 64, 64]);
}

#[test]
fn numpy_files_are_indexed_y_then_x() {
    let (folder, grid) = (Folder::new(), small("count, total=sum"));
    Outputs::new(["a.npy", "a.npz"].map(|name| folder.path(name))).unwrap().write(&grid).unwrap();
    assert_eq!(
        Array3::<f64>::read_npy(Cursor::new(folder.read("a.npy"))).unwrap(),
        array![[[1.0, 1.0], [1.0, 0.0]], [[1.0, 2.5], [0.1, 0.0]]]
    );
    let mut archive = zip::ZipArchive::new(Cursor::new(folder.read("a.npz"))).unwrap();
    assert_eq!(Array2::<f64>::read_npy(archive.by_name("total.npy").unwrap()).unwrap(), array![[1.0, 2.5], [0.1, 0.0]]);
    assert_eq!(archive.len(), 4);
}

#[test]
fn an_integer_type_rounds_and_refuses_what_it_cannot_hold() {
    let folder = Folder::new();
    let outputs = Outputs::new([folder.path("a.npy")]).unwrap().dtype(Dtype::U8);
    outputs.write(&small("max")).unwrap();
    assert_says(outputs.write(&small("max * 102")).unwrap_err(), &["a.npy", "the value 255"]);
    assert_eq!(Array2::<u8>::read_npy(Cursor::new(folder.read("a.npy"))).unwrap(), array![[1, 2], [0, 255]]);
    assert_eq!(folder.names(), ["a.npy"]);
}

#[test]
fn csv_has_used_cells_only_and_names_that_stay_text() {
    let folder = Folder::new();
    small(r#"-max(z), "a,""b"""=min(z where z > 2)"#).save(folder.path("a.csv")).unwrap();
    assert_eq!(
        String::from_utf8(folder.read("a.csv")).unwrap(),
        "x,y,'-max(z),\"a,\"\"b\"\"\"\n10.5,20.5,-1,\n11.5,20.5,-2.5,2.5\n10.5,21.5,-0.1,\n"
    );
}

#[test]
fn a_picture_is_north_up_with_empty_cells_clear() {
    let folder = Folder::new();
    for statistic in ["max", "count"] {
        small(statistic).save(folder.path("a.png")).unwrap();
        let mut pixels = [0; 16];
        png::Decoder::new(BufReader::new(File::open(folder.path("a.png")).unwrap()))
            .read_info()
            .unwrap()
            .next_frame(&mut pixels)
            .unwrap();
        assert_eq!([3, 7, 11, 15].map(|alpha| pixels[alpha]), [255, 0, 255, 255]);
    }
}
