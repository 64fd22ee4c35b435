//! The languages that `plugin new` and `plugin build` know.

mod c;
mod go;
mod javascript;
mod python;
mod rust;

use clap::ValueEnum;
use wasmhost_engine::{Mistake, Result};

use super::project::{GENERATED, Project};

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum Language {
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "js")]
    Javascript,
    Go,
    C,
}

/// How one language's sources become WebAssembly.
pub struct Toolchain {
    /// The name and text of each file of a new project. The first shows a project's language.
    pub template: &'static [(&'static str, &'static str)],
    /// Writes what the sources import into the project's `generated` folder.
    generate: fn(&Project) -> Result<()>,
    /// Follows `generate`. Gives a component, or a core module that carries its WIT.
    pub compile: fn(&Project) -> Result<Vec<u8>>,
}

/// For the toolchains that run a plugin's top level while they build it.
fn with_top_level_hint(mistake: Mistake) -> Mistake {
    let hint =
        "if that says `unknown import`, read settings inside a function, not at the top level";
    if mistake.help.is_some() { mistake } else { mistake.help(hint) }
}

/// Files of `plugins/templates`, for [`Toolchain::template`].
macro_rules! template {
    ($language:literal: $($file:literal),*) => {
        &[$(($file, include_str!(concat!("../../../../../plugins/templates/", $language, "/", $file)))),*]
    };
}
use template;

impl Language {
    pub fn toolchain(self) -> &'static Toolchain {
        match self {
            Self::Rust => &rust::TOOLCHAIN,
            Self::Python => &python::TOOLCHAIN,
            Self::Javascript => &javascript::TOOLCHAIN,
            Self::Go => &go::TOOLCHAIN,
            Self::C => &c::TOOLCHAIN,
        }
    }

    pub fn of(project: &Project) -> Result<Self, Mistake> {
        let sign = |language: &Self| language.toolchain().template[0].0;
        let all = Self::value_variants().iter().copied();
        let found: Vec<_> = all.clone().filter(|it| project.path(sign(it)).exists()).collect();
        let folder = project.folder.display();
        match found[..] {
            [only] => Ok(only),
            [] => {
                let signs = Vec::from_iter(all.map(|language| sign(&language))).join(", ");
                Err(Mistake::new(format!("{folder} has none of {signs}"))
                    .help("name the folder that `wasmhost plugin new` made"))
            }
            [first, second, ..] => Err(Mistake::new(format!(
                "{folder} has both {} and {}, so its language is unclear",
                sign(&first),
                sign(&second)
            ))),
        }
    }
}

impl Toolchain {
    pub fn generate(&self, project: &Project) -> Result<()> {
        let (folder, mark) = (project.path(GENERATED), ".gitignore");
        if folder.exists() && !folder.join(mark).exists() {
            let message = format!("{} was not made by wasmhost", folder.display());
            return Err(Mistake::new(message).help("rename it, since a build writes there").into());
        }
        project.write_generated(mark, "# Written by `wasmhost plugin build`.\n*\n")?;
        (self.generate)(project)
    }
}
