//! Writes a grid of zones: a row for each polygon, of its attributes and then the bands.

mod csv;
mod geojson;
#[cfg(feature = "parquet")]
mod parquet;

use std::borrow::Cow;
use std::io;

use serde_json::Value;

use super::{OutputFile, Outputs};
use crate::engine::JobSpec;
use crate::grid::Grid;
use crate::source::crs::Crs;
use crate::source::polygons::Polygons;
use crate::util::error::{Error, Result};
use crate::util::host::HostBuffer;

type Write = fn(&ZoneTable<'_>, &mut OutputFile) -> io::Result<()>;

const WRITERS: &[(&str, Write)] = &[
    ("csv", csv::write),
    ("geojson", geojson::write),
    ("json", geojson::write),
    #[cfg(feature = "parquet")]
    ("parquet", parquet::write),
];

struct ZoneTable<'a> {
    zones: &'a Polygons,
    crs: Option<&'a Crs>,
    /// The names of the attributes, and then those of the bands. They all differ.
    names: Vec<String>,
    /// The values of one band after another.
    bands: HostBuffer,
}

impl ZoneTable<'_> {
    /// The values of each attribute.
    fn attributes(&self) -> impl Iterator<Item = &[Value]> {
        self.zones.layer.attributes.iter().map(|attribute| &attribute.values[..])
    }

    /// The values of each band.
    fn bands(&self) -> impl Iterator<Item = &[f64]> {
        self.bands.cast().chunks(self.zones.count())
    }
}

/// An attribute in a format that has no lists or objects. Those are written as JSON.
fn text_of(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::from)
}

impl Outputs {
    /// Fails if an output would replace a file of the job's polygons.
    pub(crate) fn spare_polygons(&self, job: &JobSpec) -> Result<()> {
        job.derived.polygons().try_for_each(|polygons| self.spare_files_of(polygons))
    }

    fn spare_files_of(&self, polygons: &Polygons) -> Result<()> {
        self.spare_paths(polygons.layer.paths.iter().map(AsRef::as_ref))
    }

    /// Fails unless each output is in a format that has rows.
    pub(super) fn accept_zones(&self) -> Result<()> {
        self.expect_no_patterns()?;
        if self.split.size.is_some() {
            return Err(Error::usage("zones give one table, which cannot be split").help("leave out --split"));
        }
        let Some(target) = self.results().find(|target| writer_for(&target.extension()).is_none()) else {
            return self.accept_raster_options(1);
        };
        let headline = format!("cannot write {}", target.path.display());
        if target.extension() == crate::grid::saved::EXTENSION {
            return Err(crate::grid::saved::of_zones().under(headline));
        }
        Err(Error::usage(headline)
            .because("zones give a table, with a row for each polygon")
            .help("end its name with .csv, .parquet or .geojson; for a raster of the polygons, use --clip and --cell"))
    }

    pub(super) fn write_zones(&self, grid: &Grid, zones: &Polygons) -> Result<Vec<String>> {
        self.accept_zones()?;
        self.spare_files_of(zones)?;
        let bands = grid.names();
        let table = ZoneTable {
            zones,
            crs: zones.crs().or(grid.crs()),
            names: zones.layer.names_beside(&bands).into_iter().chain(bands.iter().map(|&band| band.into())).collect(),
            bands: grid.finish(0..bands.len(), &self.cancel)?,
        };
        self.write_each(grid.report(), |extension, sink| {
            writer_for(extension).expect("it was accepted")(&table, sink)
        })?;
        Ok(zones.layer.notes_beside(&bands))
    }
}

fn writer_for(extension: &str) -> Option<Write> {
    WRITERS.iter().find(|(own, _)| *own == extension).map(|&(_, write)| write)
}
