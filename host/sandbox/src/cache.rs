//! Keeps compiled code between runs.
//!
//! Wasmtime's own cache has no checksum, so it would run the machine code of a damaged file.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use wasmtime::Engine;
use wasmtime::component::Component;

use crate::{Wasm, code};

/// About thirty versions of a Python plugin. The files that were used longest ago go first.
const MOST_BYTES: u64 = 1 << 30;

pub(crate) struct Cache {
    folder: PathBuf,
    engine: Engine,
}

impl Cache {
    pub(crate) fn open(parent: &Path, engine: &Engine) -> io::Result<Self> {
        let folder = parent.join("compiled");
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        // Whoever can write here can run code outside the sandbox.
        let metadata = fs::metadata(&folder)?;
        if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
            tracing::warn!("{} is not used, since other users can write to it", folder.display());
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        Ok(Self { folder, engine: engine.clone() })
    }

    pub(crate) fn has(&self, wasm: &Wasm) -> bool {
        self.path(wasm).exists()
    }

    pub(crate) fn get(&self, wasm: &Wasm) -> Option<Component> {
        let path = self.path(wasm);
        let file = File::open(&path).ok()?;
        let _ = file.set_modified(SystemTime::now());
        let component = self.read(file, wasm);
        if component.is_none() {
            tracing::warn!("{} is damaged; compiling its plugin again", path.display());
        }
        component
    }

    fn read(&self, mut file: File, wasm: &Wasm) -> Option<Component> {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        code::unseal(&self.engine, wasm, &bytes)
    }

    pub(crate) fn put(&self, wasm: &Wasm, component: &Component) -> wasmtime::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        draft.write_all(&code::seal(wasm, component)?)?;
        draft.persist(self.path(wasm))?;
        Ok(trim(&self.folder, MOST_BYTES)?)
    }

    fn path(&self, wasm: &Wasm) -> PathBuf {
        let mut compiler = DefaultHasher::new();
        (env!("CARGO_PKG_VERSION"), self.engine.precompile_compatibility_hash())
            .hash(&mut compiler);
        self.folder.join(format!("{}-{:016x}", wasm.sha256(), compiler.finish()))
    }
}

fn trim(folder: &Path, most_bytes: u64) -> io::Result<()> {
    let entries = fs::read_dir(folder)?.flatten();
    let mut files: Vec<_> =
        entries.filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))).collect();
    files.sort_by_key(|(metadata, _)| Reverse(metadata.modified().ok()));
    let mut bytes = 0;
    for (metadata, path) in files {
        bytes += metadata.len();
        if bytes > most_bytes {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_files_used_longest_ago_make_room() {
        let folder = tempfile::tempdir().unwrap();
        for (name, second) in [("a", 3), ("b", 1), ("c", 2)] {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_len(10).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(second)).unwrap();
        }
        trim(folder.path(), 25).unwrap();
        assert_eq!(
            ["a", "b", "c"].map(|name| folder.path().join(name).exists()),
            [true, false, true]
        );
    }
}
