//! Writes the files of one pass. Each is written on a thread of its own, and only a few are open at once.
//!
//! The pass gives its batches in order, and so one file after another. A file's thread may still be compressing or
//! writing when the pass has gone on to later files, so small files keep every core busy.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};

use super::reader::{PointReader, Routes};
use crate::engine::pick::{Picked, Shape};
use crate::plan::WritingPlan;
use crate::util::atomic_file::{AtomicFile, Draft, OutputFile};
use crate::util::cancel::Cancel;
use crate::util::error::{Error, ErrorKind, Result};
use crate::util::host::{self, Permit, Permits};

/// Some files, and the points that go to them.
#[derive(Clone, Copy)]
pub(super) struct FileSet<'a> {
    pub targets: &'a [AtomicFile],
    pub routes: &'a Routes,
    pub reader: PointReader<'a>,
    pub cancel: &'a Cancel,
    /// How many may be open at once.
    pub most_open: usize,
}

/// The encoded batches of one file, in order. The last item is an error if the pass has failed.
pub(super) struct Batches<T>(Receiver<Message<T>>);

/// `None` ends a file.
type Message<T> = Option<(T, Permit)>;

impl<T> Iterator for Batches<T> {
    type Item = io::Result<T>;

    fn next(&mut self) -> Option<io::Result<T>> {
        match self.0.recv() {
            Ok(message) => message.map(|(batch, _)| Ok(batch)),
            Err(_) => Some(Err(io::Error::other(Error::cancelled()))),
        }
    }
}

impl FileSet<'_> {
    /// Makes one pass. `encode` runs on the threads that read, and `write` writes a whole file. Both are given the
    /// file's place among the targets.
    pub(super) fn write<T: Send>(
        self,
        shape: Shape<'_>,
        encode: impl Fn(usize, Picked) -> Result<T> + Sync,
        write: impl Fn(usize, Batches<T>, &mut OutputFile) -> io::Result<()> + Sync,
    ) -> Result<Vec<Draft<'static>>> {
        let Self { targets, routes, reader, .. } = self;
        let encode = |file: usize, picked| {
            encode(file, picked).map_err(|error| error.under(format!("cannot write {}", targets[file].path.display())))
        };
        self.write_from(|give| reader.each(shape, routes, encode, give), write)
    }

    /// Like [`write`](Self::write), for a pass of the caller's own. It must give each batch with its file, in order.
    pub(super) fn write_from<T: Send>(
        self,
        pass: impl FnOnce(&mut dyn FnMut(usize, T) -> io::Result<()>) -> io::Result<()>,
        write: impl Fn(usize, Batches<T>, &mut OutputFile) -> io::Result<()> + Sync,
    ) -> Result<Vec<Draft<'static>>> {
        let Self { targets, reader, cancel, most_open, .. } = self;
        let outcomes = Mutex::new(Vec::new());
        let has_failed = AtomicBool::new(false);
        let write_file = |(file, batches): (usize, Batches<T>)| {
            let draft = targets[file].draft(cancel, |sink| write(file, batches, sink)).map(Draft::into_owned);
            has_failed.fetch_or(draft.is_err(), Relaxed);
            let draft = if targets.len() > 1 { draft.map(Draft::closed) } else { draft };
            outcomes.lock().unwrap_or_else(PoisonError::into_inner).push((file, draft));
        };
        let passed = host::scope(|scope| {
            let (to_threads, files) = bounded(0);
            for _ in 0..most_open.min(targets.len()) {
                let files = files.clone();
                scope.spawn(|| files.into_iter().for_each(&write_file))?;
            }
            drop(files);
            let permits = Permits::new(WritingPlan::WAITING_A_THREAD * reader.plan.threads);
            let mut dealer = Dealer { to_threads, begun: 0, current: None, permits, has_failed: &has_failed };
            let mut has_enough = false;
            let mut give = |file, batch| {
                has_enough = !dealer.give(file, batch)? && targets.len() == 1;
                if has_enough { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(()) }
            };
            match pass(&mut give).and_then(|()| dealer.end(targets.len())) {
                // The only file has failed, and says so itself; or it is a pipe whose reader has all that it wants.
                Err(_) if has_enough => Ok(()),
                passed => passed.map_err(as_ours),
            }
        });
        let mut outcomes = outcomes.into_inner().unwrap_or_else(PoisonError::into_inner);
        outcomes.sort_by_key(|&(file, _)| file);
        // A failure of a file stops the pass, and the other way round. What was only stopped counts as cancelled.
        let errors = outcomes.iter().filter_map(|(_, outcome)| outcome.as_ref().err()).chain(passed.as_ref().err());
        match errors.min_by_key(|error| error.kind() == ErrorKind::Cancelled) {
            Some(error) => Err(error.clone()),
            None => outcomes.into_iter().map(|(_, draft)| draft).collect(),
        }
    }
}

/// The error of a pass, which has been carried as an I/O error.
pub(super) fn as_ours(error: io::Error) -> Error {
    error.downcast().unwrap_or_else(|cause| Error::new(ErrorKind::Output, "cannot write the points").because(cause))
}

/// Hands each file in turn to a thread, and then that file's batches.
struct Dealer<'a, T> {
    to_threads: Sender<(usize, Batches<T>)>,
    /// How many files have been handed out.
    begun: usize,
    current: Option<Sender<Message<T>>>,
    /// One for each batch that may wait, in all files together.
    permits: Permits,
    has_failed: &'a AtomicBool,
}

impl<T> Dealer<'_, T> {
    /// Returns whether the file's thread is still listening.
    fn give(&mut self, file: usize, batch: T) -> io::Result<bool> {
        self.begin_files(file + 1)?;
        let message = Some((batch, self.permits.take()));
        Ok(self.current.as_ref().is_some_and(|batches| batches.send(message).is_ok()))
    }

    /// Ends the last of so many files.
    fn end(&mut self, files: usize) -> io::Result<()> {
        self.begin_files(files).map(|()| self.end_file())
    }

    /// Goes on until so many files have begun. Those that it passes over have no points.
    fn begin_files(&mut self, files: usize) -> io::Result<()> {
        let stopped = || io::Error::other(Error::cancelled());
        while self.begun < files && !self.has_failed.load(Relaxed) {
            self.end_file();
            let (sender, batches) = unbounded();
            self.to_threads.send((self.begun, Batches(batches))).map_err(|_| stopped())?;
            self.current = Some(sender);
            self.begun += 1;
        }
        if self.has_failed.load(Relaxed) { Err(stopped()) } else { Ok(()) }
    }

    fn end_file(&mut self) {
        if let Some(batches) = self.current.take() {
            // If nobody listens, the file has ended by itself.
            let _ = batches.send(None);
        }
    }
}
