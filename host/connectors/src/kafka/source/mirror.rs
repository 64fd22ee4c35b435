//! Copies committed positions to a consumer group, for lag monitors to see. No job starts from
//! them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};
use tracing::warn;
use wasmhost_core::lock;

use super::positions::Partition;
use super::survey;
use crate::kafka::client::Listener;
use crate::kafka::cluster::{CALL, explain, is_for_good};

pub const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Mirror {
    committed: BTreeMap<Partition, i64>,
    is_behind: bool,
    last_sent: Option<Instant>,
    is_refused: bool,
}

impl Mirror {
    pub fn note(&mut self, committed: BTreeMap<Partition, i64>) {
        self.is_behind |= self.committed != committed;
        self.committed = committed;
    }

    /// Sends what is new, unless it has done so only just now.
    pub fn tick(&mut self, consumer: &BaseConsumer<Listener>, group: &str) {
        if let Some(error) = lock(&consumer.context().commit_failure).take() {
            self.is_behind = true;
            if is_for_good(&error) && !std::mem::replace(&mut self.is_refused, true) {
                warn!(
                    "lag monitors will not see this job: consumer group `{group}`: {}",
                    explain(&error)
                );
            }
        }
        if self.last_sent.is_none_or(|last| last.elapsed() >= INTERVAL) {
            self.send(consumer);
        }
    }

    /// Sends the last positions, unless the group has them. Asking also waits for the group's
    /// coordinator: of two commits made before it is found, the group may keep the earlier.
    pub fn finish(&mut self, consumer: &BaseConsumer<Listener>) {
        if self.is_wanted() {
            let held = self.offsets().and_then(|offsets| consumer.committed_offsets(offsets, CALL));
            let held = held.iter().flat_map(survey::unlist).map(|(of, next)| (of, next.offset));
            self.is_behind = held.collect::<BTreeMap<_, _>>() != self.committed;
            self.send(consumer);
        }
    }

    fn is_wanted(&self) -> bool {
        !self.is_refused && !self.committed.is_empty()
    }

    fn offsets(&self) -> KafkaResult<TopicPartitionList> {
        survey::list(
            self.committed.iter().map(|(partition, next)| (partition, Offset::Offset(*next))),
        )
    }

    fn send(&mut self, consumer: &BaseConsumer<Listener>) {
        if self.is_behind && self.is_wanted() {
            self.is_behind = self
                .offsets()
                .and_then(|offsets| consumer.commit(&offsets, CommitMode::Async))
                .is_err();
            self.last_sent = Some(Instant::now());
        }
    }
}
