//! The files that a build works on, and those that it packs into a component.

use std::path::Path;
use std::{env, fs};

use include_dir::{Dir, DirEntry};
use tempfile::TempDir;

use crate::error::{BuildError, IoContext, Result};

/// An empty folder for a build's own files, which is removed with them.
pub(crate) fn work_folder() -> Result<TempDir> {
    TempDir::with_prefix("wasmhost-").doing("make a folder in", &env::temp_dir())
}

/// Copies `folder` out of this binary, and makes `to` if need be.
pub(crate) fn extract(folder: &Dir, to: &Path) -> Result<()> {
    fs::create_dir_all(to).and_then(|()| folder.extract(to)).doing("write to", to)
}

/// Adds a file for the guest to read at `/path`.
pub(crate) fn carry(component: &mut Vec<u8>, path: &str, content: &[u8]) -> Result<()> {
    wasmhost_sandbox::carry(component, path, content).doing("pack", Path::new(path))?;
    if component.len() > wasmhost_sandbox::Wasm::MAX_BYTES {
        let limit = wasmhost_sandbox::Wasm::MAX_BYTES >> 20;
        return Err(BuildError::new(format!("with {path}, it is over the limit of {limit} MiB")));
    }
    Ok(())
}

/// Adds to `all` the content of each file in `folder`, at any depth.
pub(crate) fn contents(folder: &'static Dir, all: &mut Vec<&[u8]>) {
    folder.entries().iter().for_each(|entry| match entry {
        DirEntry::Dir(inner) => contents(inner, all),
        DirEntry::File(file) => all.push(file.contents()),
    });
}
