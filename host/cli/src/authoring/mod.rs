//! `wasmhost plugin`: the loop of someone who writes functions.
//!
//! The building itself is in the crate `wasmhost-toolchains`.

mod arguments;
mod build;
mod call;
mod diff;
mod inspect;
mod new;

use wasmhost_core::Result;

pub use self::arguments::PluginCommand;
use crate::job_text::JobText;
use crate::report::Exit;

pub fn run(command: &PluginCommand, text: &mut JobText) -> Result<Exit> {
    match command {
        PluginCommand::New(arguments) => new::new(arguments)?,
        PluginCommand::Build(arguments) => build::build(arguments)?,
        PluginCommand::Inspect(arguments) => inspect::inspect(arguments)?,
        PluginCommand::Diff(arguments) => diff::diff(arguments, text)?,
        PluginCommand::Call(arguments) => return call::call(arguments),
    }
    Ok(Exit::Done)
}
