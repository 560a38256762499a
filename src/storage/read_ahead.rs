//! Keeps many downloads in flight ahead of their readers, within a fixed amount of memory.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Download, at_once};
use crate::util::cancel::Cancel;

/// However few the connections are, there is room for this many downloads, so that one of the usual size is in memory.
const FEWEST_PLACES: usize = 16;
/// The most items that are taken early. Many may share a download, or have none.
const MOST_ITEMS: usize = 4096;
/// A download that would take more than one part in this many of the room goes to a temporary file, and counts as that much.
const LARGEST_SHARE: u64 = 4;

/// The memory for downloads in a job that has this limit on the host's.
pub(crate) fn download_room(limit: Option<u64>) -> u64 {
    let wanted = at_once().max(FEWEST_PLACES) as u64 * Download::USUAL_BYTES;
    (limit.unwrap_or(u64::MAX) / 8).clamp(256 << 10, wanted)
}

/// The same items, with the downloads of those to come already started. They take no more than `room` bytes of memory.
///
/// `download_of` gives `None` for an item that should not be made early, such as one that holds a file open.
/// A read of any of the downloads stops waiting when `cancel` is raised.
pub(crate) fn read_ahead<T, I: Iterator<Item = T>, F: Fn(&T) -> Option<Download>>(
    items: I,
    download_of: F,
    room: u64,
    cancel: &Cancel,
) -> impl Iterator<Item = T> + use<T, I, F> {
    let most_downloads = at_once() as u64;
    let room =
        Arc::new(Room { bytes: room, taken: 0.into(), most_downloads, downloads: 0.into(), cancel: cancel.clone() });
    let mut items = items.fuse();
    // The items that were taken early, each with whether more may be taken after it.
    let mut early = VecDeque::<(T, bool)>::new();
    std::iter::from_fn(move || {
        while early.back().is_none_or(|&(_, goes_on)| goes_on && room.has_some() && early.len() < MOST_ITEMS)
            && let Some(item) = items.next()
        {
            let download = download_of(&item);
            download.iter().for_each(|download| download.start_in(|bytes| Room::place(&room, bytes)));
            early.push_back((item, download.is_some()));
        }
        early.pop_front().map(|(item, _)| item)
    })
}

struct Room {
    bytes: u64,
    taken: AtomicU64,
    /// Of those that are in flight, or waiting to be read.
    most_downloads: u64,
    downloads: AtomicU64,
    cancel: Cancel,
}

impl Room {
    fn largest(&self) -> u64 {
        self.bytes / LARGEST_SHARE
    }

    /// Whether any one download would fit.
    fn has_some(&self) -> bool {
        self.taken.load(Relaxed) + self.largest() <= self.bytes && self.downloads.load(Relaxed) < self.most_downloads
    }

    /// The readers may have filled the room with what they have in hand. The next download must go ahead all the same.
    fn place(room: &Arc<Self>, wanted: u64) -> Place {
        let bytes = wanted.min(room.largest());
        let before = room.taken.fetch_add(bytes, Relaxed);
        room.downloads.fetch_add(1, Relaxed);
        let is_in_memory = bytes == wanted && before + bytes <= room.bytes;
        Place { room: room.clone(), bytes, is_in_memory, cancel: room.cancel.clone() }
    }
}

/// One download's share of the room, which is given back when this is dropped.
pub(super) struct Place {
    room: Arc<Room>,
    bytes: u64,
    /// Otherwise the download goes to a temporary file.
    pub is_in_memory: bool,
    pub cancel: Cancel,
}

impl Drop for Place {
    fn drop(&mut self) {
        self.room.taken.fetch_sub(self.bytes, Relaxed);
        self.room.downloads.fetch_sub(1, Relaxed);
    }
}
