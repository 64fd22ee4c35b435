//! All the files that a guest can see: those that its plugin carries, and its granted folder.

use crate::Snapshot;
use crate::files::{File, Files};
use crate::folder::MOUNT;
use crate::guest::Blueprint;

/// How Python, JavaScript, Go, Rust and C all say that a file is missing.
const MISSING: &str = "No such file or directory";
const ADVICE: &str =
    "the sandbox shows a plugin only the folder in its GRANT (files = '…'), at /data";

/// Paths begin at the root, with no slash at either end. The root's is empty.
#[derive(Clone, Copy)]
pub(crate) struct Tree<'a>(pub &'a Blueprint);

impl<'a> Tree<'a> {
    pub(crate) fn file(self, path: &str) -> Option<&'a File> {
        if self.0.snapshot.is_none() && path.split('/').next() == Some(MOUNT) {
            self.0.log.warn_once(format_args!("it has looked in /data, but {ADVICE}"));
        }
        self.layers().find_map(|files| files.get(path))
    }

    pub(crate) fn is_folder(self, path: &str) -> bool {
        path.is_empty() || self.layers().any(|files| files.has_folder(path))
    }

    /// As [`Files::entry_after`].
    pub(crate) fn entry_after(self, folder: &str, previous: &str) -> Option<&'a str> {
        self.layers().filter_map(|files| files.entry_after(folder, previous)).min()
    }

    /// The `files` import: a whole file, or why not.
    pub(crate) fn read(self, path: &str) -> Result<Vec<u8>, String> {
        let resolved = resolve("", path);
        let content = match self.file(&resolved) {
            Some(file) => file.content().ok_or("Input/output error"),
            None if self.is_folder(&resolved) => Err("Is a directory"),
            None => Err(MISSING),
        };
        content.map(Vec::from).map_err(|problem| format!("{problem}: {path}"))
    }

    fn layers(self) -> impl Iterator<Item = &'a Files> {
        self.0.snapshot.iter().map(Snapshot::files).chain([&*self.0.files])
    }
}

/// Where `relative` leads from `folder`. Above the root there is only the root.
pub(crate) fn resolve(folder: &str, relative: &str) -> String {
    let mut names = Vec::new();
    for name in folder.split('/').chain(relative.split('/')) {
        match name {
            "" | "." => {}
            ".." => _ = names.pop(),
            name => names.push(name),
        }
    }
    names.join("/")
}

/// A guest's reason for failing. If it misses a file, that file may well be there on the machine.
pub(crate) fn with_advice(reason: String) -> String {
    if reason.contains(MISSING) { format!("{reason}; {ADVICE}") } else { reason }
}
