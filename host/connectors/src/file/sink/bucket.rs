//! A prefix in an object store as a destination.
//!
//! A store has no rename. Objects are staged under a hidden prefix, and once they are committed the
//! store copies each into place, where it appears whole.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use wasmhost_core::connector::{CommitId, Staged, Watch};
use wasmhost_core::failure_point::FailurePoint;
use wasmhost_core::{Error, Result, from_json};
use wasmhost_objects::Location;

use super::destination::{Destination, MARK, OWN_FOLDER, SCHEMA, STAGED, gone, taken};
use super::mark::Mark;
use crate::file::listing::is_partition;
use crate::rolling::{Made, Placement};
use crate::store::Store;

/// The size of an object that one request to S3 can copy.
const MAX_OBJECT_BYTES: u64 = 5 << 30;

pub struct Bucket {
    root: Location,
    mark: Mark,
    /// Tells this run from any other.
    writer: String,
    /// Nobody else can then remove what it stages, without keeping it from marking that.
    has_claimed: bool,
}

#[derive(Serialize, Deserialize)]
struct Move {
    /// `None` removes the visible object.
    from: Option<String>,
    to: String,
    #[serde(default)]
    size: u64,
}

impl Bucket {
    pub fn new(root: Location) -> Self {
        Self { root, mark: Mark::default(), writer: CommitId::new(0).id, has_claimed: false }
    }

    fn own(&self, name: &str) -> Result<Location> {
        self.root.join(OWN_FOLDER)?.join(name)
    }

    fn read_mark(&self) -> Result<Mark> {
        self.own(STAGED)?.probe()?;
        Mark::read(&self.own(MARK)?)
    }

    fn set_mark(&mut self, commit: Option<CommitId>) -> Result<()> {
        match self.mark.replace(&self.own(MARK)?, commit, &self.writer)? {
            true => Ok(()),
            // That may be a copy of this job which is about to end, so a restart is worth a try.
            false => Err(Error::Failed(taken(&self.root).message)),
        }
    }

    fn staged_names(&self) -> Result<HashSet<String>> {
        Ok(self.own(STAGED)?.list().wait()?.into_iter().map(|object| object.name).collect())
    }
}

impl Destination for Bucket {
    fn peek(&self) -> Result<Option<CommitId>> {
        Ok(self.read_mark()?.commit)
    }

    fn open(&mut self, watch: &Watch) -> Result<Option<CommitId>> {
        self.root = self.root.watched(watch);
        self.mark = self.read_mark()?;
        Ok(self.mark.commit.clone())
    }

    fn discard(&mut self) -> Result<()> {
        // Listed before the claim, so that none is of a run that takes over after it.
        let left = self.staged_names()?;
        self.set_mark(self.mark.commit.clone())?;
        self.has_claimed = true;
        self.own(STAGED)?.delete(left).wait()
    }

    fn schema(&self) -> Result<Vec<u8>> {
        Ok(self.own(SCHEMA)?.get().wait()?.map(|(json, _)| json.into()).unwrap_or_default())
    }

    fn set_schema(&self, json: Vec<u8>) -> Result<()> {
        self.own(SCHEMA)?.put(json).wait()
    }

    fn holds(&self, name: &str) -> Result<bool> {
        Ok(self.root.join(name)?.head().wait()?.is_some())
    }

    fn files(&self) -> Result<Vec<PathBuf>> {
        let names = self.root.list().wait()?.into_iter().map(|object| PathBuf::from(object.name));
        Ok(names.filter(|name| name.parent().into_iter().flatten().all(is_partition)).collect())
    }

    fn read(&self, name: &Path) -> Option<File> {
        let location = self.root.join(name.to_str()?).ok()?;
        let object = location.head().wait().ok()??;
        location.download(&object, tempfile::tempfile().ok()?).wait().ok()?.ok()?
    }

    fn workplace(&self, outbox: &Path) -> Result<(PathBuf, Placement)> {
        Ok((outbox.into(), Placement::Staged(Store::Prefix(self.own(STAGED)?))))
    }

    fn stage(
        &self,
        replaced: Vec<String>,
        files: Vec<Made>,
        withdrawn: Vec<String>,
    ) -> Result<Option<Staged>> {
        if let Some(Made { target, .. }) = files.iter().find(|it| it.size > MAX_OBJECT_BYTES) {
            let root = &self.root;
            return Err(Error::Failed(format!("{root}/{target} would be over the limit of 5 GiB")));
        }
        let copy = |Made { name, target, size, .. }| Move { from: Some(name), to: target, size };
        let [before, after] = [replaced, withdrawn]
            .map(|names| names.into_iter().map(|to| Move { from: None, to, size: 0 }));
        let moves = Vec::from_iter(before.chain(files.into_iter().map(copy)).chain(after));
        Ok(Some(Staged(serde_json::to_string(&moves)?)))
    }

    fn gap(&self, _: &Path) -> Option<String> {
        Some("an object store replaces only one file at a time".into())
    }

    /// The store keeps checksums of its own.
    fn verify(&self, _: &Staged) -> Result<()> {
        Ok(())
    }

    fn publish(&mut self, batch: &CommitId, staged: &Staged) -> Result<()> {
        let mut moves: Vec<Move> = from_json(&staged.0)?;
        if self.mark.commit.as_ref() != Some(batch) {
            if !self.has_claimed {
                let present = self.staged_names()?;
                let is_whole = moves.iter().flat_map(|it| &it.from).all(|it| present.contains(it));
                // The run before may have published them since we read its mark.
                if !is_whole && self.read_mark()?.commit.as_ref() != Some(batch) {
                    return Err(gone(batch, &self.root));
                }
            }
            self.set_mark(Some(batch.clone()))?;
            FailurePoint::Marked.pass();
        }
        if let replaced @ 1.. = moves.iter().take_while(|it| it.from.is_none()).count() {
            self.root.delete(Vec::from_iter(moves.drain(..replaced).map(|it| it.to))).wait()?;
        }
        let (hidden, mut copies, mut spent) = (self.own(STAGED)?, Vec::new(), Vec::new());
        for Move { from, to, size } in moves {
            match from {
                Some(from) => {
                    copies.push((hidden.join(&from)?.copy_to(self.root.join(&to)?, size), to));
                    spent.push(format!("{OWN_FOLDER}/{STAGED}/{from}"));
                }
                None => spent.push(to),
            }
        }
        // One that is gone was copied by another run. After a restart, a reader may have removed that.
        for (copy, to) in copies {
            if copy.wait()? {
                FailurePoint::Renamed.pass();
            } else if self.has_claimed && !self.holds(&to)? {
                return Err(gone(batch, &self.root));
            }
        }
        self.root.delete(spent).wait()
    }
}
