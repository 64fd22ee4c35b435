//! When a source next looks at its files, and at how many of them.
//!
//! A *scan* lists them all, and is the truth. A *glance* takes only those that events have named or
//! that had to wait, and so costs the same in a folder of any size.

use std::time::{Duration, Instant};

/// Without events a scan comes this often, or less so if it would take 1/200 of the time.
const SCAN_INTERVAL: Duration = Duration::from_secs(2);
const SCAN_COST_FACTOR: u32 = 200;
/// However many events there are, scans take at most a fifth of the time, and so do glances.
const REST_FACTOR: u32 = 4;
/// Each listing of an object store is paid for. They get rarer as it stays quiet, within these
/// bounds, and come at most a page a second.
const LISTING_INTERVALS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(10)];
const OBJECTS_PER_PAGE: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
pub enum Look {
    Scan,
    Glance,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Watching,
    /// With `--once`, and after so many scans. Those after the first are only for the files that
    /// had to wait.
    Once(u8),
}

pub struct ScanSchedule {
    pub phase: Phase,
    next_scan: Instant,
    next_glance: Option<Instant>,
    /// The earliest that events may bring on a scan, and a glance.
    may_scan: Instant,
    may_glance: Instant,
    /// A scan is owed, as when a glance has met something that only a scan can make sense of.
    pub is_in_doubt: bool,
    pub started: Instant,
    /// When a listing of an object store last showed something new.
    last_news: Instant,
    /// Its scans are such listings.
    is_paid_for: bool,
}

impl ScanSchedule {
    pub fn new(once: bool) -> Self {
        let now = Instant::now();
        Self {
            phase: if once { Phase::Once(0) } else { Phase::Watching },
            next_scan: now,
            next_glance: None,
            may_scan: now,
            may_glance: now,
            is_in_doubt: false,
            started: now,
            last_news: now,
            is_paid_for: false,
        }
    }

    /// The next look, and how long until it is due.
    pub fn next(&self) -> (Look, Duration) {
        let glance = self.next_glance.filter(|due| *due < self.next_scan && !self.is_in_doubt);
        let (look, due) = glance.map_or((Look::Scan, self.next_scan), |due| (Look::Glance, due));
        (look, due.saturating_duration_since(Instant::now()))
    }

    /// Notes a look that is over.
    pub fn looked(&mut self, look: Look, began: Instant) {
        let (now, cost) = (Instant::now(), began.elapsed());
        self.next_glance = None;
        if look == Look::Glance {
            self.may_glance = now + cost * REST_FACTOR;
            return;
        }
        (self.may_scan, self.is_in_doubt) = (now + cost * REST_FACTOR, false);
        (self.phase, self.next_scan) = match self.phase {
            Phase::Watching => (Phase::Watching, now + SCAN_INTERVAL.max(cost * SCAN_COST_FACTOR)),
            Phase::Once(scans) => (Phase::Once(scans + 1), now),
        };
    }

    /// Puts off the next scan, after one that has found so many `objects` in an object store.
    pub fn listed(&mut self, objects: usize, has_news: bool) {
        let (now, [shortest, longest]) = (Instant::now(), LISTING_INTERVALS);
        self.is_paid_for = true;
        if has_news {
            self.last_news = now;
        }
        if self.phase == Phase::Watching {
            let pages = Duration::from_secs((objects / OBJECTS_PER_PAGE) as u64);
            self.may_scan = now + pages.max(shortest);
            self.next_scan = self.may_scan.max(now + longest.min((now - self.last_news) / 4));
        }
    }

    /// Has a file looked at again after `wait`. With `--once` a scan waits for all such files,
    /// where a watching source comes for each.
    pub fn come_back_in(&mut self, wait: Duration) {
        let due = Instant::now() + wait;
        if self.phase == Phase::Watching {
            let due = due.max(self.may_glance);
            self.next_glance = Some(self.next_glance.map_or(due, |other| other.min(due)));
        } else {
            self.next_scan = self.next_scan.max(due);
        }
    }

    /// Whether the last scan is long enough ago for another.
    pub fn has_rested(&self) -> bool {
        self.may_scan <= Instant::now()
    }

    /// Makes the next look a scan, and due at once.
    pub fn insist(&mut self) {
        (self.is_in_doubt, self.next_scan) = (true, Instant::now());
    }

    /// The same for a watching source, unless that would be one listing too many.
    pub fn catch_up(&mut self) {
        if self.phase == Phase::Watching && (!self.is_paid_for || self.has_rested()) {
            self.insist();
        }
    }

    /// Makes the next look a scan, and soon.
    pub fn doubt(&mut self) {
        (self.is_in_doubt, self.next_scan) = (true, self.next_scan.min(self.may_scan));
    }
}
