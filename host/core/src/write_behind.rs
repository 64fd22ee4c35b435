//! Syncs large files while they are still being written, so that the disk works while we do, and
//! the sync at the end of a batch finds little left.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use rustix::fs::{Advice, fadvise};

use crate::{IoContext, Result};

/// A round of syncing begins when a file has grown by this much. It takes along the files that have
/// grown by a quarter of that.
const ROUND_BYTES: usize = 4 << 20;

/// Syncs growing files on a thread of its own, one round at a time.
#[derive(Debug, Default)]
pub struct WriteBehind {
    /// What each file has gained since its last round began.
    grown: HashMap<PathBuf, usize>,
    round: Option<JoinHandle<Result<()>>>,
}

impl WriteBehind {
    /// Notes that the file at `path` has grown by `bytes`. It never waits for the disk.
    pub fn note(&mut self, path: &Path, bytes: usize) -> Result<()> {
        let grown = self.grown.entry(path.into()).or_default();
        *grown += bytes;
        if *grown < ROUND_BYTES || self.round.as_ref().is_some_and(|it| !it.is_finished()) {
            return Ok(());
        }
        self.wait()?;
        let due = self.grown.extract_if(|_, grown| *grown >= ROUND_BYTES / 4);
        let due = Vec::from_iter(due.map(|(path, _)| path));
        let round = move || due.iter().try_for_each(|path| sync_and_release(path));
        let thread = thread::Builder::new().name("write-behind".into());
        self.round = Some(thread.spawn(round).doing("start to sync", path)?);
        Ok(())
    }

    /// Forgets all files. The system tells of a failed write only once, so no later sync of them
    /// can be trusted unless this succeeds.
    pub fn finish(&mut self) -> Result<()> {
        self.grown.clear();
        self.wait()
    }

    fn wait(&mut self) -> Result<()> {
        let Some(round) = self.round.take() else { return Ok(()) };
        round.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

fn sync_and_release(path: &Path) -> Result<()> {
    let file = File::open(path).doing("sync", path)?;
    file.sync_data().doing("sync", path)?;
    // Output would otherwise push the input out of the page cache. It is only advice.
    _ = fadvise(&file, 0, None, Advice::DontNeed);
    Ok(())
}
