//! Recognises formats that gridfold does not read but is often given, so that the error can name them. Many hold rows
//! of numbers, which must not be taken for points.

use crate::util::error::{Error, Result};

const UNPACK: &str = "unpack it first, or pipe its content to gridfold as `-`";
const CONVERT: &str = "export its points as LAS, PLY, E57 or CSV";
const AGAIN: &str = "the file is damaged; get it again";
/// How XML and web pages begin, in lower case.
const MARKUP: [&str; 3] = ["<?xml", "<!doctype", "<html"];

struct Foreign {
    name: &'static str,
    mark: Mark,
    remedy: &'static str,
}

enum Mark {
    /// The file begins with these bytes.
    Start(&'static [u8]),
    /// For each of these words, some line begins with it, in any case.
    Words(&'static [&'static str]),
    /// The lower-case extension, or else a test of the words of the first lines.
    Shape(&'static str, fn(&[Vec<&str>]) -> bool),
    /// The same test, for what has no extension of its own.
    Lines(fn(&[Vec<&str>]) -> bool),
}
use Mark::{Lines, Shape, Start, Words};

const fn it_is(name: &'static str, mark: Mark, remedy: &'static str) -> Foreign {
    Foreign { name, mark, remedy }
}

#[rustfmt::skip]
const FOREIGN: &[Foreign] = &[
    it_is("a ZIP archive, as .xlsx and .npz are", Start(b"PK\x03\x04"), "unpack it, or save the sheet as CSV"),
    it_is("an old Excel workbook", Start(b"\xd0\xcf\x11\xe0"), "save the sheet as CSV"),
    it_is("compressed with zstd", Start(b"\x28\xb5\x2f\xfd"), UNPACK),
    it_is("compressed with bzip2", Start(b"BZh9"), UNPACK),
    it_is("compressed with xz", Start(b"\xfd7zXZ"), UNPACK),
    it_is("a 7-Zip archive", Start(b"7z\xbc\xaf"), UNPACK),
    it_is("a saved state", Start(b"\x89gridfold"), "`gridfold merge` reads it"),
    it_is("HDF5", Start(b"\x89HDF"), CONVERT),
    it_is("a TIFF raster", Start(b"II*\0"), "`gdal_translate -of XYZ` makes points of it"),
    it_is("a PDF document", Start(b"%PDF-"), CONVERT),
    it_is("a Git LFS pointer", Start(b"version https://git-lfs"), "`git lfs pull` fetches the file itself"),
    it_is("a VTK file", Start(b"# vtk DataFile"), CONVERT),
    it_is("a VRML scene", Start(b"#VRML"), CONVERT),
    it_is("a Gmsh mesh", Start(b"$MeshFormat"), CONVERT),
    it_is("a Surfer grid", Start(b"DSAA"), "`gdal_translate -of XYZ` makes points of it"),
    it_is("an ESRI ASCII grid", Words(&["ncols", "nrows"]), "`gdal_translate -of XYZ` makes points of it"),
    it_is("an STL mesh", Words(&["facet", "vertex"]), CONVERT),
    it_is("a DXF drawing", Words(&["0", "section"]), CONVERT),
    it_is("PLY with a damaged first line", Words(&["element", "property"]), AGAIN),
    it_is("PLY with a damaged header", Words(&["end_header"]), AGAIN),
    it_is("PCD with a damaged header", Words(&["width", "points", "data"]), AGAIN),
    it_is("an OBJ mesh", Shape("obj", is_obj), CONVERT),
    it_is("an OFF mesh", Shape("off", is_off), CONVERT),
    it_is("a PTX scan, whose points need its transform", Shape("ptx", is_ptx), "export it as E57 or PTS"),
    it_is("a list of files", Lines(is_list), "to read those, write @ before its name"),
    it_is("JSON", Shape("json", is_json), CONVERT),
    it_is("XML or a web page", Shape("xml", is_markup), "if it was downloaded, this may be the server's error page"),
];

/// Fails if `head` is the start of one of the formats above.
pub(super) fn refuse(head: &[u8], extension: &str) -> Result<()> {
    let text = crate::util::text::decode(head).to_lowercase();
    let lines = text.split(['\n', '\r']).map(|line| line.split_whitespace().collect::<Vec<_>>());
    let lines: Vec<_> = lines.filter(|words| words.first().is_some_and(|word| !word.starts_with('#'))).collect();
    let matches = |foreign: &&Foreign| match foreign.mark {
        Start(bytes) => head.starts_with(bytes),
        Words(words) => words.iter().all(|word| lines.iter().any(|line| line[0] == *word)),
        Shape(usual, test) => extension == usual || !lines.is_empty() && test(&lines),
        Lines(test) => !lines.is_empty() && test(&lines),
    };
    match FOREIGN.iter().find(matches) {
        Some(Foreign { name, remedy, .. }) => Err(Error::input(format!("it is {name}")).help(*remedy)),
        None => Ok(()),
    }
}

pub(super) fn is_web_page(head: &[u8]) -> bool {
    let head = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head).trim_ascii_start().to_ascii_lowercase();
    MARKUP.iter().any(|start| head.starts_with(start.as_bytes()))
}

/// A file of points may have a file's name for its title, but not in its next line too.
fn is_list(lines: &[Vec<&str>]) -> bool {
    let is_name =
        |word: &str| crate::storage::is_url(word.as_ref()) || word.ends_with(".las") || word.ends_with(".laz");
    lines.iter().take(2).all(|line| matches!(line[..], [word] if is_name(word) && !word.contains([',', ';', '|'])))
}

fn is_obj(lines: &[Vec<&str>]) -> bool {
    ["v", "o", "g", "mtllib"].contains(&lines[0][0]) && lines.iter().any(|line| line[0] == "v" && line.len() >= 4)
}

/// In an OFF mesh, the counts may share the first line with the keyword.
fn is_off(lines: &[Vec<&str>]) -> bool {
    let letters = lines[0].concat().replace(|c: char| c.is_ascii_digit(), "");
    ["off", "coff", "noff", "cnoff"].contains(&letters.as_str())
}

/// A PTX scan begins with two counts, a position and three axes, and a matrix.
fn is_ptx(lines: &[Vec<&str>]) -> bool {
    lines.iter().map(Vec::len).take(10).eq([1, 1, 3, 3, 3, 3, 4, 4, 4, 4])
}

/// A title in brackets, such as `[Points]`, is not JSON.
fn is_json(lines: &[Vec<&str>]) -> bool {
    let rest = lines[0][0].strip_prefix(['{', '[']);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(|c: char| "\"{[-".contains(c) || c.is_ascii_digit()))
}

fn is_markup(lines: &[Vec<&str>]) -> bool {
    MARKUP.iter().any(|start| lines[0][0].starts_with(start))
}
