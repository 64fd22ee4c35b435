//! `wasmhost plugin`: the loop of someone who writes functions.
//!
//! The building itself is in the crate `wasmhost-toolchains`.

mod build;
mod call;
mod diff;
mod inspect;
mod new;

use wasmhost_engine::release::Action;
use wasmhost_engine::{Engine, Result};

use crate::arguments::plugin::PluginCommand;
use crate::release::release;
use crate::report::{Exit, with_job};

pub fn run(engine: &Engine, command: &PluginCommand) -> Result<Exit> {
    match command {
        PluginCommand::New(arguments) => new::new(arguments)?,
        PluginCommand::Build(arguments) => build::build(engine, arguments)?,
        PluginCommand::Inspect(arguments) => inspect::inspect(engine, arguments)?,
        PluginCommand::Diff(arguments) => {
            return with_job(&arguments.as_run(), |job| diff::diff(engine, job, arguments));
        }
        PluginCommand::Rollback(arguments) => return release(engine, arguments, Action::Rollback),
        PluginCommand::Promote(arguments) => return release(engine, arguments, Action::Promote),
        PluginCommand::Call(arguments) => return call::call(engine, arguments),
    }
    Ok(Exit::Done)
}
