//! Reads and compiles one plugin's file.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Instant;

use bytesize::ByteSize;
use tracing::info;
use wasmhost_core::{Diagnostic, Result};
use wasmhost_objects::is_url;
use wasmhost_runtime::plugins::{Load, Provider};
use wasmhost_sandbox::{Compiler, Grants, Limits, Plugin, Sandbox, Settings, Wasm};

use crate::engine::{Engine, Progress};
use crate::job_thread::{is_job_thread, on_job_thread};
use crate::mirror::Mirror;

/// From this size on, compiling takes long enough to look like a hang.
const LARGE: ByteSize = ByteSize::mib(1);

/// Beside a job that keeps every core busy, this leaves a compilation a quarter of the time.
const NICENESS: i32 = 5;

impl Engine {
    /// What the plugin at `path` holds now. A source is built, and a bundled plugin needs no file.
    pub fn read_plugin(&self, path: &Path) -> Result<Wasm> {
        on_job_thread(|| Ok(open(self, path, Path::new(""))?.wasm))
    }

    /// Compiles a plugin outside any job, to inspect it or to [`call`](crate::plugin::call) it.
    /// Messages give it the name `path`.
    pub fn load_plugin(
        &self,
        path: &Path,
        wasm: &Wasm,
        settings: Settings,
        grants: Grants,
        limits: Limits,
    ) -> Result<Plugin> {
        on_job_thread(|| Ok(Loader::new(self, limits).load(path, wasm, settings, grants)?))
    }
}

/// A plugin's file.
pub struct Opened {
    /// On this machine.
    pub path: PathBuf,
    /// Where its versions come from.
    pub provider: Arc<dyn Provider>,
    /// The one that it holds now.
    pub wasm: Wasm,
}

/// The plugin `name` under `base`, or at that URL. A source is built. If there is no such file, it is
/// the bundled plugin of that name.
pub fn open(engine: &Engine, name: &Path, base: &Path) -> Result<Opened> {
    if !is_url(name) {
        return Ok(open_local(engine, name, base.join(name))?);
    }
    let mirror = Mirror::fetch(name)?;
    let local = open_local(engine, name, mirror.path.clone())?;
    Ok(Opened { provider: mirror.providing(local.provider), ..local })
}

fn open_local(engine: &Engine, name: &Path, path: PathBuf) -> Result<Opened, Diagnostic> {
    let provider = match engine.toolchains.as_ref().and_then(|it| it.open(&path)) {
        Some(source) if path.exists() => source,
        _ => Arc::new(path.clone()),
    };
    let wasm = provider.read().or_else(|cause| {
        let diagnostic = Diagnostic::new(format!("cannot read plugin {}: {cause}", path.display()));
        if cause.kind() != ErrorKind::NotFound {
            return Err(diagnostic);
        }
        name.to_str().and_then(Wasm::bundled).ok_or_else(|| {
            diagnostic.help(
                "strlen.wasm and jsonparse.wasm are built in; any other is the path of a file",
            )
        })
    });
    Ok(Opened { wasm: wasm?, path, provider })
}

/// Compiles plugins as an [`Engine`] says. It outlives that, since a running job swaps them.
pub struct Loader {
    limits: Limits,
    cache: Option<PathBuf>,
    compiler: Option<Compiler>,
    progress: Option<Progress>,
    /// Made when it is first needed, since many jobs have no plugin.
    sandbox: OnceLock<Result<Sandbox, String>>,
}

impl Loader {
    pub fn new(engine: &Engine, limits: Limits) -> Self {
        Self {
            limits,
            cache: engine.cache.clone(),
            compiler: engine.compiler.clone(),
            progress: engine.progress.clone(),
            sandbox: OnceLock::new(),
        }
    }

    pub fn for_job(self) -> Load {
        Arc::new(move |file, wasm| {
            self.compile(&file.name, wasm, file.settings.clone(), file.grants.clone())
        })
    }

    pub fn load(
        &self,
        name: &Path,
        wasm: &Wasm,
        settings: Settings,
        grants: Grants,
    ) -> Result<Plugin, Diagnostic> {
        let name = name.display().to_string();
        self.compile(&name, wasm, settings, grants)
            .map_err(|cause| Diagnostic::new(format!("cannot load plugin {name}: {cause}")))
    }

    fn compile(
        &self,
        name: &str,
        wasm: &Wasm,
        settings: Settings,
        grants: Grants,
    ) -> Result<Plugin, String> {
        let sandbox = self.sandbox.get_or_init(|| {
            let sandbox = Sandbox::new(self.limits, self.cache.as_deref());
            let sandbox = sandbox.map_err(|cause| cause.to_string())?;
            Ok(self.compiler.iter().cloned().fold(sandbox, Sandbox::with_compiler))
        });
        let (sandbox, size) = (sandbox.as_ref()?, ByteSize(wasm.bytes().len() as u64));
        let (began, has_settings) = (Instant::now(), !settings.is_empty());
        let unloaded = sandbox.open(wasm).map_err(|cause| cause.to_string())?;
        let is_slow = size >= LARGE && !unloaded.is_compiled();
        let spinner = match &self.progress {
            Some(announce) if is_slow => Some(announce(format!("compiling {name} ({size})"))),
            _ => None,
        };
        let load = || unloaded.load(name, settings, grants).map_err(|cause| cause.to_string());
        let plugin = if is_slow && !is_job_thread() { at_low_priority(load)? } else { load() }?;
        drop(spinner);
        if is_slow {
            info!("compiled {name} in {:.1} s", began.elapsed().as_secs_f64());
        }
        if has_settings && !plugin.takes_settings() {
            return Err("it reads no settings".into());
        }
        Ok(plugin)
    }
}

/// Runs a compilation without slowing the job much.
fn at_low_priority<T: Send>(compile: impl FnOnce() -> T + Send) -> Result<T, String> {
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, || {
            // On Linux that is the calling thread alone, and the processes that it starts.
            _ = rustix::process::nice(NICENESS);
            compile()
        });
        let outcome = thread.map_err(|cause| cause.to_string())?.join();
        Ok(outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
