//! One input among those of a cloud, and what becomes of it if it fails.

use std::iter;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::input::MachineFault;
use super::listed::StandIn;
use super::part::{Conversion, FilePart};
use super::{Header, Input, Opened, ReadOptions, Reader, check_columns, names};
use crate::source::points::{Column, Part, Parts};
use crate::storage::{Opener, Origin};
use crate::util::error::{Error, Result};
use crate::util::naming;

/// About how much longer a core takes for a point that comes over a network, in nanoseconds.
const RECEIVING: f64 = 20.0;

pub(super) struct Source {
    /// For a URL, the name that is shown for it.
    pub path: PathBuf,
    pub header: Header,
    pub reader: Box<dyn Reader>,
    /// For a pipe, standard input or memory, the name that it was given by.
    pub stream: Option<PathBuf>,
    /// As in [`Named::File`](super::expand::Named::File).
    pub group: Option<usize>,
    pub url: Option<Url>,
    /// For a listed tile that has not been opened.
    pub stand_in: Option<StandIn>,
    machine_fault: MachineFault,
    /// Why a read of it failed, where bad files are skipped.
    pub failure: OnceLock<Error>,
    set_aside: AtomicBool,
}

/// Where a source is on the network.
pub(super) struct Url {
    /// As it was given, with any secrets.
    pub whole: PathBuf,
    /// Its length and version, once it has been opened.
    pub seen: Option<(u64, String)>,
    /// False if it was fetched whole.
    is_remote: bool,
}

impl Source {
    /// `stream` is as in the field of that name.
    pub(super) fn open(input: Input, stream: Option<PathBuf>, options: &ReadOptions, opener: &Opener) -> Result<Self> {
        let machine_fault = input.machine_fault.clone();
        let opened = super::open(input.clone(), options, &opener.spools).and_then(|opened| {
            machine_fault.expect_none()?;
            Self::settled(input.path.clone(), opened, options)
        });
        let mut source = opened.map_err(|error| machine_fault.or(error).reading(&input.path))?;
        if let Some((whole, origin)) = input.url.clone().zip(input.origin()) {
            source.url =
                Some(Url { whole, seen: Some((input.length, origin.version.clone())), is_remote: input.is_remote() });
            if origin.ignores_ranges && super::is_read_by_ranges(&input)? {
                source.header.notes.push(Origin::FETCHED_WHOLE.into());
            }
        }
        if source.is_remote() {
            source.header.nanoseconds += RECEIVING;
        }
        Ok(Self { stream, machine_fault, ..source })
    }

    pub(super) fn made_up(points: u64, opened: Opened, options: &ReadOptions) -> Result<Self> {
        let path = PathBuf::from(format!("synthetic:{points}"));
        Self::settled(path.clone(), opened, options).map_err(|error| error.reading(&path))
    }

    pub(super) fn standing_in(path: PathBuf, url: PathBuf, header: Header, stand_in: StandIn) -> Self {
        let source = Self::new(path, (header, Box::new(stand_in.clone())));
        Self { url: Some(Url { whole: url, seen: None, is_remote: true }), stand_in: Some(stand_in), ..source }
    }

    /// Gives the columns the names that they are to have.
    fn settled(path: PathBuf, (mut header, reader): Opened, options: &ReadOptions) -> Result<Self> {
        check_columns(header.fields.len())?;
        header.notes.extend(names::settle(&mut header.fields, &options.columns)?);
        Ok(Self::new(path, (header, reader)))
    }

    fn new(path: PathBuf, (header, reader): Opened) -> Self {
        Self {
            path,
            header,
            reader,
            stream: None,
            group: None,
            url: None,
            stand_in: None,
            machine_fault: MachineFault::default(),
            failure: OnceLock::new(),
            set_aside: false.into(),
        }
    }

    pub(super) fn in_group(self, group: Option<usize>) -> Self {
        Self { group, ..self }
    }

    /// Whether a look at its points would take a request.
    pub(super) fn is_remote(&self) -> bool {
        self.url.as_ref().is_some_and(|url| url.is_remote)
    }

    pub(super) fn is_set_aside(&self) -> bool {
        self.set_aside.load(Ordering::Relaxed)
    }

