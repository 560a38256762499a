//! The header of a saved state. These fields are the keys of the JSON in a file, so none may change its meaning.

use num_rational::BigRational;
use serde::{Deserialize, Serialize};

use super::formula::Formula;
use super::frames::damaged;
use super::plane::Plane;
use super::resume::Resume;
use crate::geometry::{self, Geometry, padded};
use crate::program::statistics::Recipe;
use crate::source::crs::{self, GeoKeys};
use crate::source::points::Skipped;
use crate::util::error::Result;

/// These limits are above what any job can make, and keep all arithmetic on a header within its types.
pub(super) const LONGEST_AXIS: usize = 1 << 28;
pub(super) const MOST_PLANES: usize = 1024;
pub(super) const MOST_POINTS: u64 = 1 << 62;
const MOST_FILL: usize = 256;
const MOST_DIGITS: usize = 2048;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Header {
    pub axes: Vec<Axis>,
    pub crs: Option<Crs>,
    pub bands: Vec<Band>,
    pub planes: Vec<Plane>,
    pub job: Recipe,
    pub fill: usize,
    /// Whether holes are filled from the halo too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fills_from_halo: bool,
    /// The runs of indexes that the points have, ascending and disjoint.
    pub indexes: Vec<[u64; 2]>,
    pub points: Points,
    pub off_ground: Option<u64>,
    pub skipped: Skipped,
    pub notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Resume>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Axis {
    pub name: String,
    pub low: Fraction,
    pub cell: Fraction,
    pub cells: usize,
    pub closed: bool,
    /// How many more cells are kept at each end.
    pub halo: usize,
    /// Whether there were points below the grid, and above it. This is known only where there is a halo.
    pub points_beyond: [bool; 2],
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Band {
    pub name: String,
    /// The vector that the band is an element of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vector: Option<String>,
    pub statistic: String,
    pub formula: Formula,
    /// This field and the next two are as in [`crate::program::statistics::Band`].
    pub step: Float,
    pub verbatim: bool,
    pub height: bool,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Points {
    pub used: u64,
    pub outside: u64,
    pub filtered: u64,
    pub invalid: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Crs {
    Wkt(String),
    /// The three GeoTIFF records. The text has a character for each byte.
    Geotiff {
        keys: Vec<[u16; 4]>,
        doubles: Vec<Float>,
        text: String,
    },
}

/// A float that is saved as a string, since JSON has no infinity and its readers may round.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Float(pub f64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Fraction(pub BigRational);

impl Header {
    /// Parses and validates a header. A header that passes can be merged and read with no further check.
    pub(super) fn parse(json: &[u8]) -> Result<Self> {
        let header: Self = serde_json::from_slice(json)
            .map_err(|cause| damaged(format!("its header makes no sense: {:.200}", cause.to_string())))?;
        let Self { axes, bands, planes, indexes, skipped, .. } = &header;
        let mut leaves = bands.iter().flat_map(|band| band.formula.0.leaves());
        let lines = skipped.bad_lines.iter().map(|bad| bad.count);
        let others = [skipped.outside_files, skipped.outside_nodes, skipped.outside_row_groups, skipped.outside_points];
        let checks = [
            ("axes", (1..=3).contains(&axes.len()) && axes.iter().all(Axis::is_sound) && header.cells().is_some()),
            ("planes", planes.len() <= MOST_PLANES && planes.iter().all(Plane::is_sound)),
            ("bands", !bands.is_empty() && leaves.all(|leaf| leaf.suits(planes))),
            ("vector", vectors_are_whole(bands)),
            ("fill", header.fill <= MOST_FILL),
            (
                "indexes",
                !indexes.is_empty()
                    && indexes.as_flattened().is_sorted()
                    && indexes[indexes.len() - 1][1] <= MOST_POINTS,
            ),
            ("points", header.points.read() <= MOST_POINTS && header.off_ground.unwrap_or(0) <= MOST_POINTS),
            ("skipped", lines.chain(others).fold(0, u64::saturating_add) <= MOST_POINTS),
            (
                "checkpoint",
                header
                    .checkpoint
                    .as_ref()
                    .is_none_or(|resume| resume.is_sound(&Vec::from_iter(header.axes.iter().map(|axis| axis.cells)))),
            ),
            ("crs", header.crs.as_ref().is_none_or(|crs| crs.restore().is_some())),
        ];
        match checks.into_iter().find(|(_, sound)| !sound) {
            Some((key, _)) => Err(damaged(format!("`{key}` in its header makes no sense"))),
            None => Ok(header),
        }
    }

    /// The oldest version of the format whose readers understand this state.
    pub(super) fn version(&self) -> u32 {
        let has_stencils = self.bands.iter().any(|band| band.formula.0.stencil_reach() > 0);
        if self.job.mask.is_some() || self.planes.contains(&Plane::Powers) || has_stencils {
            return 4;
        }
        if self.bands.iter().any(|band| band.formula.0.applies("if")) {
            return 3;
        }
        // A release that knows only version 1 would take the windows so far for the points so far.
        if self.checkpoint.as_ref().is_some_and(|resume| resume.windows.is_some()) { 2 } else { 1 }
    }

    pub(super) fn geometry(&self) -> Geometry {
        Geometry::new(self.axes.iter().map(Axis::restore).collect())
    }

    pub(super) fn halo(&self) -> [usize; 3] {
        padded(&self.axes.iter().map(|axis| axis.halo).collect::<Vec<_>>(), 0)
    }

    /// The number of cells along each axis, halo included.
    pub(super) fn shape(&self) -> [usize; 3] {
        padded(&self.axes.iter().map(|axis| axis.cells + 2 * axis.halo).collect::<Vec<_>>(), 1)
    }

    /// The number of cells, halo included. `None` if they are too many to number.
    pub(super) fn cells(&self) -> Option<u64> {
        let cells = self.shape().into_iter().try_fold(1, |cells: isize, along| cells.checked_mul(along as isize));
        cells.map(|cells| cells as u64)
    }
}

/// Whether the bands of each vector are consecutive, and are named after it in order.
fn vectors_are_whole(bands: &[Band]) -> bool {
    let is_element = |(element, band): (usize, &Band)| {
        band.vector.as_ref().is_none_or(|vector| band.name == format!("{vector}_{element}"))
    };
    bands.chunk_by(|a, b| a.vector == b.vector).all(|run| run.iter().enumerate().all(is_element))
}

impl Axis {
    pub(super) fn restore(&self) -> geometry::Axis {
        geometry::Axis::new(&self.name, self.low.0.clone(), self.cell.0.clone(), self.cells, self.closed)
    }

    fn is_sound(&self) -> bool {
        let axis = self.restore();
        (1..=LONGEST_AXIS).contains(&self.cells)
            && self.halo <= LONGEST_AXIS
            && axis.cell() > 0.0
            && [axis.cell(), axis.edge(0), axis.edge(self.cells)].iter().all(|number| number.is_finite())
    }
}

impl Points {
    pub(super) fn read(&self) -> u64 {
        [self.used, self.outside, self.filtered, self.invalid].into_iter().fold(0, u64::saturating_add)
    }
}

impl Crs {
    pub(super) fn of(crs: &crs::Crs) -> Self {
        match crs.stated_keys() {
            Some(keys) => Self::Geotiff {
                keys: keys.rows().into(),
                doubles: keys.doubles.iter().copied().map(Float).collect(),
                text: encoding_rs::mem::decode_latin1(&keys.text).into(),
            },
            None => Self::Wkt(crs.wkt().unwrap_or_default().into()),
        }
    }

    pub(super) fn restore(&self) -> Option<crs::Crs> {
        let (keys, doubles, text) = match self {
            Self::Wkt(wkt) => return crs::Crs::from_wkt(wkt),
            Self::Geotiff { keys, doubles, text } => (keys, doubles, text),
        };
        let head = [1, 1, 0, keys.len().try_into().ok()?];
        let directory: Vec<_> = [head].iter().chain(keys).flatten().flat_map(|word| word.to_le_bytes()).collect();
        let doubles: Vec<_> = doubles.iter().flat_map(|double| double.0.to_le_bytes()).collect();
        let text = text.chars().map(|byte| u8::try_from(byte).ok()).collect::<Option<Vec<u8>>>()?;
        GeoKeys::parse(&directory, &doubles, &text).map(crs::Crs::from_keys)
    }
}

impl From<Float> for String {
    fn from(number: Float) -> Self {
        format!("{:?}", number.0)
    }
}

impl TryFrom<String> for Float {
    type Error = std::num::ParseFloatError;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

impl From<Fraction> for String {
    fn from(fraction: Fraction) -> Self {
        fraction.0.to_string()
    }
}

impl TryFrom<String> for Fraction {
    type Error = &'static str;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        let fraction = if text.len() <= MOST_DIGITS { text.parse().ok() } else { None };
        fraction.map(Self).ok_or("expected a fraction")
    }
}
