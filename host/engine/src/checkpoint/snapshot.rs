//! A look into a checkpoint that takes no lock and changes nothing, so its job may be running.

use std::ops::Deref;
use std::path::{Path, PathBuf};

use rusqlite::OpenFlags;
use wasmhost_sandbox::Wasm;

use super::{Components, Contents, DATABASE, check_format, pages, unusable};
use crate::{Mistake, Result};

/// A checkpoint as it was after one commit.
pub struct Snapshot {
    contents: Contents,
    folder: PathBuf,
}

impl Snapshot {
    /// Fails if `folder` is no checkpoint.
    pub fn open(folder: &Path) -> Result<Self> {
        let absent = || Mistake::new(format!("there is no checkpoint at {}", folder.display()));
        Self::find(folder)?.ok_or_else(|| absent().into())
    }

    /// `None` if no job has begun a checkpoint in `folder`.
    pub(crate) fn find(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(DATABASE);
        let open = || {
            let database = pages::open(&path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            database.execute_batch("BEGIN")?;
            Ok((check_format(&database)? > 0).then_some(Contents { database }))
        };
        if path.try_exists().is_ok_and(|exists| !exists) {
            return Ok(None);
        }
        let contents = open().map_err(|cause| unusable(folder, cause))?;
        Ok(contents.map(|contents| Self { contents, folder: folder.into() }))
    }

    /// The version of a plugin that ran last, if its copy is whole.
    pub(crate) fn last_component(&self, plugin: &str) -> Option<Wasm> {
        let last = self.versions().ok()?.remove(plugin)?.pop()?;
        Components::of(&self.folder).get(&last.sha256)
    }
}

impl Deref for Snapshot {
    type Target = Contents;

    fn deref(&self) -> &Contents {
        &self.contents
    }
}
