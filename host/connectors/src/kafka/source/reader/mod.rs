//! The consumer of an open source: which of its messages a batch takes.

mod backlog;
mod upkeep;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset, TopicPartitionList};
use tracing::debug;
use wasmhost_core::connector::{Chunk, Poll, Taken, Watch};
use wasmhost_core::outage::BOUNDED_WAIT;
use wasmhost_core::{Diagnostic, Error, Result};

use self::upkeep::SURVEY_INTERVAL;
use super::inspector::{is_damage, is_misnumbered};
use super::messages::Messages;
use super::mirror::Mirror;
use super::pacing::{Pacing, Turns};
use super::positions::{Next, Partition, Positions};
use super::settings::Settings;
use super::splits::{Assigned, Assignment};
use super::survey;
use crate::kafka::client::{Closing, Listener, client, receive};
use crate::kafka::cluster::{Cluster, failure};
use crate::kafka::native;

const CHUNK_BYTES: usize = 512 << 10;

pub struct Reader {
    settings: Arc<Settings>,
    pub cluster: Cluster,
    consumer: Closing<BaseConsumer<Listener>>,
    positions: Positions,
    mirror: Mirror,
    splits: Assignment,
    pub pacing: Pacing,
    /// Messages that the consumer has given up, and that no batch has taken.
    held: Messages,
    /// How many more messages this batch may take.
    room: usize,
    /// Where each partition ended before the consumer was last told its place.
    known_ends: BTreeMap<Partition, Next>,
    /// Where each ended when last asked. A consumer whose queue is full does not get to hear that.
    latest_ends: BTreeMap<Partition, Next>,
    ends_asked: Instant,
    /// Where each ended when the job last waited for its trigger, or else at its start.
    due: BTreeMap<Partition, Next>,
    /// The numbers of partitions whose end the consumer has met.
    drained: Vec<i32>,
    /// The consumer has lost its place, and waits to be told a new one.
    is_lost: bool,
    is_missing_reported: bool,
    next_survey: Instant,
    ids_checked: Instant,
    /// Since when the consumer has had nothing to give.
    idle_since: Option<Instant>,
}

impl Reader {
    pub fn open(settings: Arc<Settings>, positions: Positions, watch: &Watch) -> Result<Self> {
        let cluster = Cluster::new(&settings.properties, watch)?;
        let found = survey::await_leaders(&cluster, &settings.subscription)?;
        if let Some(missing) = found.missing.first() {
            let diagnostic = Diagnostic::new(format!(
                "Kafka at {} has no {missing}",
                settings.properties.servers
            ));
            return Err(diagnostic.help("check the name, or create it first").into());
        }
        let mut consumer: Closing<BaseConsumer<_>> =
            client(settings.consumer_config(&[]), Listener::default())?;
        let control = watch.control.clone();
        consumer.set_nonempty_callback(move || control.wake());
        let mut reader = Self {
            held: Messages::new(&settings.columns),
            settings,
            cluster,
            consumer,
            positions,
            mirror: Mirror::default(),
            splits: Assignment::default(),
            pacing: Pacing::default(),
            room: 0,
            known_ends: BTreeMap::new(),
            latest_ends: BTreeMap::new(),
            ends_asked: Instant::now(),
            due: BTreeMap::new(),
            drained: Vec::new(),
            is_lost: false,
            is_missing_reported: false,
            next_survey: Instant::now() + SURVEY_INTERVAL,
            ids_checked: Instant::now(),
            idle_since: None,
        };
        reader.assign(&found, true)?;
        reader.due = reader.latest_ends.clone();
        Ok(reader)
    }

    /// The offset to read next, unless this run has finished with the split.
    fn next_in(&self, split: &Assigned) -> Option<i64> {
        self.positions
            .get(&split.partition)
            .map(|next| next.offset)
            .filter(|next| *next < split.end)
    }

    pub fn poll(&mut self) -> Result<Poll> {
        let pause = self.attend()?;
        if self.held.count() == 0 {
            // With no room below the limits, the first message that there is gets held.
            self.splits.all.iter_mut().for_each(|split| split.limit = 0);
            self.room = 1;
            self.take()?;
        }
        if !self.is_lost && self.held.count() > 0 && !self.has_the_same_topics() {
            self.lose_place();
        }
        if self.is_lost {
            let until_survey = self.next_survey.saturating_duration_since(Instant::now());
            return Ok(Poll::Idle(pause.min(until_survey)));
        }
        if self.held.count() > 0 {
            let client = self.consumer.client();
            for Assigned { partition, limit, .. } in &mut self.splits.all {
                *limit =
                    native::last_known_end(client, &partition.topic, partition.number).unwrap_or(0);
            }
            (self.room, self.idle_since) = (self.settings.max_messages, None);
            return Ok(Poll::Ready);
        }
        let once = self.cluster.watch.once;
        if once && self.splits.all.iter().all(|split| self.next_in(split).is_none()) {
            return Ok(Poll::Ended);
        }
        if once && self.idle_since.get_or_insert_with(Instant::now).elapsed() >= BOUNDED_WAIT {
            let servers = &self.settings.properties.servers;
            let cause = format!("it has records, but has sent none for {BOUNDED_WAIT:?}");
            return Err(Error::transient(format_args!("gave up on Kafka at {servers}"), cause));
        }
        Ok(Poll::Idle(pause))
    }

