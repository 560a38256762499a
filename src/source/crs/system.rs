//! What a coordinate reference system means, in one form whether it came from a code, WKT, PROJJSON or GeoTIFF keys.
//!
//! A part that the description leaves out is `None`.

use super::projection::Projection;
use super::unit::Unit;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct System {
    pub horizontal: Horizontal,
    pub vertical: Option<Vertical>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Kind {
    #[default]
    Projected,
    Geographic,
    Geocentric,
    /// A site's or an instrument's own frame, which is not tied to the Earth.
    Local,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Horizontal {
    pub kind: Kind,
    pub name: Option<String>,
    /// The system's EPSG code.
    pub code: Option<u32>,
    pub datum: Datum,
    pub projection: Option<Projection>,
    pub unit: Option<Unit>,
    /// Whether the axes point west and south although the projection's usually point east and north.
    pub reversed_axes: bool,
    /// Whether the directions of the axes were stated at all. WKT 1 often leaves them to the code.
    pub states_axes: bool,
    /// Text of the description that was not understood. It can still tell two undefined systems apart.
    pub remarks: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Datum {
    pub name: Option<String>,
    pub code: Option<u32>,
    /// The datums that earlier editions of the EPSG registry gave the same system. Files still name those.
    pub former_codes: Vec<u32>,
    pub ellipsoid: Option<Ellipsoid>,
    pub prime_meridian: Meridian,
    /// The parameters of a shift to WGS 84, which may be all that is said of a nameless datum.
    pub to_wgs84: Vec<f64>,
    /// The system of latitude and longitude on this datum.
    pub geographic_name: Option<String>,
    pub geographic_code: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Ellipsoid {
    pub name: Option<String>,
    /// In metres.
    pub semi_major_axis: f64,
    /// Zero for a sphere.
    pub inverse_flattening: f64,
}

/// The default is Greenwich.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Meridian {
    pub name: Option<String>,
    /// In degrees east of Greenwich.
    pub longitude: f64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Vertical {
    pub name: Option<String>,
    pub code: Option<u32>,
    pub datum_name: Option<String>,
    pub datum_code: Option<u32>,
    /// Whether heights are above the horizontal datum's ellipsoid, and so have no datum of their own.
    pub is_ellipsoidal: bool,
    pub is_depth: bool,
    pub unit: Option<Unit>,
}

impl Horizontal {
    /// Whether the description says enough to place a point on the Earth.
    pub(super) fn is_defined(&self) -> bool {
        let has_datum = self.datum.code.is_some() || self.datum.ellipsoid.is_some();
        match self.kind {
            Kind::Projected => has_datum && self.unit.is_some() && self.projection.is_some(),
            Kind::Geographic | Kind::Geocentric => has_datum && self.unit.is_some(),
            Kind::Local => false,
        }
    }
}

impl Ellipsoid {
    pub(super) fn from_axes(name: Option<String>, semi_major_axis: f64, semi_minor_axis: f64) -> Self {
        let difference = semi_major_axis - semi_minor_axis;
        let inverse_flattening = if difference == 0.0 { 0.0 } else { semi_major_axis / difference };
        Self { name, semi_major_axis, inverse_flattening }
    }

    pub(super) fn flattening(&self) -> f64 {
        if self.inverse_flattening == 0.0 { 0.0 } else { 1.0 / self.inverse_flattening }
    }

    pub(super) fn semi_minor_axis(&self) -> f64 {
        self.semi_major_axis * (1.0 - self.flattening())
    }
}

impl Meridian {
    pub(super) fn is_at(&self, longitude: f64) -> bool {
        (self.longitude - longitude).abs() < 1e-6
    }
}

impl Vertical {
    /// The datum's name, or else the system's, if either says anything.
    pub(super) fn known_name(&self) -> Option<&str> {
        [&self.datum_name, &self.name].into_iter().flatten().map(String::as_str).find(|name| !is_placeholder(name))
    }

    /// Whether the description says what heights are measured from, and not only their unit.
    pub(super) fn has_datum(&self) -> bool {
        self.is_ellipsoidal || self.code.is_some() || self.datum_code.is_some() || self.known_name().is_some()
    }
}

/// A name without its case and punctuation. A plus sign stays, since CH1903 and CH1903+ are two datums.
pub(super) fn plain(name: &str) -> String {
    // ESRI puts `D_` before the name of a datum.
    let name = name.strip_prefix("D_").unwrap_or(name);
    let letters = name.chars().filter(|&letter| letter.is_alphanumeric() || letter == '+');
    let plain: String = letters.flat_map(char::to_lowercase).collect();
    plain.trim_end_matches("ensemble").into()
}

/// Whether a name is a placeholder, such as `unknown`, that programs give to something nameless.
pub(super) fn is_placeholder(name: &str) -> bool {
    const BEGINNINGS: [&str; 6] = ["unknown", "unnamed", "undefined", "unspecified", "notspecified", "userdefined"];
    let name = plain(name);
    name.is_empty() || BEGINNINGS.iter().any(|beginning| name.starts_with(beginning))
}

/// Whether two names differ only in spelling. All placeholders count as one name.
pub(super) fn same_name(a: Option<&str>, b: Option<&str>) -> bool {
    let meaning = |name: Option<&str>| name.filter(|name| !is_placeholder(name)).map(plain);
    meaning(a) == meaning(b)
}
