//! Runs a plan in batches that commit exactly once.
//!
//! Each module uses only those before it:
//!
//! 1. `recent_share` counts bad records, for `--max-rejected` and for new versions of plugins.
//! 2. [`plugins`] are the versions of users' code, and each worker's instances of them. `settings` say how
//!    a job is to run.
//! 3. `dataflow` takes rows along an edge, step by step, and defines what an operator is.
//! 4. `operators` are the aggregate, DISTINCT, the scans, the joins, window functions, top-N, the sort,
//!    the rows of a CDC source, and the updates of a sink.
//! 5. `graph` is one query's operators and edges, for one batch.
//! 6. `output` takes sinks and rejected records through stage, commit and publish.
//! 7. `tables` keeps the lookups of joins up to date.
//! 8. `batch` hands chunks to workers, ends the batch, and commits it.
//! 9. `mailbox` takes a request to a running job.
//! 10. [`retry`] feeds rejected records to batches, [`rebuild`] computes a sink again, and [`release`] rolls
//!     back or promotes a plugin.
//! 11. [`run`] decides when a batch begins, and what happens in between.

mod batch;
mod dataflow;
mod graph;
mod mailbox;
mod operators;
mod output;
pub mod plugins;
pub mod rebuild;
mod recent_share;
pub mod release;
pub mod retry;
pub mod run;
mod settings;
mod tables;
