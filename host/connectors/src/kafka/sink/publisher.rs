//! Sends an outbox in one transaction with its mark, however many attempts that takes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, Instant};

use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::Producer;

use serde::{Deserialize, Serialize};
use wasmhost_engine::connector::{Bearing, Mark};
use wasmhost_engine::failure_point::FailurePoint;
use wasmhost_engine::{Error, IoContext, Result};

use super::blame::{self, Blame, Refusals};
use super::marks::Marks;
use super::outbox::Reader;
use super::sender::{Sender, Step};
use crate::kafka::cluster::{CALL, Cluster};

/// A mark that is older than this is written again before a batch depends on its being there.
const MARK_FRESHNESS: Duration = Duration::from_secs(600);

/// Invalid messages are found one by one, so the user is told after this many.
const REFUSALS_AT_A_TIME: usize = 64;

pub struct Publisher {
    cluster: Cluster,
    sender: Sender,
    /// `None` without transactions.
    marking: Option<Marking>,
    /// The topics that have been asked for, and whether each could exist.
    topics: BTreeMap<String, bool>,
    /// The most that goes in one request to one partition.
    request_bytes: usize,
}

/// Which messages of an outbox are still to be sent. The checkpoint holds this as what is staged.
#[derive(Default, Serialize, Deserialize)]
pub struct Left {
    /// Those before it have been sent, without a transaction.
    from: usize,
    /// These have been refused.
    skip: BTreeSet<usize>,
    /// Of the whole outbox.
    pub checksum: u32,
}

impl Left {
    /// All of an outbox.
    pub fn all(checksum: u32) -> Self {
        Self { checksum, ..Self::default() }
    }
}

struct Marking {
    marks: Marks,
    id: String,
    /// What the topic bears, on which offset, and when we last wrote it.
    mark: Option<Mark>,
    offset: i64,
    written: Option<Instant>,
}

impl Publisher {
    /// Claims `topic` as `id`, and says what it bears. Without an id there are no transactions.
    pub fn open(cluster: Cluster, topic: &str, id: Option<&str>) -> Result<(Self, Bearing)> {
        let request_bytes = cluster
            .properties
            .get("batch.size")
            .and_then(|size| size.parse().ok())
            .unwrap_or(1_000_000);
        let marks = id.map(|id| Marks::new(&cluster, id, topic, true)).transpose()?;
        // Fence first: until then an older copy could still change the mark.
        let sender = Sender::new(&cluster, id, topic, request_bytes)?;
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
            Self {
                cluster,
                sender,
                marking,
                topics: BTreeMap::from([(topic.into(), true)]),
                request_bytes,
            },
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
        let Some(mark) = self.marking.as_ref().filter(is_stale).map(|marking| marking.mark.clone())
        else {
            return Ok(());
        };
        let began = Instant::now();
        loop {
            self.begin()?;
            match self.commit(mark.as_ref(), |_| {})? {
                Ok(()) => return Ok(()),
                Err(cause) => self.abort().and_then(|()| self.back_off(began, &cause))?,
            }
        }
    }

    /// Sends what is `left` of the outbox. If it gives refusals, it must be called again for the
    /// rest.
    pub fn publish(&mut self, batch: &Mark, outbox: &Path, left: &mut Left) -> Result<Refusals> {
        if !left.skip.is_empty() && self.cluster.watch.control.is_stopping() {
            return Err(Error::Stopped);
        }
        let mut first_failure = None;
        loop {
            self.begin()?;
            let failures =
                self.send(outbox, |number| number >= left.from && !left.skip.contains(&number))?;
            // The others were only withdrawn because of these.
            let step = match failures.values().min_by_key(|code| matches!(code, Code::PurgeQueue)) {
                Some(code) => Err(code.to_string()),
                None => self.commit(Some(batch), FailurePoint::pass)?,
            };
            let Err(cause) = step else { return Ok(Refusals::new()) };
            self.abort()?;
            if let Some(first) = failures.keys().next().filter(|_| !self.is_transactional()) {
                // Later ones that got through are repeated, so that each key still ends with its
                // last.
                left.from = *first;
            }
            let refusals = self.sift(outbox, failures)?;
            if !refusals.is_empty() {
                left.skip.extend(refusals.keys());
                return Ok(refusals);
            }
            self.back_off(*first_failure.get_or_insert_with(Instant::now), &cause)?;
        }
    }

    pub fn is_transactional(&self) -> bool {
        self.marking.is_some()
    }

