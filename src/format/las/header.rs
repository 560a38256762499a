//! The header of a LAS file and its variable-length records.

use crate::crs::{Crs, GeoKeys};
use crate::error::{Error, Result};
use crate::format::input::{Span, damaged, number};
use crate::points::Scale;

/// The header's size in 1.0 to 1.2, in 1.3, and in 1.4. Version 1.5 adds nothing that is read here.
const SIZES: [usize; 3] = [227, 235, 375];
/// The size of a record of each point format, without extra bytes.
pub(super) const RECORD_SIZES: [usize; 11] = [20, 28, 26, 34, 57, 63, 30, 36, 38, 59, 67];

const PROJECTION: &str = "LASF_Projection";
const WKT_RECORD: u16 = 2112;
/// Larger records hold waveforms or indexes, which nothing here reads.
const LARGEST_RECORD: u64 = 1 << 20;

pub(super) struct LasHeader {
    pub minor_version: u8,
    pub format: u8,
    pub compressed: bool,
    pub stride: usize,
    pub points: u64,
    /// Where the points begin, and where something else does or the file ends.
    pub start: u64,
    pub end: u64,
    pub scales: [Scale; 3],
    pub ranges: [[f64; 2]; 3],
    prefers_wkt: bool,
    pub records: Vec<Record>,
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

impl LasHeader {
    pub(super) fn read(file: &Span) -> Result<Self> {
        let mut head = file.load(0, SIZES[0])?;
        let (major, minor, size, start) = (head[24], head[25], number::<u16>(&head, 94), number::<u32>(&head, 96));
        if major != 1 || minor > 5 {
            return Err(Error::input(format!("it is LAS {major}.{minor}")).help("gridfold reads LAS 1.0 to 1.5"));
        }
        if usize::from(size) < SIZES[0] || start < size.into() {
            return Err(damaged(format!("its header is {size} bytes long, and puts the points at byte {start}")));
        }
        // What this version or this writer lacks reads as zero.
        head = file.load(0, SIZES[usize::from(minor.clamp(2, 4) - 2)].min(size.into()))?;
        head.resize(SIZES[2], 0);

        let (format, stride) = (head[104] & 0x3F, usize::from(number::<u16>(&head, 105)));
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
        let (start, waveforms, extended) = (u64::from(start), number::<u64>(&head, 227), number::<u64>(&head, 235));
        let extended_count = if extended >= start { number::<u32>(&head, 243) } else { 0 };
        let encoding = number::<u16>(&head, 6);
        let after = [(extended, extended_count > 0), (waveforms, encoding & 2 != 0 && waveforms >= start)];
        let mut records = read_records(&file.part(size.into(), start), number(&head, 100), false)?;
        records.extend(read_records(&file.part(extended, file.end), extended_count, true)?);
        Ok(Self {
            minor_version: minor,
            format,
            compressed: head[104] & 0xC0 != 0,
            stride,
            points: Some(number::<u64>(&head, 247))
                .filter(|&points| points > 0)
                .unwrap_or(number::<u32>(&head, 107).into()),
            start,
            end: after.into_iter().filter(|&(_, present)| present).map(|(at, _)| at).fold(file.end, u64::min),
            scales,
            ranges: [0, 16, 32].map(|at| [number(&head, 187 + at), number(&head, 179 + at)]),
            prefers_wkt: encoding & 16 != 0 || format >= 6,
            records,
        })
    }

    /// The last one, since extended records supersede the others.
    pub(super) fn record(&self, user: &str, id: u16) -> Option<&[u8]> {
        self.records_of(user, id).next()
    }

    /// The last first.
    pub(super) fn records_of(&self, user: &str, id: u16) -> impl Iterator<Item = &[u8]> {
        let all = self.records.iter().rev();
        all.filter(move |record| record.id == id && record.user == user).map(|record| &record.data[..])
    }

    pub(super) fn crs(&self) -> Option<Crs> {
        let wkt = || {
            let mut records = self.records_of(PROJECTION, WKT_RECORD).chain(self.records_of("liblas", WKT_RECORD));
            records.find_map(|record| Crs::from_wkt(&text(record)))
        };
        let keys = || {
            let [directory, doubles, text] = [GeoKeys::DIRECTORY_TAG, GeoKeys::DOUBLES_TAG, GeoKeys::TEXT_TAG]
                .map(|id| self.record(PROJECTION, id).unwrap_or_default());
            GeoKeys::parse(directory, doubles, text).map(Crs::from_keys)
        };
        if self.prefers_wkt { wkt().or_else(keys) } else { keys().or_else(wkt) }
    }
}

/// As far as the first zero.
pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).trim().to_owned()
}

/// Writers miscount their records, so this stops at the first that does not fit in `area`.
fn read_records(area: &Span, count: u32, extended: bool) -> Result<Vec<Record>> {
    let (mut records, mut at, head_size) = (Vec::new(), area.at, if extended { 60 } else { 54 });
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
        if length <= LARGEST_RECORD {
            records.push(Record {
                user: text(&head[2..18]),
                id: number(&head, 18),
                description: text(&head[head.len() - 32..]),
                extended,
                data: area.load(at, length as usize)?,
            });
        }
        at += length;
    }
    Ok(records)
}
