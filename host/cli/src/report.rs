//! How a run ends: what the user is told, and the exit code.

use std::io::{ErrorKind, Write};
use std::path::Path;

use clap::error::{ContextKind, ContextValue};
use tracing::{error, info, warn};
use wasmhost_core::Error;
use wasmhost_core::declaration::secrets::{MASK, mask_credentials};
use wasmhost_runtime::run::Summary;
use wasmhost_sql::job::secrets::Secrets;

use crate::figures::counted;
use crate::job_text::{JobText, render};
use crate::log;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Unusable = 2,
    SomeRejected = 3,
}

pub fn failure(error: &Error, job: &JobText) -> Exit {
    let Error::Unusable(diagnostics) = error else {
        error!("{error}");
        return if matches!(error, Error::Damaged(_)) { Exit::Unusable } else { Exit::Failed };
    };
    let secrets = Secrets::of(&job.text);
    for diagnostic in diagnostics {
        let diagnostic = secrets.conceal(diagnostic, &|name| std::env::var(name).ok());
        if log::is_json() {
            let (at, help) = (diagnostic.span.map(|span| span.start), diagnostic.help.as_deref());
            let (line, column) = at.map(|at| (at.line, at.column)).unzip();
            error!(file = at.map(|_| &job.name), line, column, help, "{diagnostic}");
        } else {
            let _ = write!(std::io::stderr(), "{}", render(&diagnostic, &job.name, &secrets));
        }
    }
    Exit::Unusable
}

/// A mistake in the command line, without what it quotes of an option's value or a URL's login.
pub fn without_secrets(mut error: clap::Error) -> clap::Error {
    let quoted = |error: &clap::Error, kind| error.get(kind).map(ContextValue::to_string);
    let is_option =
        quoted(&error, ContextKind::InvalidArg).is_some_and(|it| it.starts_with("--option"));
    for kind in [ContextKind::InvalidArg, ContextKind::InvalidValue, ContextKind::InvalidSubcommand]
    {
        let Some(given) = quoted(&error, kind) else { continue };
        let shown = match given.split_once('=') {
            _ if is_option && kind == ContextKind::InvalidValue && !given.is_empty() => MASK.into(),
            Some((name, _)) if !name.contains('<') => format!("{}={MASK}", mask_credentials(name)),
            _ => mask_credentials(&given).into_owned(),
        };
        if shown != given {
            // Its tip would quote the same.
            error.remove(ContextKind::Suggested);
            error.insert(kind, ContextValue::String(shown));
        }
    }
    error
}

/// `was_stopped` by a signal, which a service manager must not take for a failure.
pub fn success(summary: &Summary, checkpoint: Option<&Path>, was_stopped: bool) -> Exit {
    let Summary { records, rows_written, unmatched, rejected, refused_files, open_windows } =
        *summary;
    // A job that only prints has shown its work already.
    if checkpoint.is_some() {
        let unmatched = (unmatched > 0)
            .then(|| format!("; {} found no match in a table", counted(unmatched, "row")));
        info!(
            records,
            rows = rows_written,
            rejected,
            "read {} and wrote {}{}",
            counted(records, "record"),
            counted(rows_written, "row"),
            unmatched.unwrap_or_default()
        );
    }
    if open_windows > 0 {
        info!("the watermark has not yet closed {}", counted(open_windows, "window"));
    }
    rejections(rejected, checkpoint);
    if refused_files > 0 {
        warn!(refused_files, "could not use {}", counted(refused_files, "file"));
    }
    if rejected + refused_files > 0 && !was_stopped { Exit::SomeRejected } else { Exit::Done }
}

/// Tells of rejected records, if there are any.
pub fn rejections(rejected: u64, checkpoint: Option<&Path>) {
    if rejected > 0 {
        let place = checkpoint.map(|folder| format!("; see {}", folder.join("rejected").display()));
        warn!(rejected, "rejected {}{}", counted(rejected, "record"), place.unwrap_or_default());
    }
}

/// Writes a line of a command's result to standard output.
pub fn print(line: &str) -> Result<(), Error> {
    writeln!(std::io::stdout(), "{line}").map_err(|cause| match cause.kind() {
        ErrorKind::BrokenPipe => Error::OutputClosed,
        _ => Error::Failed(format!("cannot write to standard output: {cause}")),
    })
}
