//! A timeline that a user has asked for, and the file that it goes to.

use std::path::PathBuf;

use gridfold::{Files, Outputs, Report, Timeline};

/// With no file, it records and writes nothing.
#[derive(Clone)]
pub struct TimelineFile(Option<(PathBuf, Timeline)>);

impl TimelineFile {
    pub fn new(path: Option<PathBuf>) -> Self {
        Self(path.map(|path| (path, Timeline::new())))
    }

    /// Has a job record itself. `record` is the job's own `timeline` method.
    pub fn attach<J>(&self, job: J, record: impl FnOnce(J, &Timeline) -> J) -> J {
        match &self.0 {
            Some((_, timeline)) => record(job, timeline),
            None => job,
        }
    }

    /// Adds the file to a job's outputs, and fails if any of them would replace an input.
    pub fn add_to(&self, mut outputs: Outputs, inputs: Option<&Files>) -> gridfold::Result<Outputs> {
        if let Some((path, timeline)) = &self.0 {
            outputs = outputs.timeline(path, timeline)?;
        }
        inputs.map_or(Ok(()), |inputs| outputs.spare(inputs))?;
        Ok(outputs)
    }

    /// The outputs of a job that writes no other file.
    pub fn outputs(&self, inputs: Option<&Files>) -> gridfold::Result<Outputs> {
        self.add_to(Outputs::new(None::<PathBuf>)?, inputs)
    }
}

/// The report of the job that a session has just run.
pub fn report_of(session: &gridfold::Session) -> &Report {
    session.last_report().expect("a job that succeeds leaves a report")
}
