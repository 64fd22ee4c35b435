//! Calls the functions of a WebAssembly component on Arrow arrays.
//!
//! A [`Sandbox`] has a [`Compiler`] make a [`Wasm`] file into a [`Plugin`], whose exports are its
//! [`Function`]s. Each worker takes an [`Instance`] of the plugin and calls it one chunk at a time:
//!
//! 1. Rows with a NULL or a value that the WIT type cannot hold are set aside (`chunk`).
//! 2. The rest go to the guest as flat buffers, if it exports `columns` (`columns`). Otherwise, or
//!    if that call faults, they go through the plain export one by one (`plain`, `values`).
//! 3. The results are screened too, and put back in their rows.
//!
//! Both ways share the first and the last step, so they agree on NULLs and on errors.
//!
//! Aggregates and scans are called record by record, with states that the caller keeps
//! (`stateful`).
//!
//! Trouble is sorted by who must act. A [`LoadError`] is the plugin's, a [`Failure`] costs one
//! record, and a [`CallError`] is nothing that a record could be blamed for.

mod cache;
mod chunk;
mod code;
mod columns;
mod compiler;
mod error;
mod exports;
mod fault;
mod guest;
mod imports;
mod instance;
mod limits;
mod log;
mod plain;
mod plugin;
mod sandbox;
mod screen;
mod settings;
mod shape;
mod signature;
mod stateful;
mod ticker;
mod transcript;
mod values;
mod wasm;

pub use chunk::{Answers, Argument};
pub use compiler::Compiler;
pub use error::{CallError, Failure, LoadError};
pub use fault::Fault;
pub use instance::Instance;
pub use limits::Limits;
pub use plugin::Plugin;
pub use sandbox::Sandbox;
pub use settings::Settings;
pub use signature::{Function, Kind, Parameter, State, Unusable};
pub use stateful::Stepped;
pub use wasm::Wasm;
