//! A plugin's source, and its latest build.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, fs};

use include_dir::{Dir, include_dir};
use wasmhost_sandbox::Wasm;

use crate::Language;
use crate::builder::{self, Builder};
use crate::error::{BuildError, IoContext, Result};
use crate::files::{contents, work_folder};
use crate::inputs::{self, Inputs, Listing, Stamps};
use crate::projects::{self, OUR_WIT, Project};
use crate::sources::{self, Entry};

/// All that our toolchains add to a source.
static SUPPORT: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../plugins/support");

/// The variables that choose a build's tools and packages.
const ENVIRONMENT: [&str; 3] = ["NODE_PATH", "PATH", "VIRTUAL_ENV"];

/// A source file or a project's folder.
pub struct Source {
    builder: Builder,
    path: PathBuf,
    latest: Mutex<Option<Build>>,
}

struct Build {
    wasm: Result<Wasm>,
    stamps: Stamps,
}

enum Form {
    Functions(&'static sources::Toolchain, Entry),
    Project(&'static projects::Toolchain, Project),
}

impl Source {
    /// Whether `path` is a folder, or is named as a source in some language is.
    pub fn is_at(path: &Path) -> bool {
        path.is_dir() || Language::of_file(path).is_some()
    }

    /// Nothing is read until the first build.
    pub fn new(builder: &Builder, path: &Path) -> Self {
        Self { builder: builder.clone(), path: path.to_owned(), latest: Mutex::default() }
    }

    /// Builds a source that is in no file, and so has no local modules. `name` gives its language.
    pub fn build_text(builder: &Builder, name: &str, text: &str) -> Result<Wasm> {
        let folder = work_folder()?;
        let path = folder.path().join(name);
        fs::write(&path, text).doing("write", &path)?;
        Form::of(&path)?.build(builder, &mut Inputs::new())
    }

    /// The component, which is built again only if an input has changed.
    pub fn build(&self) -> Result<Wasm> {
        let mut latest = self.latest();
        let build = latest.take().filter(|it| it.stamps.are_fresh());
        latest.insert(build.or_else(|| self.cached()).unwrap_or_else(|| self.run())).wasm.clone()
    }

    /// The component, built now whatever the cache holds.
    pub fn rebuild(&self) -> Result<Wasm> {
        self.latest().insert(self.run()).wasm.clone()
    }

    /// The files and folders in which a change may give the next build another result.
    pub fn inputs(&self) -> Vec<PathBuf> {
        let latest = self.latest();
        let read = latest.iter().flat_map(|build| build.stamps.paths());
        read.chain([&self.path]).cloned().collect()
    }

    /// Only writes what a project's sources import, for an editor or a linter.
    pub fn generate(&self) -> Result<()> {
        match Form::of(&self.path)? {
            Form::Project(toolchain, project) => toolchain.generate(&project),
            Form::Functions(..) => Ok(()),
        }
    }

    /// Where `plugin build` puts the component: `NAME.wasm`, beside a file or within a folder.
    pub fn output(&self) -> Result<PathBuf> {
        if self.path.is_dir() {
            Ok(Project::open(&self.path)?.output())
        } else {
            Ok(self.path.with_extension("wasm"))
        }
    }

    fn latest(&self) -> MutexGuard<'_, Option<Build>> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn run(&self) -> Build {
        let (began, mut inputs) = (inputs::begin(), Inputs::new());
        let _progress = self.builder.announce(format!("building {}", self.path.display()));
        let (own, form) = (Listing::of(&self.path), Form::of(&self.path));
        let wasm =
            form.as_ref().map_err(Clone::clone).and_then(|it| it.build(&self.builder, &mut inputs));
        let stamps = Stamps::new(own, inputs, began);
        if let (Ok(wasm), Ok(json)) = (&wasm, serde_json::to_vec(&stamps))
            && form.is_ok_and(|form| form.is_cached())
        {
            self.builder.put(&self.key(), &[&json[..], b"\n", wasm.bytes()].concat());
        }
        Build { wasm, stamps }
    }

    fn cached(&self) -> Option<Build> {
        let mut json = self.builder.get(&self.key())?;
        let component = json.split_off(json.iter().position(|byte| *byte == b'\n')? + 1);
        let stamps = serde_json::from_slice(&json).ok().filter(Stamps::are_fresh)?;
        Some(Build { wasm: Ok(Wasm::new(component)), stamps })
    }

    fn key(&self) -> String {
        let path = std::path::absolute(&self.path).unwrap_or_default().into_os_string();
        let variables = ENVIRONMENT.map(|name| env::var_os(name).unwrap_or_default());
        let packages = crate::python::search_path();
        let mut recipe = vec![env!("CARGO_PKG_VERSION").as_bytes(), path.as_encoded_bytes()];
        recipe.extend(variables.iter().chain([&packages]).map(|value| value.as_encoded_bytes()));
        [&SUPPORT, &OUR_WIT].into_iter().for_each(|folder| contents(folder, &mut recipe));
        builder::key(&recipe)
    }
}

impl Form {
    fn of(path: &Path) -> Result<Self> {
        if path.is_dir() {
            let project = Project::open(path)?;
            if let Some(toolchain) = projects::Toolchain::of(&project)? {
                return Ok(Self::Project(toolchain, project));
            }
        }
        let (toolchain, entry) = Entry::find(path)?;
        Ok(Self::Functions(toolchain, entry))
    }

    /// A project's build cannot tell all the files that it has read.
    fn is_cached(&self) -> bool {
        matches!(self, Self::Functions(toolchain, _) if toolchain.language.is_cached())
    }

    fn build(&self, builder: &Builder, inputs: &mut Inputs) -> Result<Wasm> {
        let built = Wasm::new(match self {
            Self::Functions(toolchain, entry) => (toolchain.build)(builder, entry, inputs)?,
            Self::Project(toolchain, project) => {
                inputs.extend(project.package_folders());
                toolchain.generate(project)?;
                (toolchain.compile)(builder, project)?
            }
        });
        let unusable = |cause| BuildError::new(format!("cannot make a component: {cause}"));
        Ok(match built.component().map_err(unusable)? {
            std::borrow::Cow::Owned(component) => Wasm::new(component),
            std::borrow::Cow::Borrowed(_) => built.clone(),
        })
    }
}
