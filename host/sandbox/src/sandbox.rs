//! From a file's bytes to a compiled, linked component.

use std::panic;
use std::path::{self, Path};
use std::sync::Arc;

use sha2::{Digest, Sha256};
use wasmtime::component::{Component, Linker};
use wasmtime::{Cache, CacheConfig, Config, Engine};
use wit_component::ComponentEncoder;

use crate::guest::{Blueprint, State};
use crate::log::Log;
use crate::ticker::Ticker;
use crate::{Limits, LoadError, Plugin, wasi};

const WASM_MAGIC: &[u8] = b"\0asm";
const CORE_MODULE_HEADER: &[u8] = b"\0asm\x01\0\0\0";

/// Loads plugins. One serves a whole process.
pub struct Sandbox {
    linker: Linker<State>,
    ticker: Arc<Ticker>,
    limits: Limits,
}

impl Sandbox {
    /// `cache` is a folder for compiled code; an unusable folder just means no cache.
    pub fn new(limits: Limits, cache: Option<&Path>) -> Result<Sandbox, LoadError> {
        let mut config = Config::new();
        config.epoch_interruption(true);
        config.wasm_backtrace_max_frames(None);
        config.cache(cache.and_then(|folder| {
            open_cache(folder)
                .inspect_err(|error| tracing::debug!("compiled plugins are not cached: {error:#}"))
                .ok()
        }));
        Self::with_config(&config, limits).map_err(|error| LoadError::Runtime(format!("{error:#}")))
    }

    fn with_config(config: &Config, limits: Limits) -> wasmtime::Result<Sandbox> {
        let engine = Engine::new(config)?;
        let linker = wasi::linker(&engine)?;
        let ticker = Arc::new(Ticker::spawn(move || engine.increment_epoch())?);
        Ok(Self { linker, ticker, limits })
    }

    /// Compiles and links `wasm`, and starts it once as a trial. `name` is for logs.
    pub fn load(&self, name: &str, wasm: &[u8]) -> Result<Plugin, LoadError> {
        let linked = self
            .linker
            .instantiate_pre(&self.compile(wasm)?)
            .map_err(|error| LoadError::Import(format!("{error:#}")))?;
        let blueprint = Blueprint {
            linked,
            limits: self.limits,
            log: Arc::new(Log::new(name)),
            ticker: Arc::clone(&self.ticker),
        };
        Plugin::new(name, format!("{:x}", Sha256::digest(wasm)), blueprint)
    }

    fn compile(&self, wasm: &[u8]) -> Result<Component, LoadError> {
        let engine = self.linker.engine();
        let compiled = if wasm.starts_with(CORE_MODULE_HEADER) {
            Component::from_binary(engine, &into_component(wasm)?)
        } else if wasm.starts_with(WASM_MAGIC) {
            Component::from_binary(engine, wasm)
        } else {
            return Err(LoadError::NotWasm);
        };
        compiled.map_err(invalid)
    }
}

fn open_cache(folder: &Path) -> wasmtime::Result<Cache> {
    let mut config = CacheConfig::new();
    // Wasmtime deletes whatever it does not recognise, so it gets a folder to itself.
    config.with_directory(path::absolute(folder)?.join("wasmtime"));
    Cache::new(config)
}

fn into_component(module: &[u8]) -> Result<Vec<u8>, LoadError> {
    // wit-component expects a toolchain's output, and asserts things that damage can make false.
    panic::catch_unwind(|| {
        let (without_wit, _) = wit_component::metadata::decode(module).map_err(invalid)?;
        if without_wit.is_none() {
            return Err(LoadError::NoWit);
        }
        ComponentEncoder::default().module(module).map_err(invalid)?.encode().map_err(invalid)
    })
    .unwrap_or_else(|_| Err(invalid("its WIT types cannot be read")))
}

fn invalid(error: impl std::fmt::Display) -> LoadError {
    LoadError::Invalid(format!("{error:#}"))
}
