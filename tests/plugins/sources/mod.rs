//! Plugins that are one file of typed functions.
//!
//! `promises` has what holds in every language, and each language's file has what is its own.

mod go;
mod promises;
mod python;
mod typescript;

use crate::harness::{BINARY, Outcome, Scratch, finish};

impl Scratch {
    /// `wasmhost run` with these arguments, where sources can be built.
    pub fn run_source(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Outcome {
        finish(self.with_toolchains(BINARY).arg("run").args(arguments), input.as_ref())
    }

    /// `SELECT columns FROM input`, with the one plugin.
    pub fn select(&self, plugin: &str, columns: &str, input: impl AsRef<[u8]>) -> Outcome {
        let query = format!("SELECT {columns} FROM input");
        self.run_source(&["--plugin", plugin, "--sql", &query], input)
    }
}
