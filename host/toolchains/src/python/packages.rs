//! Asks the author's own Python which modules and packages a source imports.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::error::{BuildError, IoContext, Result};
use crate::files::work_folder;
use crate::tool::Tool;

const COLLECT: &str = include_str!("../../../../plugins/support/python/collect.py");

/// What `collect.py` prints.
#[derive(Deserialize)]
pub(crate) struct Needs {
    /// The author's modules, by their paths from the main one's folder.
    pub(crate) own: BTreeMap<String, PathBuf>,
    /// The files of packages, by their paths from where those are installed.
    pub(crate) installed: BTreeMap<String, PathBuf>,
    /// The modules that are left out, since they are native code.
    pub(crate) native: Vec<String>,
    /// The author's modules that are imported, and named as one of the standard library is.
    pub(crate) shadowing: Vec<String>,
    pub(crate) inputs: Vec<PathBuf>,
}

impl Needs {
    /// `modules` are whole paths, and the first is the main one.
    pub(crate) fn of<'a>(modules: impl IntoIterator<Item = &'a PathBuf>) -> Result<Self> {
        // Python would import from the folder that it runs in.
        let work = work_folder()?;
        let json = Tool::new(work.path(), python()?, "install Python 3.10 or later")
            .env("PYTHONPATH", search_path())
            .args(["-B", "-c", COLLECT])
            .args(modules)
            .run()?;
        serde_json::from_str(&json)
            .map_err(|cause| BuildError::new(format!("cannot learn what it imports: {cause}")))
    }
}

/// `PYTHONPATH`, as it holds in any folder.
pub(crate) fn search_path() -> OsString {
    let given = env::var_os("PYTHONPATH").unwrap_or_default();
    env::join_paths(env::split_paths(&given).flat_map(std::path::absolute)).unwrap_or(given)
}

/// That of the active virtual environment.
fn python() -> Result<PathBuf> {
    let Some(environment) = env::var_os("VIRTUAL_ENV").filter(|it| !it.is_empty()) else {
        return Ok("python3".into());
    };
    let python = Path::new(&environment).join("bin/python");
    std::path::absolute(&python).doing("find", &python)
}
