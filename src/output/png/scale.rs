//! Finds the values that the ends of the colour scale stand for. A few strays do not stretch it.

use std::io;

use super::picture::Picture;
use crate::util::cancel::Cancel;

/// A large picture is sampled, so that no more than twice this many values are looked at.
const SAMPLE: usize = 1 << 20;
/// One value in this many lies beyond each end of the scale.
const STRAYS: usize = 200;
/// So the ends are among this many of the lowest values and of the highest.
const KEPT: usize = 2 * SAMPLE / STRAYS + 1;

pub(super) fn ends(picture: &mut Picture, cancel: &Cancel) -> io::Result<[f32; 2]> {
    let every = (picture.width * picture.height / SAMPLE) | 1;
    let mut seen = 0;
    let mut sampled = 0;
    let mut kept = Vec::new();
    for strip in 0..picture.strips() {
        cancel.check().map_err(io::Error::other)?;
        if picture.is_blank(strip) {
            continue;
        }
        for value in picture.strip(strip)?.into_iter().filter(|value| value.is_finite()) {
            if seen == sampled * every {
                kept.push(value);
                sampled += 1;
            }
            seen += 1;
        }
        drop_middle(&mut kept);
    }
    kept.sort_unstable_by(f32::total_cmp);
    let [Some(&least), Some(&greatest)] = [kept.first(), kept.last()] else { return Ok([0.0; 2]) };
    let low = kept[sampled / STRAYS];
    let high = kept[kept.len() - 1 - sampled / STRAYS];
    Ok(if low < high { [low, high] } else { [least, greatest] })
}

/// Once there are many values, drops all but the lowest and the highest.
fn drop_middle(values: &mut Vec<f32>) {
    if values.len() > 8 * KEPT {
        values.sort_unstable_by(f32::total_cmp);
        values.drain(KEPT..values.len() - KEPT);
    }
}
