//! What EPSG, GDAL, ESRI and GeoTIFF call each method of projection and each of its parameters.

use super::system::plain;

/// A method that has more than one name.
#[derive(Debug, PartialEq)]
pub(super) struct Method {
    /// The method's name in GDAL's WKT 1, or else in EPSG.
    pub name: &'static str,
    /// Its other names, in their [`plain`] spelling.
    aliases: &'static [&'static str],
    /// Its code in GeoTIFF's `ProjCoordTransGeoKey`.
    pub geotiff: Option<u16>,
    pub origin: Origin,
}

/// What a method calls the point that its parameters describe. That decides their names and their keys.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Origin {
    Natural,
    False,
    Centre,
}
use Origin::{Centre, False, Natural};

pub(super) const TRANSVERSE_MERCATOR: &str = "Transverse_Mercator";
pub(super) const SOUTH_ORIENTATED: &str = "Transverse_Mercator_South_Orientated";
pub(super) const LAMBERT_1SP: &str = "Lambert_Conformal_Conic_1SP";
pub(super) const LAMBERT_2SP: &str = "Lambert_Conformal_Conic_2SP";
pub(super) const LAMBERT_MICHIGAN: &str = "Lambert Conic Conformal (2SP Michigan)";
pub(super) const MERCATOR: &str = "Mercator_1SP";
pub(super) const WEB_MERCATOR: &str = "Popular Visualisation Pseudo Mercator";
pub(super) const STEREOGRAPHIC: &str = "Stereographic";
pub(super) const POLAR_STEREOGRAPHIC: &str = "Polar_Stereographic";
pub(super) const HOTINE_A: &str = "Hotine_Oblique_Mercator";
pub(super) const HOTINE_B: &str = "Hotine_Oblique_Mercator_Azimuth_Center";
pub(super) const KROVAK: &str = "Krovak";

const fn method(name: &'static str, geotiff: Option<u16>, origin: Origin, aliases: &'static [&'static str]) -> Method {
    Method { name, aliases, geotiff, origin }
}

#[rustfmt::skip]
const METHODS: &[Method] = &[
    method(TRANSVERSE_MERCATOR, Some(1), Natural, &["gausskruger", "transversemercatorcomplex"]),
    method(SOUTH_ORIENTATED, Some(27), Natural, &[]),
    method(LAMBERT_1SP, Some(9), Natural, &["lambertconicconformal1sp"]),
    method(LAMBERT_2SP, Some(8), False, &["lambertconicconformal2sp", "lambertconformalconic"]),
    method("Lambert_Conformal_Conic_2SP_Belgium", None, False, &["lambertconicconformal2spbelgium"]),
    method("Albers_Conic_Equal_Area", Some(11), Centre, &["albersequalarea", "albers"]),
    method(MERCATOR, Some(7), Natural, &["mercator", "mercator2sp", "mercatorvarianta", "mercatorvariantb"]),
    method(WEB_MERCATOR, None, Natural, &["mercatorauxiliarysphere"]),
    method("Oblique_Stereographic", Some(16), Natural, &["doublestereographic"]),
    method(STEREOGRAPHIC, Some(14), Natural, &[]),
    method(POLAR_STEREOGRAPHIC, Some(15), Natural, &[
        "polarstereographicvarianta", "polarstereographicvariantb", "stereographicnorthpole", "stereographicsouthpole",
    ]),
    method(HOTINE_A, Some(3), Centre, &[
        "hotineobliquemercatorvarianta", "hotineobliquemercatorazimuthnaturalorigin",
        "rectifiedskeworthomorphicnaturalorigin",
    ]),
    method(HOTINE_B, Some(9815), Centre, &[
        "hotineobliquemercatorvariantb", "obliquemercator", "rectifiedskeworthomorphiccenter",
    ]),
    method("Laborde_Oblique_Mercator", Some(4), Centre, &[]),
    method("Lambert_Azimuthal_Equal_Area", Some(10), Centre, &[]),
    method("Azimuthal_Equidistant", Some(12), Centre, &["modifiedazimuthalequidistant"]),
    method("Cassini_Soldner", Some(18), Natural, &["cassini"]),
    method("Polyconic", Some(22), Natural, &["americanpolyconic"]),
    method("New_Zealand_Map_Grid", Some(26), Natural, &[]),
    method("Equirectangular", Some(17), Natural, &["equidistantcylindrical", "platecarree"]),
    method("Cylindrical_Equal_Area", Some(28), Natural, &["lambertcylindricalequalarea", "behrmann"]),
    method("Equidistant_Conic", Some(13), Centre, &[]),
    method("Gnomonic", Some(19), Natural, &[]),
    method("Miller_Cylindrical", Some(20), Centre, &[]),
    method("Orthographic", Some(21), Natural, &[]),
    method("Robinson", Some(23), Centre, &[]),
    method("Sinusoidal", Some(24), Centre, &[]),
    method(KROVAK, None, Centre, &["krovaknorthorientated"]),
    method("Colombia Urban", None, Natural, &["igacplanocartesiano"]),
    method("Local Orthographic", None, Centre, &["local"]),
];

impl Method {
    pub(super) fn named(name: &str) -> Option<&'static Self> {
        let name = plain(name);
        METHODS.iter().find(|method| plain(method.name) == name || method.aliases.contains(&name.as_str()))
    }

    pub(super) fn with_geotiff_code(code: u16) -> Option<&'static Self> {
        METHODS.iter().find(|method| method.geotiff == Some(code))
    }
}

