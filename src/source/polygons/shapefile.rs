//! Reads a Shapefile: the rings in its `.shp`, and what the files beside that say of them.

use std::fmt::Display;
use std::io::Cursor;
use std::path::{Path, PathBuf};

use shapefile::record::traits::HasXY;
use shapefile::{PolygonRing, ShapeReader};

use super::shapes::{Ring, area_of, bounds_of};
use super::{Layer, Shape, Shapes, dbf};
use crate::source::crs::Crs;
use crate::storage::{self, Companion};
use crate::util::error::{Error, Result};
use crate::util::{text, url};

/// The first four bytes of a `.shp` file.
const FILE_CODE: [u8; 4] = 9994u32.to_be_bytes();
/// A ring is within another if that holds the middles of most of this many of its edges. Rings may touch.
const SAMPLED_EDGES: usize = 7;

pub(super) fn is_shapefile(path: &Path, bytes: &[u8]) -> bool {
    bytes.starts_with(&FILE_CODE) || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("shp"))
}

pub(super) fn read(path: &Path, bytes: &[u8]) -> Result<(Vec<Shape>, Layer)> {
    let mut layer = Layer::default();
    let mut read_beside = |extension: &str| -> Result<Option<Vec<u8>>> {
        let Some((path, bytes)) = beside(path, extension)? else { return Ok(None) };
        layer.paths.push(path);
        Ok(Some(bytes))
    };
    let offsets = read_beside("shx")?;
    let table = read_beside("dbf")?;
    let code_page = read_beside("cpg")?;
    let projection = read_beside("prj")?;

    let mut shapes = shapes_in(bytes, offsets)?;
    if let Some(wkt) = projection.as_deref().map(text::decode).filter(|wkt| !wkt.trim().is_empty()) {
        layer.crs = Some(Crs::from_text(&wkt).ok_or_else(|| {
            Error::input("its .prj file is not WKT").help("remove that file if the points are in the same system")
        })?);
    }
    let Some(table) = table else {
        layer
            .notes
            .push(format!("{} has no .dbf file beside it, and so no attributes", storage::shown(path).display()));
        return Ok((shapes, layer));
    };
    let table = dbf::read(&table, code_page.as_deref().map(text::decode).as_deref())?;
    if table.is_deleted.len() != shapes.len() {
        let rows = table.is_deleted.len();
        return Err(damaged(format!("it has {} shapes, and its .dbf file has {rows} rows", shapes.len())));
    }
    let mut is_deleted = table.is_deleted.iter();
    shapes.retain(|_| is_deleted.next() == Some(&false));
    Ok((shapes, Layer { attributes: table.attributes, notes: table.notes, ..layer }))
}

/// The name and the bytes of the file of the same name with another extension, in either case.
fn beside(path: &Path, extension: &str) -> Result<Option<(PathBuf, Vec<u8>)>> {
    for extension in [extension.into(), extension.to_uppercase()] {
        let name = url::with_path(path, |path| path.with_extension(&extension));
        let companion = Companion::open(&name).map_err(|error| error.reading(&name))?;
        // Every Shapefile should have a table, so the signature is what keeps it back, and any .prj file with it.
        if companion.is_withheld() && extension == "dbf" {
            return Err(Error::input("its signed URL gives no access to the .dbf and .prj files beside it")
                .help("download its files together, or publish it as GeoJSON"));
        }
        if let Some(bytes) = companion.bytes().map_err(|error| error.reading(&name))? {
            return Ok(Some((storage::shown(&name), bytes)));
        }
    }
    Ok(None)
}

pub(super) fn damaged(cause: impl Display) -> Error {
    Error::input("the Shapefile is damaged or cut short").because(cause).help("copy or export all of its files again")
}

/// `number` counts the features from 1.
pub(super) fn not_a_polygon(number: usize, kind: impl Display) -> Error {
    Error::input(format!("feature {number} is a {kind}, and not a polygon"))
        .help("make polygons of points and lines first, as with Buffer in QGIS")
}

