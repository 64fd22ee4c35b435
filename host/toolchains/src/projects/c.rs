//! C, through wit-bindgen, Clang and wasi-libc.

use std::path::{Path, PathBuf};
use std::{env, fs};

use heck::ToSnakeCase;

use super::Toolchain;
use super::project::{BUILT, Project};
use crate::Language;
use crate::error::{BuildError, IoContext, Result};
use crate::new::template;
use crate::tool::Tool;

pub(super) static TOOLCHAIN: Toolchain = Toolchain {
    language: Language::C,
    template: template!("c": "plugin.c", "plugin.wit"),
    generate,
    compile,
};

/// One target, under its name in newer and in older versions of Clang.
const TARGETS: [&str; 2] = ["wasm32-wasip1", "wasm32-wasi"];
const INSTALL: &str = "on Debian or Ubuntu, install it with: \
    apt-get install clang lld wasi-libc libclang-rt-dev-wasm32\n      \
    elsewhere, unpack the WASI SDK and set WASI_SDK_PATH to its folder";

fn generate(project: &Project) -> Result<()> {
    let world = project.prepare_wit()?;
    let interfaces = world.exported_interfaces().into_iter();
    let rename = interfaces.map(|(full, own)| (full, own.to_snake_case()));
    let options = wit_bindgen_c::Opts {
        rename: rename.collect(),
        rename_world: Some("plugin".into()),
        ..Default::default()
    };
    let files = world.bindings(options.build())?;
    files.iter().try_for_each(|(file, content)| project.write_generated(file, content))
}

fn compile(_: &crate::Builder, project: &Project) -> Result<Vec<u8>> {
    let entries = fs::read_dir(&project.folder).doing("list", &project.folder)?.flatten();
    let mut sources: Vec<_> = entries.map(|entry| Path::new(".").join(entry.file_name())).collect();
    sources.retain(|file| file.extension().is_some_and(|extension| extension == "c"));
    sources.sort();
    clang(project, installed_target(project)?)
        .args(["-O2", "-Wall", "-msimd128", "-mbulk-memory", "-Wl,--strip-debug"])
        // Where the linker puts it by default, a stack that overflows runs silently into the data.
        .args(["-Wl,--stack-first", "-Wl,-z,stack-size=1048576"])
        .args(sources)
        .args(["generated/plugin.c", "generated/plugin_component_type.o"])
        .run()?;
    project.read(BUILT)
}

/// The target for which Clang can link an empty file, and so has a linker and both libraries.
fn installed_target(project: &Project) -> Result<&'static str> {
    for target in TARGETS {
        if clang(project, target).args(["-x", "c", "-"]).succeeds()? {
            return Ok(target);
        }
    }
    Err(BuildError::new("Clang's linker or C library for WebAssembly is not installed")
        .help(INSTALL))
}

fn clang(project: &Project, target: &str) -> Tool {
    let in_sdk = env::var_os("WASI_SDK_PATH")
        .filter(|sdk| !sdk.is_empty())
        .map(|sdk| PathBuf::from(sdk).join("bin/clang"));
    Tool::new(&project.folder, in_sdk.unwrap_or("clang".into()), INSTALL).args([
        &format!("--target={target}"),
        "-mexec-model=reactor",
        "-o",
        BUILT,
    ])
}
