//! A column's name and type, and how its stored numbers become values.

use num_bigint::BigInt;
use num_integer::Integer;
use num_rational::BigRational;
use num_traits::Signed;

use super::{Dtype, Element};
use crate::util::error::{Error, Result};
use crate::util::exact::{WHOLE_LIMIT, decimal, nearest};
use crate::util::host::vectorised;
use crate::util::naming;

/// A named column of a cloud.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    name: String,
    /// Other names that it answers to: what the inputs call it, such as `Easting` for `x`.
    pub(crate) aliases: Vec<String>,
    dtype: Dtype,
    pub(crate) scaling: Scaling,
    /// Whether its numbers stand for [text](super::text). Only writers of points see such a column.
    pub(crate) is_text: bool,
}

/// What holds for a column's values across every part of a cloud.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scaling {
    /// The stored number is the value.
    None,
    /// Every value is an integer, its *numerator*, over one denominator. No numerator exceeds `magnitude`,
    /// and both are below 2^53, so an `f64` holds them exactly.
    Exact { denominator: f64, magnitude: f64 },
    /// The parts share no such denominator. `step` is the finest of their scales.
    Inexact { step: f64 },
}

impl Column {
    /// Whether it is `x`, and its input calls it a longitude.
    pub(crate) fn is_longitude(&self) -> bool {
        let is_named_so = |alias: &String| ["longitude", "lon", "long", "lng"].contains(&naming::plain(alias).as_str());
        self.name() == "x" && self.aliases.iter().any(is_named_so)
    }

    /// A column whose stored numbers are its values.
    pub fn new(name: impl Into<String>, dtype: Dtype) -> Self {
        Self { name: name.into(), aliases: Vec::new(), dtype, scaling: Scaling::None, is_text: false }
    }

    /// A column whose parts use the given scales.
    pub(crate) fn scaled(name: impl Into<String>, dtype: Dtype, scales: &[Scale]) -> Self {
        let step = scales.iter().map(|scale| scale.scale.abs()).fold(f64::INFINITY, f64::min);
        let scaling = common_denominator(dtype, scales).unwrap_or(Scaling::Inexact { step });
        Self { scaling, ..Self::new(name, dtype) }
    }

    /// The name, as the source spells it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The stored type.
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// Whether a scale and an offset turn the stored numbers into values.
    pub fn is_scaled(&self) -> bool {
        self.scaling != Scaling::None
    }

    /// Fails unless it is stored as `T`.
    pub(crate) fn expect<T: Element>(&self) -> Result<()> {
        match self.dtype == T::DTYPE {
            true => Ok(()),
            false => Err(Error::usage(format!("the column `{}` is {}, not {}", self.name, self.dtype, T::DTYPE))),
        }
    }

    pub(crate) fn renamed(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// The column of text that has the same name.
    pub(crate) fn into_text(self) -> Self {
        Self { is_text: true, ..Self::new(self.name, Dtype::F64) }
    }

    pub(crate) fn retyped(self, dtype: Dtype) -> Self {
        Self { dtype, ..self }
    }

    /// The same column, with any scale already applied.
    pub(crate) fn unscaled(self) -> Self {
        if self.is_scaled() { Self { dtype: Dtype::F64, scaling: Scaling::None, ..self } } else { self }
    }

    /// The same column, as it could be in files with any offsets.
    pub(crate) fn with_any_offset(mut self) -> Self {
        if let Scaling::Exact { magnitude, .. } = &mut self.scaling {
            *magnitude = WHOLE_LIMIT - 1.0;
        }
        self
    }

    /// For a column of exact fractions, their denominator and the largest numerator. Plain integers are over 1.
    pub(crate) fn exact(&self) -> Option<(f64, f64)> {
        match self.scaling {
            Scaling::None if !self.dtype.is_float() => Some((1.0, self.dtype.magnitude())),
            Scaling::Exact { denominator, magnitude } => Some((denominator, magnitude)),
            _ => None,
        }
    }
}

/// Its name and type: `z (scaled i32)`.
impl std::fmt::Display for Column {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({}{})", self.name, if self.is_scaled() { "scaled " } else { "" }, self.dtype)
    }
}

/// The place of the column called `name`. An exact spelling wins over one that differs in case or spacing.
pub(crate) fn find_column(columns: &[Column], name: &str) -> Result<usize> {
    let names = || columns.iter().map(Column::name);
    let wanted = naming::plain(name);
    let found = names().position(|other| other == name);
    found
        .or_else(|| names().position(|other| naming::plain(other) == wanted))
        .or_else(|| columns.iter().position(|column| column.aliases.iter().any(|alias| naming::plain(alias) == wanted)))
        .ok_or_else(|| naming::unknown_column(name, &Vec::from_iter(names())))
}

/// A file's rule for one column: `value = stored * scale + offset`, both finite and meant as decimals.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) struct Scale {
    pub scale: f64,
    pub offset: f64,
}

