//! From a file's bytes to a compiled, linked component.

use std::path::Path;
use std::sync::Arc;

use wasmtime::component::{Component, Linker};
use wasmtime::{Config, Engine};

use crate::cache::Cache;
use crate::described::Described;
use crate::fault::DEEP_FRAMES;
use crate::files::Files;
use crate::guest::{Blueprint, State};
use crate::log::Log;
use crate::ticker::Ticker;
use crate::{Compiler, Folder, Grants, Limits, LoadError, Plugin, Settings, Wasm, imports, looped};

/// Loads plugins, which then share its limits and its ticker.
pub struct Sandbox {
    linker: Linker<State>,
    cache: Option<Cache>,
    compiler: Option<Compiler>,
    ticker: Arc<Ticker>,
    limits: Limits,
}

impl Sandbox {
    /// `cache` is a folder for compiled code; an unusable folder just means no cache.
    pub fn new(limits: Limits, cache: Option<&Path>) -> Result<Sandbox, LoadError> {
        Self::start(limits, cache).map_err(|error| LoadError::Runtime(format!("{error:#}")))
    }

    /// Has plugins compiled by `compiler`. Without one, compiling has no limit of time or memory,
    /// which will do only for trusted files.
    pub fn with_compiler(self, compiler: Compiler) -> Self {
        Self { compiler: Some(compiler), ..self }
    }

    fn start(limits: Limits, cache: Option<&Path>) -> wasmtime::Result<Sandbox> {
        let engine = engine()?;
        let cache = cache.and_then(|folder| Cache::open(folder, &engine).map_err(not_cached).ok());
        let linker = imports::linker(&engine)?;
        let ticker = Arc::new(Ticker::spawn(move || engine.increment_epoch())?);
        Ok(Self { linker, cache, compiler: None, ticker, limits })
    }

    /// Compiles and links `wasm`, and starts it once as a trial. `name` is for logs.
    /// The plugin is granted nothing.
    pub fn load(&self, name: &str, wasm: &Wasm, settings: Settings) -> Result<Plugin, LoadError> {
        self.open(wasm)?.load(name, settings, Grants::default())
    }

    /// The quick first half of [`load`](Self::load), which tells whether the rest will be slow.
    pub fn open<'a>(&'a self, wasm: &'a Wasm) -> Result<Unloaded<'a>, LoadError> {
        let (code, files) = Files::split(wasm)?;
        Ok(Unloaded { sandbox: self, sha256: wasm.sha256(), code, files })
    }

    fn compile(&self, wasm: &Wasm) -> Result<Component, LoadError> {
        if let Some(component) = self.cache.as_ref().and_then(|cache| cache.get(wasm)) {
            return Ok(component);
        }
        let component = match &self.compiler {
            Some(compiler) => compiler.compile(self.linker.engine(), wasm)?,
            None => compile_here(self.linker.engine(), wasm)?,
        };
        if let Some(cache) = &self.cache {
            cache.put(wasm, &component).unwrap_or_else(not_cached);
        }
        Ok(component)
    }
}

/// A plugin's file, parted into its code and the files that it carries.
pub struct Unloaded<'a> {
    sandbox: &'a Sandbox,
    sha256: &'a str,
    code: Wasm,
    files: Files,
}

impl Unloaded<'_> {
    /// Whether the code is in the cache.
    pub fn is_compiled(&self) -> bool {
        self.sandbox.cache.as_ref().is_some_and(|cache| cache.has(&self.code))
    }

    /// The rest of [`Sandbox::load`], for a plugin that may have `grants`.
    pub fn load(self, name: &str, settings: Settings, grants: Grants) -> Result<Plugin, LoadError> {
        let Self { sandbox, sha256, code, files } = self;
        let component = sandbox.compile(&code)?;
        let linked = sandbox.linker.instantiate_pre(&component);
        let linked = linked.map_err(|error| LoadError::Import(format!("{error:#}")))?;
        let described = Described::discover(&component)?;
        let folder = grants.files.clone();
        let blueprint = Blueprint {
            linked,
            top_level: described.as_ref().map(|described| described.start),
            files: Arc::new(files),
            snapshot: folder.as_ref().map(Folder::current),
            limits: sandbox.limits,
            settings,
            grants,
            log: Arc::new(Log::new(name)),
            ticker: Arc::clone(&sandbox.ticker),
        };
        let start = |blueprint| Plugin::new(name, sha256, Arc::new(blueprint), described.clone());
        // A version may come with files of a new kind, which the one before it has failed on.
        start(blueprint.clone()).or_else(|cause| match folder.as_ref().map(Folder::latest) {
            snapshot if snapshot == blueprint.snapshot => Err(cause),
            snapshot => start(Blueprint { snapshot, ..blueprint }).or(Err(cause)),
        })
    }
}

/// Compiles `wasm` in this process, with generated loops if it can have them.
pub(crate) fn compile_here(engine: &Engine, wasm: &Wasm) -> Result<Component, LoadError> {
    let component = wasm.component()?;
    if let Some(wrapped) = looped::wrap(&component) {
        match Component::from_binary(engine, &wrapped) {
            Ok(wrapped) => return Ok(wrapped),
            Err(cause) => tracing::debug!("a plugin gets no generated loops: {cause:#}"),
        }
    }
    Component::from_binary(engine, &component).map_err(LoadError::invalid)
}

pub(crate) fn engine() -> wasmtime::Result<Engine> {
    Engine::new(Config::new().epoch_interruption(true).wasm_backtrace_max_frames(Some(DEEP_FRAMES)))
}

fn not_cached(cause: impl std::fmt::Display) {
    tracing::debug!("cannot use the cache of compiled plugins: {cause:#}");
}
