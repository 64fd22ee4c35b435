//! The files that a build has read, and whether they have changed since.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};

/// File times come from a clock that lags by a tick of the kernel.
const CLOCK_LAG: Duration = Duration::from_millis(20);

/// What tools leave in a plugin's folder, beside hidden files and `.wasm` files.
const NOT_SOURCES: [&str; 4] = ["__pycache__", "generated", "node_modules", "target"];

/// Files, and folders whose entries matter. One that is missing counts too, for when it appears.
pub(crate) type Inputs = BTreeSet<PathBuf>;

/// Inputs as they were after a build.
#[derive(Serialize, Deserialize)]
pub(crate) struct Stamps {
    own: Listing,
    files: Vec<(PathBuf, Option<Stamp>)>,
}

/// A source file, or a folder and all that is [`authored`] in it. The times of those folders do not
/// count, since editors and builds keep files of their own there.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Listing {
    root: PathBuf,
    paths: Vec<PathBuf>,
}

impl Listing {
    pub(crate) fn of(source: &Path) -> Self {
        let root = std::path::absolute(source).unwrap_or_else(|_| source.into());
        Self { paths: authored(&root).collect(), root }
    }
}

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

/// Waits until any later change to a file must get a later time than the one returned.
pub(crate) fn begin() -> SystemTime {
    let began = SystemTime::now();
    thread::sleep(CLOCK_LAG);
    began
}

impl Stamps {
    /// The build may have read an input before a change that came after it `began`. Such an input is
    /// noted as missing, and so never passes for fresh.
    pub(crate) fn new(own: Listing, mut inputs: Inputs, began: SystemTime) -> Self {
        inputs.extend(own.paths.iter().filter(|path| !path.is_dir()).cloned());
        let stamp = |path: &Path| Stamp::of(path).filter(|it| it.changed <= began);
        Self { own, files: inputs.into_iter().map(|path| (path.clone(), stamp(&path))).collect() }
    }

    pub(crate) fn are_fresh(&self) -> bool {
        self.files.iter().all(|(path, stamp)| Stamp::of(path) == *stamp)
            && Listing::of(&self.own.root) == self.own
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        let folders = self.own.paths.iter().filter(|path| path.is_dir());
        self.files.iter().map(|(path, _)| path).chain(folders)
    }
}

/// `folder`, and all in it that is the author's, in the order of their names.
pub(crate) fn authored(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    // A shell may have sent this process's own output there.
    let outputs = ["/dev/stdout", "/dev/stderr"].map(|path| identity(Path::new(path)));
    let is_authored = move |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_tools =
            name.starts_with('.') || name.ends_with(".wasm") || NOT_SOURCES.contains(&&*name);
        entry.depth() == 0
            || !is_tools
                && !entry.path().join("pyvenv.cfg").exists()
                && !outputs.contains(&identity(entry.path()))
    };
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    entries.filter_entry(is_authored).flatten().map(DirEntry::into_path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_is_fresh_if_saved_just_before_its_build_and_stale_if_saved_during_it() {
        let folder = tempfile::tempdir().unwrap();
        let source = folder.path().join("clean.py");
        let stamps = |began| Stamps::new(Listing::of(&source), Inputs::new(), began);
        fs::write(&source, "before").unwrap();
        assert!(stamps(begin()).are_fresh());

        let began = begin();
        fs::write(&source, "during").unwrap();
        assert!(!stamps(began).are_fresh());
    }
}