impl Scale {
    pub(crate) const ONE: Self = Self { scale: 1.0, offset: 0.0 };

    fn over(self, denominator: &BigInt) -> (BigRational, BigRational) {
        (decimal(self.scale) * denominator, decimal(self.offset) * denominator)
    }
}

fn common_denominator(dtype: Dtype, scales: &[Scale]) -> Option<Scaling> {
    if dtype.is_float() || dtype.size() == 8 {
        return None;
    }
    let parts = scales.iter().flat_map(|scale| [scale.scale, scale.offset]);
    let common = parts.fold(BigInt::from(1), |common, part| common.lcm(decimal(part).denom()));
    let largest = BigRational::from_float(dtype.magnitude())?;
    let reach = |scale: &Scale| {
        let (multiply, add) = scale.over(&common);
        nearest(&(multiply.abs() * &largest + add.abs()))
    };
    let magnitude = scales.iter().map(reach).fold(0.0, f64::max);
    let denominator = nearest(&common.into());
    (magnitude.max(denominator) < WHOLE_LIMIT).then_some(Scaling::Exact { denominator, magnitude })
}

/// The arithmetic for one column of one part: `numerator = stored * multiply + add`, unfused, and
/// `value = numerator / divide`. Every device does exactly this.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decode {
    pub(crate) multiply: f64,
    pub(crate) add: f64,
    pub(crate) divide: f64,
}

impl Decode {
    pub(crate) const PLAIN: Self = Self { multiply: 1.0, add: 0.0, divide: 1.0 };

    /// For a part of `column` that is stored as `dtype` with `scale`.
    pub(crate) fn new(column: &Column, dtype: Dtype, scale: Scale) -> Self {
        let scaling = match column.scaling {
            shared @ Scaling::Exact { .. } => Some(shared),
            _ => common_denominator(dtype, &[scale]),
        };
        match scaling {
            Some(Scaling::Exact { denominator, .. }) => {
                let (multiply, add) = scale.over(&BigInt::from(denominator as u64));
                Self { multiply: nearest(&multiply), add: nearest(&add), divide: denominator }
            }
            _ => Self { multiply: scale.scale, add: scale.offset, divide: 1.0 },
        }
    }

    #[inline(always)]
    pub(crate) fn numerator<T: Element>(self, stored: T) -> f64 {
        // Adding zero would lose the sign of -0.
        if self == Self::PLAIN { stored.widen() } else { stored.widen() * self.multiply + self.add }
    }

    #[inline(always)]
    pub(crate) fn value<T: Element>(self, stored: T) -> f64 {
        self.numerator(stored) / self.divide
    }

    /// Turns the stored numbers at the start of `bytes` into the `f64` values that fill it. It works from the end
    /// backwards, so that no number is overwritten before it is read.
    pub(crate) fn widen_in_place(self, stored: Dtype, bytes: &mut [u8]) {
        super::with_type!(stored, T => for at in (0..bytes.len() / 8).rev() {
            let value = self.value(bytemuck::pod_read_unaligned::<T>(&bytes[at * size_of::<T>()..][..size_of::<T>()]));
            bytes[at * 8..][..8].copy_from_slice(&value.to_ne_bytes());
        });
    }

    /// Writes the numerators of `stored`, a run of `dtype`.
    pub(crate) fn numerators(self, dtype: Dtype, stored: &[u8], out: &mut [f64]) {
        super::with_type!(dtype, T => widen_all::<T>(self, bytemuck::cast_slice(stored), out));
    }
}

vectorised! {
    fn widen_all<T: Element>(decode: Decode, stored: &[T], out: &mut [f64]) {
        for (out, &stored) in out.iter_mut().zip(stored) {
            *out = decode.numerator(stored);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scaled_values_are_their_decimals() {
        let scales = [Scale { scale: 0.01, offset: 0.0 }, Scale { scale: 0.00025, offset: 100.5 }];
        let column = Column::scaled("z", Dtype::I32, &scales);
        assert_eq!(column.exact().unwrap().0, 4000.0);
        assert_eq!(Decode::new(&column, Dtype::I32, scales[0]).value(35), 0.35);
        assert_eq!(Decode::new(&column, Dtype::I32, scales[1]).value(-7), 100.49825);
    }

    #[test]
    fn too_many_digits_make_a_float_of_that_part_alone() {
        let scales = [Scale { scale: 0.01, offset: 0.0 }, Scale { scale: 1.16451354e-6, offset: 0.1 }];
        let column = Column::scaled("z", Dtype::I32, &scales);
        assert_eq!(column.exact(), None);
        assert_eq!(Decode::new(&column, Dtype::I32, scales[0]).value(35), 0.35);
        assert_eq!(Decode::new(&column, Dtype::I32, scales[1]).value(35), 35.0 * 1.16451354e-6 + 0.1);
    }
}
