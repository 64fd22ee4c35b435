//! How far one source has got in event time, as one `WATERMARK` sees it.
//!
//! The watermark is the newest time seen, less its delay. But while a split has input that is not read
//! yet, only what that split has shown counts: being behind makes nothing late. The same goes for a
//! partition that has shown a time lately. Any other split holds nothing back.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use wasmhost_core::connector::Split;

use super::feed::Outlook;
use crate::dataflow::watermark::NO_WATERMARK;

/// A partition that is read to its end holds the watermark back for this long after its last record.
/// Its producer may merely be slower than those of the others.
const LINGER: Duration = Duration::from_secs(30);

/// With more splits than this that hold nothing back, those are forgotten.
const MAX_SPLITS: usize = 10_000;

pub struct SourceTime {
    pub newest: i64,
    pub watermark: i64,
    delay: i64,
    /// It is not stored, so after a restart a split must show its time again.
    splits: HashMap<Split, Shown>,
    /// When this run began, if a split was holding the last one back. Any partition may be that one.
    resumed: Option<Instant>,
    /// While the source is idle, the event time at which it fell quiet.
    idle_from: Option<i64>,
}

/// The newest time in a split, and when it last showed any.
#[derive(Clone, Copy)]
struct Shown {
    newest: i64,
    when: Instant,
}

impl SourceTime {
    /// `stored` is the newest time and the watermark of the last run.
    pub fn new(delay: i64, stored: Option<(i64, i64)>, now: Instant) -> Self {
        let (newest, watermark) = stored.unwrap_or((NO_WATERMARK, NO_WATERMARK));
        let resumed = (watermark < newest.saturating_sub(delay)).then_some(now);
        Self { newest, watermark, delay, splits: HashMap::new(), resumed, idle_from: None }
    }

    pub fn knows(&self, split: Split) -> bool {
        self.splits.contains_key(&split)
    }

    /// Notes that no record of `split` that is still to come is before `time`, give or take the delay.
    pub fn note_split(&mut self, split: Split, time: i64, now: Instant) {
        let known = self.splits.get(&split).map_or(time, |shown| shown.newest);
        self.splits.insert(split, Shown { newest: known.max(time), when: now });
    }

    /// Notes a record's time.
    pub fn note_record(&mut self, split: Split, time: i64, now: Instant) {
        self.newest = self.newest.max(time);
        self.note_split(split, time, now);
    }

    /// The event time that the watermark stands for.
    pub fn reached(&self) -> Option<i64> {
        (self.watermark != NO_WATERMARK).then(|| self.watermark.saturating_add(self.delay))
    }

    /// Moves the watermark as for a record of this time, unless it is further already.
    pub fn reach(&mut self, time: i64) {
        self.watermark = self.watermark.max(time.saturating_sub(self.delay));
    }

    /// Moves the watermark as far as `outlook` allows. `clock` is `now` in microseconds since 1970.
    pub fn advance(&mut self, outlook: &Outlook, now: Instant, clock: i64) {
        if let Some(quiet) = outlook.idle_for {
            return self.run_on(quiet, clock);
        }
        self.idle_from = None;
        let is_recent = |split: &&Split| {
            let last = self.splits.get(split).map(|shown| shown.when).or(self.resumed);
            last.is_some_and(|last| now - last < LINGER)
        };
        let holding = outlook.behind.iter().chain(outlook.partitions.iter().filter(is_recent));
        let holding = HashSet::<Split>::from_iter(holding.copied());
        let shown = |split| self.splits.get(split).map_or(NO_WATERMARK, |shown| shown.newest);
        self.reach(holding.iter().map(shown).fold(self.newest, i64::min));
        if self.splits.len() > MAX_SPLITS + holding.len() {
            self.splits.retain(|split, _| holding.contains(split));
        }
    }

    /// Event time goes on from where it was, and does not jump to the clock. So the pause of a feed
    /// that is hours behind the clock does not make all that follows late.
    fn run_on(&mut self, quiet: Duration, clock: i64) {
        let last = self.reached().map_or(self.newest, |reached| reached.max(self.newest));
        let from = *self.idle_from.get_or_insert(last);
        if from != NO_WATERMARK {
            let quiet = i64::try_from(quiet.as_micros()).unwrap_or(i64::MAX);
            self.reach(from.saturating_add(quiet).min(clock));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: i64 = 1_000_000;
    const CLOCK: i64 = 1000 * SECOND;

    fn caught_up(idle_seconds: Option<u64>) -> Outlook {
        let partitions = [0, 1, 2].map(Split::of).into();
        Outlook { behind: Vec::new(), partitions, idle_for: idle_seconds.map(Duration::from_secs) }
    }

    /// The watermark in seconds, after a batch that ends `now`.
    fn advanced(time: &mut SourceTime, outlook: &Outlook, now: Instant) -> i64 {
        time.advance(outlook, now, CLOCK);
        time.watermark / SECOND
    }

    #[test]
    fn a_partition_holds_the_watermark_for_thirty_seconds_after_its_last_record() {
        let start = Instant::now();
        let mut time = SourceTime::new(5 * SECOND, None, start);
        time.note_record(Split::of(0), 100 * SECOND, start);
        time.note_record(Split::of(1), 200 * SECOND, start + LINGER / 2);
        assert_eq!(advanced(&mut time, &caught_up(None), start + LINGER / 2), 95);
        assert_eq!(advanced(&mut time, &caught_up(None), start + LINGER), 195);
    }

    #[test]
    fn a_restart_does_not_let_go_of_a_watermark_that_was_held() {
        let start = Instant::now();
        let mut time = SourceTime::new(5 * SECOND, Some((200 * SECOND, 95 * SECOND)), start);
        assert_eq!(advanced(&mut time, &caught_up(None), start), 95);
        assert_eq!(advanced(&mut time, &caught_up(None), start + LINGER), 195);
    }

    #[test]
    fn an_idle_watermark_runs_on_from_the_newest_time_and_stops_at_the_clock() {
        let now = Instant::now();
        let mut time = SourceTime::new(5 * SECOND, None, now);
        time.advance(&caught_up(Some(9)), now, CLOCK);
        assert_eq!(time.watermark, NO_WATERMARK);
        time.note_record(Split::of(0), 100 * SECOND, now);
        for (idle, watermark) in [(None, 95), (Some(3), 98), (Some(4), 99), (Some(5000), 995)] {
            assert_eq!(advanced(&mut time, &caught_up(idle), now), watermark);
        }
    }
}
