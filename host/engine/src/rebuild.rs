//! Computes some of a job's sinks again, whether the job is running or not, with [`Engine::rebuild`].

use wasmhost_core::control::Control;
use wasmhost_core::{Diagnostic, Result};
use wasmhost_runtime::rebuild::hand_over;
pub use wasmhost_runtime::rebuild::{Outcome, Request};
use wasmhost_runtime::run::{self, Start};
use wasmhost_state::Place;

use crate::draft::Draft;
use crate::engine::Engine;
use crate::job::Job;
use crate::job_thread::on_job_thread;

impl Engine {
    /// Carries out `request`. A running job, in any process, is handed it, and serves it in turns with its
    /// own batches for as long as this call waits.
    pub fn rebuild(&self, job: &Job, request: &Request, control: &Control) -> Result<Outcome> {
        on_job_thread(|| rebuild(self, job, request, control, false))
    }

    /// Says what `request` would do, or why it would be refused, and changes nothing.
    pub fn try_rebuild(&self, job: &Job, request: &Request) -> Result<Outcome> {
        on_job_thread(|| rebuild(self, job, request, &Control::default(), true))
    }
}

fn rebuild(
    engine: &Engine,
    job: &Job,
    request: &Request,
    control: &Control,
    is_dry: bool,
) -> Result<Outcome> {
    let mut draft = Draft::parse(engine, job)?.parsed()?;
    let checkpoint = draft.checkpoint.as_ref().ok_or_else(|| {
        Diagnostic::new("a job that only prints keeps nothing to rebuild")
            .help("if it runs with --checkpoint, give that here too")
    })?;
    Place::check_exists(checkpoint)?;
    if !is_dry && let Some(outcome) = hand_over(checkpoint, request, &job.fingerprint())? {
        return Ok(outcome);
    }
    // Rows that stay must have come from the same kind of state as those that will follow.
    draft.start = match request.condition {
        Some(_) => Start::Resume,
        None => Start::Rebuild { sinks: request.sink_names(), replaces: !request.keeps_output },
    };
    draft.is_for_rebuild = true;
    let (plan, connections, settings) = draft.assemble()?;
    run::rebuild(&plan, connections, &settings, control, (request, is_dry))
}
