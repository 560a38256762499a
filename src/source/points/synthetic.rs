//! A made-up survey: rolling ground with woods and a town, computed from each point's index alone.
//!
//! It uses only arithmetic that every processor rounds alike, so it is the same cloud everywhere.

use std::ops::Range;

use super::{Batch, Cloud, Column, Dtype, Filled, Part, Parts, Request, Size, SourceStats, spans};
use crate::util::error::Result;
use crate::util::host::vectorised;

const SIDE: f32 = 1000.0;
const BLOCK: usize = 256;

/// A seeded terrain with trees and buildings, made on the fly. `x` and `y` run from 0 up to 1,000.
///
/// Its columns are `x`, `y` and `z` (`f32`), `intensity` (`u16`), and `classification` (`u8`): 2 for ground,
/// 5 for trees and 6 for buildings. Points are scattered in no order, and a longer cloud begins with a shorter one.
#[derive(Clone, Copy, Debug)]
pub struct Synthetic {
    points: u64,
}

impl Synthetic {
    /// A cloud of this many points.
    pub fn new(points: u64) -> Self {
        Self { points }
    }

    /// Splits the cloud into parts, which borrow nothing.
    pub(crate) fn split_into_parts<'a>(self, request: &Request) -> Parts<'a> {
        let wanted = request.columns.clone();
        let part = move |left| Ok(Box::new(Run { wanted: wanted.clone(), left }) as Box<dyn Part>);
        Box::new(spans(self.points, request.part_points).map(part))
    }
}

impl Cloud for Synthetic {
    fn schema(&self) -> Vec<Column> {
        let others = [Column::new("intensity", Dtype::U16), Column::new("classification", Dtype::U8)];
        ["x", "y", "z"].map(|name| Column::new(name, Dtype::F32)).into_iter().chain(others).collect()
    }

    fn stats(&self) -> SourceStats {
        SourceStats { nanoseconds: 6.0, ..SourceStats::in_memory(Size::Exactly(self.points)) }
    }

    fn stated_range(&self, column: usize) -> Option<[f64; 2]> {
        (column < 2).then_some([0.0, SIDE.next_down().into()])
    }

    fn parts(&self, request: &Request) -> Result<Parts<'_>> {
        Ok(self.split_into_parts(request))
    }
}

struct Run {
    wanted: Vec<usize>,
    left: Range<u64>,
}

impl Part for Run {
    fn count(&mut self) -> Result<u64> {
        Ok(self.left.end - self.left.start)
    }

    fn read(&mut self, out: &mut Batch<'_>) -> Result<Filled> {
        let (first, filled) = Filled::take(&mut self.left, out);
        let heights = self.wanted.iter().any(|&column| column > 1);
        let mut block = Block { xyz: [[0.0; BLOCK]; 3], intensity: [0; BLOCK], class: [0; BLOCK] };
        for start in (0..filled.points).step_by(BLOCK) {
            generate(first + start as u64, heights, &mut block);
            for (place, &column) in self.wanted.iter().enumerate() {
                let made: &[u8] = match column {
                    0..3 => bytemuck::cast_slice(&block.xyz[column]),
                    3 => bytemuck::cast_slice(&block.intensity),
                    _ => &block.class,
                };
                let bytes = out.raw(place, start..filled.points.min(start + BLOCK));
                bytes.copy_from_slice(&made[..bytes.len()]);
            }
        }
        Ok(filled)
    }
}

struct Block {
    xyz: [[f32; BLOCK]; 3],
    intensity: [u16; BLOCK],
    class: [u8; BLOCK],
}

