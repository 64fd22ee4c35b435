//! Go: the standard compiler builds the author's package, with bindings and a guest added to it.
//!
//! All that is added or changed is in an overlay, so the author's module is read where it lies, with
//! its dependencies and embedded files, and is never written to.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;
use wit_bindgen_core::wit_parser::Resolve;

use super::{Entry, Toolchain};
use crate::error::{BuildError, IoContext, Result};
use crate::files::{extract, work_folder};
use crate::inputs::Inputs;
use crate::projects::go::{INSTALL, LIBRARY_FLAGS, for_wasm, with_world};
use crate::projects::{OUR_WIT, World};
use crate::template::template;
use crate::tool::Tool;
use crate::{Builder, Language};

pub(super) static TOOLCHAIN: Toolchain =
    Toolchain { language: Language::Go, template: template!("sources/go": "plugin.go"), build };

/// The guest's package, and in `generate` the program that writes the bindings.
static SUPPORT: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../plugins/support/go");

/// The name of the guest's folder in the module, and of the file of bindings.
const GENERATED: &str = "wasmhost_generated";
/// The file of the guest that only a source which uses `net/http` gets.
const TRANSPORT: &str = "transport.go";
const OLDEST_MINOR_VERSION: u32 = 25;
/// The module of a source that has no `go.mod`.
const DEFAULT_MODULE: &str = "wasmhost.invalid/plugin";

/// What `go env` prints.
#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
struct Environment {
    gomod: PathBuf,
    gowork: PathBuf,
    goversion: String,
}

/// What `go list` prints for each package, and `go mod edit` for a module.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Listing {
    dir: PathBuf,
    import_path: String,
    go_files: Vec<String>,
    embed_files: Vec<String>,
    standard: bool,
    module: Module,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Module {
    path: String,
    version: String,
    go_mod: PathBuf,
    replace: Option<Box<Module>>,
}

struct Build {
    /// The author's, without links, as Go spells it.
    folder: PathBuf,
    work: TempDir,
    /// What Go is to read in place of each file, which need not exist.
    overlay: BTreeMap<PathBuf, PathBuf>,
    has_own_module: bool,
    uses_http: bool,
}

fn build(_: &Builder, entry: &Entry, inputs: &mut Inputs) -> Result<Vec<u8>> {
    let folder = entry.folder.canonicalize().doing("find", &entry.folder)?;
    let mut build = Build {
        folder,
        work: work_folder()?,
        overlay: BTreeMap::new(),
        has_own_module: true,
        uses_http: false,
    };
    extract(&SUPPORT, build.work.path())?;
    let (root, module) = build.find_module(inputs)?;
    let files = build.list_files(entry, inputs)?;
    let files = build.generate(&module, files)?;
    for file in SUPPORT.files().filter(|it| it.path().extension().is_some_and(|it| it == "go")) {
        if file.path() == Path::new(TRANSPORT) && !build.uses_http {
            continue;
        }
        // That line allows generics, whatever version the author's go.mod names.
        let first_line = format!("//go:build go1.{OLDEST_MINOR_VERSION}\n\n");
        let code = [first_line.as_bytes(), file.contents()].concat();
        let name = Path::new(GENERATED).join(file.path());
        let path = build.write(file.path(), code)?;
        build.overlay.insert(root.join(name), path);
    }
    let built = build.work.path().join("plugin.wasm");
    let arguments = files.iter().map(|file| format!("./{file}"));
    let compile = build.go("build")?.args(LIBRARY_FLAGS).args(["-buildvcs=false", "-o"]);
    compile.args([&built]).args(arguments).run().map_err(|error| {
        BuildError::new(error.message.replace("# command-line-arguments\n", ""))
    })?;
    with_world(fs::read(&built).doing("read", &built)?, &source_world()?)
}

impl Build {
    /// Gives the folder and the name of the nearest module, or of one that it adds to the overlay.
    fn find_module(&mut self, inputs: &mut Inputs) -> Result<(PathBuf, String)> {
        let Environment { gomod, gowork, goversion } =
            parse(&self.tool().args(["env", "-json", "GOMOD", "GOWORK", "GOVERSION"]).run()?)?;
        let minor = minor_version(&goversion).filter(|minor| *minor >= OLDEST_MINOR_VERSION);
        let too_old = || BuildError::new(format!("{goversion} is too old")).help(INSTALL);
        let minor = minor.ok_or_else(too_old)?;
        let nearest = self.folder.join("go.mod");
        inputs.insert(nearest.clone());
        // Without a module, Go names the null device.
        if !gomod.is_file() {
            let text = format!("module {DEFAULT_MODULE}\n\ngo 1.{minor}\n");
            self.overlay.insert(nearest, self.write("default.mod", text)?);
            self.has_own_module = false;
            return Ok((self.folder.clone(), DEFAULT_MODULE.into()));
        }
        inputs.extend([gomod.clone(), gomod.with_extension("sum")]);
        inputs.extend(gowork.is_file().then_some(gowork));
        let Listing { module, .. } = parse(&self.tool().args(["mod", "edit", "-json"]).run()?)?;
        Ok((gomod.parent().unwrap_or(&gomod).into(), module.path))
    }

