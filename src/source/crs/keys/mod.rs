//! GeoTIFF keys, which both LAS and GeoTIFF use to state a CRS.

mod id;
pub(super) mod read;
pub(super) mod write;

/// GDAL reads any WKT from a citation that begins this way.
const WKT_MARK: &str = "ESRI PE String = ";

/// A key directory and the two arrays that its keys point into.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct GeoKeys {
    /// Each key is an id, the tag that holds the value (0 for none), a count, and the value or its place.
    keys: Vec<[u16; 4]>,
    pub doubles: Vec<f64>,
    pub text: Vec<u8>,
}

impl GeoKeys {
    pub(crate) const DIRECTORY_TAG: u16 = 34735;
    pub(crate) const DOUBLES_TAG: u16 = 34736;
    pub(crate) const TEXT_TAG: u16 = 34737;

    /// Parses the three records of a file. `None` if they state no system, no unit and no heights.
    pub(crate) fn parse(directory: &[u8], doubles: &[u8], text: &[u8]) -> Option<Self> {
        let doubles: Vec<f64> = doubles.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect();
        // LAS ends each string with a zero, where TIFF would end them all.
        let text: Vec<u8> = text.iter().map(|&byte| if byte == 0 { b'|' } else { byte }).collect();
        let mut rows =
            directory.as_chunks::<8>().0.iter().map(|row| bytemuck::cast::<_, [u16; 4]>(*row).map(u16::from_le));
        let count = rows.next()?[3];
        // One padding key, or one that points past its array, makes a reader drop the whole system.
        let is_sound = |&[id, tag, count, place]: &[u16; 4]| match tag {
            0 => id != 0,
            Self::DOUBLES_TAG => usize::from(place) + usize::from(count) <= doubles.len(),
            Self::TEXT_TAG => count > 0 && usize::from(place) + usize::from(count) <= text.len(),
            _ => false,
        };
        let keys: Vec<_> = rows.take(count.into()).filter(is_sound).collect();
        let keys = Self { keys, doubles, text };
        (keys.names_a_system() || read::lone_unit(&keys).is_some() || read::vertical(&keys).is_some()).then_some(keys)
    }

    /// Whether the keys say which horizontal system this is, if only that it is user-defined.
    pub(super) fn names_a_system(&self) -> bool {
        self.keys.iter().any(|&[id, tag, _, value]| {
            matches!(id, id::GEOGRAPHIC..=id::DATUM | id::PROJECTED..=id::METHOD) && (tag != 0 || value != 0)
        })
    }

    /// The keys as they were stated.
    pub(crate) fn rows(&self) -> &[[u16; 4]] {
        &self.keys
    }

    /// The key directory, under revision 1.`minor`.
    pub(crate) fn directory(&self, minor: u16) -> Vec<u16> {
        let mut keys = self.keys.clone();
        keys.sort_by_key(|key| key[0]);
        keys.dedup_by_key(|key| key[0]);
        [1, 1, minor, keys.len() as u16].into_iter().chain(keys.into_iter().flatten()).collect()
    }

    /// The WKT in a citation.
    pub(super) fn wkt(&self) -> Option<String> {
        let citations = [id::PROJECTED_CITATION, id::GEOGRAPHIC_CITATION, id::CITATION];
        citations.into_iter().find_map(|id| Some(self.string(id)?.split_once(WKT_MARK)?.1.into()))
    }

    fn short(&self, id: u16) -> Option<u16> {
        self.keys.iter().find(|key| key[0] == id && key[1] == 0).map(|key| key[3])
    }

    /// The value of a key, if it is in the range of EPSG codes.
    fn code(&self, id: u16) -> Option<u32> {
        self.short(id).filter(|code| (1024..id::USER_DEFINED).contains(code)).map(u32::from)
    }

    fn numbers(&self, id: u16) -> &[f64] {
        let key = self.keys.iter().find(|key| key[0] == id && key[1] == Self::DOUBLES_TAG);
        key.map_or(&[], |&[_, _, count, place]| &self.doubles[place.into()..][..count.into()])
    }

    fn number(&self, id: u16) -> Option<f64> {
        self.numbers(id).first().copied().filter(|number| number.is_finite())
    }

    fn string(&self, id: u16) -> Option<String> {
        let &[_, _, count, place] = self.keys.iter().find(|key| key[0] == id && key[1] == Self::TEXT_TAG)?;
        Some(crate::util::text::decode(&self.text[place.into()..][..count.into()]).trim_end_matches('|').into())
    }

    fn set(&mut self, row: [u16; 4]) {
        self.keys.retain(|key| key[0] != row[0]);
        self.keys.push(row);
    }

    fn set_short(&mut self, id: u16, value: u16) {
        self.set([id, 0, 1, value]);
    }

    /// Sets a key to some doubles. If the array would grow too long for a key to point into, nothing is set.
    fn set_numbers(&mut self, id: u16, numbers: &[f64]) {
        if u16::try_from(self.doubles.len() + numbers.len()).is_ok() {
            self.set([id, Self::DOUBLES_TAG, numbers.len() as u16, self.doubles.len() as u16]);
            self.doubles.extend(numbers);
        }
    }

    fn set_string(&mut self, id: u16, text: &str) {
        let ended = format!("{text}|");
        if u16::try_from(self.text.len() + ended.len()).is_ok() {
            self.set([id, Self::TEXT_TAG, ended.len() as u16, self.text.len() as u16]);
            self.text.extend(ended.bytes());
        }
    }
}
