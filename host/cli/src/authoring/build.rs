//! `wasmhost plugin build`: from a project's sources to a plugin that is known to load.

use std::fs;

use bytesize::ByteSize;
use tracing::info;
use wasmhost_engine::{IoContext, Mistake, Result};
use wasmhost_sandbox::{Settings, Wasm};

use super::arguments::Build;
use super::project::{GENERATED, Project};
use super::{Language, inspect};
use crate::loader::Loader;
use crate::report::print;

pub fn build(arguments: &Build) -> Result<()> {
    let project = Project::open(&arguments.folder)?;
    let toolchain = Language::of(&project)?.toolchain();
    toolchain.generate(&project)?;
    if arguments.generate_only {
        return Ok(());
    }
    let output = project.output();
    let compiled = Wasm::new((toolchain.compile)(&project)?);
    let component = compiled
        .component()
        .map_err(|cause| Mistake::new(format!("cannot make {}: {cause}", output.display())))?;
    let wasm = Wasm::new(component.into_owned());
    // This also fills the cache, so that the plugin's first job starts at once.
    let plugin = Loader::new(&arguments.limits).load(&output, &wasm, Settings::default())?;

    if plugin.functions().is_empty() && plugin.unusable().is_empty() {
        let mistake = Mistake::new(format!("{} would export no function", output.display()));
        return Err(mistake
            .help("`export` an interface in plugin.wit, or in Rust, add a `#[udf]`")
            .into());
    }

    // A job that is using the file must never see half of it.
    let draft = project.path(GENERATED).join("component.wasm");
    fs::write(&draft, wasm.bytes()).doing("write", &draft)?;
    fs::rename(&draft, &output).doing("write", &output)?;
    info!("built {} ({})", output.display(), ByteSize(wasm.bytes().len() as u64));
    print(&inspect::functions(&plugin).join("\n"))
}
