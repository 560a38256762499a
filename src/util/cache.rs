//! Compiled kernels on disk. The cache only ever saves time: an entry that is missing, damaged or cannot be written
//! costs a compile and nothing else.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use crate::util::error::{Error, ErrorKind, Result};
use crate::util::human;

const EXTENSION: &str = "kernel";
const DEFAULT_LIMIT: u64 = 64 << 20;

/// The folder of compiled kernels. The least recently used are deleted to keep it within its limit.
#[derive(Clone, Debug)]
pub struct KernelCache {
    folder: PathBuf,
    limit: u64,
}

impl KernelCache {
    /// Opens the cache at `GRIDFOLD_CACHE`, or else in the user's cache folder, limited to `GRIDFOLD_CACHE_LIMIT`. The
    /// result is `None` for a user who has no such folder.
    pub fn open() -> Result<Option<Self>> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let limit = match variable("GRIDFOLD_CACHE_LIMIT") {
            Some(limit) => human::parse_bytes(&limit.to_string_lossy())
                .map_err(|error| error.under("cannot use GRIDFOLD_CACHE_LIMIT"))?,
            None => DEFAULT_LIMIT,
        };
        let folder =
            variable("GRIDFOLD_CACHE").map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("gridfold")));
        Ok(folder.map(|folder| Self { folder, limit }))
    }

    /// The cache's folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The most bytes that the cache keeps.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// The size of each kernel in the cache.
    pub fn sizes(&self) -> Vec<u64> {
        self.entries().into_iter().map(|(_, bytes, _)| bytes).collect()
    }

    /// Deletes every kernel in the folder, and nothing else.
    pub fn clear(&self) -> Result<()> {
        self.entries().into_iter().try_for_each(|(_, _, path)| match fs::remove_file(&path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                Err(Error::new(ErrorKind::Output, format!("cannot delete {}", path.display())).because(cause))
            }
            _ => Ok(()),
        })
    }

    fn get_or_make(&self, key: &str, make: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        let path = self.folder.join(crate::util::text::digest(key.as_bytes())).with_extension(EXTENSION);
        if let Some(content) = read(&path, key) {
            return Ok(content);
        }
        let content = make()?;
        let _ = self.write(&path, key, &content);
        Ok(content)
    }

    /// Writes an entry and trims the cache. The entry is renamed into place, so another process sees all of it or none.
    fn write(&self, path: &Path, key: &str, content: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&[&checksum(key, content), content].concat())?;
        file.persist(path)?;
        let mut total = 0;
        for (_, bytes, path) in self.entries() {
            total += bytes;
            if total > self.limit {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    /// When each entry was last used, its size and its path, the most recent first.
    fn entries(&self) -> Vec<(SystemTime, u64, PathBuf)> {
        let ours = |path: &PathBuf| {
            path.extension().is_some_and(|found| found == EXTENSION)
                && path.file_stem().is_some_and(|stem| stem.len() == 64)
        };
        let describe = |path: PathBuf| {
            let metadata = path.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), path))
        };
        let paths = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut entries: Vec<_> = paths.filter(ours).filter_map(describe).collect();
        entries.sort_by(|a, b| b.cmp(a));
        entries
    }
}

/// Kernels that stay loaded for later jobs, with their sources. The most recently used is last.
pub(crate) struct LoadedKernels<T>(Vec<(String, Arc<T>)>);

impl<T> Default for LoadedKernels<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> LoadedKernels<T> {
    const MOST: usize = 16;

    pub(crate) fn get(&mut self, source: &str) -> Option<Arc<T>> {
        let at = self.0.iter().position(|(other, _)| other == source)?;
        self.0[at..].rotate_left(1);
        self.0.last().map(|(_, kernel)| kernel.clone())
    }

    pub(crate) fn keep(&mut self, source: &str, kernel: T) -> Arc<T> {
        let kernel = Arc::new(kernel);
        self.0.drain(..(self.0.len() + 1).saturating_sub(Self::MOST));
        self.0.push((source.into(), kernel.clone()));
        kernel
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, kernel)| &**kernel)
    }
}

/// Returns the content cached under `key`, or makes and caches it. The key must spell out all that the content depends
/// on.
pub(crate) fn get_or_make(key: &str, make: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    match KernelCache::open()? {
        Some(cache) => cache.get_or_make(key, make),
        None => make(),
    }
}

fn checksum(key: &str, content: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(key).chain_update(content).finalize().into()
}

fn read(path: &Path, key: &str) -> Option<Vec<u8>> {
    let stored = fs::read(path).ok()?;
    let (stated, content) = stored.split_first_chunk()?;
    if *stated != checksum(key, content) {
        return None;
    }
    let _ = File::options().append(true).open(path).and_then(|file| file.set_modified(SystemTime::now()));
    Some(content.to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_reused_unless_damaged_and_the_limit_holds() {
        let folder = tempfile::tempdir().unwrap();
        let cache = KernelCache { folder: folder.path().into(), limit: 300 };
        let get = |key, byte| cache.get_or_make(key, || Ok(vec![byte; 100])).unwrap()[0];
        assert_eq!([get("a", 1), get("a", 2)], [1, 1]);

        let (_, _, path) = cache.entries().remove(0);
        let mut stored = fs::read(&path).unwrap();
        stored[50] ^= 1;
        fs::write(path, stored).unwrap();
        assert_eq!(get("a", 3), 3);

        fs::write(folder.path().join("mine.kernel"), [0; 999]).unwrap();
        assert_eq!([get("b", 4), get("c", 5), get("d", 6)], [4, 5, 6]);
        assert_eq!(cache.entries().len(), 2);
        assert!(folder.path().join("mine.kernel").exists());
    }
}
