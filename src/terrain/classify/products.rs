//! The jobs that use the classes: one writes the points, and one makes the terrain model.

use super::columns::{CLASS, IS_GROUND};
use crate::engine::JobSpec;
use crate::geometry::{Division, GridSpec};
use crate::program::expr::{Named, parse_expression, parse_statistics};
use crate::source::polygons::Bounds;
use crate::util::error::{Error, Result};

/// A TIN sees the points within 200 cells of a centre, and a grid can end up to a cell past its bounds.
const TIN_REACH_CELLS: f64 = 202.0;

/// Which of the two are wanted.
#[derive(Clone, Copy)]
pub(crate) struct Products {
    pub points: bool,
    pub terrain_model: bool,
}

impl Products {
    /// Fails unless the user's job suits them.
    pub(crate) fn expect_to_suit(self, job: &JobSpec) -> Result<()> {
        job.expect_only_cells("the ground filter")?;
        if !has_cells(job) {
            return match self.terrain_model {
                true => Err(Error::usage("the terrain model's cells have no size")
                    .help("give --cell or --shape, or --like RASTER")),
                false => Ok(()),
            };
        }
        match job.cells.axis_names()? == ["x", "y"] && job.cells.wrap.is_empty() {
            true => Ok(()),
            false => Err(Error::usage("a terrain model has the axes x and y, and they are not periodic")
                .help("give one cell size, or one for each of x and y")),
        }
    }

    /// The box in which classes are needed. `None` if that is everywhere.
    pub(crate) fn bounds(self, job: &JobSpec) -> Option<Bounds> {
        let bounds = if self.points { bounds_of_points(job) } else { job.cells.bounds.as_ref() };
        let [[west, east], [south, north]] = match bounds.map(|bounds| bounds.split_at(bounds.len() / 2)) {
            Some((&[west, south, ..], &[east, north, ..])) => [[west, east], [south, north]],
            // A shape's cells would depend on the points' range.
            _ if matches!(job.cells.division, Division::Shape(_)) => return None,
            _ => job.cells.within?,
        };
        let cell = match &job.cells.division {
            _ if !self.terrain_model => 0.0,
            Division::Cell(sizes) => sizes.iter().copied().fold(0.0, f64::max),
            Division::Shape(counts) => {
                // A range of zero is widened to 1.
                let along = |length: f64, cells: usize| length.max(1.0) / cells as f64;
                along(east - west, counts[0]).max(along(north - south, counts[1]))
            }
        };
        let reach = TIN_REACH_CELLS * cell;
        Some([[west - reach, east + reach], [south - reach, north + reach]])
    }

    /// What a user should know of options that change nothing.
    pub(crate) fn note(self, job: &JobSpec) -> Option<String> {
        let note = "no output is a terrain model, so its cells change nothing; the filter's own are --ground-cell";
        (has_cells(job) && !self.terrain_model).then(|| note.into())
    }
}

pub(crate) fn has_cells(job: &JobSpec) -> bool {
    job.cells.division != JobSpec::for_points().cells.division
}

/// The extent of another raster is for the terrain model alone.
fn bounds_of_points(job: &JobSpec) -> Option<&Vec<f64>> {
    job.cells.bounds.as_ref().filter(|_| job.derived.cells_from.is_none())
}

/// `classified` has the filter's columns.
pub(crate) fn points_job(classified: &JobSpec) -> Result<JobSpec> {
    let mut job = classified.clone();
    job.cells = GridSpec {
        bounds: bounds_of_points(classified).cloned(),
        within: job.cells.within,
        ..JobSpec::for_points().cells
    };
    job.sets.push(Named { name: "classification".into(), syntax: parse_expression(CLASS)? });
    Ok(job)
}

/// `classified` has the filter's columns.
pub(crate) fn terrain_job(classified: &JobSpec) -> Result<JobSpec> {
    let statistics = parse_statistics(&format!("dtm=tin(z where {IS_GROUND})"))?;
    Ok(JobSpec { statistics, sets: Vec::new(), ..classified.clone() })
}
