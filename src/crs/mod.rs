//! Coordinate reference systems. They are carried from input to output and compared, never transformed.

mod epsg;
mod keys;
mod wkt;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

pub(crate) use keys::GeoKeys;

use crate::error::{Error, Result};

/// A coordinate reference system, as an input states it or as parsed from `EPSG:2154`, `EPSG:2154+5720` or WKT.
#[derive(Clone, Debug, PartialEq)]
pub struct Crs(Arc<Definition>);

#[derive(Debug, PartialEq)]
struct Definition {
    keys: GeoKeys,
    wkt: Option<String>,
    identity: Identity,
}

/// What can be told of a system without a database of them.
#[derive(Debug, Default, PartialEq)]
struct Identity {
    name: Option<String>,
    code: Option<u32>,
    vertical_code: Option<u32>,
    unit: Option<Unit>,
    vertical_unit: Option<Unit>,
    /// The code of a projection alone, such as a UTM zone's, in a system that has none.
    projection: Option<u16>,
    /// The numbers that define a projection, sorted, since writers name and order them differently.
    parameters: Vec<f64>,
}

impl Identity {
    /// The horizontal and the vertical code, as keys hold them.
    fn codes(&self) -> Option<(u16, Option<u16>)> {
        Some((self.code?.try_into().ok()?, self.vertical_code.and_then(|code| code.try_into().ok())))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Unit {
    Metre,
    Foot,
    SurveyFoot,
    Degree,
}

impl Unit {
    fn symbol(self) -> &'static str {
        match self {
            Self::Metre => "m",
            Self::Foot => "ft",
            Self::SurveyFoot => "US ft",
            Self::Degree => "deg",
        }
    }
}

impl Crs {
    pub(crate) fn from_keys(keys: GeoKeys) -> Self {
        keys.wkt()
            .and_then(|wkt| Self::from_wkt(&wkt))
            .unwrap_or_else(|| Self(Arc::new(Definition { identity: keys.identity(), keys, wkt: None })))
    }

    /// `None` if the text is not WKT at all. It need not be valid beyond its brackets.
    pub(crate) fn from_wkt(text: &str) -> Option<Self> {
        let text = text.trim();
        let identity = wkt::identity(text)?;
        Some(Self(Arc::new(Definition { keys: GeoKeys::for_wkt(text)?, wkt: Some(text.to_owned()), identity })))
    }

    /// The EPSG code of the horizontal system, if one is stated.
    pub fn epsg(&self) -> Option<u32> {
        self.0.identity.code
    }

    /// The WKT, if that is how the system was stated.
    pub fn wkt(&self) -> Option<&str> {
        self.0.wkt.as_deref()
    }

    /// The WKT as stated, or else that of its codes. With it comes whether it says all that is stated of the heights.
    pub(crate) fn to_wkt(&self) -> Option<(String, bool)> {
        if let Some(stated) = self.wkt() {
            return Some((stated.into(), true));
        }
        let (Identity { vertical_code, vertical_unit, .. }, horizontal) = (&self.0.identity, self.listed()?.wkt);
        let heights = vertical_code.and_then(epsg::vertical);
        Some(match heights.filter(|listed| vertical_unit.is_none() || *vertical_unit == listed.unit) {
            Some(heights) => {
                let name = |wkt: &'static str| wkt.split('"').nth(1).unwrap_or_default();
                (
                    format!(r#"COMPD_CS["{} + {}",{horizontal},{}]"#, name(horizontal), name(heights.wkt), heights.wkt),
                    true,
                )
            }
            None => (horizontal.into(), vertical_code.is_none() && vertical_unit.is_none()),
        })
    }

    /// The WKT as stated, or else its codes, as [`from_str`](Self::from_str) reads them.
    pub(crate) fn to_text(&self) -> Option<String> {
        let codes = || {
            let unlisted = epsg::horizontal(self.epsg()?).is_none();
            (unlisted || self.listed().is_some()).then_some(format!("EPSG:{}{}", self.epsg()?, self.vertical_suffix()))
        };
        self.wkt().map(String::from).or_else(codes)
    }

    /// What its code stands for, unless it has another unit than that.
    fn listed(&self) -> Option<epsg::Listed> {
        epsg::horizontal(self.epsg()?).filter(|listed| listed.unit == self.0.identity.unit)
    }

    fn vertical_suffix(&self) -> String {
        self.0.identity.vertical_code.map(|code| format!("+{code}")).unwrap_or_default()
    }

    /// The unit of `x` and `y`, if it is known: `m`, `ft`, `US ft` or `deg`.
    pub fn unit(&self) -> Option<&'static str> {
        self.0.identity.unit.map(Unit::symbol)
    }

