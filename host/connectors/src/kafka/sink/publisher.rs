//! Sends an outbox with its mark, however many attempts that takes.
//!
//! That is one transaction, unless the broker would not wait so long. Then it is several, and the
//! mark of each says where the next one begins.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, Instant};

use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::Producer;
use serde::{Deserialize, Serialize};
use tracing::warn;
use wasmhost_core::connector::{CommitId, SinkStatus, Staged};
use wasmhost_core::failure_point::FailurePoint;
use wasmhost_core::{Error, IoContext, Result};

use super::blame::{self, Blame, Refusals};
use super::marks::{MarkStore, Note, Stored};
use super::outbox::Reader;
use super::pace::Pace;
use super::sender::{Sender, Step, transaction_timeout};
use crate::kafka::cluster::{CALL, Cluster};

/// A mark that is older than this is written again before a batch depends on its being there.
const MARK_FRESHNESS: Duration = Duration::from_secs(600);

/// Invalid messages are found one by one, so the user is told after this many.
const REFUSALS_AT_A_TIME: usize = 64;

pub struct Publisher {
    cluster: Cluster,
    sender: Sender,
    pace: Pace,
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

    /// As the checkpoint holds it.
    pub fn staged(&self) -> Result<Staged> {
        Ok(Staged(serde_json::to_string(self)?))
    }
}

struct Marking {
    marks: MarkStore,
    id: String,
    /// What the topic holds, on which offset, and when we last wrote it.
    note: Option<Note>,
    offset: i64,
    written: Option<Instant>,
    /// What it holds instead if a commit that seemed to fail went through.
    in_doubt: Option<Note>,
}

/// What became of one transaction.
enum Attempt {
    Committed,
    Refused(Refusals),
    /// It was aborted for this cause, which may pass.
    Aborted(String),
}

/// What became of the messages that were queued.
struct Sent {
    failures: BTreeMap<usize, Code>,
    /// The number of the first message that there was no time for.
    rest: Option<usize>,
}

impl Publisher {
    /// Claims `topic` as `id`, and says what it holds. Without an id there are no transactions.
    pub fn open(cluster: Cluster, topic: &str, id: Option<&str>) -> Result<(Self, SinkStatus)> {
        let request_bytes = cluster.properties.number("batch.size").unwrap_or(1_000_000);
        let marks = id.map(|id| MarkStore::new(&cluster, id, topic, true)).transpose()?;
        // Fence first: until then an older copy could still change the mark.
        let sender = Sender::new(&cluster, id, topic, request_bytes)?;
        let (mut marking, mut status) = (None, SinkStatus::Unmarked);
        if let Some((marks, id)) = marks.zip(id) {
            let stored = marks.read(&cluster)?;
            status = stored.status();
            let (Stored { note, offset, .. }, id) = (stored, id.into());
            marking = Some(Marking { marks, id, note, offset, written: None, in_doubt: None });
        }
        let pace = Pace::new(transaction_timeout(&cluster));
        let topics = BTreeMap::from([(topic.into(), true)]);
        Ok((Self { cluster, sender, pace, marking, topics, request_bytes }, status))
    }

    pub fn has_published(&self, batch: &CommitId) -> bool {
        self.note_of(batch).is_some_and(|note| note.rest.is_none())
    }

    fn note_of(&self, batch: &CommitId) -> Option<&Note> {
        self.marking.as_ref()?.note.as_ref().filter(|note| note.mark == *batch)
    }

    /// Makes sure that the topic holds its present mark for a good while yet. After a crash,
    /// finding that mark proves that the next batch was not sent; finding none would prove nothing.
    pub fn freshen_mark(&mut self) -> Result<()> {
        let is_stale = |marking: &&Marking| {
            marking.written.is_none_or(|written| written.elapsed() >= MARK_FRESHNESS)
        };
        let Some(note) = self.marking.as_ref().filter(is_stale).map(|marking| marking.note.clone())
        else {
            return Ok(());
        };
        let attempt = |this: &mut Self| {
            this.begin()?;
            match this.commit(note.as_ref(), |_| {})? {
                Ok(()) => Ok(Attempt::Committed),
                Err(cause) => this.abort().map(|()| Attempt::Aborted(cause)),
            }
        };
        self.persist(attempt).map(drop)
    }

    /// Sends what is `left` of the outbox. If it gives refusals, it must be called again for the
    /// rest.
    pub fn publish(
        &mut self,
        batch: &CommitId,
        outbox: &Path,
        left: &mut Left,
    ) -> Result<Refusals> {
        let mut has_begun = !left.skip.is_empty();
        loop {
            if has_begun && self.cluster.watch.control.is_stopping() {
                return Err(Error::Stopped);
            }
            let refusals = self.persist(|this| this.attempt(batch, outbox, left))?;
            left.skip.extend(refusals.keys());
            if !refusals.is_empty() || !self.is_transactional() || self.has_published(batch) {
                return Ok(refusals);
            }
            has_begun = true;
        }
    }

    /// Repeats `attempt` until it commits, or finds messages that never will.
    fn persist(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> Result<Attempt>,
    ) -> Result<Refusals> {
        let mut first_failure = None;
        loop {
            let outcome = attempt(self);
            let is_overdue = self.is_transactional() && self.pace.is_overdue();
            let cause = match outcome {
                Ok(Attempt::Committed) => return Ok(Refusals::new()),
                Ok(Attempt::Refused(refusals)) => return Ok(refusals),
                Ok(Attempt::Aborted(cause)) => cause,
                // A broker aborts such a transaction by fencing its producer.
                Err(error) if error.is_failure() && is_overdue && self.sender.fatal().is_some() => {
                    // If another copy has done that instead, it must not be fenced in turn.
                    self.check_mark()?;
                    self.reconnect()?;
                    "no transaction ends within kafka.transaction.timeout.ms".into()
                }
                Err(error) => return Err(error),
            };
            if is_overdue && self.pace.slow_down() {
                let timeout = self.pace.timeout;
                warn!("a transaction took over {timeout:?}, and is sent again in smaller ones");
            } else {
                let since = *first_failure.get_or_insert_with(Instant::now);
                self.cluster.watch.control.pause(self.cluster.tolerate("send", since, &cause)?);
            }
        }
    }

