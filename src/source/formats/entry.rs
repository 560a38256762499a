//! Opens what was named. Each input becomes an entry, and a `.vpc` file or a STAC collection becomes one for each tile.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::expand::Named;
use super::listed::ListedTile;
use super::source::Source;
use super::stac::{self, List};
use super::{HEAD, Input, ReadOptions, foreign, synthetic};
use crate::storage::{self, Opener};
use crate::util::error::{Error, Result};

#[derive(Clone)]
pub(super) enum Entry {
    Open(Arc<Source>),
    /// An input that is itself to blame for not opening.
    Bad(PathBuf, Error),
    Listed(Arc<ListedTile>),
}

/// All that was named, in order.
#[derive(Default)]
pub(super) struct Entries {
    pub all: Vec<Entry>,
    /// The files that named some of the inputs.
    pub lists: Vec<PathBuf>,
    pub notes: Vec<String>,
    pub opener: Opener,
}

enum Found {
    Entry(Entry),
    List(PathBuf, List),
}

impl Entries {
    pub(super) fn add(&mut self, inputs: &[Named], options: &ReadOptions) -> Result<()> {
        let has_urls = inputs.iter().any(|input| matches!(input, Named::File { path, .. } if storage::is_url(path)));
        for found in open_each(inputs, has_urls, options, |input| find(input, options, &self.opener))? {
            match found {
                Found::Entry(entry) => self.all.push(entry),
                Found::List(path, list) => self.add_list(path, list, options)?,
            }
        }
        self.tell_namesakes_apart();
        Ok(())
    }

    /// The header of a local tile is quick to read, and may be newer than the list. A remote tile waits for a job.
    fn add_list(&mut self, path: PathBuf, list: List, options: &ReadOptions) -> Result<()> {
        let has_urls = list.tiles.iter().any(|tile| storage::is_url(&tile.name));
        let mut provenance: Arc<str> = format!("it is listed in {}", path.display()).into();
        if list.has_query {
            provenance = format!("{provenance}, whose query is not sent on to its files").into();
        }
        let entries = open_each(&list.tiles, has_urls && options.read_all, options, |tile| {
            match storage::is_url(&tile.name) && !options.read_all {
                true => Ok(Entry::Listed(Arc::new(ListedTile::new(tile.clone(), provenance.clone())))),
                false => open_tile(&tile.name, options, &self.opener),
            }
        });
        self.all.extend(entries.map_err(|error| error.because(&provenance))?);
        self.notes.extend(list.note.map(|note| format!("{} {note}", path.display())));
        self.lists.push(path);
        Ok(())
    }

    /// URLs that differ only in their queries are shown alike, so the later ones are numbered, as in `download#2`.
    fn tell_namesakes_apart(&mut self) {
        let mut namesakes = HashMap::<PathBuf, HashMap<PathBuf, usize>>::new();
        for entry in &mut self.all {
            let named = match entry {
                Entry::Open(source) => {
                    Arc::get_mut(source).and_then(|own| Some((&mut own.path, &own.url.as_ref()?.whole)))
                }
                Entry::Listed(tile) => Arc::get_mut(tile).map(|own| (&mut own.path, &own.stated.name)),
                Entry::Bad(..) => None,
            };
            let Some((path, url)) = named else { continue };
            let numbers = namesakes.entry(path.clone()).or_default();
            let next = numbers.len() + 1;
            let number = *numbers.entry(url.clone()).or_insert(next);
            if number > 1 {
                path.as_mut_os_string().push(format!("#{number}"));
            }
        }
    }
}

fn find(named: &Named, options: &ReadOptions, opener: &Opener) -> Result<Found> {
    let open = |source| Ok(Found::Entry(Entry::Open(Arc::new(source))));
    let (path, group) = match named {
        Named::Synthetic(points) => return open(Source::made_up(*points, synthetic::open(*points), options)?),
        Named::Memory(input) => return open(Source::open(input.clone(), Some(input.path.clone()), options, opener)?),
        Named::File { path, group } => (path, *group),
    };
    let opened = match input_at(path, opener).and_then(|input| Ok((stac::read(&input, opener)?, input))) {
        Ok((Some(list), input)) => return Ok(Found::List(input.path, list)),
        Ok((None, input)) => source_of(input, path, options, opener),
        Err(error) => Err(error.reading(path)),
    };
    as_entry(path, opened.map(|source| source.in_group(group)), options).map(Found::Entry)
}

/// Opens a file that a list names. It cannot be another list.
pub(super) fn open_tile(name: &Path, options: &ReadOptions, opener: &Opener) -> Result<Entry> {
    let input = input_at(name, opener).map_err(|error| error.reading(name));
    as_entry(name, input.and_then(|input| source_of(input, name, options, opener)), options)
}

/// A URL is fetched whole unless its format is read by ranges.
fn input_at(name: &Path, opener: &Opener) -> Result<Input> {
    let input = Input::new(name, opener)?;
    if input.url.is_some() && foreign::is_web_page(&input.head(HEAD)?) {
        let remedy =
            "it may need a login, or be down for now; for a folder, name each URL, or give a .vpc file or @list.txt";
        return Err(Error::input("its server sent a web page in its place").help(remedy).of_machine());
    }
    if input.is_remote() && !super::is_read_by_ranges(&input)? { input.fetched_whole(opener) } else { Ok(input) }
}

fn source_of(input: Input, name: &Path, options: &ReadOptions, opener: &Opener) -> Result<Source> {
    let is_stream = !storage::is_url(name) && (name.as_os_str() == "-" || !name.is_file());
    Source::open(input, is_stream.then(|| name.into()), options, opener)
}

fn as_entry(name: &Path, opened: Result<Source>, options: &ReadOptions) -> Result<Entry> {
    match opened {
        Err(error) if options.skip_bad && error.blames_input() => Ok(Entry::Bad(storage::shown(name), error)),
        opened => Ok(Entry::Open(Arc::new(opened?))),
    }
}

/// Opens items in parallel. The error is that of the earliest one that failed.
///
/// With `has_urls` the threads mostly wait, so there are many, and none begins another item after a failure.
pub(super) fn open_each<T: Sync, R: Send + Sync>(
    items: &[T],
    has_urls: bool,
    options: &ReadOptions,
    open: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    if !has_urls {
        let outcomes: Vec<_> = items.par_iter().map(&open).collect();
        return outcomes.into_iter().collect();
    }
    let outcomes = Vec::from_iter(items.iter().map(|_| OnceLock::new()));
    let next = AtomicUsize::new(0);
    let has_failed = AtomicBool::new(false);
    let work = || {
        storage::heeding(&options.cancel, || {
            while !has_failed.load(Relaxed)
                && let at = next.fetch_add(1, Relaxed)
                && let Some(item) = items.get(at)
            {
                has_failed.fetch_or(outcomes[at].get_or_init(|| open(item)).is_err(), Relaxed);
            }
        });
    };
    std::thread::scope(|scope| {
        for _ in 1..items.len().min(storage::at_once()) {
            // If the system has no more threads, those that it has given do the work.
            let _ = std::thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    outcomes.into_iter().filter_map(OnceLock::into_inner).collect()
}
