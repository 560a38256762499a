//! A picture of the first band, north up: coloured by value, and shaded as relief if it is a surface.

use std::io;

use rayon::prelude::*;

use super::{OutputFile, in_order};
use crate::grid::{Grid, Page};
use crate::source::points::Dtype;
use crate::util::cancel::Cancel;

/// A larger grid is averaged down to this many pixels a side, which any viewer opens.
const LARGEST: usize = 8192;
/// From low to high: green valleys, tan slopes, pale tops.
const TERRAIN: [[f32; 3]; 6] = [
    [44.0, 104.0, 96.0],
    [86.0, 148.0, 98.0],
    [168.0, 186.0, 110.0],
    [226.0, 204.0, 136.0],
    [200.0, 148.0, 104.0],
    [246.0, 238.0, 230.0],
];

/// Values with the top row first.
struct Picture {
    width: usize,
    height: usize,
    /// The ground size of a pixel, across and up.
    pixel: [f32; 2],
    values: Vec<f32>,
}

pub(super) fn write(grid: &Grid, _: Option<Dtype>, sink: &mut OutputFile) -> io::Result<()> {
    let picture = Picture::of(grid, &sink.get_ref().cancel)?;
    let relief = grid.state.bands()[0].is_height && grid.is_map();
    let [low, high] = picture.spread();
    let mut pixels = vec![[0; 4]; picture.values.len()];
    pixels.par_iter_mut().zip(&picture.values).enumerate().for_each(|(at, (pixel, value))| {
        if value.is_nan() {
            return;
        }
        let level = if high > low { ((value - low) / (high - low)).clamp(0.0, 1.0) } else { 0.5 };
        let [red, green, blue] = match relief {
            true => terrain(level).map(|channel| (channel * picture.light(at)) as u8),
            false => colorous::VIRIDIS.eval_continuous(level.into()).into_array(),
        };
        *pixel = [red, green, blue, u8::MAX];
    });
    let mut encoder = png::Encoder::new(sink, picture.width as u32, picture.height as u32);
    encoder.set_color(png::ColorType::Rgba);
    encoder.set_compression(if pixels.len() > 1 << 22 { png::Compression::Fast } else { png::Compression::Balanced });
    let written = encoder.write_header().and_then(|mut writer| {
        writer.write_image_data(pixels.as_flattened())?;
        writer.finish()
    });
    written.map_err(|error| match error {
        png::EncodingError::IoError(cause) => cause,
        other => io::Error::other(other),
    })
}

fn terrain(level: f32) -> [f32; 3] {
    let place = level * (TERRAIN.len() - 1) as f32;
    let below = (place as usize).min(TERRAIN.len() - 2);
    std::array::from_fn(|at| {
        TERRAIN[below][at] + (TERRAIN[below + 1][at] - TERRAIN[below][at]) * (place - below as f32)
    })
}

impl Picture {
    /// Voxels are seen from above: each pixel is the mean of the voxels under it.
    fn of(grid: &Grid, cancel: &Cancel) -> io::Result<Self> {
        let shape = grid.geometry().shape();
        let cell = grid.geometry().cell();
        let columns = shape[0];
        let rows = shape[1];
        let step = columns.max(rows).div_ceil(LARGEST);
        let width = columns.div_ceil(step);
        let height = rows.div_ceil(step);
        let mut means = vec![(0.0f32, 0.0f32); width * height];
        let add = |page: Page| {
            for (cell, &value) in page.cells.iter().zip(&page.values[0]).filter(|(_, value)| !value.is_nan()) {
                let (mean, count) =
                    &mut means[(rows - 1 - cell / columns % rows) / step * width + cell % columns / step];
                *count += 1.0;
                *mean = if *mean == value as f32 { *mean } else { *mean + (value as f32 - *mean) / *count };
            }
            Ok(())
        };
        in_order(
            grid.state.pages(),
            cancel,
            |number, evaluator, _| Ok(grid.state.page(number, 1, evaluator, cancel)),
            add,
        )?;
        let values = means.into_iter().map(|(mean, count)| if count > 0.0 { mean } else { f32::NAN }).collect();
        // Heights are not in degrees, so a pixel's size in degrees is turned into metres, roughly.
        let unit = if grid.crs().and_then(|crs| crs.unit()) == Some("deg") { 1e5 } else { 1.0 };
        Ok(Self { width, height, pixel: [0, 1].map(|axis| (cell[axis] * step as f64 * unit) as f32), values })
    }

    /// The values that the ends of the colour scale stand for. A few strays do not stretch it.
    fn spread(&self) -> [f32; 2] {
        let every = (self.values.len() >> 20) | 1;
        let mut sample: Vec<f32> =
            self.values.iter().copied().filter(|value| value.is_finite()).step_by(every).collect();
        sample.sort_unstable_by(f32::total_cmp);
        let [Some(&least), Some(&greatest)] = [sample.first(), sample.last()] else { return [0.0; 2] };
        let [low, high] = [sample.len() / 200, sample.len() - 1 - sample.len() / 200].map(|at| sample[at]);
        if low < high { [low, high] } else { [least, greatest] }
    }

    /// How bright a pixel is under a sun in the north-west, with 1 for level ground.
    fn light(&self, at: usize) -> f32 {
        let column = at % self.width;
        let row = at / self.width;
        let here = self.values[at];
        let beside = |exists: bool, at: usize| {
            self.values.get(at).copied().filter(|value| exists && value.is_finite()).unwrap_or(here)
        };
        let east =
            (beside(column + 1 < self.width, at + 1) - beside(column > 0, at.wrapping_sub(1))) / (2.0 * self.pixel[0]);
        let north =
            (beside(row > 0, at.wrapping_sub(self.width)) - beside(true, at + self.width)) / (2.0 * self.pixel[1]);
        let lit = (1.0 + 0.9 * (east - north)) / (1.0 + east * east + north * north).sqrt();
        if lit.is_nan() { 1.0 } else { 0.42 + 0.58 * lit.clamp(0.0, 1.25) }
    }
}
