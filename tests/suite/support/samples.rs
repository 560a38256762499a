//! One cloud, written in every format.

use std::io::{Cursor, Write};
use std::sync::Arc;

use e57::{E57Writer, Record, RecordDataType, RecordName, RecordValue, Transform};
use parquet::basic::Compression;
use parquet::data_type::{DataType, DoubleType, FloatType, Int32Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};

use super::laszip::{self, Chunks};
use super::survey::{PLAIN, Survey};

/// The layout of the sample named `raw`.
pub const RAW: &str = "x,y:f64be,_:3,z,intensity:u16";

/// x, y, z and intensity. Every value is exact in `f32` and in hundredths.
pub type Row = [f64; 4];

pub fn cloud(count: usize) -> Vec<Row> {
    let mut random = fastrand::Rng::with_seed(6);
    let mut row = || [0.25, 0.25, 0.25, 1.0].map(|step| f64::from(random.u16(..400)) * step);
    (0..count).map(|_| row()).collect()
}

fn each(rows: &[Row], bytes: impl Fn(Row) -> Vec<u8>) -> Vec<u8> {
    rows.iter().copied().flat_map(bytes).collect()
}

fn single(value: f64) -> [u8; 4] {
    (value as f32).to_le_bytes()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(bytes).unwrap();
    zipped.finish().unwrap()
}

/// A header with `|` for its line endings, and then the body.
pub fn headed(header: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    [header.replace('|', "\n").as_bytes(), body.as_ref()].concat()
}

pub fn npy(descr: &str, fortran: bool, shape: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header = format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}, }}   \n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), body.as_ref()].concat()
}

/// A PCD block: its two sizes, and LZF that copies wherever the bytes four back repeat.
pub fn lzf(bytes: &[u8]) -> Vec<u8> {
    let (mut packed, mut at) = (Vec::new(), 0);
    while at < bytes.len() {
        let run = (at..bytes.len()).take(264).take_while(|&next| at >= 4 && bytes[next] == bytes[next - 4]).count();
        match run {
            0..3 => packed.extend([0, bytes[at]]),
            3..9 => packed.extend([(run as u8 - 2) << 5, 3]),
            _ => packed.extend([7 << 5, (run - 9) as u8, 3]),
        }
        at += if run < 3 { 1 } else { run };
    }
    [&(packed.len() as u32).to_le_bytes()[..], &(bytes.len() as u32).to_le_bytes(), &packed].concat()
}

pub type Scan = (Vec<(RecordName, RecordDataType)>, Option<Transform>, Vec<Vec<RecordValue>>);

pub fn e57(scans: Vec<Scan>) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    let mut writer = E57Writer::new(&mut file, "file").unwrap();
    for (fields, pose, points) in scans {
        let prototype = fields.into_iter().map(|(name, data_type)| Record { name, data_type }).collect();
        let mut scan = writer.add_pointcloud("scan", prototype).unwrap();
        scan.set_transform(pose);
        points.into_iter().for_each(|point| scan.add_point(point).unwrap());
        scan.finalize().unwrap();
    }
    writer.finalize().unwrap();
    drop(writer);
    file.into_inner()
}

pub type Group<'a, 'b> = SerializedRowGroupWriter<'a, &'b mut Vec<u8>>;

/// `fill` writes the columns of a row group, given its number.
pub fn parquet(fields: &str, compression: Compression, groups: usize, fill: impl Fn(usize, &mut Group)) -> Vec<u8> {
    let properties = WriterProperties::builder().set_compression(compression).set_data_page_row_count_limit(3000);
    parquet_with(fields, properties.build(), groups, fill)
}

pub fn parquet_with(
    fields: &str,
    properties: WriterProperties,
    groups: usize,
    fill: impl Fn(usize, &mut Group),
) -> Vec<u8> {
    let schema = parquet::schema::parser::parse_message_type(&format!("message points {{ {fields} }}")).unwrap();
    let mut file = Vec::new();
    let mut writer = SerializedFileWriter::new(&mut file, Arc::new(schema), properties.into()).unwrap();
    for number in 0..groups {
        let mut group = writer.next_row_group().unwrap();
        fill(number, &mut group);
        group.close().unwrap();
    }
    writer.close().unwrap();
    file
}

/// Levels that are empty are not written.
pub fn column<D: DataType>(
    group: &mut Group,
    values: impl IntoIterator<Item = D::T>,
    present: &[i16],
    repeats: &[i16],
) {
    let [present, repeats] = [present, repeats].map(|levels| Some(levels).filter(|levels| !levels.is_empty()));
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<D>().write_batch(&Vec::from_iter(values), present, repeats).unwrap();
    column.close().unwrap();
}

pub const XYZ_LIST: &str = "optional group xyz (LIST) { repeated group list { optional double element; } }";

