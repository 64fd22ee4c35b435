//! Sends an outbox in one transaction with its mark, however many attempts that takes.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::Producer;
use serde_json::{Map, json};
use wasmhost_engine::connector::{Bearing, Mark, Original};
use wasmhost_engine::failure_point::FailurePoint;
use wasmhost_engine::{Error, IoContext, Result};

use super::marks::Marks;
use super::outbox::{Message, Reader};
use super::sender::{Sender, Step};
use crate::kafka::cluster::{CALL, Cluster};

/// A mark that is older than this is written again before a batch depends on its being there.
const MARK_FRESHNESS: Duration = Duration::from_secs(600);

pub struct Publisher {
    cluster: Cluster,
    sender: Sender,
    /// `None` without transactions.
    marking: Option<Marking>,
    topics: HashSet<String>,
    /// The most that goes in one request to one partition.
    batch_bytes: usize,
}

struct Marking {
    marks: Marks,
    id: String,
    /// What the topic bears, on which offset, and when we last wrote it.
    mark: Option<Mark>,
    offset: i64,
    written: Option<Instant>,
}

/// A message that the broker will never take: its number, itself, and why.
pub type Refusal = (usize, Original, String);

impl Publisher {
    /// Claims `topic` as `id`, and says what it bears. Without an id there are no transactions.
    pub fn open(cluster: Cluster, topic: &str, id: Option<&str>) -> Result<(Self, Bearing)> {
        let batch_bytes = cluster
            .properties
            .get("batch.size")
            .and_then(|size| size.parse().ok())
            .unwrap_or(1_000_000);
        let marks = id.map(|id| Marks::new(&cluster, id, topic, true)).transpose()?;
        // Fence first: until then an older copy could still change the mark.
        let sender = Sender::new(&cluster, id, topic, batch_bytes)?;
        let (mut marking, mut bearing) = (None, Bearing::Unmarked);
        if let Some((marks, id)) = marks.zip(id) {
            let offset;
            (bearing, offset) = marks.read(&cluster)?;
            marking = Some(Marking {
                marks,
                id: id.into(),
                mark: bearing.mark().cloned(),
                offset,
                written: None,
            });
        }
        Ok((
            Self { cluster, sender, marking, topics: HashSet::from([topic.into()]), batch_bytes },
            bearing,
        ))
    }

    pub fn has_published(&self, batch: &Mark) -> bool {
        self.marking.as_ref().is_some_and(|marking| marking.mark.as_ref() == Some(batch))
    }

    /// Makes sure that the topic bears its present mark for a good while yet. After a crash,
    /// finding that mark proves that the next batch was not sent; finding none would prove nothing.
    pub fn freshen_mark(&mut self) -> Result<()> {
        let is_stale = |marking: &&Marking| {
            marking.written.is_none_or(|written| written.elapsed() >= MARK_FRESHNESS)
        };
        match self.marking.as_ref().filter(is_stale) {
            Some(marking) => {
                self.publish(marking.mark.clone().as_ref(), None, &BTreeSet::new()).map(drop)
            }
            None => Ok(()),
        }
    }

    /// Sends the outbox, but for the messages to `skip`. If it gives refusals, it must be called
    /// again without those. In a transaction, nothing has been sent then.
    pub fn publish(
        &mut self,
        mark: Option<&Mark>,
        outbox: Option<&Path>,
        skip: &BTreeSet<usize>,
    ) -> Result<Vec<Refusal>> {
        let (mut only, began) = (None::<BTreeSet<usize>>, Instant::now());
        let mut refusals = Vec::new();
        loop {
            let mut step =
                self.sender.step(&self.cluster, |producer| producer.begin_transaction())?;
            if let Some(path) = outbox {
                self.send(path, |number| {
                    !skip.contains(&number)
                        && only.as_ref().is_none_or(|only| only.contains(&number))
                })?;
            }
            let failures: BTreeMap<usize, Code> =
                self.sender.flush(&self.cluster)?.into_iter().collect();
            if let Some((_, code)) = failures.first_key_value() {
                step = Err(code.to_string());
            }
            let Err(cause) =
                (if step.is_ok() { self.commit(mark, outbox.is_some())? } else { step })
            else {
                return Ok(refusals);
            };
            self.sender
                .step(&self.cluster, |producer| producer.abort_transaction(CALL))?
                .map_err(Error::Failed)?;

            let (refused, largest_crowded) =
                outbox.map_or(Ok(Default::default()), |path| self.judge(path, &failures))?;
            if let Some(size) = largest_crowded {
                self.send_fewer_at_once(size)?;
            } else if refused.is_empty() {
                self.cluster.watch.control.pause(self.cluster.bear("send", began, &cause)?);
            }
            refusals.extend(refused);
            if self.marking.is_none() {
                only = Some(
                    failures
                        .into_keys()
                        .filter(|number| refusals.iter().all(|(refused, ..)| refused != number))
                        .collect(),
                );
            } else if !refusals.is_empty() {
                return Ok(refusals);
            }
        }
    }

