//! Sorts the outputs of a job that writes both points and a raster.

use std::path::PathBuf;

use super::{Content, Outputs, WRITERS, geotiff, points};
use crate::source::formats::RemoteNeeds;
use crate::source::points::Area;
use crate::util::atomic_file::AtomicFile;
use crate::util::error::{Error, Result};
use crate::util::naming;

impl Outputs {
    /// Takes out the results that are in a format of points, with the report and the timeline. The rasters stay.
    pub(crate) fn split_off_points(&mut self) -> Result<Self> {
        let of_grids = WRITERS.iter().flat_map(|writer| writer.extensions);
        let only_of_grids = of_grids.filter(|extension| !points::EXTENSIONS.contains(extension));
        self.accept(&Vec::from_iter(points::EXTENSIONS.iter().chain(only_of_grids).copied()))?;
        self.accept_raster_options(2)?;
        let is_of_raster = |pattern: &&PathBuf| {
            let extension = naming::extension(pattern);
            geotiff::EXTENSIONS.contains(&extension.as_str()) || extension == "png"
        };
        if let Some(pattern) = self.patterns.iter().find(is_of_raster) {
            return Err(Error::usage(format!("cannot write {}", pattern.display()))
                .because("`{name}` gives a file of points for each input, and a raster is of the whole survey")
                .help("for a raster in squares, use --split SIZE with `{x}_{y}`"));
        }

        let is_taken = |(target, content): &mut (AtomicFile, Content)| match content {
            Content::Result => points::EXTENSIONS.contains(&target.extension().as_str()),
            Content::Mosaic => false,
            Content::Report | Content::Timeline(_) => true,
        };
        let mut taken = Self::new([""; 0])?.cancel(&self.cancel);
        taken.targets = self.targets.extract_if(.., is_taken).collect();
        taken.patterns = std::mem::take(&mut self.patterns);
        taken.spared = self.spared_files().into();
        taken.scales = self.scales;
        taken.keeps_text = self.keeps_text;
        Ok(taken)
    }

    pub(crate) fn has_results(&self) -> bool {
        self.results().next().is_some() || !self.patterns.is_empty() || self.split.size.is_some()
    }

    /// An output for each input needs the header of each, wherever the job's points are.
    pub(crate) fn add_remote_needs(&self, needs: RemoteNeeds) -> RemoteNeeds {
        match self.patterns.is_empty() {
            true => needs,
            false => RemoteNeeds { near: Area::default(), ..needs },
        }
    }
}
