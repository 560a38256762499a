//! Coordinate reference systems. They are carried from input to output and compared, never transformed.
//!
//! A description (a code, WKT, PROJJSON or GeoTIFF keys) is parsed once, into a [`System`]. Every comparison and every
//! writer works from that, so how a system was spelt makes no difference.

mod common;
mod compare;
mod describe;
mod keys;
mod methods;
mod projection;
mod projjson;
mod registry;
mod resolve;
mod system;
#[cfg(test)]
mod tests;
mod unit;
mod wkt;

use std::str::FromStr;
use std::sync::{Arc, OnceLock};

pub(crate) use common::CommonCrs;
use compare::Difference;
pub(crate) use keys::GeoKeys;
use system::{Horizontal, System, Vertical};

use crate::util::error::{Error, Result};

/// A coordinate reference system, as an input states it or as parsed from `EPSG:2154`, `EPSG:2154+5720`, WKT or PROJJSON.
///
/// `==` compares the descriptions. Jobs compare their meanings.
#[derive(Clone, Debug, PartialEq)]
pub struct Crs(Arc<Parsed>);

#[derive(Clone, Debug)]
struct Parsed {
    description: Description,
    /// The name in the description. A bare code has none.
    stated_name: Option<String>,
    system: System,
    /// The system with its EPSG code, if it stated none and the registry has one. Finding the code takes a search.
    identified: OnceLock<System>,
    is_given: bool,
}

/// What was stated. A saved state keeps this.
#[derive(Clone, Debug, PartialEq)]
enum Description {
    Keys(GeoKeys),
    Wkt { text: String, is_well_formed: bool },
}

impl PartialEq for Parsed {
    fn eq(&self, other: &Self) -> bool {
        self.description == other.description
    }
}

impl Crs {
    fn new(description: Description, stated: System) -> Self {
        let stated_name = stated.horizontal.name.clone();
        let system = resolve::resolve(stated);
        Self(Arc::new(Parsed { description, stated_name, system, identified: OnceLock::new(), is_given: false }))
    }

    pub(crate) fn from_keys(keys: GeoKeys) -> Self {
        let cited = keys.wkt().and_then(|text| Self::from_wkt(&text));
        let own = Self::new(Description::Keys(keys.clone()), keys::read::system(&keys));
        // Keys that cite WKT give way to it, unless they have a code.
        let cited = match cited {
            Some(cited) if own.0.system.horizontal.code.is_none() => cited,
            _ => return own,
        };
        if own.0.system.vertical.is_none() || cited.0.system.vertical.is_some() {
            return cited;
        }
        let horizontal = cited.0.system.horizontal.clone();
        Self::from_system(&System { horizontal, vertical: own.0.system.vertical.clone() }).unwrap_or(cited)
    }

    /// `None` if the text is not WKT at all. Misplaced brackets and missing parts are put up with.
    pub(crate) fn from_wkt(text: &str) -> Option<Self> {
        let tree = wkt::Tree::parse(text)?;
        let description = Description::Wkt { text: text.trim().into(), is_well_formed: tree.is_well_formed };
        Some(Self::new(description, wkt::read::system(&tree.top)?))
    }

    pub(crate) fn from_projjson(json: &serde_json::Value) -> Option<Self> {
        // Older GeoParquet files have WKT in its place.
        if let Some(text) = json.as_str() {
            return Self::from_text(text);
        }
        let system = resolve::resolve(wkt::read::system(&projjson::tree(json))?);
        let as_wkt = Self::from_system(&system)?;
        let as_codes =
            Self::from_codes(&as_wkt.0.system).filter(|codes| codes.0.system.vertical == as_wkt.0.system.vertical);
        Some(as_codes.unwrap_or(as_wkt))
    }

    /// Parses codes, WKT or PROJJSON from a file. A code that is not in the registry is kept, though a user's is
    /// refused.
    pub(crate) fn from_text(text: &str) -> Option<Self> {
        let text = text.trim();
        if text.starts_with('{') {
            return Self::from_projjson(&serde_json::from_str(text).ok()?);
        }
        let Some((code, vertical_code)) = codes(text) else { return Self::from_wkt(text) };
        let listed = registry::system(code).unwrap_or_default();
        let horizontal = Horizontal { code: listed.horizontal.code.or(Some(code)), ..listed.horizontal };
        let vertical = vertical_code.map(|code| Vertical { code: Some(code), ..Vertical::default() });
        Self::from_codes(&System { horizontal, vertical: vertical.or(listed.vertical) })
    }

    fn from_codes(system: &System) -> Option<Self> {
        system.horizontal.code?;
        keys::write::system(system).map(Self::from_keys)
    }

    fn from_system(system: &System) -> Option<Self> {
        Self::from_wkt(&describe::wkt1(system))
    }

    /// The first of a file's descriptions, in its order of preference, that defines a system.
    ///
    /// A later description is taken if it is the same system and says more of the heights.
    pub(crate) fn best_of(descriptions: impl IntoIterator<Item = Self>) -> Option<Self> {
        descriptions.into_iter().reduce(|best, next| {
            let is_usable = |crs: &Self| crs.0.system.horizontal.is_defined() || crs.0.system.horizontal.code.is_some();
            let replaces = match is_usable(&best) {
                true => next.detail() > best.detail() && best.difference(&next).is_none(),
                false => is_usable(&next) || best.is_partial(),
            };
            if replaces { next } else { best }
        })
    }

