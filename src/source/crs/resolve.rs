//! Completes a stated system from the registry: names gain their codes, and codes their definitions.
//!
//! People edit a definition and leave its code, or state a code and another unit. A code is kept only if all else that is
//! stated agrees with it. Otherwise it supplies just the parts that are missing.

use super::compare::{horizontal_contradiction, vertical_contradiction};
use super::registry;
use super::system::{Datum, Horizontal, System, Vertical, is_placeholder, plain};

pub(super) fn resolve(stated: System) -> System {
    let System { mut horizontal, mut vertical } = stated;
    resolve_datum(&mut horizontal.datum);
    if let Some(listed) = horizontal.code.and_then(registry::system) {
        horizontal = with_listed(horizontal, listed.horizontal);
        // The code may be that of a compound system.
        if let Some(heights) = listed.vertical
            && !vertical.as_ref().is_some_and(Vertical::has_datum)
        {
            let stated_unit = vertical.and_then(|vertical| vertical.unit);
            vertical = Some(Vertical { unit: stated_unit.or(heights.unit), ..heights });
        }
    }
    System { horizontal, vertical: vertical.map(resolve_vertical) }
}

fn resolve_datum(datum: &mut Datum) {
    if datum.code.is_some() {
        return;
    }
    let of_base = datum.geographic_code.and_then(registry::system).map(|base| base.horizontal.datum);
    let name = datum.name.as_deref().filter(|name| !is_placeholder(name));
    // A search by name is slow, and is not needed where the name is that of the base's datum.
    let differs_from_base =
        |name: &&str| of_base.as_ref().and_then(|base| base.name.as_deref()).map(plain) != Some(plain(name));
    datum.code = name.filter(differs_from_base).and_then(|name| registry::datum_named(name, &datum.prime_meridian));
    match of_base {
        Some(base) if datum.code.is_none() && datum.ellipsoid.is_none() => *datum = base,
        Some(base) if datum.code.is_none() => datum.code = base.code,
        Some(base) if datum.code != base.code => datum.geographic_code = None,
        _ => {}
    }
}

fn with_listed(stated: Horizontal, listed: Horizontal) -> Horizontal {
    let editions = stated.code.map(registry::editions).unwrap_or_default();
    let reversed_axes = if stated.states_axes { stated.reversed_axes } else { listed.reversed_axes };
    let mut stated = Horizontal { code: None, reversed_axes, ..stated };
    if let Some((rounded, exact)) = stated.projection.as_mut().zip(listed.projection.as_ref()) {
        rounded.undo_rounding(exact);
    }
    let agrees = |edition: &Horizontal| horizontal_contradiction(edition, &stated).is_none();
    if agrees(&listed) || editions.iter().any(|edition| agrees(&edition.horizontal)) {
        return Horizontal { name: stated.name.or(listed.name), ..listed };
    }
    let has_datum = stated.datum.code.is_some() || stated.datum.ellipsoid.is_some();
    let same_kind = stated.kind == listed.kind || stated.projection.is_none() && !has_datum;
    if !same_kind {
        return stated;
    }
    Horizontal {
        name: stated.name.or(listed.name),
        code: None,
        datum: if has_datum { stated.datum } else { listed.datum },
        projection: stated.projection.or(listed.projection),
        unit: stated.unit.or(listed.unit),
        reversed_axes,
        ..listed
    }
}

fn resolve_vertical(mut stated: Vertical) -> Vertical {
    stated.is_ellipsoidal |=
        stated.code.is_none() && stated.known_name().is_some_and(|name| plain(name).starts_with("ellipsoid"));
    if stated.is_ellipsoidal || !stated.has_datum() {
        return stated;
    }
    if let Some(listed) = stated.code.and_then(registry::vertical) {
        // A description that gives only a code does not say which way the axis points.
        stated.is_depth |= listed.is_depth;
        if vertical_contradiction(&listed, &stated).is_none() {
            return listed;
        }
        stated.code = None;
        stated.datum_code = stated.datum_code.or(listed.datum_code);
    }
    stated.datum_code = stated.datum_code.or_else(|| vertical_datum_named(&stated));
    let on_same_datum = || registry::verticals().iter().filter(|listed| listed.datum_code == stated.datum_code);
    if stated.datum_code.is_none() {
        return stated;
    }
    let same =
        on_same_datum().find(|listed| stated.unit.is_some() && vertical_contradiction(listed, &stated).is_none());
    match (same, on_same_datum().next()) {
        (Some(listed), _) => listed.clone(),
        (None, Some(relative)) => Vertical { datum_name: relative.datum_name.clone(), ..stated },
        (None, None) => stated,
    }
}

/// Finds a vertical datum by its full name, or by the short name that begins a system's, as in "NAVD88 - Geoid12B
/// (Meters)".
fn vertical_datum_named(stated: &Vertical) -> Option<u32> {
    let names = [&stated.datum_name, &stated.name].into_iter().flatten().filter(|name| !is_placeholder(name));
    let first_words = names.clone().filter_map(|name| name.split([' ', '(', ',']).next());
    // A first word such as "Baltic" could begin the names of several datums, but one with a year in it does not.
    let dated = first_words.filter(|word| word.contains(|letter: char| letter.is_ascii_digit()));
    names.map(String::as_str).chain(dated).find_map(|name| {
        let name = plain(name);
        let is_named = |listed: &&Vertical| {
            let system = listed.name.as_deref().unwrap_or_default();
            let short = system.trim_end_matches(" height").trim_end_matches(" depth");
            [listed.datum_name.as_deref().unwrap_or_default(), system, short].map(plain).contains(&name)
        };
        registry::verticals().iter().find(is_named)?.datum_code
    })
}
