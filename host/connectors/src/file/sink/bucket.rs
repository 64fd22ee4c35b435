//! A prefix in an object store as a destination.
//!
//! A store has no rename. Objects are staged under a hidden prefix, and once they are committed the
//! store copies each into place, where it appears whole.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::env::temp_dir;
use std::fs::File;
use std::io::{self, Write};
use std::mem::take;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use wasmhost_core::connector::{CommitId, Staged, Watch};
use wasmhost_core::failure_point::FailurePoint;
use wasmhost_core::{Diagnostic, Error, IoContext, Result, from_json};
use wasmhost_formats::Writer;
use wasmhost_objects::{Location, Transfer, Upload};

use super::destination::{Destination, MAX_NAME, OWN_FOLDER, gone, taken};
use super::mark::Mark;
use super::spool::{Extents, Spool};
use crate::file::hive::Room;
use crate::file::listing::is_partition;

/// S3's limits: the length of a key, and the size of an object that one request can copy.
const MAX_KEY_BYTES: usize = 1024;
const MAX_OBJECT_BYTES: u64 = 5 << 30;

pub struct Bucket {
    root: Location,
    is_plain: bool,
    mark: Mark,
    /// Tells this run from any other.
    writer: String,
    /// Nobody else can then remove what it stages, without keeping it from marking that.
    has_claimed: bool,
    spool: Option<Spool>,
    drafts: BTreeMap<String, Draft>,
    withdrawn: BTreeSet<String>,
}

struct Draft {
    staged_name: String,
    /// Plain text goes here directly once it fills a part, and so is sent while the batch goes on.
    upload: Upload,
    spooled: Extents,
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
    pub fn new(url: &Path, writer: &Writer) -> Result<Self, Diagnostic> {
        Ok(Self {
            root: Location::open(url)?,
            is_plain: writer.is_plain(),
            mark: Mark::default(),
            writer: CommitId::new(0).id,
            has_claimed: false,
            spool: None,
            drafts: BTreeMap::new(),
            withdrawn: BTreeSet::new(),
        })
    }

    fn own(&self, name: &str) -> Result<Location> {
        self.root.join(OWN_FOLDER)?.join(name)
    }

    fn read_mark(&self) -> Result<Mark> {
        self.own("staged")?.probe()?;
        Mark::read(&self.own("mark")?)
    }

    fn set_mark(&mut self, commit: Option<CommitId>) -> Result<()> {
        match self.mark.replace(&self.own("mark")?, commit, &self.writer)? {
            true => Ok(()),
            // That may be a copy of this job which is about to end, so a restart is worth a try.
            false => Err(Error::Failed(taken(&self.root).message)),
        }
    }

    fn staged_names(&self) -> Result<HashSet<String>> {
        Ok(self.own("staged")?.list().wait()?.into_iter().map(|object| object.name).collect())
    }
}

impl Destination for Bucket {
    fn room(&self, file: &str) -> Room {
        let taken = self.root.to_string().len() + file.len();
        Room { name: MAX_NAME, route: MAX_KEY_BYTES.saturating_sub(taken) }
    }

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
        self.own("staged")?.delete(left).wait()
    }

    fn schema(&self) -> Result<Vec<u8>> {
        Ok(self.own("schema")?.get().wait()?.map(|(json, _)| json.into()).unwrap_or_default())
    }

    fn set_schema(&self, json: Vec<u8>) -> Result<()> {
        self.own("schema")?.put(json).wait()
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

    fn has_begun(&self, name: &str) -> bool {
        self.drafts.contains_key(name)
    }

    fn append(&mut self, batch: &CommitId, name: &str, bytes: &[u8]) -> Result<()> {
        let draft = match self.drafts.get_mut(name) {
            Some(draft) => draft,
            None => {
                let staged_name = format!("{batch}-{}.tmp", self.drafts.len());
                let upload = Upload::new(self.own("staged")?.join(&staged_name)?);
                let draft = Draft { staged_name, upload, spooled: Extents::default() };
                self.drafts.entry(name.into()).or_insert(draft)
            }
        };
        let mut add = || {
            if draft.upload.size() > 0 {
                return draft.upload.write_all(bytes);
            }
            let spool = self.spool.take().map_or_else(Spool::new, Ok)?;
            let spool = self.spool.insert(spool);
            spool.append(&mut draft.spooled, bytes)?;
            if self.is_plain && draft.spooled.bytes >= Upload::PART_BYTES {
                io::copy(&mut spool.read(take(&mut draft.spooled)), &mut draft.upload)?;
            }
            Ok(())
        };
        add().doing("write to", &temp_dir())
    }

    fn withdraw(&mut self, name: &str) {
        self.withdrawn.insert(name.into());
    }

    fn stage(&mut self, writer: &Writer) -> Result<Option<Staged>> {
        let Some(spool) = self.spool.take() else { return Ok(None) };
        let (mut moves, mut uploads) = (Vec::new(), Vec::new());
        for (to, Draft { staged_name, mut upload, spooled }) in take(&mut self.drafts) {
            writer.finish(spool.read(spooled), &mut upload).doing("read from", &temp_dir())?;
            let size = upload.size();
            if size > MAX_OBJECT_BYTES {
                let root = &self.root;
                return Err(Error::Failed(format!("{root}/{to} would be over the limit of 5 GiB")));
            }
            uploads.push(upload.finish()?);
            moves.push(Move { from: Some(staged_name), to, size });
        }
        uploads.into_iter().try_for_each(Transfer::wait)?;
        moves.extend(take(&mut self.withdrawn).into_iter().map(|to| Move {
            from: None,
            to,
            size: 0,
        }));
        Ok(Some(Staged(serde_json::to_string(&moves)?)))
    }

    fn publish(&mut self, batch: &CommitId, staged: &Staged) -> Result<()> {
        let moves: Vec<Move> = from_json(&staged.0)?;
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
        let (hidden, mut copies, mut spent) = (self.own("staged")?, Vec::new(), Vec::new());
        for Move { from, to, size } in moves {
            match from {
                Some(from) => {
                    copies.push((hidden.join(&from)?.copy_to(self.root.join(&to)?, size), to));
                    spent.push(format!("{OWN_FOLDER}/staged/{from}"));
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
