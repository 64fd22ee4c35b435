//! Reads a plugin's `GRANT`.

use std::path::Path;

use wasmhost_connectors::local_path;
use wasmhost_core::Diagnostic;
use wasmhost_core::declaration::{Setting, count, flag};
use wasmhost_sandbox::{Folder, Grants};

const NAMES: [&str; 4] = ["files", "hosts", "concurrency", "trialCalls"];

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
            "hosts" => grants.hosts = Some(value.text.parse().map_err(refusal)?),
            "concurrency" => grants.concurrency = Some(concurrency(&value.text).map_err(refusal)?),
            "trialcalls" => grants.has_trial_calls = flag(&value.text).map_err(refusal)?,
            _ => {
                let diagnostic = Diagnostic::new(format!("there is no grant `{key}`"));
                return Err(diagnostic.at(key.span).suggest(&key.text, NAMES));
            }
        }
    }
    let of_calls = settings.iter().map(|it| &it.key).find(|key| key.key() != "files");
    match of_calls {
        Some(key) if grants.hosts.is_none() => {
            Err(Diagnostic::new(format!("grant `{key}` needs `hosts` beside it")).at(key.span))
        }
        _ => Ok(grants),
    }
}

fn concurrency(text: &str) -> Result<usize, String> {
    match count(text)? {
        calls @ ..=Grants::MAX_CONCURRENCY => Ok(calls),
        _ => Err(format!("it is over the limit of {}", Grants::MAX_CONCURRENCY)),
    }
}

fn folder(base: &Path, path: &str) -> Result<Folder, String> {
    let path = local_path(base, path)?;
    Folder::open(path.clone())
        .map_err(|cause| format!("cannot read the folder {}: {cause}", path.display()))
}
