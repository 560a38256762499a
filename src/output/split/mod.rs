//! Writes a grid as one GeoTIFF for each square that has a value, and a VRT that joins them.
//!
//! Each square is written to a draft, which is then closed. All the drafts are published together at the end.

mod mosaic;
mod names;
mod squares;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use names::EXAMPLE;
pub(super) use names::Template;
use squares::{Lattice, Square, Squares};

use super::geotiff::{self, Layout, Pixels};
use super::{Content, OutputFile, Outputs};
use crate::geometry::Geometry;
use crate::grid::Grid;
use crate::util::atomic_file::{AtomicFile, Draft};
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::file_sets::{MadeFolders, expect_apart};
use crate::util::host;

pub(super) const MOSAIC_EXTENSION: &str = "vrt";

/// What [`Outputs`] has been told of squares.
pub(super) struct Split {
    pub size: Option<f64>,
    templates: Vec<Template>,
    folders: Mutex<MadeFolders>,
}

impl Split {
    pub(super) fn new(templates: Vec<Template>) -> Result<Self> {
        let mut folders = MadeFolders::default();
        templates.iter().try_for_each(|template| template.prepare(&mut folders))?;
        Ok(Self { size: None, templates, folders: folders.into() })
    }
}

pub(super) fn is_mosaic(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(MOSAIC_EXTENSION))
}

/// Fails if a grid with these cells cannot be split into squares of this size.
pub(super) fn check_size(geometry: &Geometry, bands: usize, size: f64) -> Result<()> {
    let square = Lattice::new(geometry, size)?.geometry(geometry, Square::default());
    geotiff::check_size(geometry, bands, None)?;
    geotiff::check_size(&square, bands, None).map_err(|_| {
        Error::new(ErrorKind::Output, format!("a square of {size} is too large for a GeoTIFF"))
            .help("use a smaller --split, or fewer bands")
    })
}

/// The squares of a grid, once they are written.
pub(super) struct WrittenSquares<'a> {
    squares: Squares<'a>,
    /// Each square's file, for one template after another.
    files: Vec<(Square, AtomicFile)>,
    /// How many squares have a value.
    count: usize,
    layout: Layout,
}

impl WrittenSquares<'_> {
    /// The mosaic is of the first template's files.
    pub(super) fn write_mosaic(&self, sink: &mut OutputFile) -> io::Result<()> {
        let files = self.files[..self.count].iter().map(|(square, file)| (*square, file.place().unwrap_or(&file.path)));
        let folder = sink.get_ref().folder.clone().map_or_else(std::env::current_dir, Ok)?;
        let pixels = Pixels::new(&self.squares.whole, self.layout);
        mosaic::write(&self.squares, &Vec::from_iter(files), pixels, &folder, sink)
    }

    pub(super) fn notes(&self) -> Vec<String> {
        let mut notes = Vec::from_iter(self.files.iter().find_map(|(_, file)| super::stale_sidecar(file)));
        if self.count == 0 {
            notes.push("no square has a value, so none was written".into());
        }
        notes
    }
}

impl Outputs {
    /// The name of an output that only a split grid can have.
    pub(super) fn name_of_squares(&self) -> Option<String> {
        let mosaic = self.targets.iter().find(|(_, content)| matches!(content, Content::Mosaic));
        let template = self.split.templates.first().map(|template| template.0.clone());
        template.or(mosaic.map(|(target, _)| target.path.display().to_string()))
    }

    /// Fails unless the size of the squares and their names are given together, for a grid with this many axes.
    pub(super) fn accept_split(&self, axes: usize) -> Result<()> {
        let error = match (self.split.size, self.name_of_squares()) {
            (None, None) => return Ok(()),
            (None, Some(name)) => Error::usage(format!("cannot write {name}")).because("it needs --split"),
            (Some(size), _) if !(size > 0.0 && size.is_finite()) => {
                Error::usage(format!("the size of the squares must be a positive number, not {size}"))
            }
            _ if self.split.templates.is_empty() => {
                Error::usage("--split needs a .tif output with {x} and {y} in its name")
            }
            _ if axes < 2 => {
                return Err(Error::usage("cannot split a grid that has one axis").help("write .csv or .npy"));
            }
            _ => return Ok(()),
        };
        Err(error.help(EXAMPLE))
    }

    /// Writes the squares beside their places.
    pub(super) fn draft_squares<'a>(
        &self,
        grid: &'a Grid,
        size: f64,
    ) -> Result<(WrittenSquares<'a>, Vec<Draft<'static>>)> {
        let squares = Squares::new(grid, size)?;
        let with_values = squares.with_values(&self.cancel)?;
        let files = self.name_squares(&squares, &with_values)?;
        let mut written = WrittenSquares { squares, files, count: with_values.len(), layout: self.layout };
        // All the squares have one type, so a value in any of them can make them all begin again.
        let needs_doubles = AtomicBool::new(false);
        let mut drafts = self.draft_each(&written, &needs_doubles);
        if needs_doubles.load(Relaxed) {
            written.layout = self.layout.in_doubles();
            drafts = self.draft_each(&written, &needs_doubles);
        }
        Ok((written, drafts?))
    }

    fn name_squares(&self, squares: &Squares<'_>, wanted: &[Square]) -> Result<Vec<(Square, AtomicFile)>> {
        let corner = |&square: &Square| {
            let corner = squares.lattice.geometry(&squares.whole.geometry, square).corner();
            [corner[0], corner[1]]
        };
        let corners = Vec::from_iter(wanted.iter().map(corner));
        let of_template = |template: &Template| Vec::from_iter(corners.iter().map(|&corner| template.path(corner)));
        let paths = Vec::from_iter(self.split.templates.iter().flat_map(of_template));
        let files = self.split.folders.lock().unwrap_or_else(PoisonError::into_inner).targets(&paths)?;
        let others = self.targets.iter().map(|(file, _)| file);
        expect_apart(files.iter().chain(others), self.spared_files().iter().map(PathBuf::as_path))?;
        Ok(wanted.iter().copied().cycle().zip(files).collect())
    }

    fn draft_each(&self, written: &WrittenSquares<'_>, needs_doubles: &AtomicBool) -> Result<Vec<Draft<'static>>> {
        let WrittenSquares { squares, files, layout, .. } = written;
        // Threads take whole squares, and share a square's tiles only if the squares are few.
        let at_once = squares.whole.threads.min(files.len()).max(1);
        let draft = |(square, file): &(Square, AtomicFile), (): &mut ()| {
            let outline = squares.outline(*square, squares.whole.threads / at_once);
            let source = squares.tiles_of(*square, &outline);
            let draft = file.draft(&self.cancel, |sink| {
                let filled = geotiff::write_once(&outline, *layout, sink, &mut |tiles| tiles.add(&source));
                needs_doubles.fetch_or(filled.as_ref().is_err_and(geotiff::needs_doubles), Relaxed);
                filled?.map(drop).map_err(io::Error::other)
            });
            draft.map(|draft| draft.closed().into_owned()).map_err(io::Error::other)
        };
        let mut drafts = Vec::new();
        let keep = |draft| {
            drafts.push(draft);
            Ok(())
        };
        match host::in_order(files.iter(), at_once, draft, keep) {
            Ok(()) => Ok(drafts),
            Err(cause) => {
                Err(cause.downcast().unwrap_or_else(|cause| Error::new(ErrorKind::Output, cause.to_string())))
            }
        }
    }
}
