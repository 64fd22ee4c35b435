//! On a terminal, one line that shows a running job: a bar for a backlog, and otherwise its counts.

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rustix::fs::{FileType, fstat};
use wasmhost_engine::monitor::Readings;
use wasmhost_engine::{Control, Prepared};

use crate::figures::{self, Lag};
use crate::log;
use crate::terminal::PROGRESS;

const INTERVAL: Duration = Duration::from_millis(200);

/// The rate is taken over this many intervals, since a batch counts only when it commits.
const RATE_INTERVALS: usize = 30;

/// Input that has been waiting for this many intervals is a backlog.
const BACKLOG_INTERVALS: usize = 2;

const LINE: &str = "{spinner} {wide_msg}";
const BAR: &str = "{bar:20} {percent:>3}% {wide_msg}";

/// The line is taken away when this is dropped.
pub struct LiveLine(Option<(Sender<()>, JoinHandle<()>)>);

#[derive(Default)]
struct Painter {
    bar: Option<ProgressBar>,
    /// The records so far at each of the last intervals, the latest first.
    counts: VecDeque<(Instant, u64)>,
    /// What is left of the backlog, all that it has come to, and how many intervals it has lasted.
    left: u64,
    whole: u64,
    lasted: usize,
}

impl LiveLine {
    pub fn start(job: &Prepared, control: &Control) -> Self {
        // It would run into what the user types, or what another program prints of our rows.
        let is_piped =
            fstat(io::stdout()).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_fifo());
        if !io::stderr().is_terminal()
            || job.reads_stdin() && io::stdin().is_terminal()
            || job.prints() && is_piped
        {
            return Self(None);
        }
        let ((alive, ended), control) = (mpsc::channel(), control.clone());
        let paint = move || {
            let mut painter = Painter::default();
            while ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                painter.paint(&control.monitor().read());
            }
        };
        Self(
            thread::Builder::new().name("live line".into()).spawn(paint).ok().map(|it| (alive, it)),
        )
    }
}

impl Drop for LiveLine {
    fn drop(&mut self) {
        if let Some((alive, painter)) = self.0.take() {
            drop(alive);
            _ = painter.join();
        }
    }
}

impl Painter {
    fn paint(&mut self, readings: &Readings) {
        let lag = Lag::of(readings);
        self.follow(lag.bytes.unwrap_or(0) + lag.records.unwrap_or(0));
        let mut parts = self.counts(readings);
        let backlog = lag.text().filter(|_| self.lasted >= BACKLOG_INTERVALS);
        parts.splice(..0, backlog.iter().map(|left| format!("{left} left")));
        parts.splice(..0, readings.trouble());
        if !log::may_draw() {
            self.bar = None;
            return;
        }
        let new = || PROGRESS.add(ProgressBar::no_length().with_finish(ProgressFinish::AndClear));
        let bar = self.bar.get_or_insert_with(new);
        if let Ok(style) = ProgressStyle::with_template(if backlog.is_some() { BAR } else { LINE })
        {
            bar.set_style(style);
        }
        bar.set_message(parts.join(" · "));
        bar.update(|state| {
            state.set_len(self.whole);
            state.set_pos(self.whole - self.left);
        });
    }

    /// Input that arrives meanwhile adds to the whole, so the bar ends when the job has caught up.
    fn follow(&mut self, left: u64) {
        (self.whole, self.lasted) = match left {
            0 => (0, 0),
            _ => (self.whole + left.saturating_sub(self.left), self.lasted + 1),
        };
        self.left = left;
    }

    fn counts(&mut self, readings: &Readings) -> Vec<String> {
        let (now, records) = (Instant::now(), readings.records());
        let (then, earlier) = self.counts.back().copied().unwrap_or((now - INTERVAL, 0));
        self.counts.push_front((now, records));
        self.counts.truncate(RATE_INTERVALS);
        let rate = ((records - earlier) as f64 / (now - then).as_secs_f64()).round() as u64;
        let counts = [(rate, "a second"), (readings.rejected(), "rejected")];
        let counts = counts.into_iter().filter(|(count, _)| *count > 0);
        [(records, "in"), (readings.rows(), "out")]
            .into_iter()
            .chain(counts)
            .map(|(count, of)| format!("{} {of}", figures::count(count)))
            .collect()
    }
}
