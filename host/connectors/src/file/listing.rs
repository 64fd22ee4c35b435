//! Which files a path holds now.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use globset::{Glob, GlobMatcher};
use walkdir::{DirEntry, WalkDir};
use wasmhost_core::connector::Split;
use wasmhost_core::declaration::OptionReader;
use wasmhost_core::disk::parent_of;
use wasmhost_core::{Result, lock};
use wasmhost_formats::{BuiltIn, Compression};
use wasmhost_objects::{Object, canonical_url, is_url};

use super::prefix::Prefix;
use super::spark_log::SparkLogs;
use super::stamp::Stamp;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Found {
    pub path: PathBuf,
    /// Its path within the folder that was listed, or its name if it was named itself.
    pub relative: PathBuf,
    /// Good only until the next mount, and so no part of its identity.
    pub device: u64,
    pub stamp: Stamp,
    /// One that is not is read only if a selected file was renamed or copied to it.
    pub is_selected: bool,
    /// Present if it is in an object store. Its `path` is then its URL.
    pub object: Option<Box<Object>>,
}

impl Found {
    /// What its position calls it.
    pub fn name(&self) -> Cow<'_, str> {
        self.relative.to_string_lossy()
    }

    pub fn split(&self) -> Split {
        Split::of(self.stamp.identity)
    }

    /// Whether what is read of it is still as it was listed. The copy of an object always is.
    pub fn is_unchanged(&self) -> bool {
        self.object.is_some() || self.stamp.holds_at(&self.path)
    }
}

#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Listing {
    /// The oldest first.
    pub files: Vec<Found>,
    /// What could not be looked into, and why.
    pub errors: Vec<(PathBuf, String)>,
}

impl Listing {
    fn sorted(mut self) -> Self {
        self.files.sort_unstable_by(|a, b| {
            let [a, b] = [a, b].map(|file| (file.stamp.modified_ns, file.path.as_os_str()));
            a.cmp(&b)
        });
        self
    }
}

/// The files at or under a path, but for those that their names mark as hidden or unfinished.
pub struct Selection {
    pub root: PathBuf,
    /// What their names must match.
    pattern: Option<GlobMatcher>,
    spark_logs: Mutex<SparkLogs>,
    /// Present if `root` is a URL, once it is [connected](Self::connect).
    pub prefix: Option<Prefix>,
}

impl Selection {
    pub fn new(root: Option<PathBuf>, options: &mut OptionReader) -> Option<Self> {
        let pattern = options.get("pathGlobFilter", |pattern| match Glob::new(pattern) {
            _ if pattern.contains('/') => Err("it is matched with a file's name alone".into()),
            Ok(glob) => Ok(glob.compile_matcher()),
            Err(cause) => Err(cause.kind().to_string()),
        });
        Some(Self { root: root?, pattern, spark_logs: Mutex::default(), prefix: None })
    }

    /// Reaches the object store, if it is in one.
    pub fn connect(self) -> Result<Self> {
        let prefix = is_url(&self.root).then(|| Prefix::open(&self.root)).transpose()?;
        Ok(Self { prefix, ..self })
    }

    /// Fails if the object store has. See [`Prefix::check`].
    pub fn check(&self) -> Result<()> {
        self.prefix.as_ref().map_or(Ok(()), Prefix::check)
    }

    pub fn is_folder(&self) -> bool {
        self.prefix.as_ref().map_or_else(|| self.root.is_dir(), |prefix| !prefix.is_object)
    }

    /// The path of a file that has this [name](Found::name).
    pub fn path_of(&self, name: &str) -> PathBuf {
        if self.is_folder() { self.root.join(name) } else { self.root.with_file_name(name) }
    }

    /// One of its files, with an offset of its own.
    pub fn open(&self, file: &Found) -> io::Result<File> {
        match self.prefix.as_ref().zip(file.object.as_deref()) {
            Some((prefix, object)) => prefix.read(object),
            None => File::open(&file.path),
        }
    }

