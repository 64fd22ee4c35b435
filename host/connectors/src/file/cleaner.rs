//! Removes or archives files that have been read, as the option `cleanSource` asks.
//!
//! It acts only after the commit that holds a file's last record, and says that the file is about
//! to go. After a crash the next scan finds the file read, and hands it over again.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tracing::warn;
use wasmhost_core::declaration::{OptionReader, one_of};
use wasmhost_core::{Diagnostic, Result, disk};
use wasmhost_objects::is_url;

use super::archive::{move_into, within};
use super::ledger::{Key, Ledger};
use super::listing::{Found, would_list};
use super::stamp::Stamp;

pub struct Cleaner {
    /// `None` deletes.
    archive: Option<PathBuf>,
    spent: HashMap<PathBuf, Spent>,
    /// Those that go after the next commit.
    chosen: Vec<(PathBuf, Spent)>,
    /// Those that stay, and have been reported.
    kept: HashSet<PathBuf>,
    /// A reader that never commits, such as `plugin diff`, never sweeps and must not wait to.
    has_swept: bool,
    /// The last sweep has left the ledger something to commit.
    has_forgotten: bool,
}

/// A file that has been read.
struct Spent {
    key: Key,
    stamp: Stamp,
    /// When it will have been quiet for long enough.
    due: Instant,
}

impl Cleaner {
    /// For the files under `root`, if the options ask for one. Paths are relative to `base`.
    pub fn new(root: Option<&Path>, base: &Path, options: &mut OptionReader) -> Option<Self> {
        let ways = [("off", None), ("delete", Some(false)), ("archive", Some(true))];
        let archives = options.get("cleanSource", one_of(&ways)).flatten();
        let archive = options.get("sourceArchiveDir", |path| crate::local_path(base, path));
        let (archives, root) = (archives?, root?);
        let archive = archive.filter(|_| archives);
        let problem = match &archive {
            _ if is_url(root) => {
                "`cleanSource` is not supported in an object store; use a lifecycle rule"
            }
            _ if !root.is_dir() => "`cleanSource` needs a folder as its `path`",
            None if archives => "cleanSource = 'archive' needs the option `sourceArchiveDir`",
            Some(archive)
                if would_list(root, archive) || would_list(root, &within(archive, root)) =>
            {
                "files in `sourceArchiveDir` would be read again; put it outside the `path`"
            }
            _ => {
                return Some(Self {
                    archive,
                    spent: HashMap::new(),
                    chosen: Vec::new(),
                    kept: HashSet::new(),
                    has_swept: false,
                    has_forgotten: false,
                });
            }
        };
        options.refuse(Diagnostic::new(problem));
        None
    }

    /// Takes over a file that has been read to its end, for once it has been `quiet` that long.
    pub fn note(&mut self, key: Key, file: &Found, has_lost: bool, quiet: Duration) {
        if has_lost {
            return self.keep(&file.path, "it has a rejected record that could not be kept whole");
        }
        if self.spent.get(&file.path).is_none_or(|it| (it.key, it.stamp) != (key, file.stamp)) {
            let wait = quiet.saturating_sub(file.stamp.since_modified().unwrap_or_default());
            let spent = Spent { key, stamp: file.stamp, due: Instant::now() + wait };
            self.spent.insert(file.path.clone(), spent);
        }
    }

    /// How long until it needs a commit.
    pub fn wait(&self) -> Option<Duration> {
        if self.has_forgotten {
            return Some(Duration::ZERO);
        }
        let soonest = self.spent.values().map(|it| it.due).min().filter(|_| self.has_swept)?;
        Some(soonest.saturating_duration_since(Instant::now()))
    }

    /// Notes in `ledger` the files that are due, before it is committed.
    pub fn choose(&mut self, ledger: &mut Ledger) {
        let now = Instant::now();
        let mut due: Vec<_> = self.spent.extract_if(|_, it| it.due <= now).collect();
        let open = if due.is_empty() { HashSet::new() } else { open_for_writing() };
        due.retain(|(path, Spent { key, stamp, .. })| {
            let is_closed = path.canonicalize().is_ok_and(|real| !open.contains(&real));
            ledger.is_finished(*key) && is_closed && stamp.holds_at(path)
        });
        for (_, Spent { key, .. }) in &due {
            if !ledger[*key].may_be_cleaned {
                ledger.change(*key, |at| at.may_be_cleaned = true);
            }
        }
        self.chosen = due;
    }

    /// Takes those away once that is committed, and has `ledger` forget them.
    pub fn sweep(&mut self, ledger: &mut Ledger) {
        let (mut cleaned, mut folders) = (Vec::new(), BTreeSet::new());
        for (path, Spent { key, stamp, .. }) in std::mem::take(&mut self.chosen) {
            // Under another name it would be found again, and must then be known.
            let is_only_name =
                path.symlink_metadata().is_ok_and(|it| it.is_file() && it.nlink() == 1);
            match self.clean(&path, stamp) {
                Ok(Some(folder)) if is_only_name => {
                    folders.extend([folder, disk::parent_of(&path).into()]);
                    cleaned.push(key);
                }
                Ok(_) => {}
                Err(cause) => self.keep(&path, &cause.to_string()),
            }
        }
        // A power cut must not bring back a file that is forgotten.
        if folders.iter().any(|folder| disk::sync(folder).is_err()) {
            cleaned.clear();
        }
        (self.has_swept, self.has_forgotten) = (true, !cleaned.is_empty());
        cleaned.into_iter().for_each(|key| _ = ledger.forget(key));
    }

    /// Gives the last folder that was changed, unless the file has been written to.
    fn clean(&self, file: &Path, read: Stamp) -> Result<Option<PathBuf>> {
        match &self.archive {
            Some(archive) => move_into(archive, file, read),
            None if read.holds_at(file) => {
                disk::remove(file).map(|()| Some(disk::parent_of(file).into()))
            }
            None => Ok(None),
        }
    }

    fn keep(&mut self, file: &Path, cause: &str) {
        if self.kept.insert(file.into()) {
            warn!("{} has been read, and is left in place: {cause}", file.display());
        }
    }
}

/// The files that some process has open for writing, as far as Linux shows them to this user. A
/// logger may be silent for hours, and what it then wrote to a removed file would be lost.
fn open_for_writing() -> HashSet<PathBuf> {
    let entries = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten();
    let links = entries("/proc".into()).flat_map(|process| entries(process.path().join("fd")));
    // The permissions of such a link are those that the file was opened with.
    let writable = links.filter(|link| link.metadata().is_ok_and(|it| it.mode() & 0o200 != 0));
    writable.filter_map(|link| link.path().read_link().ok()).collect()
}
