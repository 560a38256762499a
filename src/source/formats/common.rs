//! Combines the headers of several inputs: their columns, their coordinate reference system and their notes.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::Field;
use super::source::Source;
use crate::source::crs::{CommonCrs, Crs};
use crate::source::points::{Column, Dtype, Scale, Size};
use crate::util::error::Result;
use crate::util::human;
use crate::util::naming;

/// The columns of all the inputs. A column that the inputs store in different types is `f64`.
pub(super) fn union(sources: &[Arc<Source>]) -> Vec<Column> {
    let mut groups = Vec::<Vec<&Field>>::new();
    let mut places = HashMap::new();
    let any_points = sources.iter().any(|source| source.header.size != Size::Exactly(0));
    let headers = sources.iter().map(|source| &source.header);
    for header in headers.filter(|header| !any_points || header.size != Size::Exactly(0)) {
        let plain: Vec<_> = header.fields.iter().map(|field| naming::plain(&field.name)).collect();
        for (at, field) in header.fields.iter().enumerate() {
            // Within one file, `R` and `r` are two columns.
            let key = (plain[at].clone(), plain[..at].contains(&plain[at]).then_some(&field.name));
            let place = *places.entry(key).or_insert(groups.len());
            groups.resize_with(groups.len().max(place + 1), Vec::new);
            groups[place].push(field);
        }
    }
    groups.iter().map(|fields| column(fields)).collect()
}

fn column(fields: &[&Field]) -> Column {
    let Field { name, dtype, .. } = fields[0];
    let mut column = if fields.iter().any(|field| field.dtype != *dtype) {
        Column::new(&**name, Dtype::F64)
    } else if fields.iter().any(|field| field.scale.is_some()) {
        let mut scales: Vec<_> = fields.iter().map(|field| field.scale.unwrap_or(Scale::ONE)).collect();
        scales.sort_by(|a, b| a.scale.total_cmp(&b.scale).then(a.offset.total_cmp(&b.offset)));
        scales.dedup();
        Column::scaled(&**name, *dtype, &scales)
    } else {
        Column::new(&**name, *dtype)
    };
    column.aliases = fields.iter().filter_map(|field| field.alias.as_deref().map(String::from)).collect();
    column.aliases.dedup();
    column
}

pub(super) fn common_crs(sources: &[Arc<Source>], notes: &mut Vec<String>) -> Result<Option<Crs>> {
    let mut common = CommonCrs::default();
    for source in sources {
        common.admit(source.path.display(), source.header.crs.as_ref())?;
    }
    notes.extend(common.notes("inputs"));
    Ok(common.crs().cloned())
}

/// One sentence for each different note, however many files have it.
pub(super) fn gather_notes(sources: &[Arc<Source>]) -> Vec<String> {
    let mut said: Vec<(&String, &Path, u64)> = Vec::new();
    for (path, note) in sources.iter().flat_map(|source| source.header.notes.iter().map(|note| (&source.path, note))) {
        match said.iter_mut().find(|(other, ..)| *other == note) {
            Some((.., others)) => *others += 1,
            None => said.push((note, path, 0)),
        }
    }
    let sentence = |(note, path, others): (_, &Path, _)| match others {
        0 => format!("{} {note}", path.display()),
        _ => format!("{}, like {} more, {note}", path.display(), human::count(others)),
    };
    said.into_iter().map(sentence).collect()
}
