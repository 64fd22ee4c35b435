//! Plugins that are built from source, as commands and running jobs need them.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use wasmhost_core::Diagnostic;
use wasmhost_runtime::plugins::Provider;
use wasmhost_sandbox::{CacheFolder, Wasm};
use wasmhost_toolchains::{BuildError, Builder, Source};

use crate::progress::announce;

pub static BUILDER: LazyLock<Builder> = LazyLock::new(|| {
    Builder::new(CacheFolder::user_root().as_deref(), Arc::new(|work| Box::new(announce(work))))
});

/// `None` unless `path` is a folder, or is named as a source file is.
pub fn open(path: &Path) -> Option<Source> {
    Source::is_at(path).then(|| Source::new(&BUILDER, path))
}

pub fn diagnostic(BuildError { message, help }: BuildError) -> Diagnostic {
    help.into_iter().fold(Diagnostic::new(message), Diagnostic::help)
}

/// A source as a job watches it.
pub struct Built(pub Source);

impl Provider for Built {
    fn inputs(&self) -> Vec<PathBuf> {
        self.0.inputs()
    }

    fn read(&self) -> std::io::Result<Wasm> {
        Ok(self.0.build().unwrap_or_else(|cause| Wasm::unbuilt(cause.to_string())))
    }
}