/// What a parameter does, whichever method it belongs to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Latitude,
    Longitude,
    FirstParallel,
    SecondParallel,
    PseudoParallel,
    Azimuth,
    GridAngle,
    Scale,
    Easting,
    Northing,
    Height,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Quantity {
    Angle,
    Length,
    Number,
}

/// The names of each parameter, in their [`plain`] spelling.
#[rustfmt::skip]
const PARAMETER_NAMES: [(Role, &[&str]); 11] = [
    (Role::Latitude, &[
        "latitudeoforigin", "latitudeofcenter", "latitudeofnaturalorigin", "latitudeoffalseorigin",
        "latitudeofprojectioncentre",
    ]),
    (Role::Longitude, &[
        "centralmeridian", "longitudeofcenter", "longitudeoforigin", "longitudeofnaturalorigin",
        "longitudeoffalseorigin", "longitudeofprojectioncentre",
    ]),
    (Role::FirstParallel, &["standardparallel1", "latitudeof1ststandardparallel", "latitudeofstandardparallel"]),
    (Role::SecondParallel, &["standardparallel2", "latitudeof2ndstandardparallel"]),
    (Role::PseudoParallel, &["pseudostandardparallel1", "latitudeofpseudostandardparallel"]),
    (Role::Azimuth, &["azimuth", "azimuthofinitialline", "azimuthatprojectioncentre", "colatitudeofconeaxis"]),
    (Role::GridAngle, &["rectifiedgridangle", "anglefromrectifiedtoskewgrid", "xyplanerotation"]),
    (Role::Scale, &[
        "scalefactor", "scalefactoratnaturalorigin", "scalefactoroninitialline", "scalefactoratprojectioncentre",
        "scalefactoronpseudostandardparallel", "ellipsoidscalingfactor",
    ]),
    (Role::Easting, &["falseeasting", "eastingatfalseorigin", "eastingatprojectioncentre"]),
    (Role::Northing, &["falsenorthing", "northingatfalseorigin", "northingatprojectioncentre"]),
    (Role::Height, &["height", "projectionplaneoriginheight"]),
];

impl Role {
    pub(super) fn named(name: &str) -> Option<Self> {
        let name = plain(name);
        PARAMETER_NAMES.iter().find(|(_, names)| names.contains(&name.as_str())).map(|&(role, _)| role)
    }

    pub(super) fn quantity(self) -> Quantity {
        match self {
            Self::Scale => Quantity::Number,
            Self::Easting | Self::Northing | Self::Height => Quantity::Length,
            _ => Quantity::Angle,
        }
    }

    /// The parameter's name in GDAL's WKT 1.
    pub(super) fn name(self, origin: Origin) -> &'static str {
        match (self, origin) {
            (Self::Latitude, Centre) => "latitude_of_center",
            (Self::Latitude, _) => "latitude_of_origin",
            (Self::Longitude, Centre) => "longitude_of_center",
            (Self::Longitude, _) => "central_meridian",
            (Self::FirstParallel, _) => "standard_parallel_1",
            (Self::SecondParallel, _) => "standard_parallel_2",
            (Self::PseudoParallel, _) => "pseudo_standard_parallel_1",
            (Self::Azimuth, _) => "azimuth",
            (Self::GridAngle, _) => "rectified_grid_angle",
            (Self::Scale, _) => "scale_factor",
            (Self::Easting, _) => "false_easting",
            (Self::Northing, _) => "false_northing",
            (Self::Height, _) => "Projection plane origin height",
        }
    }
}
