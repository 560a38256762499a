//! A map projection, in one form however its method and parameters were named.

use super::methods::{self, Method, Quantity, Role};
use super::system::{Ellipsoid, plain};

/// Parameters that differ by less than about a millimetre on the ground are the same.
const DEGREES: f64 = 1e-8;
const METRES: f64 = 1e-3;
const RATIO: f64 = 1e-9;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Projection {
    /// The name of a [`Method`], or else as it was stated.
    pub method: String,
    pub parameters: Vec<Parameter>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Parameter {
    /// The name as it was stated.
    pub name: String,
    pub role: Option<Role>,
    pub quantity: Quantity,
    /// In degrees or metres.
    pub value: f64,
}

impl Parameter {
    pub(super) fn new(role: Role, value: f64) -> Self {
        Self { name: role.name(methods::Origin::Natural).into(), role: Some(role), quantity: role.quantity(), value }
    }

    fn is_like(&self, other: &Self) -> bool {
        self.role == other.role && (self.role.is_some() || plain(&self.name) == plain(&other.name))
    }

    /// The parameter's value in a description that leaves it out.
    fn default_value(&self) -> f64 {
        if self.role == Some(Role::Scale) { 1.0 } else { 0.0 }
    }

    fn has_value(&self, value: f64) -> bool {
        let difference = self.value - value;
        match self.quantity {
            Quantity::Angle => (difference - 360.0 * (difference / 360.0).round()).abs() < DEGREES,
            Quantity::Length => difference.abs() < METRES,
            Quantity::Number => difference.abs() < RATIO,
        }
    }
}

impl Projection {
    /// Where one projection can be stated by several methods, this chooses the same one each time.
    pub(super) fn new(method: &str, parameters: Vec<Parameter>, ellipsoid: Option<&Ellipsoid>) -> Self {
        let name = Method::named(method).map_or(method, |method| method.name);
        let mut projection = Self { method: name.into(), parameters };
        projection.forget_shared_roles();
        match name {
            methods::TRANSVERSE_MERCATOR => projection.settle_transverse_mercator(),
            methods::LAMBERT_1SP | methods::LAMBERT_2SP => projection.settle_lambert(),
            methods::MERCATOR => projection.settle_mercator(ellipsoid),
            methods::STEREOGRAPHIC | methods::POLAR_STEREOGRAPHIC => projection.settle_stereographic(),
            methods::HOTINE_A | methods::HOTINE_B => projection.settle_hotine(),
            _ if name.starts_with(methods::KROVAK) => projection.settle_krovak(),
            _ => {}
        }
        projection
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        plain(&self.method) == plain(&other.method)
            && (self.has_parameters_of(other) || self.with_parallels_swapped().has_parameters_of(other))
    }

    /// Replaces each parameter that is a rounding of its value in `exact`: to six places of a degree, or two of a
    /// metre.
    pub(super) fn undo_rounding(&mut self, exact: &Self) {
        for parameter in &mut self.parameters {
            let last_place = match parameter.quantity {
                Quantity::Angle => 1e-6,
                Quantity::Length => 0.01,
                Quantity::Number => 1e-8,
            };
            // The two standard parallels may be in either order.
            let is_parallel = |one: &Parameter| matches!(one.role, Some(Role::FirstParallel | Role::SecondParallel));
            let is_source = |other: &&Parameter| {
                (other.is_like(parameter) || is_parallel(other) && is_parallel(parameter))
                    && (other.value - parameter.value).abs() < last_place
            };
            if let Some(source) = exact.parameters.iter().find(is_source) {
                parameter.value = source.value;
            }
        }
    }

    /// Whether the method itself makes the axes point west or south.
    pub(super) fn reverses_axes(&self) -> bool {
        let method = plain(&self.method);
        method.contains("southorientated") || method.contains("westorientated")
    }

    fn has_parameters_of(&self, other: &Self) -> bool {
        let is_within = |a: &Self, b: &Self| {
            a.parameters.iter().all(|own| {
                let theirs = b.parameters.iter().find(|theirs| theirs.is_like(own));
                own.has_value(theirs.map_or(own.default_value(), |theirs| theirs.value))
            })
        };
        is_within(self, other) && is_within(other, self)
    }

    /// The order of a cone's two standard parallels means nothing.
    fn with_parallels_swapped(&self) -> Self {
        let mut swapped = self.clone();
        if let (Some(first), Some(second)) = (self.get(Role::FirstParallel), self.get(Role::SecondParallel)) {
            swapped.set(Role::FirstParallel, second);
            swapped.set(Role::SecondParallel, first);
        }
        swapped
    }

    /// A method may have both a natural and a false origin. Their parameters are then told apart by name.
    fn forget_shared_roles(&mut self) {
        let roles = Vec::from_iter(self.parameters.iter().map(|parameter| parameter.role));
        for parameter in &mut self.parameters {
            if roles.iter().filter(|&&role| role == parameter.role).count() > 1 {
                parameter.role = None;
            }
        }
    }

    /// ESRI states a south-orientated grid by a negative scale.
    fn settle_transverse_mercator(&mut self) {
        if let Some(scale) = self.get(Role::Scale).filter(|&scale| scale < 0.0) {
            self.method = methods::SOUTH_ORIENTATED.into();
            self.set(Role::Scale, -scale);
        }
    }

    /// ESRI has one name for the cones with one standard parallel and with two.
    fn settle_lambert(&mut self) {
        let latitude = self.get(Role::Latitude).unwrap_or(0.0);
        let first = self.get(Role::FirstParallel).unwrap_or(latitude);
        let second = self.get(Role::SecondParallel).unwrap_or(first);
        if (first - latitude).abs() < DEGREES && (second - latitude).abs() < DEGREES {
            self.method = methods::LAMBERT_1SP.into();
            self.remove(Role::FirstParallel);
            self.remove(Role::SecondParallel);
            return;
        }
        self.set(Role::SecondParallel, second);
        if self.get(Role::Scale).is_some_and(|scale| scale != 1.0) {
            self.method = methods::LAMBERT_MICHIGAN.into();
        } else {
            self.method = methods::LAMBERT_2SP.into();
            self.remove(Role::Scale);
        }
    }

    /// A standard parallel is another way to state the scale at the equator.
    fn settle_mercator(&mut self, ellipsoid: Option<&Ellipsoid>) {
        let (Some(parallel), Some(ellipsoid)) = (self.get(Role::FirstParallel), ellipsoid) else { return };
        let eccentricity_squared = ellipsoid.flattening() * (2.0 - ellipsoid.flattening());
        let (sine, cosine) = parallel.to_radians().sin_cos();
        self.remove(Role::FirstParallel);
        self.set(Role::Scale, cosine / (1.0 - eccentricity_squared * sine * sine).sqrt());
    }

    /// WKT 1 and GeoTIFF give the standard parallel of a polar projection as its latitude of origin.
    fn settle_stereographic(&mut self) {
        if let Some(parallel) = self.get(Role::FirstParallel) {
            self.remove(Role::FirstParallel);
            self.set(Role::Latitude, parallel);
        }
        if self.get(Role::Latitude).is_some_and(|latitude| latitude.abs() == 90.0) {
            self.method = methods::POLAR_STEREOGRAPHIC.into();
        }
    }

    /// ESRI leaves out the angle of the grid where it equals the azimuth.
    fn settle_hotine(&mut self) {
        if let (Some(azimuth), None) = (self.get(Role::Azimuth), self.get(Role::GridAngle)) {
            self.set(Role::GridAngle, azimuth);
        }
    }

    /// ESRI states the directions of the axes as parameters. They are not a part of the projection.
    /// EPSG lists the fixed coefficients of the modified method, and PROJ leaves them out.
    fn settle_krovak(&mut self) {
        self.parameters.retain(|parameter| parameter.role.is_some_and(|role| role != Role::GridAngle));
    }

    fn get(&self, role: Role) -> Option<f64> {
        self.parameters.iter().find(|parameter| parameter.role == Some(role)).map(|parameter| parameter.value)
    }

    fn set(&mut self, role: Role, value: f64) {
        match self.parameters.iter_mut().find(|parameter| parameter.role == Some(role)) {
            Some(parameter) => parameter.value = value,
            None => self.parameters.push(Parameter::new(role, value)),
        }
    }

    fn remove(&mut self, role: Role) {
        self.parameters.retain(|parameter| parameter.role != Some(role));
    }
}
