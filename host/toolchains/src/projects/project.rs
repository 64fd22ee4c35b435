//! The folder of a plugin's sources.

use std::path::{Path, PathBuf};
use std::{env, fs};

use include_dir::{Dir, DirEntry, include_dir};
use wit_bindgen_core::wit_parser::{Resolve, WorldId, WorldItem};
use wit_bindgen_core::{Files, WorldGenerator};

use crate::error::{BuildError, IoContext, Result};

/// The subfolder for all that is made from the sources, or copied out of this binary.
pub(crate) const GENERATED: &str = "generated";
/// Where a toolchain is to leave what it has built.
pub(crate) const BUILT: &str = "generated/plugin.wasm";

/// The functions' declarations, which every language but Rust has.
pub(crate) const WIT_FILE: &str = "plugin.wit";

/// That file with the package that it builds on, laid out as toolchains expect.
pub(crate) const WIT_FOLDER: &str = "generated/wit";

pub(crate) static OUR_WIT: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../wit");

pub(crate) struct Project {
    pub(crate) folder: PathBuf,
    pub(crate) whole_path: PathBuf,
    pub(crate) name: String,
}

/// What `plugin.wit` declares.
pub(crate) struct World {
    pub(crate) resolve: Resolve,
    pub(crate) id: WorldId,
}

impl Project {
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let whole_path = folder.canonicalize().map_err(|cause| {
            BuildError::new(format!("cannot open {}: {cause}", folder.display()))
                .help("`wasmhost plugin new` makes a plugin's folder")
        })?;
        let name =
            whole_path.file_name().unwrap_or("plugin".as_ref()).to_string_lossy().into_owned();
        Ok(Self { folder: folder.into(), whole_path, name })
    }

    pub(crate) fn path(&self, file: impl AsRef<Path>) -> PathBuf {
        self.folder.join(file)
    }

    /// The folders that change when a package is installed for it.
    pub(crate) fn package_folders(&self) -> impl Iterator<Item = PathBuf> {
        let libraries = env::var_os("VIRTUAL_ENV").map(|folder| Path::new(&folder).join("lib"));
        let pythons = libraries.into_iter().flat_map(fs::read_dir).flatten().flatten();
        let packages = pythons.map(|python| python.path().join("site-packages"));
        packages.chain([self.whole_path.join("node_modules")])
    }

    /// Where the built plugin goes.
    pub(crate) fn output(&self) -> PathBuf {
        self.path(format!("{}.wasm", self.name))
    }

    pub(crate) fn read(&self, file: impl AsRef<Path>) -> Result<Vec<u8>> {
        let path = self.path(file);
        fs::read(&path).doing("read", &path)
    }

    /// Leaves a file that is right already untouched, so that its compiler has nothing to redo.
    pub(crate) fn write(&self, file: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Result<()> {
        let (path, content) = (self.path(file), content.as_ref());
        if fs::read(&path).is_ok_and(|old| old == content) {
            return Ok(());
        }
        path.parent().map_or(Ok(()), fs::create_dir_all).doing("create the folder of", &path)?;
        fs::write(&path, content).doing("write", &path)
    }

    pub(crate) fn write_generated(
        &self,
        file: impl AsRef<Path>,
        content: impl AsRef<[u8]>,
    ) -> Result<()> {
        self.write(Path::new(GENERATED).join(file), content)
    }

    /// Copies a folder out of this binary.
    pub(crate) fn unpack(&self, folder: &Dir, to: &str) -> Result<()> {
        folder.entries().iter().try_for_each(|entry| match entry {
            DirEntry::Dir(inner) => self.unpack(inner, to),
            DirEntry::File(file) => {
                self.write_generated(Path::new(to).join(file.path()), file.contents())
            }
        })
    }

    /// Checks `plugin.wit`, and fills in [`WIT_FOLDER`].
    pub(crate) fn prepare_wit(&self) -> Result<World> {
        self.unpack(&OUR_WIT, "wit/deps/wasmhost")?;
        let bytes = self.read(WIT_FILE)?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let mut resolve = Resolve::default();
        let id = resolve
            .push_dir(self.path(WIT_FOLDER).join("deps/wasmhost"))
            .and_then(|_| resolve.push_str(self.path(WIT_FILE), &text))
            .and_then(|package| resolve.select_world(&[package], None))
            .map_err(|cause| BuildError::new(resolve.render_error(&cause)))?;
        self.write(Path::new(WIT_FOLDER).join(WIT_FILE), text.as_bytes())?;
        Ok(World { resolve, id })
    }
}

impl World {
    /// The interfaces that it exports: each one's full name, and its own.
    pub(crate) fn exported_interfaces(&self) -> Vec<(String, String)> {
        let exports = self.resolve.worlds[self.id].exports.iter();
        let interfaces = exports.filter_map(|(key, item)| {
            let WorldItem::Interface { id, .. } = item else { return None };
            let full = self.resolve.name_world_key(key);
            Some((full.clone(), self.resolve.interfaces[*id].name.clone().unwrap_or(full)))
        });
        interfaces.collect()
    }

    pub(crate) fn bindings(mut self, mut generator: Box<dyn WorldGenerator>) -> Result<Files> {
        let mut files = Files::default();
        generator
            .generate(&mut self.resolve, self.id, &mut files)
            .map_err(|cause| BuildError::new(format!("cannot use {WIT_FILE}: {cause:#}")))?;
        Ok(files)
    }
}
