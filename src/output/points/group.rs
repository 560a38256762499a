//! Turns outputs into groups of files. The files of a group are made in one way, by one pass.
//!
//! An output is one group, unless it has `{name}` and is LAS, and only some of the inputs are. Those are then copied in
//! one group, and the others are converted in a second.

use std::io;
use std::path::Path;

use rayon::prelude::*;

use super::files::{FileSet, as_ours};
use super::las_copy::{self, LasCopy};
use super::las_on_gpu::GpuCopies;
use super::names;
use super::reader::{PointReader, Routes};
use super::table::{Table, View};
use super::{Padded, las, las_make, tables};
use crate::engine::Scan;
use crate::engine::pick::Shape;
use crate::engine::points::{Selection, SetColumn};
use crate::engine::records_on_gpu::{Obstacle, RecordFormat};
use crate::output::Outputs;
use crate::plan::WriterNeeds;
use crate::program::kernel::PassCounters;
use crate::source::crs::Crs;
use crate::source::formats::InputFile;
use crate::util::atomic_file::{AtomicFile, Draft};
use crate::util::cancel::Cancel;
use crate::util::error::{Error, Result};
use crate::util::file_sets::{MadeFolders, expect_apart};
use crate::util::naming;

pub(in crate::output) const EXTENSIONS: &[&str] = &[
    "las",
    #[cfg(feature = "laz")]
    "laz",
    "ply",
    "csv",
    #[cfg(feature = "parquet")]
    "parquet",
    "npy",
];

/// All the files of points that a job writes. Making this checks that they can be written.
pub(super) struct Groups<'a> {
    /// The groups of each output. Streams cannot be taken back, so they go last.
    outputs: Vec<Vec<Group<'a>>>,
    /// The inputs that hold points, by their numbers. It is empty unless the points are files.
    inputs: Vec<InputFile<'a>>,
    table: Table,
    crs: Option<Crs>,
    steps: Option<[f64; 3]>,
    pub folders: MadeFolders,
}

struct Group<'a> {
    extension: String,
    targets: Vec<AtomicFile>,
    routes: Routes,
    contents: Contents<'a>,
}

/// How each of a group's files is made.
enum Contents<'a> {
    Copies(Vec<LasCopy<'a>>),
    Views(Vec<View>),
}

/// One file, and the inputs whose points it gets.
type Target<'a, 'i> = (AtomicFile, &'i [InputFile<'a>]);

impl<'a> Groups<'a> {
    pub(super) fn new(outputs: &Outputs, points: &Padded<'a>, sets: &[SetColumn]) -> Result<Self> {
        outputs.accept(EXTENSIONS)?;
        outputs
            .results()
            .map(|target| &target.path)
            .chain(&outputs.patterns)
            .try_for_each(|path| expect_format(path))?;
        expect_to_hold_text(outputs)?;
        if outputs.scales.iter().flatten().any(|&scale| !(scale > 0.0 && scale.is_normal())) {
            return Err(Error::usage("the scale must be a positive number"));
        }
        let all_inputs = points.files().map(|files| files.input_files()).unwrap_or_default();
        let mut folders = MadeFolders::default();
        let expanded = expand_patterns(outputs, points, &all_inputs, &mut folders)?;
        let mut groups = Self {
            outputs: Vec::new(),
            inputs: all_inputs.iter().copied().filter(|input| input.number.is_some()).collect(),
            table: Table::new(points)?,
            crs: points.cloud().stats().crs,
            steps: outputs.scales,
            folders,
        };
        // An empty input has no say in a file of all the points, unless there are no others.
        let merged = if groups.inputs.is_empty() { &all_inputs[..all_inputs.len().min(1)] } else { &groups.inputs[..] };
        let merged = merged.to_vec();
        for target in outputs.results() {
            let group = groups.group(vec![(target.clone(), &merged)], false, points, sets)?;
            groups.outputs.push(vec![group]);
        }
        for targets in expanded {
            let targets = targets.into_iter().zip(all_inputs.chunks(1));
            let (copied, converted): (Vec<_>, Vec<_>) = targets.partition(is_copy);
            let kinds = [copied, converted].into_iter().filter(|targets| !targets.is_empty());
            let output = kinds.map(|targets| groups.group(targets, true, points, sets)).collect::<Result<_>>()?;
            groups.outputs.push(output);
        }
        groups.outputs.sort_by_key(|output| output.iter().any(Group::has_stream));
        Ok(groups)
    }

