//! The files that a build has read, and whether they have changed since.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};

/// File times come from a clock that lags by a tick of the kernel.
const CLOCK_LAG: Duration = Duration::from_millis(20);

/// What tools leave in a plugin's folder, beside hidden files and `.wasm` files.
const NOT_SOURCES: [&str; 4] = ["__pycache__", "generated", "node_modules", "target"];

/// Files, and folders whose entries matter. One that is missing counts too, for when it appears.
pub(crate) type Inputs = BTreeSet<PathBuf>;

/// Inputs as they were after a build.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Stamps(Vec<(PathBuf, Option<Stamp>)>);

#[derive(PartialEq, Serialize, Deserialize)]
struct Stamp {
    inode: u64,
    size: u64,
    changed: SystemTime,
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok()?;
        let since_1970 = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec() as u32);
        let changed = SystemTime::UNIX_EPOCH + since_1970;
        Some(Self { inode: file.ino(), size: file.size(), changed })
    }
}

impl Stamps {
    /// The build may have read an input before a change that came after it `began`. Such an input is
    /// noted as missing, and so never passes for fresh.
    pub(crate) fn new(inputs: Inputs, began: SystemTime) -> Self {
        let stamp = |path: &Path| Stamp::of(path).filter(|it| it.changed + CLOCK_LAG < began);
        Self(inputs.into_iter().map(|path| (path.clone(), stamp(&path))).collect())
    }

    pub(crate) fn are_fresh(&self) -> bool {
        self.0.iter().all(|(path, stamp)| Stamp::of(path) == *stamp)
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.iter().map(|(path, _)| path)
    }
}

/// `folder`, and all in it that is the author's, in the order of their names.
pub(crate) fn authored(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let is_authored = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_tools =
            name.starts_with('.') || name.ends_with(".wasm") || NOT_SOURCES.contains(&&*name);
        entry.depth() == 0 || !is_tools && !entry.path().join("pyvenv.cfg").exists()
    };
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    entries.filter_entry(is_authored).flatten().map(DirEntry::into_path)
}
