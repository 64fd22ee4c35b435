//! The log: one line an event on standard error, since standard output is for results.

use std::fmt;

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

/// Holds `error`, `warn`, `info` or `debug`.
const VARIABLE: &str = "WASMHOST_LOG";

pub fn start() {
    let level =
        std::env::var(VARIABLE).ok().and_then(|level| level.parse().ok()).unwrap_or(Level::INFO);
    let lines =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
    let ours = Targets::new().with_target("wasmhost", level);
    tracing_subscriber::registry().with(lines.event_format(Plain)).with(ours).init();
}

/// No time and no module: whatever collects a service's log adds the one, and users need neither.
struct Plain;

impl<S, N> FormatEvent<S, N> for Plain
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<S, N>,
        mut line: Writer,
        event: &Event,
    ) -> fmt::Result {
        match *event.metadata().level() {
            Level::ERROR => line.write_str("error: ")?,
            Level::WARN => line.write_str("warning: ")?,
            _ => {}
        }
        context.format_fields(line.by_ref(), event)?;
        writeln!(line)
    }
}
