//! Finds `x`, `y` and `z` among whatever a file calls its columns.

use super::Field;
use crate::util::error::{Error, Result};
use crate::util::naming;

/// The usual names of each coordinate, without case or spacing. If a file has two, the earlier in this list wins.
const USUAL: [&[&str]; 3] = [
    &["x", "easting", "east", "eastings", "xcoord", "xcoordinate", "pointx", "longitude", "lon", "long", "lng", "e"],
    &["y", "northing", "north", "northings", "ycoord", "ycoordinate", "pointy", "latitude", "lat", "n"],
    &["z", "elevation", "elev", "zcoord", "zcoordinate", "pointz", "altitude", "alt", "height", "ele", "h"],
];

/// Whether these names hold both an `x` and a `y`.
pub(super) fn has_coordinates<'a>(names: impl Iterator<Item = &'a str> + Clone) -> bool {
    USUAL[..2].iter().all(|usual| names.clone().any(|name| usual.contains(&naming::plain(name).as_str())))
}

/// Which of x (0), y (1) and z (2) this is a usual name of.
pub(super) fn axis_named(name: &str) -> Option<usize> {
    USUAL.iter().position(|usual| usual.contains(&naming::plain(name).as_str()))
}

pub(super) fn is_coordinate(name: &str) -> bool {
    axis_named(name).is_some()
}

/// The place of the field that has the usual name of x (0), y (1) or z (2).
#[cfg(feature = "parquet")]
pub(super) fn coordinate(fields: &[Field], axis: usize) -> Option<usize> {
    USUAL[axis].iter().find_map(|usual| fields.iter().position(|field| naming::plain(&field.name) == *usual))
}

/// The name of column `at` of a file that names none.
pub(super) fn unnamed(at: usize) -> String {
    USUAL.get(at).map_or_else(|| format!("column{}", at + 1), |usual| usual[0].into())
}

/// The name of one of the `count` numbers in a field.
pub(super) fn element(field: &str, at: usize, count: usize) -> String {
    match count {
        1 => field.into(),
        3 if is_position(field) => unnamed(at),
        _ => format!("{field}_{at}"),
    }
}

/// Whether a field of three numbers with this name is x, y and z.
pub(super) fn is_position(field: &str) -> bool {
    field.eq_ignore_ascii_case("xyz")
}

/// Applies the user's names, then the usual ones. Returns notes on any choice that was not the only one.
pub(super) fn settle(fields: &mut [Field], given: &[String]) -> Result<Vec<String>> {
    apply_given(fields, given)?;
    let mut notes = Vec::new();
    for usual in USUAL {
        let plain: Vec<_> = fields.iter().map(|field| naming::plain(&field.name)).collect();
        let exact = fields.iter().position(|field| field.name == usual[0]);
        let mut found = usual.iter().filter_map(|name| plain.iter().position(|other| other == name));
        let Some(first) = exact.or_else(|| found.next()) else { continue };
        if let Some(other) = found.next()
            && plain[first] != usual[0]
        {
            let axis = usual[0];
            let first = &fields[first].name;
            let other = &fields[other].name;
            notes.push(format!("has `{first}` as {axis}; --columns '{axis}={other}' takes the other"));
        }
        rename(&mut fields[first], usual[0]);
    }
    // A later column with the same name as an earlier one could not be asked for, so it gets its number too.
    for at in 1..fields.len() {
        if fields[..at].iter().any(|earlier| earlier.name == fields[at].name) {
            fields[at].name = format!("{}_{}", fields[at].name, at + 1).into();
        }
    }
    Ok(notes)
}

fn apply_given(fields: &mut [Field], given: &[String]) -> Result<()> {
    let place = |(at, entry): (usize, &'_ String)| {
        let (name, old) = match entry.split_once('=') {
            Some((name, old)) => (name, Some(old.trim())),
            None => (entry.as_str(), None),
        };
        let called = |old| {
            let is_old = |name: &str| naming::plain(name) == naming::plain(old);
            let by_name = fields.iter().position(|field| is_old(&field.name));
            by_name.or_else(|| fields.iter().position(|field| field.alias.as_deref().is_some_and(is_old)))
        };
        let place = match old {
            None => at,
            Some(old) => (called(old).or_else(|| old.parse::<usize>().ok()?.checked_sub(1)))
                .ok_or_else(|| naming::unknown("column", old, fields.iter().map(|field| &*field.name)))?,
        };
        if place >= fields.len() {
            return Err(Error::usage(format!(
                "--columns names column {}, but it has only {}",
                place + 1,
                fields.len()
            )));
        }
        Ok((place, name.trim().to_owned()))
    };
    let mut renames = given.iter().enumerate().map(place).collect::<Result<Vec<_>>>()?;
    renames.retain(|(_, name)| !["", "_"].contains(&name.as_str()));
    for (at, (place, name)) in renames.iter().enumerate() {
        if renames[..at].iter().any(|(other, called)| other == place || called == name) {
            return Err(Error::usage(format!("--columns gives `{name}`, or the column that it names, twice")));
        }
    }
    for (place, name) in &renames {
        let taken = |at: &usize| {
            renames.iter().all(|(other, _)| other != at) && naming::plain(&fields[*at].name) == naming::plain(name)
        };
        for at in (0..fields.len()).filter(taken).collect::<Vec<_>>() {
            fields[at].name = format!("column{}", at + 1).into();
        }
        rename(&mut fields[*place], name);
    }
    Ok(())
}

pub(super) fn rename(field: &mut Field, name: &str) {
    if field.name != name {
        field.alias = Some(std::mem::replace(&mut field.name, name.to_owned().into()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::points::Dtype;

    fn settled(names: &str, given: &[&str]) -> String {
        let mut fields: Vec<_> = names.split(',').map(|name| Field::new(name.to_owned(), Dtype::F64)).collect();
        settle(&mut fields, &given.iter().map(|&entry| entry.into()).collect::<Vec<_>>()).unwrap();
        fields.iter().map(|field| &*field.name).collect::<Vec<_>>().join(",")
    }

    #[test]
    fn coordinates_are_found_and_the_users_names_win() {
        assert_eq!(settled("Lat,Lon,Northing,EASTING,Height,a,a", &[]), "Lat,Lon,y,x,z,a,a_7");
        assert_eq!(settled("X,Y,Z,height", &["z=Height"]), "x,y,column3,z");
        assert_eq!(settled("x,y,z,column4", &["id", "y", "x", "z"]), "id,y,x,z");
        assert_eq!(settled("x,y,z,column4", &["z=4"]), "x,y,column3,z");
    }
}