    pub fn is_transactional(&self) -> bool {
        self.marking.is_some()
    }

    fn send(&mut self, outbox: &Path, is_wanted: impl Fn(usize) -> bool) -> Result<()> {
        let (mut last_topic, mut reader) =
            (String::new(), Reader::open(outbox).doing("read", outbox)?);
        for number in 0.. {
            let Some(message) = reader.next().doing("read", outbox)? else { break };
            if message.topic != last_topic {
                last_topic = message.topic.into();
                if self.topics.insert(last_topic.clone()) {
                    self.cluster.ensure(message.topic)?;
                }
            }
            if is_wanted(number) && !self.sender.send(&self.cluster, number, &message)? {
                break;
            }
        }
        Ok(())
    }

    fn commit(&mut self, mark: Option<&Mark>, has_messages: bool) -> Result<Step> {
        let Self { cluster, sender, marking: Some(marking), .. } = self else { return Ok(Ok(())) };
        let pass = |point: FailurePoint| has_messages.then(|| point.pass());
        pass(FailurePoint::Sent);
        marking.offset = marking.offset.max(sender.reached());
        let (offsets, group) = marking.marks.to_commit(mark, marking.offset)?;
        let mut step = sender.step(cluster, |producer| {
            producer.send_offsets_to_transaction(&offsets, &group, CALL)
        })?;
        if step.is_ok() {
            pass(FailurePoint::Marked);
            step = sender.step(cluster, |producer| producer.commit_transaction(CALL))?;
        }
        if step.is_ok() {
            (marking.mark, marking.written) = (mark.cloned(), Some(Instant::now()));
        }
        Ok(step)
    }

    /// The failed messages that are themselves to blame. Also the size of the largest that was
    /// too large only perhaps, since a broker judges all that travel together as one.
    fn judge(
        &self,
        outbox: &Path,
        failures: &BTreeMap<usize, Code>,
    ) -> Result<(Vec<Refusal>, Option<usize>)> {
        let (mut refusals, mut largest_crowded) = (Vec::new(), None);
        let mut reader = Reader::open(outbox).doing("read", outbox)?;
        for number in 0..failures.last_key_value().map_or(0, |(last, _)| last + 1) {
            let Some(message) = reader.next().doing("read", outbox)? else { break };
            match failures.get(&number) {
                Some(Code::MessageSizeTooLarge | Code::MessageBatchTooLarge)
                    if message.size() < self.batch_bytes && self.batch_bytes > 1 =>
                {
                    largest_crowded = largest_crowded.max(Some(message.size()));
                }
                Some(
                    code @ (Code::MessageSizeTooLarge
                    | Code::MessageBatchTooLarge
                    | Code::InvalidRecord
                    | Code::InvalidMessage
                    | Code::InvalidTimestamp
                    | Code::UnknownPartition),
                ) => {
                    refusals.push((
                        number,
                        original(&message),
                        format!("topic `{}` refuses its message: {code}", message.topic),
                    ));
                }
                _ => {}
            }
        }
        Ok((refusals, largest_crowded))
    }

    /// Halves the size of requests, until each is taken or holds one message alone.
    fn send_fewer_at_once(&mut self, largest: usize) -> Result<()> {
        let half = self.batch_bytes / 2;
        // Stopping at the largest one is enough for it to travel alone.
        self.batch_bytes = half.max(largest).max(1);
        let (id, topic) = self
            .marking
            .as_ref()
            .map(|marking| (marking.id.as_str(), marking.marks.topic.as_str()))
            .unzip();
        self.sender = Sender::new(&self.cluster, id, topic.unwrap_or_default(), self.batch_bytes)?;
        // The new producer has fenced whoever might have fenced the old one.
        match &self.marking {
            Some(marking)
                if marking.marks.read(&self.cluster)?.0.mark() != marking.mark.as_ref() =>
            {
                Err(Error::Failed(format!(
                    "another copy of this job has written as `{}`",
                    marking.id
                )))
            }
            _ => Ok(()),
        }
    }
}

/// The record is no longer known by now, so its message stands in for it.
fn original(message: &Message) -> Original {
    let kafka = json!({"topic": message.topic, "key_base64": message.key.map(|key| BASE64_STANDARD.encode(key))});
    let (position, bytes) =
        (format!("a message for {}", message.topic), message.value.unwrap_or_default().to_vec());
    Original {
        position,
        bytes,
        context: Map::from_iter([("kafka".into(), kafka)]).into(),
        is_whole: false,
    }
}
