//! Which files a path holds now.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};
use wasmhost_engine::staging::parent_of;

/// One file, whatever it is called.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    inode: u64,
    /// Inodes are reused at once, but not with the same time of birth. 0 where none is kept.
    born_ns: u64,
}

/// One file in one state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    #[serde(flatten)]
    pub identity: Identity,
    pub size: u64,
    pub modified_ns: u64,
    /// Unlike the time of modification, this one cannot be set back.
    changed_ns: i64,
}

impl Stamp {
    /// Whether it is the same file, and at most renamed or given other permissions.
    pub fn looks_like(self, other: Self) -> bool {
        Self { changed_ns: 0, ..self } == Self { changed_ns: 0, ..other }
    }

    pub fn age(self) -> Duration {
        Duration::from_nanos(nanoseconds(SystemTime::now()).saturating_sub(self.identity.born_ns))
    }

    pub fn of(metadata: &Metadata) -> Self {
        let identity =
            Identity { inode: metadata.ino(), born_ns: metadata.created().map_or(0, nanoseconds) };
        Self {
            identity,
            size: metadata.len(),
            modified_ns: metadata.modified().map_or(0, nanoseconds),
            changed_ns: metadata
                .ctime()
                .wrapping_mul(1_000_000_000)
                .wrapping_add(metadata.ctime_nsec()),
        }
    }
}

/// Since 1970.
pub fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Found {
    pub path: PathBuf,
    /// Its path within the folder that was listed, or its name if it was named itself.
    pub relative: PathBuf,
    /// Good only until the next mount, and so no part of its identity.
    pub device: u64,
    pub stamp: Stamp,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Listing {
    /// The oldest first.
    pub files: Vec<Found>,
    /// What could not be looked into, and why.
    pub errors: Vec<(PathBuf, String)>,
}

/// The files at or under `root`, but for those that their names mark as hidden or unfinished.
pub fn list(root: &Path) -> Listing {
    let mut listing = Listing::default();
    let is_wanted = |entry: &DirEntry| {
        entry.depth() == 0 || !is_passed_over(entry.file_name(), entry.file_type().is_dir())
    };
    for entry in WalkDir::new(root).follow_links(true).into_iter().filter_entry(is_wanted) {
        match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
            Ok((metadata, entry)) if metadata.is_file() => {
                let within = entry.path().strip_prefix(root).ok().filter(|_| entry.depth() > 0);
                let relative = within.unwrap_or(entry.file_name().as_ref()).into();
                listing.files.push(Found {
                    path: entry.into_path(),
                    relative,
                    device: metadata.dev(),
                    stamp: Stamp::of(&metadata),
                });
            }
            Ok(_) => {}
            Err(error) => match error.io_error() {
                Some(cause) if cause.kind() == ErrorKind::NotFound => {}
                cause => {
                    let cause = cause
                        .map_or("it links to a folder that holds it".into(), ToString::to_string);
                    listing.errors.push((error.path().unwrap_or(root).into(), cause));
                }
            },
        }
    }
    listing
        .files
        .sort_by(|a, b| (a.stamp.modified_ns, &a.path).cmp(&(b.stamp.modified_ns, &b.path)));
    listing
}

/// The files beside `file` that log rotation may have renamed it to.
pub fn rotations(file: &Path) -> Vec<Found> {
    let stem = file.file_stem().unwrap_or_default().as_encoded_bytes();
    let beside =
        parent_of(file).read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
    let alike = beside.filter(|name| {
        name.as_encoded_bytes().starts_with(stem) && Some(&**name) != file.file_name()
    });
    alike
        .map(|name| file.with_file_name(name))
        .filter(|path| path.is_file())
        .flat_map(|path| list(&path).files)
        .collect()
}

fn is_passed_over(name: &OsStr, is_folder: bool) -> bool {
    let name = name.to_string_lossy();
    if is_folder && name.contains('=') {
        // What follows the sign is data, and may end in anything.
        return name.starts_with('.');
    }
    [".", "_", "~$"].iter().any(|start| name.starts_with(start))
        || [".tmp", ".part", ".crdownload", "._COPYING_"].iter().any(|end| name.ends_with(end))
}

/// Whether a listing of `root` could show `path`, which may be a folder.
pub fn is_listed(root: &Path, path: &Path) -> bool {
    path.strip_prefix(root)
        .is_ok_and(|within| !within.iter().any(|name| is_passed_over(name, true)))
}

/// Whether a listing of `root` would show what is put in `folder`, which need not exist yet.
pub fn would_list(root: &Path, folder: &Path) -> bool {
    let real = |path: &Path| {
        let path = std::path::absolute(path).ok()?;
        path.ancestors()
            .find_map(|above| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?)))
    };
    let (Some(root), Some(folder)) = (real(root), real(folder)) else { return false };
    let is_partition = |name: &OsStr| name.as_encoded_bytes().contains(&b'=');
    is_listed(&root, &folder)
        || root.strip_prefix(&folder).is_ok_and(|within| within.iter().all(is_partition))
}

/// Whether its name says that a file is CSV.
pub fn is_csv(path: &Path) -> bool {
    matches!(extension(path).as_deref(), Some("csv" | "tsv"))
}

/// Whether a file, or the oldest in a folder, is CSV by its name.
pub fn holds_csv(path: &Path) -> bool {
    list(path).files.first().is_some_and(|file| is_csv(&file.path))
}

/// In lower case.
pub fn extension(path: &Path) -> Option<String> {
    Some(path.extension()?.to_string_lossy().to_lowercase())
}