    /// Sends as much of the outbox as one transaction has time for.
    fn attempt(&mut self, batch: &CommitId, outbox: &Path, left: &mut Left) -> Result<Attempt> {
        if self.has_published(batch) {
            return Ok(Attempt::Committed);
        }
        let from = self.note_of(batch).and_then(|note| note.rest).unwrap_or(left.from);
        let is_wanted = |number| number >= from && !left.skip.contains(&number);
        self.begin()?;
        let Sent { failures, rest } = self.send(outbox, is_wanted, self.is_transactional())?;
        // The others were only withdrawn because of these.
        let step = match failures.values().min_by_key(|code| matches!(code, Code::PurgeQueue)) {
            Some(code) => Err(code.to_string()),
            None => self.commit(Some(&Note { mark: batch.clone(), rest }), FailurePoint::pass)?,
        };
        let Err(cause) = step else {
            if !self.sender.throttle().has_held(self.pace.began) {
                self.pace.speed_up();
            }
            return Ok(Attempt::Committed);
        };
        self.abort()?;
        if let Some(first) = failures.keys().next().filter(|_| !self.is_transactional()) {
            // Later ones that got through are repeated, so that each key still ends with its last.
            left.from = *first;
        }
        let refusals = self.sift(outbox, failures)?;
        Ok(if refusals.is_empty() { Attempt::Aborted(cause) } else { Attempt::Refused(refusals) })
    }

    pub fn is_transactional(&self) -> bool {
        self.marking.is_some()
    }

    /// Sends the messages that are wanted, or if it `is_paced`, as many as there is time for.
    fn send(
        &mut self,
        outbox: &Path,
        is_wanted: impl Fn(usize) -> bool,
        is_paced: bool,
    ) -> Result<Sent> {
        let mut reader = Reader::open(outbox).doing("read", outbox)?;
        let (mut full_round, mut rest) = (None, None);
        for number in 0.. {
            let Some(message) = reader.next().doing("read", outbox)? else { break };
            if !is_wanted(number) {
                continue;
            }
            if let Some(messages) = full_round
                && !self.has_time_after(messages)?
            {
                rest = Some(number);
                break;
            }
            full_round = self.pace.count(message.size()).filter(|_| is_paced);
            if !self.topics.contains_key(message.topic) {
                self.topics.insert(message.topic.into(), self.cluster.ensure(message.topic)?);
            }
            if !self.topics[message.topic] {
                self.sender.fail(number, Code::InvalidTopic);
            } else if !self.sender.send(&self.cluster, number, &message)? {
                break;
            }
        }
        Ok(Sent { failures: self.sender.flush(&self.cluster)?.into_iter().collect(), rest })
    }

    /// Waits for all but the last round of so many `messages`, and says whether another may follow.
    fn has_time_after(&mut self, messages: i32) -> Result<bool> {
        self.sender.drain(&self.cluster, messages)?;
        let is_throttled = self.sender.throttle().has_held(self.pace.began);
        Ok(self.pace.next_round() && !(is_throttled && self.cluster.watch.control.is_stopping()))
    }

    fn begin(&mut self) -> Result<()> {
        self.pace.begin();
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
            Err(Error::Failed(_) | Error::External { .. }) | Ok(Err(_))
                if !self.sender.is_fenced() =>
            {
                self.reconnect()
            }
            aborted => aborted?.map_err(Error::Failed),
        }
    }

    fn commit(&mut self, note: Option<&Note>, pass: fn(FailurePoint)) -> Result<Step> {
        let Self { cluster, sender, marking: Some(marking), .. } = self else { return Ok(Ok(())) };
        pass(FailurePoint::Sent);
        marking.offset = marking.offset.max(sender.reached());
        let mut step =
            sender.add_offsets(cluster, marking.marks.to_commit(note, marking.offset)?)?;
        if step.is_ok() {
            pass(FailurePoint::Marked);
            marking.in_doubt = note.cloned();
            step = sender.step(cluster, |producer| producer.commit_transaction(CALL))?;
        }
        if step.is_ok() {
            (marking.note, marking.written) = (marking.in_doubt.take(), Some(Instant::now()));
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
            let is_suspect = |number| group.binary_search(&number).is_ok();
            failures = self.send(outbox, is_suspect, false)?.failures;
            self.abort()?;
        }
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
        self.check_mark()
    }

    /// Fails if the topic holds a mark that is not ours.
    fn check_mark(&mut self) -> Result<()> {
        let Some(Marking { marks, note, in_doubt, id, .. }) = &mut self.marking else {
            return Ok(());
        };
        let stored = marks.read(&self.cluster)?;
        if stored.note.is_some() && stored.note == *in_doubt {
            *note = stored.note;
        } else if stored.exists && stored.note != *note {
            let batch = |note: &Option<Note>| note.as_ref().map(|it| it.mark.batch);
            return Err(Error::Failed(match batch(note) {
                Some(own) if batch(&stored.note) < Some(own) => format!(
                    "Kafka has lost batch {own} of `{id}`, which it had confirmed; a broker that \
                     crashes can do so if no other has a replica of the topic"
                ),
                _ => format!("another copy of this job has written as `{id}`"),
            }));
        }
        Ok(())
    }
}
