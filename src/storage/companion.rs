//! Files that may lie beside another, such as a raster's `.aux.xml` or a Shapefile's `.prj`.

use std::path::Path;
use std::sync::Arc;

use super::opener::Answer;
use super::{Opener, ReadAt};
use crate::util::error::Result;
use crate::util::url;

pub(crate) enum Companion {
    Found(Arc<dyn ReadAt>),
    Absent,
    /// Its server refused a signed URL. A signature is often for one file alone, so the companion may well exist.
    Withheld,
}

impl Companion {
    /// See [`url::with_path`] for its name. An error does not name it.
    ///
    /// A refusal of a URL with no query means that there is no such file, since that is how a public bucket says so.
    pub(crate) fn open(name: &Path) -> Result<Self> {
        if !url::is_url(name) {
            return if name.is_file() { super::open(name).map(Self::Found) } else { Ok(Self::Absent) };
        }
        Ok(match Opener::default().ask_for(name)? {
            Answer::File(file) => Self::Found(file),
            Answer::Refused(_) if url::has_query(name) => Self::Withheld,
            Answer::Missing(_) | Answer::Refused(_) => Self::Absent,
        })
    }

    pub(crate) fn is_withheld(&self) -> bool {
        matches!(self, Self::Withheld)
    }

    pub(crate) fn file(self) -> Option<Arc<dyn ReadAt>> {
        if let Self::Found(file) = self { Some(file) } else { None }
    }

    pub(crate) fn bytes(self) -> Result<Option<Vec<u8>>> {
        self.file().map(super::read_all).transpose()
    }
}
