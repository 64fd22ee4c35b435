//! Rust, through Cargo and our SDK.

use std::env;
use std::path::Path;

use include_dir::{Dir, include_dir};
use serde_json::Value;

use super::Toolchain;
use super::project::{OUR_WIT, Project};
use crate::error::{BuildError, Result};
use crate::template::template;
use crate::tool::Tool;
use crate::{Builder, Language};

pub(super) static TOOLCHAIN: Toolchain = Toolchain {
    language: Language::Rust,
    template: template!("rust": "Cargo.toml", "src/lib.rs"),
    generate,
    compile,
};

pub(super) const MANIFEST: &str = "Cargo.toml";

static SDK: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../plugins/sdk");
const SDK_WORKSPACE: &str = include_str!("../../../../plugins/Cargo.toml");

/// The first is better, since its standard library has a clock and can print.
const TARGETS: [&str; 2] = ["wasm32-wasip2", "wasm32-unknown-unknown"];
const INSTALL: &str = "install Rust with: curl -sSf https://sh.rustup.rs | sh";

/// The SDK is on no registry, so each project has a copy, laid out as in our repository.
fn generate(project: &Project) -> Result<()> {
    project.unpack(&OUR_WIT, "wit")?;
    project.unpack(&SDK, "plugins/sdk")?;
    project.write_generated("plugins/Cargo.toml", SDK_WORKSPACE)
}

fn compile(_: &Builder, project: &Project) -> Result<Vec<u8>> {
    let target = installed_target(project)?;
    let messages = Tool::new(&project.folder, "cargo", INSTALL)
        .args([
            "rustc",
            "--quiet",
            "--release",
            "--lib",
            "--message-format=json-render-diagnostics",
        ])
        .args(["--target", target, "--config"])
        .args([format!("target.{target}.rustflags = ['-Ctarget-feature=+simd128']")])
        // Cargo takes two projects of one name for the same, if they share a target folder.
        .args(["--", &format!("-Cmetadata={}", project.whole_path.display())])
        .run()?;
    // A crate is reported after those that it depends on.
    let built = messages.lines().rev().find_map(|line| {
        let message: Value = serde_json::from_str(line).ok()?;
        let mut files = message["filenames"].as_array()?.iter().filter_map(Value::as_str);
        files.find(|file| file.ends_with(".wasm")).map(String::from)
    });
    let built = built.ok_or_else(|| {
        BuildError::new("Cargo built no WebAssembly")
            .help("put `crate-type = [\"cdylib\"]` under [lib] in Cargo.toml")
    })?;
    project.read(built)
}

fn installed_target(project: &Project) -> Result<&'static str> {
    let rustc = env::var_os("RUSTC").unwrap_or("rustc".into());
    let sysroot = Tool::new(&project.folder, rustc, INSTALL).args(["--print", "sysroot"]).run()?;
    let libraries = Path::new(sysroot.trim_end()).join("lib/rustlib");
    TARGETS.into_iter().find(|target| libraries.join(target).exists()).ok_or_else(|| {
        BuildError::new("Rust's WebAssembly target is not installed").help(
            "install it with: rustup target add wasm32-unknown-unknown\n      \
             or for conda-forge's Rust: micromamba install rust-std-wasm32-unknown-unknown",
        )
    })
}
