//! One scan: which streams make each column, and the pose that puts its points in the file's frame.

use std::ops::Range;

use e57::{PointCloud, Quaternion, RecordName as Name, Transform};

use super::pages::Packets;
use super::stream::{SLACK, Stream};
use crate::source::formats::input::{Span, cut_off, damaged};
use crate::source::formats::names;
use crate::source::points::{Batch, Dtype, Filled, Part, Parts, spans, with_type};
use crate::util::error::Result;

/// A multiple of 8, so that every part of a stream begins on a byte.
const PART: usize = 1 << 15;

const CARTESIAN: [Name; 3] = [Name::CartesianX, Name::CartesianY, Name::CartesianZ];
const SPHERICAL: [Name; 3] = [Name::SphericalRange, Name::SphericalAzimuth, Name::SphericalElevation];

/// A field, its column's name, and the field that marks it invalid. Colours and returns have their names in LAS.
#[rustfmt::skip]
const ATTRIBUTES: [(Name, &str, Option<Name>); 12] = [
    (Name::Intensity,          "intensity",           Some(Name::IsIntensityInvalid)),
    (Name::ColorRed,           "red",                 Some(Name::IsColorInvalid)),
    (Name::ColorGreen,         "green",               Some(Name::IsColorInvalid)),
    (Name::ColorBlue,          "blue",                Some(Name::IsColorInvalid)),
    (Name::TimeStamp,          "time_stamp",          Some(Name::IsTimeStampInvalid)),
    (Name::SphericalRange,     "spherical_range",     Some(Name::SphericalInvalidState)),
    (Name::SphericalAzimuth,   "spherical_azimuth",   Some(Name::SphericalInvalidState)),
    (Name::SphericalElevation, "spherical_elevation", Some(Name::SphericalInvalidState)),
    (Name::RowIndex,           "row_index",           None),
    (Name::ColumnIndex,        "column_index",        None),
    (Name::ReturnIndex,        "return_index",        None),
    (Name::ReturnCount,        "number_of_returns",   None),
];

/// A column of the file.
#[derive(PartialEq)]
pub(super) enum Wanted {
    Axis(usize),
    Attribute(String),
    ScanNumber,
}

impl Wanted {
    pub(super) fn name(&self) -> String {
        match self {
            Self::Axis(axis) => names::unnamed(*axis),
            Self::Attribute(name) => name.clone(),
            Self::ScanNumber => "scan".into(),
        }
    }
}

/// A stream of values, and perhaps a stream of flags that are not zero where the value is invalid.
type Flagged = (usize, Option<usize>);

pub(super) struct Scan {
    pub points: u64,
    number: u32,
    section: u64,
    streams: Vec<Stream>,
    position: [Flagged; 3],
    spherical: bool,
    /// The rows of a matrix, each followed by its shift.
    pose: Option<[[f64; 4]; 3]>,
    attributes: Vec<(String, Flagged)>,
}

impl Scan {
    pub(super) fn new(cloud: PointCloud, number: u32, file_length: u64) -> Result<Self> {
        let fault = |what: &str| damaged(format!("scan {number} {what}"));
        let streams = cloud.prototype.iter().map(|record| Stream::new(&record.data_type));
        let streams: Vec<_> = streams.collect::<Option<_>>().ok_or_else(|| fault("has a field with no valid range"))?;
        let room = file_length.saturating_mul(8) / streams.iter().map(|stream| stream.bits as u64).sum::<u64>().max(1);
        if cloud.records > room {
            return Err(fault(&format!("promises {} points, which the file is too small for", cloud.records)));
        }
        let find = |name: &Name| cloud.prototype.iter().position(|record| record.name == *name);
        let triple = |[a, b, c]: &[Name; 3], flag| Some([find(a)?, find(b)?, find(c)?].map(|at| (at, find(&flag))));
        let cartesian = triple(&CARTESIAN, Name::CartesianInvalidState);
        let position = cartesian.or_else(|| triple(&SPHERICAL, Name::SphericalInvalidState));
        let attribute = |(at, record): (usize, &e57::Record)| match &record.name {
            Name::Unknown { name, .. } => Some((name.clone(), (at, None))),
            known => {
                let (_, name, flag) = ATTRIBUTES.iter().find(|(other, ..)| other == known)?;
                Some((name.to_string(), (at, flag.as_ref().and_then(find))))
            }
        };
        let pose = cloud.transform.as_ref().map(matrix).filter(|&pose| pose != UNMOVED);
        if pose.is_some_and(|pose| !pose.as_flattened().iter().all(|entry| entry.is_finite())) {
            return Err(fault("has a pose that is not a number"));
        }
        Ok(Self {
            points: cloud.records,
            number,
            section: cloud.file_offset,
            position: position.ok_or_else(|| fault("has no coordinates"))?,
            spherical: cartesian.is_none(),
            pose,
            attributes: cloud.prototype.iter().enumerate().filter_map(attribute).collect(),
            streams,
        })
    }

    pub(super) fn attributes(&self) -> impl Iterator<Item = Wanted> {
        self.attributes.iter().map(|(name, _)| Wanted::Attribute(name.clone()))
    }

    fn is_moved(&self) -> bool {
        self.spherical || self.pose.is_some()
    }

    /// The streams that a column is made from.
    fn sources(&self, column: &Wanted) -> &[Flagged] {
        match column {
            Wanted::Axis(_) if self.is_moved() => &self.position,
            Wanted::Axis(axis) => &self.position[*axis..=*axis],
            Wanted::Attribute(name) => {
                let found = self.attributes.iter().find(|(other, _)| other == name);
                found.map_or(&[], |(_, source)| std::slice::from_ref(source))
            }
            Wanted::ScanNumber => &[],
        }
    }

