//! Many inputs as one cloud.

use std::any::Any;
use std::iter;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::common::{common_crs, gather_notes, union};
use super::entry::{Entries, Entry};
use super::expand::{Expansion, Named};
use super::input::Input;
use super::left_out::{LeftOut, reason};
use super::pruned::{PrunedFiles, Share};
use super::source::{Failures, Source};
use super::{Header, ReadOptions, Reader, copies};
use crate::source::crs::Crs;
use crate::source::points::{
    Area, BadFile, BadLine, BadLines, Cloud, Column, Footprint, Parts, Request, Size, Skipped, SourceStats,
};
use crate::storage::{self, SharedBytes};
use crate::util::error::{Error, Result};

/// Files of points, read as one cloud in the order given.
///
/// An input is a file, a folder, a glob, `@list.txt`, a `.vpc` file or a STAC item collection, an `http://`, `https://`
/// or `s3://` URL, `-` for standard input, or `synthetic:N`. Opening reads only the headers, and holds no file open.
///
/// ```
/// # use gridfold::{Files, Job, Session};
/// let points = Files::open(["synthetic:10k"])?;
/// let grid = Session::cpu().run(&Job::cell(100.0), &points)?;
/// assert_eq!(grid.report().points.used, 10_000);
/// # Ok::<(), gridfold::Error>(())
/// ```
pub struct Files {
    pub(super) sources: Vec<Arc<Source>>,
    schema: Vec<Column>,
    crs: Option<Crs>,
    /// The files that are no inputs, but must not be replaced either: lists of inputs, and copies of them.
    unread: Vec<PathBuf>,
    pub(super) notes: Vec<String>,
    /// The inputs that were left out because they could not be opened.
    unopened: Vec<(PathBuf, Error)>,
    pub(super) options: ReadOptions,
    pub(super) entries: Arc<Entries>,
    /// For the files of one job, which has opened the listed tiles that it needs: its memory for downloads.
    pub(super) job_download_bytes: Option<u64>,
    described: OnceLock<Box<Self>>,
}

/// What one input's header says.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FileInfo {
    /// Where it is. A URL is given without its query and credentials.
    pub path: PathBuf,
    /// Its format and version, in words.
    pub format: String,
    /// How many points it holds, if it says.
    pub points: Option<u64>,
    /// The system that it states.
    pub crs: Option<Crs>,
}

impl Files {
    /// Opens the inputs. It is an error for two to state different coordinate reference systems.
    pub fn open(inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        Self::open_with(inputs, &ReadOptions::new())
    }

    /// Like [`open`](Self::open), with options.
    pub fn open_with(inputs: impl IntoIterator<Item = impl AsRef<Path>>, options: &ReadOptions) -> Result<Self> {
        let mut expansion = Expansion::new(options);
        storage::heeding(&options.cancel, || inputs.into_iter().try_for_each(|input| expansion.add(input.as_ref())))?;
        Self::open_all(expansion, options)
    }

    /// Files that are in memory. Each has a name for errors, and its content in pieces, which are not copied.
    #[doc(hidden)]
    pub fn in_memory(files: Vec<(String, Vec<SharedBytes>)>, options: &ReadOptions) -> Result<Self> {
        let mut expansion = Expansion::new(options);
        expansion.inputs.extend(files.into_iter().map(|(name, pieces)| Named::Memory(Input::in_memory(&name, pieces))));
        Self::open_all(expansion, options)
    }

    fn open_all(expansion: Expansion, options: &ReadOptions) -> Result<Self> {
        let Expansion { inputs, lists, notes, opener, .. } = expansion;
        if inputs.is_empty() {
            return Err(Error::usage("there are no inputs"));
        }
        let mut entries = Entries { all: Vec::new(), lists, notes, opener };
        entries.add(&inputs, options)?;
        let entries = Arc::new(entries);
        Self::assemble(entries.clone(), entries.all.iter().collect(), options)
    }

