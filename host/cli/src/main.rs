//! The `wasmhost` command.

mod arguments;
mod assembly;
mod authoring;
mod check;
mod figures;
mod inline;
mod job_text;
mod listen;
mod live_line;
mod loader;
mod log;
mod manual;
mod master;
mod plugins;
mod progress;
mod python_functions;
mod report;
mod retry;
mod run;
mod signals;
mod sources;
mod status;

use std::process::ExitCode;

use clap::Parser;
use wasmhost_core::Error;

use crate::arguments::{Arguments, Command};
use crate::job_text::JobText;
use crate::report::Exit;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Parsing and planning recurse as deep as the longest statement allows. Only what is used is paid
/// for.
const STACK_BYTES: usize = 512 << 20;

fn main() -> ExitCode {
    loader::serve_if_compiler();
    let Arguments { command, log_format } =
        Arguments::try_parse().unwrap_or_else(|error| report::without_secrets(error).exit());
    log::start(log_format);
    let thread = std::thread::Builder::new().name("job".into()).stack_size(STACK_BYTES);
    let exit = match thread.spawn(move || execute(&command)) {
        Ok(job) => job.join().unwrap_or(Exit::Failed),
        Err(cause) => {
            tracing::error!("cannot start a thread: {cause}");
            Exit::Failed
        }
    };
    ExitCode::from(exit as u8)
}

fn execute(command: &Command) -> Exit {
    progress::take_foreground();
    let mut text = JobText::default();
    let outcome = match command {
        Command::Run { run, listening } if run.master.is_some() => {
            master::run(run, listening, &mut text)
        }
        Command::Run { run, listening } => run::run(run, listening, &mut text),
        Command::Check { run, listening } => check::check(run, listening, &mut text),
        Command::Retry(arguments) => retry::retry(arguments, &mut text),
        Command::Status(arguments) => status::status(arguments),
        Command::Plugin(command) => authoring::run(command, &mut text),
        Command::Completions { shell } => manual::completions(*shell),
        Command::Man { folder } => manual::man(folder),
    };
    let only_prints = match command {
        Command::Run { .. } => false,
        Command::Retry(retry) => retry.dry_run,
        _ => true,
    };
    match outcome {
        Ok(exit) => exit,
        // `| head` has seen enough.
        Err(Error::OutputClosed) if only_prints => Exit::Done,
        Err(error) => report::failure(&error, &text),
    }
}
