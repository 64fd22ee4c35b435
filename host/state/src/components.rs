//! The checkpoint's copies of its plugins' latest versions, each named by its hash.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};
use wasmhost_core::{IoContext, Result, disk};
use wasmhost_sandbox::Wasm;

/// A batch's own sync may have to wait for ours, so ours are kept short.
const SYNCED_BYTES: usize = 512 << 10;

/// The folder of those copies.
#[derive(Clone)]
pub struct Components(PathBuf);

impl Components {
    /// Those of the checkpoint in this folder.
    pub(crate) fn of(checkpoint: &Path) -> Self {
        Self(checkpoint.join("plugins"))
    }

    /// That version, unless its copy is gone or damaged.
    pub fn get(&self, sha256: &str) -> Option<Wasm> {
        fs::read(self.path(sha256)).ok().map(Wasm::new).filter(|wasm| wasm.sha256() == sha256)
    }

    /// Does the slow part of keeping a version. The draft is removed if it is dropped.
    pub fn draft(&self, wasm: &Wasm) -> Result<TempPath> {
        disk::create_folder(&self.0)?;
        let mut draft = NamedTempFile::new_in(&self.0).doing("write to", &self.0)?;
        for part in wasm.bytes().chunks(SYNCED_BYTES) {
            let written = draft.write_all(part).and_then(|()| draft.as_file().sync_data());
            written.doing("write to", &self.0)?;
        }
        Ok(draft.into_temp_path())
    }

    /// Gives a draft its name.
    pub fn keep(&self, draft: TempPath, sha256: &str) -> Result<()> {
        let path = self.path(sha256);
        draft.persist(&path).map_err(|failed| failed.error).doing("write", &path)?;
        disk::sync(&self.0)
    }

    /// Deletes one version.
    pub fn remove(&self, sha256: &str) -> Result<()> {
        disk::remove(&self.path(sha256))
    }

    /// Removes all but these versions, and so what a crash has left behind.
    pub fn retain(&self, hashes: &[String]) -> Result<()> {
        let files = fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut others = files.filter(|file| hashes.iter().all(|hash| self.path(hash) != *file));
        others.try_for_each(|file| disk::remove(&file))
    }

    fn path(&self, sha256: &str) -> PathBuf {
        self.0.join(format!("{sha256}.wasm"))
    }
}
