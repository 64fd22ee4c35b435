//! Tells a service that is down from a request that it cannot serve.
//!
//! Both look alike to the request that fails. So that is blamed only while something else shows that
//! the service works, and only so many requests in a row are, in case that evidence misleads.

use std::time::{Duration, Instant};

/// A request is blamed once it has failed this often, and for this long, at a service that works.
const TRIES: u32 = 3;
const PATIENCE: Duration = Duration::from_secs(5);
/// More in a row look like an outage of a part of the service, and make the evidence doubtful.
const MAX_BLAMED: u32 = 256;
/// On doubtful evidence, one request is blamed this often.
const DOUBTFUL_INTERVAL: Duration = Duration::from_secs(30);
/// A bounded job gives up on a service that is down for this long, as it does on Kafka, or once so
/// many requests in a row are blamed on doubtful evidence.
const BOUNDED_WAIT: Duration = Duration::from_secs(20);
const BOUNDED_DOUBTS: u32 = 10;

/// What is known of a service, just after a request to it has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Evidence {
    /// It cannot be reached, or fails another request too.
    Down,
    /// Its root answers, as a gateway's does even if all behind it is down.
    Doubtful,
    /// It answers another of the plugin's requests.
    Working,
}

/// What has happened to a service since it last answered a guest.
#[derive(Default)]
pub(super) struct Health {
    down_since: Option<Instant>,
    blamed: u32,
    doubts: u32,
    last_doubt: Option<Instant>,
}

/// One request's failures, since its service was last seen to be down.
#[derive(Default)]
pub(super) struct Suspicion {
    since: Option<Instant>,
    tries: u32,
}

impl Health {
    /// Notes a failure, and says whether the request is to blame for it.
    pub(super) fn blames(
        &mut self,
        request: &mut Suspicion,
        evidence: Evidence,
        now: Instant,
    ) -> bool {
        if evidence == Evidence::Down {
            self.down_since.get_or_insert(now);
            *request = Suspicion::default();
            return false;
        }
        self.down_since = None;
        let since = *request.since.get_or_insert(now);
        request.tries += 1;
        if request.tries < TRIES || now - since < PATIENCE {
            return false;
        }
        if evidence == Evidence::Working && self.blamed < MAX_BLAMED {
            self.blamed += 1;
            return true;
        }
        let is_due = now - since.max(self.last_doubt.unwrap_or(since)) >= DOUBTFUL_INTERVAL;
        if is_due {
            self.doubts += 1;
            self.last_doubt = Some(now);
        }
        is_due
    }

    /// Whether a bounded job has waited long enough.
    pub(super) fn is_hopeless(&self, now: Instant) -> bool {
        self.doubts >= BOUNDED_DOUBTS || self.down_since.is_some_and(|it| now - it >= BOUNDED_WAIT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Has `requests` fail once a second. Gives the second at which each one is blamed, if it is.
    fn blamed(requests: usize, seconds: u64, evidence: impl Fn(u64) -> Evidence) -> Vec<u64> {
        let (mut health, start, mut blamed) = (Health::default(), Instant::now(), Vec::new());
        let mut waiting = Vec::from_iter((0..requests).map(|_| Suspicion::default()));
        for second in 0..seconds {
            let now = start + Duration::from_secs(second);
            let done = waiting.extract_if(.., |it| health.blames(it, evidence(second), now));
            blamed.extend(done.map(|_| second));
        }
        blamed
    }

    #[test]
    fn no_request_is_blamed_while_its_service_is_down_or_comes_and_goes() {
        let flapping =
            |second| if second / 4 % 2 == 0 { Evidence::Down } else { Evidence::Working };
        assert!(blamed(8, 1000, |_| Evidence::Down).is_empty());
        assert!(blamed(8, 1000, flapping).is_empty());
    }

    #[test]
    fn requests_that_a_working_service_fails_are_blamed_together() {
        assert_eq!(blamed(3, 100, |_| Evidence::Working), [5, 5, 5]);
    }

    #[test]
    fn misleading_evidence_cannot_reject_a_backlog() {
        assert_eq!(blamed(1000, 100, |_| Evidence::Doubtful), [30, 60, 90]);
        assert_eq!(blamed(1000, 100, |_| Evidence::Working).len(), MAX_BLAMED as usize + 3);
    }

    #[test]
    fn a_bounded_job_gives_up_on_a_service_that_stays_down() {
        let (mut health, start) = (Health::default(), Instant::now());
        health.blames(&mut Suspicion::default(), Evidence::Down, start);
        assert!(!health.is_hopeless(start + BOUNDED_WAIT / 2));
        assert!(health.is_hopeless(start + BOUNDED_WAIT));
    }
}
