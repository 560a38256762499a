//! A [`Crs`] in each form that outputs and messages need. All come from the one parsed system.

use std::fmt;

use super::keys::{self, GeoKeys};
use super::system::{System, Vertical};
use super::{Crs, Description, registry, wkt};

impl Crs {
    /// The whole system, as PROJ, GDAL and [`from_str`](std::str::FromStr::from_str) read it.
    ///
    /// That is the WKT that was stated; or else `EPSG:2154` or `EPSG:2154+5720`, if codes say everything; or else WKT 1.
    pub fn to_text(&self) -> String {
        if let Some(stated) = self.sound_wkt() {
            return stated.into();
        }
        let system = self.identified();
        let vertical_code = separate_heights(system).map(|vertical| vertical.code.filter(|_| !vertical.is_ellipsoidal));
        match (system.horizontal.code, vertical_code) {
            (Some(code), None) => format!("EPSG:{code}"),
            (Some(code), Some(Some(vertical))) => format!("EPSG:{code}+{vertical}"),
            _ => wkt1(system),
        }
    }

    /// The WKT that was stated, or else WKT 1. `None` if only GeoTIFF keys can say all that is known.
    pub(crate) fn to_wkt(&self) -> Option<String> {
        if let Some(stated) = self.sound_wkt() {
            return Some(stated.into());
        }
        let system = self.identified();
        (system.horizontal.is_defined() || self.wkt().is_some()).then(|| wkt1(system))
    }

    /// The keys for LAS: an EPSG code wherever the system has one, and else its definition.
    pub(crate) fn to_keys(&self) -> GeoKeys {
        let system = self.identified();
        let is_listed = system.horizontal.code.is_some() && system.horizontal.is_defined();
        match &self.0.description {
            Description::Keys(stated) if !is_listed => keys::write::corrected(stated, system),
            _ => keys::write::system(system).unwrap_or_else(|| keys::write::citing(&self.short_wkt())),
        }
    }

    /// The keys for a GeoTIFF.
    pub(crate) fn to_raster_keys(&self) -> GeoKeys {
        keys::write::for_raster(self.to_keys())
    }

    /// The system's name with its units and its heights, which may be all that sets two systems apart.
    pub(crate) fn in_full(&self) -> String {
        let System { horizontal, vertical } = &self.0.system;
        let mut text = self.to_string();
        if let Some(datum) = &horizontal.datum.name
            && horizontal.code.is_none()
        {
            text += &format!(", on the datum {datum}");
        }
        if let Some(unit) = &horizontal.unit {
            text += &format!(", in {}", unit.label());
        }
        let Some(vertical) = vertical else { return text };
        text += if vertical.is_depth { ", with depths" } else { ", with heights" };
        if let Some(unit) = &vertical.unit {
            text += &format!(" in {}", unit.label());
        }
        if vertical.is_ellipsoidal {
            text += " above the ellipsoid";
        } else if let Some(datum) = vertical.known_name() {
            text += &format!(" from {datum}");
        }
        text
    }

    /// The stated WKT, unless other readers would refuse its brackets.
    fn sound_wkt(&self) -> Option<&str> {
        match &self.0.description {
            Description::Wkt { text, is_well_formed: true } => Some(text),
            _ => None,
        }
    }

    /// WKT that fits in a citation.
    fn short_wkt(&self) -> String {
        let brief = self.sound_wkt().map(wkt::without_prose);
        brief.filter(|text| text.len() <= keys::write::LONGEST_WKT).unwrap_or_else(|| wkt1(self.identified()))
    }
}

/// The vertical system, unless the horizontal one implies all that it says.
fn separate_heights(system: &System) -> Option<&Vertical> {
    let vertical = system.vertical.as_ref()?;
    let has_three_axes = vertical.code.is_some() && vertical.code == system.horizontal.code;
    let repeats_the_unit = !vertical.has_datum() && vertical.unit == system.horizontal.unit;
    (!has_three_axes && !repeats_the_unit).then_some(vertical)
}

pub(super) fn wkt1(system: &System) -> String {
    let horizontal = &system.horizontal;
    let text = registry::wkt1(horizontal).unwrap_or_else(|| wkt::write::horizontal(horizontal));
    match separate_heights(system) {
        Some(vertical) => {
            // Readers need a unit, and heights that state none are usually in that of the map.
            let map_unit = if horizontal.projection.is_some() { horizontal.unit.clone() } else { None };
            let vertical = Vertical { unit: vertical.unit.clone().or(map_unit), ..vertical.clone() };
            wkt::write::compound(horizontal.name.as_deref(), &text, &vertical)
        }
        None => text,
    }
}

impl fmt::Display for Crs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let system = &self.0.system;
        let Some(code) = system.horizontal.code else {
            let nameless = if self.is_partial() { "a system that it does not name" } else { "a user-defined system" };
            return f.write_str(system.horizontal.name.as_deref().unwrap_or(nameless));
        };
        let vertical_code = separate_heights(system).and_then(|vertical| vertical.code);
        let vertical = vertical_code.map(|code| format!("+{code}")).unwrap_or_default();
        match &self.0.stated_name {
            Some(name) => write!(f, "{name} (EPSG:{code}{vertical})"),
            None => write!(f, "EPSG:{code}{vertical}"),
        }
    }
}
