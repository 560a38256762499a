//! What the footer says of the least and greatest value of a column, in each row group and in the whole file.

use parquet::basic::LogicalType;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::file::statistics::Statistics;

use super::columns::Meaning;
use super::decode::wide_decimal;
use crate::util::exact::nearest_decimal;

/// Where a column's range is stated.
#[derive(Clone, Copy)]
pub(super) enum Limits {
    Unstated,
    /// In the statistics of its own leaf.
    Own {
        leaf: usize,
        meaning: Meaning,
    },
    /// In a geometry's statistics, or else in those of the two leaves of its `bbox` column.
    Geometry {
        leaf: usize,
        axis: usize,
        covering: Option<[usize; 2]>,
    },
}

/// A column's range in one row group. Nulls and NaN are not in it.
#[derive(Clone, Copy)]
pub(super) struct GroupRange {
    pub ends: [f64; 2],
    /// Whether the ends are values of the column, and not only bounds on them.
    is_exact: bool,
    /// Whether the footer counts any nulls or NaN.
    pub has_missing: bool,
}

impl Limits {
    pub(super) fn of_group(self, group: &RowGroupMetaData) -> Option<GroupRange> {
        let chunk = |leaf: usize| group.columns().get(leaf);
        let range = match self {
            Self::Unstated => None,
            Self::Own { leaf, meaning } => of_numbers(chunk(leaf)?.statistics()?, meaning),
            Self::Geometry { leaf, axis, covering } => of_geometries(chunk(leaf)?, axis).or_else(|| {
                let [low, high] = covering?;
                of_boxes(chunk(low)?.statistics()?, chunk(high)?.statistics()?)
            }),
        }?;
        // This also refuses NaN, and a box that crosses the antimeridian. Writers state a least value of zero as -0.
        let [low, high] = range.ends;
        (low <= high && (high - low).is_finite()).then_some(GroupRange { ends: [low + 0.0, high], ..range })
    }

    /// The range of the whole file, if it is known exactly. A grid with no bounds may take its extent from this.
    ///
    /// `claimed` is from metadata that tools copy unchecked. It serves only to make exact what the statistics nearly say.
    pub(super) fn of_file(self, metadata: &ParquetMetaData, claimed: Option<[f64; 2]>) -> Option<[f64; 2]> {
        let groups = metadata.row_groups().iter().filter(|group| group.num_rows() > 0);
        let ranges = groups.map(|group| self.of_group(group)).collect::<Option<Vec<_>>>()?;
        let ends = ranges.iter().map(|range| range.ends).reduce(union)?;
        if ranges.iter().all(|range| range.is_exact) {
            return Some(ends);
        }
        let is_near = |a: f64, b: f64| (a - b).abs() <= 2.0 * f64::from(f32::EPSILON) * a.abs().max(1.0);
        claimed.filter(|&[low, high]| is_near(low, ends[0]) && is_near(high, ends[1]))
    }
}

pub(super) fn union(a: [f64; 2], b: [f64; 2]) -> [f64; 2] {
    [a[0].min(b[0]), a[1].max(b[1])]
}

fn has_missing(statistics: &Statistics) -> bool {
    [statistics.null_count_opt(), statistics.nan_count_opt()].into_iter().flatten().any(|count| count > 0)
}

fn of_numbers(statistics: &Statistics, meaning: Meaning) -> Option<GroupRange> {
    // Old writers compared unsigned numbers and bytes as if they were signed.
    let is_in_order = !statistics.is_min_max_deprecated();
    let integer = |signed: i64, unsigned: u64| match meaning {
        Meaning::Decimal(places) => nearest_decimal(signed.into(), places),
        Meaning::Unsigned => unsigned as f64,
        _ => signed as f64,
    };
    let ends = match (statistics, meaning) {
        (_, Meaning::Unsigned) if !is_in_order => return None,
        (Statistics::Int32(stated), _) => {
            [*stated.min_opt()?, *stated.max_opt()?].map(|end| integer(end.into(), (end as u32).into()))
        }
        (Statistics::Int64(stated), _) => [*stated.min_opt()?, *stated.max_opt()?].map(|end| integer(end, end as u64)),
        (Statistics::Float(stated), _) => [*stated.min_opt()?, *stated.max_opt()?].map(f64::from),
        (Statistics::Double(stated), _) => [*stated.min_opt()?, *stated.max_opt()?],
        (Statistics::FixedLenByteArray(stated), Meaning::Decimal(places)) if is_in_order => {
            [stated.min_opt()?, stated.max_opt()?].map(|end| wide_decimal(end.data(), places))
        }
        _ => return None,
    };
    Some(GroupRange { ends, is_exact: true, has_missing: has_missing(statistics) })
}

fn of_geometries(chunk: &ColumnChunkMetaData, axis: usize) -> Option<GroupRange> {
    let stated = chunk.geo_statistics()?.bounding_box()?;
    let ends = match axis {
        0 => [stated.get_xmin(), stated.get_xmax()],
        1 => [stated.get_ymin(), stated.get_ymax()],
        2 => [stated.get_zmin()?, stated.get_zmax()?],
        _ => [stated.get_mmin()?, stated.get_mmax()?],
    };
    // A box on a sphere is computed with some room for error.
    let is_exact = !matches!(chunk.column_descr().logical_type_ref(), Some(LogicalType::Geography(_)));
    Some(GroupRange { ends, is_exact, has_missing: chunk.statistics().is_some_and(has_missing) })
}

/// From the statistics of the rows' low edges and of their high edges.
fn of_boxes(lows: &Statistics, highs: &Statistics) -> Option<GroupRange> {
    let (ends, is_exact) = match (lows, highs) {
        (Statistics::Double(lows), Statistics::Double(highs)) => ([*lows.min_opt()?, *highs.max_opt()?], true),
        // Not every writer rounds a box outwards.
        (Statistics::Float(lows), Statistics::Float(highs)) => {
            ([lows.min_opt()?.next_down(), highs.max_opt()?.next_up()].map(f64::from), false)
        }
        _ => return None,
    };
    Some(GroupRange { ends, is_exact, has_missing: has_missing(lows) })
}
