//! Runs the Python process that drives Spark, and passes on what it says.
//!
//! It is given the job as one line on its standard input. A second line asks it to stop. If that
//! pipe closes, we have been killed, and it ends at once.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use serde::Deserialize;
use tracing::{debug, info, warn};
use wasmhost_engine::spark::Spec;
use wasmhost_engine::{Control, Diagnostic, Error, IoContext, Result, Summary};

use crate::report::{self, Exit};

/// How many of Spark's last lines are shown if the driver dies without a word of its own.
const LAST_LINES: usize = 20;
const POLL: Duration = Duration::from_millis(50);

/// What marks a line on its standard error as ours, among all that Spark prints there.
const EVENT: &str = "wasmhost event: ";
/// What marks each piece of a long event but the last.
const PIECE: &str = "wasmhost piece: ";

/// As `wasmhost/job/events.py` writes them.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Event {
    Info(String),
    Warning(String),
    /// The line of a rejected record, of a job without a checkpoint.
    Record(String),
    Unusable {
        message: String,
        help: Option<String>,
    },
    Failed(String),
    Done {
        rejected: u64,
    },
}

pub fn run(python: &Path, spec: &Spec, control: &Control) -> Result<Exit> {
    let mut job = serde_json::to_vec(spec)
        .map_err(|_| Diagnostic::new("with --master, the job's paths must be UTF-8"))?;
    job.push(b'\n');
    let mut driver = Command::new(python)
        .args(["-P", "-m", "wasmhost.job"])
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        // So that Ctrl-C reaches only us, and the batch under way can finish.
        .process_group(0)
        .spawn()
        .doing("start", python)?;
    let (Some(mut input), Some(log)) = (driver.stdin.take(), driver.stderr.take()) else {
        return Err(Error::Internal("a process lacks its pipes".into()));
    };
    let rejected = thread::scope(|scope| {
        let listener = scope.spawn(|| listen(log));
        // If it has gone already, its last words say why.
        _ = input.write_all(&job);
        while !listener.is_finished() && !control.is_stopping() {
            control.pause(POLL);
        }
        _ = input.write_all(b"stop\n");
        listener.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    driver.wait().doing("wait for", python)?;
    let summary = Summary { rejected: rejected?, ..Summary::default() };
    let way = spec.checkpoint.as_deref().map(report::see_rejected);
    Ok(report::losses(&summary, way, control.is_stopping()))
}

/// Gives the number of records that were rejected, once the driver and Spark have ended.
fn listen(log: impl Read) -> Result<u64> {
    let (mut outcome, mut last, mut pieces) = (None, VecDeque::new(), String::new());
    for line in BufReader::new(log).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line);
        if let Some(piece) = line.strip_prefix(PIECE) {
            pieces.push_str(piece);
            continue;
        }
        let json = line.strip_prefix(EVENT).map(|end| std::mem::take(&mut pieces) + end);
        match json.and_then(|json| serde_json::from_str(&json).ok()) {
            Some(Event::Info(message)) => info!("{message}"),
            Some(Event::Warning(message)) => warn!("{message}"),
            Some(Event::Record(json)) => _ = writeln!(std::io::stderr(), "{json}"),
            Some(Event::Unusable { message, help }) => {
                let mut diagnostic = Diagnostic::new(message);
                diagnostic.help = help;
                outcome = Some(Err(diagnostic.into()));
            }
            Some(Event::Failed(cause)) => outcome = Some(Err(Error::Failed(cause))),
            Some(Event::Done { rejected }) => outcome = Some(Ok(rejected)),
            None if line.trim().is_empty() => {}
            None => {
                // These two explain why nothing seems to happen.
                if line.contains("has not accepted any resources")
                    || line.contains(": Lost executor")
                {
                    warn!("Spark: {line}");
                } else {
                    debug!("Spark: {line}");
                }
                last.push_back(line.into_owned());
                last.drain(..last.len().saturating_sub(LAST_LINES));
            }
        }
    }
    outcome.unwrap_or_else(|| {
        Err(Error::Failed(format!("Spark's driver has died:\n{}", Vec::from(last).join("\n"))))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_event_is_whole_though_spark_writes_between_its_pieces() {
        let log = format!("{PIECE}{{\"failed\": \"no \nWARN Spark's own\n{EVENT}room\"}}\n");
        assert!(matches!(listen(log.as_bytes()), Err(Error::Failed(cause)) if cause == "no room"));
    }
}
