//! Python: the shared interpreter, carrying the source and its packages as files.

use std::fs;

use super::{Entry, Toolchain};
use crate::error::{BuildError, IoContext, Result};
use crate::files::carry;
use crate::inputs::{self, Inputs};
use crate::python::{Interpreter, Needs};
use crate::template::template;
use crate::{Builder, Language};

pub(super) static TOOLCHAIN: Toolchain = Toolchain {
    language: Language::Python,
    template: template!("sources/python": "plugin.py"),
    build,
};

fn build(builder: &Builder, entry: &Entry, inputs: &mut Inputs) -> Result<Vec<u8>> {
    let Interpreter { mut component, library } = Interpreter::get(builder)?;
    component.extend(library);

    let all = if entry.is_folder { inputs::authored(&entry.folder).collect() } else { Vec::new() };
    let all = Vec::from_iter(all.into_iter().filter(|path| path.is_file()));
    let modules = all.iter().filter(|path| path.extension().is_some_and(|it| it == "py"));
    let Needs { mut own, installed, native, shadowing, inputs: read } =
        Needs::of([&entry.file].into_iter().chain(modules))?;
    inputs.extend(read);
    if let Some(module) = shadowing.first() {
        let message = format!("{module} has the name of a module of Python's standard library");
        return Err(BuildError::new(message).help("rename it"));
    }
    own.extend(all.into_iter().filter_map(|path| {
        Some((path.strip_prefix(&entry.folder).ok()?.display().to_string(), path))
    }));

    let main = entry.file.file_name().unwrap_or_default().to_string_lossy();
    let manifest = serde_json::json!({"main": main, "native": native});
    carry(&mut component, "manifest.json", manifest.to_string().as_bytes())?;
    for (folder, files) in [("plugin", own), ("packages", installed)] {
        for (name, path) in files {
            carry(
                &mut component,
                &format!("{folder}/{name}"),
                &fs::read(&path).doing("read", &path)?,
            )?;
        }
    }
    Ok(component)
}
