//! Reads a plugin's `GRANT`.

use std::path::Path;

use wasmhost_connectors::local_path;
use wasmhost_core::Diagnostic;
use wasmhost_core::declaration::{Setting, count};
use wasmhost_sandbox::{Folder, Grants};

const NAMES: [&str; 3] = ["files", "hosts", "concurrency"];

/// What these names and values grant, as in `CREATE PLUGIN … GRANT`. A folder is relative to the
/// current one.
pub fn grants(pairs: &[(String, String)]) -> Result<Grants, Diagnostic> {
    let settings = pairs.iter().map(|(name, value)| Setting::new(name, value));
    declared(&Vec::from_iter(settings), Path::new(""))
}

/// What a job's text grants. A folder is relative to `base`.
pub(crate) fn declared(settings: &[Setting], base: &Path) -> Result<Grants, Diagnostic> {
    let mut grants = Grants::default();
    for Setting { key, value } in settings {
        let refusal =
            |problem: String| Diagnostic::new(format!("grant `{key}`: {problem}")).at(value.span);
        match key.key().as_str() {
            "files" => grants.files = Some(folder(base, &value.text).map_err(refusal)?),
            "hosts" => grants.hosts = Some(value.text.clone()),
            "concurrency" => grants.concurrency = Some(count(&value.text).map_err(refusal)?),
            _ => {
                let diagnostic = Diagnostic::new(format!("there is no grant `{key}`"));
                return Err(diagnostic.at(key.span).suggest(&key.text, NAMES));
            }
        }
    }
    Ok(grants)
}

fn folder(base: &Path, path: &str) -> Result<Folder, String> {
    let path = local_path(base, path)?;
    Folder::open(path.clone())
        .map_err(|cause| format!("cannot read the folder {}: {cause}", path.display()))
}
