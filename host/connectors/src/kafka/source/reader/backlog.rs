//! How far the reader is behind.

use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use wasmhost_core::Result;

use super::Reader;
use crate::kafka::native;
use crate::kafka::source::positions::Partition;
use crate::kafka::source::splits::Assigned;
use crate::kafka::source::survey;

/// How often to ask where the partitions end, while the job waits for its trigger.
const LAG_INTERVAL: Duration = Duration::from_secs(1);

impl Reader {
    /// The partitions that this run may read on in, each with the offset to read next.
    pub fn unfinished(&self) -> impl Iterator<Item = (&Partition, i64)> + Clone {
        self.splits.all.iter().filter_map(|split| Some((&split.partition, self.next_in(split)?)))
    }

    /// The partitions that have more to read, or may have: the consumer has not heard from them yet,
    /// or cannot now.
    pub fn behind(&self) -> impl Iterator<Item = &Partition> {
        let is_cut_off = self.is_lost || self.cluster.has_outage();
        self.unread().filter(move |(_, left)| is_cut_off || *left != Some(0)).map(|(of, _)| of)
    }

    /// The partitions that may give more after their present end. With `--once` none does.
    pub fn growing(&self) -> impl Iterator<Item = &Partition> {
        self.splits.all.iter().filter(|split| split.end == i64::MAX).map(|split| &split.partition)
    }

    /// The partitions that this run may read on in, each with the offsets that are left if known.
    pub(super) fn unread(&self) -> impl Iterator<Item = (&Partition, Option<u64>)> {
        self.splits.all.iter().filter_map(|split| {
            let next = self.next_in(split)?;
            let left = self.end_of(split).map(|end| u64::try_from(end - next).unwrap_or(0));
            Some((&split.partition, left))
        })
    }

    /// How many offsets are still to be read, in all partitions.
    pub fn lag(&self) -> u64 {
        let lag = |split: &Assigned| {
            let asked = self.latest_ends.get(&split.partition).map(|it| it.up_to(split.end).offset);
            let end = self.end_of(split).max(asked);
            u64::try_from(end? - self.next_in(split)?).ok()
        };
        self.splits.all.iter().filter_map(lag).sum()
    }

    /// Where this run stops in it, or else where it ended at the last fetch.
    fn end_of(&self, Assigned { partition, end, .. }: &Assigned) -> Option<i64> {
        let client = self.consumer.client();
        let known = || native::last_known_end(client, &partition.topic, partition.number);
        if *end < i64::MAX { Some(*end) } else { known() }
    }

    pub fn await_trigger(&mut self) -> Result<Duration> {
        let pause = self.attend()?;
        if self.ends_asked.elapsed() >= LAG_INTERVAL && !self.cluster.has_outage() {
            self.ends_asked = Instant::now();
            // If this fails, the survey will tell why.
            let ends = survey::ends(&self.cluster, self.splits.partitions());
            self.latest_ends.extend(ends.unwrap_or_default());
        }
        self.due.clone_from(&self.latest_ends);
        Ok(pause.min(LAG_INTERVAL))
    }

    /// A batch ends when it has emptied the consumer's queue, which may be long before a backlog
    /// does. `maxOffsetsPerTrigger` is meant to leave some.
    pub fn is_catching_up(&self) -> bool {
        let is_short = |(of, next)| self.due.get(of).is_some_and(|due| next < due.offset);
        self.settings.max_messages == usize::MAX
            && !self.cluster.has_outage()
            && self.unfinished().any(is_short)
    }
}
