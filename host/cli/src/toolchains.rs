//! Plugins that are built from source, as commands and running jobs need them.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use wasmhost_engine::Diagnostic;
use wasmhost_engine::plugin::{CacheFolder, Provider, Toolchains, Wasm};
use wasmhost_toolchains::{BuildError, Builder, Source};

use crate::log::announce;

static BUILDER: LazyLock<Builder> =
    LazyLock::new(|| Builder::new(CacheFolder::user_root().as_deref(), Arc::new(announce)));

/// `None` unless `path` is a folder, or is named as a source file is.
pub fn open(path: &Path) -> Option<Source> {
    Source::is_at(path).then(|| Source::new(&BUILDER, path))
}

pub fn diagnostic(BuildError { message, help }: BuildError) -> Diagnostic {
    help.into_iter().fold(Diagnostic::new(message), Diagnostic::help)
}

/// The toolchains that are installed on this machine.
pub struct Installed;

impl Toolchains for Installed {
    fn open(&self, path: &Path) -> Option<Arc<dyn Provider>> {
        Some(Arc::new(Built(open(path)?)))
    }

    fn build_text(&self, name: &str, text: &str) -> Result<Wasm, Diagnostic> {
        Source::build_text(&BUILDER, name, text).map_err(diagnostic)
    }
}

/// A source as a job watches it.
struct Built(Source);

impl Provider for Built {
    fn inputs(&self) -> Vec<PathBuf> {
        self.0.inputs()
    }

    fn read(&self) -> std::io::Result<Wasm> {
        Ok(self.0.build().unwrap_or_else(|cause| Wasm::unbuilt(cause.to_string())))
    }
}
