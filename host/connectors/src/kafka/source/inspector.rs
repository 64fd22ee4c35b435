//! Looks at what lies at given offsets, with consumers of its own.
//!
//! The reader's consumer does not say which partition an error is of, reads on past a damaged
//! batch, and checks a leader epoch only if the leader changes while it runs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{BorrowedMessage, Message};
use wasmhost_core::{Result, lock};

use super::positions::{Extent, Next, Partition};
use super::settings::Settings;
use super::survey;
use crate::kafka::client::{Closing, Listener, client, hear_reports};
use crate::kafka::cluster::{CALL, Cluster};
use crate::kafka::native;

const FIXED: [(&str, &str); 3] = [
    // A batch is checked and decompressed before its transaction matters.
    ("isolation.level", "read_uncommitted"),
    ("fetch.wait.max.ms", "10"),
    ("queued.min.messages", "1"),
];

/// What a consumer meets first.
#[derive(Debug, PartialEq, Eq)]
pub enum Finding {
    /// A record, the end, or an offset that is out of range.
    Ordinary,
    /// The log is another from this offset on, or from one that is not known.
    Truncated(Option<i64>),
    /// A batch that is not as it was written. The words differ from one batch to another.
    Damaged(String),
    /// A sound batch that does not decompress, or not within the limit.
    Unpackable(String),
}

pub struct Inspector<'a> {
    pub cluster: &'a Cluster,
    pub settings: &'a Settings,
    pub extents: &'a BTreeMap<Partition, Extent>,
}

impl Inspector<'_> {
    pub fn look(&self, places: &BTreeMap<Partition, Next>) -> Result<BTreeMap<Partition, Finding>> {
        const ACTION: &str = "check the positions";
        // One that has met a damaged batch may take its bytes for offsets, so none is used twice.
        let consumer: Closing<BaseConsumer<_>> =
            client(self.settings.consumer_config(&FIXED), Listener::default())?;
        let consumer = consumer.map(Arc::new);
        let queues: Vec<_> = self.cluster.insist(ACTION, || {
            survey::introduce(&consumer, places.keys())?;
            // An offset that is out of range would end the fetching, and forbid the seek.
            let ends = places.keys().map(|of| (of, self.extents[of].end));
            consumer.assign(&survey::list_with_epochs(ends)?)?;
            let queue = |of: &Partition| consumer.split_partition_queue(&of.topic, of.number);
            let queues: Option<_> = places.keys().map(queue).collect();
            queues.ok_or(KafkaError::MetadataFetch(Code::UnknownPartition))
        })?;
        // Unlike an assignment, a seek has the broker say where the epoch ended.
        self.cluster.insist(ACTION, || {
            let places = survey::list_with_epochs(places.iter().map(|(of, next)| (of, *next)))?;
            let sought = consumer.seek_partitions(places, CALL)?;
            sought.elements().iter().try_for_each(|place| place.error())
        })?;
        let (mut found, mut since) = (BTreeMap::new(), Instant::now());
        while let Some(awaited) = places.keys().find(|of| !found.contains_key(*of)) {
            hear_reports(&consumer);
            for (partition, queue) in places.keys().zip(&queues) {
                if !found.contains_key(partition)
                    && let Some(received) = queue.poll(Duration::ZERO)
                    && let Some(finding) = judge(&consumer, received, self.extents[partition].end)
                {
                    found.insert(partition.clone(), finding);
                    since = Instant::now();
                }
            }
            let mut pause = Duration::from_millis(1);
            if since.elapsed() >= CALL {
                pause =
                    self.cluster.tolerate(&format!("read {awaited}"), since, &reason(&consumer))?;
            }
            self.cluster.watch.control.pause(pause);
        }
        self.cluster.answered();
        Ok(found)
    }

    /// The offset after the batch that gave `finding` at `offset`. No consumer is told where a
    /// batch ends, so this searches for the first offset that gives something else.
    pub fn end_of_batch(
        &self,
        partition: &Partition,
        finding: &Finding,
        mut offset: i64,
    ) -> Result<i64> {
        let mut end = self.extents[partition].end.offset;
        let mut step = 1;
        while end - offset > 1 {
            let next = Next { offset: offset + step.min((end - offset) / 2), epoch: None };
            if self.look(&[(partition.clone(), next)].into())?.get(partition) == Some(finding) {
                (offset, step) = (next.offset, step.saturating_mul(2));
            } else {
                end = next.offset;
            }
        }
        Ok(end)
    }
}

/// `None` for an error that may pass.
fn judge(
    consumer: &BaseConsumer<Listener>,
    received: KafkaResult<BorrowedMessage>,
    end: Next,
) -> Option<Finding> {
    Some(match received {
        Ok(message) if is_misnumbered(consumer, &message, || Some(end)) => {
            Finding::Damaged("a batch claims offsets past the end of the partition".into())
        }
        Ok(_) | Err(KafkaError::PartitionEOF(_)) => Finding::Ordinary,
        Err(KafkaError::MessageConsumption(code)) => match code {
            Code::AutoOffsetReset => truncation(&reason(consumer)).unwrap_or(Finding::Ordinary),
            Code::BadCompression => Finding::Unpackable(reason(consumer)),
            _ if is_damage(code) => Finding::Damaged(reason(consumer)),
            _ => return None,
        },
        Err(_) => return None,
    })
}

fn reason(consumer: &BaseConsumer<Listener>) -> String {
    let reason = lock(&consumer.context().last_reason).clone();
    reason.unwrap_or_else(|| "its leader sends nothing that can be read".into())
}

/// Whether a consumer's error is about the bytes of a batch.
pub fn is_damage(code: Code) -> bool {
    matches!(
        code,
        Code::BadCompression
            | Code::BadMessage
            | Code::InvalidMessage
            | Code::MessageSizeTooLarge
            | Code::NotImplemented
    )
}

/// A batch's checksum does not cover its offset. The consumer forgets the partition's end when a
/// fetch fails, as the one after such a batch does, and then the `asked_end` must do.
pub fn is_misnumbered(
    consumer: &BaseConsumer<Listener>,
    message: &BorrowedMessage,
    asked_end: impl FnOnce() -> Option<Next>,
) -> bool {
    let end = native::last_known_end(consumer.client(), message.topic(), message.partition());
    end.or_else(|| Some(asked_end()?.offset)).is_some_and(|end| message.offset() >= end)
}

/// librdkafka tells where the logs part in the words of its error, and nowhere else.
fn truncation(reason: &str) -> Option<Finding> {
    let (_, rest) = reason.split_once("broker end offset is ")?;
    let offset = rest.split(' ').next().and_then(|offset| offset.parse().ok());
    Some(Finding::Truncated(offset.filter(|offset| *offset >= 0)))
}
