//! The header of a LAS file and its variable-length records.

use std::cell::RefCell;

use crate::source::crs::{Crs, GeoKeys};
use crate::source::formats::input::{Span, damaged, number};
use crate::source::points::{Dtype, Scale};
use crate::util::error::{Error, Result};

/// The header's size in 1.0 to 1.2, and then in 1.3, 1.4 and 1.5.
const SIZES: [usize; 4] = [227, 235, 375, 393];
/// The size of a record of each point format, without extra bytes.
pub(super) const RECORD_SIZES: [usize; 11] = [20, 28, 26, 34, 57, 63, 30, 36, 38, 59, 67];

/// Larger records hold waveforms or indexes, which nothing here reads.
const LARGEST_RECORD: u64 = 1 << 20;

pub(super) struct LasHeader {
    pub minor_version: u8,
    pub format: u8,
    pub compressed: bool,
    pub stride: usize,
    pub points: u64,
    /// The legacy 32-bit point count, where it is set and disagrees with `points`.
    pub rival_count: Option<u64>,
    /// What was subtracted from standard GPS time, in millions of seconds. `None` for seconds of the week.
    pub time_offset: Option<u16>,
    /// Where the points begin, and where something else does or the file ends.
    pub start: u64,
    pub end: u64,
    pub scales: [Scale; 3],
    pub ranges: [[f64; 2]; 3],
    prefers_wkt: bool,
    pub records: Vec<Record>,
    /// The users and ids of the records that were too large to keep.
    pub passed_over: Vec<(String, u16)>,
}

/// A variable-length record.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Record {
    pub user: String,
    pub id: u16,
    pub description: String,
    pub extended: bool,
    pub data: Vec<u8>,
}

impl Record {
    /// The user of the records that state a CRS, and the id of the one that is WKT.
    pub(crate) const PROJECTION: &str = "LASF_Projection";
    pub(crate) const WKT: u16 = 2112;
    /// The records that state a CRS as text, the most usual first: WKT, libLAS's copy, and PDAL's WKT 2 and PROJJSON.
    const TEXT_SYSTEMS: [(&str, u16); 4] =
        [(Self::PROJECTION, Self::WKT), ("liblas", Self::WKT), (Self::PROJECTION, 4224), ("PDAL", 4225)];
    /// The type of extra bytes that each code stands for, from 1.
    pub(crate) const EXTRA_TYPES: [Dtype; 10] = {
        use Dtype::*;
        [U8, I8, U16, I16, U32, I32, U64, I64, F32, F64]
    };

    /// Whether this is one of the records that state a CRS.
    pub(crate) fn states_crs(&self) -> bool {
        self.user == Self::PROJECTION || Self::TEXT_SYSTEMS.contains(&(&self.user, self.id))
    }
}

/// All that a header's CRS depends on.
#[derive(Default, PartialEq)]
struct CrsStatement {
    records: Vec<Record>,
    prefers_wkt: bool,
}

impl LasHeader {
    pub(super) fn read(file: &Span) -> Result<Self> {
        let mut head = file.load(0, SIZES[0])?;
        let major = head[24];
        let minor = head[25];
        let size = number::<u16>(&head, 94);
        let start = number::<u32>(&head, 96);
        if major != 1 || minor > 5 {
            return Err(Error::input(format!("it is LAS {major}.{minor}")).help("gridfold reads LAS 1.0 to 1.5"));
        }
        if usize::from(size) < SIZES[0] || start < size.into() {
            return Err(damaged(format!("its header is {size} bytes long, and puts the points at byte {start}")));
        }
        // What this version or this writer lacks reads as zero.
        head = file.load(0, SIZES[usize::from(minor.max(2) - 2)].min(size.into()))?;
        head.resize(SIZES[3], 0);

        let format = head[104] & 0x3F;
        let stride = usize::from(number::<u16>(&head, 105));
        let least = *RECORD_SIZES
            .get(usize::from(format))
            .ok_or_else(|| damaged(format!("there is no point format {format}")))?;
        if stride < least {
            return Err(damaged(format!(
                "its records are {stride} bytes long, but point format {format} needs {least}"
            )));
        }
        let scales = [0, 8, 16].map(|at| Scale { scale: number(&head, 131 + at), offset: number(&head, 155 + at) });
        if let Some(Scale { scale, offset }) =
            scales.iter().find(|axis| !(axis.scale.is_normal() && axis.offset.is_finite()))
        {
            return Err(damaged(format!("a coordinate has the scale {scale} and the offset {offset}")));
        }
        let start = u64::from(start);
        let waveforms = number::<u64>(&head, 227);
        let extended = number::<u64>(&head, 235);
        let extended_count = if extended >= start { number::<u32>(&head, 243) } else { 0 };
        let encoding = number::<u16>(&head, 6);
        let after = [(extended, extended_count > 0), (waveforms, encoding & 2 != 0 && waveforms >= start)];
        let mut passed_over = Vec::new();
        let mut records = read_records(&file.part(size.into(), start), number(&head, 100), false, &mut passed_over)?;
        records.extend(read_records(&file.part(extended, file.end), extended_count, true, &mut passed_over)?);
        let count = number::<u64>(&head, 247);
        let legacy_count = u64::from(number::<u32>(&head, 107));
        let counts_disagree = legacy_count > 0 && legacy_count != count && (1..1 << 32).contains(&count);
        let time_offset = if encoding & 1 == 0 {
            None
        } else if minor >= 5 && encoding & 64 != 0 {
            Some(number(&head, 391))
        } else {
            Some(1000)
        };
        Ok(Self {
            minor_version: minor,
            format,
            compressed: head[104] & 0xC0 != 0,
            stride,
            points: if count > 0 { count } else { legacy_count },
            rival_count: counts_disagree.then_some(legacy_count),
            time_offset,
            start,
            end: after.into_iter().filter(|&(_, present)| present).map(|(at, _)| at).fold(file.end, u64::min),
            scales,
            ranges: [0, 16, 32].map(|at| [number(&head, 187 + at), number(&head, 179 + at)]),
            prefers_wkt: encoding & 16 != 0 || format >= 6,
            records,
            passed_over,
        })
    }

