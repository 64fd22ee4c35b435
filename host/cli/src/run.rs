//! `wasmhost run`.

use wasmhost_engine::{Error, Result};

use crate::arguments::Run;
use crate::assembly::Draft;
use crate::report::{self, Exit, JobText};
use crate::signals;

pub fn run(arguments: &Run, text: &mut JobText) -> Result<Exit> {
    let control = signals::listen()?;
    let (plan, connections, settings) = Draft::parse(arguments, text)?.assemble(text)?;
    let checkpoint = settings.checkpoint.as_deref();
    match wasmhost_engine::run::run(&plan, connections, &settings, &control) {
        // `| head` has seen enough, and nothing else depends on this job.
        Err(Error::OutputClosed) if checkpoint.is_none() => Ok(Exit::Done),
        outcome => Ok(report::success(&outcome?, checkpoint, control.is_stopping())),
    }
}
