//! Reads and loads one plugin's file, for every command that needs one.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Instant;

use bytesize::ByteSize;
use signal_hook::consts::{SIGINT, SIGTERM};
use tracing::info;
use wasmhost_core::Diagnostic;
use wasmhost_runtime::plugins::{Load, Provider};
use wasmhost_sandbox::{CacheFolder, Compiler, Limits, Plugin, Sandbox, Settings, Wasm};

use crate::arguments::PluginLimits;
use crate::progress::{announce, is_foreground};
use crate::sources::{self, Built};

/// From this size on, compiling takes long enough to look like a hang.
const LARGE: ByteSize = ByteSize::mib(1);

/// Beside a job that keeps every core busy, this leaves a compilation a quarter of the time.
const NICENESS: i32 = 5;

const COMPILER_FLAG: &str = "--serve-as-compiler";

/// Where versions of the plugin `name` under `base` come from, and the one that it holds now. A
/// source is built. If there is no such file, it is the bundled plugin of that name.
pub fn open(name: &Path, base: &Path) -> Result<(Arc<dyn Provider>, Wasm), Diagnostic> {
    let path = base.join(name);
    let provider: Arc<dyn Provider> = match sources::open(&path) {
        Some(source) if path.exists() => Arc::new(Built(source)),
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
    Ok((provider, wasm?))
}

/// Compiles one plugin and exits, if a [`Loader`] has started this process for that.
pub fn serve_if_compiler() {
    if std::env::args_os().skip(1).eq([COMPILER_FLAG]) {
        for signal in [SIGINT, SIGTERM] {
            let _ = signal_hook::flag::register(signal, Arc::default());
        }
        Compiler::serve();
    }
}

pub struct Loader {
    limits: Limits,
    /// Made when it is first needed, since many jobs have no plugin.
    sandbox: OnceLock<Result<Sandbox, String>>,
}

impl Loader {
    pub fn new(limits: &PluginLimits) -> Self {
        let limits = Limits { memory: limits.plugin_memory, timeout: limits.plugin_timeout.into() };
        Self { limits, sandbox: OnceLock::new() }
    }

    pub fn for_job(limits: &PluginLimits) -> Load {
        let loader = Self::new(limits);
        Arc::new(move |file, wasm| loader.compile(&file.name, wasm, file.settings.clone()))
    }

    pub fn load(&self, name: &Path, wasm: &Wasm, settings: Settings) -> Result<Plugin, Diagnostic> {
        let name = name.display().to_string();
        self.compile(&name, wasm, settings)
            .map_err(|cause| Diagnostic::new(format!("cannot load plugin {name}: {cause}")))
    }

    fn compile(&self, name: &str, wasm: &Wasm, settings: Settings) -> Result<Plugin, String> {
        let sandbox = self.sandbox.get_or_init(|| {
            // This very program, even if an upgrade has since replaced its file.
            let compiler = Compiler {
                program: "/proc/self/exe".into(),
                arguments: vec![COMPILER_FLAG.into()],
            };
            let sandbox = Sandbox::new(self.limits, CacheFolder::user_root().as_deref());
            sandbox.map(|it| it.with_compiler(compiler)).map_err(|cause| cause.to_string())
        });
        let (sandbox, size) = (sandbox.as_ref()?, ByteSize(wasm.bytes().len() as u64));
        let (began, has_settings) = (Instant::now(), !settings.is_empty());
        let unloaded = sandbox.open(wasm).map_err(|cause| cause.to_string())?;
        let is_slow = size >= LARGE && !unloaded.is_compiled();
        let spinner = is_slow.then(|| announce(format!("compiling {name} ({size})")));
        let load = || unloaded.load(name, settings).map_err(|cause| cause.to_string());
        let plugin = if is_slow && !is_foreground() { politely(load)? } else { load() }?;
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

/// Runs a compilation so that it gives way to the job.
fn politely<T: Send>(compile: impl FnOnce() -> T + Send) -> Result<T, String> {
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
