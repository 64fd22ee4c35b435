//! The languages that plugins can be built from.

use std::path::Path;

/// A language with a toolchain.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is its name")]
pub enum Language {
    Rust,
    Python,
    Typescript,
    Javascript,
    Go,
    C,
    Cpp,
}

impl Language {
    /// The language in which a file of this name is a plugin by itself.
    pub fn of_file(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_str()? {
            "py" => Self::Python,
            "ts" | "mts" => Self::Typescript,
            "js" | "mjs" => Self::Javascript,
            "go" => Self::Go,
            _ => return None,
        })
    }

    /// Whether a source file's build is worth keeping. Go has a cache of its own.
    pub(crate) fn is_cached(self) -> bool {
        matches!(self, Self::Python | Self::Typescript | Self::Javascript)
    }
}
