//! Files that are written out of sight, and appear whole or not at all.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{self, Write};
use std::mem::take;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tracing::warn;

use crate::connector::{CommitId, Staged};
use crate::disk::{MAX_PATH_BYTES, create_folder, empty_folder, move_deep, remove, sync};
use crate::failure_point::FailurePoint;
use crate::write_behind::WriteBehind;
use crate::{IoContext, Result};

/// A batch may write to any number of files, but a process may hold only so many open.
const MAX_OPEN_FILES: usize = 32;

/// A hidden folder whose files are renamed into a visible one on the same file system.
#[derive(Debug)]
pub struct Staging {
    hidden: PathBuf,
    visible: PathBuf,
    /// The hidden name of each file of this batch, by its path within `visible`.
    names: BTreeMap<String, String>,
    /// The visible files that this batch takes away, unless it replaces them.
    withdrawn: BTreeSet<String>,
    open: HashMap<String, File>,
    write_behind: WriteBehind,
    /// Its files will be [rewritten](Self::rewrite), and so need never reach the disk.
    pub holds_drafts: bool,
}

#[derive(Serialize, Deserialize)]
struct Move {
    /// `None` removes the visible file.
    from: Option<String>,
    to: String,
}

impl Staging {
    /// Touches nothing yet.
    pub fn new(hidden: PathBuf, visible: PathBuf) -> Self {
        Self {
            hidden,
            visible,
            names: BTreeMap::new(),
            withdrawn: BTreeSet::new(),
            open: HashMap::new(),
            write_behind: WriteBehind::default(),
            holds_drafts: false,
        }
    }

    /// Leaves the hidden folder in place, and empty.
    pub fn discard(&mut self) -> Result<()> {
        empty_folder(&self.hidden)
    }

    /// Whether this batch has begun the file that will appear at `target`.
    pub fn has_begun(&self, target: &str) -> bool {
        self.names.contains_key(target)
    }

    /// Adds `bytes` to the file that will appear at `target` within the visible folder.
    pub fn append(&mut self, batch: &CommitId, target: &str, bytes: &[u8]) -> Result<()> {
        let count = self.names.len();
        let name =
            self.names.entry(target.into()).or_insert_with(|| format!("{batch}-{count}.tmp"));
        let path = self.hidden.join(&name);
        let create = || File::options().create(true).append(true).open(&path);
        let mut file = self.open.remove(name).map_or_else(create, Ok).doing("create", &path)?;
        file.write_all(bytes).doing("write", &path)?;
        if !self.holds_drafts {
            self.write_behind.note(&path, bytes.len())?;
        }
        if self.open.len() == MAX_OPEN_FILES {
            self.open.clear();
        }
        self.open.insert(name.clone(), file);
        Ok(())
    }

    /// Replaces each file of this batch with what `make` writes from it, one at a time.
    pub fn rewrite(&mut self, make: impl Fn(File, File) -> io::Result<()>) -> Result<()> {
        self.open.clear();
        for name in self.names.values_mut() {
            let draft = self.hidden.join(&name);
            name.insert_str(0, "made-");
            let made = self.hidden.join(&name);
            let file = File::create(&made).doing("create", &made)?;
            make(File::open(&draft).doing("read", &draft)?, file).doing("write", &made)?;
            remove(&draft)?;
        }
        Ok(())
    }

    /// Has the file at `target` go when the batch is published, unless the batch writes it anew.
    pub fn withdraw(&mut self, target: &str) {
        self.withdrawn.insert(target.into());
    }

    /// Syncs the files of this batch, and lists them.
    pub fn stage(&mut self) -> Result<Option<Staged>> {
        if self.names.is_empty() && self.withdrawn.is_empty() {
            return Ok(None);
        }
        self.open.clear();
        self.write_behind.finish()?;
        let (names, mut withdrawn) = (take(&mut self.names), take(&mut self.withdrawn));
        names.values().try_for_each(|name| sync(&self.hidden.join(name)))?;
        withdrawn.retain(|target| !names.contains_key(target));
        let moves = names.into_iter().map(|(to, from)| Move { from: Some(from), to });
        let moves: Vec<_> =
            moves.chain(withdrawn.into_iter().map(|to| Move { from: None, to })).collect();
        sync(&self.hidden)?;
        Ok(Some(Staged(serde_json::to_string(&moves)?)))
    }

    /// Whether every staged file is still waiting to be published.
    pub fn holds_all(&self, staged: &Staged) -> Result<bool> {
        let moves: Vec<Move> = serde_json::from_str(&staged.0)?;
        Ok(moves.iter().flat_map(|file| &file.from).all(|from| self.hidden.join(from).exists()))
    }

    /// Renames the staged files into place. One that is gone was renamed by an earlier attempt.
    pub fn publish(&self, staged: &Staged) -> Result<()> {
        let mut folders = BTreeSet::new();
        for file in serde_json::from_str::<Vec<Move>>(&staged.0)? {
            let to = self.visible.join(file.to);
            // Release 0.1 could commit such a file, and what is committed must be published.
            if let Some(from) = file.from.as_ref().filter(|_| to.as_os_str().len() > MAX_PATH_BYTES)
            {
                move_deep(&self.hidden.join(from), &to).doing("publish", &to)?;
                warn!("most programs cannot open a file with so long a path: {}", to.display());
                continue;
            }
            let folder = to.parent().unwrap_or(&self.visible);
            if folders.insert(folder.to_owned()) {
                create_folder(folder)?;
            }
            match file.from.map(|from| self.hidden.join(from)) {
                None => remove(&to)?,
                Some(from) if from.try_exists().doing("find", &from)? => {
                    fs::rename(&from, &to).doing("publish", &to)?;
                }
                Some(_) => continue,
            }
            FailurePoint::Renamed.pass();
        }
        folders.iter().try_for_each(|folder| sync(folder))
    }
}