    /// The targets must all be copies of LAS, or none of them.
    fn group(
        &self,
        targets: Vec<Target<'a, '_>>,
        is_apart: bool,
        points: &Padded<'a>,
        sets: &[SetColumn],
    ) -> Result<Group<'a>> {
        let extension = targets[0].0.extension();
        let contents = if is_copy(&targets[0]) {
            let schema = points.points.schema();
            let copy = |(target, inputs): &Target<'a, '_>| {
                let copy = LasCopy::new(inputs, self.steps, sets, &schema);
                copy.map_err(|error| error.under(format!("cannot write {}", target.path.display())))
            };
            // Collected first, so that the error is that of the earliest file.
            let copies: Vec<_> = targets.par_iter().map(copy).collect();
            Contents::Copies(copies.into_iter().collect::<Result<_>>()?)
        } else {
            Contents::Views(targets.iter().map(|(_, inputs)| self.table.view(inputs, is_apart, sets)).collect())
        };
        let mut files = vec![None; self.inputs.len()];
        for (file, (_, inputs)) in targets.iter().enumerate() {
            inputs.iter().filter_map(|input| input.number).for_each(|input| files[input] = Some(file));
        }
        let routes = if is_apart { Routes::Apart(files) } else { Routes::AllToOne };
        Ok(Group { extension, targets: targets.into_iter().map(|(target, _)| target).collect(), routes, contents })
    }

    /// Gives way to the groups of the same job, after some inputs have been left out.
    pub(super) fn replace(&mut self, newer: Self) {
        let older = std::mem::replace(self, newer);
        self.folders.adopt(older.folders);
    }

    fn all(&self) -> impl Iterator<Item = &Group<'a>> {
        self.outputs.iter().flatten()
    }

    pub(super) fn has_stream(&self) -> bool {
        self.all().any(Group::has_stream)
    }

    /// How many passes the files take. Colours may take one more, to tell how many bits they have.
    pub(super) fn passes(&self, selection: &Selection, scan: &Scan<'_>) -> u32 {
        let has_first_pass = |group: &Group<'_>| match (&group.contents, group.extension.as_str()) {
            (Contents::Views(_), "las" | "laz") => true,
            (_, "ply" | "npy") => matches!(group.routes, Routes::Apart(_)) || selection.known_count(scan).is_none(),
            _ => false,
        };
        self.all().map(|group| 1 + u32::from(has_first_pass(group))).sum::<u32>().max(1)
    }

    /// The most that any group holds.
    pub(super) fn needs(&self) -> WriterNeeds {
        let needs = self.all().map(Group::needs);
        let most = needs.fold(WriterNeeds::default(), |most, needs| WriterNeeds {
            picked_bytes: most.picked_bytes.max(needs.picked_bytes),
            encoded_bytes: most.encoded_bytes.max(needs.encoded_bytes),
            thread_bytes: most.thread_bytes.max(needs.thread_bytes),
        });
        if self.table.may_have_text { most.with_text() } else { most }
    }

    /// The records of the groups that a GPU could write, or else why it could not write the first group.
    pub(super) fn records_for_gpu(&self, scan: &Scan<'_>) -> std::result::Result<RecordFormat, Obstacle> {
        const NOT_LAS: Obstacle = "a GPU writes only LAS and LAZ, from inputs in those formats";
        let schema = scan.source.schema();
        let formats = self.all().map(|group| match &group.contents {
            Contents::Copies(copies) => GpuCopies::new(copies, self.inputs.len(), group.is_laz())?.format(&schema),
            Contents::Views(_) => Err(NOT_LAS),
        });
        let either = |a: std::result::Result<RecordFormat, _>, b: std::result::Result<RecordFormat, _>| match (a, b) {
            (Ok(a), Ok(b)) => {
                Ok(RecordFormat { is_compressed: a.is_compressed || b.is_compressed, files: a.files.max(b.files), ..a })
            }
            (Err(_), Ok(format)) => Ok(format),
            (first, Err(_)) => first,
        };
        formats.reduce(either).unwrap_or(Err(NOT_LAS))
    }

    /// How many of the outputs are LAZ. Each has all the points that are kept.
    pub(super) fn laz_outputs(&self) -> u64 {
        self.outputs.iter().filter(|output| output.iter().any(Group::is_laz)).count() as u64
    }

    /// Reads every column, so that any bad input fails.
    pub(super) fn read_without_writing(&self, reader: PointReader<'_>) -> Result<()> {
        let discard = |_, ()| io::Result::Ok(());
        reader.each(Shape::Columns(&self.table.places), &Routes::AllToOne, |_, _| Ok(()), discard).map_err(as_ours)
    }

    /// Writes every file beside its place, and returns notes that a user should see.
    ///
    /// `counted` is given the account of each output. With no outputs, the points are only counted.
    pub(super) fn write(
        &self,
        reader: PointReader<'_>,
        cancel: &Cancel,
        counted: impl Fn(PassCounters),
    ) -> Result<(Vec<Draft<'static>>, Vec<String>)> {
        let mut drafts = Vec::new();
        let mut notes = Vec::new();
        for output in &self.outputs {
            let mut counters = PassCounters::default();
            for group in output {
                drafts.extend(self.write_group(group, reader, cancel, &mut notes)?);
                counters.merge(&reader.take_counters());
            }
            counted(counters);
        }
        if self.outputs.is_empty() && reader.thinned().is_none() {
            self.read_without_writing(reader)?;
            counted(reader.take_counters());
        }
        let mut said = std::collections::HashSet::new();
        notes.retain(|note: &String| said.insert(note.clone()));
        Ok((drafts, notes))
    }

    fn write_group(
        &self,
        group: &Group<'_>,
        reader: PointReader<'_>,
        cancel: &Cancel,
        notes: &mut Vec<String>,
    ) -> Result<Vec<Draft<'static>>> {
        let Group { extension, targets, routes, contents } = group;
        let files = FileSet { targets, routes, reader, cancel, most_open: reader.plan.threads };
        let is_compressed = group.is_laz();
        let crs = self.crs.as_ref();
        let views = match contents {
            Contents::Copies(copies) => return las_copy::write(copies, &self.inputs, files, crs, is_compressed, notes),
            Contents::Views(views) => views,
        };
        if reader.gpu.is_some() && reader.thinned().is_none() {
            notes.push(format!("the points were read again on the CPU for .{extension}"));
        }
        notes.extend(self.table.notes.iter().chain(views.iter().filter_map(|view| view.note.as_ref())).cloned());
        if crs.is_some() && extension == "ply" {
            notes.push("the .ply file does not carry the CRS; give it again with --crs when it is read".into());
        }
        let tables = tables::Tables { table: &self.table, views, files, crs };
        match extension.as_str() {
            "las" | "laz" => las_make::write(tables, self.steps, is_compressed, notes),
            "ply" => tables.write_ply(),
            "npy" => tables.write_npy(),
            #[cfg(feature = "parquet")]
            "parquet" => tables.write_parquet(),
            _ => tables.write_csv(),
        }
    }
}

