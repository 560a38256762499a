//! Points in well-known binary: either byte order, with ISO's codes or PostGIS's flags for Z, M and an SRID.

use parquet::errors::{ParquetError, Result};

use super::decode::{Decoder, each};
use super::strings::Strings;

/// A decoded point is x, y, z and m, with NaN for what it lacks.
pub(super) const WIDTH: usize = 4;

const POINT: u32 = 1;
/// The kinds of geometry, from code 1.
const KINDS: [&str; 7] =
    ["Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon", "GeometryCollection"];
/// The last code that ISO gives to a kind.
const LAST_KIND: u32 = 17;

const Z_FLAG: u32 = 1 << 31;
const M_FLAG: u32 = 1 << 30;
const SRID_FLAG: u32 = 1 << 29;

/// What a geometry's type code says.
#[derive(Clone, Copy)]
pub(super) struct Code {
    kind: u32,
    pub has_z: bool,
    pub has_m: bool,
    has_srid: bool,
}

impl Code {
    pub(super) fn new(code: u32) -> Option<Self> {
        let iso = code & !(Z_FLAG | M_FLAG | SRID_FLAG);
        let kind = iso % 1000;
        let thousands = iso / 1000;
        let has_z = code & Z_FLAG != 0 || thousands & 1 != 0;
        let has_m = code & M_FLAG != 0 || thousands & 2 != 0;
        let is_known = thousands <= 3 && (POINT..=LAST_KIND).contains(&kind);
        is_known.then_some(Self { kind, has_z, has_m, has_srid: code & SRID_FLAG != 0 })
    }

    /// The code with which a geometry begins.
    pub(super) fn of(geometry: &[u8]) -> Option<Self> {
        match *geometry.first_chunk::<5>()? {
            [0, code @ ..] => Self::new(u32::from_be_bytes(code)),
            [1, code @ ..] => Self::new(u32::from_le_bytes(code)),
            _ => None,
        }
    }
}

/// A row whose geometry cannot be read as a point.
#[derive(Debug)]
pub(super) struct NotAPoint {
    /// Counted from the start of its row group.
    pub row: u64,
    /// What it is instead. `None` if it is not well-known binary.
    pub kind: Option<&'static str>,
}

impl std::fmt::Display for NotAPoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "its row {} is not a point", self.row)
    }
}

impl std::error::Error for NotAPoint {}

/// The error is [`NotAPoint::kind`].
fn point(geometry: &[u8]) -> std::result::Result<[f64; WIDTH], Option<&'static str>> {
    let mut point = [f64::NAN; WIDTH];
    // Some writers have no bytes in place of a null.
    if geometry.is_empty() {
        return Ok(point);
    }
    let code = Code::of(geometry).ok_or(None)?;
    let is_little_endian = geometry[0] == 1;
    let body = geometry.get(if code.has_srid { 9 } else { 5 }..).ok_or(None)?;
    if code.kind != POINT {
        // Before NaN stood for an empty point, it was written as a collection of nothing.
        let kind = KINDS.get(code.kind as usize - 1).unwrap_or(&"curve or surface");
        return if body == [0; 4] { Ok(point) } else { Err(Some(kind)) };
    }
    if body.len() != size_of::<f64>() * (2 + usize::from(code.has_z) + usize::from(code.has_m)) {
        return Err(None);
    }
    let places = [0, 1, if code.has_z { 2 } else { 3 }, 3];
    for (&bytes, place) in body.as_chunks().0.iter().zip(places) {
        point[place] = if is_little_endian { f64::from_le_bytes(bytes) } else { f64::from_be_bytes(bytes) };
    }
    Ok(point)
}

pub(super) struct PointDecoder {
    geometries: Strings,
    points: Vec<[f64; WIDTH]>,
    /// The row of the first of the points.
    first_row: u64,
}

impl PointDecoder {
    pub(super) fn new(geometries: Strings) -> Self {
        Self { geometries, points: Vec::new(), first_row: 0 }
    }
}

impl Decoder for PointDecoder {
    fn advance(&mut self, rows: usize) -> Result<()> {
        self.first_row += self.points.len() as u64;
        self.points.clear();
        self.geometries.advance(rows)?;
        for (row, geometry) in (self.first_row..).zip(self.geometries.rows()) {
            let point = point(geometry.unwrap_or_default());
            self.points.push(point.map_err(|kind| ParquetError::External(Box::new(NotAPoint { row, kind })))?);
        }
        Ok(())
    }

    fn write(&self, first: usize, out: &mut [u8], _: &mut Vec<u8>) {
        each(&self.points.as_flattened()[first..], WIDTH, out, |&value| value);
    }
}
