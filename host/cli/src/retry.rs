//! `wasmhost retry`.

use std::path::Path;

use tracing::info;
use wasmhost_core::{Diagnostic, Result};
use wasmhost_runtime::retry::{Request, each_stored, hand_over};
use wasmhost_sql::not_on_spark;
use wasmhost_state::Snapshot;

use crate::arguments::Retry;
use crate::assembly::Draft;
use crate::figures::counted;
use crate::job_text::JobText;
use crate::report::{Exit, print};
use crate::signals;

pub fn retry(arguments: &Retry, text: &mut JobText) -> Result<Exit> {
    if arguments.run.start_over {
        return Err(Diagnostic::new(
            "--start-over would read all input again, which is not a retry",
        )
        .into());
    }
    if arguments.run.master.is_some() {
        return Err(not_on_spark("`retry`").into());
    }
    let mut draft = Draft::parse(&arguments.run, text)?.parsed()?;
    let checkpoint = draft.checkpoint.clone().ok_or_else(|| {
        Diagnostic::new("a job that only prints keeps no rejected records")
            .help("if it ran with --checkpoint, give that here too")
    })?;
    drop(Snapshot::open(&checkpoint)?);
    let request = Request { reason: arguments.reason.clone(), discard: arguments.discard };
    if arguments.dry_run {
        return list(&checkpoint, &request);
    }
    let outcome = match hand_over(&checkpoint, &request)? {
        Some(outcome) => outcome,
        None => {
            let (control, (plan, connections, settings)) =
                (signals::listen()?, draft.assemble(text)?);
            wasmhost_runtime::run::retry(&plan, connections, &settings, &control, request)?
        }
    };
    info!(recovered = outcome.recovered, rejected = outcome.rejected, "{outcome}");
    Ok(if outcome.rejected > 0 { Exit::SomeRejected } else { Exit::Done })
}

/// Prints the records that `request` would take.
fn list(checkpoint: &Path, request: &Request) -> Result<Exit> {
    let mut count = 0;
    each_stored(checkpoint, |stored| {
        if !request.asks_for(stored.reason) || !(stored.can_be_retried || request.discard) {
            return Ok(());
        }
        count += 1;
        print(&String::from_utf8_lossy(stored.json))
    })?;
    info!(
        "would {} {}",
        if request.discard { "discard" } else { "retry" },
        counted(count, "record")
    );
    Ok(Exit::Done)
}
