//! Gathers the plugins that a job and its command line name.

use std::path::{Path, PathBuf};

use wasmhost_engine::job::{Job, PluginDeclaration, Span};
use wasmhost_engine::{Mistake, Mistakes, Result};
use wasmhost_sandbox::{Plugin, Settings, Wasm};

use crate::arguments::Run;
use crate::loader::{self, Loader};

struct Wanted {
    name: PathBuf,
    span: Span,
    wasm: Wasm,
    settings: Settings,
}

/// The plugins of `--plugin`, then those of `CREATE PLUGIN`, whose paths are relative to `base`.
pub fn load(arguments: &Run, job: &Job, base: &Path) -> Result<Vec<Plugin>> {
    let mut mistakes = Mistakes::default();
    let flagged = arguments.plugins.iter().map(|name| flagged(name));
    let declared = job.plugins.iter().map(|plugin| declared(plugin, base));
    let mut wanted = Vec::<Wanted>::new();
    for new in flagged.chain(declared).filter_map(|wanted| mistakes.check(wanted)) {
        // The same plugin may well be named both on the command line and, with settings, in the job.
        let is_same = |old: &&mut Wanted| {
            old.wasm.sha256() == new.wasm.sha256()
                && (old.settings.is_empty() || old.settings == new.settings)
        };
        match wanted.iter_mut().find(is_same) {
            Some(old) => *old = new,
            None => wanted.push(new),
        }
    }
    let mut plugins = Vec::new();
    if !wanted.is_empty() {
        let loader = Loader::new(&arguments.limits)?;
        for Wanted { name, span, wasm, settings } in wanted {
            let loaded = loader.load(&name, &wasm, settings);
            plugins.extend(mistakes.check(loaded.map_err(|mistake| mistake.at(span))));
        }
    }
    mistakes.finish()?;
    Ok(plugins)
}

fn flagged(name: &Path) -> Result<Wanted, Mistake> {
    let wasm = loader::read(name, Path::new(""))?;
    Ok(Wanted { name: name.into(), span: Span::empty(), wasm, settings: Settings::default() })
}

fn declared(plugin: &PluginDeclaration, base: &Path) -> Result<Wanted, Mistake> {
    let (name, span) = (PathBuf::from(&plugin.file.text), plugin.file.span);
    let wasm = loader::read(&name, base).map_err(|mistake| mistake.at(span))?;
    if let Some(pin) = plugin.sha256.as_ref().filter(|pin| pin.key() != wasm.sha256()) {
        let mistake = Mistake::new(format!("plugin {} is not the pinned version", plugin.file));
        return Err(mistake.at(pin.span).help(format!("its SHA-256 is {}", wasm.sha256())));
    }
    let options = plugin.options.iter();
    let settings = options.map(|it| (it.key.text.clone(), it.value.text.clone())).collect();
    Ok(Wanted { name, span, wasm, settings })
}
