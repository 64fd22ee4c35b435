//! What a granted folder holds at one time, without the contents.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::folder::MOUNT;

/// A watched folder is listed again and again, and links can make a small one look endless.
const MAX_ENTRIES: usize = 10_000;

/// The files and folders that guests are to see. A link stands for what it leads to.
#[derive(Clone, Default, PartialEq)]
pub struct Listing {
    /// The folder itself, without links.
    pub(crate) root: PathBuf,
    /// By their paths in the guest, where a folder's ends with a slash.
    pub(crate) entries: BTreeMap<String, Entry>,
    /// The links that lead out of it.
    pub(crate) escapes: BTreeSet<PathBuf>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Entry {
    /// Its path within the root, without links.
    pub real: PathBuf,
    /// `None` for a folder.
    pub stamp: Option<Stamp>,
}

/// Tells a file from all others, and from itself after a write.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Stamp {
    identity: (u64, u64),
    changed: (i64, i64),
    pub size: u64,
}

impl Listing {
    /// Lists the folder at `path`, at any depth.
    pub fn of(path: &Path) -> io::Result<Self> {
        let mut listing = Self { root: path.canonicalize()?, ..Self::default() };
        let (top, root) = (format!("{}/", MOUNT), listing.root.clone());
        listing.entries.insert(top.clone(), Entry { real: PathBuf::new(), stamp: None });
        let (mut unvisited, mut count) = (vec![(top, root)], 0);
        while let Some((folder, real)) = unvisited.pop() {
            let children = match fs::read_dir(&real) {
                // Such as a volume's `lost+found`.
                Err(cause) if real != listing.root && is_out_of_reach(&cause) => continue,
                children => children?,
            };
            for child in children {
                count += 1;
                if count > MAX_ENTRIES {
                    let limit = format!("it is over the limit of {MAX_ENTRIES} files and folders");
                    return Err(io::Error::other(limit));
                }
                unvisited.extend(listing.add(&folder, &child?));
            }
        }
        Ok(listing)
    }

    /// The folders of the machine in which a change makes another listing.
    pub fn folders(&self) -> impl Iterator<Item = PathBuf> {
        let folders = self.entries.values().filter(|entry| entry.stamp.is_none());
        folders.map(|entry| self.root.join(&entry.real))
    }

    /// Notes a `child` of the guest's `folder`. If it is a folder too, gives both of its paths.
    /// Dangling links, pipes, devices and names that are not UTF-8 are left out.
    fn add(&mut self, folder: &str, child: &fs::DirEntry) -> Option<(String, PathBuf)> {
        let is_link = child.file_type().ok()?.is_symlink();
        let whole = if is_link { child.path().canonicalize().ok()? } else { child.path() };
        let Ok(real) = whole.strip_prefix(&self.root).map(PathBuf::from) else {
            self.escapes.insert(child.path());
            return None;
        };
        let path = format!("{folder}{}", child.file_name().to_str()?);
        let metadata = whole.symlink_metadata().ok()?;
        if metadata.is_file() {
            self.entries.insert(path, Entry { real, stamp: Some(Stamp::of(&metadata)) });
            return None;
        }
        if !metadata.is_dir() || self.is_above(folder, &real) {
            return None;
        }
        self.entries.insert(format!("{path}/"), Entry { real, stamp: None });
        Some((format!("{path}/"), whole))
    }

    /// Whether the way to the guest's `folder` passes through `real`, so that it would be a loop.
    fn is_above(&self, folder: &str, real: &Path) -> bool {
        let above = folder.match_indices('/').map(|(slash, _)| &folder[..=slash]);
        above.filter_map(|path| self.entries.get(path)).any(|entry| entry.real == real)
    }
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        let (identity, changed) = ((file.dev(), file.ino()), (file.ctime(), file.ctime_nsec()));
        Self { identity, changed, size: file.size() }
    }
}

fn is_out_of_reach(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied)
}
