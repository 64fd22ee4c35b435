//! `wasmhost retry`.

use tracing::info;
use wasmhost_engine::retry::{Request, dry_run, hand_over};
use wasmhost_engine::{Engine, Result, counted};

use crate::arguments::operating::Retry;
use crate::arguments::refused::BY_RETRY;
use crate::report::{Exit, print, with_job};
use crate::signals;

pub fn retry(engine: &Engine, arguments: &Retry) -> Result<Exit> {
    BY_RETRY.check(&arguments.run)?;
    with_job(&arguments.run, |job| {
        let checkpoint = engine.checkpoint_to_retry(job)?;
        let request = Request { reason: arguments.reason.clone(), discard: arguments.discard };
        if arguments.dry_run {
            let count = dry_run(&checkpoint, &request, print)?;
            let verb = if request.discard { "discard" } else { "retry" };
            info!("would {verb} {}", counted(count, "record"));
            return Ok(Exit::Done);
        }
        let outcome = match hand_over(&checkpoint, &request)? {
            Some(outcome) => outcome,
            None => {
                let control = signals::listen()?;
                engine.prepare(job)?.retry(request, &control)?
            }
        };
        info!(recovered = outcome.recovered, rejected = outcome.rejected, "{outcome}");
        Ok(if outcome.rejected > 0 { Exit::SomeRejected } else { Exit::Done })
    })
}
