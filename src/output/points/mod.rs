//! Writes the points that thinning kept. They are read again, and picked out by their indexes.

mod kept;
mod las;
mod las_copy;
mod las_fields;
mod las_make;
mod las_records;
mod las_scales;
#[cfg(feature = "laz")]
mod laz;
mod tables;

use std::io;
use std::path::Path;
use std::sync::atomic::AtomicBool;

use kept::{Picker, Table};
use las_copy::LasCopy;

use super::{OutputFile, Outputs};
use crate::engine::{GpuPicker, Scan};
use crate::grid::Thinned;
use crate::source::formats::Files;
use crate::source::points::Points;
use crate::util::error::{Error, Result};
use crate::util::host;
use crate::util::monitor::Monitor;

const EXTENSIONS: &[&str] = &[
    "las",
    #[cfg(feature = "laz")]
    "laz",
    "ply",
    "csv",
    #[cfg(feature = "parquet")]
    "parquet",
    "npy",
];

impl Outputs {
    /// The size of a step of `x`, `y` and `z` in LAS, to which coordinates are rounded.
    ///
    /// The default is the finest of LAS inputs'. For other inputs it is 0.001, or 10⁻⁷ for degrees.
    #[must_use]
    pub fn scale(self, scale: f64) -> Self {
        self.scales([scale; 3])
    }

    /// Like [`scale`](Self::scale), with a step for each of `x`, `y` and `z`.
    #[must_use]
    pub fn scales(self, scales: [f64; 3]) -> Self {
        Self { scales: Some(scales), ..self }
    }

    /// Fails unless each output is in a format of points, and these points can be written in it with nothing lost.
    /// It is for failing before the work; [`write_points`](Self::write_points) checks the same.
    pub fn accept_points(&self, points: &dyn Points) -> Result<()> {
        self.accept(EXTENSIONS)?;
        as_files(points).map_or(Ok(()), |files| self.spare(files))?;
        if self.scales.iter().flatten().any(|&scale| !(scale > 0.0 && scale.is_normal())) {
            return Err(Error::usage("the scale must be a positive number"));
        }
        if points.stats().once {
            return Err(Error::usage("these points can be read only once, and thinning has read them")
                .help("use the indexes to pick out your own"));
        }
        self.results().try_for_each(|target| {
            let checked = match as_las(points).filter(|_| target.extension().starts_with("la")) {
                _ if is_named_copc(&target.path) => {
                    Err(Error::usage("its name says COPC, and gridfold writes plain LAZ")
                        .help("leave `.copc` out of the name; `pdal translate` or `untwine` then makes COPC of it"))
                }
                Some(inputs) => LasCopy::new(inputs?, self.scales).map(drop),
                None => Table::new(points).map(drop),
            };
            checked.map_err(|error| error.under(format!("cannot write {}", target.path.display())))
        })
    }

    /// Writes the kept points, in their order and with every attribute, as `.las`, `.laz`, `.ply`, `.csv`, `.parquet`
    /// or `.npy`. `points` must be those that were thinned. Returns notes that a user should see.
    ///
    /// The points are read again on the CPU, even if a GPU thinned them.
    pub fn write_points(&self, thinned: &Thinned, points: &dyn Points) -> Result<Vec<String>> {
        self.write_points_with(None, thinned, points)
    }

    /// Like [`write_points`](Self::write_points), with a GPU to decode the points and pick them out.
    pub(crate) fn write_points_with(
        &self,
        gpu: Option<&GpuPicker>,
        thinned: &Thinned,
        points: &dyn Points,
    ) -> Result<Vec<String>> {
        self.accept_points(points)?;
        let has_used_cpu = AtomicBool::new(false);
        let notes = std::sync::Mutex::new(Vec::new());
        self.write_each(thinned.report(), |extension, sink| {
            let said = host::with_threads(thinned.threads, || {
                self.write_one(extension, thinned, points, (gpu, &has_used_cpu), sink)
            })?;
            // Which lines are bad depends on the columns that are read, and an index counts only the good ones.
            if points.skipped().bad_lines != thinned.report().skipped.bad_lines {
                let error = Error::input("some lines are bad only in columns that thinning did not read");
                return Err(io::Error::other(
                    error.help("correct them; `gridfold grid --skip-bad` with those columns lists them"),
                ));
            }
            notes.lock().map(|mut notes| notes.extend(said)).map_err(|_| io::Error::other("a thread panicked"))
        })?;
        let mut notes = notes.into_inner().unwrap_or_default();
        notes.dedup();
        if gpu.is_some() && has_used_cpu.into_inner() {
            notes.push(
                "the points were decoded on the CPU for writing; a GPU does that only where the inputs have one point \
                 format and no extra bytes, and it has the memory to be quicker"
                    .into(),
            );
        }
        Ok(notes)
    }

    fn write_one(
        &self,
        extension: &str,
        thinned: &Thinned,
        points: &dyn Points,
        (gpu, has_used_cpu): (Option<&GpuPicker>, &AtomicBool),
        sink: &mut OutputFile,
    ) -> io::Result<Vec<String>> {
        let monitor = Monitor { cancel: self.cancel.clone(), ..thinned.monitor.clone() };
        let scan_of = |cloud| Scan::new(cloud, &monitor).after_passes(thinned.report().passes);
        if let Some(inputs) = as_las(points).filter(|_| extension.starts_with("la")) {
            let copy = inputs.and_then(|inputs| LasCopy::new(inputs, self.scales)).map_err(io::Error::other)?;
            return copy.write(
                Picker { thinned, scan: &scan_of(points), gpu, has_used_cpu },
                points.stats().crs,
                extension == "laz",
                sink,
            );
        }
        let table = Table::new(points).map_err(io::Error::other)?;
        let picker = Picker { thinned, scan: &scan_of(table.cloud()), gpu, has_used_cpu };
        let mut notes = table.notes.clone();
        if table.crs.is_some() && extension == "ply" {
            notes.push("the .ply file does not carry the CRS; give it again with --crs when it is read".into());
        }
        match extension {
            "las" | "laz" => {
                las_make::write(&table, picker, self.scales, extension == "laz", sink).map(|more| notes.extend(more))
            }
            "ply" => tables::write_ply(&table, picker, sink),
            "npy" => tables::write_npy(&table, picker, sink),
            #[cfg(feature = "parquet")]
            "parquet" => tables::write_parquet(&table, picker, sink),
            _ => tables::write_csv(&table, picker, sink),
        }
        .map(|()| notes)
    }
}

fn is_named_copc(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.ends_with(".copc.laz") || name.ends_with(".copc.las")
}

fn as_las(points: &dyn Points) -> Option<Result<Vec<crate::source::formats::StoredLas<'_>>>> {
    as_files(points)?.as_las()
}

fn as_files(points: &dyn Points) -> Option<&Files> {
    points.as_any()?.downcast_ref()
}
