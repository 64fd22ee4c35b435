//! Reads and loads one plugin's file, for every command that needs one.

use std::io::{ErrorKind, IsTerminal};
use std::path::Path;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tracing::{Level, info};
use wasmhost_engine::Mistake;
use wasmhost_sandbox::{Limits, Plugin, Sandbox, Settings, Wasm};

use crate::arguments::PluginLimits;

/// From this size on, compiling takes long enough to look like a hang.
const LARGE: ByteSize = ByteSize::mib(1);

/// The file `name` under `base`, or if there is none, the bundled plugin of that name.
pub fn read(name: &Path, base: &Path) -> Result<Wasm, Mistake> {
    let path = base.join(name);
    std::fs::read(&path).map(Wasm::new).or_else(|cause| {
        let name = name.to_str().filter(|_| cause.kind() == ErrorKind::NotFound);
        name.and_then(Wasm::bundled).ok_or_else(|| {
            Mistake::new(format!("cannot read plugin {}: {cause}", path.display())).help(
                "strlen.wasm and jsonparse.wasm are built in; any other is the path of a file",
            )
        })
    })
}

pub struct Loader(Sandbox);

impl Loader {
    pub fn new(limits: &PluginLimits) -> Result<Self, Mistake> {
        let limits = Limits { memory: limits.plugin_memory, timeout: limits.plugin_timeout.into() };
        let cache = dirs::cache_dir().map(|folder| folder.join("wasmhost"));
        let sandbox = Sandbox::new(limits, cache.as_deref());
        sandbox.map(Self).map_err(|cause| Mistake::new(cause.to_string()))
    }

    pub fn load(&self, name: &Path, wasm: &Wasm, settings: Settings) -> Result<Plugin, Mistake> {
        let (name, size) = (name.to_string_lossy(), ByteSize(wasm.bytes().len() as u64));
        let (began, has_settings) = (Instant::now(), !settings.is_empty());
        let is_slow = size >= LARGE && !self.0.has_compiled(wasm);
        let spinner = is_slow.then(|| announce(format!("compiling {name} ({size})")));
        let loaded = self.0.load(&name, wasm, settings);
        drop(spinner);

        let plugin =
            loaded.map_err(|cause| Mistake::new(format!("cannot load plugin {name}: {cause}")))?;
        if is_slow {
            info!("compiled {name} in {:.1} s", began.elapsed().as_secs_f64());
        }
        if has_settings && !plugin.takes_settings() {
            return Err(Mistake::new(format!("plugin {name} reads no settings")));
        }
        Ok(plugin)
    }
}

/// A spinner with the time so far, or away from a terminal, a line in the log.
fn announce(work: String) -> ProgressBar {
    if !std::io::stderr().is_terminal() || !tracing::enabled!(Level::INFO) {
        info!("{work}");
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{spinner} {msg} {elapsed}");
    let spinner = ProgressBar::new_spinner()
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
        .with_message(work)
        .with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}
