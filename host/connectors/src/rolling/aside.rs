//! Makes the files of a replacement, beside those that its sink goes on making.

use std::path::PathBuf;

use wasmhost_core::connector::CommitId;
use wasmhost_core::pool::Pool;
use wasmhost_core::scratch::ScratchFolder;
use wasmhost_core::{Result, disk};

use super::{FilePart, Files, Made, Placement, Roller};

/// To its roller, all that is written is one batch.
pub struct Aside {
    roller: Roller,
    _drafts: Option<ScratchFolder>,
}

impl Aside {
    /// Its drafts go in `folder` only if they must. That may be in a checkpoint, which would upload them.
    pub fn new(files: Files, folder: PathBuf, placement: Placement, pool: &Pool) -> Result<Self> {
        disk::create_folder(&folder)?;
        let is_in_place = matches!(placement, Placement::InPlace);
        let scratch = (!is_in_place).then(ScratchFolder::new).transpose()?;
        let folder = scratch.as_ref().map_or(folder, |scratch| scratch.path().into());
        Ok(Self { roller: Roller::new(files, folder, placement, pool), _drafts: scratch })
    }

    pub fn write(&mut self, batch: &CommitId, part: FilePart) -> Result<()> {
        self.roller.write(batch, part)
    }

    pub fn finish(&mut self, batch: &CommitId) -> Result<Vec<Made>> {
        self.roller.roll();
        self.roller.stage(batch)
    }
}

impl Drop for Aside {
    fn drop(&mut self) {
        self.roller.abandon();
    }
}
