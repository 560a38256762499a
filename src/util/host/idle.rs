//! A list of idle threads for the whole process, which is safe across a fork.

use std::sync::Mutex;

/// A fork copies the list but none of its threads, so each entry has the number of its process.
///
/// A fork can also copy the lock while it is held. So nobody waits for it long: a thread can always be started instead.
pub(super) struct Idle<T>(Mutex<Vec<(u32, T)>>);

impl<T> Idle<T> {
    pub(super) const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    /// The latest entry that `suits`.
    pub(super) fn take(&self, suits: impl Fn(&T) -> bool) -> Option<T> {
        self.with_list(|list| Some(list.remove(list.iter().rposition(|(_, entry)| suits(entry))?).1))?
    }

    pub(super) fn put(&self, entry: T) {
        self.with_list(|list| list.push((std::process::id(), entry)));
    }

    pub(super) fn clear(&self) {
        self.with_list(Vec::clear);
    }

    fn with_list<R>(&self, change: impl FnOnce(&mut Vec<(u32, T)>) -> R) -> Option<R> {
        const TRIES: usize = 1000;
        let mut list = (0..TRIES).find_map(|_| self.0.try_lock().ok())?;
        if list.first().is_some_and(|(process, _)| *process != std::process::id()) {
            // Dropping them would signal threads that are not there.
            std::mem::forget(std::mem::take(&mut *list));
        }
        Some(change(&mut list))
    }
}
