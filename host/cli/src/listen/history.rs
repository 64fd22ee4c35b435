//! The last hour of a job's readings, for the page's charts.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use wasmhost_engine::monitor::Readings;

use crate::figures::Lag;

pub const INTERVAL: Duration = Duration::from_secs(1);
const KEPT: usize = 3600;

/// A chart has at most this many points, each for a run of samples.
const MAX_POINTS: usize = 120;

/// A batch counts only when it commits, which may take this many samples.
const RATE_SAMPLES: usize = 5;

pub struct History {
    pub began: Instant,
    /// The latest first.
    samples: VecDeque<Sample>,
}

struct Sample {
    time: Instant,
    records: u64,
    lag: Lag,
}

/// Values, each with how long ago it was, the latest first.
pub type Series = Vec<(Duration, f64)>;

impl History {
    pub fn new() -> Self {
        Self { began: Instant::now(), samples: VecDeque::new() }
    }

    pub fn add(&mut self, readings: &Readings) {
        let (records, lag) = (readings.records(), Lag::of(readings));
        self.samples.push_front(Sample { time: Instant::now(), records, lag });
        self.samples.truncate(KEPT);
    }

    /// Records a second.
    pub fn throughput(&self) -> Series {
        self.series(|at, run| {
            let newer = &self.samples[at];
            let older = &self.samples[(at + run.max(RATE_SAMPLES)).min(self.samples.len() - 1)];
            let seconds = (newer.time - older.time).max(INTERVAL).as_secs_f64();
            (newer.records - older.records) as f64 / seconds
        })
    }

    /// The highest of each run, so that a short backlog still shows.
    pub fn lag(&self, unit: fn(&Lag) -> Option<u64>) -> Series {
        self.series(|at, run| {
            let lags = self.samples.iter().skip(at).take(run).filter_map(|it| unit(&it.lag));
            lags.max().unwrap_or(0) as f64
        })
    }

    fn series(&self, value: impl Fn(usize, usize) -> f64) -> Series {
        let run = self.samples.len().div_ceil(MAX_POINTS).max(1);
        let point = |at: usize| (self.samples[0].time - self.samples[at].time, value(at, run));
        (0..self.samples.len()).step_by(run).map(point).collect()
    }
}
