//! GeoTIFF keys, which both LAS and GeoTIFF use to state a CRS.

use super::{Identity, Unit, epsg, wkt};
use crate::error::{Error, Result};

const MODEL: u16 = 1024;
const RASTER_TYPE: u16 = 1025;
const CITATION: u16 = 1026;
const GEOGRAPHIC: u16 = 2048;
const PROJECTED: u16 = 3072;
const PROJECTED_CITATION: u16 = 3073;
const PROJECTION: u16 = 3074;
const LINEAR_UNIT: u16 = 3076;
const VERTICAL: u16 = 4096;
const VERTICAL_DATUM: u16 = 4098;
const VERTICAL_UNIT: u16 = 4099;
const USER_DEFINED: u16 = 32767;

/// The values of [`MODEL`].
const IS_PROJECTED: u16 = 1;
const IS_GEOGRAPHIC: u16 = 2;
const IS_GEOCENTRIC: u16 = 3;

/// GDAL reads any WKT from a citation that begins this way, but cuts the citation off at 2,400 bytes.
const WKT_MARK: &str = "ESRI PE String = ";
const LONGEST_WKT: usize = 2400 - WKT_MARK.len() - 2;

/// A key directory and the two arrays that its keys point into.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct GeoKeys {
    /// Each is an id, the tag that holds the value (0 for none), a count, and the value or its place.
    keys: Vec<[u16; 4]>,
    pub doubles: Vec<f64>,
    pub text: Vec<u8>,
}

impl GeoKeys {
    pub(crate) const DIRECTORY_TAG: u16 = 34735;
    pub(crate) const DOUBLES_TAG: u16 = 34736;
    pub(crate) const TEXT_TAG: u16 = 34737;

    /// From the three records of a file. `None` if they state no system.
    pub(crate) fn parse(directory: &[u8], doubles: &[u8], text: &[u8]) -> Option<Self> {
        let doubles: Vec<f64> = doubles.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect();
        // LAS ends each string with a zero, where TIFF would end them all.
        let text: Vec<u8> = text.iter().map(|&byte| if byte == 0 { b'|' } else { byte }).collect();
        let mut rows =
            directory.as_chunks::<8>().0.iter().map(|row| bytemuck::cast::<_, [u16; 4]>(*row).map(u16::from_le));
        let count = rows.next()?[3];
        // One padding key, or one that points past its array, makes a reader drop the whole system.
        let sound = |&[id, tag, count, place]: &[u16; 4]| match tag {
            0 => id != 0,
            Self::DOUBLES_TAG => usize::from(place) + usize::from(count) <= doubles.len(),
            Self::TEXT_TAG => count > 0 && usize::from(place) + usize::from(count) <= text.len(),
            _ => false,
        };
        let keys: Vec<_> = rows.take(count.into()).filter(sound).collect();
        let states_a_system = keys
            .iter()
            .any(|&[id, tag, _, value]| matches!(id, GEOGRAPHIC..=2050 | PROJECTED..=3075) && (tag != 0 || value != 0));
        states_a_system.then_some(Self { keys, doubles, text })
    }

    pub(super) fn for_code(code: u16, vertical: Option<u16>) -> Result<Self> {
        let listed = epsg::horizontal(code.into()).ok_or_else(|| {
            Error::usage(format!("EPSG:{code} is not a known horizontal CRS"))
                .help("check the code, or give the CRS as WKT")
        })?;
        // Keys state the halves of a compound system apart.
        let halves = wkt::identity(listed.wkt).and_then(|whole| whole.codes()).filter(|halves| halves.1.is_some());
        let (code, vertical) = halves.map_or((code, vertical), |(code, own)| (code, vertical.or(own)));
        let (model, key) = match listed.unit {
            Some(Unit::Degree) => (IS_GEOGRAPHIC, GEOGRAPHIC),
            _ if listed.is_geocentric => (IS_GEOCENTRIC, GEOGRAPHIC),
            _ => (IS_PROJECTED, PROJECTED),
        };
        let keys = [(MODEL, model), (key, code)].into_iter().chain(vertical.map(|code| (VERTICAL, code)));
        Ok(Self { keys: keys.map(|(id, value)| [id, 0, 1, value]).collect(), ..Self::default() })
    }

    /// `None` if it is too long for a key.
    pub(super) fn for_wkt(wkt: &str) -> Option<Self> {
        let text = format!("{WKT_MARK}{wkt}|").into_bytes();
        let citation = [PROJECTED_CITATION, Self::TEXT_TAG, text.len().try_into().ok()?, 0];
        Some(Self { keys: vec![[MODEL, 0, 1, USER_DEFINED], citation], doubles: Vec::new(), text })
    }

    /// The text that [`for_wkt`](Self::for_wkt) stored.
    pub(super) fn wkt(&self) -> Option<String> {
        let text = String::from_utf8_lossy(&self.text);
        Some(text.split_once(WKT_MARK)?.1.trim_end_matches('|').into())
            .filter(|_| self.short(MODEL) == Some(USER_DEFINED))
    }

