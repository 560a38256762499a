//! The right answers, found slowly and with none of the product's code. Coordinates are whole thousandths.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub x: i64,
    pub y: i64,
    pub z: i64,
    pub intensity: u16,
}

pub const FILTER: &str = "intensity % 5 != 0";
pub const STATISTICS: &str = "count, max(z), min(z where intensity > 30000), sum(intensity), mean(z), std(z), max(index), \
    median, p90(intensity), mode(intensity % 3), distinct(z where z > 0), max_by(index, intensity % 4), min_by(z, x), last";

pub struct Answer {
    pub corner: [f64; 2],
    pub shape: [usize; 2],
    /// Used, outside and filtered.
    pub counts: [u64; 3],
    /// The statistics of each cell, by rows.
    pub cells: Vec<[f64; 14]>,
}

pub fn fold(points: &[Point], cell: i64, bounds: Option<[i64; 4]>) -> Answer {
    let origin = bounds.map_or([0, 0], |[x, y, ..]| [x, y]);
    let place = |point: &Point| [(point.x - origin[0]).div_euclid(cell), (point.y - origin[1]).div_euclid(cell)];
    let [first, last] = match bounds {
        Some([x, y, right, top]) => [[0, 0], [(right - x - 1) / cell, (top - y - 1) / cell]],
        None => [i64::min, i64::max]
            .map(|end| [0, 1].map(|axis| points.iter().map(|point| place(point)[axis]).reduce(end).unwrap())),
    };
    let (mut groups, mut counts) = (BTreeMap::<_, Vec<_>>::new(), [0; 3]);
    for (index, point) in points.iter().enumerate() {
        let inside = (0..2).all(|axis| (first[axis]..=last[axis]).contains(&place(point)[axis]));
        let fate = if point.intensity % 5 == 0 { 2 } else { usize::from(!inside) };
        counts[fate] += 1;
        if fate == 0 {
            groups.entry(place(point)).or_default().push((index, *point));
        }
    }
    let places = (first[1]..=last[1]).flat_map(|y| (first[0]..=last[0]).map(move |x| [x, y]));
    Answer {
        corner: [0, 1].map(|axis| (origin[axis] + first[axis] * cell) as f64 / 1000.0),
        shape: [0, 1].map(|axis| (last[axis] - first[axis] + 1) as usize),
        counts,
        cells: places.map(|place| statistics(groups.get(&place).map_or(&[], Vec::as_slice))).collect(),
    }
}

fn statistics(points: &[(usize, Point)]) -> [f64; 14] {
    let (count, heights) = (points.len() as f64, || points.iter().map(|(_, point)| point.z));
    let metres = |thousandths: Option<i64>| thousandths.map_or(f64::NAN, |z| z as f64 / 1000.0);
    let mean = heights().sum::<i64>() as f64 / count;
    [
        count,
        metres(heights().max()),
        metres(points.iter().filter(|(_, point)| point.intensity > 30000).map(|(_, point)| point.z).min()),
        points.iter().map(|(_, point)| f64::from(point.intensity)).sum(),
        mean / 1000.0,
        (heights().map(|z| (z as f64 - mean).powi(2)).sum::<f64>() / count).sqrt() / 1000.0,
        points.last().map_or(f64::NAN, |(index, _)| *index as f64),
        quantile(heights().collect(), 0.5) / 1000.0,
        quantile(points.iter().map(|(_, point)| point.intensity.into()).collect(), 0.9),
        (0..3)
            .rev()
            .max_by_key(|&rest| points.iter().filter(|(_, point)| point.intensity % 3 == rest).count())
            .filter(|_| count > 0.0)
            .map_or(f64::NAN, f64::from),
        BTreeSet::from_iter(heights().filter(|&z| z > 0)).len() as f64,
        points.iter().rev().max_by_key(|(_, point)| point.intensity % 4).map_or(f64::NAN, |(index, _)| *index as f64),
        metres(points.iter().min_by_key(|(_, point)| point.x).map(|(_, point)| point.z)),
        metres(points.last().map(|(_, point)| point.z)),
    ]
}

fn quantile(mut values: Vec<i64>, fraction: f64) -> f64 {
    values.sort_unstable();
    let Some(last) = values.len().checked_sub(1) else { return f64::NAN };
    let rank = last as f64 * fraction;
    values[rank as usize] as f64 * (1.0 - rank.fract()) + values[rank.ceil() as usize] as f64 * rank.fract()
}
