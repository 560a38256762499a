//! The one error type: what failed, why, and what to do about it.

use std::fmt;
use std::path::Path;

/// The result of anything in this crate that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// What a caller can tell about an [`Error`] without reading its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The job makes no sense as asked: a bad option, expression or column name.
    Usage,
    /// An input is missing, damaged or not understood.
    Input,
    /// An output cannot be written.
    Output,
    /// The job does not fit in the memory that it may use.
    Memory,
    /// The GPU, its driver or its compiler is missing or has failed.
    Device,
    /// A kernel does not compile, or has faulted.
    Kernel,
    /// The caller stopped the job.
    Cancelled,
}

/// A failure. It prints as a headline, then its cause and a remedy on indented lines.
#[derive(Clone)]
pub struct Error(Box<Detail>);

#[derive(Clone)]
struct Detail {
    kind: ErrorKind,
    headline: String,
    causes: Vec<String>,
    help: Option<String>,
    /// Whether the machine failed, and not the input that it was reading.
    is_of_machine: bool,
    /// Whether a point was not where its input said, which a job that does not believe its inputs would survive.
    is_of_stray_point: bool,
}

impl Error {
    /// An error with only a headline.
    pub fn new(kind: ErrorKind, headline: impl Into<String>) -> Self {
        Self(Box::new(Detail {
            kind,
            headline: headline.into(),
            causes: Vec::new(),
            help: None,
            is_of_machine: false,
            is_of_stray_point: false,
        }))
    }

    /// Which kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Adds a line that says why.
    #[must_use]
    pub fn because(mut self, cause: impl fmt::Display) -> Self {
        self.0.causes.push(cause.to_string());
        self
    }

    /// Sets the remedy.
    #[must_use]
    pub fn help(mut self, remedy: impl Into<String>) -> Self {
        self.0.help = Some(remedy.into());
        self
    }

    /// Puts a new headline on top. The old one becomes the first cause.
    pub(crate) fn under(mut self, headline: impl Into<String>) -> Self {
        let old = std::mem::replace(&mut self.0.headline, headline.into());
        self.0.causes.insert(0, old);
        self
    }

    pub(crate) fn into_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    pub(crate) fn of_machine(mut self) -> Self {
        self.0.is_of_machine = true;
        self
    }

    pub(crate) fn of_stray_point(mut self) -> Self {
        self.0.is_of_stray_point = true;
        self.of_machine()
    }

    pub(crate) fn is_of_stray_point(&self) -> bool {
        self.0.is_of_stray_point
    }

    /// Whether the same job may well succeed later: it was cancelled, or the machine or the network failed to read an input.
    pub(crate) fn may_pass(&self) -> bool {
        let Detail { kind, is_of_machine, is_of_stray_point, .. } = *self.0;
        kind == ErrorKind::Cancelled || kind == ErrorKind::Input && is_of_machine && !is_of_stray_point
    }

    /// Whether an input is to blame, so that a job may go on without it.
    pub(crate) fn blames_input(&self) -> bool {
        self.0.kind == ErrorKind::Input && !self.0.is_of_machine
    }

    /// Names the input that this is about.
    pub(crate) fn reading(self, path: &Path) -> Self {
        self.under(format!("cannot read {}", super::url::shown_within(path).display()))
    }

    pub(crate) fn usage(headline: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, headline)
    }

    pub(crate) fn input(headline: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Input, headline.to_string())
    }

    pub(crate) fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "the job was interrupted")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.0.headline))?;
        for line in self.0.causes.iter().flat_map(|cause| cause.lines()) {
            write!(f, "\n  {}", printable(line))?;
        }
        match &self.0.help {
            Some(help) => write!(f, "\n  help: {}", printable(help)),
            None => Ok(()),
        }
    }
}

/// The same as `Display`, because that is what `main` prints when it returns an error.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// One line of text, with escapes for the characters that a terminal would obey. Names in files can hold any.
pub(crate) fn printable(line: &str) -> String {
    let is_obeyed = |letter: char| {
        let reorders_text = matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        letter.is_control() && letter != '\t' || reorders_text
    };
    // In this spelling an escape is also valid JSON.
    line.chars()
        .map(|letter| if is_obeyed(letter) { format!("\\u{:04x}", u32::from(letter)) } else { letter.into() })
        .collect()
}
