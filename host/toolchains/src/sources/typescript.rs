//! TypeScript and JavaScript: one QuickJS, built once by jco, that carries the bundled source.

use std::fs;
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use serde::Deserialize;
use tempfile::TempDir;

use super::{Entry, Toolchain};
use crate::error::{BuildError, IoContext, Result};
use crate::files::{carry, contents, extract, work_folder};
use crate::inputs::Inputs;
use crate::projects::OUR_WIT;
use crate::projects::javascript::{INSTALL, QUICKJS, SUPPORT as PRELUDE};
use crate::template::template;
use crate::tool::Tool;
use crate::{Builder, Language};

pub(super) static TYPESCRIPT: Toolchain = Toolchain {
    language: Language::Typescript,
    template: template!("sources/typescript": "plugin.ts"),
    build,
};

pub(super) static JAVASCRIPT: Toolchain = Toolchain {
    language: Language::Javascript,
    template: template!("sources/javascript": "plugin.js"),
    build,
};

/// `build` runs in Node.js, and `guest` in the interpreter, around the author's functions.
static SUPPORT: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../plugins/support/typescript");

/// What `build/main.mjs` prints.
#[derive(Deserialize)]
struct Report {
    inputs: Vec<PathBuf>,
    outcome: Outcome,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    /// Each one's path in the guest, and its content.
    Files(Vec<(String, String)>),
    Problem {
        message: String,
        help: Option<String>,
    },
}

fn build(builder: &Builder, entry: &Entry, inputs: &mut Inputs) -> Result<Vec<u8>> {
    let work = unpack()?;
    let files = run_script(work.path(), Some(&entry.file), inputs)?;
    carrying(interpreter(builder, work.path())?, files)
}

/// Lays out our own files as their imports expect.
fn unpack() -> Result<TempDir> {
    let work = work_folder()?;
    let folders = [
        (&SUPPORT, "typescript"),
        (&PRELUDE, "javascript"),
        (&OUR_WIT, "typescript/wit/deps/wasmhost"),
    ];
    for (folder, name) in folders {
        extract(folder, &work.path().join(name))?;
    }
    Ok(work)
}

/// Node.js runs the script ahead of jco, which is how it finds jco's bundler and compiler.
fn run_script(
    work: &Path,
    source: Option<&Path>,
    inputs: &mut Inputs,
) -> Result<Vec<(String, String)>> {
    let printed = Tool::new(work, "jco", INSTALL)
        .env("NODE_OPTIONS", "--import=./typescript/build/main.mjs")
        .env("INSTALL_JCO", INSTALL)
        .args(source)
        .run()?;
    let report: Report = serde_json::from_str(&printed)
        .map_err(|cause| BuildError::new(format!("cannot bundle it: {cause}")).help(INSTALL))?;
    inputs.extend(report.inputs);
    match report.outcome {
        Outcome::Files(files) => Ok(files),
        Outcome::Problem { message, help } => Err(BuildError { message, help }),
    }
}

fn carrying(mut component: Vec<u8>, files: Vec<(String, String)>) -> Result<Vec<u8>> {
    for (path, content) in files {
        carry(&mut component, &path, content.as_bytes())?;
    }
    Ok(component)
}

/// With the libraries that it loads on demand, such as `URL`.
fn interpreter(builder: &Builder, work: &Path) -> Result<Vec<u8>> {
    let mut recipe = vec![INSTALL.as_bytes()];
    [&SUPPORT, &PRELUDE, &OUR_WIT].into_iter().for_each(|folder| contents(folder, &mut recipe));
    builder.once("the JavaScript interpreter", &recipe, || {
        let libraries = run_script(work, None, &mut Inputs::new())?;
        Tool::new(work, "jco", INSTALL)
            .args(["componentize", "typescript/guest/main.js", "--cwd", "."])
            .args(["--wit", "typescript/wit", "--out", "quickjs.wasm"])
            .args(QUICKJS)
            .run()?;
        carrying(fs::read(work.join("quickjs.wasm")).doing("read", work)?, libraries)
    })
}
