//! Builds plugins with the real toolchains.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, OnceLock};

use crate::harness::{BINARY, DONE, Outcome, Scratch, files, finish, repository};

pub const LANGUAGES: [&str; 5] = ["rust", "python", "javascript", "go", "c"];

/// The binary under test, then the toolchains, which the first use installs.
static PATH: LazyLock<String> = LazyLock::new(|| {
    let tools = finish(Command::new(repository("dev")).arg("path"), b"").exits(DONE).stdout;
    format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), tools.trim_end())
});

impl Scratch {
    /// As [`command`](Self::command), where all five languages can be built.
    pub fn with_toolchains(&self, program: &str) -> Command {
        let mut command = self.command(program);
        // Cargo tells tests which Rust built them, and that one may lack the WebAssembly target.
        command
            .env("PATH", &*PATH)
            .env_remove("RUSTC")
            .env_remove("CARGO")
            .env_remove("VIRTUAL_ENV");
        command.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("guests"));
        command
    }

    /// `wasmhost plugin` with these arguments.
    pub fn plugin(&self, arguments: &[&str]) -> Outcome {
        finish(self.with_toolchains(BINARY).arg("plugin").args(arguments), b"")
    }

    /// Copies in the sources of a project in the repository. They count as just written.
    pub fn copy_sources(&self, project: &str, to: &str) {
        let project = repository(project);
        let is_source = |name: &str| !["generated", "target"].contains(&name);
        for file in files(&project, |name| is_source(name) && !name.ends_with(".wasm")) {
            let copy = self.path(to).join(file.strip_prefix(&project).unwrap());
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::copy(file, copy).unwrap();
        }
    }
}

/// The path of `plugins/specimen` in this language, built once for all tests.
pub fn specimen(language: &str) -> &'static str {
    static BUILT: [OnceLock<PathBuf>; 5] = [const { OnceLock::new() }; 5];
    let built = BUILT[LANGUAGES.iter().position(|it| *it == language).unwrap()].get_or_init(|| {
        let scratch = Scratch::new();
        scratch.plugin(&["new", "specimen", "--lang", language, "--wit"]).exits(DONE);
        match language {
            // Its own manifest ties it to the repository.
            "rust" => scratch.copy_sources("plugins/specimen/rust/src", "specimen/src"),
            _ => scratch.copy_sources(&format!("plugins/specimen/{language}"), "specimen"),
        }
        scratch.plugin(&["build", "specimen"]).exits(DONE);
        let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{language}.wasm"));
        fs::copy(scratch.path("specimen/specimen.wasm"), &kept).unwrap();
        kept
    });
    built.to_str().unwrap()
}

/// Makes a module with a test of `$check` for each language.
macro_rules! in_each_language {
    ($check:ident) => {
        crate::plugins::toolchains::in_each_language!($check: rust python javascript go c);
    };
    ($check:ident: $($language:ident)*) => {
        mod $check {
            $(#[test]
            fn $language() {
                super::$check(stringify!($language));
            })*
        }
    };
}
pub(crate) use in_each_language;
