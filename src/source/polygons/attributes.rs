//! The columns of values that polygons carry.

use std::collections::HashSet;

use serde_json::Value;

use super::Layer;

/// One column. A date is text, as in `2024-05-31`.
pub(crate) struct Attribute {
    pub name: String,
    /// One for each polygon.
    pub values: Vec<Value>,
}

impl Layer {
    /// The attributes' names in a table that also has these bands. One that is taken becomes `stored_NAME`.
    pub(crate) fn names_beside(&self, bands: &[&str]) -> Vec<String> {
        let is_attribute = |name: &str| self.attributes.iter().any(|attribute| attribute.name == name);
        let mut taken: HashSet<String> = bands.iter().map(|&band| band.into()).collect();
        let mut names = Vec::new();
        for attribute in &self.attributes {
            let mut name = attribute.name.clone();
            while taken.contains(&name) || name != attribute.name && is_attribute(&name) {
                name = format!("stored_{name}");
            }
            taken.insert(name.clone());
            names.push(name);
        }
        names
    }

    /// What a user should know of a table of the attributes and these bands, in sentences.
    pub(crate) fn notes_beside(&self, bands: &[&str]) -> Vec<String> {
        let mut notes = self.notes.clone();
        for (Attribute { name, .. }, written) in self.attributes.iter().zip(self.names_beside(bands)) {
            if *name != written {
                notes.push(format!("the name `{name}` is taken, so that attribute of {} is `{written}`", self.name));
            }
        }
        notes
    }
}
