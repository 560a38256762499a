//! Many inputs as one cloud.

use std::collections::HashMap;
use std::iter;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::expand::{Expansion, Named};
use super::part::{Conversion, FilePart};
use super::{Field, Header, Input, ReadOptions, Reader, names, synthetic};
use crate::crs::Crs;
use crate::error::{Error, Result};
use crate::human;
use crate::points::{Cloud, Column, Dtype, Facts, Part, Parts, Request, Scale, Size};

/// Files of points, read as one cloud in the order given.
///
/// An input is a file, a folder, a glob, `@list.txt`, `-` for standard input, or `synthetic:N`. Opening reads only the
/// headers, and holds no file open.
///
/// ```
/// # use gridfold::{Files, Job, Session};
/// let points = Files::open(["synthetic:10k"])?;
/// let grid = Session::cpu().run(&Job::cell(100.0), &points)?;
/// assert_eq!(grid.report().points.used, 10_000);
/// # Ok::<(), gridfold::Error>(())
/// ```
pub struct Files {
    sources: Vec<Source>,
    schema: Vec<Column>,
    crs: Option<Crs>,
    lists: Vec<PathBuf>,
    notes: Vec<String>,
}

struct Source {
    path: PathBuf,
    header: Header,
    reader: Box<dyn Reader>,
}

/// What one input's header says.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FileInfo {
    /// Where it is.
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
        let mut expansion = Expansion::default();
        inputs.into_iter().try_for_each(|input| expansion.add(input.as_ref()))?;
        let Expansion { inputs, lists, mut notes } = expansion;
        if inputs.is_empty() {
            return Err(Error::usage("there are no inputs"));
        }
        // Collected first, so that the error is that of the earliest input.
        let opened: Vec<_> = inputs.into_par_iter().map(|input| Source::open(input, options)).collect();
        let sources = opened.into_iter().collect::<Result<Vec<_>>>()?;
        let crs = match &options.crs {
            Some(crs) => Some(crs.clone()),
            None => common_crs(&sources, &mut notes)?,
        };
        notes.extend(gather_notes(&sources));
        Ok(Self { schema: union(&sources), sources, crs, lists, notes })
    }

    /// Every column that any input has. A job can use those that all have.
    pub fn columns(&self) -> &[Column] {
        &self.schema
    }

    /// The inputs' coordinate reference system.
    pub fn crs(&self) -> Option<&Crs> {
        self.crs.as_ref()
    }

    /// The least and greatest value of a column, if every header states them. Headers can be wrong.
    pub fn range(&self, column: &str) -> Option<[f64; 2]> {
        self.stated_range(crate::points::find_column(&self.schema, column).ok()?)
    }

    /// Each input, in order.
    pub fn inputs(&self) -> Vec<FileInfo> {
        let describe = |Source { path, header, .. }: &Source| FileInfo {
            path: path.clone(),
            format: header.format.clone(),
            points: header.size.exactly(),
            crs: header.crs.clone(),
        };
        self.sources.iter().map(describe).collect()
    }

    /// What a user should know of the inputs, in sentences. A job's report repeats these.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Every file that is read, lists of inputs included.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.sources.iter().map(|source| &source.path).chain(&self.lists).map(PathBuf::as_path)
    }

    /// The inputs that may hold points. An empty one need not have the columns of the rest.
    fn holding_points(&self) -> impl Iterator<Item = &Source> + Clone + Send {
        self.sources.iter().filter(|source| source.header.size != Size::Exactly(0))
    }
}

impl Source {
    fn open(input: Named, options: &ReadOptions) -> Result<Self> {
        let (path, opened) = match input {
            Named::Synthetic(points) => (format!("synthetic:{points}").into(), Ok(synthetic::open(points))),
            Named::File(path) => {
                let input = Input::new(&path).map_err(|error| error.reading(&path))?;
                (input.path.clone(), super::open(input, options))
            }
        };
        let (mut header, reader) = opened.map_err(|error| error.reading(&path))?;
        header.notes.extend(names::settle(&mut header.fields, &options.columns).map_err(|error| error.reading(&path))?);
        Ok(Self { path, header, reader })
    }

    fn place(&self, column: &Column) -> Option<usize> {
        let names = || self.header.fields.iter().map(|field| &field.name);
        let plainly = || names().position(|name| human::plain(name) == human::plain(column.name()));
        names().position(|name| name == column.name()).or_else(plainly)
    }

    fn places(&self, columns: &[Column]) -> Result<Vec<usize>> {
        let lacks = |column: &Column| {
            let error = Error::input(format!("it has no column `{}`", column.name())).reading(&self.path);
            error
                .because(format!("it is {}", self.header.format))
                .help("leave this input out, or use columns that all inputs have")
        };
        columns.iter().map(|column| self.place(column).ok_or_else(|| lacks(column))).collect()
    }

    fn parts(&self, columns: &[Column], part_points: usize) -> Result<Parts<'_>> {
        let places = self.places(columns)?;
        let conversion = |(&place, column): (&usize, _)| Conversion::new(&self.header.fields[place], column);
        let (conversions, path): (Arc<[_]>, _) = (places.iter().zip(columns).map(conversion).collect(), &self.path);
        let parts = self.reader.parts(places, part_points).map_err(|error| error.reading(path))?;
        Ok(Box::new(parts.map(move |part| match part {
            Ok(part) => Ok(Box::new(FilePart { part, path, conversions: conversions.clone() }) as Box<dyn Part>),
            Err(error) => Err(error.reading(path)),
        })))
    }
}

