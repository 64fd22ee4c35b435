//! New files tend to come several at a time, as when a folder is copied in. The first must not move
//! a watermark past the records of the next, so it stands still until they have stopped coming.

use std::time::{Duration, Instant};

const QUIET: Duration = Duration::from_millis(500);
/// Files that never stop coming still let a watermark move this often.
const MAX_DURATION: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Burst {
    /// When its first file was found, and its latest.
    found: Option<(Instant, Instant)>,
}

impl Burst {
    pub fn note_file(&mut self) {
        let now = Instant::now();
        self.found = Some((self.found.map_or(now, |(first, _)| first), now));
    }

    /// Ends it if that is due. Otherwise gives how long it may still last.
    pub fn check(&mut self) -> Option<Duration> {
        let left = self.found.and_then(|(first, latest)| {
            (first + MAX_DURATION).min(latest + QUIET).checked_duration_since(Instant::now())
        });
        self.found = self.found.filter(|_| left.is_some());
        left
    }

    pub fn is_on(&self) -> bool {
        self.found.is_some()
    }
}
