//! Builds WebAssembly plugins from source, with each language's own toolchain.
//!
//! A [`Source`] is a file or a folder, in one of two forms:
//!
//! - Typed functions in Python, TypeScript or Go, with no WIT (`sources`). The toolchain adds a
//!   guest that describes them and loops over rows, as `wit/described.wit` defines.
//! - A project whose `plugin.wit` or `#[udf]` declares them (`projects`).
//!
//! A [`Builder`] runs the tools, and keeps what is slow to make in a cache. It knows which files a
//! build has read (`inputs`), so that a job can watch them. [`new`] writes a first source from a
//! `template`.

mod builder;
mod error;
mod files;
mod inputs;
mod language;
mod new;
mod projects;
mod python;
mod source;
mod sources;
mod template;
mod tool;

pub use builder::{Builder, Progress};
pub use error::BuildError;
pub use language::Language;
pub use new::{Made, new};
pub use source::Source;