    /// `chosen` are the `entries`, with some listed tiles in their opened form.
    pub(super) fn assemble(entries: Arc<Entries>, chosen: Vec<&Entry>, options: &ReadOptions) -> Result<Self> {
        let open = chosen.iter().filter_map(|entry| if let Entry::Open(source) = entry { Some(source) } else { None });
        let model = open.into_iter().find(|source| source.header.size != Size::Exactly(0));
        let mut sources = Vec::new();
        let mut unopened = Vec::new();
        let mut listed = 0;
        for (entry, given) in chosen.iter().zip(&entries.all) {
            match entry {
                Entry::Open(source) => sources.push(source.clone()),
                Entry::Bad(path, error) => unopened.push((path.clone(), error.clone())),
                Entry::Listed(tile) => sources.push(Arc::new(tile.stand_in(listed, model))),
            }
            listed += usize::from(matches!(given, Entry::Listed(_)));
        }
        // With no sound input, there is no answer to give.
        if sources.is_empty() {
            return Err(unopened.swap_remove(0).1);
        }
        let mut notes = entries.notes.clone();
        let unread = [entries.lists.clone(), copies::leave_out(&mut sources, &mut notes)].concat();
        let open = Vec::from_iter(sources.iter().filter(|source| source.stand_in.is_none()).cloned());
        let crs = match &options.crs {
            Some(crs) => Some(crs.clone()),
            None => common_crs(&open, &mut notes)?,
        };
        notes.extend(gather_notes(&open));
        notes.extend(crate::util::naming::repeated(sources.iter().map(|source| source.path.as_path())));
        Ok(Self {
            schema: union(if open.is_empty() { &sources } else { &open }),
            sources,
            crs,
            unread,
            notes,
            unopened,
            options: options.clone(),
            entries,
            job_download_bytes: None,
            described: OnceLock::new(),
        })
    }

    /// The files that the columns and the CRS are told by. For a list of remote tiles that may take a request.
    fn described(&self) -> &Self {
        if self.job_download_bytes.is_some() || !self.has_unopened_tiles() {
            return self;
        }
        // If no tile can be opened, the next job says why.
        match self.described.get() {
            Some(files) => files,
            None => self.with_some_open().map_or(self, |files| self.described.get_or_init(|| files.into())),
        }
    }

    /// Every column that any input has. A job can use those that all have.
    ///
    /// Of a list's remote tiles, only those that jobs have opened count, or else the first.
    pub fn columns(&self) -> &[Column] {
        &self.described().schema
    }

    /// The inputs' coordinate reference system.
    pub fn crs(&self) -> Option<&Crs> {
        self.described().crs.as_ref()
    }

    /// The least and greatest value of a column, if every header states them. Headers can be wrong.
    pub fn range(&self, column: &str) -> Option<[f64; 2]> {
        self.stated_range(crate::source::points::find_column(&self.schema, column).ok()?)
    }

    /// Each input, in order.
    pub fn inputs(&self) -> Vec<FileInfo> {
        let describe = |Source { path, header, .. }: &Source| FileInfo {
            path: path.clone(),
            format: header.format.clone(),
            points: header.size.exactly(),
            crs: header.crs.clone().filter(|crs| !crs.is_partial()),
        };
        self.in_use().map(describe).collect()
    }

    /// For each of the [`inputs`](Self::inputs), a name that another process can open. That of a URL may hold secrets.
    #[doc(hidden)]
    pub fn addresses(&self) -> Vec<PathBuf> {
        self.in_use().map(|source| source.url.as_ref().map_or(&source.path, |url| &url.whole).clone()).collect()
    }

    /// What a user should know of the inputs, in sentences. A job's report repeats these.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// What [`ReadOptions::skip_bad`] has left out: every bad file so far, and the bad lines of the latest read. Also
    /// that read's rows of totals.
    pub fn skipped(&self) -> Skipped {
        let unopened = self.unopened.iter().map(|(path, error)| (path, error));
        let set_aside = self.sources.iter().filter(|source| source.is_set_aside());
        let bad_files = unopened.chain(set_aside.filter_map(|source| Some((&source.path, source.failure.get()?))));
        let lines = |account: fn(&LeftOut) -> (u64, Vec<BadLine>)| {
            let of_file = |source: &Source| {
                let (count, first) = account(source.reader.left_out()?);
                (count > 0).then(|| BadLines { path: source.path.display().to_string(), count, first })
            };
            self.in_use().filter_map(of_file).collect()
        };
        Skipped {
            bad_files: bad_files
                .map(|(path, error)| BadFile { path: path.display().to_string(), reason: reason(error) })
                .collect(),
            bad_lines: lines(LeftOut::bad_lines),
            total_rows: lines(LeftOut::total_rows),
            ..Skipped::default()
        }
    }

