//! Keeps compiled code between runs.
//!
//! Wasmtime's own cache has no checksum, so it would run the machine code of a damaged file.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::Path;

use wasmtime::Engine;
use wasmtime::component::Component;

use crate::{CacheFolder, Wasm, compiler};

pub(crate) struct Cache {
    folder: CacheFolder,
    engine: Engine,
}

impl Cache {
    pub(crate) fn open(parent: &Path, engine: &Engine) -> io::Result<Self> {
        Ok(Self { folder: CacheFolder::open(parent.join("compiled"))?, engine: engine.clone() })
    }

    pub(crate) fn has(&self, wasm: &Wasm) -> bool {
        self.folder.path(&self.name(wasm)).exists()
    }

    pub(crate) fn get(&self, wasm: &Wasm) -> Option<Component> {
        compiler::deserialize(&self.engine, self.folder.get_whole(&self.name(wasm))?)
    }

    pub(crate) fn put(&self, wasm: &Wasm, component: &Component) -> wasmtime::Result<()> {
        Ok(self.folder.put(&self.name(wasm), &component.serialize()?)?)
    }

    fn name(&self, wasm: &Wasm) -> String {
        let mut compiler = DefaultHasher::new();
        (
            env!("CARGO_PKG_VERSION"),
            crate::looped::VERSION,
            self.engine.precompile_compatibility_hash(),
        )
            .hash(&mut compiler);
        format!("{}.{:016x}", wasm.sha256(), compiler.finish())
    }
}
