//! The remote tiles of a list. A survey has thousands, so a tile's header is asked for only when a job reaches it.
//!
//! A job's columns and scales come from the headers, and how far past its bounds it reads depends on those columns.
//! So the tiles that touch its bounds are opened first. If it then turns out to reach others, it says so before it reads
//! a point, and is begun again with those open too.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::entry::{Entry, open_each, open_tile};
use super::reader::PrunedFile;
use super::source::Source;
use super::stac::Tile;
use super::{Field, Files, Header, Reader};
use crate::source::points::{Area, Cloud, Dtype, Parts, Points, Size};
use crate::storage;
use crate::util::cancel::Cancel;
use crate::util::error::{Error, ErrorKind, Result};

const AXES: [&str; 3] = ["x", "y", "z"];

pub(super) struct ListedTile {
    /// What it is called in messages.
    pub path: PathBuf,
    pub stated: Tile,
    /// A clause that tells an error which list named it.
    provenance: Arc<str>,
    /// Once a job has opened it, later ones need not.
    opened: OnceLock<Entry>,
}

/// What one job asks of remote inputs.
#[derive(Clone, Debug)]
pub(crate) struct RemoteNeeds {
    /// About where its points are, with x and y as the columns 0 and 1.
    pub near: Area,
    /// Its limit on the host's memory, of which downloads get a share.
    pub host_limit: Option<u64>,
    pub cancel: Cancel,
}

impl RemoteNeeds {
    /// For a read of every point, with no limit.
    pub(crate) fn everywhere(cancel: &Cancel) -> Self {
        Self { near: Area::default(), host_limit: None, cancel: cancel.clone() }
    }

    /// Gives `work` the points, with every listed tile that it reads open. Any other cloud is given as it is.
    pub(crate) fn meet<T>(&self, points: &dyn Points, mut work: impl FnMut(&dyn Points) -> Result<T>) -> Result<T> {
        let Some(files) = Files::of(points).filter(|files| files.job_download_bytes.is_none() && files.is_remote())
        else {
            return work(points);
        };
        let mut wanted = Vec::from_iter(files.listed().map(|tile| tile.may_be_in(&self.near)));
        loop {
            let own = files.with_open(&mut wanted, self)?;
            let outcome = storage::heeding(&self.cancel, || work(&own));
            let reached = Vec::from_iter(own.sources.iter().filter_map(|source| source.stand_in.as_ref()?.reached()));
            if reached.is_empty() {
                return outcome;
            }
            reached.into_iter().for_each(|number| wanted[number] = true);
        }
    }
}

impl ListedTile {
    pub(super) fn new(stated: Tile, provenance: Arc<str>) -> Self {
        Self { path: storage::shown(&stated.name), stated, provenance, opened: OnceLock::new() }
    }

    /// A tile whose count is not known must be opened, since it has a say in the report and in later points' indexes.
    fn may_be_in(&self, area: &Area) -> bool {
        self.stated.points.is_none() || !area.misses(|axis| self.stated.ranges[axis])
    }

    fn open(&self, files: &Files, options: &super::ReadOptions) -> Result<()> {
        let opened = open_tile(&self.stated.name, options, &files.entries.opener);
        let mut entry = opened.map_err(|error| match error.kind() {
            ErrorKind::Input => error.because(&self.provenance),
            _ => error,
        })?;
        if let Entry::Open(source) = &mut entry {
            Arc::get_mut(source).expect("it has just been made").path = self.path.clone();
        }
        self.opened.get_or_init(|| entry);
        Ok(())
    }

    /// Whether it has been opened, and its header puts it wholly outside the list's box, as a box in degrees would be.
    fn is_misplaced(&self) -> bool {
        let Some(Entry::Open(source)) = self.opened.get() else { return false };
        let lies_apart = |axis: usize| {
            let [low, high] = source.header.fields.iter().find(|field| field.name == AXES[axis])?.range?;
            // A list may round its boxes, and the tile may be a single point.
            let [stated_low, stated_high] = self.stated.ranges[axis]?;
            Some(high < stated_low.floor() || low > stated_high.ceil())
        };
        source.header.size != Size::Exactly(0) && (0..2).any(|axis| lies_apart(axis) == Some(true))
    }

    /// A source that has this tile's count and box, and the columns of `model`. `number` counts the listed tiles.
    pub(super) fn stand_in(&self, number: usize, model: Option<&Arc<Source>>) -> Source {
        let plain_fields = || AXES.map(|axis| Field::new(axis, Dtype::F64)).into();
        let mut fields: Vec<Field> = model.map_or_else(plain_fields, |model| model.header.fields.clone());
        for field in &mut fields {
            field.range = AXES.iter().position(|axis| *axis == field.name).and_then(|axis| self.stated.ranges[axis]);
        }
        let header = Header::new("listed", fields, self.stated.points.map_or(Size::Unknown, Size::Exactly));
        let header = match model {
            Some(model) => Header { nanoseconds: model.header.nanoseconds, ..header },
            None => header,
        };
        let stand_in = StandIn { number, model: model.cloned(), is_reached: Arc::default() };
        Source::standing_in(self.path.clone(), self.stated.name.clone(), header, stand_in)
    }
}

