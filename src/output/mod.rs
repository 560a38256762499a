//! Writes grids to files. A format is one module, and one line in [`WRITERS`].

mod compression;
mod csv;
mod deflate;
mod geotiff;
mod kinds;
mod npy;
#[cfg(feature = "parquet")]
mod parquet;
mod png;
mod points;
mod raster_options;
mod split;
mod streamed;
mod values;
mod zones;

pub use compression::Compression;
pub(crate) use values::encode_band;

use std::io::{self, Write as _};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use geotiff::Layout;
use serde::Serialize;
use split::{Split, Template};

use crate::engine::JobSpec;
use crate::geometry::Geometry;
use crate::grid::saved;
use crate::grid::{Grid, Report};
use crate::program::expr::Evaluator;
use crate::source::formats::Files;
use crate::source::points::Dtype;
use crate::util::atomic_file::{AtomicFile, Draft, OutputFile};
use crate::util::cancel::Cancel;
use crate::util::error::{Error, Result};
use crate::util::file_sets::MadeFolders;
use crate::util::host;
use crate::util::timeline::Timeline;

struct Writer {
    extensions: &'static [&'static str],
    /// The fewest axes that it can show.
    axes: usize,
    /// Fails if the format cannot hold these cells in this many bands.
    check_size: fn(&Geometry, usize, Option<Dtype>) -> Result<()>,
    write: Write,
}

type Write = fn(&Grid, Layout, &mut OutputFile) -> io::Result<()>;

impl Writer {
    /// For a format that holds a grid of any size.
    const fn new(extensions: &'static [&'static str], axes: usize, write: Write) -> Self {
        Self { extensions, axes, check_size: |_, _, _| Ok(()), write }
    }
}

const WRITERS: &[Writer] = &[
    Writer { check_size: geotiff::check_size, ..Writer::new(geotiff::EXTENSIONS, 2, geotiff::write) },
    Writer::new(&["png"], 2, |grid, layout, sink| png::write(grid, layout.dtype, sink)),
    Writer {
        check_size: npy::check_size,
        ..Writer::new(&["npy"], 1, |grid, layout, sink| npy::write(grid, layout.dtype, sink))
    },
    Writer {
        check_size: npy::check_size,
        ..Writer::new(&["npz"], 1, |grid, layout, sink| npy::write_archive(grid, layout.dtype, sink))
    },
    Writer::new(&["csv"], 1, |grid, layout, sink| csv::write(grid, layout.dtype, sink)),
    Writer::new(&[saved::EXTENSION], 1, |grid, _, sink| saved::write(grid, None, sink)),
    #[cfg(feature = "parquet")]
    Writer::new(&["parquet"], 1, |grid, layout, sink| parquet::write(grid, layout.dtype, sink)),
];

/// Files to write a grid to. They are checked when they are named, before any work, and appear together or not at all.
///
/// ```no_run
/// # use gridfold::{Files, Job, Outputs, Session};
/// let outputs = Outputs::new(["surface.tif", "surface.png"])?.report("run.json")?;
/// let points = Files::open(["tiles/"])?;
/// outputs.spare(&points)?;
/// outputs.write(&Session::auto().run(&Job::cell(1.0), &points)?)?;
/// # Ok::<(), gridfold::Error>(())
/// ```
pub struct Outputs {
    targets: Vec<(AtomicFile, Content)>,
    /// The results that have `{name}` in their paths. Their files are known only once the inputs are.
    patterns: Vec<PathBuf>,
    /// The files that those, and the squares of `split`, must not replace.
    spared: Mutex<Vec<PathBuf>>,
    layout: Layout,
    split: Split,
    scales: Option<[f64; 3]>,
    keeps_text: bool,
    cancel: Cancel,
    /// The folders of the patterns, as far as they have no `{name}`.
    _folders: MadeFolders,
}

enum Content {
    /// In the format of its extension.
    Result,
    /// The VRT of the squares.
    Mosaic,
    Report,
    Timeline(Timeline),
}

