//! Expands what a user names (folders, globs and lists of names) into single inputs, in order.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::input::unreadable;
use super::{HEAD, Input, ReadOptions, bucket, by_content, by_extension, pattern, raw, text};
use crate::storage::{self, Opener};
use crate::util::error::{Error, Result};
use crate::util::human;
use crate::util::naming;

/// What Dask, Spark and Arrow write beside the parts of a Parquet table. The first two list the parts' rows again.
const SUMMARIES: [&str; 3] = ["_metadata", "_common_metadata", "_SUCCESS"];

pub(super) enum Named {
    File {
        path: PathBuf,
        /// The same number for all the files of one folder or glob. `None` for a file that was named itself.
        group: Option<usize>,
    },
    Synthetic(u64),
    Memory(Input),
}

pub(super) struct Expansion {
    /// Whether the user has described raw records, so that a folder's raw files may be read.
    raw: bool,
    pub inputs: Vec<Named>,
    /// The `@` files that named some of the inputs.
    pub lists: Vec<PathBuf>,
    pub notes: Vec<String>,
    pub opener: Opener,
}

impl Expansion {
    pub(super) fn new(options: &ReadOptions) -> Self {
        Self {
            raw: options.raw.is_some(),
            inputs: Vec::new(),
            lists: Vec::new(),
            notes: Vec::new(),
            opener: Opener::default(),
        }
    }

    /// Adds the inputs that `path` stands for. A file that exists is taken as it is, whatever its name looks like.
    pub(super) fn add(&mut self, path: &Path) -> Result<()> {
        if let Some(list) = path.to_str().and_then(|name| name.strip_prefix('@'))
            && !path.exists()
        {
            let shown = storage::shown(Path::new(list));
            let headline = format!("cannot use the list {}", shown.display());
            return self.add_list(Path::new(list)).map_err(|error| error.under(headline));
        }
        self.add_one(path)
    }

    fn add_one(&mut self, path: &Path) -> Result<()> {
        if storage::is_url(path) {
            return self.add_url(path);
        }
        let name = if path.exists() { "" } else { path.to_str().unwrap_or_default() };
        if let Some(count) = name.strip_prefix("synthetic:") {
            self.inputs.push(Named::Synthetic(human::parse_count(count).map_err(|error| error.reading(path))?));
        } else if name.contains(['*', '?', '[']) {
            let files = self.files_matching(name).map_err(|error| error.reading(path))?;
            self.add_group(files);
        } else if path.is_dir() {
            let files = self.files_of(path)?;
            self.add_group(files);
        } else {
            self.inputs.push(Named::File { path: path.into(), group: None });
        }
        Ok(())
    }

    fn add_url(&mut self, url: &Path) -> Result<()> {
        if bucket::is_pattern(url) {
            let files =
                bucket::matches(url, &self.opener).and_then(some_matches).map_err(|error| error.reading(url))?;
            self.add_group(files);
        } else if bucket::is_folder(url) {
            let files = self.files_of(&storage::shown(url).join(""))?;
            self.add_group(files);
        } else {
            self.inputs.push(Named::File { path: url.into(), group: None });
        }
        Ok(())
    }

