//! Turns the text of a job into a plan, and runs the plan in batches that commit exactly once.
//!
//! The modules, in the order that a job meets them:
//!
//! 1. [`job`] parses the job file into declarations and queries.
//! 2. [`plan`] resolves each query to lists of steps. What an operator, a cast or a function means
//!    is in [`spark`], since Spark's SQL is our dialect.
//! 3. `expr` and `operators` execute those steps on Arrow arrays. A row that cannot be computed
//!    is noted in [`Failures`] and costs only the record that it came from.
//! 4. [`run`] is the batch loop. It hands chunks to workers, then stages, commits and publishes.
//! 5. [`checkpoint`] is what a commit stores, and what a restart checks.
//! 6. [`plugins`] changes the code under a running job, and [`retry`] feeds it rejected records.
//! 7. [`monitor`] is what a running job shows of itself.
//!
//! The engine knows no format and no broker. It meets the outside through the traits in
//! [`connector`], and users' code through `wasmhost-sandbox`.

pub mod checkpoint;
pub mod checksum;
pub mod connector;
pub mod disk;
mod error;
mod expr;
pub mod failure_point;
mod failures;
pub mod job;
pub mod monitor;
mod operators;
mod packed;
pub mod plan;
pub mod plugins;
pub mod retry;
pub mod run;
pub mod spark;
pub mod staging;
pub mod terminal;
pub mod texts;
mod write_behind;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use error::{Error, IoContext, Diagnostic, Diagnostics, Result};
pub use failures::Failures;

/// Locks `mutex` even if its holder panicked: that panic is about to end the process anyway.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
