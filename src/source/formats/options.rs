//! What a user can say about inputs that the files do not settle.

use super::RecordLayout;
use crate::source::crs::Crs;
use crate::util::cancel::Cancel;

/// Options for [`Files::open_with`](crate::Files::open_with).
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    pub(super) crs: Option<Crs>,
    pub(super) columns: Vec<String>,
    pub(super) decimal_comma: Option<bool>,
    pub(super) raw: Option<RecordLayout>,
    pub(super) skip_bad: bool,
    pub(super) read_all: bool,
    pub(super) cancel: Cancel,
}

impl ReadOptions {
    /// What [`spelt`](Self::spelt) calls the CRS.
    pub(crate) const CRS: &str = "CRS";

    /// The default options, with which everything is detected from the files.
    pub fn new() -> Self {
        Self::default()
    }

    /// Each option by its name in errors, with its value if it was given.
    pub(crate) fn spelt(&self) -> [(&'static str, Option<String>); 6] {
        let Self { crs, columns, decimal_comma, raw, skip_bad, read_all, cancel: _ } = self;
        [
            (Self::CRS, crs.as_ref().map(Crs::to_text)),
            ("columns", Some(columns.join(",")).filter(|names| !names.is_empty())),
            ("decimal mark", decimal_comma.map(|comma| if comma { "comma" } else { "point" }.into())),
            ("raw layout", raw.as_ref().map(|layout| format!("{layout:?}"))),
            ("bad inputs", skip_bad.then(|| "--skip-bad".into())),
            ("inputs outside the bounds", read_all.then(|| "--read-all".into())),
        ]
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

    /// Whether a comma, and not a point, is the decimal mark in text. The other mark then groups thousands.
    #[must_use]
    pub fn decimal_comma(self, comma: bool) -> Self {
        Self { decimal_comma: Some(comma), ..self }
    }

    /// Reads files that are neither text nor in a known format as records of this layout.
    #[must_use]
    pub fn raw(self, layout: RecordLayout) -> Self {
        Self { raw: Some(layout), ..self }
    }

    /// Leaves out lines and whole files that cannot be read, instead of failing. The report names them.
    #[must_use]
    pub fn skip_bad(self, skip: bool) -> Self {
        Self { skip_bad: skip, ..self }
    }

    /// Reads even the files, COPC nodes and row groups that say they lie outside a job's bounds.
    #[must_use]
    pub fn read_all(self, all: bool) -> Self {
        Self { read_all: all, ..self }
    }

    /// Stops the opening of URLs when this flag is raised. A job's reads heed the job's own flag.
    #[must_use]
    pub fn cancel(self, cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), ..self }
    }
}
