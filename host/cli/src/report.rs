//! How a run ends: what the user is told, and the exit code.

use std::io::{ErrorKind, Write};
use std::path::Path;

use clap::error::{ContextKind, ContextValue};
use tracing::{error, info, warn};
use wasmhost_engine::secrets::{MASK, Secrets, mask_credentials};
use wasmhost_engine::{Diagnostic, Error, Job, Result, Summary, counted, is_url};

use crate::arguments::Run;
use crate::diagnostics::render;
use crate::log;

/// The exit code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Unusable = 2,
    SomeRejected = 3,
}

/// Does a command's `work` on the job that `arguments` give, and shows any diagnostics in its text.
pub fn with_job(arguments: &Run, work: impl FnOnce(&Job) -> Result<Exit>) -> Result<Exit> {
    let job = arguments.to_job()?;
    match work(&job) {
        Err(Error::Unusable(diagnostics)) => Ok(unusable(&diagnostics, &job.label, &job.text())),
        outcome => outcome,
    }
}

/// Reports an error that has no place in a job's text.
pub fn failure(error: &Error) -> Exit {
    if let Error::Unusable(diagnostics) = error {
        return unusable(diagnostics, "", "");
    }
    error!("{error}");
    if matches!(error, Error::Damaged(_)) { Exit::Unusable } else { Exit::Failed }
}

fn unusable(diagnostics: &[Diagnostic], label: &str, text: &str) -> Exit {
    let secrets = Secrets::of(text);
    for diagnostic in diagnostics {
        let diagnostic = secrets.conceal(diagnostic, &|name| std::env::var(name).ok());
        if log::is_json() {
            let (at, help) = (diagnostic.span.map(|span| span.start), diagnostic.help.as_deref());
            let (line, column) = at.map(|at| (at.line, at.column)).unzip();
            error!(file = at.map(|_| label), line, column, help, "{diagnostic}");
        } else {
            let _ = write!(std::io::stderr(), "{}", render(&diagnostic, label, &secrets));
        }
    }
    Exit::Unusable
}

/// An error in the command line, without what it quotes of an option's value or a URL's login.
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

/// Tells what a run has done, then its [`losses`], and last what it has not written yet.
pub fn success(summary: &Summary, checkpoint: Option<&Path>, was_stopped: bool) -> Exit {
    let Summary { records, rows_written, unmatched, rejected, .. } = *summary;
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
    let way = checkpoint.map(|checkpoint| match is_url(checkpoint) {
        true => "`wasmhost retry --dry-run` prints them".into(),
        false => see_rejected(checkpoint),
    });
    let exit = losses(summary, way, was_stopped);
    if !summary.held.is_empty() {
        let held: u64 = summary.held.values().sum();
        let holders = summary.held.iter().map(|(source, rows)| holding(source, *rows));
        let holders = Vec::from_iter(holders).join(", and ");
        match checkpoint {
            Some(_) => info!(held, "{holders}, until later records or --drain"),
            None => warn!(held, "{holders}, which no checkpoint keeps"),
        }
    }
    exit
}

/// Says that `rows` wait for the watermark of `source`.
pub fn holding(source: &str, rows: u64) -> String {
    format!("the watermark of source `{source}` holds {}", counted(rows, "row"))
}

/// Points to the rejected records of a checkpoint that has them as plain files.
pub fn see_rejected(checkpoint: &Path) -> String {
    format!("see {}", checkpoint.join("rejected").display())
}

/// Tells of refused files, and of rejected records with the `way` to them. `was_stopped` is by a
/// signal, which a service manager must not take for a failure.
pub fn losses(summary: &Summary, way: Option<String>, was_stopped: bool) -> Exit {
    let Summary { rejected, refused_files, .. } = *summary;
    if rejected > 0 {
        let way = way.map(|way| format!("; {way}")).unwrap_or_default();
        warn!(rejected, "rejected {}{way}", counted(rejected, "record"));
    }
    if refused_files > 0 {
        warn!(refused_files, "could not use {}", counted(refused_files, "file"));
    }
    if rejected + refused_files > 0 && !was_stopped { Exit::SomeRejected } else { Exit::Done }
}

/// As [`print()`], for a line with text from a job or its input. A control character there must not
/// reach the terminal as a command.
pub fn print_plain(line: &str) -> Result<()> {
    print(&line.replace(char::is_control, " "))
}

/// Writes a line of a command's result to standard output.
pub fn print(line: &str) -> Result<()> {
    writeln!(std::io::stdout(), "{line}").map_err(|cause| match cause.kind() {
        ErrorKind::BrokenPipe => Error::OutputClosed,
        _ => Error::caused("cannot write to standard output", cause),
    })
}
