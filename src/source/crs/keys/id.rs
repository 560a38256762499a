//! The numbers of GeoTIFF's keys.

use crate::source::crs::methods::{Origin, Role};

pub(super) const MODEL: u16 = 1024;
pub(super) const RASTER_TYPE: u16 = 1025;
pub(super) const CITATION: u16 = 1026;

pub(super) const GEOGRAPHIC: u16 = 2048;
pub(super) const GEOGRAPHIC_CITATION: u16 = 2049;
pub(super) const DATUM: u16 = 2050;
pub(super) const MERIDIAN: u16 = 2051;
pub(super) const ANGULAR_UNIT: u16 = 2054;
pub(super) const ANGULAR_UNIT_SIZE: u16 = 2055;
pub(super) const ELLIPSOID: u16 = 2056;
pub(super) const SEMI_MAJOR_AXIS: u16 = 2057;
pub(super) const SEMI_MINOR_AXIS: u16 = 2058;
pub(super) const INVERSE_FLATTENING: u16 = 2059;
pub(super) const MERIDIAN_LONGITUDE: u16 = 2061;
pub(super) const TO_WGS84: u16 = 2062;

pub(super) const PROJECTED: u16 = 3072;
pub(super) const PROJECTED_CITATION: u16 = 3073;
pub(super) const CONVERSION: u16 = 3074;
pub(super) const METHOD: u16 = 3075;
pub(super) const LINEAR_UNIT: u16 = 3076;
pub(super) const LINEAR_UNIT_SIZE: u16 = 3077;

pub(super) const VERTICAL: u16 = 4096;
pub(super) const VERTICAL_CITATION: u16 = 4097;
pub(super) const VERTICAL_DATUM: u16 = 4098;
pub(super) const VERTICAL_UNIT: u16 = 4099;

/// The value of a key that has no EPSG code.
pub(super) const USER_DEFINED: u16 = 32767;

/// The values of [`MODEL`].
pub(super) const IS_PROJECTED: u16 = 1;
pub(super) const IS_GEOGRAPHIC: u16 = 2;
pub(super) const IS_GEOCENTRIC: u16 = 3;

/// The keys that can hold each parameter of a projection. Writers mix them up, so any is read.
pub(super) const PARAMETERS: [(Role, &[u16]); 9] = [
    (Role::Latitude, &[3081, 3085, 3089]),
    (Role::Longitude, &[3095, 3080, 3084, 3088]),
    (Role::FirstParallel, &[3078]),
    (Role::SecondParallel, &[3079]),
    (Role::Azimuth, &[3094]),
    (Role::GridAngle, &[3096]),
    (Role::Scale, &[3092, 3093]),
    (Role::Easting, &[3082, 3090, 3086]),
    (Role::Northing, &[3083, 3091, 3087]),
];

/// The key that is written for a parameter.
pub(super) fn of_parameter(role: Role, origin: Origin) -> Option<u16> {
    match (role, origin) {
        (Role::Latitude, Origin::False) => Some(3085),
        (Role::Latitude, Origin::Centre) => Some(3089),
        (Role::Longitude, Origin::Natural) => Some(3080),
        (Role::Longitude, Origin::False) => Some(3084),
        (Role::Longitude, Origin::Centre) => Some(3088),
        (Role::Scale, Origin::Centre) => Some(3093),
        (Role::Easting, Origin::False) => Some(3086),
        (Role::Northing, Origin::False) => Some(3087),
        _ => PARAMETERS.iter().find(|(other, _)| *other == role).map(|(_, ids)| ids[0]),
    }
}
