//! A record of when each stage of a job was busy.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::ThreadId;
use std::time::Instant;

use serde_json::json;

/// A longer job records only its beginning.
pub(crate) const MOST_SPANS: usize = 200_000;

/// Collects the spans of the jobs that are given it: each fill on the host, and each copy and kernel on the GPU.
///
/// Clones share the record. [`Outputs::timeline`](crate::Outputs::timeline) writes it for Perfetto.
#[derive(Clone, Debug)]
pub struct Timeline {
    started: Instant,
    spans: Arc<Mutex<Vec<Span>>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Track {
    Host(ThreadId),
    Device(&'static str),
}

#[derive(Debug)]
struct Span {
    name: &'static str,
    track: Track,
    /// In microseconds.
    start: f64,
    end: f64,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { started: Instant::now(), spans: Arc::default() }
    }
}

impl Timeline {
    /// An empty one, whose clock starts now.
    pub fn new() -> Self {
        Self::default()
    }

    /// In microseconds.
    pub(crate) fn now(&self) -> f64 {
        self.started.elapsed().as_secs_f64() * 1e6
    }

    pub(crate) fn add(&self, name: &'static str, track: Track, start: f64, end: f64) {
        let mut spans = self.spans.lock().unwrap_or_else(PoisonError::into_inner);
        if spans.len() < MOST_SPANS {
            spans.push(Span { name, track, start, end });
        }
    }

    /// A span on this thread, until the result is dropped.
    pub(crate) fn span(&self, name: &'static str) -> impl Drop + '_ {
        struct Open<'a>(&'a Timeline, &'static str, f64);
        impl Drop for Open<'_> {
            fn drop(&mut self) {
                self.0.add(self.1, Track::Host(std::thread::current().id()), self.2, self.0.now());
            }
        }
        Open(self, name, self.now())
    }

    /// How long the spans of this name took in all.
    pub(crate) fn seconds_in(&self, name: &str) -> f64 {
        let spans = self.spans.lock().unwrap_or_else(PoisonError::into_inner);
        spans.iter().filter(|span| span.name == name).map(|span| span.end - span.start).sum::<f64>() / 1e6
    }

    /// Writes it in the Trace Event format, which Perfetto opens.
    pub fn write_json(&self, mut out: impl Write) -> io::Result<()> {
        let mut tracks = Vec::new();
        let mut events = Vec::new();
        for Span { name, track, start, end } in self.spans.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            let number = tracks.iter().position(|other| other == track).unwrap_or_else(|| {
                let name = if let Track::Device(name) = track { format!("GPU {name}") } else { "host thread".into() };
                events.push(json!({"ph": "M", "name": "thread_name", "pid": 1, "tid": tracks.len() + 1, "args": {"name": name}}).to_string());
                tracks.push(*track);
                tracks.len() - 1
            });
            events.push(
                json!({"ph": "X", "name": name, "pid": 1, "tid": number + 1, "ts": start, "dur": end - start})
                    .to_string(),
            );
        }
        writeln!(out, "{{\"traceEvents\": [\n{}\n]}}", events.join(",\n"))
    }
}
