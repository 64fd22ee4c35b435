//! Rolls back or promotes a plugin, whether its job is running or not, with [`Engine::release`].

use wasmhost_core::control::Control;
use wasmhost_core::{Diagnostic, Result};
use wasmhost_runtime::release::hand_over;
pub use wasmhost_runtime::release::{Action, Request};
use wasmhost_runtime::run;

use crate::draft::Draft;
use crate::engine::Engine;
use crate::job::Job;
use crate::job_thread::on_job_thread;

impl Engine {
    /// Carries out `request`, and gives the hash of the version that runs from now on. A running job,
    /// in any process, is handed the request and serves it between two batches.
    pub fn release(&self, job: &Job, request: &Request, control: &Control) -> Result<String> {
        let outcome = on_job_thread(|| {
            let mut draft = Draft::parse(self, job)?.parsed()?;
            let checkpoint = draft.checkpoint.as_ref().ok_or_else(|| {
                Diagnostic::new("a job that only prints keeps no versions of its plugins")
                    .help("if it runs with --checkpoint, give that here too")
            })?;
            if let Some(outcome) = hand_over(checkpoint, request)? {
                return Ok(outcome);
            }
            draft.release = Some(request);
            let (plan, connections, settings) = draft.assemble()?;
            run::release(&plan, connections, &settings, control, request)
        })?;
        let verb = match request.action {
            Action::Rollback => "roll back",
            Action::Promote => "promote",
        };
        let refusal = |reason| format!("cannot {verb} plugin {}: {reason}", request.plugin);
        outcome.map_err(|reason| Diagnostic::new(refusal(reason)).into())
    }
}
