//! Decides whether two coordinate reference systems are the same.
//!
//! Two descriptions can contradict each other, prove to be the same, or do neither because they say too little.

use super::system::{Datum, Ellipsoid, Horizontal, Kind, System, Vertical, is_placeholder, same_name};
use super::unit::Unit;

/// Why two systems cannot be taken to be the same.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Difference {
    Datum,
    Projection,
    Unit,
    VerticalDatum,
    VerticalUnit,
    /// They may be the same, but nothing shows it.
    Undecided,
}

/// How two systems differ, or `None` if they are the same. A system that says nothing of heights is taken to have the
/// other's.
pub(super) fn difference(a: &System, b: &System) -> Option<Difference> {
    let verticals = a.vertical.as_ref().zip(b.vertical.as_ref());
    let contradiction = horizontal_contradiction(&a.horizontal, &b.horizontal)
        .or_else(|| verticals.and_then(|(a, b)| vertical_contradiction(a, b)));
    let proven =
        horizontal_is_proven(&a.horizontal, &b.horizontal) && verticals.is_none_or(|(a, b)| vertical_is_proven(a, b));
    contradiction.or((!proven).then_some(Difference::Undecided))
}

/// A part that both systems state, and state differently.
pub(super) fn horizontal_contradiction(a: &Horizontal, b: &Horizontal) -> Option<Difference> {
    let kinds_differ = a.kind != b.kind && a.kind != Kind::Local && b.kind != Kind::Local;
    let projections_differ = match (&a.projection, &b.projection) {
        (Some(first), Some(second)) => !first.is(second) || a.reversed_axes != b.reversed_axes,
        (None, None) => false,
        // A geographic system with a rotated pole differs from a system without one.
        _ => a.is_defined() && b.is_defined(),
    };
    if kinds_differ || projections_differ {
        Some(Difference::Projection)
    } else if datums_contradict(a, b) {
        Some(Difference::Datum)
    } else if units_differ(a.unit.as_ref(), b.unit.as_ref()) {
        Some(Difference::Unit)
    } else {
        None
    }
}

/// Whether two systems that do not contradict each other are shown to be the same.
pub(super) fn horizontal_is_proven(a: &Horizontal, b: &Horizontal) -> bool {
    if a == b || a.code.is_some() && a.code == b.code {
        return true;
    }
    if a.is_defined() && b.is_defined() {
        return datum_is_proven(&a.datum, &b.datum);
    }
    // A local system has only its name. It is also what GDAL makes of an undefined system.
    let has_only_a_name = |system: &Horizontal| !system.is_defined() && system.code.is_none();
    (a.kind == Kind::Local || b.kind == Kind::Local)
        && has_only_a_name(a)
        && has_only_a_name(b)
        && same_name(a.name.as_deref(), b.name.as_deref())
}

fn datums_contradict(a: &Horizontal, b: &Horizontal) -> bool {
    let first = &a.datum;
    let second = &b.datum;
    if let Some((own, theirs)) = first.ellipsoid.as_ref().zip(second.ellipsoid.as_ref()) {
        let same_meridian = first.prime_meridian.is_at(second.prime_meridian.longitude);
        // Files often give NAD83 the ellipsoid of WGS 84, which is a tenth of a millimetre from its own.
        if !same_meridian || metres_apart(own, theirs) > 0.01 {
            return true;
        }
    }
    let Some((own, theirs)) = first.code.zip(second.code) else { return false };
    // A description with no code may date from an earlier edition of the registry.
    let was_once = |listed: &Horizontal, other: &Horizontal, datum: u32| {
        other.code.is_none() && listed.datum.former_codes.contains(&datum)
    };
    own != theirs && !was_once(a, b, theirs) && !was_once(b, a, own)
}

fn datum_is_proven(a: &Datum, b: &Datum) -> bool {
    if a.code.is_some() || b.code.is_some() {
        return a.code.is_some() && b.code.is_some();
    }
    let same_ellipsoid = a.ellipsoid.as_ref().zip(b.ellipsoid.as_ref()).is_some_and(|(a, b)| metres_apart(a, b) < 5e-5);
    let term = |shift: &[f64], at: usize| shift.get(at).copied().unwrap_or(0.0);
    let same_shift = (0..7).all(|at| (term(&a.to_wgs84, at) - term(&b.to_wgs84, at)).abs() < 1e-6);
    // A named datum is the same with its shift or without. A nameless datum has only its shift to go by.
    let is_named = a.name.as_deref().is_some_and(|name| !is_placeholder(name));
    let one_lacks_a_shift = a.to_wgs84.is_empty() || b.to_wgs84.is_empty();
    same_ellipsoid && same_name(a.name.as_deref(), b.name.as_deref()) && (same_shift || is_named && one_lacks_a_shift)
}

fn metres_apart(a: &Ellipsoid, b: &Ellipsoid) -> f64 {
    let equator = (a.semi_major_axis - b.semi_major_axis).abs();
    let pole = (a.semi_minor_axis() - b.semi_minor_axis()).abs();
    equator.max(pole)
}

pub(super) fn vertical_contradiction(a: &Vertical, b: &Vertical) -> Option<Difference> {
    let codes_differ = a.datum_code.zip(b.datum_code).is_some_and(|(a, b)| a != b);
    let kinds_differ = a.is_ellipsoidal != b.is_ellipsoidal || a.is_depth != b.is_depth;
    if codes_differ || kinds_differ && a.has_datum() && b.has_datum() {
        Some(Difference::VerticalDatum)
    } else if units_differ(a.unit.as_ref(), b.unit.as_ref()) {
        Some(Difference::VerticalUnit)
    } else {
        None
    }
}

fn vertical_is_proven(a: &Vertical, b: &Vertical) -> bool {
    !a.has_datum()
        || !b.has_datum()
        || a.is_ellipsoidal
        || a.datum_code.is_some() && b.datum_code.is_some()
        || a.code.is_some() && a.code == b.code
        || a.known_name().is_some() && same_name(a.known_name(), b.known_name())
}

fn units_differ(a: Option<&Unit>, b: Option<&Unit>) -> bool {
    a.zip(b).is_some_and(|(a, b)| !a.is(b))
}
