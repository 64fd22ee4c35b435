//! Gathers the plugins that the text and the options of a job name.

use std::path::Path;

use wasmhost_connectors::path_or_url;
use wasmhost_core::declaration::Span;
use wasmhost_core::{Diagnostic, Diagnostics, Error, Result};
use wasmhost_objects::is_url;
use wasmhost_runtime::plugins::PluginFile;
use wasmhost_sandbox::{Grants, Settings, Wasm};
use wasmhost_sql::job::PluginDeclaration;

use crate::engine::Engine;
use crate::job::Job;
use crate::loader::Opened;
use crate::{grants, loader};

/// The plugins of the job's options, then the `declarations` of its text. Each comes with what its
/// file holds now.
pub fn gather(
    engine: &Engine,
    job: &Job,
    declarations: &[PluginDeclaration],
) -> Result<Vec<(PluginFile, Wasm)>> {
    let mut files = Vec::<(PluginFile, Wasm)>::new();
    let mut diagnostics = Diagnostics::default();
    let declared = declarations.iter().map(|plugin| declared(engine, plugin, &job.base));
    let all = job.options.plugins.iter().map(|path| undeclared(engine, path)).chain(declared);
    for named in all {
        let Some((file, wasm)) = diagnostics.absorb(named)? else { continue };
        // The same file may well be named both in the options and, with settings, in the text.
        let same = files.iter_mut().find(|(earlier, same)| {
            same.sha256() == wasm.sha256()
                && is_same_file(earlier, &file)
                && (earlier.settings.is_empty() || earlier.settings == file.settings)
                && (earlier.grants.is_empty() || earlier.grants == file.grants)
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

fn is_same_file(a: &PluginFile, b: &PluginFile) -> bool {
    let is_same_object = is_url(a.name.as_ref()) && a.name == b.name;
    is_same_object || a.path.canonicalize().ok() == b.path.canonicalize().ok()
}

/// A plugin that is given by its path alone.
pub fn undeclared(engine: &Engine, path: &Path) -> Result<(PluginFile, Wasm)> {
    let (name, settings) = (path.display().to_string(), Settings::default());
    let Opened { path, provider, wasm } = loader::open(engine, path, Path::new(""))?;
    let span = Span::empty();
    Ok((
        PluginFile { name, path, provider, span, settings, grants: Grants::default(), pin: None },
        wasm,
    ))
}

fn declared(
    engine: &Engine,
    plugin: &PluginDeclaration,
    base: &Path,
) -> Result<(PluginFile, Wasm)> {
    let (name, span) = (plugin.file.text.clone(), plugin.file.span);
    let path = path_or_url(Path::new(""), &name)
        .map_err(|cause| Diagnostic::new(format!("cannot read a plugin: {cause}")).at(span))?;
    let grants = grants::declared(&plugin.grants, base)?;
    let Opened { path, provider, wasm } =
        loader::open(engine, &path, base).map_err(|error| match error {
            Error::Unusable(all) => {
                Error::Unusable(all.into_iter().map(|it| it.at(span)).collect())
            }
            other => other,
        })?;
    let options = plugin.options.iter();
    let settings = options.map(|it| (it.key.text.clone(), it.value.text.clone())).collect();
    Ok((
        PluginFile { path, provider, name, span, settings, grants, pin: plugin.sha256.clone() },
        wasm,
    ))
}
