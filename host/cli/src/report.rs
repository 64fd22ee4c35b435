//! How a run ends: what the user is told, and the exit code.

use std::io::{ErrorKind, IsTerminal, Write};
use std::path::Path;

use miette::{
    GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, MietteError,
    MietteSpanContents, Report, SourceCode, SourceOffset, SourceSpan, SpanContents,
};
use tracing::{error, info, warn};
use wasmhost_engine::job::{Location, Span};
use wasmhost_engine::run::Summary;
use wasmhost_engine::{Error, Mistake};

use crate::log;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Unusable = 2,
    SomeRejected = 3,
}

/// The text that mistakes point into.
#[derive(Debug, Default, Clone)]
pub struct JobText {
    pub name: String,
    pub text: String,
}

pub fn failure(error: &Error, job: &JobText) -> Exit {
    let Error::Unusable(mistakes) = error else {
        error!("{error}");
        return if matches!(error, Error::Damaged(_)) { Exit::Unusable } else { Exit::Failed };
    };
    for mistake in mistakes {
        if log::is_json() {
            let (at, help) = (mistake.span.map(|span| span.start), mistake.help.as_deref());
            let (line, column) = at.map(|at| (at.line, at.column)).unzip();
            error!(file = at.map(|_| &job.name), line, column, help, "{mistake}");
        } else {
            let _ = write!(std::io::stderr(), "{}", render(mistake, job));
        }
    }
    Exit::Unusable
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
    if rejected > 0 {
        let place = checkpoint.map(|folder| format!("; see {}", folder.join("rejected").display()));
        warn!(rejected, "rejected {}{}", counted(rejected, "record"), place.unwrap_or_default());
    }
    if refused_files > 0 {
        warn!(refused_files, "could not use {}", counted(refused_files, "file"));
    }
    if rejected + refused_files > 0 && !was_stopped { Exit::SomeRejected } else { Exit::Done }
}

/// Writes a line of a command's result to standard output.
pub fn print(line: &str) -> Result<(), Error> {
    writeln!(std::io::stdout(), "{line}").map_err(|cause| match cause.kind() {
        ErrorKind::BrokenPipe => Error::OutputClosed,
        _ => Error::Failed(format!("cannot write to standard output: {cause}")),
    })
}

pub fn counted(count: impl ToString, thing: &str) -> String {
    let count = count.to_string();
    format!("{count} {thing}{}", if count == "1" { "" } else { "s" })
}

fn render(mistake: &Mistake, job: &JobText) -> String {
    let snippet = mistake.span.map(|span| snippet(span, job));
    let help = mistake.help.as_ref().map(|help| format!("help: {}\n", log::printable(help)));
    format!(
        "error: {}\n{}{}",
        log::printable(&mistake.message),
        snippet.unwrap_or_default(),
        help.unwrap_or_default()
    )
}

/// The lines of `span`, with it underlined.
fn snippet(span: Span, job: &JobText) -> String {
    let offset = |at: Location| {
        SourceOffset::from_location(&job.text, at.line as usize, at.column as usize).offset()
    };
    let place = MietteDiagnostic::new("")
        .with_label(LabeledSpan::underline(offset(span.start)..offset(span.end)));
    let place = Report::new(place).with_source_code(job.clone());
    let in_colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let theme =
        if in_colour { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
    let mut drawn = String::new();
    let _ = GraphicalReportHandler::new_themed(theme).render_report(&mut drawn, place.as_ref());
    // The first line is miette's heading for the message, which we write ourselves.
    drawn.split_inclusive('\n').skip(1).collect()
}

/// Shows whole lines and none of their neighbours, which miette has no setting for.
impl SourceCode for JobText {
    fn read_span<'a>(
        &'a self,
        span: &SourceSpan,
        _: usize,
        _: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let (before, _) =
            self.text.split_at_checked(span.offset()).ok_or(MietteError::OutOfBounds)?;
        let (_, after) = self
            .text
            .split_at_checked(span.offset() + span.len())
            .ok_or(MietteError::OutOfBounds)?;
        let start = before.rfind('\n').map_or(0, |end| end + 1);
        let end =
            self.text.len() - after.len() + after.find('\n').map_or(after.len(), |end| end + 1);
        let (lines, line, column) =
            (&self.text[start..end], before.matches('\n').count(), before[start..].chars().count());
        let (name, count) = (self.name.clone(), lines.lines().count());
        Ok(Box::new(MietteSpanContents::new_named(
            name,
            lines.as_bytes(),
            (start..end).into(),
            line,
            column,
            count,
        )))
    }
}
