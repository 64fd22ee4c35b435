//! How connectors wait for a service that is down.

use std::time::{Duration, Instant};

use tracing::{info, warn};

use crate::connector::Watch;
use crate::{Error, Result};

/// A shorter outage is no news, and is waited for even by a job that is stopping.
pub const BRIEF: Duration = Duration::from_secs(2);

/// How long `--once` waits, and so does a command or a job that has not started yet.
pub const BOUNDED_WAIT: Duration = Duration::from_secs(20);

/// The back-off before the next try, in an outage that has `lasted` so long.
pub fn pause(lasted: Duration) -> Duration {
    (lasted / 4).clamp(Duration::from_millis(10), Duration::from_secs(5))
}

/// Repeats `attempt` for as long as its error [is transient](Error::is_transient). Without a `watch`, no job
/// is running yet.
pub fn wait_out<T>(
    service: &str,
    watch: Option<&Watch>,
    mut attempt: impl FnMut() -> Result<T>,
) -> Result<T> {
    let (mut began, mut is_reported) = (None, false);
    let note =
        |is_down| watch.iter().for_each(|it| it.control.monitor().note_outage(service, is_down));
    let outcome = loop {
        let error = match attempt() {
            Err(error) if error.is_transient() => error,
            outcome => break outcome,
        };
        let lasted = began.get_or_insert_with(Instant::now).elapsed();
        if lasted >= BRIEF && watch.is_some_and(|watch| watch.control.is_stopping()) {
            break Err(Error::Stopped);
        } else if lasted >= BOUNDED_WAIT && watch.is_none_or(|watch| watch.once) {
            break Err(error.within(format_args!("gave up after {BOUNDED_WAIT:?}")));
        } else if lasted >= BRIEF && !std::mem::replace(&mut is_reported, true) {
            warn!("waiting for {error}");
            note(true);
        }
        std::thread::sleep(pause(lasted).min(BRIEF));
    };
    if is_reported {
        note(false);
        outcome.iter().for_each(|_| info!("{service} is back"));
    }
    outcome
}

/// What is said by the error underneath all others, which is the one that names the trouble.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
