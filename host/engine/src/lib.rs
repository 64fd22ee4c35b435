//! wasmhost as a library: exactly-once SQL jobs with WebAssembly UDFs, inside your own process.
//!
//! ```
//! use wasmhost_engine::{Engine, Fit, Job};
//!
//! # let folder = tempfile::tempdir()?;
//! # std::env::set_current_dir(&folder)?;
//! # std::fs::create_dir("orders")?;
//! # std::fs::write("orders/1.csv", "city,amount\nOslo,3\nLima,4\nOslo,5\n")?;
//! let job = Job::new(
//!     "totals",
//!     "CREATE SOURCE orders (city STRING, amount INT) USING csv OPTIONS (path = 'orders');
//!      CREATE SINK totals USING json OPTIONS (path = 'totals');
//!      INSERT INTO totals SELECT city, sum(amount) AS amount FROM orders GROUP BY city",
//! );
//!
//! // Prepare it and check it. Neither changes its checkpoint or its outputs.
//! let mut prepared = Engine::default().prepare(&job)?;
//! assert_eq!(prepared.check()?, Some(Fit::New));
//!
//! // Start it, watch it, and stop it.
//! let running = prepared.start()?;
//! while running.readings().records() < 3 && !running.has_ended() {
//!     std::thread::sleep(std::time::Duration::from_millis(10));
//! }
//! assert_eq!(running.stop()?.rows_written, 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Job`] is SQL with [`Options`]. An [`Engine`] is what your process lends to jobs, and turns one
//! into a [`Prepared`] job, which runs on your thread or as a [`Running`] job on its own. The library
//! prints nothing, reads no flags and never ends the process. It logs through `tracing`.
//!
//! | Module | For |
//! |---|---|
//! | [`connector`] | Writing a source, a table, a sink or a format of your own, as `examples/channel.rs` does |
//! | [`plugin`] | Loading and calling UDFs, and building them from source |
//! | [`monitor`] | The counts of a running job |
//! | [`status`] | What a checkpoint says of its job |
//! | [`retry`] | Feeding rejected records through a job again |
//! | [`rebuild`] | Computing a sink again from its input |
//! | [`release`] | Rolling back or promoting a plugin |
//! | [`diff`] | Comparing two versions of a plugin on the same records |
//! | [`testing`] | Running a job on sample files |
//! | [`spark`] | Translating a job for Spark |
//! | [`secrets`] | Showing a [`Diagnostic`] without the passwords that it may quote |
//!
//! Within the crate, a `draft` takes a job from text to plan, with the `plugins` that it names, their
//! `grants`, and its `python_functions`, which the `loader` compiles. A plugin in an object store has a
//! local `mirror`. All of that happens on the `job_thread`.

mod call;
mod describe;
pub mod diff;
mod draft;
mod endpoints;
mod engine;
mod grants;
mod job;
mod job_thread;
mod loader;
mod mirror;
mod plugins;
mod prepared;
mod python_functions;
pub mod rebuild;
pub mod release;
pub mod retry;
pub mod spark;
pub mod status;
pub mod testing;

pub use arrow;
pub use wasmhost_connectors::{local_path, path_or_url};
pub use wasmhost_core::control::Control;
pub use wasmhost_core::declaration::Span;
pub use wasmhost_core::{Diagnostic, Diagnostics, Error, IoContext, Result, Writer, counted};
pub use wasmhost_objects::is_url;
pub use wasmhost_runtime::run::{Fit, OldRows, Summary};
pub use wasmhost_sql::plan::{SinkId, SourceId};
pub use wasmhost_sql::{Branch, Node, Outline, Way};

pub use crate::endpoints::Endpoints;
pub use crate::engine::Engine;
pub use crate::job::{Job, Options, default_checkpoint};
pub use crate::job_thread::{is_job_thread, on_job_thread};
pub use crate::prepared::{Prepared, Running};

/// What a connector or a format of your own is made of. Begin at [`Connector`](connector::Connector),
/// and add it to [`Engine::registry`].
pub mod connector {
    pub use wasmhost_connectors::Registry;
    pub use wasmhost_core::connector::{
        Backlog, Chunk, CommitId, Condition, Connector, Context, Decoded, Encoder, Handover,
        LiveTable, Log, Opening, Original, Part, Payload, Peek, Poll, Progress, Refresh, Refused,
        Replacement, Replay, Sink, SinkStatus, Source, Split, Staged, Table, Taken, Watch,
        WholeTable, erase,
    };
    pub use wasmhost_core::declaration::{
        Abilities, Declaration, Kind, Name, OptionReader, OutputMode, count, flag, one_of,
    };
    pub use wasmhost_core::output::Output;
    pub use wasmhost_core::{Failures, format};
}

/// What [`Running::readings`] gives, as does the monitor of a [`Control`].
pub mod monitor {
    pub use wasmhost_core::monitor::{
        Activity, Monitor, OperatorReadings, PluginReadings, Readings, RecentRejection,
        SourceReadings, TableReadings, Usage,
    };
    pub use wasmhost_core::versions::{Cost, History, RefusedVersion, Shadow, Version};
}

/// WebAssembly UDFs: how an [`Engine`] gets them, and how to try one outside a job.
pub mod plugin {
    pub use wasmhost_runtime::plugins::{Provider, Swap};
    pub use wasmhost_sandbox::{
        CacheFolder, Compiler, Convention, Folder, Function, Grants, Hosts, Kind, Limits, Plugin,
        Settings, Wasm,
    };
    pub use wasmhost_sql::plan::signature;

    pub use crate::call::call;
    pub use crate::engine::{Progress, Toolchains};
    pub use crate::grants::grants;
}

/// Masks passwords. A [`Diagnostic`] may quote one from the job's text, and any message a URL.
pub mod secrets {
    pub use wasmhost_core::declaration::secrets::{MASK, mask_credentials};
    pub use wasmhost_sql::job::secrets::Secrets;
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/library.md")]
struct Manual;
