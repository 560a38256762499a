//! The columns that can be read as text: Parquet's strings, and every field of a delimited file.

use super::source::Source;
use super::{Files, Header};
use crate::source::points::{Column, Dtype};
use crate::util::naming;

/// One of a file's columns of text. To its reader, these are the fields that follow those of the header.
pub(super) struct TextField {
    /// `None` if it is a field of the header, read as it is spelt.
    pub own_name: Option<String>,
    /// How many of the header's fields are before it in the file.
    pub position: usize,
}

impl Header {
    fn text_names(&self) -> impl Iterator<Item = &str> {
        self.texts.iter().map(|text| text.own_name.as_deref().unwrap_or_else(|| &self.fields[text.position].name))
    }

    /// The place among the file's columns of text of the one with this name. An exact spelling wins.
    pub(super) fn text_place(&self, name: &str) -> Option<usize> {
        let plainly = || self.text_names().position(|own| naming::plain(own) == naming::plain(name));
        self.text_names().position(|own| own == name).or_else(plainly)
    }
}

impl Source {
    /// Where a column of numbers or of text is in the file, as a key that sorts them from left to right.
    pub(super) fn position(&self, column: &Column) -> Option<(usize, usize)> {
        match column.is_text {
            true => self.header.text_place(column.name()).map(|at| (self.header.texts[at].position, at)),
            false => self.place(column).map(|at| (at, usize::MAX)),
        }
    }
}

impl Files {
    /// Every column that any input can give as text.
    pub(super) fn text_columns(&self) -> Vec<Column> {
        let any_points = self.holding_points().next().is_some();
        let sources = if any_points { Vec::from_iter(self.holding_points()) } else { self.in_use().collect() };
        let mut names: Vec<&str> = Vec::new();
        for Source { header, .. } in sources {
            let known = Vec::from_iter(names.iter().filter_map(|name| header.text_place(name)));
            for (at, name) in header.text_names().enumerate() {
                if !known.contains(&at) && !names.contains(&name) {
                    names.push(name);
                }
            }
        }
        names.into_iter().map(|name| Column::new(name, Dtype::F64).into_text()).collect()
    }
}
