//! `wasmhost plugin build`: from a source to a file that needs no toolchain, and is known to load.

use std::fs;

use bytesize::ByteSize;
use tracing::info;
use wasmhost_core::{Diagnostic, IoContext, Result};
use wasmhost_sandbox::Settings;

use super::arguments::Build;
use super::inspect;
use crate::loader::Loader;
use crate::report::print;
use crate::sources::{self, diagnostic};

pub fn build(Build { source: path, generate_only, options, limits }: &Build) -> Result<()> {
    let source = sources::open(path).ok_or_else(|| {
        Diagnostic::new(format!("{} is neither a folder nor a source file", path.display()))
            .help("`wasmhost plugin new` makes either")
    })?;
    if *generate_only {
        return Ok(source.generate().map_err(diagnostic)?);
    }
    let (wasm, output) =
        (source.rebuild().map_err(diagnostic)?, source.output().map_err(diagnostic)?);
    // This also fills the cache, so that the plugin's first job starts at once.
    let plugin = Loader::new(limits).load(&output, &wasm, Settings::from_iter(options.clone()))?;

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
