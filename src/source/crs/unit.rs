//! Units of length and angle.

use std::borrow::Cow;
use std::f64::consts::PI;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Unit {
    pub name: Cow<'static, str>,
    /// In metres or radians.
    pub size: f64,
    /// Only the usual units have a code and a symbol here.
    pub code: Option<u16>,
    pub symbol: Option<&'static str>,
}

const fn usual(name: &'static str, size: f64, code: u16, symbol: Option<&'static str>) -> Unit {
    Unit { name: Cow::Borrowed(name), size, code: Some(code), symbol }
}

impl Unit {
    pub(super) const METRE: Self = usual("metre", 1.0, 9001, Some("m"));
    pub(super) const FOOT: Self = usual("foot", 0.3048, 9002, Some("ft"));
    pub(super) const SURVEY_FOOT: Self = usual("US survey foot", 1200.0 / 3937.0, 9003, Some("US ft"));
    pub(super) const DEGREE: Self = usual("degree", PI / 180.0, 9102, Some("deg"));
    pub(super) const GRAD: Self = usual("grad", PI / 200.0, 9105, None);

    /// Writers round the size of a unit, so a size very near that of a usual unit gives that unit.
    pub(super) fn new(name: &str, size: f64) -> Self {
        let mut usual = [Self::METRE, Self::FOOT, Self::SURVEY_FOOT, Self::DEGREE, Self::GRAD].into_iter();
        let rounded = usual.find(|unit| (unit.size - size).abs() < 2e-8);
        rounded.unwrap_or_else(|| Self { name: name.to_owned().into(), size, code: None, symbol: None })
    }

    /// The unit with this EPSG code, if it is a usual one.
    pub(super) fn with_code(code: u16) -> Option<Self> {
        match code {
            9001 => Some(Self::METRE),
            9002 => Some(Self::FOOT),
            9003 => Some(Self::SURVEY_FOOT),
            9102 | 9122 => Some(Self::DEGREE),
            9105 | 9106 => Some(Self::GRAD),
            _ => None,
        }
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        (self.size / other.size - 1.0).abs() < 1e-9
    }

    /// An angle in this unit, in degrees.
    pub(super) fn degrees(&self, angle: f64) -> f64 {
        angle * (self.size / Self::DEGREE.size)
    }

    /// The unit's symbol, or else its name.
    pub(super) fn label(&self) -> &str {
        self.symbol.unwrap_or(&self.name)
    }
}
