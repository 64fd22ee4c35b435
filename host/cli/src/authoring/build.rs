//! `wasmhost plugin build`: from a source to a file that needs no toolchain, and is known to load.

use std::fs;

use bytesize::ByteSize;
use tracing::info;
use wasmhost_engine::plugin::{self, Settings};
use wasmhost_engine::{Diagnostic, Engine, IoContext, Result};

use super::inspect;
use crate::arguments::plugin::Build;
use crate::report::print;
use crate::toolchains::{self, diagnostic};

pub fn build(engine: &Engine, arguments: &Build) -> Result<()> {
    let Build { source: path, generate_only, options, grants, limits } = arguments;
    let source = toolchains::open(path).ok_or_else(|| {
        Diagnostic::new(format!("{} is neither a folder nor a source file", path.display()))
            .help("`wasmhost plugin new` makes either")
    })?;
    if *generate_only {
        return Ok(source.generate().map_err(diagnostic)?);
    }
    let wasm = source.rebuild().map_err(diagnostic)?;
    let output = source.output().map_err(diagnostic)?;
    let settings = Settings::from_iter(options.clone());
    // This also fills the cache, so that the plugin's first job starts at once.
    let plugin =
        engine.load_plugin(&output, &wasm, settings, plugin::grants(grants)?, (*limits).into())?;

    if plugin.functions().is_empty() && plugin.unusable().is_empty() {
        let diagnostic = Diagnostic::new(format!("{} would export no function", output.display()));
        let help = "add a public function, `export` an interface in plugin.wit, or add a `#[udf]`";
        return Err(diagnostic.help(help).into());
    }

    // A job that is using the file must never see half of it.
    let draft = output.with_extension(format!("{}.wasm", std::process::id()));
    fs::write(&draft, wasm.bytes()).doing("write", &draft)?;
    fs::rename(&draft, &output).doing("write", &output)?;
    info!("built {} ({})", output.display(), ByteSize(wasm.bytes().len() as u64));
    print(&inspect::functions(&plugin).join("\n"))
}
