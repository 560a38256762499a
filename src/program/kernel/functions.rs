//! Functions that a client of the engine adds to statistics.

use super::Interpolator;

#[derive(Debug)]
pub(crate) enum BandFunction {
    /// An aggregate, written `NAME(value, distance where condition)`.
    Interpolation(&'static Interpolator),
    /// `NAME(band)`. The formula is an expression over `east` and `north`, the band's rise for a unit in those directions.
    OfGradient { name: &'static str, formula: &'static str },
}

impl BandFunction {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Interpolation(method) => method.name,
            Self::OfGradient { name, .. } => name,
        }
    }

    pub(crate) fn find(functions: &'static [Self], name: &str) -> Option<&'static Self> {
        functions.iter().find(|function| function.name().eq_ignore_ascii_case(name))
    }

    /// Whether the function of this name takes a band, and reads it in the cells around. `fill` is the engine's own.
    pub(crate) fn takes_a_band(functions: &'static [Self], name: &str) -> bool {
        name.eq_ignore_ascii_case("fill") || matches!(Self::find(functions, name), Some(Self::OfGradient { .. }))
    }
}