impl Outputs {
    /// Each path's extension chooses its format, and `-` is CSV on standard output.
    ///
    /// For points, a path with `{name}` in it stands for a file for each input, and its folders are made if need be.
    pub fn new(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        let (templates, paths): (Vec<_>, Vec<_>) =
            paths.into_iter().partition(|path| Template::of(path.as_ref()).is_some());
        // The folders of squares and patterns are made first, since the other files may go in them.
        let split = Split::new(templates.iter().filter_map(|path| Template::of(path.as_ref())).collect())?;
        let mut folders = MadeFolders::default();
        for pattern in paths.iter().map(AsRef::as_ref).filter(|path| points::is_pattern(path)) {
            pattern
                .ancestors()
                .take_while(|path| points::is_pattern(path))
                .last()
                .map_or(Ok(()), |path| folders.make_for(path))?;
        }
        let outputs = Self {
            targets: Vec::new(),
            patterns: Vec::new(),
            spared: Mutex::default(),
            layout: Layout::default(),
            split,
            scales: None,
            keeps_text: false,
            cancel: Cancel::new(),
            _folders: folders,
        };
        paths.into_iter().try_fold(outputs, |outputs, path| {
            let content = if split::is_mosaic(path.as_ref()) { Content::Mosaic } else { Content::Result };
            outputs.with(path.as_ref(), content)
        })
    }

    /// Also writes the account of the run, as JSON.
    pub fn report(self, path: impl AsRef<Path>) -> Result<Self> {
        self.with(path.as_ref(), Content::Report)
    }

    /// Also writes a timeline, as JSON that Perfetto opens.
    pub fn timeline(self, path: impl AsRef<Path>, timeline: &Timeline) -> Result<Self> {
        self.with(path.as_ref(), Content::Timeline(timeline.clone()))
    }

    /// The type of the values in GeoTIFF and NumPy files. An integer type rounds, and a value that it cannot hold is an
    /// error. Empty cells then get the type's greatest value, or its least if it is signed. In a GeoTIFF, an integer type
    /// makes bands named `red`, `green` and `blue` a colour image, whose empty cells are masked.
    #[must_use]
    pub fn dtype(mut self, dtype: Dtype) -> Self {
        self.layout.dtype = Some(dtype);
        self
    }