    /// The stored type where that can be kept, and `f64` where values are computed or need a NaN.
    pub(super) fn dtype(&self, column: &Wanted) -> Dtype {
        match *self.sources(column) {
            _ if *column == Wanted::ScanNumber => Dtype::U32,
            [(stream, flag)] if flag.is_none() || self.streams[stream].dtype.is_float() => self.streams[stream].dtype,
            _ => Dtype::F64,
        }
    }

    pub(super) fn parts<'a>(&'a self, file: Span, page_size: u64, columns: Vec<&'a Wanted>) -> Result<Parts<'a>> {
        let mut packets = Packets::new(file, page_size, self.section)?;
        let mut waiting = vec![None::<Vec<u8>>; self.streams.len()];
        for &(stream, flag) in columns.iter().flat_map(|column| self.sources(column)) {
            waiting[stream] = Some(Vec::new());
            if let Some(flag) = flag {
                waiting[flag] = Some(Vec::new());
            }
        }
        Ok(Box::new(spans(self.points, PART).map(move |points| {
            let count = (points.end - points.start) as usize;
            loop {
                let held =
                    |(bytes, stream): (&Option<Vec<u8>>, &Stream)| (8 * bytes.as_ref()?.len()).checked_div(stream.bits);
                let Some(held) = waiting.iter().zip(&self.streams).filter_map(held).min().filter(|&held| held < count)
                else {
                    break;
                };
                let keep = |stream: usize, bytes: &[u8]| {
                    if let Some(kept) = &mut waiting[stream] {
                        kept.extend(bytes);
                    }
                };
                if !packets.next(self.streams.len(), keep)? {
                    return Err(cut_off(self.points, points.start + held as u64)
                        .because(format!("that is in scan {}", self.number)));
                }
            }
            let cut = |(waiting, stream): (&mut Option<Vec<u8>>, &Stream)| {
                let Some(bytes) = waiting else { return Vec::new() };
                let taken = bytes.drain(..(count * stream.bits).div_ceil(8));
                [taken.as_slice(), &[0; SLACK]].concat()
            };
            let bytes = waiting.iter_mut().zip(&self.streams).map(cut).collect();
            Ok(Box::new(Packed { scan: self, columns: columns.clone(), bytes, left: 0..count as u64 }) as Box<dyn Part>)
        })))
    }
}

const UNMOVED: [[f64; 4]; 3] = [[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0]];

/// A pose as a matrix. The quaternion need not be of unit length. Some writers leave it all zero, for no rotation.
fn matrix(Transform { rotation: Quaternion { w, x, y, z }, translation }: &Transform) -> [[f64; 4]; 3] {
    let norm = w * w + x * x + y * y + z * z;
    let s = if norm == 0.0 { 0.0 } else { 2.0 / norm };
    [
        [1.0 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w), translation.x],
        [s * (x * y + z * w), 1.0 - s * (x * x + z * z), s * (y * z - x * w), translation.y],
        [s * (x * z - y * w), s * (y * z + x * w), 1.0 - s * (x * x + y * y), translation.z],
    ]
}

/// A run of points, as the bytes of each stream that is needed.
struct Packed<'a> {
    scan: &'a Scan,
    columns: Vec<&'a Wanted>,
    bytes: Vec<Vec<u8>>,
    left: Range<u64>,
}

impl Packed<'_> {
    fn values(&self, (stream, flag): Flagged, points: &Range<usize>) -> Vec<f64> {
        let unpack = |stream: usize| self.scan.streams[stream].values(&self.bytes[stream], points.clone());
        let mut values = unpack(stream);
        for (value, flag) in values.iter_mut().zip(flag.map(unpack).unwrap_or_default()) {
            *value = if flag == 0.0 { *value } else { f64::NAN };
        }
        values
    }

    fn moved(&self, points: &Range<usize>) -> [Vec<f64>; 3] {
        let [mut xs, mut ys, mut zs] = self.scan.position.map(|source| self.values(source, points));
        for ((x, y), z) in xs.iter_mut().zip(&mut ys).zip(&mut zs) {
            if self.scan.spherical {
                let range = *x;
                let azimuth = y.sin_cos();
                let elevation = z.sin_cos();
                [*x, *y, *z] = [range * elevation.1 * azimuth.1, range * elevation.1 * azimuth.0, range * elevation.0];
            }
            if let Some(pose) = self.scan.pose {
                [*x, *y, *z] = pose.map(|[a, b, c, shift]| a * *x + b * *y + c * *z + shift);
            }
        }
        [xs, ys, zs]
    }
}

impl Part for Packed<'_> {
    fn count(&mut self) -> Result<u64> {
        Ok(self.left.end)
    }

    fn read(&mut self, out: &mut Batch<'_>) -> Result<Filled> {
        let (first, filled) = Filled::take(&mut self.left, out);
        let points = first as usize..first as usize + filled.points;
        let mut moved = None;
        for (at, &column) in self.columns.iter().enumerate() {
            let values = match (column, self.scan.sources(column)) {
                (Wanted::ScanNumber, _) => vec![self.scan.number.into(); filled.points],
                (_, &[source]) => self.values(source, &points),
                (&Wanted::Axis(axis), _) => std::mem::take(&mut moved.get_or_insert_with(|| self.moved(&points))[axis]),
                _ => vec![f64::NAN; filled.points],
            };
            with_type!(out.layout.dtypes[at], T => {
                let outs: &mut [T] = bytemuck::cast_slice_mut(out.raw(at, 0..filled.points));
                outs.iter_mut().zip(values).for_each(|(out, value)| *out = value as T);
            });
        }
        Ok(filled)
    }
}
