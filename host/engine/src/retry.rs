//! Feeds rejected records (dead letters) through a job again, or discards them.
//!
//! [`hand_over`] gives a [`Request`] to a job that is running, in any process. A job that is not
//! running carries it out with [`Prepared::retry`](crate::Prepared::retry).

use std::path::{Path, PathBuf};

use wasmhost_core::{Diagnostic, Result};
use wasmhost_runtime::retry::each_stored;
pub use wasmhost_runtime::retry::{Outcome, Request, hand_over};
use wasmhost_state::Place;

use crate::draft::Draft;
use crate::engine::Engine;
use crate::job::Job;
use crate::job_thread::on_job_thread;

impl Engine {
    /// The checkpoint that keeps the rejected records of `job`, which is parsed and not planned.
    pub fn checkpoint_to_retry(&self, job: &Job) -> Result<PathBuf> {
        let checkpoint = on_job_thread(|| Ok(Draft::parse(self, job)?.parsed()?.checkpoint))?;
        let checkpoint = checkpoint.ok_or_else(|| {
            Diagnostic::new("a job that only prints keeps no rejected records")
                .help("if it ran with --checkpoint, give that here too")
        })?;
        Place::check_exists(&checkpoint)?;
        Ok(checkpoint)
    }
}

/// Shows `visit` the JSON of each record that `request` would take, and counts them.
pub fn dry_run(
    checkpoint: &Path,
    request: &Request,
    mut visit: impl FnMut(&str) -> Result<()>,
) -> Result<u64> {
    let mut count = 0;
    each_stored(Place::of_existing(checkpoint)?.folder(), |stored| {
        if !request.asks_for(stored.reason) || !(stored.can_be_retried || request.discard) {
            return Ok(());
        }
        count += 1;
        visit(&String::from_utf8_lossy(stored.json))
    })?;
    Ok(count)
}
