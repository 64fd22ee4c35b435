//! Tells when a source with an `idleTimeout` is idle, and for how long it has been quiet.

use std::time::{Duration, Instant};

/// Each move of a watermark is a commit, so that of an idle source moves in steps this long.
const STEP: Duration = Duration::from_secs(1);

pub struct Idleness {
    timeout: Duration,
    /// When the source last had input.
    active: Instant,
    /// When it was last asked for some. What has come since then is not known.
    polled: Instant,
}

impl Idleness {
    pub fn new(timeout: Duration) -> Self {
        let now = Instant::now();
        Self { timeout, active: now, polled: now }
    }

    pub fn note_poll(&mut self) {
        self.polled = Instant::now();
    }

    /// Notes that the source has given records, or is behind.
    pub fn note_input(&mut self) {
        self.active = Instant::now();
    }

    /// How long it has been quiet, if that is the timeout or more.
    pub fn idle_for(&self) -> Option<Duration> {
        let beyond =
            self.polled.saturating_duration_since(self.active).checked_sub(self.timeout)?;
        Some(self.timeout + STEP * beyond.div_duration_f64(STEP) as u32)
    }

    /// How long until a poll would change that.
    pub fn until_next_step(&self) -> Duration {
        let next = self.idle_for().map_or(self.timeout, |idle| idle + STEP);
        next.saturating_sub(self.active.elapsed())
    }
}
