//! Python, through componentize-py.

use std::fs;

use super::project::{BUILT, GENERATED, Project, WIT_FOLDER};
use super::{Toolchain, with_top_level_hint};
use crate::Builder;
use crate::Language;
use crate::error::{IoContext, Result};
use crate::files::carry;
use crate::python::{Interpreter, Needs, componentize_py};
use crate::template::template;

pub(super) static TOOLCHAIN: Toolchain = Toolchain {
    language: Language::Python,
    template: template!("python": "plugin.py", "plugin.wit"),
    generate,
    compile,
};

const MAIN: &str = include_str!("../../../../plugins/support/python/wasmhost_main.py");

const STUBS: &str = "generated/python";

/// The stubs are for editors and type checkers. A build makes bindings of its own.
fn generate(project: &Project) -> Result<()> {
    project.prepare_wit()?;
    project.write_generated("wasmhost_main.py", MAIN)?;
    let stubs = project.path(STUBS);
    if stubs.exists() {
        fs::remove_dir_all(&stubs).doing("remove", &stubs)?;
    }
    componentize_py(&project.folder)
        .args(["--wit-path", WIT_FOLDER, "bindings", STUBS])
        .run()
        .map(drop)
}

/// The build runs the top level, and keeps the memory that it leaves. The plugin then carries the
/// files that its modules may ask for later, at the paths that those had in the build.
fn compile(builder: &Builder, project: &Project) -> Result<Vec<u8>> {
    let Needs { own, installed, .. } = Needs::of([&project.whole_path.join("plugin.py")])?;
    // The tool shows each of these as a folder that is named by its number.
    let mut folders = vec![project.whole_path.clone(), project.whole_path.join(GENERATED)];
    let mut files = Vec::new();
    for (name, path) in own.iter().chain(&installed) {
        let Some(folder) = path.ancestors().nth(name.split('/').count()) else { continue };
        let number = folders.iter().position(|it| it == folder).unwrap_or_else(|| {
            folders.push(folder.into());
            folders.len() - 1
        });
        files.push((format!("{number}/{name}"), path));
    }
    componentize_py(&project.folder)
        .args(["--wit-path", WIT_FOLDER, "componentize", "wasmhost_main", "--output", BUILT])
        .args(folders.iter().flat_map(|folder| ["--python-path".as_ref(), folder.as_os_str()]))
        .run()
        .map_err(with_top_level_hint)?;
    let mut component = project.read(BUILT)?;
    component.extend(Interpreter::get(builder)?.library);
    for (name, path) in files {
        carry(&mut component, &name, &project.read(path)?)?;
    }
    Ok(component)
}
