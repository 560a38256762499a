//! The scales and offsets of LAS that is written from LAS, and how each input's coordinates get to them.

use num_rational::BigRational;
use num_traits::{Signed, ToPrimitive};

use super::las::{round_offset, stored};
use crate::source::formats::StoredLas;
use crate::source::points::Scale;
use crate::util::error::{Error, Result};
use crate::util::exact::decimal;

/// How one coordinate of one input is stored in the output.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rescale {
    Exact { multiply: i64, add: i64 },
    Rounded { from: Scale },
}

impl Rescale {
    pub(super) const NONE: Self = Self::Exact { multiply: 1, add: 0 };

    fn new(from: Scale, to: Scale) -> Self {
        let whole = |length: BigRational| {
            let steps = length / decimal(to.scale);
            (steps.is_integer() && steps.abs() < decimal(2e15)).then(|| steps.to_integer().to_i64())?
        };
        match (whole(decimal(from.scale)), whole(decimal(from.offset) - decimal(to.offset))) {
            (Some(multiply), Some(add)) => Self::Exact { multiply, add },
            _ => Self::Rounded { from },
        }
    }

    pub(super) fn apply(self, coordinate: i32, to: Scale, axis: usize) -> Result<i32> {
        match self {
            Self::Exact { multiply, add } => {
                let steps = i128::from(coordinate) * i128::from(multiply) + i128::from(add);
                i32::try_from(steps).or_else(|_| stored(steps as f64 * to.scale + to.offset, to, axis))
            }
            Self::Rounded { from } => stored(f64::from(coordinate) * from.scale + from.offset, to, axis),
        }
    }
}

pub(super) struct Scales {
    pub output: [Scale; 3],
    /// For each input.
    pub rescales: Vec<[Rescale; 3]>,
}

impl Scales {
    /// The finest of the inputs', if that keeps every coordinate exact. Only steps that are `chosen` may round.
    pub(super) fn new(inputs: &[StoredLas<'_>], chosen: Option<[f64; 3]>) -> Result<Self> {
        let output = std::array::from_fn(|axis| output_scale(inputs, axis, chosen.map(|steps| steps[axis])));
        let rescale =
            |input: &StoredLas<'_>| std::array::from_fn(|axis| Rescale::new(input.scales[axis], output[axis]));
        let scales = Self { output, rescales: inputs.iter().map(rescale).collect() };
        match scales.first_rounded() {
            Some((input, axis)) if chosen.is_none() => {
                let path = inputs[input].path.display();
                let step = output[axis].scale;
                Err(Error::input(format!("the coordinates of {path} do not lie on the other inputs' steps of {step}"))
                    .because("their scales or their offsets differ")
                    .help(format!(
                        "--scale {step} rounds them; or write .parquet or .ply, which keep them as they are"
                    )))
            }
            _ => Ok(scales),
        }
    }

    /// Moves the offset of z to zero, unless it already gives steps that reach zero exactly and go far beyond it.
    ///
    /// The inputs' own z can then no longer be written.
    pub(super) fn make_room_for_heights(&mut self) {
        let z = &mut self.output[2];
        let steps_to_zero = decimal(z.offset) / decimal(z.scale);
        if !steps_to_zero.is_integer() || steps_to_zero.abs() > decimal(f64::from(i32::MAX / 2)) {
            z.offset = 0.0;
        }
    }

    pub(super) fn note(&self) -> Option<String> {
        let [x, y, z] = self.output.map(|scale| scale.scale);
        self.first_rounded().map(|_| format!("coordinates were rounded to steps of {x}, {y} and {z}"))
    }

    /// The input and the axis.
    fn first_rounded(&self) -> Option<(usize, usize)> {
        let rounded =
            |rescales: &[Rescale; 3]| rescales.iter().position(|rescale| matches!(rescale, Rescale::Rounded { .. }));
        self.rescales.iter().enumerate().find_map(|(input, rescales)| Some((input, rounded(rescales)?)))
    }
}

fn output_scale(inputs: &[StoredLas<'_>], axis: usize, chosen: Option<f64>) -> Scale {
    let own = || inputs.iter().map(|input| input.scales[axis]);
    let finest = own().reduce(|a, b| if b.scale.abs() < a.scale.abs() { b } else { a }).unwrap_or(Scale::ONE);
    let scale = Scale { scale: chosen.unwrap_or(finest.scale), ..finest };
    let low = inputs.iter().map(|input| input.ranges[axis][0]).fold(f64::INFINITY, f64::min);
    let high = inputs.iter().map(|input| input.ranges[axis][1]).fold(f64::NEG_INFINITY, f64::max);
    let is_exact = own().all(|from| matches!(Rescale::new(from, scale), Rescale::Exact { .. }));
    let is_unchanged = own().all(|from| from == scale);
    let fits = [low, high].into_iter().all(|end| stored(end, scale, axis).is_ok());
    if is_unchanged || is_exact && fits {
        return scale;
    }
    // A new offset is a whole number of steps from the old one, if that keeps the coordinates exact.
    let rounded = Scale { offset: round_offset([low, high], scale.scale), ..scale };
    let keeps_exact = own().all(|from| matches!(Rescale::new(from, rounded), Rescale::Exact { .. }));
    if is_exact && !keeps_exact && chosen.is_none() { scale } else { rounded }
}
