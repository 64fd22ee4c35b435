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
    /// Forget what the checkpoint holds, and add to the outputs whatever marks they bear.
    pub start_over: bool,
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
