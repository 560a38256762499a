//! Parquet, read and written.

use gridfold::{Dtype, Files, Job, Session};
use parquet::basic::Compression::UNCOMPRESSED;
use parquet::data_type::{BoolType, ByteArrayType, DoubleType, FixedLenByteArrayType, Int32Type};
use parquet::file::reader::SerializedFileReader;
use parquet::record::Field;

use crate::support::samples::{XYZ_LIST, column, parquet};
use crate::support::survey::PLAIN;
use crate::support::{Folder, assert_says, summarise};

#[test]
fn columns_keep_their_types_and_nulls_are_nan() {
    let fields = "required int32 x (DECIMAL(9,2)); required fixed_len_byte_array(2) y (DECIMAL(4,1)); optional double z;
        required binary name (STRING); optional int32 holes; optional int32 big (INTEGER(32,false)); required boolean flag;";
    let file = parquet(fields, UNCOMPRESSED, 2, |_, group| {
        column::<Int32Type>(group, [35, 0, 0], &[], &[]);
        column::<FixedLenByteArrayType>(
            group,
            [[255, 241], [0, 0], [1, 0]].map(|bytes| bytes.to_vec().into()),
            &[],
            &[],
        );
        column::<DoubleType>(group, [5.0], &[0, 0, 1], &[]);
        column::<ByteArrayType>(group, ["a", "b", "c"].map(Into::into), &[], &[]);
        column::<Int32Type>(group, [7, 8], &[1, 0, 1], &[]);
        column::<Int32Type>(group, [-1, 0, 0], &[1, 1, 1], &[]);
        column::<BoolType>(group, [true, false, true], &[], &[]);
    });
    let folder = Folder::new();
    let path = folder.write("a.parquet", file);
    let found =
        summarise(&[&path], "max(x), min(y), max(y), sum(z * index), count(holes), sum(holes), max(big), sum(flag)");
    assert_eq!(found.unwrap(), [0.35, -1.5, 25.6, 35.0, 4.0, 30.0, u32::MAX.into(), 4.0]);
    let dtypes: Vec<_> = Files::open([path]).unwrap().columns().iter().map(|column| column.dtype()).collect();
    assert_eq!(dtypes[3..], [Dtype::F64, Dtype::U32, Dtype::U8]);
}

#[test]
fn a_list_is_three_numbers_or_null() {
    let read = |values: &[f64], present: &[i16], repeats: &[i16]| {
        let file = parquet(XYZ_LIST, UNCOMPRESSED, 1, |_, group| {
            column::<DoubleType>(group, values.to_vec(), present, repeats)
        });
        summarise(&[&Folder::new().write("a.parquet", file)], "count, sum(x), sum(z), max(index)")
    };
    let found = read(&[1.0, 2.0, 4.0, 5.0, 6.0], &[0, 3, 3, 2, 1, 3, 3, 3], &[0, 0, 1, 1, 0, 0, 1, 1]);
    assert_eq!(found.unwrap(), [2.0, 5.0, 6.0, 3.0]);
    let error = read(&[0.0; 6], &[3; 6], &[0, 1, 0, 1, 1, 1]).unwrap_err();
    assert_says(error, &["a.parquet", "`xyz` of row group 0", "a list has 2 numbers"]);
}

#[test]
fn a_grid_is_a_row_for_each_cell_with_points() {
    let folder = Folder::new();
    folder.write("a.las", PLAIN.in_system(2154).of(&[[0.5, 900.5, 7.0], [0.5, 0.5, 1.0], [99.5, 0.5, 5.0]]));
    folder.run("gridfold grid a.las --cell 1 --stat 'top=max(z where z > 2),count' -o out.parquet");
    let file = SerializedFileReader::new(std::fs::File::open(folder.path("out.parquet")).unwrap()).unwrap();
    let rows: Vec<_> = file.into_iter().map(|row| row.unwrap().into_columns()).collect();
    let row = |x, y, top| {
        let fields = [("x", Field::Double(x)), ("y", Field::Double(y)), ("top", top), ("count", Field::Double(1.0))];
        fields.map(|(name, field)| (name.to_owned(), field))
    };
    assert_eq!(
        rows,
        [row(0.5, 0.5, Field::Null), row(99.5, 0.5, Field::Double(5.0)), row(0.5, 900.5, Field::Double(7.0))]
    );
    assert_eq!(Files::open([folder.path("out.parquet")]).unwrap().crs().unwrap().epsg(), Some(2154));
}

#[test]
fn a_grid_of_many_row_groups_reads_back() {
    let (folder, points) = (Folder::new(), Files::open(["synthetic:600k"]).unwrap());
    let grid = Session::cpu().run(&Job::cell(1.0).stat("n=count").unwrap(), &points).unwrap();
    let paths = ["a.parquet", "a.csv"].map(|name| folder.path(name));
    let [ours, text] = paths.each_ref().map(|path| {
        grid.save(path).unwrap();
        summarise(&[path], "sum(n), sum(x * n), sum(y * n), sum(index * n)").unwrap()
    });
    assert_eq!((ours[0], &ours), (600_000.0, &text));
}