    /// Lets another thread stop the writing.
    #[must_use]
    pub fn cancel(self, cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), ..self }
    }

    pub(crate) fn cancel_flag(&self) -> &Cancel {
        &self.cancel
    }

    pub(crate) fn has_stream(&self) -> bool {
        self.targets.iter().any(|(target, _)| target.is_stream())
    }

    /// Fails if an output would replace one of these inputs.
    pub fn spare(&self, inputs: &Files) -> Result<()> {
        self.spare_paths(inputs.paths())
    }

    /// Fails if an output would replace this file, such as a kernel's source.
    #[cfg(feature = "cli")]
    pub(crate) fn spare_file(&self, input: impl AsRef<Path>) -> Result<()> {
        self.spare_paths([input.as_ref()].into_iter())
    }

    fn spared_files(&self) -> Vec<PathBuf> {
        self.spared.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Fails if an output stands for a file for each input.
    fn expect_no_patterns(&self) -> Result<()> {
        match self.patterns.first() {
            Some(pattern) => Err(Error::usage(format!("cannot write {}", pattern.display()))
                .because("`{name}` gives a file of points for each input, and this job writes no points")
                .help("give the output a name of its own")),
            None => Ok(()),
        }
    }

    fn spare_paths<'a>(&self, inputs: impl Iterator<Item = &'a Path>) -> Result<()> {
        let mut spared = self.spared.lock().unwrap_or_else(PoisonError::into_inner);
        let mut inputs = inputs.inspect(|&input| spared.push(input.into()));
        inputs.try_for_each(|input| self.targets.iter().try_for_each(|(target, _)| target.spare(input)))
    }

    /// Fails unless each output is in a format that can show a grid with this many axes.
    pub(crate) fn accept_grid(&self, axes: usize) -> Result<()> {
        self.expect_no_patterns()?;
        self.accept(&WRITERS.iter().flat_map(|writer| writer.extensions).copied().collect::<Vec<_>>())?;
        self.accept_raster_options(axes)?;
        match self.results().find(|target| axes < writer_for(&target.extension()).axes) {
            Some(target) => Err(Error::usage(format!("cannot write {}", target.path.display()))
                .because("a picture needs two axes, and this grid has one")
                .help("write .csv or .npy")),
            None => Ok(()),
        }
    }

    /// Fails unless each output is in a format that can hold the job's grid.
    ///
    /// The grid's size is not known yet, so the job that is returned checks that before it folds.
    pub(crate) fn checking(&self, job: &JobSpec) -> Result<JobSpec> {
        self.spare_polygons(job)?;
        if job.derived.zones.is_some() {
            job.expect_to_suit_zones()?;
            return self.accept_zones().map(|()| job.clone());
        }
        self.accept_grid(job.cells.axis_names()?.len())?;
        let mut job = job.clone();
        for target in self.results() {
            if target.extension() == saved::EXTENSION {
                job.expect_mergeable()
                    .map_err(|error| error.under(format!("cannot write {}", target.path.display())))?;
            }
            job.grid_checks.push(Arc::new(self.size_check(target)));
        }
        if let Some(size) = self.split.size {
            job.grid_checks.push(Arc::new(move |geometry, bands| split::check_size(geometry, bands, size)));
        }
        Ok(job)
    }

    fn size_check(&self, target: &AtomicFile) -> impl Fn(&Geometry, usize) -> Result<()> + use<> {
        let check = writer_for(&target.extension()).check_size;
        let dtype = self.layout.dtype;
        let headline = format!("cannot write {}", target.path.display());
        move |geometry, bands| check(geometry, bands, dtype).map_err(|error| error.under(&headline))
    }

    /// Writes a grid as `.tif`, `.png`, `.npy`, `.npz`, `.csv`, `.parquet` or `.gridfold`.
    /// A grid of zones is written as `.csv`, `.parquet` or `.geojson`.
    /// Returns notes that a user should see.
    pub fn write(&self, grid: &Grid) -> Result<Vec<String>> {
        self.write_then(grid, |drafts| Draft::publish_together(drafts))
    }

    /// The same, with `publish` to put the files of a grid that has cells in place.
    pub(crate) fn write_then(
        &self,
        grid: &Grid,
        publish: impl FnOnce(Vec<Draft<'_>>) -> Result<()>,
    ) -> Result<Vec<String>> {
        if let Some(zones) = grid.state.zones() {
            return self.write_zones(grid, zones);
        }
        self.accept_grid(grid.geometry().axes().len())?;
        self.results().try_for_each(|target| self.size_check(target)(grid.geometry(), grid.names().len()))?;
        self.split.size.iter().try_for_each(|&size| split::check_size(grid.geometry(), grid.names().len(), size))?;
        if self.results().next().is_some() || self.split.size.is_some() {
            grid.state.fetch()?;
        }
        let (squares, mut drafts) = match self.split.size {
            Some(size) => self.draft_squares(grid, size).map(|(squares, drafts)| (Some(squares), drafts))?,
            None => (None, Vec::new()),
        };
        let write = |extension: &str, sink: &mut OutputFile| match &squares {
            Some(squares) if extension == split::MOSAIC_EXTENSION => squares.write_mosaic(sink),
            // A state may have to fetch a remote lookup, which it knows by its values.
            _ => host::with_threads(grid.threads, || {
                crate::storage::heeding(&self.cancel, || (writer_for(extension).write)(grid, self.layout, sink))
            }),
        };
        drafts.extend(self.drafts(grid.report(), |_| true, write)?);
        publish(drafts)?;
        Ok([self.notes(), squares.map(|squares| squares.notes()).unwrap_or_default()].concat())
    }

    /// What a user should know of the files, once they are written.
    pub(crate) fn notes(&self) -> Vec<String> {
        self.targets.iter().filter_map(|(target, _)| stale_sidecar(target)).collect()
    }

    /// Writes only the [report](Self::report) and the [timeline](Self::timeline), for a job whose result is not a file.
    pub fn write_report(&self, report: &Report) -> Result<()> {
        self.expect_no_patterns()?;
        if let Some(target) = self.results().next() {
            return Err(Error::usage(format!("this job has no result to write to {}", target.path.display())));
        }
        self.write_each(report, |_, _| Ok(()))
    }

    pub(crate) fn accept(&self, extensions: &[&str]) -> Result<()> {
        if let Some(name) = self.name_of_squares().filter(|_| !extensions.contains(&geotiff::EXTENSIONS[0])) {
            return Err(Error::usage(format!("cannot write {name}"))
                .because("this job makes no raster")
                .help(format!("end its name with one of .{}", extensions.join(", ."))));
        }
        match self.results().find(|target| !extensions.contains(&target.extension().as_str())) {
            Some(target) => {
                Err(Error::usage(format!("cannot tell which format to write to {}", target.path.display()))
                    .help(format!("end its name with one of .{}", extensions.join(", ."))))
            }
            None => Ok(()),
        }
    }

    /// Writes every file beside its place, then moves them all in. `write` is given each result's extension.
    pub(crate) fn write_each(
        &self,
        report: &impl Serialize,
        write: impl Fn(&str, &mut OutputFile) -> io::Result<()>,
    ) -> Result<()> {
        Draft::publish_together(self.drafts(report, |_| true, write)?)
    }

    /// Writes the files that are wanted beside their places.
    fn drafts(
        &self,
        report: &impl Serialize,
        is_wanted: impl Fn(&Content) -> bool,
        write: impl Fn(&str, &mut OutputFile) -> io::Result<()>,
    ) -> Result<Vec<Draft<'_>>> {
        let draft = |at: usize| {
            let (target, content) = &self.targets[at];
            target.draft(&self.cancel, |sink| match content {
                Content::Result | Content::Mosaic => write(&target.extension(), sink),
                Content::Report => write_json(report, sink),
                Content::Timeline(timeline) => timeline.write_json(sink),
            })
        };
        // Streams cannot be taken back, so they go last.
        let wanted = (0..self.targets.len()).filter(|&at| is_wanted(&self.targets[at].1));
        let (streams, files): (Vec<_>, Vec<_>) = wanted.partition(|&at| self.targets[at].0.is_stream());
        files.into_iter().chain(streams).map(draft).collect()
    }

    fn results(&self) -> impl Iterator<Item = &AtomicFile> {
        self.targets.iter().filter(|(_, content)| matches!(content, Content::Result)).map(|(target, _)| target)
    }

    fn with(mut self, path: &Path, content: Content) -> Result<Self> {
        if matches!(content, Content::Result) && points::is_pattern(path) {
            self.patterns.push(path.into());
            return Ok(self);
        }
        let placeholders =
            "the only placeholders are {name}, for points, and {x} with {y}, for the squares of a GeoTIFF";
        let has_braces = path.to_string_lossy().contains('{');
        let target =
            AtomicFile::new(path).map_err(|error| if has_braces { error.because(placeholders) } else { error })?;
        if self.targets.iter().any(|(other, _)| other.is_same(&target)) {
            return Err(Error::usage(format!("{} is named as an output twice", path.display())));
        }
        self.targets.push((target, content));
        Ok(self)
    }
}

