//! The `wasmhost` command: flags in, text and an exit code out. The crate `wasmhost-engine` does the
//! work, and `wasmhost-toolchains` builds plugins for it.
//!
//! - `arguments` is the command line, and makes a job of it.
//! - `run`, `check`, `retry`, `rebuild`, `release`, `status`, `test`, `describe`, `manual` and `authoring`
//!   are the commands. `master` is `run` on Spark.
//! - `host` lends the engine this process: its standard streams, its `toolchains`, and itself as a
//!   compiler. `signals` stop a job.
//! - The `log`, the `live_line` and spinners share the `terminal`. `listen` serves the status page.
//!   They and `status` word their numbers through `figures`.
//! - `report` says how a command ended, and draws its `diagnostics`.

mod arguments;
mod authoring;
mod check;
mod describe;
mod diagnostics;
mod figures;
mod host;
mod listen;
mod live_line;
mod log;
mod manual;
mod master;
mod rebuild;
mod release;
mod report;
mod retry;
mod run;
mod signals;
mod status;
mod terminal;
mod test;
mod toolchains;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;

use clap::Parser;
use wasmhost_engine::{Error, Result, on_job_thread};

use crate::arguments::plugin::PluginCommand;
use crate::arguments::{Arguments, Command};
use crate::report::{Exit, with_job};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    host::serve_if_compiler();
    let Arguments { command, log_format } =
        Arguments::try_parse().unwrap_or_else(|error| report::without_secrets(error).exit());
    log::start(log_format);
    let only_prints = match &command {
        Command::Run { .. } | Command::Test(_) => false,
        Command::Retry(retry) => retry.dry_run,
        Command::Plugin(PluginCommand::Diff(diff)) => !diff.exit_code,
        _ => true,
    };
    let exit = match catch_unwind(AssertUnwindSafe(|| on_job_thread(|| execute(&command)))) {
        Ok(Ok(exit)) => exit,
        // `| head` has seen enough.
        Ok(Err(Error::OutputClosed)) if only_prints => Exit::Done,
        Ok(Err(error)) => report::failure(&error),
        Err(_) => Exit::Failed,
    };
    ExitCode::from(exit as u8)
}

fn execute(command: &Command) -> Result<Exit> {
    let engine = &host::engine();
    match command {
        Command::Run { run, listening } => with_job(run, |job| match &run.master {
            Some(master) => master::run(engine, job, master, listening),
            None => run::run(engine, job, listening),
        }),
        Command::Check { run, listening } => with_job(run, |job| match &run.master {
            Some(master) => check::check_for_spark(engine, job, master, listening),
            None => check::check(engine, job),
        }),
        Command::Retry(arguments) => retry::retry(engine, arguments),
        Command::Rebuild(arguments) => rebuild::rebuild(engine, arguments),
        Command::Test(arguments) => test::test(engine, arguments),
        Command::Describe(arguments) => describe::describe(engine, arguments),
        Command::Status(arguments) => status::status(arguments),
        Command::Plugin(command) => authoring::run(engine, command),
        Command::Completions { shell } => manual::completions(*shell),
        Command::Man { folder } => manual::man(folder),
    }
}