vectorised! {
    fn generate(first: u64, heights: bool, block: &mut Block) {
        let [xs, ys, zs] = &mut block.xyz;
        let mut luck = [0.0; BLOCK];
        for at in 0..BLOCK {
            let mut bits = first.wrapping_add(at as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
            bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
            bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
            bits ^= bits >> 31;
            xs[at] = unit(bits as u32) * SIDE;
            ys[at] = unit((bits >> 24) as u32) * SIDE;
            luck[at] = unit(((bits >> 48) as u32) << 8);
        }
        if heights {
            for at in 0..BLOCK {
                let (z, class, brightness) = surface(xs[at], ys[at], luck[at]);
                zs[at] = z;
                block.class[at] = class as u8;
                block.intensity[at] = whole(brightness + 400.0 * luck[at]) as u16;
            }
        }
    }
}

/// The height, class and typical intensity of a return at a place. `luck` decides how deep into a crown it gets.
#[inline(always)]
fn surface(x: f32, y: f32, luck: f32) -> (f32, u32, f32) {
    let hills = noise(x / 330.0, y / 330.0);
    let ground = 100.0 + 70.0 * hills + 12.0 * hills * noise(x / 85.0 + 20.0, y / 85.0);

    // The town takes the low land, with at most one gabled building to a plot.
    let (plot, across, along) = lattice(x / 32.0, y / 32.0);
    let half_width = 0.16 + 0.2 * unit(plot << 6);
    let half_depth = 0.16 + 0.2 * unit(plot << 12);
    let site = noise((x - across * 32.0) / 330.0, (y - along * 32.0) / 330.0);
    let built = (site < 0.36) & (unit(plot) < 0.8) & (across.abs() < half_width) & (along.abs() < half_depth);
    let roof = 108.0 + 76.0 * site + 12.0 * unit(plot << 18) - 12.0 * across.abs();

    // Woods take patches of the slopes, with at most one round crown to a smaller plot.
    let (tree, east, north) = lattice((0.8 * x + 0.6 * y) / 13.0, (0.8 * y - 0.6 * x) / 13.0 + 50.0);
    let east = east + 0.2 * unit(tree << 5) - 0.1;
    let north = north + 0.2 * unit(tree << 10) - 0.1;
    let crown = 1.0 - (east * east + north * north) / (0.07 + 0.09 * unit(tree << 15));
    let woods = noise(x / 140.0 + 40.0, y / 140.0);
    let wooded = (hills > 0.4) & (unit(tree) < 4.0 * woods - 1.7) & (crown > 0.0) & (luck > 0.25);
    let leaves = ground + (7.0 + 9.0 * unit(tree << 20)) * (0.4 + 0.6 * crown) * luck;

    let open = if wooded { (leaves, 5, 300.0) } else { (ground, 2, 900.0) };
    if built { (roof, 6, 1600.0) } else { open }
}

/// Smooth noise from 0 to 1, with features about 1 apart.
#[inline(always)]
fn noise(x: f32, y: f32) -> f32 {
    let column = whole(x);
    let row = whole(y);
    let ease = |t: f32| t * t * (3.0 - 2.0 * t);
    let across = ease(x - x.floor());
    let along = ease(y - y.floor());
    let mix = |a: f32, b: f32, t: f32| a + (b - a) * t;
    let edge = |row| mix(unit(hash(column, row)), unit(hash(column + 1, row)), across);
    mix(edge(row), edge(row + 1), along)
}

/// The random bits of the unit square that holds a place, and the place's offset from its centre.
#[inline(always)]
fn lattice(x: f32, y: f32) -> (u32, f32, f32) {
    (hash(whole(x), whole(y)), x - x.floor() - 0.5, y - y.floor() - 0.5)
}

/// The floor of a small positive number. Unlike `as`, which saturates, this vectorises.
#[inline(always)]
fn whole(value: f32) -> u32 {
    (value.floor() + 8_388_608.0).to_bits() & 0x7F_FFFF
}

#[inline(always)]
fn hash(column: u32, row: u32) -> u32 {
    let bits = column.wrapping_mul(0x9E37_79B1) ^ row.wrapping_add(7).wrapping_mul(0x85EB_CA77);
    let bits = (bits ^ bits >> 15).wrapping_mul(0x2C1B_3C6D);
    bits ^ bits >> 13
}

/// The low 24 bits as a number from 0 up to 1.
#[inline(always)]
fn unit(bits: u32) -> f32 {
    (bits & 0xFF_FFFF) as i32 as f32 / 16_777_216.0
}