    pub fn next_chunk(&mut self) -> Result<Option<Taken>> {
        while let Some(messages) = self.take()? {
            if messages.has_records() {
                return Ok(Some(Taken { splits: messages.splits(), chunk: Box::new(messages) }));
            }
        }
        Ok(None)
    }

    /// The next messages of this batch. The first one past its limits is held for the next batch.
    fn take(&mut self) -> Result<Option<Messages>> {
        if self.room == 0 || self.is_lost {
            return Ok(None);
        }
        let Self { consumer, splits, held, positions, settings, latest_ends, .. } = self;
        let asked_end = |split: &Assigned| latest_ends.get(&split.partition).copied();
        let mut taken = std::mem::replace(held, Messages::new(&settings.columns));
        let (mut is_empty, mut is_lost) = (false, false);
        while taken.count() < self.room
            && taken.size() < CHUNK_BYTES
            && held.count() == 0
            && !is_empty
            && !is_lost
        {
            match receive(consumer) {
                Some(Ok(message)) => match splits.of(&message) {
                    Some(split) if message.offset() < split.limit.min(split.end) => {
                        taken.push(&split.partition, &message, settings.max_message_bytes);
                    }
                    Some(split) if is_misnumbered(consumer, &message, || asked_end(split)) => {
                        is_lost = true
                    }
                    Some(Assigned { partition, end, .. }) if message.offset() >= *end => {
                        let split = survey::list([(partition, Offset::End)].into_iter());
                        split.and_then(|split| consumer.pause(&split)).map_err(failed)?;
                        positions.advance(partition, Next::after(&message).up_to(*end));
                    }
                    Some(split) => {
                        held.push(&split.partition, &message, settings.max_message_bytes)
                    }
                    None => {}
                },
                Some(Err(KafkaError::PartitionEOF(number))) => self.drained.push(number),
                Some(Err(error)) => is_lost = loses_place(error)?,
                None => is_empty = true,
            }
        }
        let is_over = held.count() > 0 || is_empty;
        self.room = if is_over { 0 } else { self.room.saturating_sub(taken.count()) };
        taken.ends().for_each(|(partition, next)| self.positions.advance(partition, next));
        taken.shares().for_each(|(partition, share)| self.pacing.note_given(partition, share));
        if is_lost {
            self.lose_place();
        }

        if is_empty && !self.drained.is_empty() {
            self.pass_gaps()?;
        }
        self.keep_in_step(is_empty)?;
        Ok((taken.count() > 0).then_some(taken))
    }

    /// Pauses the partitions that are far ahead in event time, and resumes those that no longer are.
    fn keep_in_step(&mut self, is_queue_empty: bool) -> Result<()> {
        if !self.pacing.is_needed() {
            return Ok(());
        }
        let unread = Vec::from_iter(self.unread().map(|(of, left)| (of.clone(), left)));
        let Turns { pause, resume } =
            self.pacing.review(&unread, is_queue_empty.then(Instant::now));
        self.steer(&pause, BaseConsumer::pause)?;
        self.steer(&resume, BaseConsumer::resume)
    }

    fn steer(
        &self,
        partitions: &[Partition],
        action: fn(&BaseConsumer<Listener>, &TopicPartitionList) -> KafkaResult<()>,
    ) -> Result<()> {
        if partitions.is_empty() {
            return Ok(());
        }
        let list = survey::list(partitions.iter().map(|it| (it, Offset::End)));
        list.and_then(|list| action(&self.consumer, &list)).map_err(failed)
    }

    /// Moves past offsets that hold no record for us, such as the markers of transactions. Every
    /// message that the consumer has given up must have been taken, or be past the end.
    fn pass_gaps(&mut self) -> Result<()> {
        for (partition, next) in survey::unlist(&self.consumer.position().map_err(failed)?) {
            let end = self.splits.get(&partition).map_or(0, |split| split.end);
            self.positions.advance(&partition, next.up_to(end));
        }
        // Compaction can leave a gap at the very end, and the event of meeting it names no topic.
        for split in self.drained.drain(..).filter_map(|number| self.splits.only(number)) {
            let known = self.known_ends.get(&split.partition).copied().unwrap_or_default();
            self.positions.advance(&split.partition, known.up_to(split.end));
        }
        Ok(())
    }

    pub fn take_changes(&mut self) -> Result<Vec<(String, Option<String>)>> {
        self.positions.take_changes()
    }

    pub fn committed(&mut self) {
        let known = self.splits.partitions().filter_map(|partition| {
            Some((partition.clone(), self.positions.get(partition)?.offset))
        });
        self.mirror.note(known.collect());
        self.mirror.tick(&self.consumer, &self.settings.group);
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.mirror.finish(&self.consumer);
    }
}

/// After some errors librdkafka stops, and after others moves on to later records.
fn loses_place(error: KafkaError) -> Result<bool> {
    match error {
        KafkaError::MessageConsumptionFatal(_)
        | KafkaError::MessageConsumption(Code::TopicAuthorizationFailed) => Err(failed(error)),
        KafkaError::MessageConsumption(
            Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation,
        ) => Ok(true),
        // A broker that fails to read its own log says no more than "unknown".
        KafkaError::MessageConsumption(code) if is_damage(code) || code == Code::Unknown => {
            Ok(true)
        }
        // Connections mend themselves, and the survey tells the user if they do not.
        _ => {
            debug!("librdkafka: {error}");
            Ok(false)
        }
    }
}

fn failed(error: KafkaError) -> Error {
    failure("cannot read from Kafka", error)
}
