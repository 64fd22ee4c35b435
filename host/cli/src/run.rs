//! `wasmhost run`.

use std::path::Path;

use wasmhost_engine::{Engine, Error, Job, Result};

use crate::arguments::Listening;
use crate::live_line::LiveLine;
use crate::report::{self, Exit};
use crate::{listen, signals};

pub fn run(engine: &Engine, job: &Job, listening: &Listening) -> Result<Exit> {
    let control = signals::listen()?;
    let prepared = engine.prepare(job)?;
    let checkpoint = prepared.checkpoint().map(Path::to_owned);
    listen::start(listening, job.name(), &prepared, &control)?;
    let line = LiveLine::start(&prepared, &control);
    let outcome = prepared.run(&control);
    drop(line);
    match outcome {
        // `| head` has seen enough, and nothing else depends on this job.
        Err(Error::OutputClosed) if checkpoint.is_none() => Ok(Exit::Done),
        outcome => Ok(report::success(&outcome?, checkpoint.as_deref(), control.is_stopping())),
    }
}
