//! The functions of terrain that statistics can call.

use super::tin::TIN;
use crate::program::kernel::BandFunction;

/// Slope, aspect and hillshade are as `gdaldem` gives them by default.
pub(crate) static BAND_FUNCTIONS: &[BandFunction] = &[
    BandFunction::Interpolation(&TIN),
    // Degrees from the level.
    BandFunction::OfGradient { name: "slope", formula: "degrees(atan(sqrt(east * east + north * north)))" },
    // The way downhill, in degrees clockwise from north. Level ground has none.
    BandFunction::OfGradient {
        name: "aspect",
        formula: "if(east == 0 and north == 0, nan, (degrees(atan2(east, north)) + 180) % 360)",
    },
    // From 1 in shade to 255, under a light that is 45 degrees above the north-west.
    BandFunction::OfGradient {
        name: "hillshade",
        formula: "round(1 + 254 * fmax(0.7071067811865476 + (east - north) / 2, 0) / sqrt(1 + east * east + north * north))",
    },
];

#[cfg(test)]
mod tests {
    #[test]
    fn the_kernels_of_tin_compile() {
        crate::backend::cuda::tests::assert_interpolation_compiles(
            super::BAND_FUNCTIONS,
            "tin(x), tin(y, 2 where x > 0)",
        );
    }
}
