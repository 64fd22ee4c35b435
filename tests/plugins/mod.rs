//! Plugins in every language, each built from its source by `wasmhost plugin build`.

mod authoring;
mod conformance;
mod cpp;
mod examples;
mod folders;
mod grants;
mod sandbox;
mod sdk;
pub mod services;
mod settings;
mod sharing;
mod sources;
mod stateful;
mod structs;
mod timers;
pub mod toolchains;
mod traps;
