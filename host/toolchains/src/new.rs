//! Writes a first source, which builds as it is.

use std::fs;
use std::path::Path;

use heck::{ToKebabCase, ToLowerCamelCase, ToSnakeCase, ToUpperCamelCase};

use crate::error::{BuildError, IoContext, Result};
use crate::projects::{self, Project};
use crate::{Language, sources};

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

/// What [`new`] has written.
pub struct Made {
    /// The author's files in the new folder. There are none if it has made one file.
    pub files: Vec<&'static str>,
    /// Why a project's bindings could not be written yet.
    pub unprepared: Option<BuildError>,
}

/// Makes the one file `path`, if it is named as a source file is, or else a folder. That has typed
/// functions alone if the language allows, unless a project `with_wit` is asked for.
pub fn new(path: &Path, language: Language, with_wit: bool) -> Result<Made> {
    let functions = sources::TOOLCHAINS.iter().find(|it| it.language == language && !with_wit);
    let project_toolchain = projects::TOOLCHAINS.iter().find(|it| it.language == language);
    let template = functions.map(|it| it.template).or(project_toolchain.map(|it| it.template));
    let template = template
        .ok_or_else(|| BuildError::new(format!("{language:?} has no project with a plugin.wit")))?;

    let is_one_file = functions.is_some() && Language::of_file(path).is_some();
    let mut entries = fs::read_dir(path).into_iter().flatten().flatten();
    if path.is_file() || entries.any(|entry| entry.file_name() != ".git") {
        let error = BuildError::new(format!("{} is there already", path.display()));
        return Err(error.help("name a new file, or a folder that is new or empty"));
    }
    let folder = if is_one_file { path.parent().unwrap_or(path) } else { path };
    fs::create_dir_all(folder).doing("create", folder)?;
    if is_one_file {
        let function = function_name(&path.file_stem().unwrap_or_default().to_string_lossy());
        fs::write(path, rename_function(template[0].1, &function)).doing("write", path)?;
        return Ok(Made { files: Vec::new(), unprepared: None });
    }

    let project = Project::open(folder)?;
    let function = function_name(&project.name);
    for (file, text) in template {
        project.write(file, rename_function(text, &function))?;
    }
    project.write(".gitignore", "*.wasm\n__pycache__/\nnode_modules/\ntarget/\n")?;
    // Editors and `cargo test` can use the bindings now. A tool that is missing can come later.
    let unprepared = match (project_toolchain, functions) {
        (Some(toolchain), None) => toolchain.generate(&project).err(),
        _ => None,
    };
    Ok(Made { files: template.iter().map(|(file, _)| *file).collect(), unprepared })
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
