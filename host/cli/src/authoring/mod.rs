//! `wasmhost plugin`: the loop of someone who writes functions.
//!
//! `new` copies a language's template into a `project`, and `build` hands that to the language's
//! own toolchain. What differs between those is in `languages`.

mod build;
mod call;
mod inspect;
mod languages;
mod new;
mod project;
mod tool;

use std::io::{ErrorKind, Write};

use wasmhost_engine::{Error, Result};

pub use self::languages::Language;
use crate::arguments::PluginCommand;
use crate::report::Exit;

pub fn run(command: &PluginCommand) -> Result<Exit> {
    match command {
        PluginCommand::New { folder, lang } => new::new(folder, *lang)?,
        PluginCommand::Build(arguments) => build::build(arguments)?,
        PluginCommand::Inspect(arguments) => inspect::inspect(arguments)?,
        PluginCommand::Call(arguments) => return call::call(arguments),
    }
    Ok(Exit::Done)
}

/// Writes a result to standard output, whose reader may have seen enough.
fn print(text: &str) -> Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(Error::Failed(format!("cannot write to standard output: {cause}")))
        }
        _ => Ok(()),
    }
}
