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
use crate::{Compiler, Limits, LoadError, Plugin, Settings, Wasm, imports};

/// Loads plugins. One serves a whole process.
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

    /// Whether [`load`](Self::load) will find the code in the cache, and so be quick.
    pub fn has_compiled(&self, wasm: &Wasm) -> bool {
        let cache = self.cache.as_ref();
        cache.is_some_and(|cache| Files::split(wasm).is_ok_and(|(code, _)| cache.has(&code)))
    }

    /// Compiles and links `wasm`, and starts it once as a trial. `name` is for logs.
    pub fn load(&self, name: &str, wasm: &Wasm, settings: Settings) -> Result<Plugin, LoadError> {
        let (code, files) = Files::split(wasm)?;
        let component = self.compile(&code)?;
        let linked = self
            .linker
            .instantiate_pre(&component)
            .map_err(|error| LoadError::Import(format!("{error:#}")))?;
        let blueprint = Blueprint {
            linked,
            described: Described::discover(&component)?,
            files: Arc::new(files),
            limits: self.limits,
            settings,
            log: Log::new(name),
            ticker: Arc::clone(&self.ticker),
        };
        Plugin::new(name, wasm.sha256(), Arc::new(blueprint))
    }

    fn compile(&self, wasm: &Wasm) -> Result<Component, LoadError> {
        if let Some(component) = self.cache.as_ref().and_then(|cache| cache.get(wasm)) {
            return Ok(component);
        }
        let component = match &self.compiler {
            Some(compiler) => compiler.compile(self.linker.engine(), wasm)?,
            None => wasm.compile(self.linker.engine())?,
        };
        if let Some(cache) = &self.cache {
            cache.put(wasm, &component).unwrap_or_else(not_cached);
        }
        Ok(component)
    }
}

pub(crate) fn engine() -> wasmtime::Result<Engine> {
    Engine::new(Config::new().epoch_interruption(true).wasm_backtrace_max_frames(Some(DEEP_FRAMES)))
}

fn not_cached(cause: impl std::fmt::Display) {
    tracing::debug!("cannot use the cache of compiled plugins: {cause:#}");
}
