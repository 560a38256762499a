//! Writes a raster as its windows are folded, so that the host holds tiles and never the grid.
//!
//! The windows are strips from the north, so their tiles come in the file's order. A GPU finishes them where the planes
//! are. Other windows, and sparse planes, give a grid as any other job does.

use super::windows::{Attempt, FoldedWindow, Placed, Setback, Windows};
use super::{Devices, Goal, GridRun, JobSpec, Planned, Scan, collect};
use crate::backend::FoldSink;
use crate::geometry::Window;
use crate::grid::{
    Grid, HostTiles, Mask, MaskedTiles, RasterOutline, RasterOutput, Report, State, TileWriter, Tiling, WindowPlanes,
};
use crate::source::crs::Crs;
use crate::util::error::{Error, Result};

pub(crate) enum Rastered {
    /// The output has every tile.
    Written { report: Box<Report>, crs: Option<Crs>, bands: Vec<String> },
    /// The output has nothing, and this is to be written.
    Grid(Box<Grid>),
}

pub(crate) fn fold_into_raster(
    devices: &mut Devices,
    job: &JobSpec,
    scan: Scan<'_>,
    output: &mut dyn RasterOutput,
) -> Result<Rastered> {
    GridRun::run(devices, job, scan, Goal::Raster, |run, planned| match planned.storage.gives_tiles() {
        true => write(run, planned, output),
        false => collect::grid(run, planned).map(|grid| Rastered::Grid(grid.into())),
    })
}

fn write(run: &GridRun<'_>, planned: &Planned, output: &mut dyn RasterOutput) -> Attempt<Rastered> {
    let mut windows = Windows::new(run, planned);
    let first = windows.fold_next()?.expect("a plan has a window");
    // With several strips the true grid is known only after the last, so the planned one must do.
    let placed = match first.is_whole {
        true => windows.verified()?,
        false => Placed { geometry: planned.geometry.clone(), start: Vec::new() },
    };
    let no_planes = WindowPlanes::empty(first.window.clone(), [0; 3], &run.program.ops(), true)?;
    let threads = planned.writing_threads(run.devices.settings.threads());
    let raster = state_of(run, &windows, &placed, no_planes)?.raster_outline(run.scan.source.stats().crs, threads);

    let mut strips = Strips { run, planned, placed: &placed, raster: &raster, windows, first: Some(Strip::new(first)) };
    let mut setback = None;
    let written = output.write(&raster, &mut |writer| {
        strips.write_all(writer).map_err(|stop| match stop {
            Setback::Failed(error) => error,
            misled => {
                setback = Some(misled);
                Error::cancelled()
            }
        })
    });
    setback.map_or(Ok(()), Err)?;
    written?;
    let report = run.full_report(&strips.windows.counters(), planned, &placed.geometry).into();
    Ok(Rastered::Written {
        report,
        crs: raster.crs.clone(),
        bands: raster.bands.iter().map(|band| band.name.clone()).collect(),
    })
}

fn state_of(run: &GridRun<'_>, windows: &Windows<'_>, placed: &Placed, planes: WindowPlanes) -> Result<State> {
    let mut state =
        State::new(vec![planes], run.statistics.clone(), placed.geometry.clone(), &placed.start, run.job.fill)?;
    state.placement = windows.placement(&placed.geometry);
    Ok(state)
}

/// A folded window, whose planes are in its sink until the host needs them.
struct Strip {
    window: Window,
    sink: Option<Box<dyn FoldSink>>,
    on_host: Option<State>,
}

impl Strip {
    fn new(FoldedWindow { window, sink, .. }: FoldedWindow) -> Self {
        Self { window, sink: Some(sink), on_host: None }
    }
}

struct Strips<'a> {
    run: &'a GridRun<'a>,
    planned: &'a Planned,
    placed: &'a Placed,
    raster: &'a RasterOutline,
    windows: Windows<'a>,
    /// The first strip is kept until it is written, so that a writer that starts again within it costs no pass.
    first: Option<Strip>,
}

impl Strips<'_> {
    fn write_all(&mut self, writer: &mut dyn TileWriter) -> Attempt<()> {
        match self.first.take() {
            Some(mut first) => {
                let written = self.write_strip(&mut first, writer);
                self.first = written.is_err().then_some(first);
                written?;
            }
            None => self.windows = Windows::new(self.run, self.planned),
        }
        while let Some(folded) = self.windows.fold_next()? {
            self.write_strip(&mut Strip::new(folded), writer)?;
        }
        match self.windows.verified()?.geometry {
            geometry if geometry == self.placed.geometry => Ok(()),
            geometry => Err(Setback::Misled { geometry, has_lost_points: false }),
        }
    }

    fn write_strip(&self, strip: &mut Strip, writer: &mut dyn TileWriter) -> Attempt<()> {
        if let Some(sink) = &mut strip.sink
            && let Some(tiles) = sink.tiles(self.raster)?
        {
            let tiling = Tiling::new(&self.raster.geometry, self.raster.bands.len());
            let added = match Mask::new(&self.run.statistics, &self.raster.geometry) {
                Some(mask) => writer.add(&MaskedTiles { source: &*tiles, mask: &mask, tiling }),
                None => writer.add(&*tiles),
            };
            // A value that the writer refused may have been a wrong one.
            self.windows.expect_exact_if(tiles.extremes_were_exact())?;
            return Ok(added?);
        }
        if let Some(mut sink) = strip.sink.take() {
            let planes = sink.finish()?;
            self.windows.expect_exact(&planes)?;
            strip.on_host = Some(state_of(self.run, &self.windows, self.placed, planes)?);
        }
        let state = strip.on_host.as_ref().expect("the planes have left the sink");
        Ok(writer.add(&HostTiles::new(state, self.raster.rows_of(&strip.window)))?)
    }
}
