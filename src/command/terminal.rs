//! Printing, the progress bar, and signals.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressState, ProgressStyle};

use crate::util::atomic_file;
use crate::util::error::printable;
use crate::{Cancel, Error, ErrorKind, Progress, Result, human};

pub const INTERRUPTED: u8 = 130;

/// Prints to standard output. A closed pipe is no error.
pub fn print(text: impl Display) -> Result<()> {
    match write!(io::stdout(), "{}", printable_lines(text)).and_then(|()| io::stdout().flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(ErrorKind::Output, "cannot write to standard output").because(cause))
        }
        _ => Ok(()),
    }
}

/// Prints a line to standard error. If that stream is closed, there is nobody to tell.
pub fn say(line: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable_lines(line));
}

/// Prints a note on one line, whatever the names in it hold.
pub fn note(note: &str) {
    say(format_args!("note: {}", printable(note)));
}

fn printable_lines(text: impl Display) -> String {
    Vec::from_iter(text.to_string().split('\n').map(printable)).join("\n")
}

/// Returns a flag that Ctrl-C or SIGTERM raises, so that the job cleans up.
///
/// A job that is stuck, as on a pipe, is ended a moment later. A job that `has_checkpoint` is given as long as it takes
/// to save, unless it is signalled again.
pub fn cancel_on_signal(has_checkpoint: bool) -> Cancel {
    const GRACE: Duration = Duration::from_secs(3);
    let cancel = Cancel::new();
    let raised = cancel.clone();
    let mut first = None;
    on_signal(move || {
        raised.cancel();
        if !has_checkpoint {
            std::thread::sleep(GRACE);
        } else if first.is_none() {
            first = Some(Instant::now());
            return say("stopping, which may take a moment so that the checkpoint can be saved");
        } else if first.is_some_and(|first| first.elapsed() < GRACE) {
            // Some programs signal both a process and its group.
            return;
        }
        atomic_file::exit_without_drafts(INTERRUPTED.into());
    });
    cancel
}

/// Installs the handler. If that fails, a signal just ends the process, which spoils no output.
fn on_signal(handle: impl FnMut() + Send + 'static) {
    // The handler takes hang-ups too, which a job under `nohup` must go on ignoring.
    #[cfg(unix)]
    // SAFETY: ignoring a signal runs no code.
    let ignore_hang_ups = || unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
    #[cfg(unix)]
    let were_ignored = ignore_hang_ups() == libc::SIG_IGN;
    let _ = ctrlc::set_handler(handle);
    #[cfg(unix)]
    if were_ignored {
        ignore_hang_ups();
    }
}

/// Hides the panics that the decoders of LAZ, E57 and Parquet raise on some damaged files. The library turns such a
/// panic into an error, which is all that need be shown.
pub fn hide_caught_panics() {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let is_decoder = |part: &str| ["laz-", "e57-", "parquet-", "bytes-"].iter().any(|name| part.starts_with(name));
        let in_decoder = panic.location().is_some_and(|place| place.file().split(['/', '\\']).any(is_decoder));
        if !in_decoder {
            usual(panic);
        }
    }));
}

/// A progress bar that shows only on a terminal, and clears itself when dropped.
pub struct Bar(ProgressBar);

impl Bar {
    pub fn new(quiet: bool) -> Self {
        let style = ProgressStyle::with_template("{msg:8} {wide_bar} {percent:>3}%  {rate}  {eta} left")
            .expect("the template is valid");
        let with_rate = |state: &ProgressState, out: &mut dyn std::fmt::Write| {
            out.write_str(&human::rate(state.per_sec())).unwrap_or(())
        };
        let bar = if quiet { ProgressBar::hidden() } else { ProgressBar::no_length() };
        Self(bar.with_style(style.with_key("rate", with_rate)))
    }

    pub fn watcher(&self) -> impl Fn(Progress) + Send + Sync + 'static {
        let bar = self.0.clone();
        let hidden = self.0.is_hidden();
        move |progress| {
            if hidden {
                return;
            }
            if progress.points == 0 {
                bar.reset();
                bar.set_length(progress.total.unwrap_or(0));
                bar.set_message(format!("pass {}", progress.pass));
            }
            bar.set_position(progress.points);
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
