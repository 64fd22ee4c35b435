//! Temporary folders that outlive a killed process only until the next one is made.

use std::env::temp_dir;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::{IoContext, Result, disk};

const PREFIX: &str = "wasmhost-scratch-";
/// The file in one that its process holds locked.
const HELD: &str = "held";

/// An empty folder that only this user can read, and that is removed when this is dropped.
pub struct ScratchFolder {
    path: PathBuf,
    _outer: TempDir,
    _lock: Option<File>,
}

impl ScratchFolder {
    /// Makes one in `TMPDIR`.
    pub fn new() -> Result<Self> {
        remove_abandoned();
        let mut builder = tempfile::Builder::new();
        let outer = builder.prefix(PREFIX).permissions(Permissions::from_mode(0o700)).tempdir();
        let outer = outer.doing("write to", &temp_dir())?;
        // It is locked before it has its name, so that it never looks abandoned.
        let [draft, held, path] = ["draft", HELD, "files"].map(|name| outer.path().join(name));
        let lock = disk::claim(&draft)?;
        fs::rename(draft, held).and_then(|()| fs::create_dir(&path)).doing("create", &path)?;
        Ok(Self { path, _outer: outer, _lock: lock })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

fn remove_abandoned() {
    let user = rustix::process::geteuid().as_raw();
    for entry in temp_dir().read_dir().into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.metadata().is_ok_and(|it| it.is_dir() && it.uid() == user)
            && File::open(entry.path().join(HELD)).is_ok_and(|held| !disk::is_locked(&held))
        {
            _ = fs::remove_dir_all(entry.path());
        }
    }
}
