//! Files that grow over several commits before they are published.
//!
//! Each commit stores the length and the checksum of every open draft, as a [`Held`] note. A start
//! cuts off what lies beyond that, since its batch did not commit.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::mem::take;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::checksum::Checksum;
use crate::connector::{CommitId, Held};
use crate::disk::{create_folder, remove, sync};
use crate::write_behind::WriteBehind;
use crate::{Error, IoContext, Result, from_json};

/// That of a draft's file. Between two commits, such a file only grows.
pub const EXTENSION: &str = "draft";

/// A batch may write to any number of drafts, but a process may hold only so many files open.
const MAX_OPEN_FILES: usize = 32;

/// The drafts of one output, in a folder of their own.
#[derive(Debug)]
pub struct Drafts {
    folder: PathBuf,
    interval: Duration,
    /// When all drafts were last closed. `None` has the next ones closed at once.
    last_roll: Option<Instant>,
    /// By a key of the owner's choice, such as a partition.
    open: BTreeMap<String, Draft>,
    files: HashMap<String, File>,
    begun: u64,
    /// The names of those that this batch has retired, and of those that the last one did.
    retired: Vec<String>,
    removable: Vec<String>,
    write_behind: WriteBehind,
    /// Each will be published as it stands, and so has to reach the disk in any case.
    pub are_final: bool,
}

/// One file that is not published yet.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Draft {
    /// Its name in the folder of drafts.
    pub name: String,
    /// The name under which it will be published.
    pub target: String,
    content: Checksum,
    /// How much of it the checkpoint vouches for.
    #[serde(skip)]
    committed_bytes: u64,
}

impl Draft {
    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.content.length
    }

    /// The CRC-32 of its bytes.
    pub fn crc(&self) -> u32 {
        self.content.crc
    }
}

impl Drafts {
    /// They are due at most every `interval`. It touches nothing yet.
    pub fn new(folder: PathBuf, interval: Duration) -> Self {
        Self {
            folder,
            interval,
            last_roll: None,
            open: BTreeMap::new(),
            files: HashMap::new(),
            begun: 0,
            retired: Vec::new(),
            removable: Vec::new(),
            write_behind: WriteBehind::default(),
            are_final: false,
        }
    }

    /// Where they are.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Takes up the drafts of an earlier run's [`Held::note`], and checks them. It changes nothing.
    pub fn resume(&mut self, note: &str) -> Result<()> {
        self.open = from_json(note)?;
        for draft in self.open.values_mut() {
            let path = self.folder.join(&draft.name);
            draft.committed_bytes = draft.content.length;
            if checksum(&path, draft.content.length)? != Some(draft.content) {
                let path = path.display();
                return Err(Error::Damaged(format!("{path} is gone, or not as it was written")));
            }
        }
        Ok(())
    }

    /// Removes all from the folder that no commit vouches for, and has the next drafts due at once.
    pub fn discard(&mut self) -> Result<()> {
        create_folder(&self.folder)?;
        let kept: HashSet<_> = self.open.values().map(|it| self.folder.join(&it.name)).collect();
        for entry in fs::read_dir(&self.folder).doing("list", &self.folder)? {
            let path = entry.doing("list", &self.folder)?.path();
            if !kept.contains(&path) {
                remove(&path)?;
            }
        }
        self.hurry();
        self.open.values().try_for_each(|draft| self.cut_back(draft))
    }

    /// Whether there is an open draft for `key`.
    pub fn has(&self, key: &str) -> bool {
        self.open.contains_key(key)
    }

    /// Adds `bytes` to the draft for `key`, and gives its length. A new one gets that `target`.
    pub fn append(
        &mut self,
        batch: &CommitId,
        key: &str,
        target: impl FnOnce() -> String,
        bytes: &[u8],
    ) -> Result<u64> {
        let draft = self.open.entry(key.into()).or_insert_with(|| {
            self.begun += 1;
            let name = format!("{batch}-{}.{EXTENSION}", self.begun);
            Draft { name, target: target(), content: Checksum::default(), committed_bytes: 0 }
        });
        let path = self.folder.join(&draft.name);
        let create = || File::options().create(true).append(true).open(&path);
        let mut file = self.files.remove(key).map_or_else(create, Ok).doing("create", &path)?;
        file.write_all(bytes).doing("write", &path)?;
        draft.content = draft.content.and(bytes);
        if self.are_final {
            self.write_behind.note(&path, bytes.len())?;
        }
        if self.files.len() == MAX_OPEN_FILES {
            self.files.clear();
        }
        self.files.insert(key.into(), file);
        Ok(draft.content.length)
    }

    /// Ends the draft for `key`. The caller publishes it as it stands, or [retires](Self::retire) it.
    pub fn close(&mut self, key: &str) -> Option<Draft> {
        self.files.remove(key);
        self.open.remove(key)
    }

    /// The same for all of them.
    pub fn close_all(&mut self) -> Vec<Draft> {
        self.files.clear();
        take(&mut self.open).into_values().collect()
    }

    /// The same, but only if the interval has passed. It then begins again.
    pub fn close_if_due(&mut self) -> Vec<Draft> {
        if self.open.is_empty() || self.last_roll.is_some_and(|it| it.elapsed() < self.interval) {
            return Vec::new();
        }
        self.last_roll = Some(Instant::now());
        self.close_all()
    }

    /// Has them due at once.
    pub fn hurry(&mut self) {
        self.last_roll = None;
    }

    /// Gives up a closed draft. What the last commit vouches for stays until the next is made.
    pub fn retire(&mut self, draft: Draft) -> Result<()> {
        if draft.committed_bytes == 0 {
            return remove(&self.folder.join(draft.name));
        }
        self.cut_back(&draft).map(|()| self.retired.push(draft.name))
    }

    fn cut_back(&self, draft: &Draft) -> Result<()> {
        let path = self.folder.join(&draft.name);
        let file = File::options().write(true).open(&path);
        file.and_then(|file| file.set_len(draft.committed_bytes)).doing("write", &path)
    }

    /// Makes the open drafts durable, for the commit that ends the batch.
    pub fn sync(&mut self) -> Result<()> {
        self.remove_retired()?;
        self.removable = take(&mut self.retired);
        self.write_behind.finish()?;
        let has_new = self.open.values().any(|draft| draft.committed_bytes == 0);
        for draft in self.open.values_mut().filter(|it| it.committed_bytes < it.content.length) {
            sync(&self.folder.join(&draft.name))?;
            draft.committed_bytes = draft.content.length;
        }
        if has_new { sync(&self.folder) } else { Ok(()) }
    }

    /// What that commit must store.
    pub fn held(&self) -> Result<Option<Held>> {
        if self.open.is_empty() {
            return Ok(None);
        }
        let due = self.last_roll.map_or_else(Instant::now, |last| last + self.interval);
        Ok(Some(Held { note: serde_json::to_string(&self.open)?, due }))
    }

    /// Removes the drafts that were retired before that commit, once it is made.
    pub fn remove_retired(&mut self) -> Result<()> {
        self.removable.drain(..).try_for_each(|name| remove(&self.folder.join(name)))
    }
}

/// That of the first `length` bytes of a file, if it exists.
fn checksum(path: &Path, length: u64) -> Result<Option<Checksum>> {
    match File::open(path).and_then(|file| Checksum::of(file.take(length))) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        found => found.map(Some).doing("read", path),
    }
}
