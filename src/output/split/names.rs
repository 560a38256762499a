//! The names of the squares' files, such as `out/{x}_{y}.tif`.

use std::path::{Path, PathBuf};

use crate::output::geotiff;
use crate::util::atomic_file::AtomicFile;
use crate::util::error::{Error, Result};
use crate::util::file_sets::MadeFolders;

const PLACES: [&str; 2] = ["{x}", "{y}"];

/// A GeoTIFF's path with `{x}` or `{y}` in it.
pub(in crate::output) struct Template(pub String);

impl Template {
    pub(in crate::output) fn of(path: &Path) -> Option<Self> {
        let extension = path.extension()?.to_str()?.to_lowercase();
        let text = path.to_str().filter(|text| has_place(text))?;
        geotiff::EXTENSIONS.contains(&extension.as_str()).then(|| Self(text.into()))
    }

    /// Makes the folder that all its files share, and fails if they could not be written there.
    pub(in crate::output) fn prepare(&self, folders: &mut MadeFolders) -> Result<()> {
        let refusal = || Error::usage(format!("cannot write {}", self.0));
        if let Some(missing) = PLACES.iter().find(|place| !self.0.contains(*place)) {
            return Err(refusal().because(format!("it has no {missing}, so squares would share a name")).help(EXAMPLE));
        }
        // The first step that varies stands for all the names in the shared folder.
        let varying = Path::new(&self.0).ancestors().take_while(|path| has_place(&path.to_string_lossy())).last();
        let varying = varying.unwrap_or(Path::new(&self.0));
        folders.make_for(varying)?;
        AtomicFile::new(varying).map(drop)
    }

    /// The path of the square with this low corner.
    pub(super) fn path(&self, [x, y]: [f64; 2]) -> PathBuf {
        self.0.replace(PLACES[0], &x.to_string()).replace(PLACES[1], &y.to_string()).into()
    }
}

pub(super) const EXAMPLE: &str = "give a size such as --split 1000, and an output such as 'out/{x}_{y}.tif'";

fn has_place(text: &str) -> bool {
    PLACES.iter().any(|place| text.contains(place))
}