    /// Its name with its units, which may be all that sets two systems apart.
    pub(crate) fn in_full(&self) -> String {
        let Identity { unit, vertical_unit, .. } = self.0.identity;
        let units = [("in", unit), ("with heights in", vertical_unit)].into_iter();
        units
            .filter_map(|(words, unit)| Some(format!(", {words} {}", unit?.symbol())))
            .fold(self.to_string(), |a, b| a + &b)
    }

    pub(crate) fn keys(&self) -> &GeoKeys {
        &self.0.keys
    }

    /// Whether both are the same system, however each was written down. What only one of them states is let pass.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        fn conflict<T: PartialEq>(a: Option<T>, b: Option<T>) -> bool {
            a.zip(b).is_some_and(|(a, b)| a != b)
        }
        let (a, b) = (&self.0.identity, &other.0.identity);
        let units = conflict(a.unit, b.unit) || conflict(a.vertical_unit, b.vertical_unit);
        if units || conflict(a.vertical_code, b.vertical_code) {
            return false;
        }
        if let (Some(a), Some(b)) = (a.code, b.code) {
            return a == b;
        }
        if conflict(a.projection, b.projection) {
            return false;
        }
        let letters = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        let same_name = a.name.as_deref().zip(b.name.as_deref()).is_some_and(|(a, b)| letters(a) == letters(b));
        let near = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-9 * a.abs().max(1.0);
        let same_numbers = a.parameters.len() == b.parameters.len() && a.parameters.iter().zip(&b.parameters).all(near);
        self == other || same_name && (same_numbers || a.parameters.is_empty() || b.parameters.is_empty())
    }
}

impl FromStr for Crs {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let codes = text.to_ascii_uppercase().replace("EPSG:", "");
        let codes: Option<Vec<u16>> = codes.split('+').map(|code| code.trim().parse::<u16>().ok()).collect();
        match codes.as_deref() {
            Some(&[code]) => GeoKeys::for_code(code, None).map(Self::from_keys),
            Some(&[code, vertical]) => GeoKeys::for_code(code, Some(vertical)).map(Self::from_keys),
            _ => Self::from_wkt(text).ok_or_else(|| {
                Error::usage(format!("`{:.60}` is not a CRS", text.trim()))
                    .help("write it like EPSG:2154 or EPSG:2154+5720, or as WKT")
            }),
        }
    }
}