    /// Every file that an output must not replace. Standard input is `-`.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        let streams = self.sources.iter().filter_map(|source| source.stream.as_ref());
        self.input_versions().map(|(path, _)| path).chain(streams.chain(&self.unread).map(PathBuf::as_path))
    }

    /// The inputs, in order, and then those that could not be opened. A URL that is open has its length and version.
    pub(crate) fn input_versions(&self) -> impl Iterator<Item = (&Path, Option<(u64, &str)>)> {
        let open = self.sources.iter().map(|source| {
            let seen = source.url.as_ref().and_then(|url| url.seen.as_ref());
            (source.path.as_path(), seen.map(|(length, version)| (*length, version.as_str())))
        });
        open.chain(self.unopened.iter().map(|(path, _)| (path.as_path(), None)))
    }

    /// Whether any input is read over a network.
    pub(super) fn is_remote(&self) -> bool {
        self.sources.iter().any(|source| source.is_remote())
    }

    pub(crate) fn options(&self) -> &ReadOptions {
        &self.options
    }

    /// Whether another process could open the same points: none came through a pipe.
    pub(crate) fn can_be_read_again(&self) -> bool {
        self.sources.iter().all(|source| source.stream.is_none())
    }

    /// Whether a file that is in use has failed, which spoils the read that is under way.
    pub(crate) fn has_failed(&self) -> bool {
        self.in_use().any(|source| source.failure.get().is_some())
    }

    /// Leaves out the files that an earlier run found to be bad.
    pub(crate) fn set_aside_again(&self, bad_files: &[BadFile]) {
        for bad in bad_files {
            for source in self.sources.iter().filter(|source| source.path.display().to_string() == bad.path) {
                source.failure.get_or_init(|| Error::input(&bad.reason));
                source.set_aside();
            }
        }
    }

    /// Makes [`skipped`](Self::skipped) tell only of lines that are read from now on, even before a read has ended.
    pub(crate) fn forget_bad_lines(&self) {
        self.sources.iter().filter_map(|source| source.reader.left_out()).for_each(|lines| lines.forget());
    }

    pub(super) fn in_use(&self) -> impl Iterator<Item = &Source> {
        self.sources.iter().map(|source| &**source).filter(|source| !source.is_set_aside())
    }

    /// The inputs that may hold points. An empty one need not have the columns of the rest.
    pub(super) fn holding_points(&self) -> impl Iterator<Item = &Source> {
        self.in_use().filter(|source| source.header.size != Size::Exactly(0))
    }

    /// All of each input that may hold points, unless all must be read.
    pub(super) fn prunable(&self) -> Vec<Share<'_>> {
        self.holding_points().filter(|_| !self.options.read_all).map(Share::whole).collect()
    }

    /// The decoding stage for some of the sources, each with a reader of all or some of it.
    #[cfg(feature = "laz")]
    pub(super) fn device_decoder_of<'a>(
        &self,
        chosen: impl Iterator<Item = (&'a Source, &'a dyn Reader)>,
        columns: &[usize],
    ) -> Option<crate::source::points::DeviceDecoder> {
        let columns: Vec<_> = columns.iter().map(|&column| self.schema[column].clone()).collect();
        super::las::DecodableFields::device_decoder(
            chosen.filter_map(|(source, reader)| source.decodable(reader, &columns)).collect(),
        )
    }

    /// Starts a read of some of the sources, each with a reader of all or some of it.
    pub(super) fn split_into_parts<'a>(
        &'a self,
        chosen: Vec<(&'a Source, &'a dyn Reader)>,
        request: &Request,
    ) -> Result<Parts<'a>> {
        let columns: Vec<_> = request.columns.iter().map(|&column| self.schema[column].clone()).collect();
        self.holding_points().try_for_each(|source| source.places(&columns).map(drop))?;
        let part_points = request.part_points;
        Ok(self.parts_of_each(chosen, move |source, reader, failures| {
            source.parts(reader, &columns, part_points, failures)
        }))
    }

    /// The parts that `parts_of` gives for each source in turn, and then the error of any that failed and was passed.
    ///
    /// `parts_of` is given each source's reader together with its place in the list.
    pub(super) fn parts_of_each<'a>(
        &'a self,
        chosen: Vec<(&'a Source, &'a dyn Reader)>,
        mut parts_of: impl FnMut(&'a Source, (usize, &'a dyn Reader), &Arc<Failures>) -> Parts<'a> + Send + 'a,
    ) -> Parts<'a> {
        let failures = Arc::new(Failures::new(self.options.skip_bad));
        let at_end = failures.clone();
        let sources = Vec::from_iter(chosen.iter().map(|&(source, _)| source));
        // A job that reaches listed tiles must hear of all of them, and before it has read any point.
        let stand_ins = Vec::from_iter(chosen.iter().copied().filter(|(source, _)| source.stand_in.is_some()));
        let check = iter::once_with(move || {
            stand_ins.iter().for_each(|(_, reader)| drop(reader.parts(Vec::new(), 1)));
            self.expect_reached_tiles_open().err().map(Err)
        });
        let numbered = chosen.into_iter().enumerate();
        let parts = numbered.flat_map(move |(input, (source, reader))| parts_of(source, (input, reader), &failures));
        Box::new(
            check.flatten().chain(parts).chain(iter::once_with(move || at_end.finish(&sources)).flatten().map(Err)),
        )
    }
}

