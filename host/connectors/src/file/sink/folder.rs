//! A local folder as a destination. Its files are renamed into place, under a lock.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};
use wasmhost_core::connector::{CommitId, Staged, Watch};
use wasmhost_core::failure_point::FailurePoint;
use wasmhost_core::staging::Staging;
use wasmhost_core::{IoContext, Result, disk};
use wasmhost_formats::Writer;

use super::destination::{Destination, MAX_NAME, OWN_FOLDER, gone, taken};
use crate::file::hive::Room;
use crate::file::listing::is_partition;

pub struct Folder {
    path: PathBuf,
    staging: Staging,
    _lock: Option<File>,
}

impl Folder {
    pub fn new(path: &Path, writer: &Writer) -> Self {
        let mut staging = Staging::new(path.join(OWN_FOLDER).join("staged"), path.into());
        staging.holds_drafts = !writer.is_plain();
        Self { path: path.into(), staging, _lock: None }
    }

    fn own(&self, name: &str) -> PathBuf {
        self.path.join(OWN_FOLDER).join(name)
    }

    fn mark(&self) -> Result<Option<CommitId>> {
        let path = self.own("mark");
        match fs::read(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            read => read.and_then(|json| Ok(serde_json::from_slice(&json)?)).doing("read", &path),
        }
    }
}

impl Destination for Folder {
    /// It holds however the folder is reached.
    fn room(&self, file: &str) -> Room {
        let full = std::path::absolute(&self.path).unwrap_or_default();
        let taken = [&self.path, &full].map(|it| it.join(file).as_os_str().len());
        let system = full.ancestors().find_map(|above| rustix::fs::statvfs(above).ok());
        let name = system.map(|it| it.f_namemax as usize).filter(|max| (1..MAX_NAME).contains(max));
        Room {
            name: name.unwrap_or(MAX_NAME),
            route: disk::MAX_PATH_BYTES.saturating_sub(taken[0].max(taken[1])),
        }
    }

    fn peek(&self) -> Result<Option<CommitId>> {
        disk::check_place(&self.path.join(OWN_FOLDER))?;
        self.mark()
    }

    fn open(&mut self, _: &Watch) -> Result<Option<CommitId>> {
        disk::check_place(&self.path.join(OWN_FOLDER))?;
        disk::create_folder(&self.path.join(OWN_FOLDER))?;
        let lock = disk::claim(&self.own("lock"))?;
        self._lock = Some(lock.ok_or_else(|| taken(self.path.display()))?);
        self.mark()
    }

    fn discard(&mut self) -> Result<()> {
        self.staging.discard()
    }

    fn schema(&self) -> Result<Vec<u8>> {
        Ok(fs::read(self.own("schema")).unwrap_or_default())
    }

    fn set_schema(&self, json: Vec<u8>) -> Result<()> {
        disk::replace(&self.own("schema"), |file| file.write_all(&json))
    }

    fn holds(&self, name: &str) -> Result<bool> {
        Ok(self.path.join(name).exists())
    }

    fn files(&self) -> Result<Vec<PathBuf>> {
        let is_file = |entry: &DirEntry| !entry.file_type().is_dir();
        let entries = WalkDir::new(&self.path).min_depth(1).into_iter();
        let entries = entries.filter_entry(|it| is_file(it) || is_partition(it.file_name()));
        let files = entries.flatten().filter(is_file);
        Ok(files.filter_map(|it| Some(it.path().strip_prefix(&self.path).ok()?.into())).collect())
    }

    fn read(&self, name: &Path) -> Option<File> {
        File::open(self.path.join(name)).ok()
    }

    fn has_begun(&self, name: &str) -> bool {
        self.staging.has_begun(name)
    }

    fn append(&mut self, batch: &CommitId, name: &str, bytes: &[u8]) -> Result<()> {
        self.staging.append(batch, name, bytes)
    }

    fn withdraw(&mut self, name: &str) {
        self.staging.withdraw(name);
    }

    fn stage(&mut self, writer: &Writer) -> Result<Option<Staged>> {
        if self.staging.holds_drafts {
            self.staging.rewrite(|draft, file| writer.finish(draft, file))?;
        }
        self.staging.stage()
    }

    fn publish(&mut self, batch: &CommitId, staged: &Staged) -> Result<()> {
        if self.mark()?.as_ref() == Some(batch) {
            // The run that wrote it may have ended before it was synced.
            disk::sync(&self.path.join(OWN_FOLDER))?;
        } else {
            if !self.staging.holds_all(staged)? {
                return Err(gone(batch, self.path.display()));
            }
            let json = serde_json::to_vec(batch)?;
            disk::replace(&self.own("mark"), |file| file.write_all(&json))?;
            FailurePoint::Marked.pass();
        }
        self.staging.publish(staged)
    }
}