    /// The data of the last record with this user and id, since extended records supersede the others.
    pub(super) fn record(&self, user: &str, id: u16) -> Option<&[u8]> {
        self.records_of(user, id).next()
    }

    /// The data of every record with this user and id, the last record first.
    pub(super) fn records_of(&self, user: &str, id: u16) -> impl Iterator<Item = &[u8]> {
        let all = self.records.iter().rev();
        all.filter(move |record| record.id == id && record.user == user).map(|record| &record.data[..])
    }

    /// Parsing a CRS takes longer than reading all the rest of a header. The tiles of a survey state the same one, so
    /// each thread remembers its latest, and those tiles share it.
    pub(super) fn crs(&self) -> Option<Crs> {
        thread_local! {
            static LATEST: RefCell<(CrsStatement, Option<Crs>)> = RefCell::default();
        }
        let records = self.records.iter().filter(|record| record.states_crs()).cloned().collect();
        let statement = CrsStatement { records, prefers_wkt: self.prefers_wkt };
        if LATEST.with_borrow(|(latest, _)| *latest != statement) {
            LATEST.set((statement, self.parse_crs()));
        }
        LATEST.with_borrow(|(_, crs)| crs.clone())
    }

    fn parse_crs(&self) -> Option<Crs> {
        let texts = Record::TEXT_SYSTEMS.iter().flat_map(|&(user, id)| self.records_of(user, id));
        let mut descriptions: Vec<_> = texts.filter_map(|record| Crs::from_text(&text(record))).collect();
        let [directory, doubles, citations] = [GeoKeys::DIRECTORY_TAG, GeoKeys::DOUBLES_TAG, GeoKeys::TEXT_TAG]
            .map(|id| self.record(Record::PROJECTION, id).unwrap_or_default());
        if let Some(keys) = GeoKeys::parse(directory, doubles, citations) {
            let place = if self.prefers_wkt { descriptions.len() } else { 0 };
            descriptions.insert(place, Crs::from_keys(keys));
        }
        Crs::best_of(descriptions)
    }
}

/// The text of a field, as far as its first zero byte.
pub(super) fn text(bytes: &[u8]) -> String {
    crate::util::text::decode(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).trim().to_owned()
}

/// Reads up to `count` records. Writers miscount them, so reading stops at the first that does not fit in `area`.
fn read_records(area: &Span, count: u32, extended: bool, passed_over: &mut Vec<(String, u16)>) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    let mut at = area.at;
    let head_size = if extended { 60 } else { 54 };
    for _ in 0..count {
        if area.end.saturating_sub(at) < head_size {
            break;
        }
        let head = area.load(at, head_size as usize)?;
        let length = if extended { number::<u64>(&head, 20) } else { number::<u16>(&head, 20).into() };
        at += head_size;
        if length > area.end - at {
            break;
        }
        let user = text(&head[2..18]);
        let id = number(&head, 18);
        if length > LARGEST_RECORD {
            passed_over.push((user, id));
        } else {
            records.push(Record {
                user,
                id,
                description: text(&head[head.len() - 32..]),
                extended,
                data: area.load(at, length as usize)?,
            });
        }
        at += length;
    }
    Ok(records)
}