/// `offsets` is the `.shx` file. A file that was edited in place cannot be read without it.
fn shapes_in(bytes: &[u8], offsets: Option<Vec<u8>>) -> Result<Vec<Shape>> {
    let mut reader = match offsets {
        Some(offsets) => ShapeReader::with_shx(Cursor::new(bytes), Cursor::new(offsets)),
        None => ShapeReader::new(Cursor::new(bytes)),
    }
    .map_err(damaged)?;
    // The crate's iterator stops at the shape that is last in the file, which need not be the last in order.
    let records: Box<dyn Iterator<Item = _>> = match reader.shape_count() {
        Ok(count) => Box::new((0..count).map_while(|number| reader.read_nth_shape(number))),
        Err(_) => Box::new(reader.iter_shapes()),
    };
    let mut shapes = Vec::new();
    for (record, number) in records.zip(1..) {
        let rings = match record.map_err(|cause| damaged(format!("in feature {number}: {cause}")))? {
            shapefile::Shape::NullShape => Vec::new(),
            shapefile::Shape::Polygon(polygon) => rings_of(polygon.rings()),
            shapefile::Shape::PolygonM(polygon) => rings_of(polygon.rings()),
            shapefile::Shape::PolygonZ(polygon) => rings_of(polygon.rings()),
            other => return Err(not_a_polygon(number, other.shapetype())),
        };
        shapes.push(nested(rings));
    }
    Ok(shapes)
}

fn rings_of<P: HasXY>(rings: &[PolygonRing<P>]) -> Vec<Ring> {
    let vertices = |ring: &PolygonRing<P>| Vec::from_iter(ring.points().iter().map(|point| [point.x(), point.y()]));
    rings.iter().map(vertices).filter(|ring| !ring.is_empty()).collect()
}

/// Sorts rings into outlines and their holes by which is within which, since many writers wind them the wrong way.
fn nested(mut rings: Vec<Ring>) -> Shape {
    if rings.len() < 2 {
        return vec![rings];
    }
    rings.sort_by_cached_key(|ring| std::cmp::Reverse(area_of(ring).to_bits()));
    // Coordinates that are no use are reported later, with the number of their feature.
    let Ok(each) = Shapes::new(rings.iter().map(|ring| vec![vec![ring.clone()]]).collect()) else { return vec![rings] };
    let bounds = Vec::from_iter(rings.iter().map(bounds_of));
    let mut parts: Shape = Vec::new();
    // For each ring so far, its part if it is an outline.
    let mut outlines = Vec::new();
    for (number, ring) in rings.into_iter().enumerate() {
        let encloses = |&other: &usize| {
            let fits = |axis: usize| {
                bounds[other][axis][0] <= bounds[number][axis][0] && bounds[number][axis][1] <= bounds[other][axis][1]
            };
            other < number && fits(0) && fits(1)
        };
        let smallest_around = mostly_holding(&each, &ring).into_iter().rfind(encloses);
        match smallest_around.and_then(|around| outlines[around]) {
            Some(part) => {
                Vec::push(&mut parts[part], ring);
                outlines.push(None);
            }
            None => {
                outlines.push(Some::<usize>(parts.len()));
                parts.push(vec![ring]);
            }
        }
    }
    parts
}

/// The shapes that hold most of a sample of points along a ring, ascending.
fn mostly_holding(shapes: &Shapes, ring: &Ring) -> Vec<usize> {
    let edges = ring.windows(2).step_by(ring.len().div_ceil(SAMPLED_EDGES));
    let samples = edges.len();
    let around =
        |edge: &[[f64; 2]]| shapes.index().search(edge[0][0].midpoint(edge[1][0]), edge[0][1].midpoint(edge[1][1]));
    let mut found = Vec::from_iter(edges.flat_map(around));
    found.sort_unstable();
    found.chunk_by(|a, b| a == b).filter(|same| 2 * same.len() > samples).map(|same| same[0]).collect()
}