    /// The EPSG code of the horizontal system, if it has one. A code that is stated with another unit is not its own.
    pub fn epsg(&self) -> Option<u32> {
        self.identified().horizontal.code
    }

    /// The WKT, if that is how the system was stated. [`to_text`](Self::to_text) describes any system.
    pub fn wkt(&self) -> Option<&str> {
        match &self.0.description {
            Description::Wkt { text, .. } => Some(text),
            Description::Keys(_) => None,
        }
    }

    /// The GeoTIFF keys, if that is how the system was stated.
    pub(crate) fn stated_keys(&self) -> Option<&GeoKeys> {
        match &self.0.description {
            Description::Keys(keys) => Some(keys),
            Description::Wkt { .. } => None,
        }
    }

    /// The unit of `x` and `y`, if it is known: `m`, `ft`, `US ft` or `deg`.
    pub fn unit(&self) -> Option<&'static str> {
        self.0.system.horizontal.unit.as_ref()?.symbol
    }

    /// The unit of `z`, if it is stated: `m`, `ft` or `US ft`.
    pub fn vertical_unit(&self) -> Option<&'static str> {
        self.0.system.vertical.as_ref()?.unit.as_ref()?.symbol
    }

    /// How many metres the unit of `x` and `y` is, and that of `z`. With none stated, they are metres, and `z` is as `x`.
    pub(crate) fn metres_per_unit(&self) -> [f64; 2] {
        let system = &self.0.system;
        let across = system.horizontal.unit.as_ref().map_or(1.0, |unit| unit.size);
        let up = system.vertical.as_ref().and_then(|vertical| vertical.unit.as_ref());
        [across, up.map_or(across, |unit| unit.size)]
    }

    /// Whether `x`, `y` and `z` are measured from the Earth's centre.
    pub(crate) fn is_geocentric(&self) -> bool {
        self.0.system.horizontal.kind == system::Kind::Geocentric
    }

    /// Whether `x` and `y` are angles.
    pub(crate) fn is_geographic(&self) -> bool {
        self.0.system.horizontal.kind == system::Kind::Geographic
    }

    /// Whether both are the same system, and say as much of its heights.
    pub(crate) fn means(&self, other: &Self) -> bool {
        self.difference(other).is_none() && self.detail() == other.detail()
    }

    fn difference(&self, other: &Self) -> Option<Difference> {
        if self == other { None } else { compare::difference(&self.0.system, &other.0.system) }
    }

    fn identified(&self) -> &System {
        let system = &self.0.system;
        if system.horizontal.code.is_some() {
            return system;
        }
        self.0.identified.get_or_init(|| System {
            horizontal: registry::identify(&system.horizontal).unwrap_or_else(|| system.horizontal.clone()),
            vertical: system.vertical.clone(),
        })
    }

    /// Whether the description has only a unit or heights, and names no system. Such a description can contradict
    /// another input, but is not handed on.
    pub(crate) fn is_partial(&self) -> bool {
        self.stated_keys().is_some_and(|keys| !keys.names_a_system())
    }

    /// Whether the system came from the user, and not from a file.
    pub(crate) fn is_given(&self) -> bool {
        self.0.is_given
    }

    pub(crate) fn has_vertical_datum(&self) -> bool {
        self.0.system.vertical.as_ref().is_some_and(Vertical::has_datum)
    }

    /// Whether a vertical datum is stated, and a vertical unit. Of two systems that agree, the greater pair says more.
    fn detail(&self) -> (bool, bool) {
        (self.has_vertical_datum(), self.0.system.vertical.as_ref().is_some_and(|vertical| vertical.unit.is_some()))
    }
}

/// The horizontal code and the vertical one, in text such as `2154`, `EPSG:2154+5720` or `urn:ogc:def:crs:EPSG::2154`.
fn codes(text: &str) -> Option<(u32, Option<u32>)> {
    let text = text.to_ascii_uppercase();
    let code = |word: &str| match word.trim().trim_start_matches("URN:OGC:DEF:CRS:") {
        // The order of the axes makes no difference here.
        "OGC:CRS84" | "OGC:1.3:CRS84" => Some(4326),
        word => word.trim_start_matches("EPSG:").trim_start_matches(':').trim().parse::<u16>().ok().map(u32::from),
    };
    match text.split_once('+') {
        Some((horizontal, vertical)) => Some((code(horizontal)?, Some(code(vertical)?))),
        None => Some((code(&text)?, None)),
    }
}

impl FromStr for Crs {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Some((code, _)) = codes(text).filter(|&(code, _)| !registry::is_horizontal(code)) {
            return Err(Error::usage(format!("EPSG:{code} is not a known horizontal CRS"))
                .help("check the code, or give the CRS as WKT"));
        }
        let crs = Self::from_text(text).ok_or_else(|| {
            Error::usage(format!("`{:.60}` is not a CRS", text.trim()))
                .help("write it like EPSG:2154 or EPSG:2154+5720, or as WKT or PROJJSON")
        })?;
        Ok(Self(Arc::new(Parsed { is_given: true, ..Arc::unwrap_or_clone(crs.0) })))
    }
}
