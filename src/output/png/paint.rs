//! Turns the values of pixels into colours.

use rayon::prelude::*;

/// From low to high: green valleys, tan slopes, pale tops.
const TERRAIN: [[f32; 3]; 6] = [
    [44.0, 104.0, 96.0],
    [86.0, 148.0, 98.0],
    [168.0, 186.0, 110.0],
    [226.0, 204.0, 136.0],
    [200.0, 148.0, 104.0],
    [246.0, 238.0, 230.0],
];

pub(super) struct Painter {
    /// The values at the ends of the colour scale.
    pub ends: [f32; 2],
    /// Whether the values are heights, which are shaded.
    pub relief: bool,
    /// The pixels in a row.
    pub width: usize,
    /// The ground size of a pixel, across and up.
    pub pixel: [f32; 2],
}

impl Painter {
    /// The red, green, blue and alpha of each pixel of a strip.
    ///
    /// `above` is the row before the strip, and `below` begins with the row after it. At an edge they are empty.
    pub(super) fn paint(&self, above: &[f32], strip: &[f32], below: &[f32]) -> Vec<[u8; 4]> {
        let rows: Vec<&[f32]> = [above].into_iter().chain(strip.chunks(self.width)).chain([below]).collect();
        let mut pixels = vec![[0; 4]; strip.len()];
        pixels.par_chunks_mut(self.width).zip(rows.par_windows(3)).for_each(|(pixels, rows)| {
            for (column, (pixel, value)) in pixels.iter_mut().zip(rows[1]).enumerate() {
                if !value.is_nan() {
                    *pixel = self.colour([rows[0], rows[1], rows[2]], column);
                }
            }
        });
        pixels
    }

    /// The colour of a pixel in the middle one of three rows.
    fn colour(&self, rows: [&[f32]; 3], column: usize) -> [u8; 4] {
        let [low, high] = self.ends;
        let level = if high > low { ((rows[1][column] - low) / (high - low)).clamp(0.0, 1.0) } else { 0.5 };
        let [red, green, blue] = if self.relief {
            let light = self.light(rows, column);
            terrain(level).map(|channel| (channel * light) as u8)
        } else {
            colorous::VIRIDIS.eval_continuous(level.into()).into_array()
        };
        [red, green, blue, u8::MAX]
    }

    /// How bright a pixel is under a sun in the north-west, with 1 for level ground.
    fn light(&self, [above, row, below]: [&[f32]; 3], column: usize) -> f32 {
        let here = row[column];
        let at =
            |row: &[f32], column: usize| row.get(column).copied().filter(|value| value.is_finite()).unwrap_or(here);
        let east = (at(row, column + 1) - at(row, column.wrapping_sub(1))) / (2.0 * self.pixel[0]);
        let north = (at(above, column) - at(below, column)) / (2.0 * self.pixel[1]);
        let lit = (1.0 + 0.9 * (east - north)) / (1.0 + east * east + north * north).sqrt();
        if lit.is_nan() { 1.0 } else { 0.42 + 0.58 * lit.clamp(0.0, 1.25) }
    }
}

fn terrain(level: f32) -> [f32; 3] {
    let place = level * (TERRAIN.len() - 1) as f32;
    let below = (place as usize).min(TERRAIN.len() - 2);
    std::array::from_fn(|at| {
        TERRAIN[below][at] + (TERRAIN[below + 1][at] - TERRAIN[below][at]) * (place - below as f32)
    })
}