impl Group<'_> {
    fn is_laz(&self) -> bool {
        self.extension == "laz"
    }

    fn has_stream(&self) -> bool {
        self.targets.iter().any(AtomicFile::is_stream)
    }

    fn needs(&self) -> WriterNeeds {
        /// A number in CSV, and what Parquet holds of a row group while it encodes one and writes another.
        const DIGITS: usize = 12;
        const PARQUET_BYTES: usize = 12 << 20;
        let (bytes, columns) = match &self.contents {
            Contents::Copies(copies) => (copies.iter().map(LasCopy::stride).max(), None),
            Contents::Views(views) => {
                (views.iter().map(View::row_bytes).max(), views.iter().map(|view| view.columns.len()).max())
            }
        };
        let picked_bytes = bytes.unwrap_or(0);
        let (encoded_bytes, thread_bytes) = match self.extension.as_str() {
            "csv" => (DIGITS * columns.unwrap_or(0), 0),
            "laz" => (picked_bytes, las::compressor_bytes(picked_bytes)),
            "parquet" => (picked_bytes, PARQUET_BYTES),
            _ => (picked_bytes, 0),
        };
        WriterNeeds { picked_bytes, encoded_bytes, thread_bytes }
    }
}

fn is_copy((target, inputs): &Target<'_, '_>) -> bool {
    target.extension().starts_with("la") && !inputs.is_empty() && inputs.iter().all(|input| input.is_las())
}