impl fmt::Display for Crs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (identity, vertical) = (&self.0.identity, self.vertical_suffix());
        match (&identity.name, identity.code) {
            (Some(name), Some(code)) => write!(f, "{name} (EPSG:{code}{vertical})"),
            (None, Some(code)) => write!(f, "EPSG:{code}{vertical}"),
            (Some(name), None) => f.write_str(name),
            (None, None) => f.write_str("a user-defined system"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UTM: &str = r#"PROJCS["WGS 84 / UTM zone 31N",GEOGCS["WGS 84",UNIT["degree",0.0174532925199433],
        AUTHORITY["EPSG","4326"]],PARAMETER["central_meridian",3],UNIT["metre",1,AUTHORITY["EPSG","9001"]]]"#;

    fn crs(text: &str) -> Crs {
        text.parse().unwrap()
    }

    #[test]
    fn a_units_code_is_not_the_systems() {
        assert_eq!((crs(UTM).epsg(), crs(UTM).unit()), (None, Some("m")));
    }

    #[test]
    fn codes_know_their_units() {
        let units = ["EPSG:2154", "epsg:6318", "2992", "EPSG:2263+6360"].map(|text| crs(text).unit().unwrap());
        assert_eq!(units, ["m", "deg", "ft", "US ft"]);
        assert!(["EPSG:1", "EPSG:", "Lambert"].iter().all(|text| text.parse::<Crs>().is_err()));
    }

    #[test]
    fn spellings_of_one_system_agree_and_others_do_not() {
        let coded = crs(r#"COMPOUNDCRS["both",PROJCRS["UTM",CS[Cartesian,2],AXIS["E",east,LENGTHUNIT["metre",1]],
            ID["EPSG",32631]],VERTCRS["height",ID["EPSG",5720]]]"#);
        assert_eq!(coded.to_string(), "UTM (EPSG:32631+5720)");
        assert!(coded.agrees_with(&crs("EPSG:32631")));
        assert!(!coded.agrees_with(&crs("EPSG:32632")));
        assert!(!coded.agrees_with(&crs("EPSG:32631+5703")));
        assert!(crs(UTM).agrees_with(&crs(&UTM.replace("WGS 84 / UTM zone", "WGS_84_UTM_Zone"))));
        assert!(!crs(UTM).agrees_with(&crs(&UTM.replace(",3]", ",9]"))));
    }

    fn keyed(keys: &[[u16; 2]]) -> Crs {
        let rows = keys.iter().flat_map(|&[id, value]| [id, 0, 1, value]);
        let directory = Vec::from_iter([1, 1, 0, keys.len() as u16].into_iter().chain(rows));
        Crs::from_keys(GeoKeys::parse(bytemuck::cast_slice(&directory), &[], b"").unwrap())
    }

    /// Each key's id and value.
    fn in_raster(crs: &Crs) -> Vec<[u16; 2]> {
        crs.keys().for_raster().directory(1).chunks(4).skip(1).map(|key| [key[0], key[3]]).collect()
    }

    #[test]
    fn a_raster_has_the_keys_that_geotiff_requires() {
        assert_eq!(in_raster(&keyed(&[[2048, 4269]])), [[1024, 2], [1025, 1], [2048, 4269]]);
        assert_eq!(in_raster(&keyed(&[[1024, 0], [1025, 2], [3072, 2154]])), [[1024, 1], [1025, 1], [3072, 2154]]);
        assert_eq!(in_raster(&crs("EPSG:4978")), [[1024, 3], [1025, 1], [2048, 4978]]);
        assert_eq!(in_raster(&crs("EPSG:7415")), [[1024, 1], [1025, 1], [3072, 28992], [4096, 5709]]);
        let heights = |code, unit| in_raster(&keyed(&[[3072, 26910], [4096, code], [4099, unit]])).split_off(3);
        assert_eq!(heights(5703, 9001), [[4096, 5703], [4099, 9001]]);
        assert_eq!(heights(5703, 9003), [[4096, 32767], [4098, 5103], [4099, 9003]]);
        assert_eq!(heights(5103, 9001), [[4096, 32767], [4098, 5103], [4099, 9001]]);
    }

    #[test]
    fn wkt_is_shortened_to_what_gdal_reads() {
        let (long, cited) = ("a [word], ".repeat(300), |text: &str| crs(text).keys().for_raster().wkt());
        let wordy = format!("PROJCRS[\"a b\",\n  USAGE[SCOPE[\"{long}\"]],\n  ID[\"EPSG\", 2154]]");
        assert_eq!(cited(&wordy).unwrap(), r#"PROJCRS["a b",ID["EPSG",2154]]"#);
        assert_eq!(in_raster(&crs(&wordy.replace("USAGE[SCOPE", "A[B"))), [[1024, 1], [1025, 1], [3072, 2154]]);
        assert_eq!(cited(&format!(r#"PROJCRS["c",ID["{long}",1]]"#)).unwrap(), r#"PROJCRS["c"]"#);
        assert_eq!(cited(UTM).unwrap(), UTM);
    }

    #[test]
    fn codes_become_text_with_their_heights_and_never_in_another_unit() {
        let (text, whole) = crs("EPSG:2263+6360").to_wkt().unwrap();
        let expected = "NAD83 / New York Long Island (ftUS) (EPSG:2263+6360), in US ft, with heights in US ft";
        assert_eq!((crs(&text).in_full().as_str(), whole), (expected, true));
        assert!(!keyed(&[[3072, 26910], [4096, 5703], [4099, 9003]]).to_wkt().unwrap().1);
        assert_eq!(crs("EPSG:2154+5720").to_text().unwrap(), "EPSG:2154+5720");
        let in_feet = keyed(&[[3072, 26910], [3076, 9002]]);
        assert_eq!((in_feet.to_wkt(), in_feet.to_text(), crs("EPSG:2314").unit()), (None, None, None));
    }

    #[test]
    fn heights_in_other_units_do_not_agree() {
        let [metres, feet] = [9001, 9003].map(|unit| keyed(&[[3072, 26910], [4099, unit]]));
        assert!(!metres.agrees_with(&feet) && feet.agrees_with(&crs("EPSG:26910")));
    }
}
