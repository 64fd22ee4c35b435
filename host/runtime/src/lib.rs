//! Runs a plan in batches that commit exactly once.
//!
//! Each module uses only those before it:
//!
//! 1. [`plugins`] are the versions of users' code, and each worker's instances of them.
//! 2. `dataflow` takes rows along an edge, step by step, and defines what an operator is.
//! 3. `operators` are the aggregate, DISTINCT, the scan, the join of streams and the sort.
//! 4. `graph` is one query's operators and edges, for one batch.
//! 5. `output` takes sinks and rejected records through stage, commit and publish.
//! 6. `tables` keeps the lookups of joins up to date.
//! 7. `batch` hands chunks to workers, ends the batch, and commits it.
//! 8. [`retry`] feeds rejected records to batches.
//! 9. [`run`] decides when a batch begins, and what happens in between.

mod batch;
mod dataflow;
mod graph;
mod operators;
mod output;
pub mod plugins;
pub mod retry;
pub mod run;
mod tables;
