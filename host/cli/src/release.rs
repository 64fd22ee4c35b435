//! `wasmhost plugin rollback` and `wasmhost plugin promote`.

use tracing::info;
use wasmhost_engine::release::{Action, Request};
use wasmhost_engine::spark::not_on_spark;
use wasmhost_engine::{Control, Engine, Result};

use crate::arguments::plugin::Release;
use crate::arguments::refuse_flags;
use crate::report::{Exit, with_job};

pub fn release(
    engine: &Engine,
    Release { run, plugin, .. }: &Release,
    action: Action,
) -> Result<Exit> {
    if run.master.is_some() {
        return Err(not_on_spark("a rollback or a promotion").into());
    }
    let flags =
        [(run.start_over.is_some(), "--start-over"), (run.force_plugins, "--force-plugins")];
    refuse_flags("a rollback or a promotion", &flags)?;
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
