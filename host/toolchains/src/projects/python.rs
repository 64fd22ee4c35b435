//! Python, through componentize-py.

use std::fs;

use super::project::{BUILT, GENERATED, Project, WIT_FOLDER};
use super::{Toolchain, with_top_level_hint};
use crate::Language;
use crate::error::{IoContext, Result};
use crate::new::template;
use crate::tool::Tool;

pub(super) static TOOLCHAIN: Toolchain = Toolchain {
    language: Language::Python,
    template: template!("python": "plugin.py", "plugin.wit"),
    generate,
    compile,
};

const MAIN: &str = include_str!("../../../../plugins/support/python/wasmhost_main.py");

const INSTALL: &str = "install it with: pip install componentize-py==0.25.1";
const STUBS: &str = "generated/python";

/// The stubs are for editors and type checkers. A build makes bindings of its own.
fn generate(project: &Project) -> Result<()> {
    project.prepare_wit()?;
    project.write_generated("wasmhost_main.py", MAIN)?;
    let stubs = project.path(STUBS);
    if stubs.exists() {
        fs::remove_dir_all(&stubs).doing("remove", &stubs)?;
    }
    componentize_py(project).args(["bindings", STUBS]).run().map(drop)
}

fn compile(project: &Project) -> Result<Vec<u8>> {
    componentize_py(project)
        .args(["componentize", "wasmhost_main", "--output", BUILT])
        .args(["--python-path", ".", "--python-path", GENERATED])
        .run()
        .map_err(with_top_level_hint)?;
    project.read(BUILT)
}

fn componentize_py(project: &Project) -> Tool {
    Tool::new(&project.folder, "componentize-py", INSTALL)
        // The tool's own backtrace would bury the author's mistake.
        .env("RUST_BACKTRACE", "0")
        .args(["--quiet", "--wit-path", WIT_FOLDER])
}
