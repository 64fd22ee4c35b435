//! How a run ends: what the user is told, and the exit code.

use std::io::{IsTerminal, Write};
use std::path::Path;

use miette::{
    GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource, Report,
    SourceOffset,
};
use tracing::{error, info, warn};
use wasmhost_engine::job::Location;
use wasmhost_engine::run::Summary;
use wasmhost_engine::{Error, Mistake};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Unusable = 2,
    SomeRejected = 3,
}

/// The text that mistakes point into.
#[derive(Debug, Default)]
pub struct JobText {
    pub name: String,
    pub text: String,
}

pub fn failure(error: &Error, job: &JobText) -> Exit {
    let Error::Unusable(mistakes) = error else {
        error!("{error}");
        return Exit::Failed;
    };
    for mistake in mistakes {
        let _ = write!(std::io::stderr(), "{}", render(mistake, job));
    }
    Exit::Unusable
}

/// `was_stopped` by a signal, which a service manager must not take for a failure.
pub fn success(summary: &Summary, checkpoint: Option<&Path>, was_stopped: bool) -> Exit {
    let Summary { records, rows_written, unmatched, rejected, refused_files } = *summary;
    // A job that only prints has shown its work already.
    if checkpoint.is_some() {
        let unmatched = (unmatched > 0)
            .then(|| format!("; {} found no match in a table", counted(unmatched, "row")));
        info!(
            "read {} and wrote {}{}",
            counted(records, "record"),
            counted(rows_written, "row"),
            unmatched.unwrap_or_default()
        );
    }
    if rejected > 0 {
        let place = checkpoint.map(|folder| format!("; see {}", folder.join("rejected").display()));
        warn!("rejected {}{}", counted(rejected, "record"), place.unwrap_or_default());
    }
    if refused_files > 0 {
        warn!("could not use {}", counted(refused_files, "file"));
    }
    if rejected + refused_files > 0 && !was_stopped { Exit::SomeRejected } else { Exit::Done }
}

fn counted(count: u64, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

fn render(mistake: &Mistake, job: &JobText) -> String {
    let mut text = format!("error: {}\n", mistake.message);
    if let Some(span) = mistake.span {
        let offset = |at: Location| {
            SourceOffset::from_location(&job.text, at.line as usize, at.column as usize).offset()
        };
        let place = MietteDiagnostic::new("")
            .with_label(LabeledSpan::underline(offset(span.start)..offset(span.end)));
        let place =
            Report::new(place).with_source_code(NamedSource::new(&job.name, job.text.clone()));
        let in_colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        let theme =
            if in_colour { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
        let mut snippet = String::new();
        // Only the line itself: its neighbours may hold a password.
        let _ = GraphicalReportHandler::new_themed(theme)
            .with_context_lines(0)
            .render_report(&mut snippet, place.as_ref());
        // The first line is miette's heading for the message, which is written above.
        text.extend(snippet.split_inclusive('\n').skip(1));
    }
    text.extend(mistake.help.iter().map(|help| format!("help: {help}\n")));
    text
}