/// The reader of a listed tile that has not been opened.
#[derive(Clone)]
pub(super) struct StandIn {
    number: usize,
    /// An open input, whose header stands for this tile's where a writer merges the headers of all.
    pub model: Option<Arc<Source>>,
    is_reached: Arc<AtomicBool>,
}

impl StandIn {
    fn reached(&self) -> Option<usize> {
        self.is_reached.load(Relaxed).then_some(self.number)
    }
}

impl Reader for StandIn {
    fn parts(&self, _: Vec<usize>, _: usize) -> Result<Parts<'_>> {
        self.is_reached.store(true, Relaxed);
        Err(not_open())
    }

    /// This is called only for a file that the area does not miss.
    fn prune(&self, _: &Area) -> Option<PrunedFile<'_>> {
        self.is_reached.store(true, Relaxed);
        None
    }
}

fn not_open() -> Error {
    Error::input("a listed tile has not been opened").help("read the list with --read-all").of_machine()
}

impl Files {
    pub(crate) fn of(points: &dyn Cloud) -> Option<&Self> {
        points.as_any()?.downcast_ref()
    }

    /// Whether a job has still to choose among listed tiles, or has left some unopened.
    pub(crate) fn has_unopened_tiles(&self) -> bool {
        self.sources.iter().any(|source| source.stand_in.is_some())
    }

    /// Fails if a scan has reached a tile that is not open. [`RemoteNeeds::meet`] then opens it.
    pub(crate) fn expect_reached_tiles_open(&self) -> Result<()> {
        let is_reached = |source: &Arc<Source>| source.stand_in.as_ref().is_some_and(|own| own.reached().is_some());
        if self.sources.iter().any(is_reached) { Err(not_open()) } else { Ok(()) }
    }

    /// The same files, with every listed tile open.
    #[cfg(feature = "cli")]
    pub(crate) fn with_all_open(self) -> Result<Self> {
        if !self.has_unopened_tiles() {
            return Ok(self);
        }
        self.with_open(&mut vec![true; self.listed().count()], &RemoteNeeds::everywhere(&Cancel::new()))
    }

    /// The same files with some listed tiles open, to tell the columns and the CRS by: any that jobs have opened, or one.
    pub(super) fn with_some_open(&self) -> Result<Self> {
        let mut wanted = Vec::from_iter(self.listed().map(|tile| tile.opened.get().is_some()));
        self.with_open(&mut wanted, &RemoteNeeds::everywhere(&storage::heeded().unwrap_or_default()))
    }

    /// A digest of what the lists say of their remote tiles. `None` if there are none.
    pub(crate) fn digest_of_listed(&self) -> Option<String> {
        self.listed().next()?;
        let lines = self
            .listed()
            .map(|ListedTile { path, stated, .. }| format!("{path:?} {:?} {:?}\n", stated.points, stated.ranges));
        Some(crate::util::text::digest_of_runs(lines))
    }

    fn listed(&self) -> impl Iterator<Item = &ListedTile> {
        self.entries.all.iter().filter_map(|entry| if let Entry::Listed(tile) = entry { Some(&**tile) } else { None })
    }

    /// The files of one job. `wanted` has a flag for each listed tile, and gains one if no input would have points. It gains
    /// all if a box is found to be wrong.
    fn with_open(&self, wanted: &mut [bool], needs: &RemoteNeeds) -> Result<Self> {
        let options = self.options.clone().cancel(&needs.cancel);
        loop {
            let tiles = self.listed().zip(&*wanted).filter(|&(tile, &wanted)| wanted && tile.opened.get().is_none());
            open_each(&Vec::from_iter(tiles), true, &options, |(tile, _)| tile.open(self, &options))?;
            let misplaced = self.listed().find(|tile| tile.is_misplaced());
            if misplaced.is_some() && wanted.contains(&false) {
                wanted.fill(true);
                continue;
            }
            let mut flags = wanted.iter();
            let entries = Vec::from_iter(self.entries.all.iter().map(|entry| match entry {
                Entry::Listed(tile) if flags.next() == Some(&true) => tile.opened.get().expect("it has been opened"),
                entry => entry,
            }));
            let has_points =
                |entry: &&Entry| matches!(entry, Entry::Open(source) if source.header.size != Size::Exactly(0));
            match wanted.iter().position(|wanted| !wanted).filter(|_| !entries.iter().any(has_points)) {
                Some(next) => wanted[next] = true,
                None => {
                    let mut files = Self::assemble(self.entries.clone(), entries, &self.options)?;
                    files.job_download_bytes = Some(storage::download_room(needs.host_limit));
                    files.notes.extend(misplaced.map(|ListedTile { path, .. }| {
                        format!("{} is not where its list puts it, so every listed file was opened", path.display())
                    }));
                    return Ok(files);
                }
            }
        }
    }
}
