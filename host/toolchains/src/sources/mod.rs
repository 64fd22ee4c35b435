//! Typed functions with no WIT: one file, or a folder whose main file is named `plugin`.

mod go;
mod python;
mod typescript;

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{BuildError, IoContext, Result};
use crate::inputs::Inputs;
use crate::template::Template;
use crate::{Builder, Language};

pub(crate) static TOOLCHAINS: &[&Toolchain] =
    &[&python::TOOLCHAIN, &typescript::TYPESCRIPT, &typescript::JAVASCRIPT, &go::TOOLCHAIN];

/// How one language's functions become WebAssembly.
pub(crate) struct Toolchain {
    pub(crate) language: Language,
    /// Its first file is a folder's main file.
    pub(crate) template: Template,
    /// Gives a component that exports `described`, or a core module that carries that WIT. It adds
    /// to the inputs whatever it reads beside the entry, even if it then fails. It writes nothing
    /// among the author's files, and where those are does not change its result.
    pub(crate) build: fn(&Builder, &Entry, &mut Inputs) -> Result<Vec<u8>>,
}

/// Where a plugin's functions are.
pub(crate) struct Entry {
    /// The file that has them, as a whole path.
    pub(crate) file: PathBuf,
    /// The folder that the file is in.
    pub(crate) folder: PathBuf,
    /// Whether all of that folder is the plugin, or only the file and what it imports.
    pub(crate) is_folder: bool,
}

impl Entry {
    pub(crate) fn find(path: &Path) -> Result<(&'static Toolchain, Self)> {
        let is_folder = fs::metadata(path).doing("read", path)?.is_dir();
        let file = if is_folder { main_file(path)? } else { path.to_owned() };
        let language = Language::of_file(&file);
        let toolchain = TOOLCHAINS.iter().find(|it| Some(it.language) == language);
        let toolchain = toolchain.ok_or_else(|| {
            BuildError::new(format!("{} is no plugin without a plugin.wit", path.display()))
        })?;
        let file = std::path::absolute(&file).doing("find", &file)?;
        let folder = file.parent().unwrap_or(&file).to_owned();
        Ok((toolchain, Self { file, folder, is_folder }))
    }
}

fn main_file(folder: &Path) -> Result<PathBuf> {
    let names = Vec::from_iter(TOOLCHAINS.iter().map(|toolchain| toolchain.template[0].0));
    let found = Vec::from_iter(names.iter().filter(|name| folder.join(name).exists()));
    let shown = folder.display();
    match found[..] {
        [only] => Ok(folder.join(only)),
        [] => Err(BuildError::new(format!(
            "{shown} has none of {}, plugin.wit, Cargo.toml",
            names.join(", ")
        ))
        .help("name a source file, or the folder that `wasmhost plugin new` made")),
        [first, second, ..] => Err(BuildError::new(format!(
            "{shown} has both {first} and {second}, so its language is unclear"
        ))),
    }
}
