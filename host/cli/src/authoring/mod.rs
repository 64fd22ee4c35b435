//! `wasmhost plugin`: the loop of someone who writes functions.
//!
//! `new` copies a language's template into a `project`, and `build` hands that to the language's
//! own toolchain. What differs between those is in `languages`.

mod arguments;
mod build;
mod call;
mod diff;
mod inspect;
mod languages;
mod new;
mod project;
mod tool;

use wasmhost_engine::Result;

pub use self::arguments::PluginCommand;
use self::languages::Language;
use crate::job_text::JobText;
use crate::report::Exit;

pub fn run(command: &PluginCommand, text: &mut JobText) -> Result<Exit> {
    match command {
        PluginCommand::New { folder, lang } => new::new(folder, *lang)?,
        PluginCommand::Build(arguments) => build::build(arguments)?,
        PluginCommand::Inspect(arguments) => inspect::inspect(arguments)?,
        PluginCommand::Diff(arguments) => diff::diff(arguments, text)?,
        PluginCommand::Call(arguments) => return call::call(arguments),
    }
    Ok(Exit::Done)
}