    /// Gives the messages that were not delivered.
    fn send(
        &mut self,
        outbox: &Path,
        is_wanted: impl Fn(usize) -> bool,
    ) -> Result<BTreeMap<usize, Code>> {
        let mut reader = Reader::open(outbox).doing("read", outbox)?;
        for number in 0.. {
            let Some(message) = reader.next().doing("read", outbox)? else { break };
            if !is_wanted(number) {
                continue;
            }
            if !self.topics.contains_key(message.topic) {
                self.topics.insert(message.topic.into(), self.cluster.ensure(message.topic)?);
            }
            if !self.topics[message.topic] {
                self.sender.fail(number, Code::InvalidTopic);
            } else if !self.sender.send(&self.cluster, number, &message)? {
                break;
            }
        }
        Ok(self.sender.flush(&self.cluster)?.into_iter().collect())
    }

    fn begin(&self) -> Result<()> {
        self.sender
            .step(&self.cluster, |producer| producer.begin_transaction())?
            .map_err(Error::Failed)
    }

    fn abort(&mut self) -> Result<()> {
        if self.sender.is_stuck {
            return self.reconnect();
        }
        match self.sender.step(&self.cluster, |producer| producer.abort_transaction(CALL)) {
            // A broker may deny knowing a transaction that failed early. A new producer settles it.
            Err(Error::Failed(_)) | Ok(Err(_)) if !self.sender.is_fenced() => self.reconnect(),
            aborted => aborted?.map_err(Error::Failed),
        }
    }

    fn commit(&mut self, mark: Option<&Mark>, pass: fn(FailurePoint)) -> Result<Step> {
        let Self { cluster, sender, marking: Some(marking), .. } = self else { return Ok(Ok(())) };
        pass(FailurePoint::Sent);
        marking.offset = marking.offset.max(sender.reached());
        let mut step =
            sender.add_offsets(cluster, marking.marks.to_commit(mark, marking.offset)?)?;
        if step.is_ok() {
            pass(FailurePoint::Marked);
            step = sender.step(cluster, |producer| producer.commit_transaction(CALL))?;
        }
        if step.is_ok() {
            (marking.mark, marking.written) = (mark.cloned(), Some(Instant::now()));
        }
        Ok(step)
    }

    /// Finds the messages that are to blame for `failures`, by trying ever smaller groups of the
    /// suspects in transactions that are aborted.
    fn sift(&mut self, outbox: &Path, mut failures: BTreeMap<usize, Code>) -> Result<Refusals> {
        let (mut found, mut groups) = (Refusals::new(), Vec::new());
        loop {
            let partitions = |topic: &str| self.sender.partitions(&self.cluster, topic);
            let Blame { refusals, mut suspects, largest_crowded } =
                blame::assign(outbox, &failures, self.request_bytes, partitions)?;
            largest_crowded.map(|size| self.send_fewer_at_once(size)).transpose()?;
            found.extend(refusals);
            groups.extend([suspects.split_off(suspects.len() / 2), suspects]);
            groups.retain(|group| !group.is_empty());
            let Some(group) = groups.pop().filter(|_| found.len() < REFUSALS_AT_A_TIME) else {
                return Ok(found);
            };
            self.begin()?;
            failures = self.send(outbox, |number| group.binary_search(&number).is_ok())?;
            self.abort()?;
        }
    }

    fn back_off(&self, since: Instant, cause: &str) -> Result<()> {
        self.cluster.bear("send", since, cause).map(|pause| self.cluster.watch.control.pause(pause))
    }

    /// Halves the size of requests, until each is taken or holds one message alone.
    fn send_fewer_at_once(&mut self, largest: usize) -> Result<()> {
        // Stopping at the largest one is enough for it to travel alone.
        self.request_bytes = largest.max(self.request_bytes / 2);
        self.reconnect()
    }

    fn reconnect(&mut self) -> Result<()> {
        let (id, topic) = self
            .marking
            .as_ref()
            .map(|marking| (marking.id.as_str(), marking.marks.topic.as_str()))
            .unzip();
        self.sender =
            Sender::new(&self.cluster, id, topic.unwrap_or_default(), self.request_bytes)?;
        // The new producer has fenced whoever might have fenced the old one.
        let Some(Marking { marks, mark, id, .. }) = &self.marking else { return Ok(()) };
        match marks.read(&self.cluster)?.0 {
            Bearing::Marked(found) if found != *mark => {
                Err(Error::Failed(format!("another copy of this job has written as `{id}`")))
            }
            _ => Ok(()),
        }
    }
}
