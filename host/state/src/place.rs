//! Where a checkpoint is: in a local folder, or in an object store.

use std::path::{Path, PathBuf};

use wasmhost_core::{Diagnostic, Result};
use wasmhost_objects::{Location, is_url};

use crate::folder::is_locked;
use crate::replica::{Replica, running_epoch};
use crate::snapshot::Snapshot;

/// A checkpoint that can be read from a folder.
pub enum Place {
    /// That is the checkpoint itself.
    Local(PathBuf),
    /// That is a copy of it, as of one commit.
    Remote(Box<Replica>),
}

impl Place {
    /// That of a path, or of a URL, which is downloaded. The checkpoint need not exist yet.
    pub fn of(checkpoint: &Path) -> Result<Self> {
        match is_url(checkpoint) {
            true => Ok(Self::Remote(Replica::fetch(checkpoint)?.into())),
            false => Ok(Self::Local(checkpoint.into())),
        }
    }

    /// The same, for a reader. A [`Snapshot`] of a copy could not say what is absent.
    pub fn of_existing(checkpoint: &Path) -> Result<Self> {
        match Self::of(checkpoint)? {
            Self::Remote(replica) if !replica.exists() => Err(absent(checkpoint).into()),
            place => Ok(place),
        }
    }

    /// Fails as a reader of it would if there is none, but downloads nothing.
    pub fn check_exists(checkpoint: &Path) -> Result<()> {
        match is_url(checkpoint) {
            true if Replica::is_at(checkpoint)? => Ok(()),
            true => Err(absent(checkpoint).into()),
            false => Snapshot::open(checkpoint).map(drop),
        }
    }

    /// The folder to read.
    pub fn folder(&self) -> &Path {
        match self {
            Self::Local(folder) => folder,
            Self::Remote(replica) => replica.folder(),
        }
    }
}

pub(crate) fn absent(checkpoint: &Path) -> Diagnostic {
    Diagnostic::new(format!("there is no checkpoint at {}", checkpoint.display()))
}

/// Whether a process is running on the checkpoint at this path or URL.
pub fn is_in_use(checkpoint: &Path) -> Result<bool> {
    match is_url(checkpoint) {
        true => Ok(running_epoch(&Location::open(checkpoint)?)?.is_some()),
        false => Ok(is_locked(checkpoint)),
    }
}