    /// Adds a list with one input to a line. A name that is not found from the current folder is looked for beside the
    /// list. In a remote list, every name is a URL or is relative to the list's.
    fn add_list(&mut self, list: &Path) -> Result<()> {
        let remote = storage::is_url(list).then(|| self.opener.open(list)).transpose()?;
        let base = remote.as_ref().and_then(|file| file.origin()).map(|origin| origin.base.clone());
        let bytes = remote.map_or_else(|| fs::read(list).map_err(unreadable), storage::read_all)?;
        let content = crate::util::text::decode(&bytes);
        let before = self.inputs.len();
        let lines = content.split(['\n', '\r']).map(str::trim);
        for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let name = line.trim_matches('"');
            if let Some(base) = &base {
                self.add_url(&storage::resolve(base, name)?)?;
                continue;
            }
            let named = Path::new(name);
            let beside = list.with_file_name(named);
            self.add_one(if !named.exists() && beside.exists() { &beside } else { named })?;
        }
        self.lists.push(storage::shown(list));
        if self.inputs.len() == before {
            Err(Error::input("it names no input").help("put one on each line"))
        } else {
            Ok(())
        }
    }

    /// Adds the files of one folder or glob. A file that links lead to by several paths is taken once.
    fn add_group(&mut self, files: Vec<PathBuf>) {
        let group = Some(self.inputs.len());
        let mut first_paths = HashMap::new();
        let mut note = None;
        for path in files {
            let place = path.canonicalize().unwrap_or_else(|_| path.clone());
            let first = first_paths.entry(place).or_insert_with(|| path.clone());
            if *first == path {
                self.inputs.push(Named::File { path, group });
            } else {
                let again = path.display();
                let first = first.display();
                note.get_or_insert_with(|| format!("{again} is the same file as {first}; such files were read once"));
            }
        }
        self.notes.extend(note);
    }

    fn files_matching(&mut self, pattern: &str) -> Result<Vec<PathBuf>> {
        let mut paths = pattern::matches(pattern)?;
        let is_recursive = pattern.contains("**");
        // `**/*` matches each folder and also what is in it, which must not be read twice.
        if is_recursive && paths.iter().any(|path| !path.is_dir()) {
            paths.retain(|path| !path.is_dir());
        }
        let mut files = Vec::new();
        for path in paths {
            match path.is_dir() {
                true if is_recursive => files.extend(self.points_in(&path)?.0),
                true => files.extend(self.files_of(&path)?),
                false => files.push(path),
            }
        }
        some_matches(files)
    }

    /// The files of points in a folder. It is an error if there are none.
    fn files_of(&mut self, folder: &Path) -> Result<Vec<PathBuf>> {
        let (files, has_folders) = self.points_in(folder)?;
        let below = format!("'{}' reads the folders below it", folder.join("**").join("*.laz").display());
        if files.is_empty() {
            let error = Error::input("the folder holds no files of points").help(format!("a pattern such as {below}"));
            return Err(error.reading(folder));
        }
        if has_folders {
            self.notes.push(format!("only the files directly in {} were read; {below}", folder.display()));
        }
        Ok(files)
    }

    /// The files of points in a folder, and whether it holds other folders.
    ///
    /// Surveys come with indexes, reports and tables of metadata, so text counts only where there is nothing else.
    fn points_in(&mut self, folder: &Path) -> Result<(Vec<PathBuf>, bool)> {
        let (mut paths, mut has_folders) = self.contents_of(folder).map_err(|error| error.reading(folder))?;
        paths.retain(|path| {
            !path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b".") && !is_summary(path)
        });
        paths.sort();
        let mut binary = Vec::new();
        let mut texts = Vec::new();
        for path in paths {
            let extension = naming::extension(&path);
            let is_raw = self.raw && raw::EXTENSIONS.contains(&extension.as_str());
            if path.is_dir() {
                has_folders = true;
            } else if by_extension(&extension).is_some() || is_raw || begins_as_points(&path)? {
                binary.push(path);
            } else if text::EXTENSIONS.contains(&extension.as_str()) {
                texts.push(path);
            }
        }
        if binary.is_empty() {
            return Ok((texts, has_folders));
        }
        if let Some(first) = texts.first() {
            let kind =
                if first.extension().is_some_and(|own| own.eq_ignore_ascii_case("gz")) { "gzipped" } else { "text" };
            self.notes
                .push(format!("{kind} files such as {} were not read; name them to include them", first.display()));
        }
        Ok((binary, has_folders))
    }

    /// All that is directly in a folder. For a bucket that is only files, and the flag says if there are folders too.
    fn contents_of(&self, folder: &Path) -> Result<(Vec<PathBuf>, bool)> {
        if storage::is_url(folder) {
            let listing = self.opener.list(folder, false)?;
            return Ok((listing.files, listing.has_folders));
        }
        let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        Ok((entries.map_err(unreadable)?, false))
    }
}

/// The files that a pattern has matched, less those that only list the others again. It is an error if there are none.
fn some_matches(mut files: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    files.retain(|path| !is_summary(path));
    let is_list = |path: &PathBuf| naming::extension(path) == "vpc";
    if !files.iter().all(is_list) {
        files.retain(|path| !is_list(path));
    }
    if files.is_empty() {
        return Err(Error::input("no file matches it").help("check the pattern; `**/` also looks in folders below"));
    }
    Ok(files)
}

fn is_summary(path: &Path) -> bool {
    path.file_name().is_some_and(|name| SUMMARIES.iter().any(|summary| name == *summary))
}

/// Whether a file begins as a known format does. A stray file that cannot be read is no input, but a failure of the
/// machine is still an error.
fn begins_as_points(path: &Path) -> Result<bool> {
    if !path.is_file() {
        return Ok(false);
    }
    match Input::new(path, &Opener::default()).and_then(|input| input.head(HEAD)) {
        Ok(head) => Ok(by_content(&head).is_some()),
        Err(error) if error.blames_input() => Ok(false),
        Err(error) => Err(error.reading(path)),
    }
}
