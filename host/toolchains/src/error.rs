//! Why a source cannot be built.

use std::io;
use std::path::Path;

pub(crate) type Result<T, E = BuildError> = std::result::Result<T, E>;

/// Something that the author of a plugin must mend or install.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}{}", help.as_ref().map(|help| format!("; {help}")).unwrap_or_default())]
pub struct BuildError {
    /// What is wrong, with what a tool has printed of it.
    pub message: String,
    /// What to do about it.
    pub help: Option<String>,
}

impl BuildError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None }
    }

    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

pub(crate) trait IoContext<T> {
    /// `action` completes "cannot …", as in `doing("create", path)`.
    fn doing(self, action: &str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn doing(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| {
            BuildError::new(format!("cannot {action} {}: {cause}", path.display()))
        })
    }
}
