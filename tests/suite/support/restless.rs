//! Points that take a LAZ coder through all its cases.

use fastrand::Rng;

use super::laszip::{number, patch, points_start};
use super::survey::{PLAIN, Survey};

/// A LAS file whose fields mostly drift and sometimes leap, to their extremes too. Its times are of five flights.
pub fn restless(format: u8, points: usize, seed: u64) -> Vec<u8> {
    let survey = Survey { format, ..PLAIN };
    let (mut las, mut random) = (survey.write(survey.scatter(points as u32)), Rng::with_seed(seed));
    let (start, stride) = (points_start(&las), usize::from(number::<u16>(&las, 105)));
    let time_at = [0, 20, 0, 20, 20, 20].get(usize::from(format)).copied().unwrap_or(22);
    let (mut last, mut clocks, mut clock) = (vec![0u8; stride], [0, 1, 2, 3, 4].map(|flight| (flight + 1) << 50), 0);
    for record in las[start..].chunks_exact_mut(stride) {
        for at in [0, 4, 8] {
            let step = random.i32(..) >> if random.u8(..8) == 0 { random.u32(..32) } else { random.u32(22..32) };
            let leaps = [i32::MIN, i32::MAX, number::<i32>(&last, at).wrapping_add(i32::MIN)];
            let next = leaps.get(random.usize(..200)).copied().unwrap_or(number::<i32>(&last, at).wrapping_add(step));
            patch(&mut last, at, next);
        }
        for byte in &mut last[12..] {
            *byte = [random.u8(..), byte.wrapping_add(1), *byte, *byte, *byte, *byte][random.usize(..6)];
        }
        if let (2 | 3 | 7 | 8 | 10, 0) = (format, random.u8(..5)) {
            let colour = [20, 28].get(usize::from(format) - 2).copied().unwrap_or(30);
            let red = number::<u16>(&last, colour);
            patch(&mut last, colour, [red; 3]);
        }
        if time_at > 0 {
            clock = if random.u8(..20) == 0 { random.usize(..5) } else { clock };
            let multiples = [0, 0, 1, 1, 1, 1, 2, 7, 60, 499, 900, 900, -3, -40, 1 << 30];
            let multiple = multiples[random.usize(..multiples.len())];
            clocks[clock] += multiple * (1000 + random.i64(0..9));
            patch::<i64>(&mut last, time_at, clocks[clock]);
        }
        record.copy_from_slice(&last);
    }
    las
}
