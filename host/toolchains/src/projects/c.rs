//! C and C++, through wit-bindgen, Clang, wasi-libc and libc++.

use std::path::{Path, PathBuf};
use std::{env, fs};

use heck::ToSnakeCase;

use super::Toolchain;
use super::project::{BUILT, GENERATED, Project};
use crate::Language;
use crate::error::{BuildError, IoContext, Result};
use crate::template::template;
use crate::tool::Tool;

pub(super) static TOOLCHAIN: Toolchain = Toolchain {
    language: Language::C,
    template: template!("c": "plugin.c", "plugin.wit"),
    generate,
    compile: |_, project| compile(project, &C),
};

/// It has the same bindings as C.
pub(super) static CPP_TOOLCHAIN: Toolchain = Toolchain {
    language: Language::Cpp,
    template: template!("cpp": "plugin.cpp", "plugin.wit"),
    generate,
    compile: |_, project| compile(project, &CPP),
};

/// What sets C and C++ apart.
struct Dialect {
    name: &'static str,
    /// The program that links a project with the language's libraries.
    driver: &'static str,
    /// The endings of a project's sources.
    extensions: &'static [&'static str],
    install: &'static str,
}

const C: Dialect = Dialect {
    name: "C",
    driver: "clang",
    extensions: &["c"],
    install: "on Debian or Ubuntu, install it with: \
        apt-get install clang lld wasi-libc libclang-rt-dev-wasm32\n      \
        elsewhere, unpack the WASI SDK and set WASI_SDK_PATH to its folder",
};

const CPP: Dialect = Dialect {
    name: "C++",
    driver: "clang++",
    extensions: &["c", "cc", "cpp", "cxx"],
    install: "on Debian or Ubuntu, install it with: \
        apt-get install clang lld wasi-libc libclang-rt-dev-wasm32 libc++-dev-wasm32\n      \
        elsewhere, unpack the WASI SDK and set WASI_SDK_PATH to its folder",
};

/// libc++ for WASI is built without exceptions: where it would throw, it aborts.
const CPP_FLAGS: [&str; 2] = ["-std=c++20", "-fno-exceptions"];

/// One target, under its name in newer and in older versions of Clang.
const TARGETS: [&str; 2] = ["wasm32-wasip1", "wasm32-wasi"];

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

fn compile(project: &Project, dialect: &Dialect) -> Result<Vec<u8>> {
    let entries = fs::read_dir(&project.folder).doing("list", &project.folder)?.flatten();
    let mut sources: Vec<_> = entries.map(|entry| Path::new(".").join(entry.file_name())).collect();
    sources.retain(|file| dialect.extensions.iter().any(|it| has_extension(file, it)));
    sources.sort();
    sources.push("generated/plugin.c".into());
    let target = dialect.installed_target(project)?;
    // One at a time, since Clang takes only one `-std` and a project may have both languages.
    let mut objects = Vec::new();
    for source in sources {
        let object = format!("{GENERATED}/{}.o", objects.len());
        let language = if has_extension(&source, "c") { &["-x", "c"] } else { &CPP_FLAGS };
        dialect
            .clang(project, target)
            .args(["-c", "-O2", "-Wall", "-msimd128", "-mbulk-memory", "-o", &object])
            .args(language)
            .args([source])
            .run()?;
        objects.push(object);
    }
    dialect
        .linker(project, target)
        // This keeps the names of functions, which a trap shows. With `-O`, Clang would run any
        // wasm-opt that is installed, which drops them.
        .args(["-Wl,--strip-debug"])
        // Where the linker puts it by default, a stack that overflows runs silently into the data.
        .args(["-Wl,--stack-first", "-Wl,-z,stack-size=1048576"])
        .args(objects)
        .args(["generated/plugin_component_type.o"])
        .run()?;
    project.read(BUILT)
}

fn has_extension(file: &Path, extension: &str) -> bool {
    file.extension().is_some_and(|it| it == extension)
}

impl Dialect {
    /// The target for which Clang can link an empty file, and so has a linker and all libraries.
    fn installed_target(&self, project: &Project) -> Result<&'static str> {
        for target in TARGETS {
            if self.linker(project, target).args(["-x", "c", "-"]).succeeds()? {
                return Ok(target);
            }
        }
        let name = self.name;
        let message = format!("Clang's linker or {name} library for WebAssembly is not installed");
        Err(BuildError::new(message).help(self.install))
    }

    fn linker(&self, project: &Project, target: &str) -> Tool {
        self.clang(project, target).args(["-mexec-model=reactor", "-o", BUILT])
    }

    fn clang(&self, project: &Project, target: &str) -> Tool {
        let in_sdk = env::var_os("WASI_SDK_PATH")
            .filter(|sdk| !sdk.is_empty())
            .map(|sdk| PathBuf::from(sdk).join("bin").join(self.driver));
        Tool::new(&project.folder, in_sdk.unwrap_or(self.driver.into()), self.install)
            .args([format!("--target={target}")])
    }
}
