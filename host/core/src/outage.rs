//! How connectors wait for a service that is down.

use std::time::Duration;

/// How long `--once` waits, and so does a command or a job that has not started yet.
pub const BOUNDED_WAIT: Duration = Duration::from_secs(20);

/// The back-off before the next try, in an outage that has `lasted` so long.
pub fn pause(lasted: Duration) -> Duration {
    (lasted / 4).clamp(Duration::from_millis(10), Duration::from_secs(5))
}
