//! The number of commits, noted once more outside the database.
//!
//! If SQLite's log is lost or damaged, the database quietly goes back to an earlier commit. The
//! witness is written after each commit, so it can only be ahead if that happened.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use wasmhost_core::{IoContext, Result, disk};

const NAME: &str = "witness";

pub struct Witness {
    file: File,
    path: PathBuf,
}

impl Witness {
    pub fn open(checkpoint: &Path) -> Result<Self> {
        let path = checkpoint.join(NAME);
        let file = File::options().create(true).write(true).truncate(false).open(&path);
        let file = file.doing("create", &path)?;
        if file.metadata().doing("read", &path)?.len() == 0 {
            disk::sync(checkpoint)?;
        }
        Ok(Self { file, path })
    }

    /// Notes the commits that `database` has now.
    ///
    /// An output's mark would show that a commit was lost, so the witness may lag. But rejected records
    /// bear no mark, and must not be published unless this has succeeded.
    pub fn note(&self, database: &Connection) -> Result<()> {
        let select = "SELECT commits, staged_rejections NOTNULL FROM job";
        let (commits, rejects) =
            database.prepare_cached(select)?.query_one([], |it| it.try_into())?;
        let written = self.file.write_all_at(encode(commits).as_flattened(), 0);
        match rejects {
            true => written.and_then(|()| self.file.sync_data()).doing("write", &self.path),
            false => Ok(()),
        }
    }

    /// What it last noted, or 0 if it is itself lost or damaged.
    pub fn read(checkpoint: &Path) -> i64 {
        let bytes = fs::read(checkpoint.join(NAME)).unwrap_or_default();
        let commits = bytes.first_chunk().map_or(0, |bytes| i64::from_le_bytes(*bytes));
        if bytes == encode(commits).as_flattened() { commits } else { 0 }
    }
}

fn encode(commits: i64) -> [[u8; 8]; 2] {
    [commits, !commits].map(i64::to_le_bytes)
}
