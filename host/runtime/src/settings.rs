//! How to run a job.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use crate::plugins::Swap;

/// How to run a job.
#[derive(Debug, Clone)]
pub struct Settings {
    /// The folder of its checkpoint. Without one it remembers nothing.
    pub checkpoint: Option<PathBuf>,
    /// What it makes of what the checkpoint holds.
    pub start: Start,
    /// Tells the job's text and parameters from any others.
    pub fingerprint: String,
    /// Process what is there now, then end.
    pub once: bool,
    /// When the input ends, close every window and release every held row. A job without a
    /// checkpoint does so in any case.
    pub drain: bool,
    /// The time from the start of one batch to that of the next, unless there is a backlog.
    pub trigger: Option<Duration>,
    /// The share of recent records, from 0 to 1, that may be rejected.
    pub max_rejected: Option<f64>,
    /// What becomes of a new version of a plugin.
    pub swap: Swap,
    /// The memory for state. Live tables get half of it for their indexes, and a batch ends before it
    /// needs more than the rest. All else is on disk.
    pub max_state_bytes: usize,
    /// The number of workers.
    pub threads: NonZeroUsize,
}

/// How a run takes up its checkpoint.
#[derive(Debug, Clone)]
pub enum Start {
    /// It goes on from there.
    Resume,
    /// It forgets all, whatever marks the outputs bear.
    Over(OldRows),
    /// It is about to compute all state of these sinks again, and if `replaces`, all their rows.
    Rebuild {
        /// Their names.
        sinks: Vec<String>,
        /// Whether their rows are replaced.
        replaces: bool,
    },
}

/// What becomes of the rows that the outputs have when a job starts over.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum OldRows {
    /// If there are any, the start is refused.
    #[default]
    Refuse,
    /// They are deleted.
    Replace,
    /// They stay, and the new ones are added.
    Append,
}

impl Start {
    /// The sinks whose states are of no concern, since they are about to be computed again.
    pub fn rebuilt(&self) -> &[String] {
        if let Self::Rebuild { sinks, .. } = self { sinks } else { &[] }
    }

    /// Whether all rows of the sink that has this name are about to be replaced.
    pub fn replaces(&self, sink: &str) -> bool {
        match self {
            Self::Rebuild { sinks, replaces } => *replaces && sinks.iter().any(|it| it == sink),
            other => matches!(other, Self::Over(OldRows::Replace)),
        }
    }
}
