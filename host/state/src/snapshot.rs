//! A look into a checkpoint that takes no lock and changes nothing, so its job may be running.

use std::io::ErrorKind;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags};
use wasmhost_core::pool::Pool;
use wasmhost_core::{IoContext, Result};
use wasmhost_sandbox::Wasm;

use crate::checkpoint::explain;
use crate::folder::check_not_sparks;
use crate::pages::DATABASE;
use crate::place::absent;
use crate::witness::Witness;
use crate::{Components, Contents, pages};

/// A checkpoint as it was after one commit.
pub struct Snapshot {
    contents: Contents,
    folder: PathBuf,
}

impl Snapshot {
    /// Fails if `folder` is no checkpoint.
    pub fn open(folder: &Path) -> Result<Self> {
        Self::find(folder)?.ok_or_else(|| absent(folder).into())
    }

    /// `None` if no job has begun a checkpoint in `folder`.
    pub fn find(folder: &Path) -> Result<Option<Self>> {
        check_not_sparks(folder)?;
        // The witness first, since a running job would get ahead of the snapshot.
        let witnessed = Witness::read(folder);
        let path = folder.join(DATABASE);
        let open = || {
            let database = match path.try_exists() {
                Ok(true) => pages::open(&path, OpenFlags::SQLITE_OPEN_READ_ONLY)?,
                Err(cause) if cause.kind() != ErrorKind::NotADirectory => {
                    return Err(cause).doing("read", &path);
                }
                _ => Connection::open_in_memory()?,
            };
            database.execute_batch("BEGIN")?;
            let contents = Contents::new(database, &Pool::inline());
            Ok(contents.check(witnessed)?.then_some(contents))
        };
        let contents = open().map_err(|cause| explain(folder, cause))?;
        Ok(contents.map(|contents| Self { contents, folder: folder.into() }))
    }

    /// The version of a plugin that ran last, if its copy is whole.
    pub fn last_component(&self, plugin: &str) -> Option<Wasm> {
        Components::of(&self.folder).get(&self.last_version(plugin).ok()??)
    }
}

impl Deref for Snapshot {
    type Target = Contents;

    fn deref(&self) -> &Contents {
        &self.contents
    }
}
