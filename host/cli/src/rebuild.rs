//! `wasmhost rebuild`.

use tracing::{info, warn};
use wasmhost_engine::rebuild::Request;
use wasmhost_engine::{Control, Engine, Result, counted};

use crate::arguments::operating::Rebuild;
use crate::arguments::refused::BY_REBUILD;
use crate::report::{Exit, with_job};

pub fn rebuild(engine: &Engine, arguments: &Rebuild) -> Result<Exit> {
    let Rebuild { run, sinks, condition, keep_output, allow_missing, allow_gap, dry_run } =
        arguments;
    BY_REBUILD.check(run)?;
    let request = Request {
        sinks: sinks.clone(),
        condition: condition.clone(),
        keeps_output: *keep_output,
        allows_missing: *allow_missing,
        allows_gap: *allow_gap,
    };
    with_job(run, |job| {
        if *dry_run {
            info!("would read {}", engine.try_rebuild(job, &request)?);
            return Ok(Exit::Done);
        }
        // A signal ends the process at once, which changes nothing, or withdraws the request.
        let outcome = engine.rebuild(job, &request, &Control::default())?;
        info!(records = outcome.records, rejected = outcome.rejected, "read {outcome}");
        if outcome.rejected == 0 {
            return Ok(Exit::Done);
        }
        warn!("rejected {}; `wasmhost status` says why", counted(outcome.rejected, "record"));
        Ok(Exit::SomeRejected)
    })
}
