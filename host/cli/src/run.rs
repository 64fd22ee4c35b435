//! `wasmhost run`.

use wasmhost_core::{Error, Result};

use crate::arguments::{Listening, Run};
use crate::assembly::Draft;
use crate::job_text::JobText;
use crate::live_line::LiveLine;
use crate::report::{self, Exit};
use crate::{listen, signals};

pub fn run(arguments: &Run, listening: &Listening, text: &mut JobText) -> Result<Exit> {
    let control = signals::listen()?;
    let mut draft = Draft::parse(arguments, text)?;
    let (name, reads_stdin) = (draft.name.clone(), draft.reads_stdin());
    let (plan, connections, settings) = draft.assemble(text)?;
    listen::start(listening, name, &plan, &control)?;
    let line = LiveLine::start(&plan, reads_stdin, &control);
    let plugins = connections.plugins.running();
    let plugins = Vec::from_iter(plugins.map(|(it, _)| (it.name.clone(), it.settings.clone())));
    let outcome = wasmhost_runtime::run::run(&plan, connections, &settings, &control);
    drop(line);
    plugins.iter().for_each(|(name, settings)| settings.warn_of_unread(name));
    let checkpoint = settings.checkpoint.as_deref();
    match outcome {
        // `| head` has seen enough, and nothing else depends on this job.
        Err(Error::OutputClosed) if checkpoint.is_none() => Ok(Exit::Done),
        outcome => Ok(report::success(&outcome?, checkpoint, control.is_stopping())),
    }
}
