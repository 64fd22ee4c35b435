//! The log: one line an event on standard error, since standard output is for results.

use std::any::Any;
use std::fmt;
use std::io::{self, Write};
use std::sync::OnceLock;
use std::time::Duration;

use clap::ValueEnum;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tracing::field::Field;
use tracing::{Event, Level, Subscriber, info};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;
use wasmhost_engine::is_job_thread;
use wasmhost_engine::secrets::mask_credentials;

use crate::terminal::{Aside, PROGRESS};

/// Holds `error`, `warn`, `info` or `debug`.
const VARIABLE: &str = "WASMHOST_LOG";

static FORMAT: OnceLock<Format> = OnceLock::new();

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn start(format: Format) {
    let asked = std::env::var(VARIABLE).ok().filter(|level| !level.is_empty());
    let level = asked.map_or(Ok(Level::INFO), |level| level.parse());
    let lines = tracing_subscriber::fmt::layer()
        .with_ansi(false)
        .with_writer(|| Masked)
        .log_internal_errors(false);
    let lines = match FORMAT.get_or_init(|| format) {
        Format::Text => lines.event_format(Plain).boxed(),
        Format::Json => lines.json().flatten_event(true).with_target(false).boxed(),
    };
    let ours = Targets::new().with_target("wasmhost", *level.as_ref().unwrap_or(&Level::INFO));
    tracing_subscriber::registry().with(lines).with(ours).init();
    if level.is_err() {
        tracing::warn!("{VARIABLE} must be error, warn, info or debug");
    }
}

/// A name or a value from the input must not reach the terminal as a command.
pub fn printable(text: &str) -> String {
    text.replace(|it: char| it.is_control() && it != '\n', " ")
}

pub fn is_json() -> bool {
    FORMAT.get() == Some(&Format::Json)
}

/// Whether progress may be drawn: a person is reading the log, and has not asked for quiet.
pub fn may_draw() -> bool {
    // Only a terminal has a foreground, and a job in its background would draw over the prompt.
    let foreground = rustix::termios::tcgetpgrp(io::stderr());
    foreground == Ok(rustix::process::getpgrp()) && !is_json() && tracing::enabled!(Level::INFO)
}

/// A spinner with the time so far, until it is dropped. Away from a terminal, or where a spinner
/// would garble a job's output, it is a line in the log.
pub fn announce(work: String) -> Box<dyn Any> {
    if !is_job_thread() || !may_draw() {
        info!("{work}");
        return Box::new(());
    }
    let style = ProgressStyle::with_template("{spinner} {msg} {elapsed}");
    let spinner = ProgressBar::new_spinner()
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
        .with_message(work)
        .with_finish(ProgressFinish::AndClear);
    let spinner = PROGRESS.add(spinner);
    spinner.enable_steady_tick(Duration::from_millis(100));
    Box::new(spinner)
}

/// Standard error, without the logins of URLs, which any message may quote.
struct Masked;

impl Write for Masked {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(line);
        Aside(io::stderr()).write_all(mask_credentials(&text).as_bytes()).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The message alone. Whatever collects a service's log adds the time, and the other fields repeat
/// parts of the message for programs.
struct Plain;

impl<S, N> FormatEvent<S, N> for Plain
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, _: &FmtContext<S, N>, mut line: Writer, event: &Event) -> fmt::Result {
        let level = match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            _ => "",
        };
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            if field.name() == "message" {
                message = format!("{value:?}");
            }
        });
        writeln!(line, "{level}{}", printable(&message))
    }
}
