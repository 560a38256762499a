//! What a user can say about inputs that the files do not settle.

use crate::crs::Crs;

/// Options for [`Files::open_with`](crate::Files::open_with).
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    pub(super) crs: Option<Crs>,
    pub(super) columns: Vec<String>,
    pub(super) decimal_comma: Option<bool>,
}

impl ReadOptions {
    /// Everything is told from the files.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes every input to be in this system, whatever it states. No coordinate is changed.
    #[must_use]
    pub fn crs(self, crs: Crs) -> Self {
        Self { crs: Some(crs), ..self }
    }

    /// Names the columns in order (`["id", "y", "x", "z"]`, with `_` to leave one as it is), or renames some
    /// (`["x=Rechtswert", "z=4"]`, by name or by number from 1).
    #[must_use]
    pub fn columns(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { columns: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// Whether a comma, and not a point, is the decimal mark in text. The other one then groups thousands.
    #[must_use]
    pub fn decimal_comma(self, comma: bool) -> Self {
        Self { decimal_comma: Some(comma), ..self }
    }
}
