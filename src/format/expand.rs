//! From what a user names (folders, globs, lists) to single inputs, in order.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::input::unreadable;
use super::{HEAD, Input, by_content, by_extension, raw, text};
use crate::error::{Error, Result};
use crate::human;

pub(super) enum Named {
    File(PathBuf),
    Synthetic(u64),
}

#[derive(Default)]
pub(super) struct Expansion {
    /// Whether the user has described raw records, so that a folder's may be read.
    pub raw: bool,
    pub inputs: Vec<Named>,
    /// The `@` files that named some of them.
    pub lists: Vec<PathBuf>,
    pub notes: Vec<String>,
}

impl Expansion {
    /// A file that exists is itself, whatever its name looks like.
    pub(super) fn add(&mut self, path: &Path) -> Result<()> {
        match path.to_str().and_then(|name| name.strip_prefix('@')).filter(|_| !path.exists()) {
            Some(list) => {
                self.add_list(Path::new(list)).map_err(|error| error.under(format!("cannot use the list {list}")))
            }
            None => self.add_one(path),
        }
    }

    fn add_one(&mut self, path: &Path) -> Result<()> {
        let name = path.to_str().filter(|_| !path.exists()).unwrap_or_default();
        if let Some(count) = name.strip_prefix("synthetic:") {
            self.inputs.push(Named::Synthetic(human::parse_count(count).map_err(|error| error.reading(path))?));
        } else if name.contains(['*', '?', '[']) {
            self.add_glob(name).map_err(|error| error.reading(path))?;
        } else if path.is_dir() {
            self.add_folder(path).map_err(|error| error.reading(path))?;
        } else {
            self.inputs.push(Named::File(path.into()));
        }
        Ok(())
    }

    /// One input to a line. A name that is not found from here is looked for beside the list.
    fn add_list(&mut self, list: &Path) -> Result<()> {
        let mut bytes = Vec::new();
        text::decoded(fs::File::open(list).map_err(unreadable)?).read_to_end(&mut bytes).map_err(unreadable)?;
        let (content, before) = (text::string(&bytes), self.inputs.len());
        for line in content.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
        {
            let named = Path::new(line.trim_matches('"'));
            let beside = list.with_file_name(named);
            self.add_one(if !named.exists() && beside.exists() { &beside } else { named })?;
        }
        self.lists.push(list.into());
        if self.inputs.len() == before {
            Err(Error::input("it names no input").help("put one on each line"))
        } else {
            Ok(())
        }
    }

    fn add_glob(&mut self, pattern: &str) -> Result<()> {
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let matches = glob::glob_with(pattern, options).map_err(Error::input)?;
        let mut paths = matches.collect::<std::result::Result<Vec<_>, _>>().map_err(Error::input)?;
        if paths.is_empty() {
            return Err(Error::input("no file matches it").help("check the pattern; `**/` also looks in folders below"));
        }
        // `**/*` matches each folder and also what is in it, which must not be read twice.
        if paths.iter().any(|path| !path.is_dir()) && pattern.contains("**") {
            paths.retain(|path| !path.is_dir());
        }
        paths.sort();
        paths.dedup();
        paths.iter().try_for_each(|path| self.add_one(path))
    }

    /// Surveys come with indexes, reports and tables of metadata, so text counts only where there is nothing else.
    fn add_folder(&mut self, folder: &Path) -> Result<()> {
        let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = entries.map_err(unreadable)?;
        paths.retain(|path| !path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b"."));
        paths.sort();
        let (mut binary, mut texts, mut folders) = (Vec::new(), Vec::new(), 0u64);
        for path in paths {
            let extension = super::input::extension(&path);
            let sniffed = || {
                path.is_file()
                    && Input::new(&path)
                        .and_then(|input| input.head(HEAD))
                        .is_ok_and(|head| by_content(&head).is_some())
            };
            if path.is_dir() {
                folders += 1;
            } else if by_extension(&extension).is_some()
                || self.raw && raw::EXTENSIONS.contains(&extension.as_str())
                || sniffed()
            {
                binary.push(path);
            } else if text::EXTENSIONS.contains(&extension.as_str()) {
                texts.push(path);
            }
        }
        let below = format!("'{}' reads the folders below it", folder.join("**").join("*.laz").display());
        let (chosen, passed_over) = if binary.is_empty() { (texts, Vec::new()) } else { (binary, texts) };
        if chosen.is_empty() {
            return Err(Error::input("the folder holds no files of points").help(format!("a pattern such as {below}")));
        }
        if let Some(first) = passed_over.first() {
            self.notes.push(format!("text files such as {} were not read; name them to include them", first.display()));
        }
        if folders > 0 {
            self.notes.push(format!("only the files directly in {} were read; {below}", folder.display()));
        }
        self.inputs.extend(chosen.into_iter().map(Named::File));
        Ok(())
    }
}
