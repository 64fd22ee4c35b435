//! A topic's mark, kept as the note on an offset of a consumer group that has no members.
//!
//! Such an offset can be committed within a transaction, goes when its topic is deleted, and puts
//! nothing in the topic for consumers to trip over. It also expires, a week after its last commit.

use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerGroupMetadata};
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};
use wasmhost_core::connector::{CommitId, SinkStatus};
use wasmhost_core::{Diagnostic, Error, Result};

use crate::kafka::client::{Closing, Listener, client, hear_reports};
use crate::kafka::cluster::{CALL, Cluster};

pub struct MarkStore {
    consumer: Closing<BaseConsumer<Listener>>,
    group: String,
    pub topic: String,
}

/// How far the topic has been written.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Note {
    #[serde(flatten)]
    pub mark: CommitId,
    /// If that batch is not all there, the number of the first of its messages that is not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rest: Option<usize>,
}

/// What the group holds.
#[derive(Default)]
pub struct Stored {
    /// `None` before the first batch.
    pub note: Option<Note>,
    pub offset: i64,
    /// False if the group holds nothing, perhaps because it has expired.
    pub exists: bool,
}

impl Stored {
    pub fn status(&self) -> SinkStatus {
        let mark = self.note.as_ref().map(|note| note.mark.clone());
        if self.exists { SinkStatus::Marked(mark) } else { SinkStatus::Expired }
    }
}

impl MarkStore {
    /// With `settled`, reading waits for any open transaction that has written the mark.
    pub fn new(cluster: &Cluster, group: &str, topic: &str, settled: bool) -> Result<Self> {
        let isolation = if settled { "read_committed" } else { "read_uncommitted" };
        let fixed =
            [("group.id", group), ("isolation.level", isolation), ("enable.auto.commit", "false")];
        let consumer = client(
            cluster.properties.config(&[("retry.backoff.ms", "10")], &fixed),
            Listener::default(),
        )?;
        Ok(Self { consumer, group: group.into(), topic: topic.into() })
    }

    pub fn read(&self, cluster: &Cluster) -> Result<Stored> {
        let stored =
            cluster.insist(&format!("read the mark in consumer group `{}`", self.group), || {
                let answer =
                    self.consumer.committed_offsets(self.entry(Offset::Invalid, "")?, CALL)?;
                let entries = answer.elements();
                entries.iter().try_for_each(|entry| entry.error())?;
                Ok(entries.iter().find_map(|entry| match entry.offset() {
                    Offset::Offset(offset) => Some((entry.metadata().to_owned(), offset)),
                    _ => None,
                }))
            })?;
        let Some((note, offset)) = stored else { return Ok(Stored::default()) };
        let foreign = |_| {
            Diagnostic::new(format!(
                "consumer group `{}` holds something other than this job's mark",
                self.group
            ))
        };
        Ok(Stored { note: serde_json::from_str(&note).map_err(foreign)?, offset, exists: true })
    }

    /// What to commit within a transaction, for the topic to hold `note`.
    pub fn to_commit(
        &self,
        note: Option<&Note>,
        offset: i64,
    ) -> Result<(TopicPartitionList, ConsumerGroupMetadata)> {
        hear_reports(&self.consumer);
        let entry = self.entry(Offset::Offset(offset), &serde_json::to_string(&note)?).ok();
        entry
            .zip(self.consumer.group_metadata())
            .ok_or_else(|| Error::Internal("a mark has no group".into()))
    }

    fn entry(&self, offset: Offset, note: &str) -> KafkaResult<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        let mut entry = list.add_partition(&self.topic, 0);
        entry.set_offset(offset)?;
        entry.set_metadata(note);
        Ok(list)
    }
}
