//! Keeps the partitions of a backlog in step by event time.
//!
//! A consumer fetches as many bytes of one partition as of another, so a sparse one runs ahead. The
//! watermark goes by the slowest, and until that has caught up a query must store all that was read
//! ahead. So a partition that is far ahead is paused.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use wasmhost_core::connector::Split;

use super::positions::Partition;

/// A pause discards what has been prefetched. So this is several fetches, and partitions that merely
/// take turns are left alone.
const MAX_LEAD_BYTES: u64 = 8 << 20;

/// No partition waits for one with less than a fetch to go, which is not a backlog.
const MIN_BACKLOG_BYTES: u64 = 1 << 20;

/// Nor for one that gives nothing for this long, as behind an open transaction.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Pacing {
    paces: HashMap<Split, PartitionProgress>,
    has_times: bool,
}

/// Some input.
#[derive(Default, Clone, Copy)]
pub struct Amount {
    pub records: u64,
    pub bytes: u64,
}

/// What the consumer must be told.
#[derive(Debug, Default, PartialEq)]
pub struct Turns {
    pub pause: Vec<Partition>,
    pub resume: Vec<Partition>,
}

/// How far one partition has got.
#[derive(Default)]
struct PartitionProgress {
    given: Amount,
    newest: Option<i64>,
    /// The times that it has reached and the slowest has not, each with the bytes given by then.
    lead: VecDeque<(i64, u64)>,
    /// The bytes that it had given when it was level with the slowest.
    level_bytes: u64,
    /// Its partition, while that is paused.
    paused: Option<Partition>,
    /// When the consumer first had nothing of it, since it last gave anything.
    silent_since: Option<Instant>,
    /// It has been waited for in vain, and has given nothing since.
    is_stalled: bool,
}

impl Pacing {
    /// Whether any query goes by event time.
    pub fn is_needed(&self) -> bool {
        self.has_times
    }

    pub fn note_given(&mut self, partition: &Partition, more: Amount) {
        let pace = self.paces.entry(Split::of(partition)).or_default();
        pace.given.records += more.records;
        pace.given.bytes += more.bytes;
        pace.is_stalled = false;
        pace.silent_since = None;
    }

    pub fn note_time(&mut self, split: Split, micros: i64) {
        let Some(pace) = self.paces.get_mut(&split) else { return };
        let newest = pace.newest.map_or(micros, |newest| newest.max(micros));
        pace.newest = Some(newest);
        pace.lead.push_back((newest, pace.given.bytes));
        self.has_times = true;
    }

    /// Decides which partitions wait. Those that are `unread` come with the offsets that are left.
    /// `emptied` is the present instant, if the consumer has just had nothing more to give.
    pub fn review(
        &mut self,
        unread: &[(Partition, Option<u64>)],
        emptied: Option<Instant>,
    ) -> Turns {
        let mut slowest = i64::MAX;
        for (partition, left) in unread {
            let pace = self.paces.entry(Split::of(partition)).or_default();
            if let Some(now) = emptied
                && pace.paused.is_none()
            {
                pace.is_stalled = now - *pace.silent_since.get_or_insert(now) >= PATIENCE;
            }
            if pace.is_worth_waiting_for(*left) {
                slowest = slowest.min(pace.newest.unwrap_or(i64::MIN));
            }
        }
        let mut turns = Turns::default();
        for (partition, _) in unread {
            let Some(pace) = self.paces.get_mut(&Split::of(partition)) else { continue };
            pace.level_with(slowest);
            if pace.lead.is_empty() {
                turns.resume.extend(pace.paused.take());
            } else if pace.paused.is_none() && pace.lead_bytes() > MAX_LEAD_BYTES {
                pace.paused = Some(partition.clone());
                pace.silent_since = None;
                turns.pause.push(partition.clone());
            }
        }
        turns
    }

    /// The partitions that are paused.
    pub fn into_paused(self) -> Vec<Partition> {
        self.paces.into_values().filter_map(|pace| pace.paused).collect()
    }
}

impl PartitionProgress {
    fn is_worth_waiting_for(&self, offsets_left: Option<u64>) -> bool {
        let record_bytes = self.given.bytes.checked_div(self.given.records);
        let has_backlog = match (offsets_left, record_bytes) {
            (Some(left), Some(each)) => left.saturating_mul(each) >= MIN_BACKLOG_BYTES,
            (left, _) => left != Some(0),
        };
        // A filter ahead of the watermark may drop all its records.
        let is_timeless = self.newest.is_none() && self.given.bytes > MAX_LEAD_BYTES;
        has_backlog && !is_timeless && !self.is_stalled
    }

    fn level_with(&mut self, slowest: i64) {
        while let Some((_, bytes)) = self.lead.pop_front_if(|(time, _)| *time <= slowest) {
            self.level_bytes = bytes;
        }
    }

    fn lead_bytes(&self) -> u64 {
        self.lead.back().map_or(0, |(_, bytes)| bytes - self.level_bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn partition(number: i32) -> Partition {
        Partition { topic: "t".into(), number }
    }

    /// Has a partition give so many records of 1 MiB, up to this time.
    fn give(pacing: &mut Pacing, number: i32, records: u64, time: i64) {
        pacing.note_given(&partition(number), Amount { records, bytes: records << 20 });
        pacing.note_time(Split::of(partition(number)), time);
    }

    /// Partition 1 is 9 MiB ahead of partition 0, which has so many offsets left.
    fn skewed(left: u64) -> (Pacing, [(Partition, Option<u64>); 2]) {
        let mut pacing = Pacing::default();
        give(&mut pacing, 0, 1, 10);
        give(&mut pacing, 1, 9, 90);
        (pacing, [(partition(0), Some(left)), (partition(1), Some(99))])
    }

    #[test]
    fn a_partition_that_is_far_ahead_waits_until_the_slowest_is_level() {
        let (mut pacing, unread) = skewed(99);
        assert_eq!(pacing.review(&unread, None).pause, [partition(1)]);
        give(&mut pacing, 0, 30, 89);
        assert_eq!(pacing.review(&unread, None), Turns::default());
        give(&mut pacing, 0, 1, 90);
        assert_eq!(pacing.review(&unread, None).resume, [partition(1)]);
    }

    #[test]
    fn none_waits_for_a_partition_that_is_read_to_its_end() {
        let (mut pacing, unread) = skewed(0);
        assert_eq!(pacing.review(&unread, None), Turns::default());
    }

    #[test]
    fn none_waits_long_for_a_partition_that_gives_nothing() {
        let ((mut pacing, unread), now) = (skewed(99), Instant::now());
        assert_eq!(pacing.review(&unread, Some(now)).pause, [partition(1)]);
        assert_eq!(pacing.review(&unread, Some(now + PATIENCE)).resume, [partition(1)]);
        give(&mut pacing, 1, 9, 180);
        assert_eq!(pacing.review(&unread, Some(now + PATIENCE)), Turns::default());
    }
}
