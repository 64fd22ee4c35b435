//! Calls the functions of a WebAssembly component on Arrow arrays.
//!
//! A [`Sandbox`] has a [`Compiler`] make a [`Wasm`] file into a [`Plugin`], whose exports are its
//! [`Function`]s. Each worker takes an [`Instance`] of the plugin and calls it one chunk at a time:
//!
//! 1. Rows with a NULL or a value that the WIT type cannot hold are set aside (`chunk`).
//! 2. The rest go to the guest together: as flat buffers if it is a source plugin (`described`) or
//!    exports `columns` (`columns`), and otherwise through a loop that is generated for its plain
//!    export (`looped`). `batching` sizes those calls. If one faults, the rows go again one by one,
//!    through the plain export if there is one (`plain`, `values`).
//! 3. The results are bounded in size (`room`), screened too, and put back in their rows.
//!
//! All ways share the first and the last step, so they agree on NULLs and on errors.
//!
//! Aggregates and scans are called with states that the caller keeps (`stateful`, `runs`). Their
//! `companions` set and fire timers (`companion_calls`), and help the `evolution` of a state from one
//! version to the next. `spelling` reads the type of a stored state.
//!
//! A plugin may carry files, such as a source and its packages (`files`), and may be granted a
//! `folder`. Those two make the `tree` that its guests can read, through `filesystem`.
//!
//! A plugin that is granted [`Hosts`] reaches them through `http` and the `network`. It is called
//! for one row at a time, by a `crew` of guests that all workers share.
//!
//! Trouble is sorted by who must act. A [`LoadError`] is the plugin's, a [`Failure`] costs one
//! record, and a [`CallError`] is nothing that a record could be blamed for.

mod batch;
mod batching;
mod cache;
mod cache_folder;
mod checksum;
mod chunk;
mod columns;
mod companion_calls;
mod companions;
mod compiler;
mod crew;
mod described;
mod error;
mod evolution;
mod exports;
mod fault;
mod files;
mod filesystem;
mod folder;
mod grants;
mod guest;
mod http;
mod imports;
mod instance;
mod interface;
mod limits;
mod listing;
mod lists;
mod locks;
mod log;
mod looped;
mod network;
mod plain;
mod plugin;
mod room;
mod runs;
mod sandbox;
mod screen;
mod settings;
mod shape;
mod signature;
mod snapshot;
mod spelling;
mod stateful;
mod streams;
mod ticker;
mod transcript;
mod tree;
mod values;
mod wasm;

pub use cache_folder::CacheFolder;
pub use chunk::{Answers, Argument};
pub use compiler::Compiler;
pub use error::{CallError, Failure, LoadError};
pub use evolution::{Converted, Direction};
pub use fault::Fault;
pub use files::carry;
pub use folder::Folder;
pub use grants::Grants;
pub use instance::Instance;
pub use limits::Limits;
pub use listing::Listing;
pub use network::{Hosts, Supervisor};
pub use plugin::Plugin;
pub use sandbox::{Sandbox, Unloaded};
pub use settings::Settings;
pub use signature::{Convention, Function, Kind, Parameter, State, Unusable};
pub use snapshot::Snapshot;
pub use stateful::Stepped;
pub use wasm::Wasm;