impl Cloud for Files {
    fn schema(&self) -> Vec<Column> {
        self.columns().into()
    }

    fn stats(&self) -> SourceStats {
        let headers = || self.in_use().map(|source| &source.header);
        let points = |header: &Header| header.size.about().unwrap_or(0);
        let total = headers().map(points).fold(0, u64::saturating_add);
        let exact = headers().all(|header| header.size.exactly().is_some());
        SourceStats {
            size: if exact { Size::Exactly(total) } else { Size::About(total) },
            crs: self.crs.clone(),
            once: false,
            nanoseconds: headers().map(|header| header.nanoseconds * points(header) as f64).sum::<f64>()
                / total.max(1) as f64,
            scratch: headers().map(|header| header.scratch).max().unwrap_or(0),
            device_decoder: None,
            footprints: [].into(),
            on_gpu: [].into(),
            is_arrays: false,
            download_bytes: match self.is_remote() {
                true => self.job_download_bytes.unwrap_or(storage::download_room(None)),
                false => 0,
            },
        }
    }

    fn stated_range(&self, column: usize) -> Option<[f64; 2]> {
        let ranges =
            self.holding_points().map(|source| source.header.fields[source.place(&self.schema[column])?].range);
        ranges.reduce(|a, b| a.zip(b).map(|(a, b)| [a[0].min(b[0]), a[1].max(b[1])]))?
    }

    fn notes(&self) -> Vec<String> {
        self.notes.clone()
    }

    fn parts(&self, request: &Request) -> Result<Parts<'_>> {
        self.split_into_parts(self.holding_points().map(|source| (source, &*source.reader)).collect(), request)
    }

    #[cfg(feature = "laz")]
    fn device_decoder(&self, columns: &[usize]) -> Option<crate::source::points::DeviceDecoder> {
        self.device_decoder_of(self.holding_points().map(|source| (source, &*source.reader)), columns)
    }

    fn prune(&self, area: &Area) -> Option<Box<dyn Cloud + '_>> {
        Some(Box::new(PrunedFiles::new(self, self.prunable(), area)?))
    }

    fn footprints(&self, columns: &[Option<usize>]) -> Vec<Footprint> {
        self.prunable().iter().map(|share| share.footprint(&self.schema, columns)).collect()
    }

    fn skips_bad_files(&self) -> bool {
        self.options.skip_bad
    }

    /// With no sound input left, there is no answer to give.
    fn set_aside_failures(&self) -> bool {
        let (failed, sound): (Vec<_>, Vec<_>) = self.in_use().partition(|source| source.failure.get().is_some());
        if !sound.is_empty() {
            failed.iter().for_each(|source| source.set_aside());
        }
        !failed.is_empty() && !sound.is_empty()
    }

    fn skipped(&self) -> Skipped {
        Files::skipped(self)
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}
