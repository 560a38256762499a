//! GeoJSON and Shapefiles, as programs write them and as they go wrong.

use gridfold::Polygons;

use crate::support::polygons::rectangle;
use crate::support::server::{Reply, Server};
use crate::support::{Folder, assert_says};

const POINTS: &str = "x,y,z\n0.5,0.5,1\n2.5,2.5,1\n4.5,4.5,1\n20.5,0.5,1\n";
const SQUARE: &str = r#"{"type": "Polygon", "coordinates": [[[0, 0], [3, 0], [3, 3], [0, 3], [0, 0]]]}"#;

fn rows(folder: &Folder, name: &str) -> String {
    folder.write("in.csv", POINTS);
    folder.run(&format!("gridfold grid in.csv --zones {name} --stat count,area=count/density -o -"))
}

#[test]
fn geojson_is_read_in_each_of_its_forms_and_encodings() {
    let folder = Folder::new();
    let feature = format!(r#"{{"type": "Feature", "properties": {{"b": "Forêt", "a": 1}}, "geometry": {SQUARE}}}"#);
    let utf16 = Vec::from_iter(format!("\u{feff}{feature}\r\n").encode_utf16().flat_map(u16::to_le_bytes));
    let latin1 = Vec::from_iter(feature.chars().map(|letter| letter as u8));
    for bytes in [format!("\u{feff} {feature}").into_bytes(), utf16, latin1] {
        folder.write("A.GEOJSON", bytes);
        assert_eq!(rows(&folder, "A.GEOJSON"), "b,a,count,area\nForêt,1,2,9\n");
    }
    let stray = r#"{"type": "Point", "coordinates": [9, 9]}"#;
    let named = format!(r#"{{"type": "Feature", "id": "p1", "geometry": {SQUARE}}}"#);
    for (text, expected) in [
        (SQUARE.into(), "count,area\n2,9\n"),
        (format!(r#"{{"type": "GeometryCollection", "geometries": [{stray}, {SQUARE}]}}"#), "count,area\n2,9\n"),
        (format!("{named}\n{SQUARE}\n"), "id,count,area\np1,2,9\n,2,9\n"),
    ] {
        folder.write("a.json", text);
        assert_eq!(rows(&folder, "a.json"), expected);
    }
}

#[test]
fn a_crs_member_is_read_in_each_of_its_spellings() {
    for member in [
        r#"{"type": "name", "properties": {"name": "EPSG:2154"}}"#,
        r#"{"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG:9.1:2154"}}"#,
        r#"{"type": "name", "properties": {"name": "urn:ogc:def:crs,crs:EPSG::2154,crs:EPSG::5720"}}"#,
        r#"{"type": "name", "properties": {"name": "http://www.opengis.net/def/crs/EPSG/0/2154"}}"#,
        r#"{"type": "EPSG", "properties": {"code": 2154}}"#,
    ] {
        let polygons = Polygons::from_geojson(&SQUARE.replacen('{', &format!(r#"{{"crs": {member}, "#), 1)).unwrap();
        assert_eq!(polygons.crs().unwrap().epsg(), Some(2154), "{member}");
    }
}

#[test]
fn a_file_that_is_not_polygons_gets_an_error_with_the_cause() {
    let folder = Folder::new();
    let line = r#"{"type": "Feature", "geometry": {"type": "LineString", "coordinates": [[0, 0], [1, 1]]}}"#;
    for (name, content, phrase) in [
        ("a.json", &SQUARE[..40], "line 1 column 40"),
        ("a.json", r#"{"type": "Feature", "properties": {"a": NaN}}"#, "write null"),
        ("a.json", "", "no polygons"),
        ("a.json", r#"{"type": "FeatureCollection", "features": []}"#, "no polygons"),
        ("a.json", r#"{"rings": []}"#, "no `type`"),
        ("a.json", line, "feature 1 is a LineString"),
        ("a.json", &SQUARE.replace("[3, 3]", "[3]"), "not valid GeoJSON"),
        ("a.json", &SQUARE.replace("[3, 3]", "[3, 1e300]"), "feature 1 has the coordinate 1e300"),
        ("a.json", &SQUARE.replacen('{', r#"{"crs": {"type": "link"}, "#, 1), "names no known system"),
        ("a.gpkg", "SQLite format 3", "convert it"),
        ("a.zip", "PK\x03\x04", "unpack it"),
        ("a.dbf", "", "name the .shp"),
        ("a.shp", "", "damaged or cut short"),
    ] {
        assert_says(Polygons::open(folder.write(name, content)).unwrap_err(), &[name, phrase]);
    }
}

/// A `.shp` file of polygons with heights, whose rings are in hundredths. No rings make a null shape.
fn shp(shapes: &[Vec<Vec<[i64; 2]>>]) -> Vec<u8> {
    let mut records = Vec::new();
    for (number, rings) in (1i32..).zip(shapes) {
        let mut content = vec![0; 4];
        if !rings.is_empty() {
            let vertices = Vec::from_iter(rings.iter().flat_map(|ring| ring.iter().chain(&ring[..1])));
            let starts = (0..rings.len()).map(|ring| rings[..ring].iter().map(|ring| ring.len() + 1).sum());
            content = [&15i32.to_le_bytes()[..], &[0; 32]].concat();
            content
                .extend([rings.len(), vertices.len()].into_iter().chain(starts).flat_map(|n| (n as i32).to_le_bytes()));
            content.extend(vertices.iter().copied().flatten().flat_map(|&along| (along as f64 / 100.0).to_le_bytes()));
            content.extend(vec![0; 16 + 8 * vertices.len()]);
        }
        records.extend([&number.to_be_bytes()[..], &(content.len() as i32 / 2).to_be_bytes(), &content].concat());
    }
    let length = (50 + records.len() as i32 / 2).to_be_bytes();
    [&9994i32.to_be_bytes()[..], &[0; 20], &length, &1000i32.to_le_bytes(), &15i32.to_le_bytes(), &[0; 64], &records]
        .concat()
}

/// A `.dbf` file whose fields are 20 bytes wide. A row begins with its mark of deletion.
fn dbf(fields: &[(&str, u8)], rows: &[(u8, [&[u8]; 5])]) -> Vec<u8> {
    let padded = |bytes: &[u8], length: usize, with: u8| [bytes, &vec![with; length - bytes.len()]].concat();
    let lengths = [33 + 32 * fields.len(), 1 + 20 * fields.len()].map(|length| (length as u16).to_le_bytes());
    let mut bytes =
        padded(&[&[3, 124, 1, 1], &(rows.len() as u32).to_le_bytes(), lengths.as_flattened()].concat(), 32, 0);
    for (name, kind) in fields {
        bytes.extend(padded(&[&padded(name.as_bytes(), 11, 0)[..], &[*kind, 0, 0, 0, 0, 20]].concat(), 32, 0));
    }
    bytes.push(b'\r');
    for (mark, values) in rows {
        bytes.push(*mark);
        bytes.extend(values.iter().flat_map(|value| padded(value, 20, b' ')));
    }
    bytes
}

#[test]
fn a_shapefile_gives_its_nested_rings_and_every_type_of_attribute() {
    // The rings all wind one way, and come in no order: an island in a lake, the land, another plot, and the lake.
    let rings = [[400, 400, 500, 500], [0, 0, 800, 800], [2000, 0, 2100, 100], [200, 200, 600, 600]].map(rectangle);
    let shapes = shp(&[rings.concat(), rings[1].clone(), Vec::new()]);
    let fields = [("NAME", b'C'), ("ID", b'N'), ("AREA", b'F'), ("WET", b'L'), ("SEEN", b'D')];
    let table = dbf(
        &fields,
        &[
            (b' ', [b"\xa3\xf3d\x9f", b" 9007199254740993", b"1.23456789012e+04", b"T", b"20240531"]),
            (b'*', [b"deleted", b"2", b"2", b"F", b""]),
            (b' ', [b"", b"********", b"", b"?", b"00000000"]),
        ],
    );
    let folder = Folder::new();
    let path = folder.write("a.SHP", &shapes);
    assert_eq!(rows(&folder, "a.SHP"), "count,area\n3,50\n3,64\n0,\n");
    folder.write("a.DBF", &table);
    folder.write("a.cpg", "ANSI 1250\r\n");
    let expected =
        "NAME,ID,AREA,WET,SEEN,count,area\nŁódź,9007199254740993,12345.6789012,true,2024-05-31,3,50\n,,,,,0,\n";
    assert_eq!(rows(&folder, "a.SHP"), expected);
    std::fs::remove_file(folder.path("a.cpg")).unwrap();
    for mark in [0x00, 0x03, 0x57] {
        folder.write("a.DBF", [&table[..29], &[mark], &table[30..]].concat());
        assert!(rows(&folder, "a.SHP").contains("£ódŸ"), "with no .cpg, the mark {mark} means Latin-1");
    }

    let wkt = r#"GEOGCS["GCS_WGS_1984",DATUM["D_WGS_1984",SPHEROID["WGS_1984",6378137.0,298.257223563]],PRIMEM["Greenwich",0.0],UNIT["Degree",0.0174532925199433]]"#;
    folder.write("a.prj", wkt);
    assert_eq!(Polygons::open(&path).unwrap().crs().unwrap().epsg(), Some(4326));

    // A file that is cut anywhere is refused, and one with a wrong byte never panics.
    for (name, whole) in [("a.SHP", &shapes), ("a.DBF", &table)] {
        for at in (0..whole.len()).step_by(3) {
            folder.write(name, &whole[..at]);
            assert_says(Polygons::open(&path).unwrap_err(), &["a.SHP", "damaged or cut short"]);
            folder.write(name, [&whole[..at], &[0xff], &whole[at + 1..]].concat());
            drop(Polygons::open(&path));
        }
        folder.write(name, whole);
    }
}

#[test]
fn a_shapefile_at_a_url_needs_access_to_its_companions() {
    let folder = Folder::new();
    folder.write("a.shp", shp(&[rectangle([0, 0, 100, 100])]));
    let server = Server::new(&folder.path(""));
    server.reply(|request| if request.path == "a.shp" { Reply::Usual } else { Reply::Status(403, String::new()) });
    Polygons::open(server.url("a.shp")).unwrap();
    assert_says(Polygons::open(server.url("a.shp?sig=1")).unwrap_err(), &["no access to the .dbf and .prj files"]);
}