    /// Says which files will be opened next.
    pub fn prefetch<'a>(&self, files: impl Iterator<Item = &'a Found>) {
        if let Some(prefix) = &self.prefix {
            prefix.prefetch(files);
        }
    }

    /// Whether opening it would cost no download.
    pub fn is_at_hand(&self, file: &Found) -> bool {
        let remote = self.prefix.as_ref().zip(file.object.as_deref());
        remote.is_none_or(|(prefix, object)| prefix.has_fetched(object))
    }

    pub fn list(&self) -> Listing {
        if let Some(prefix) = &self.prefix {
            return self.list_objects(prefix);
        }
        let mut listing = self.walk([self.root.clone()]);
        listing.files.retain(|file| file.is_selected);
        keep_one_link(&mut listing.files);
        listing
    }

    /// With the files that are not selected, and that rotation may have made of one that is.
    pub fn list_with_neighbours(&self) -> Listing {
        let root = &self.root;
        if let Some(prefix) = &self.prefix {
            return self.list_objects(prefix);
        } else if root.is_dir() {
            return self.walk([root.clone()]);
        }
        let stem = root.file_stem().unwrap_or_default().as_encoded_bytes();
        let beside = parent_of(root).read_dir().into_iter().flatten().flatten();
        let alike =
            beside.map(|it| it.file_name()).filter(|it| it.as_encoded_bytes().starts_with(stem));
        let others =
            alike.map(|name| root.with_file_name(name)).filter(|it| it != root && it.is_file());
        self.walk(others.chain([root.clone()]))
    }

    /// The same, at or under these paths within the root. `None` unless that is a local folder.
    pub fn list_only(&self, paths: &BTreeSet<PathBuf>) -> Option<Listing> {
        let is_local_folder = self.prefix.is_none() && self.root.is_dir();
        is_local_folder.then(|| self.walk(paths.iter().map(|path| self.root.join(path))))
    }

    fn list_objects(&self, prefix: &Prefix) -> Listing {
        let is_selected = |path: &Path| {
            let name = path.file_name().unwrap_or_default();
            let mut folders = path.parent().into_iter().flatten();
            let is_hidden =
                is_passed_over(name, false) || folders.any(|it| is_passed_over(it, true));
            (prefix.is_object || !is_hidden) && self.pattern.iter().all(|it| it.is_match(name))
        };
        Listing { files: prefix.list(is_selected), errors: Vec::new() }.sorted()
    }

    fn walk(&self, starts: impl IntoIterator<Item = PathBuf>) -> Listing {
        let (Self { root, pattern, .. }, mut listing) = (self, Listing::default());
        let is_wanted = |entry: &DirEntry| {
            !is_passed_over(entry.file_name(), entry.file_type().is_dir()) || entry.path() == root
        };
        let walks = starts.into_iter().map(|start| WalkDir::new(start).follow_links(true));
        for entry in walks.flat_map(|walk| walk.into_iter().filter_entry(is_wanted)) {
            match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
                Ok((metadata, entry)) if metadata.is_file() => {
                    let (name, within) = (entry.file_name(), entry.path().strip_prefix(root).ok());
                    let relative = within.filter(|within| !within.as_os_str().is_empty());
                    listing.files.push(Found {
                        relative: relative.unwrap_or(name.as_ref()).into(),
                        device: metadata.dev(),
                        stamp: Stamp::of(&metadata),
                        is_selected: within.is_some() && pattern.iter().all(|it| it.is_match(name)),
                        path: entry.into_path(),
                        object: None,
                    });
                }
                Ok(_) => {}
                Err(error) => match error.io_error() {
                    Some(cause) if cause.kind() == ErrorKind::NotFound => {}
                    cause => {
                        let cause = cause.map_or(
                            "it links to a folder that holds it".into(),
                            ToString::to_string,
                        );
                        listing.errors.push((error.path().unwrap_or(root).into(), cause));
                    }
                },
            }
        }
        // A single file is what it holds, wherever it lies.
        if root.is_dir() {
            lock(&self.spark_logs).drop_uncommitted(&mut listing);
        }
        listing.sorted()
    }
}

/// Of several links to a file, keeps the first that is selected, or else the first.
pub fn keep_one_link(files: &mut Vec<Found>) {
    let id = |file: &Found| (file.device, file.stamp.identity);
    let mut seen = HashSet::with_capacity(files.len());
    files.retain(|file| !file.is_selected || seen.insert(id(file)));
    files.retain(|file| file.is_selected || seen.insert(id(file)));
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

/// Whether a folder of this name is one such as `day=1`.
pub fn is_partition(name: &OsStr) -> bool {
    name.as_encoded_bytes().contains(&b'=')
}

/// Whether a listing of `root` could show `path`, which may be a folder.
pub fn is_listed(root: &Path, path: &Path) -> bool {
    path.strip_prefix(root)
        .is_ok_and(|within| !within.iter().any(|name| is_passed_over(name, true)))
}

/// Whether a listing of `root` would show what is put in `folder`, which need not exist yet.
pub fn would_list(root: &Path, folder: &Path) -> bool {
    let (Some(root), Some(folder)) = (real(root), real(folder)) else { return false };
    is_listed(&root, &folder)
        || root.strip_prefix(&folder).is_ok_and(|within| within.iter().all(is_partition))
}

/// Without links, as far as it exists yet.
pub fn real(path: &Path) -> Option<PathBuf> {
    if let Some(url) = canonical_url(path) {
        return Some(url);
    }
    let path = std::path::absolute(path).ok()?;
    path.ancestors()
        .find_map(|above| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?)))
}

/// The format that a file's name says it has, if such a file names its own columns.
pub fn format_of(path: &Path) -> Option<BuiltIn> {
    BuiltIn::self_describing(&extension(path)?)
}

/// In lower case, and without that of gzip or zstd.
pub fn extension(path: &Path) -> Option<String> {
    let name = if Compression::of(path).is_some() { path.file_stem()?.as_ref() } else { path };
    Some(name.extension()?.to_string_lossy().to_lowercase())
}
