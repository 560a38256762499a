//! Opens URLs. Those of one opener share connections, credentials and temporary files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

#[cfg(feature = "remote")]
use super::remote;
use super::{ReadAt, Spools, unreadable, waiting};
use crate::util::error::{Error, Result};

#[derive(Default)]
pub(crate) struct Opener {
    pub spools: Arc<Spools>,
    /// Made for the first URL, from the environment as it is then.
    client: std::sync::OnceLock<Result<Arc<remote::Client>>>,
}

/// What is directly under a prefix in a bucket.
#[derive(Default)]
pub(crate) struct Listing {
    /// URLs, in the order of their keys.
    pub files: Vec<PathBuf>,
    pub has_folders: bool,
}

/// What a server says when it is asked for a file.
#[cfg_attr(not(feature = "remote"), expect(dead_code))]
pub(super) enum Answer {
    File(Arc<dyn ReadAt>),
    Missing(Error),
    Refused(Error),
}

impl Opener {
    /// Makes one request, which fetches the first few KiB; or all of the file, if its server ignores ranges.
    ///
    /// An error does not name the URL.
    pub(crate) fn open(&self, url: &Path) -> Result<Arc<dyn ReadAt>> {
        match self.ask_for(url)? {
            Answer::File(file) => Ok(file),
            Answer::Missing(error) | Answer::Refused(error) => Err(error),
        }
    }

    pub(super) fn ask_for(&self, url: &Path) -> Result<Answer> {
        let client = self.client()?;
        let url = url.to_owned();
        waiting::interruptibly(move |stop| remote::open(client, &url, stop))
    }

    /// Lists the keys that begin as that of an `s3://` URL does. With `is_deep`, those in folders below count too.
    pub(crate) fn list(&self, prefix: &Path, is_deep: bool) -> Result<Listing> {
        let client = self.client()?;
        let prefix = prefix.to_owned();
        waiting::interruptibly(move |stop| remote::list(&client, &prefix, is_deep, stop))
    }

    /// A copy of a remote file in a temporary one. Any other file is returned as it is.
    pub(crate) fn fetch_whole(&self, file: Arc<dyn ReadAt>) -> Result<Arc<dyn ReadAt>> {
        if !file.is_remote() {
            return Ok(file);
        }
        let spools = self.spools.clone();
        waiting::interruptibly(move |stop| {
            let copy = spools.add(file.stream(0..file.length(), stop)).map_err(unreadable)?;
            Ok(Arc::new(copy.copied_from(file.origin().cloned())) as Arc<dyn ReadAt>)
        })
    }

    fn client(&self) -> Result<Arc<remote::Client>> {
        self.client.get_or_init(|| remote::Client::new(self.spools.clone()).map(Arc::new)).clone()
    }
}

/// The URL that a name stands for in the remote file at `base`. It is an error if that is a file on this machine.
pub(crate) fn resolve(base: &Path, name: &str) -> Result<PathBuf> {
    remote::resolve(base, name)
}

/// What stands in for the module in a build that cannot read URLs.
#[cfg(not(feature = "remote"))]
mod remote {
    use super::{Answer, Arc, Error, Listing, Path, PathBuf, Result, Spools};
    use crate::util::cancel::Cancel;

    pub(super) enum Client {}

    impl Client {
        pub(super) fn new(_: Arc<Spools>) -> Result<Self> {
            Err(not_built())
        }
    }

    pub(super) fn open(client: Arc<Client>, _: &Path, _: &Cancel) -> Result<Answer> {
        match *client {}
    }

    pub(super) fn list(client: &Client, _: &Path, _: bool, _: &Cancel) -> Result<Listing> {
        match *client {}
    }

    pub(super) fn resolve(_: &Path, _: &str) -> Result<PathBuf> {
        Err(not_built())
    }

    fn not_built() -> Error {
        Error::input("this build cannot read URLs").help("build gridfold with its `remote` feature").of_machine()
    }
}
