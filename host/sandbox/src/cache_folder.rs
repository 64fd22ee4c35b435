//! A folder of files that can be made again, and that only this user can write to.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::checksum::{self, Whole};

/// About thirty Python interpreters. The files that were used longest ago go first.
const MAX_BYTES: u64 = 1 << 30;

/// A cache of whole files, of a bounded size.
#[derive(Clone)]
pub struct CacheFolder(PathBuf);

impl CacheFolder {
    /// Where this user keeps all that has been built and compiled.
    pub fn user_root() -> Option<PathBuf> {
        dirs::cache_dir().map(|folder| folder.join("wasmhost"))
    }

    /// Makes the folder if need be. It fails if others can write there, and so run code of theirs.
    pub fn open(folder: PathBuf) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let metadata = fs::metadata(&folder)?;
        if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
            tracing::warn!("{} is not used, since other users can write to it", folder.display());
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        Ok(Self(folder))
    }

    /// Where the file `name` is, or would be.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// What the file holds, unless it is missing or damaged.
    pub fn get(&self, name: &str) -> Option<Vec<u8>> {
        self.get_whole(name).map(|Whole(bytes)| bytes)
    }

    pub(crate) fn get_whole(&self, name: &str) -> Option<Whole> {
        let (mut file, mut bytes) = (File::open(self.path(name)).ok()?, Vec::new());
        let _ = file.set_modified(SystemTime::now());
        file.read_to_end(&mut bytes).ok()?;
        let whole = checksum::verify(name, bytes);
        if whole.is_none() {
            tracing::warn!("{} is damaged, and will be made again", self.path(name).display());
        }
        whole
    }

    /// Replaces the file in one step, and makes room for it.
    pub fn put(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(&self.0)?;
        draft.write_all(bytes)?;
        draft.write_all(&checksum::trailer(name, bytes))?;
        draft.persist(self.path(name))?;
        trim(&self.0, MAX_BYTES)
    }
}

fn trim(folder: &Path, max_bytes: u64) -> io::Result<()> {
    let entries = fs::read_dir(folder)?.flatten();
    let mut files: Vec<_> =
        entries.filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))).collect();
    files.sort_by_key(|(metadata, _)| Reverse(metadata.modified().ok()));
    let mut bytes = 0;
    for (metadata, path) in files {
        bytes += metadata.len();
        if bytes > max_bytes {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_files_used_longest_ago_make_room() {
        let folder = tempfile::tempdir().unwrap();
        for (name, second) in [("a", 3), ("b", 1), ("c", 2)] {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_len(10).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(second)).unwrap();
        }
        trim(folder.path(), 25).unwrap();
        assert_eq!(
            ["a", "b", "c"].map(|name| folder.path().join(name).exists()),
            [true, false, true]
        );
    }
}
