//! The number of commits, noted once more outside the database.
//!
//! If SQLite's log is lost or damaged, the database quietly goes back to an earlier commit. The
//! witness is written after each commit, so it can only be ahead if that happened.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use wasmhost_core::{IoContext, Result};

const NAME: &str = "witness";

pub struct Witness(File);

impl Witness {
    pub fn open(checkpoint: &Path) -> Result<Self> {
        let path = checkpoint.join(NAME);
        let file = File::options().create(true).write(true).truncate(false).open(&path);
        file.doing("create", &path).map(Self)
    }

    /// If this fails or is not synced, the witness may lag, which is always allowed.
    pub fn note(&self, commits: i64, must_sync: bool) {
        if self.0.write_all_at(encode(commits).as_flattened(), 0).is_ok() && must_sync {
            _ = self.0.sync_data();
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