fn expect_format(path: &Path) -> Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    if name.ends_with(".copc.laz") || name.ends_with(".copc.las") {
        return Err(Error::usage(format!("cannot write {}", path.display()))
            .because("its name says COPC, and gridfold writes plain LAZ")
            .help("leave `.copc` out of the name; `pdal translate` or `untwine` then makes COPC of it"));
    }
    match names::is_pattern(path) && !EXTENSIONS.iter().any(|extension| name.ends_with(&format!(".{extension}"))) {
        true => Err(Error::usage(format!("cannot tell which format to write to {}", path.display()))
            .help(format!("end its name with one of .{}", EXTENSIONS.join(", .")))),
        false => Ok(()),
    }
}

/// Fails if text is kept, and an output cannot hold it.
pub(super) fn expect_to_hold_text(outputs: &Outputs) -> Result<()> {
    if !outputs.keeps_text {
        return Ok(());
    }
    let targets = outputs.results().map(|target| (&target.path, target.extension()));
    let mut all = targets.chain(outputs.patterns.iter().map(|pattern| (pattern, naming::extension(pattern))));
    match all.find(|(_, extension)| !["csv", "parquet"].contains(&extension.as_str())) {
        Some((path, extension)) => Err(Error::usage(format!("cannot write {}", path.display()))
            .because(format!("a .{extension} file cannot hold columns of text"))
            .help("write .csv or .parquet, or leave out --keep-text")),
        None => Ok(()),
    }
}

/// For each pattern, a target for each input. It fails if any output would replace an input or another output.
fn expand_patterns(
    outputs: &Outputs,
    points: &Padded<'_>,
    inputs: &[InputFile<'_>],
    folders: &mut MadeFolders,
) -> Result<Vec<Vec<AtomicFile>>> {
    let Some(files) = points.files() else {
        return match outputs.patterns.first() {
            Some(pattern) => Err(Error::usage(format!("cannot write {}", pattern.display()))
                .because("`{name}` is the name of an input file, and these points are not from files")
                .help("give the output a name of its own")),
            None => Ok(Vec::new()),
        };
    };
    outputs.spare(files)?;
    let paths = outputs.patterns.iter().map(|pattern| names::expand(pattern, inputs)).collect::<Result<Vec<_>>>()?;
    let expanded = paths.iter().map(|paths| folders.targets(paths)).collect::<Result<Vec<_>>>()?;
    if !expanded.is_empty() {
        let spared = outputs.spared_files();
        let targets = outputs.targets.iter().map(|(target, _)| target).chain(expanded.iter().flatten());
        expect_apart(targets, files.paths().chain(spared.iter().map(|path| path.as_path())))?;
    }
    Ok(expanded)
}
