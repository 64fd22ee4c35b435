//! Projects, whose functions are declared in `plugin.wit`, or in Rust by `#[udf]`.

mod c;
pub(crate) mod go;
pub(crate) mod javascript;
mod project;
mod python;
mod rust;

use self::project::{GENERATED, WIT_FILE};
pub(crate) use self::project::{OUR_WIT, Project, World};
use crate::error::{BuildError, Result};
use crate::template::Template;
use crate::{Builder, Language};

pub(crate) static TOOLCHAINS: [&Toolchain; 6] = [
    &rust::TOOLCHAIN,
    &python::TOOLCHAIN,
    &javascript::TOOLCHAIN,
    &go::TOOLCHAIN,
    &c::TOOLCHAIN,
    &c::CPP_TOOLCHAIN,
];

/// How one language's project becomes WebAssembly.
pub(crate) struct Toolchain {
    pub(crate) language: Language,
    /// Its first file shows a project's language.
    pub(crate) template: Template,
    /// Writes what the sources import into the project's `generated` folder.
    generate: fn(&Project) -> Result<()>,
    /// Follows `generate`. Gives a component, or a core module that carries its WIT.
    pub(crate) compile: fn(&Builder, &Project) -> Result<Vec<u8>>,
}

/// For the toolchains that run a plugin's top level while they build it.
fn with_top_level_hint(error: BuildError) -> BuildError {
    if error.message.contains("unknown import") {
        error.help("read settings inside a function, not at the top level")
    } else {
        error
    }
}

impl Toolchain {
    /// `None` if the folder is no project.
    pub(crate) fn of(project: &Project) -> Result<Option<&'static Self>> {
        if ![WIT_FILE, rust::MANIFEST].iter().any(|file| project.path(file).exists()) {
            return Ok(None);
        }
        let sign = |toolchain: &Self| toolchain.template[0].0;
        let found = TOOLCHAINS.into_iter().filter(|it| project.path(sign(it)).exists());
        let folder = project.folder.display();
        match Vec::from_iter(found)[..] {
            [only] => Ok(Some(only)),
            [] => {
                let signs = TOOLCHAINS.map(sign).join(", ");
                Err(BuildError::new(format!("{folder} has {WIT_FILE}, but none of {signs}")))
            }
            [first, second, ..] => Err(BuildError::new(format!(
                "{folder} has both {} and {}, so its language is unclear",
                sign(first),
                sign(second)
            ))),
        }
    }

    pub(crate) fn generate(&self, project: &Project) -> Result<()> {
        let (folder, mark) = (project.path(GENERATED), ".gitignore");
        if folder.exists() && !folder.join(mark).exists() {
            let message = format!("{} was not made by wasmhost", folder.display());
            return Err(BuildError::new(message).help("rename it, since a build writes there"));
        }
        project.write_generated(mark, "# Written by `wasmhost plugin build`.\n*\n")?;
        (self.generate)(project)
    }
}
