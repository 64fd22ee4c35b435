//! Removes or archives files that have been read, as the option `cleanSource` asks.
//!
//! It acts only after the commit that holds a file's last record, and keeps nothing of its own:
//! after a crash the next scan finds the file read, and hands it over again.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tracing::warn;
use wasmhost_engine::job::{OptionReader, one_of};
use wasmhost_engine::{Error, IoContext, Mistake, Result, disk};

use super::listing::{Found, Stamp, would_list};
use super::provenance::full_path;

pub struct Cleaner {
    /// `None` deletes.
    archive: Option<PathBuf>,
    /// The files that have been read, each with when it will have been quiet for long enough.
    spent: HashMap<PathBuf, (Stamp, Instant)>,
    /// Those that stay, and have been reported.
    kept: HashSet<PathBuf>,
    /// A reader that never commits, such as `plugin diff`, never sweeps and must not wait to.
    has_swept: bool,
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
            _ if !root.is_dir() => "`cleanSource` needs a folder as its `path`",
            None if archives => "cleanSource = 'archive' needs the option `sourceArchiveDir`",
            Some(archive)
                if would_list(root, archive) || would_list(root, &within(archive, root)) =>
            {
                "files in `sourceArchiveDir` would be read again; put it outside the `path`"
            }
            Some(archive) if device(archive) != device(root) => {
                "`sourceArchiveDir` must be on the same file system as the `path`"
            }
            _ => {
                return Some(Self {
                    archive,
                    spent: HashMap::new(),
                    kept: HashSet::new(),
                    has_swept: false,
                });
            }
        };
        options.refuse(Mistake::new(problem));
        None
    }

    /// Takes over a file that has been read to its end, for once it has been `quiet` that long.
    pub fn note(&mut self, file: &Found, has_lost: bool, quiet: Duration) {
        if has_lost {
            return self.keep(&file.path, "it has a rejected record that could not be kept whole");
        }
        if self.spent.get(&file.path).is_none_or(|(stamp, _)| *stamp != file.stamp) {
            let wait = quiet.saturating_sub(file.stamp.since_modified().unwrap_or_default());
            self.spent.insert(file.path.clone(), (file.stamp, Instant::now() + wait));
        }
    }

    /// How long until there is something to sweep.
    pub fn wait(&self) -> Option<Duration> {
        let soonest = self.spent.values().map(|(_, due)| due).min().filter(|_| self.has_swept)?;
        Some(soonest.saturating_duration_since(Instant::now()))
    }

    /// All that was noted must have been committed.
    pub fn sweep(&mut self) {
        self.has_swept = true;
        let now = Instant::now();
        let due: Vec<_> = self.spent.extract_if(|_, (_, due)| *due <= now).collect();
        let open = if due.is_empty() { HashSet::new() } else { open_for_writing() };
        for (path, (stamp, _)) in due {
            if let Err(cause) = self.clean(&path, stamp, &open) {
                self.keep(&path, &cause.to_string());
            }
        }
    }

    fn clean(&self, file: &Path, read: Stamp, open: &HashSet<PathBuf>) -> Result<()> {
        let target = self.archive.as_ref().map(|archive| within(archive, file));
        target.iter().try_for_each(|target| disk::create_folder(disk::parent_of(target)))?;
        let is_done = file.canonicalize().is_ok_and(|real| !open.contains(&real))
            && file.metadata().is_ok_and(|now| Stamp::of(&now).looks_like(read));
        match target {
            _ if !is_done => Ok(()),
            Some(target) => fs::rename(file, vacant(&target)?).doing("archive", file),
            None => disk::remove(file),
        }
    }

    fn keep(&mut self, file: &Path, cause: &str) {
        if self.kept.insert(file.into()) {
            warn!("{} has been read, and is left in place: {cause}", file.display());
        }
    }
}

/// As in Spark, a file keeps its whole path within the archive.
fn within(archive: &Path, file: &Path) -> PathBuf {
    archive.iter().chain(full_path(file).iter().skip(1)).collect()
}

/// `path`, or if an earlier file of its name is there, `path` with a number after it.
fn vacant(path: &Path) -> Result<PathBuf> {
    let numbered = (1..u32::MAX).map(|number| path.with_added_extension(number.to_string()));
    let vacant =
        [path.into()].into_iter().chain(numbered).find(|it| it.symlink_metadata().is_err());
    vacant.ok_or_else(|| Error::Failed(format!("no name is left for {}", path.display())))
}

/// The file system that `path` is on, or would be.
fn device(path: &Path) -> Option<u64> {
    full_path(path).ancestors().find_map(|above| above.metadata().ok()).map(|found| found.dev())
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
