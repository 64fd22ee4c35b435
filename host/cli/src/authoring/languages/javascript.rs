//! JavaScript, through jco on QuickJS, which is smaller and quicker to call than its default engine.

use include_dir::{Dir, include_dir};
use wasmhost_engine::Result;

use super::{Toolchain, template};
use crate::authoring::project::{Project, WIT_FOLDER, World};
use crate::authoring::tool::Tool;

pub static TOOLCHAIN: Toolchain =
    Toolchain { template: template!("javascript": "plugin.js", "plugin.wit"), generate, compile };

static SUPPORT: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../plugins/support/javascript");

const MAIN: &str = "import \"./prelude.js\";\nexport * from \"../plugin.js\";\n";

/// The author's world, and what the prelude imports.
const WORLD: &str = "with-prelude";

const INSTALL: &str =
    "with Node.js 20 or later, install it with: npm install --global @bytecodealliance/jco@1.42.0";
const BUILT: &str = "generated/plugin.wasm";

fn generate(project: &Project) -> Result<()> {
    let World { resolve, id } = project.prepare_wit()?;
    let authors = &resolve.worlds[id].name;
    let world = format!("world {WORLD} {{ include %{authors}; import wasi:random/random@0.2.0; }}");
    project.write(format!("{WIT_FOLDER}/{WORLD}.wit"), world)?;
    project.unpack(&SUPPORT, "")?;
    project.write_generated("main.js", MAIN)
}

fn compile(project: &Project) -> Result<Vec<u8>> {
    // Bundling brings in CommonJS and Node's globals, but spoils the line numbers of a stack trace.
    let bundling = ["--bundle", "--bundle-config", "generated/bundle.config.mjs"];
    let has_packages = project.path("package.json").exists();
    Tool::new(project, "jco", INSTALL)
        .args(["componentize", "generated/main.js", "--cwd", ".", "--wit", WIT_FOLDER])
        .args([
            "--world-name",
            WORLD,
            "--backend",
            "qjs",
            "--backend-qjs-disable-async",
            "--out",
            BUILT,
        ])
        .args(bundling.into_iter().filter(|_| has_packages))
        // Its standard output only names the file in `generated`.
        .answer()?;
    Ok(project.read(BUILT)?)
}