    /// Gives the names of the plugin's own files, and adds those that it imports to the inputs.
    fn list_files(&mut self, entry: &Entry, inputs: &mut Inputs) -> Result<Vec<String>> {
        let name = entry.file.file_name().unwrap_or_default().to_string_lossy();
        let package = if entry.is_folder { ".".into() } else { format!("./{name}") };
        let fields = "-json=Dir,ImportPath,GoFiles,EmbedFiles,Standard,Module";
        let listed = self.go("list")?.args(["-e", "-deps", fields, &package]).run()?;
        let packages = serde_json::Deserializer::from_str(&listed).into_iter::<Listing>();
        let mut packages = packages.collect::<Result<Vec<_>, _>>().map_err(unreadable)?;
        // A package is listed after all that it imports.
        let own = packages.pop().unwrap_or_default();
        inputs.extend(own.files());
        self.uses_http = packages.iter().any(|package| package.import_path == "net/http");
        for package in packages.iter().filter(|package| !package.standard) {
            if !self.has_own_module {
                let path = &package.import_path;
                let message = format!("{name} needs {path}, which is not in the standard library");
                let help = "in its folder, run: go mod init local/plugin && go mod tidy";
                return Err(BuildError::new(message).help(help));
            }
            // What has a version is in the module cache, and never changes.
            let Module { version, go_mod, .. } =
                package.module.replace.as_deref().unwrap_or(&package.module);
            if version.is_empty() {
                let paths = package.files().chain([package.dir.clone(), go_mod.clone()]);
                inputs.extend(paths.filter(|path| path.is_absolute()));
            }
        }
        if !own.go_files.iter().any(|file| *file == name) {
            let help = "it must have a package clause and no cgo, and its name can neither begin \
                with `_` or `.` nor end in `_test.go`";
            return Err(BuildError::new(format!("Go leaves {name} out of a build")).help(help));
        }
        Ok(own.go_files)
    }

    /// Adds `files` as a package `main` to the overlay, and gives them with one for their bindings.
    fn generate(&mut self, module: &str, mut files: Vec<String>) -> Result<Vec<String>> {
        let output = self.work.path().join("main");
        fs::create_dir(&output).doing("create", &output)?;
        // It runs on this machine, whatever the author builds for. Go keeps it in its own cache.
        let complaints = Tool::new(self.work.path(), "go", INSTALL)
            .env("GOOS", "")
            .env("GOARCH", "")
            .env("CGO_ENABLED", "0")
            .env("GO111MODULE", "on")
            .env("GOFLAGS", "-buildvcs=false")
            .env("GOWORK", "off")
            .args(["run", "-trimpath", "./generate", "main", module])
            .args(files.iter().map(|file| self.folder.join(file)))
            .run()?;
        if !complaints.is_empty() {
            return Err(BuildError::new(complaints.trim_end()));
        }
        files.push(format!("{GENERATED}.go"));
        self.overlay.extend(files.iter().map(|file| (self.folder.join(file), output.join(file))));
        Ok(files)
    }

    fn tool(&self) -> Tool {
        let go = for_wasm(&self.folder).env("PWD", &self.folder).env("GO111MODULE", "on");
        // Go would ignore the added go.mod if the source lay in the folder for temporary files.
        if self.has_own_module {
            go
        } else {
            go.env("GOWORK", "off").env("TMPDIR", self.work.path())
        }
    }

    /// A command that sees the overlay.
    fn go(&self, command: &str) -> Result<Tool> {
        let json = serde_json::to_vec(&BTreeMap::from([("Replace", &self.overlay)]))
            .map_err(|cause| BuildError::new(format!("Go cannot use its path: {cause}")))?;
        let overlay = self.write("overlay.json", json)?;
        Ok(self.tool().args([command, "-overlay"]).args([overlay]))
    }

    fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.work.path().join(name);
        fs::write(&path, content).doing("write", &path)?;
        Ok(path)
    }
}

impl Listing {
    fn files(&self) -> impl Iterator<Item = PathBuf> {
        // A new file in an embedded folder is embedded too.
        let embedded = self.embed_files.iter().flat_map(|file| Path::new(file).ancestors());
        let embedded = embedded.filter(|path| !path.as_os_str().is_empty());
        self.go_files.iter().map(Path::new).chain(embedded).map(|file| self.dir.join(file))
    }
}

/// Of `go1.26.8`, `go1.27rc1` or `devel go1.28-abc`.
fn minor_version(version: &str) -> Option<u32> {
    version.split_once("go1.")?.1.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(unreadable)
}

fn unreadable(cause: serde_json::Error) -> BuildError {
    BuildError::new(format!("cannot read what `go` has printed: {cause}"))
}

fn source_world() -> Result<World> {
    let (folder, mut resolve) = (work_folder()?, Resolve::default());
    extract(&OUR_WIT, folder.path())?;
    let id = resolve
        .push_dir(folder.path())
        .and_then(|(package, _)| resolve.select_world(&[package], Some("source")))
        .map_err(|cause| BuildError::new(format!("{cause:#}")))?;
    Ok(World { resolve, id })
}