    pub(super) fn set_aside(&self) {
        self.set_aside.store(true, Ordering::Relaxed);
    }

    pub(super) fn place(&self, column: &Column) -> Option<usize> {
        if column.is_text {
            return self.header.text_place(column.name()).map(|at| self.header.fields.len() + at);
        }
        let names = || self.header.fields.iter().map(|field| &field.name);
        let plainly = || names().position(|name| naming::plain(name) == naming::plain(column.name()));
        names().position(|name| name == column.name()).or_else(plainly)
    }

    pub(super) fn places(&self, columns: &[Column]) -> Result<Vec<usize>> {
        let lacks = |column: &Column| {
            let error = Error::input(format!("it has no column `{}`", column.name())).reading(&self.path);
            error
                .because(format!("it is {}", self.header.format))
                .help("leave this input out, or use columns that all inputs have")
        };
        columns.iter().map(|column| self.place(column).ok_or_else(|| lacks(column))).collect()
    }

    /// These columns, if a GPU can decode them. It cannot give one in another type than the file's.
    #[cfg(feature = "laz")]
    pub(super) fn decodable(&self, reader: &dyn Reader, columns: &[Column]) -> Option<super::las::DecodableFields> {
        let places = self.places(columns).ok()?;
        let widened = |(&place, column): (&usize, _)| Conversion::new(&self.header.fields[place], column).widened;
        if places.iter().zip(columns).any(widened) { None } else { reader.decodable(&places) }
    }

    /// Reads `columns` with `reader`, which gives all of this source or some of it. `input` is as in [`Part::input`].
    pub(super) fn parts<'a>(
        &'a self,
        (input, reader): (usize, &'a dyn Reader),
        columns: &[Column],
        part_points: usize,
        failures: &Arc<Failures>,
    ) -> Parts<'a> {
        let started = self.places(columns).and_then(|places| {
            self.machine_fault.expect_none()?;
            let conversion = |(&place, column): (&usize, _)| {
                self.header.fields.get(place).map_or(Conversion::OF_TEXT, |field| Conversion::new(field, column))
            };
            let conversions: Arc<[_]> = places.iter().zip(columns).map(conversion).collect();
            Ok((reader.parts(places, part_points)?, conversions))
        });
        let (parts, conversions) = started.unwrap_or_else(|error| (Box::new(iter::once(Err(error))), Arc::default()));
        let failures = failures.clone();
        Box::new(parts.take_while(|_| self.failure.get().is_none()).filter_map(move |part| match part {
            Ok(part) => {
                let conversions = conversions.clone();
                let failures = failures.clone();
                Some(Ok(Box::new(FilePart { part, source: self, input, conversions, failures }) as Box<dyn Part>))
            }
            Err(error) => failures.meet(self, error).err().map(Err),
        }))
    }
}

/// The failures of one read.
///
/// A file that fails has already spoilt the result, so the read must fail too. But where bad files are skipped, it
/// first goes on to its end, so that one more read is enough however many of them there are.
pub(super) struct Failures {
    skip_bad: bool,
    /// Once every part has been handed out, only the part itself can still fail the read.
    all_claimed: Mutex<bool>,
}

impl Failures {
    pub(super) fn new(skip_bad: bool) -> Self {
        Self { skip_bad, all_claimed: Mutex::new(false) }
    }

    /// `Ok` if the read can go on for now.
    pub(super) fn meet(&self, source: &Source, error: Error) -> Result<()> {
        let error = source.machine_fault.or(error).reading(&source.path);
        if !self.skip_bad || !error.blames_input() {
            return Err(error);
        }
        let all_claimed = self.all_claimed.lock().unwrap_or_else(PoisonError::into_inner);
        source.failure.get_or_init(|| error.clone());
        if *all_claimed { Err(error) } else { Ok(()) }
    }

    /// Ends the list of parts, with the first failure among the sources that were read.
    pub(super) fn finish(&self, sources: &[&Source]) -> Option<Error> {
        *self.all_claimed.lock().unwrap_or_else(PoisonError::into_inner) = true;
        sources.iter().find_map(|source| source.failure.get().cloned())
    }
}