impl Grid {
    /// Writes one file, whole or not at all. Its extension chooses the format, as in [`Outputs::new`].
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Outputs::new([path])?.write(self).map(drop)
    }
}

/// A note, if GDAL has left its account of an older file beside this one.
fn stale_sidecar(file: &AtomicFile) -> Option<String> {
    let path = PathBuf::from(format!("{}.aux.xml", file.path.display()));
    path.exists().then(|| format!("{} is from an older file, and GDAL will believe it; delete it", path.display()))
}

fn writer_for(extension: &str) -> &'static Writer {
    WRITERS.iter().find(|writer| writer.extensions.contains(&extension)).expect("the extension has been accepted")
}

pub(crate) fn write_json(value: &impl Serialize, sink: &mut OutputFile) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *sink, value)?;
    writeln!(sink)
}

/// Makes `count` pieces in parallel and takes them in order, holding only a few at once.
///
/// `make` is given an evaluator and a buffer for values, which belong to its thread.
fn in_order<T: Send>(
    count: usize,
    cancel: &Cancel,
    make: impl Fn(usize, &mut Evaluator, &mut Vec<f64>) -> io::Result<T> + Sync,
    take: impl FnMut(T) -> io::Result<()>,
) -> io::Result<()> {
    let make = |piece, (evaluator, values): &mut (Evaluator, Vec<f64>)| {
        cancel.check().map_err(io::Error::other)?;
        make(piece, evaluator, values)
    };
    host::in_order(0..count, rayon::current_num_threads(), make, take)
}