impl Cloud for Files {
    fn schema(&self) -> Vec<Column> {
        self.schema.clone()
    }

    fn facts(&self) -> Facts {
        let headers = || self.sources.iter().map(|source| &source.header);
        let points = |header: &Header| header.size.about().unwrap_or(0);
        let total = headers().map(points).fold(0, u64::saturating_add);
        let exact = headers().all(|header| header.size.exactly().is_some());
        Facts {
            size: if exact { Size::Exactly(total) } else { Size::About(total) },
            crs: self.crs.clone(),
            once: false,
            nanoseconds: headers().map(|header| header.nanoseconds * points(header) as f64).sum::<f64>()
                / total.max(1) as f64,
            scratch: headers().map(|header| header.scratch).max().unwrap_or(0),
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
        let columns: Vec<_> = request.columns.iter().map(|&column| self.schema[column].clone()).collect();
        self.holding_points().try_for_each(|source| source.places(&columns).map(drop))?;
        let part_points = request.part_points;
        Ok(Box::new(self.holding_points().flat_map(move |source| {
            source.parts(&columns, part_points).unwrap_or_else(|error| Box::new(iter::once(Err(error))))
        })))
    }
}

/// A column that the inputs store in different types is `f64`.
fn union(sources: &[Source]) -> Vec<Column> {
    let (mut groups, mut places) = (Vec::<Vec<&Field>>::new(), HashMap::new());
    let any_points = sources.iter().any(|source| source.header.size != Size::Exactly(0));
    for header in
        sources.iter().map(|source| &source.header).filter(|header| !any_points || header.size != Size::Exactly(0))
    {
        let plain: Vec<_> = header.fields.iter().map(|field| human::plain(&field.name)).collect();
        for (at, field) in header.fields.iter().enumerate() {
            // Within one file, `R` and `r` are two columns.
            let key = (plain[at].clone(), plain[..at].contains(&plain[at]).then_some(&field.name));
            let place = *places.entry(key).or_insert(groups.len());
            groups.resize_with(groups.len().max(place + 1), Vec::new);
            groups[place].push(field);
        }
    }
    groups.iter().map(|fields| column(fields)).collect()
}

fn column(fields: &[&Field]) -> Column {
    let Field { name, dtype, .. } = fields[0];
    let mut column = if fields.iter().any(|field| field.dtype != *dtype) {
        Column::new(&**name, Dtype::F64)
    } else if fields.iter().any(|field| field.scale.is_some()) {
        let mut scales: Vec<_> = fields.iter().map(|field| field.scale.unwrap_or(Scale::ONE)).collect();
        scales.sort_by(|a, b| a.scale.total_cmp(&b.scale).then(a.offset.total_cmp(&b.offset)));
        scales.dedup();
        Column::scaled(&**name, *dtype, &scales)
    } else {
        Column::new(&**name, *dtype)
    };
    column.aliases = fields.iter().filter_map(|field| field.alias.as_deref().map(String::from)).collect();
    column.aliases.dedup();
    column
}

fn common_crs(sources: &[Source], notes: &mut Vec<String>) -> Result<Option<Crs>> {
    // Agreement is not transitive where one file says less than another, so each is held against every kind so far.
    let mut kinds: Vec<(&Path, &Crs)> = Vec::new();
    for (path, crs) in sources.iter().filter_map(|source| Some((source.path.as_path(), source.header.crs.as_ref()?))) {
        if let Some((other_path, other)) = kinds.iter().find(|(_, other)| !crs.agrees_with(other)) {
            return Err(Error::input("the inputs are in different coordinate reference systems")
                .because(format!("{} is in {other}", other_path.display()))
                .because(format!("{} is in {crs}", path.display()))
                .help("reproject one of them; or, if they really are in one system, name it with --crs"));
        }
        if kinds.iter().all(|(_, other)| *other != crs) {
            kinds.push((path, crs));
        }
    }
    let first = kinds.first().map(|&(_, crs)| crs.clone());
    if let (Some(crs), Some(silent)) = (&first, sources.iter().find(|source| source.header.crs.is_none())) {
        notes.push(format!("inputs that state no CRS, such as {}, were taken to be in {crs}", silent.path.display()));
    }
    Ok(first)
}

/// One sentence for each thing that is said, however many files say it.
fn gather_notes(sources: &[Source]) -> Vec<String> {
    let mut said: Vec<(&String, &Path, u64)> = Vec::new();
    for (path, note) in sources.iter().flat_map(|source| source.header.notes.iter().map(|note| (&source.path, note))) {
        match said.iter_mut().find(|(other, ..)| *other == note) {
            Some((.., others)) => *others += 1,
            None => said.push((note, path, 0)),
        }
    }
    let sentence = |(note, path, others): (_, &Path, _)| match others {
        0 => format!("{} {note}", path.display()),
        _ => format!("{}, like {} more, {note}", path.display(), human::count(others)),
    };
    said.into_iter().map(sentence).collect()
}
