//! A local folder as a destination. Its files are renamed into place, under a lock.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};
use wasmhost_core::connector::{CommitId, Staged, Watch};
use wasmhost_core::failure_point::FailurePoint;
use wasmhost_core::staging::{Move, Staging};
use wasmhost_core::{IoContext, Result, disk, from_json};

use super::destination::{Destination, MARK, OWN_FOLDER, SCHEMA, STAGED, gone, taken};
use super::exchange::{exchange_folders, rehearse};
use crate::file::listing::is_partition;
use crate::rolling::{Made, Placement};

pub struct Folder {
    path: PathBuf,
    staging: Staging,
    _lock: Option<File>,
}

impl Folder {
    pub fn new(path: &Path) -> Self {
        let staging = Staging::new(path.join(OWN_FOLDER).join(STAGED), path.into());
        Self { path: path.into(), staging, _lock: None }
    }

    fn own(&self, name: &str) -> PathBuf {
        self.path.join(OWN_FOLDER).join(name)
    }

    fn mark(&self) -> Result<Option<CommitId>> {
        let path = self.own(MARK);
        match fs::read(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            read => read.and_then(|json| Ok(serde_json::from_slice(&json)?)).doing("read", &path),
        }
    }
}

impl Destination for Folder {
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

    /// That goes with the drafts, whose folder it shares.
    fn discard(&mut self) -> Result<()> {
        Ok(())
    }

    fn schema(&self) -> Result<Vec<u8>> {
        Ok(fs::read(self.own(SCHEMA)).unwrap_or_default())
    }

    fn set_schema(&self, json: Vec<u8>) -> Result<()> {
        disk::replace(&self.own(SCHEMA), |file| file.write_all(&json))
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

    fn workplace(&self, _: &Path) -> Result<(PathBuf, Placement)> {
        Ok((self.own(STAGED), Placement::InPlace))
    }

    fn stage(
        &self,
        replaced: Vec<String>,
        files: Vec<Made>,
        withdrawn: Vec<String>,
    ) -> Result<Option<Staged>> {
        let moves = files.into_iter().map(|file| Move::new(file.name, file.target, file.crc));
        let [before, after] =
            [replaced, withdrawn].map(|names| names.into_iter().map(Move::removal));
        self.staging.stage(&Vec::from_iter(before.chain(moves).chain(after)))
    }

    fn gap(&self, partition: &Path) -> Option<String> {
        let cause = rehearse(&self.path, &self.own(STAGED), partition).err()?;
        Some(format!(
            "{} cannot be exchanged at once: {cause}",
            self.path.join(partition).display()
        ))
    }

    fn verify(&self, staged: &Staged) -> Result<()> {
        self.staging.verify(staged)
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
            disk::replace(&self.own(MARK), |file| file.write_all(&json))?;
            FailurePoint::Marked.pass();
        }
        let moves: Vec<Move> = from_json(&staged.0)?;
        let replaced = Vec::from_iter(moves.iter().take_while(|it| it.from.is_none()));
        if !replaced.is_empty() {
            exchange_folders(&self.path, &self.own(STAGED), &moves)?;
        }
        self.staging.publish(staged)?;
        for partition in replaced.iter().flat_map(|it| Path::new(&it.to).ancestors().skip(1)) {
            // It stays if anything is left in it, as there always is in the sink's own.
            _ = fs::remove_dir(self.path.join(partition));
        }
        Ok(())
    }
}