    /// The keys as they were stated.
    pub(crate) fn rows(&self) -> &[[u16; 4]] {
        &self.keys
    }

    /// The same system, as GeoTIFF 1.1 states it for a raster whose pixels are areas. Without each of these changes,
    /// GDAL silently loses some or all of a system that LAS readers accept.
    pub(crate) fn for_raster(&self) -> Self {
        let mut raster = self.wkt().and_then(|text| Self::for_shortened(&text)).unwrap_or_else(|| self.clone());
        raster.set(RASTER_TYPE, 1);
        if raster.short(MODEL).unwrap_or(0) == 0 {
            raster.set(MODEL, raster.model());
        }
        if let Some(datum) = raster.datum_of_heights() {
            raster.set(VERTICAL, USER_DEFINED);
            raster.set(VERTICAL_DATUM, datum);
        }
        raster
    }

    /// Leaves out what does not define the system, if there is no room for it. Then its codes must do.
    fn for_shortened(text: &str) -> Option<Self> {
        const PROSE: [&str; 5] = ["USAGE", "SCOPE", "AREA", "BBOX", "REMARK"];
        let fitting = |text: &str| Self::for_wkt(text).filter(|_| text.len() <= LONGEST_WKT);
        let brief = wkt::without(text, &PROSE);
        let coded = || wkt::identity(text)?.codes().and_then(|(code, vertical)| Self::for_code(code, vertical).ok());
        (fitting(text).or_else(|| fitting(&brief)).or_else(coded))
            .or_else(|| fitting(&wkt::without(&brief, &["ID", "AUTHORITY"])))
    }

    /// The vertical datum, where the vertical code cannot stand: GeoTIFF 1.0 listed datums as systems, and writers
    /// pair a system in metres with heights in feet.
    fn datum_of_heights(&self) -> Option<u16> {
        let code = self.code(VERTICAL)?;
        if (5100..5200).contains(&code) {
            return Some(code);
        }
        let (listed, stated) = (epsg::vertical(code.into())?, self.unit(VERTICAL_UNIT)?);
        listed.datum.filter(|_| listed.unit != Some(stated))
    }

    fn set(&mut self, id: u16, value: u16) {
        self.keys.retain(|key| key[0] != id);
        self.keys.push([id, 0, 1, value]);
    }

    /// The key directory, under revision 1.`minor`.
    pub(crate) fn directory(&self, minor: u16) -> Vec<u16> {
        let mut keys = self.keys.clone();
        keys.sort_by_key(|key| key[0]);
        keys.dedup_by_key(|key| key[0]);
        [1, 1, minor, keys.len() as u16].into_iter().chain(keys.into_iter().flatten()).collect()
    }

    /// As stated, or else as the other keys imply.
    fn model(&self) -> u16 {
        match self.short(MODEL) {
            Some(model @ IS_PROJECTED..=IS_GEOCENTRIC) => model,
            _ if self.keys.iter().any(|key| (PROJECTED..=3075).contains(&key[0])) => IS_PROJECTED,
            _ => IS_GEOGRAPHIC,
        }
    }

    pub(super) fn identity(&self) -> Identity {
        let code = self.code(if self.model() == IS_PROJECTED { PROJECTED } else { GEOGRAPHIC }).map(u32::from);
        let unit = match self.model() {
            IS_GEOGRAPHIC => Some(Unit::Degree),
            _ => self.unit(LINEAR_UNIT).or_else(|| epsg::horizontal(code?)?.unit),
        };
        let projection =
            self.keys.iter().filter(|key| key[1] == Self::DOUBLES_TAG && (3078..VERTICAL).contains(&key[0]));
        let mut parameters: Vec<f64> =
            projection.filter_map(|key| self.doubles.get(usize::from(key[3])).copied()).collect();
        parameters.sort_by(f64::total_cmp);
        let name = self.string(PROJECTED_CITATION).or_else(|| self.string(CITATION));
        Identity {
            name,
            code,
            vertical_code: self.code(VERTICAL).map(u32::from),
            unit,
            vertical_unit: self.unit(VERTICAL_UNIT),
            projection: self.code(PROJECTION),
            parameters,
        }
    }

    fn short(&self, id: u16) -> Option<u16> {
        self.keys.iter().find(|key| key[0] == id && key[1] == 0).map(|key| key[3])
    }

    fn code(&self, id: u16) -> Option<u16> {
        self.short(id).filter(|code| (1024..USER_DEFINED).contains(code))
    }

    fn unit(&self, id: u16) -> Option<Unit> {
        match self.short(id)? {
            9001 => Some(Unit::Metre),
            9002 => Some(Unit::Foot),
            9003 => Some(Unit::SurveyFoot),
            _ => None,
        }
    }

    fn string(&self, id: u16) -> Option<String> {
        let &[_, _, count, place] = self.keys.iter().find(|key| key[0] == id && key[1] == Self::TEXT_TAG)?;
        let text = String::from_utf8_lossy(&self.text[place.into()..][..count.into()]);
        let line = text.split(['|', '\n']).next()?.trim();
        (!line.is_empty()).then(|| line.replace(char::is_control, " "))
    }
}
