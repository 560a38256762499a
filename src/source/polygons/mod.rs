//! Polygons from GeoJSON and Shapefiles, and an index that finds the polygons which hold a point.

mod attributes;
mod dbf;
mod geojson;
mod index;
mod leaf;
mod orientation;
mod quadtree;
mod shapefile;
mod shapes;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use attributes::Attribute;
pub(crate) use index::{Coverage, PolygonIndex, Search};
use serde_json::Value;
pub(crate) use shapes::{Bounds, Shape, Shapes};

use crate::source::crs::{CommonCrs, Crs};
use crate::storage;
use crate::util::error::{Error, Result};
use crate::util::{naming, text};

/// Polygons with their attributes, for [`Job::clip`](crate::Job::clip) and [`Job::zones`](crate::Job::zones).
///
/// Clones share the vertices and their index.
///
/// ```
/// # use gridfold::{Columns, Job, Polygons, Session};
/// let plot = Polygons::from_geojson(r#"{"type": "Polygon", "coordinates": [[[0, 0], [4, 0], [0, 4], [0, 0]]]}"#)?;
/// let points = Columns::xyz(&[1.0, 1.0, 3.0], &[1.0, 2.0, 3.0], &[5.0, 7.0, 9.0])?;
/// let rows = Session::cpu().run(&Job::zones(&plot).stat("top=max(z)")?, &points)?;
/// assert_eq!(rows.array("top")?[0], 7.0);
/// # Ok::<(), gridfold::Error>(())
/// ```
#[derive(Clone)]
pub struct Polygons {
    pub(crate) layer: Arc<Layer>,
    pub(crate) shapes: Shapes,
    /// Whether a job fails if they do not overlap its points, and nothing says that both are in one system.
    pub(crate) must_overlap: bool,
}

/// All that is known of polygons, but for their vertices.
#[derive(Default)]
pub(crate) struct Layer {
    /// What messages call them.
    pub name: String,
    /// The files that they were read from.
    pub paths: Vec<PathBuf>,
    pub crs: Option<Crs>,
    pub attributes: Vec<Attribute>,
    /// The `id` member of each GeoJSON feature, or null. A Shapefile has none.
    pub ids: Vec<Value>,
    /// What a user should know of the attributes, in sentences.
    pub notes: Vec<String>,
}

impl Polygons {
    /// Reads a GeoJSON file, or a Shapefile's `.shp` with the `.dbf`, `.cpg` and `.prj` beside it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let given = path.as_ref();
        let path = &storage::shown(given);
        let bytes = storage::read(given)?;
        let read = || {
            expect_known_format(path, &bytes)?;
            let (shapes, mut layer) = match shapefile::is_shapefile(path, &bytes) {
                true => shapefile::read(given, &bytes)?,
                false => geojson::read(&text::decode(&bytes))?,
            };
            layer.paths.push(path.into());
            Self::new(shapes, Layer { name: path.display().to_string(), ..layer })
        };
        read().map_err(|error| error.reading(path))
    }

    /// Reads the text of a GeoJSON geometry, feature or feature collection.
    pub fn from_geojson(text: &str) -> Result<Self> {
        let read = || {
            let (shapes, layer) = geojson::read(text)?;
            Self::new(shapes, Layer { name: "the GeoJSON".into(), ..layer })
        };
        read().map_err(|error| error.under("cannot read the polygons"))
    }

    fn new(shapes: Vec<Shape>, layer: Layer) -> Result<Self> {
        Ok(Self { shapes: Shapes::new(shapes)?, layer: Arc::new(layer), must_overlap: true })
    }

    /// How many features there are, with a geometry or without. Each is one zone.
    pub fn count(&self) -> usize {
        self.shapes.len()
    }

    /// The coordinate reference system that the file states, if any.
    pub fn crs(&self) -> Option<&Crs> {
        self.layer.crs.as_ref()
    }

    /// The same polygons, for a job on a part of a cloud, which they need not overlap.
    #[doc(hidden)]
    #[must_use]
    pub fn for_a_part(self) -> Self {
        Self { must_overlap: false, ..self }
    }

    /// Fails if the polygons miss points with these ranges of `x` and `y`, unless both state their system.
    #[doc(hidden)]
    pub fn expect_to_overlap(&self, points: [[f64; 2]; 2], points_state_crs: bool) -> Result<()> {
        let own = self.shapes.bounds();
        let overlaps = (0..2).all(|axis| own[axis][0] <= points[axis][1] && points[axis][0] <= own[axis][1]);
        if overlaps || points_state_crs && self.crs().is_some() {
            return Ok(());
        }
        let spell = |[x, y]: Bounds| format!("x from {} to {}, and y from {} to {}", x[0], x[1], y[0], y[1]);
        let could_be_degrees = |[x, y]: Bounds| x[0] >= -180.0 && x[1] <= 360.0 && y[0] >= -90.0 && y[1] <= 90.0;
        let cause = match (could_be_degrees(own), could_be_degrees(points)) {
            (true, false) => "the polygons seem to be in longitude and latitude, and the points in another CRS",
            (false, true) => "the points seem to be in longitude and latitude, and the polygons in another CRS",
            _ if self.crs().is_some() => "the points state no CRS, so they may be in another than the polygons",
            _ => "the polygons state no CRS, so they may be in another than the points",
        };
        Err(Error::input(format!("{} does not overlap the points", self.layer.name))
            .because(cause)
            .because(format!("the polygons have {}", spell(own)))
            .because(format!("the points have {}", spell(points)))
            .help(REPROJECT))
    }

    /// Fails if the points are in another coordinate reference system.
    pub(crate) fn expect_crs(&self, of_points: Option<&Crs>) -> Result<()> {
        let name = &self.layer.name;
        let mut common = CommonCrs::default();
        common.admit(name, self.crs())?;
        common.admit("the cloud", of_points).map_err(|error| error.under(format!("cannot use {name}")).help(REPROJECT))
    }

    /// Whether both are clones of one.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.layer, &other.layer)
    }
}

const REPROJECT: &str = "reproject the polygons to the points' CRS, with QGIS or `ogr2ogr -t_srs`";

/// Names the formats that polygons often come in, and that are not read.
fn expect_known_format(path: &Path, bytes: &[u8]) -> Result<()> {
    const CONVERT: &str = "convert it to GeoJSON or a Shapefile, with QGIS or `ogr2ogr`";
    let extension = naming::extension(path);
    let (what, remedy) = match (extension.as_str(), bytes) {
        ("dbf" | "shx" | "prj" | "cpg", _) => ("only a part of a Shapefile", "name the .shp file"),
        ("kml" | "kmz" | "gml" | "gpkg" | "fgb" | "parquet" | "dxf", _) => ("not GeoJSON or a Shapefile", CONVERT),
        (_, [b'P', b'K', 3, 4, ..]) => ("a zip archive", "unpack it, and name the .shp or .geojson file"),
        (_, [0x1f, 0x8b, ..]) => ("compressed with gzip", "unpack it"),
        _ => return Ok(()),
    };
    Err(Error::input(format!("it is {what}")).help(remedy))
}

impl fmt::Debug for Polygons {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Polygons").field("name", &self.layer.name).field("count", &self.count()).finish_non_exhaustive()
    }
}
