//! `wasmhost plugin new`: a project that builds as it is.

use std::fs;
use std::path::Path;

use heck::{ToKebabCase, ToLowerCamelCase, ToSnakeCase, ToUpperCamelCase};
use tracing::{info, warn};
use wasmhost_engine::{Error, IoContext, Mistake, Result};

use super::Language;
use super::project::Project;

/// The name of the function in every template.
const PLACEHOLDER: &str = "my-function";

/// The function's name when the folder's will not do.
const FALLBACK: &str = "transform";

/// The keywords of WIT, Rust and Python. In the other languages any word will do.
const KEYWORDS: &str = "abstract and as assert async await become bool borrow box break char class \
    const constructor continue crate def del do dyn elif else enum error-context except export \
    extern f32 f64 false final finally flags fn for from func future gen global if impl import in \
    include interface is lambda let list loop macro map match mod move mut nonlocal not option or \
    override own package pass priv pub raise record ref resource result return s8 s16 s32 s64 self \
    static stream string struct super trait true try tuple type typeof u8 u16 u32 u64 unsafe \
    unsized use variant virtual where while with world yield";

pub fn new(folder: &Path, language: Language) -> Result<()> {
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    if folder.is_file() || entries.any(|entry| entry.file_name() != ".git") {
        let mistake = Mistake::new(format!("{} is there already", folder.display()));
        return Err(mistake.help("name a folder that is new or empty").into());
    }
    fs::create_dir_all(folder).doing("create", folder)?;
    let (project, toolchain) = (Project::open(folder)?, language.toolchain());
    let function = function_name(&project.name);
    for (file, text) in toolchain.template {
        project.write(file, rename_function(text, &function))?;
    }
    project.write(".gitignore", "*.wasm\n__pycache__/\nnode_modules/\ntarget/\n")?;

    let files = Vec::from_iter(toolchain.template.iter().map(|(file, _)| *file)).join(", ");
    let folder = folder.display();
    info!("made {folder} with {files}; next: wasmhost plugin build {folder}");
    // Editors and `cargo test` can use the bindings now. A tool that is missing can come later.
    match toolchain.generate(&project) {
        Err(Error::Unusable(mistakes)) => {
            for Mistake { message, help, .. } in mistakes {
                warn!("{message}; {}", help.unwrap_or_default());
            }
            Ok(())
        }
        outcome => outcome,
    }
}

fn function_name(project: &str) -> String {
    let name = project.to_kebab_case();
    let is_word =
        |word: &str| word.starts_with(|first: char| first.is_ascii_lowercase()) && word.is_ascii();
    let will_do = name.split('-').all(is_word) && !KEYWORDS.split(' ').any(|word| word == name);
    if will_do { name } else { FALLBACK.into() }
}

fn rename_function(text: &str, name: &str) -> String {
    let styles: [fn(&str) -> String; 4] = [
        str::to_kebab_case,
        str::to_snake_case,
        str::to_lower_camel_case,
        str::to_upper_camel_case,
    ];
    styles
        .iter()
        .fold(text.into(), |text: String, style| text.replace(&style(PLACEHOLDER), &style(name)))
}
