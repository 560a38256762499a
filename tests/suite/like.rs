//! `--like`: the cells of another raster.

use gridfold::{Job, Lookup, Session, Synthetic};
use tiff::encoder::{TiffEncoder, colortype::Gray8};
use tiff::tags::Tag;

use crate::support::survey::PLAIN;
use crate::support::{Folder, assert_says, bits, sessions};

/// A raster of 7 × 11 cells, which these tags place.
fn write_raster(folder: &Folder, name: &str, tags: &[(Tag, &[f64])]) {
    let mut file = TiffEncoder::new(std::fs::File::create(folder.path(name)).unwrap()).unwrap();
    let mut image = file.new_image::<Gray8>(7, 11).unwrap();
    for &(tag, numbers) in tags {
        image.encoder().write_tag(tag, numbers).unwrap();
    }
    image.write_data(&[1; 77]).unwrap();
}

#[test]
fn a_corner_and_a_cell_of_many_digits_are_kept_exactly() {
    let folder = Folder::new();
    let (cell, corner) = ([100.0 / 3.0, 200.0 / 7.0, 0.0], [0.0, 0.0, 0.0, 0.1 + 0.2, 1000.0 / 3.0, 0.0]);
    write_raster(&folder, "odd.tif", &[(Tag::ModelPixelScaleTag, &cell), (Tag::ModelTiepointTag, &corner)]);
    let job = Job::like(&Lookup::open(folder.path("odd.tif")).unwrap());
    for mut session in sessions() {
        let grid = session.run(&job, &Synthetic::new(5000)).unwrap();
        let [x, y] = grid.geometry().axes() else { panic!() };
        assert_eq!((x.cells(), y.cells()), (7, 11));
        assert_eq!([x.cell(), y.cell(), x.edge(0), y.edge(11)], [cell[0], cell[1], corner[3], corner[4]]);
    }
}

#[test]
fn a_job_like_a_grid_repeats_it() {
    let points = Synthetic::new(5000);
    for job in [Job::shape([7, 3]), Job::cells([30.0, 70.0, 5.0]).origin([0.1; 3]), Job::cell(9.0).axes(["z"])] {
        let first = Session::cpu().run(&job, &points).unwrap();
        let second = Session::cpu().run(&Job::like_grid(&first), &points).unwrap();
        assert_eq!((first.geometry(), bits(&first)), (second.geometry(), bits(&second)));
    }
}

#[test]
fn grid_and_thin_take_the_cells_and_mistakes_are_named() {
    let folder = Folder::new();
    let points = [[0.5, 0.5, 1.0], [1.5, 0.5, 2.0], [2.5, 0.5, 3.0]];
    folder.write("in.las", PLAIN.in_system(2154).of(&points));
    folder.write("other.las", PLAIN.in_system(32631).of(&points));
    folder.run("gridfold grid in.las --cell 2 --bounds 1,0,3,2 -o ref.tif -o ref.gridfold");
    for raster in ["ref.tif", "ref.gridfold"] {
        assert_eq!(
            folder.run(&format!("gridfold grid in.las --like {raster} --stat count -o -")),
            "x,y,count\n2,1,2\n"
        );
    }
    let kept = folder.run("gridfold thin in.las --like ref.tif --keep highest -o -");
    assert!(kept.lines().count() == 2 && kept.contains("\n2.5,0.5,3,"), "{kept}");

    let mut turned = [0.0; 16];
    turned[..6].copy_from_slice(&[0.8, 0.6, 0.0, 5.0, 0.6, -0.8]);
    write_raster(&folder, "turned.tif", &[(Tag::ModelTransformationTag, &turned)]);
    let cases: [(i32, &str, &[&str]); 8] = [
        (1, "other.las --like ref.tif -o -", &["ref.tif is in EPSG:2154", "EPSG:32631"]),
        (1, "in.las --like turned.tif -o -", &["turned.tif", "rotated"]),
        (1, "in.las --like none.tif -o -", &["none.tif"]),
        (2, "in.las --like ref.tif -o ref.tif", &["would replace the input"]),
        (2, "in.las --like ref.tif --cell 1 -o -", &["--like", "--cell"]),
        (2, "in.las --like ref.tif --shape 2x2 -o -", &["--like", "--shape"]),
        (2, "in.las --like ref.tif --bounds 0,0,1,1 -o -", &["--like", "--bounds"]),
        (2, "in.las --like ref.tif --origin 0,0 -o -", &["--like", "--origin"]),
    ];
    for (status, options, phrases) in cases {
        assert_says(folder.expect(status, &format!("gridfold grid {options}")).1, phrases);
    }
}
