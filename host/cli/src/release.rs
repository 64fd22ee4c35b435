//! `wasmhost plugin rollback` and `wasmhost plugin promote`.

use tracing::info;
use wasmhost_engine::release::{Action, Request};
use wasmhost_engine::{Control, Engine, Result};

use crate::arguments::plugin::Release;
use crate::arguments::refused::BY_RELEASE;
use crate::report::{Exit, with_job};

pub fn release(
    engine: &Engine,
    Release { run, plugin, .. }: &Release,
    action: Action,
) -> Result<Exit> {
    BY_RELEASE.check(run)?;
    with_job(run, |job| {
        let request = Request { plugin: plugin.clone(), action };
        // A signal ends the process at once, which withdraws the request.
        let sha256 = engine.release(job, &request, &Control::default())?;
        let until = match action {
            Action::Rollback => ", until its file changes",
            Action::Promote => "",
        };
        info!(plugin, sha256, "plugin {plugin} runs version {sha256:.12}{until}");
        Ok(Exit::Done)
    })
}
