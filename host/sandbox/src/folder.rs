//! A folder of the machine that a job grants to a plugin.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// A granted folder.
#[derive(Clone, PartialEq)]
pub struct Folder(PathBuf);

impl Folder {
    /// Fails unless `path` is a folder that can be read.
    pub fn open(path: PathBuf) -> io::Result<Self> {
        fs::read_dir(&path).map(|_| Self(path))
    }

    /// Where it is on the machine.
    pub fn path(&self) -> &Path {
        &self.0
    }
}
