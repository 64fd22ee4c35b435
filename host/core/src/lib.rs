//! What all other crates share.
//!
//! - Values: SQL's [`types`] as Arrow's, columns of [`texts`] and [`lists`], the [`memory`] that they
//!   may take, and the row format, [`packed`], whose keys a [`key_set`] numbers, a [`key_index`]
//!   finds and a [`pool`] of threads sorts.
//! - Trouble: an [`Error`] stops a job, a [`Diagnostic`] points into its text, and [`Failures`] cost
//!   only their rows.
//! - The outside: the traits of a [`connector`] and of a [`format`](mod@format), and the
//!   [`declaration`] and [`output`] that they are made from. All wait out an [`outage`] alike.
//! - Files that survive a crash: [`disk`], [`drafts`], [`staging`], [`checksum`], and each
//!   [`failure_point`] at which tests kill the process. A [`scratch`] folder does not.
//! - A running job, from another thread: its [`control`], and its [`monitor`] with the [`versions`] of
//!   its plugins. It prints to a [`Writer`].

mod backlog;
pub mod checksum;
pub mod connector;
pub mod control;
pub mod declaration;
pub mod disk;
pub mod drafts;
mod error;
pub mod failure_point;
mod failures;
pub mod format;
pub mod key_index;
pub mod key_set;
pub mod lists;
pub mod memory;
pub mod monitor;
pub mod outage;
pub mod output;
pub mod packed;
pub mod pool;
pub mod scratch;
pub mod staging;
pub mod texts;
pub mod types;
pub mod versions;
mod write_behind;
mod writer;

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::de::DeserializeOwned;

pub use error::{Diagnostic, Diagnostics, Error, IoContext, Result, is_near};
pub use failures::Failures;
pub use writer::Writer;

/// Locks `mutex` even if its holder panicked: that panic is about to end the process anyway.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Reads JSON that an earlier run stored.
pub fn from_json<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|cause| Error::Damaged(cause.to_string()))
}

/// Such as "1 file" or "2 files".
pub fn counted(count: impl ToString, thing: &str) -> String {
    let count = count.to_string();
    format!("{count} {thing}{}", if count == "1" { "" } else { "s" })
}
