//! Remembers how long recent work took, so that short work which is repeated can stay on the caller's thread.
//!
//! Starting a thread takes as long as folding a sensor's frame. But work on the caller's thread cannot be interrupted,
//! and a first run may compile, so only work that has been seen to be short stays there.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::background::{Thread, lock};
use crate::error::Outcome;
use crate::input::Input;

/// Nobody notices if Ctrl-C waits this long.
const SHORT: Duration = Duration::from_millis(20);
const REMEMBERED: usize = 32;

/// What decides how long some work takes.
#[derive(Clone, Copy)]
pub struct Workload {
    kind: u64,
    size: usize,
}

impl Workload {
    /// Work whose time is at most in proportion to `size`.
    pub fn new(kind: impl Hash, size: usize) -> Self {
        let mut hasher = DefaultHasher::new();
        kind.hash(&mut hasher);
        Self { kind: hasher.finish(), size }
    }

    /// Work on points. Files and generators may take any time, and give `None`.
    pub fn on(input: &Input, kind: impl Hash) -> Option<Self> {
        let Input::Columns { columns, schema } = input else { return None };
        Some(Self::new((kind, schema), columns.len()))
    }
}

#[derive(Default)]
pub struct Pace(Mutex<VecDeque<(Workload, Duration)>>);

impl Pace {
    /// Tells `run` which thread to use, and notes how long it takes.
    pub fn timed<T>(&self, workload: Option<Workload>, run: impl FnOnce(Thread) -> Outcome<T>) -> Outcome<T> {
        let is_short = workload.is_some_and(|workload| self.is_short(workload));
        let started = Instant::now();
        let outcome = run(if is_short { Thread::Callers } else { Thread::Own });
        if outcome.is_err() {
            // Interrupted work may still be running, and the next would have to wait for it.
            self.forget();
        } else if let Some(workload) = workload {
            let mut recent = lock(&self.0);
            recent.retain(|(other, _)| other.kind != workload.kind);
            recent.truncate(REMEMBERED - 1);
            recent.push_front((workload, started.elapsed()));
        }
        outcome
    }

    pub fn forget(&self) {
        lock(&self.0).clear();
    }

    fn is_short(&self, workload: Workload) -> bool {
        let recent = lock(&self.0);
        let Some((last, took)) = recent.iter().find(|(other, _)| other.kind == workload.kind) else { return false };
        let growth = (workload.size as f64 / last.size.max(1) as f64).max(1.0);
        took.as_secs_f64() * growth < SHORT.as_secs_f64()
    }
}
