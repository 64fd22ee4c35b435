//! What a process lends to its jobs.

use std::any::Any;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wasmhost_connectors::Registry;
use wasmhost_core::{Diagnostic, Writer};
use wasmhost_runtime::plugins::Provider;
use wasmhost_sandbox::{Compiler, Wasm};

/// What a process lends to its jobs. By default that is the built-in connectors, and nothing else.
#[derive(Default)]
pub struct Engine {
    /// The connectors and formats that jobs may name.
    pub registry: Registry,
    /// Takes the rows of a bare `SELECT`, and of the sinks `console` and `stdout`.
    pub output: Writer,
    /// Takes the rejected records of a job without a checkpoint, as lines of JSON.
    pub rejected: Writer,
    /// A folder in which to keep compiled plugins.
    pub cache: Option<PathBuf>,
    /// A child process that compiles each plugin within limits of time and memory. Without one they
    /// compile in this process with no limit, which will do only for trusted files.
    pub compiler: Option<Compiler>,
    /// Builds plugins from source. Without it a job can use only `.wasm` files.
    pub toolchains: Option<Arc<dyn Toolchains>>,
    /// Shows that a large plugin is compiling.
    pub progress: Option<Progress>,
}

/// Is told of slow work as it begins. What it returns is dropped when the work ends.
pub type Progress = Arc<dyn Fn(String) -> Box<dyn Any> + Send + Sync>;

/// Builds plugins from source, as the crate `wasmhost-toolchains` can.
pub trait Toolchains: Send + Sync {
    /// The builds of the source at `path`. `None` unless it is a folder, or named as a source is.
    fn open(&self, path: &Path) -> Option<Arc<dyn Provider>>;
    /// Builds a source that is in no file. The extension of `name` gives its language.
    fn build_text(&self, name: &str, text: &str) -> Result<Wasm, Diagnostic>;
}
