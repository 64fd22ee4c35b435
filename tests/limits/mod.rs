//! What is made to take time or memory gets a right answer or a clear refusal, and no secret shows.

mod jobs;
mod names;
mod plugins;
mod records;
mod secrets;

use crate::harness::{BINARY, Outcome, Scratch, finish};

/// `wasmhost check` of a job with this text.
fn check(job: &str) -> Outcome {
    finish(Scratch::with_job(job).command(BINARY).args(["check", "job.sql"]), b"")
}
