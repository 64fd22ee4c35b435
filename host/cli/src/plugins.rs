//! Finds and loads the plugins that a job names.

use std::borrow::Cow;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use wasmhost_engine::job::{Job, Span};
use wasmhost_engine::{Mistake, Mistakes, Result};
use wasmhost_sandbox::{Limits, Plugin, Sandbox, bundled};

use crate::arguments::Run;

/// The plugins of `--plugin`, then those of `CREATE PLUGIN`, whose paths are relative to `base`.
pub fn load(arguments: &Run, job: &Job, base: &Path) -> Result<Vec<Plugin>> {
    let flagged = arguments.plugins.iter().map(|name| (name.clone(), Path::new(""), Span::empty()));
    let declared = job.plugins.iter().map(|name| (PathBuf::from(&name.text), base, name.span));
    let wanted: Vec<_> = flagged.chain(declared).collect();
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let limits = Limits { memory: arguments.plugin_memory, timeout: arguments.plugin_timeout };
    let cache = dirs::cache_dir().map(|folder| folder.join("wasmhost"));
    let sandbox =
        Sandbox::new(limits, cache.as_deref()).map_err(|cause| Mistake::new(cause.to_string()))?;

    let (mut plugins, mut mistakes) = (Vec::<Plugin>::new(), Mistakes::default());
    for (name, base, span) in wanted {
        let loaded = load_one(&sandbox, &name, base).map_err(|mistake| mistake.at(span));
        // The same plugin may well be named both in the job and on the command line.
        let is_new = |new: &Plugin| plugins.iter().all(|old| old.sha256() != new.sha256());
        plugins.extend(mistakes.check(loaded).filter(is_new));
    }
    mistakes.finish()?;
    Ok(plugins)
}

fn load_one(sandbox: &Sandbox, name: &Path, base: &Path) -> Result<Plugin, Mistake> {
    let path = base.join(name);
    let wasm = match (std::fs::read(&path), name.to_str().and_then(bundled)) {
        (Ok(wasm), _) => Cow::Owned(wasm),
        (Err(cause), Some(wasm)) if cause.kind() == ErrorKind::NotFound => Cow::Borrowed(wasm),
        (Err(cause), _) => {
            let mistake = Mistake::new(format!("cannot read plugin {}: {cause}", path.display()));
            return Err(mistake.help(
                "strlen.wasm and jsonparse.wasm are built in; any other is the path of a file",
            ));
        }
    };
    let loaded = sandbox.load(&name.to_string_lossy(), &wasm);
    loaded.map_err(|cause| Mistake::new(format!("cannot load plugin {}: {cause}", path.display())))
}
