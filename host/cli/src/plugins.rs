//! Gathers the plugins that a job and its command line name.

use std::path::{Path, PathBuf};

use wasmhost_connectors::local_path;
use wasmhost_core::declaration::Span;
use wasmhost_core::{Diagnostic, Diagnostics, Result};
use wasmhost_runtime::plugins::PluginFile;
use wasmhost_sandbox::{Settings, Wasm};
use wasmhost_sql::job::{Job, PluginDeclaration};

use crate::loader;

/// The plugins of `--plugin`, then those of `CREATE PLUGIN`, whose paths are relative to `base`.
/// Each comes with what its file holds now.
pub fn gather(flags: &[PathBuf], job: &Job, base: &Path) -> Result<Vec<(PluginFile, Wasm)>> {
    let (mut files, mut diagnostics) = (Vec::<(PluginFile, Wasm)>::new(), Diagnostics::default());
    let declared = job.plugins.iter().map(|plugin| declared(plugin, base));
    let all = flags.iter().map(|name| flagged(name)).chain(declared);
    for (file, wasm) in all.filter_map(|named| diagnostics.check(named)) {
        // The same file may well be named both on the command line and, with settings, in the job.
        let same = files.iter_mut().find(|(earlier, same)| {
            same.sha256() == wasm.sha256()
                && earlier.path.canonicalize().ok() == file.path.canonicalize().ok()
                && (earlier.settings.is_empty() || earlier.settings == file.settings)
                && (earlier.pin.is_none() || file.pin.is_none())
        });
        match same {
            Some((earlier, _)) => {
                *earlier = PluginFile { pin: file.pin.or(earlier.pin.take()), ..file }
            }
            None => files.push((file, wasm)),
        }
    }
    diagnostics.finish()?;
    Ok(files)
}

pub fn flagged(path: &Path) -> Result<(PluginFile, Wasm), Diagnostic> {
    let (name, settings) = (path.display().to_string(), Settings::default());
    let (provider, wasm) = loader::open(path, Path::new(""))?;
    let (path, span) = (path.into(), Span::empty());
    Ok((PluginFile { name, path, provider, span, settings, pin: None }, wasm))
}

fn declared(plugin: &PluginDeclaration, base: &Path) -> Result<(PluginFile, Wasm), Diagnostic> {
    let (name, span) = (plugin.file.text.clone(), plugin.file.span);
    let path = local_path(Path::new(""), &name)
        .map_err(|cause| Diagnostic::new(format!("cannot read a plugin: {cause}")).at(span))?;
    let (provider, wasm) = loader::open(&path, base).map_err(|diagnostic| diagnostic.at(span))?;
    let options = plugin.options.iter();
    let settings = options.map(|it| (it.key.text.clone(), it.value.text.clone())).collect();
    Ok((
        PluginFile {
            path: base.join(path),
            provider,
            name,
            span,
            settings,
            pin: plugin.sha256.clone(),
        },
        wasm,
    ))
}
