//! `wasmhost retry`.

use tracing::info;
use wasmhost_engine::retry::{Request, dry_run, hand_over};
use wasmhost_engine::spark::not_on_spark;
use wasmhost_engine::{Diagnostic, Engine, Result, counted};

use crate::arguments::operating::Retry;
use crate::report::{Exit, print, with_job};
use crate::signals;

pub fn retry(engine: &Engine, arguments: &Retry) -> Result<Exit> {
    if arguments.run.start_over.is_some() {
        let message = "--start-over would read all input again, which is not a retry";
        return Err(Diagnostic::new(message).into());
    }
    if arguments.run.drain {
        let diagnostic = Diagnostic::new("a retry closes no windows, so it takes no --drain");
        return Err(diagnostic.help("retry first, and then use `run --drain`").into());
    }
    if arguments.run.master.is_some() {
        return Err(not_on_spark("`retry`").into());
    }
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
