//! The log: one line an event on standard error, since standard output is for results.

use std::fmt;
use std::io::{self, Write};
use std::sync::OnceLock;

use clap::ValueEnum;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;
use wasmhost_core::declaration::secrets::mask_credentials;
use wasmhost_core::terminal;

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
    let lines = tracing_subscriber::fmt::layer().with_writer(|| Aside).log_internal_errors(false);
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

/// Standard error, with the lines of progress out of the way. Any message may quote a URL.
struct Aside;

impl Write for Aside {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(line);
        terminal::aside(|| io::stderr().write_all(mask_credentials(&text).as_bytes()))
            .map(|()| line.len())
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
