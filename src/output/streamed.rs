//! A GeoTIFF that is written while its job runs, so that the host never holds the whole grid.

use std::io;

use super::{Content, Outputs, geotiff};
use crate::grid::{RasterOutline, RasterOutput, Report, TileWriter};
use crate::util::atomic_file::{AtomicFile, Draft};
use crate::util::error::Result;

pub(crate) struct StreamedRaster<'a> {
    outputs: &'a Outputs,
    target: &'a AtomicFile,
    /// The file once it has every tile, and its bands that have no value in any cell.
    written: Option<(Draft<'a>, Vec<String>)>,
}

impl Outputs {
    /// `None` unless the only result is a GeoTIFF. The other formats are written from a finished grid.
    pub(crate) fn streamed(&self) -> Option<StreamedRaster<'_>> {
        let [target] = Vec::from_iter(self.results())[..] else { return None };
        let is_geotiff = geotiff::EXTENSIONS.contains(&target.extension().as_str());
        (is_geotiff && !target.is_stream() && self.split.size.is_none()).then_some(StreamedRaster {
            outputs: self,
            target,
            written: None,
        })
    }
}

impl StreamedRaster<'_> {
    /// Gives `publish` the raster, with the job's report and timeline. Returns the bands that have no value in any cell.
    pub(crate) fn finish(
        self,
        report: &Report,
        publish: impl FnOnce(Vec<Draft<'_>>) -> Result<()>,
    ) -> Result<Vec<String>> {
        let (raster, empty_bands) = self.written.expect("a job that succeeds has written its raster");
        let accounts = self.outputs.drafts(report, |content| !matches!(content, Content::Result), |_, _| Ok(()))?;
        publish([raster].into_iter().chain(accounts).collect()).map(|()| empty_bands)
    }
}

impl RasterOutput for StreamedRaster<'_> {
    fn write(&mut self, raster: &RasterOutline, fill: &mut dyn FnMut(&mut dyn TileWriter) -> Result<()>) -> Result<()> {
        self.written = None;
        self.outputs.size_check(self.target)(&raster.geometry, raster.bands.len())?;
        let mut filled = Ok(Vec::new());
        let draft = self.target.draft(&self.outputs.cancel, |sink| {
            filled = geotiff::write_tiles(raster, self.outputs.layout, sink, fill)?;
            filled.as_ref().map(drop).map_err(|_| io::Error::other("its job failed"))
        });
        // The job's own error is not about this file.
        let has_value = filled?;
        let empty = raster.bands.iter().zip(has_value).filter(|&(_, has_value)| !has_value);
        self.written = Some((draft?, empty.map(|(band, _)| band.name.clone()).collect()));
        Ok(())
    }
}