/// Each file's name and content. Those of NumPy with no names have intensity as `column4`. There are two rows or more.
pub fn every_format(rows: &[Row]) -> Vec<(&'static str, Vec<u8>)> {
    let (count, halves) = (rows.len(), [&rows[..rows.len() / 2], &rows[rows.len() / 2..]]);
    let text = |between: &str| each(rows, |row| (row.map(|value| value.to_string()).join(between) + "\n").into());
    let singles = each(rows, |row| row.map(single).concat());
    let by_column: Vec<_> = (0..4).flat_map(|at| each(rows, |row| single(row[at]).into())).collect();
    let mixed = each(rows, |[x, y, z, i]| {
        [&single(x)[..], &y.to_be_bytes(), b"pad", &single(z), &(i as u16).to_le_bytes()].concat()
    });

    let points = |survey: Survey| {
        let point = |&[x, y, z, i]: &Row| las::Point { intensity: i as u16, ..survey.point([x, y, z], 0) };
        rows.iter().map(point).collect::<Vec<_>>()
    };
    let (las, modern) = (PLAIN.write(points(PLAIN)), Survey { format: 6, ..PLAIN });
    let chunks = Chunks::Of(count as u32 / 3 + 1);

    let floats = "property float x|property float y|property float z|property float intensity|";
    let ply = |format: &str, before: &str, properties: &str| {
        format!("ply|format {format} 1.0|comment sample|{before}element vertex {count}|{properties}end_header|")
    };
    let faces = "element face 1|property list uchar int vertex_indices|";
    let ragged = "property ushort intensity|property list ushort uchar seen|property double z|property float y|property float x|";
    let ragged_rows = each(rows, |[x, y, z, i]| {
        let seen = vec![7; i as usize % 3];
        let [length, i] = [seen.len() as u16, i as u16].map(u16::to_be_bytes);
        [&i[..], &length, &seen, &z.to_be_bytes(), &(y as f32).to_be_bytes(), &(x as f32).to_be_bytes()].concat()
    });
    let pcd = |data: &str| {
        let fields = "FIELDS x y z intensity|SIZE 4 4 4 4|TYPE F F F F|COUNT 1 1 1 1";
        format!(
            "# .PCD v0.7|VERSION 0.7|{fields}|WIDTH {count}|HEIGHT 1|VIEWPOINT 5 5 5 1 0 0 0|POINTS {count}|DATA {data}|"
        )
    };

    let scan = |rows: &[Row]| {
        let fields = vec![
            (RecordName::CartesianX, RecordDataType::F32),
            (RecordName::CartesianY, RecordDataType::F64),
            (RecordName::CartesianZ, RecordDataType::ScaledInteger { min: -7, max: 10_000, scale: 0.01, offset: 0.0 }),
            (RecordName::Intensity, RecordDataType::Integer { min: 0, max: 400 }),
        ];
        use RecordValue::{Double, Integer, ScaledInteger, Single};
        let point = |&[x, y, z, i]: &Row| {
            vec![Single(x as f32), Double(y), ScaledInteger((z * 100.0) as i64), Integer(i as i64)]
        };
        (fields, None, rows.iter().map(point).collect())
    };
    let intensity =
        |group: &mut Group, rows: &[Row]| column::<Int32Type>(group, rows.iter().map(|row| row[3] as i32), &[], &[]);
    let flat = "required double x; optional float y; required double z; required int32 intensity (INTEGER(16,false));";
    let flat = parquet(flat, Compression::SNAPPY, 2, |at, group| {
        column::<DoubleType>(group, halves[at].iter().map(|row| row[0]), &[], &[]);
        column::<FloatType>(group, halves[at].iter().map(|row| row[1] as f32), &vec![1; halves[at].len()], &[]);
        column::<DoubleType>(group, halves[at].iter().map(|row| row[2]), &[], &[]);
        intensity(group, halves[at]);
    });
    let zstd = Compression::ZSTD(Default::default());
    let listed = parquet(&format!("{XYZ_LIST} required int32 intensity;"), zstd, 1, |_, group| {
        let values = rows.iter().flat_map(|row| row[..3].to_vec());
        column::<DoubleType>(group, values, &vec![3; 3 * count], &[0, 1, 1].repeat(count));
        intensity(group, rows);
    });
    let structured = "[('x', '<f4'), ('y', '>f8'), ('', '|V3'), ('z', '<f4'), ('intensity', '<u2')]";

    vec![
        ("a.csv", headed("x,y,z,intensity|", text(","))),
        ("a.csv.gz", gzip(&headed("\"X\";\"Y\";\"Z\";\"Intensity\"|", text(";")))),
        ("a.pts", headed(&format!("{count}|"), text(" "))),
        ("a.las.gz", gzip(&las)),
        ("pointwise.laz", laszip::compress(&las, 2, chunks)),
        ("unchunked.laz", laszip::compress(&las, 1, Chunks::None)),
        ("a.las", las),
        ("layered.laz", laszip::compress(&modern.write(points(modern.clone())), 3, chunks)),
        ("a.copc.laz", laszip::copc(points(modern), 64.0)),
        ("ascii.ply", headed(&(ply("ascii", faces, floats) + "3 0 1 2|"), text(" "))),
        ("little.ply", headed(&ply("binary_little_endian", "", floats), &singles)),
        ("big.ply", headed(&(ply("binary_big_endian", faces, ragged) + "\x01\0\0\0\x05"), ragged_rows)),
        ("ascii.pcd", headed(&pcd("ascii"), text(" "))),
        ("binary.pcd", headed(&pcd("binary"), &singles)),
        ("compressed.pcd", headed(&pcd("binary_compressed"), lzf(&by_column))),
        ("a.e57", e57(halves.map(scan).into())),
        ("rows.npy", npy("'<f4'", false, &format!("({count}, 4)"), &singles)),
        ("columns.npy", npy("'<f4'", true, &format!("({count}, 4)"), &by_column)),
        ("structured.npy", npy(structured, false, &format!("({count},)"), &mixed)),
        ("flat.parquet", flat),
        ("list.parquet", listed),
        ("raw", mixed),
    ]
}
