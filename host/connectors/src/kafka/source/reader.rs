//! The consumer of an open source: what it is assigned, and which of its messages a batch takes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset};
use tracing::{debug, info, warn};
use wasmhost_engine::connector::{Chunk, Poll, Watch};
use wasmhost_engine::{Error, Mistake, Result};

use super::Settings;
use super::lanes::{Assigned, Assignment, describe};
use super::messages::Messages;
use super::mirror::{self, Mirror};
use super::positions::{Extent, Partition, Positions};
use super::subscription::StartAt;
use super::survey::{self, Found};
use crate::kafka::client::{Closing, Listener, client};
use crate::kafka::cluster::{BOUNDED_WAIT, Cluster, explain};
use crate::kafka::native;

const CHUNK_BYTES: usize = 512 << 10;
/// How often to look for new topics and partitions, and to see that the cluster is still there.
const SURVEY_INTERVAL: Duration = Duration::from_secs(5);

/// A topic cannot be deleted, created, filled and fetched from in less.
const ID_INTERVAL: Duration = Duration::from_millis(200);

const DEFAULTS: [(&str, &str); 5] = [
    // Otherwise the search for the group's coordinator spins while all brokers are down.
    ("enable.sparse.connections", "false"),
    ("isolation.level", "read_committed"),
    // The default of a second would stall a consumer that has only just filled its queue.
    ("fetch.queue.backoff.ms", "5"),
    ("queued.max.messages.kbytes", "32768"),
    // A fetch that is waiting for data holds up any other request on its connection.
    ("fetch.wait.max.ms", "250"),
];

pub struct Reader {
    settings: Arc<Settings>,
    pub cluster: Cluster,
    consumer: Closing<BaseConsumer<Listener>>,
    positions: Positions,
    mirror: Mirror,
    lanes: Assignment,
    /// Messages that the consumer has given up, and that no batch has taken.
    held: Messages,
    /// How many more messages this batch may take.
    room: usize,
    /// Where each partition ended before the consumer was last told its place.
    known_ends: BTreeMap<Partition, i64>,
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
        let found = cluster.insist("look up the topics", || {
            survey::partitions(&cluster, &settings.subscription)
        })?;
        if let Some(missing) = found.missing.first() {
            let mistake =
                Mistake::new(format!("Kafka at {} has no {missing}", settings.properties.servers));
            return Err(mistake.help("check the name, or create it first").into());
        }
        let fixed = [
            ("group.id", settings.group.as_str()),
            // The default would skip lost records in silence.
            ("auto.offset.reset", "error"),
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
        ];
        let mut consumer: Closing<BaseConsumer<_>> =
            client(&settings.properties.config(&DEFAULTS, &fixed), Listener::default())?;
        let control = watch.control.clone();
        consumer.set_nonempty_callback(move || control.wake());
        let mut reader = Self {
            held: Messages::new(&settings.columns),
            settings,
            cluster,
            consumer,
            positions,
            mirror: Mirror::default(),
            lanes: Assignment::default(),
            room: 0,
            known_ends: BTreeMap::new(),
            drained: Vec::new(),
            is_lost: false,
            is_missing_reported: false,
            next_survey: Instant::now() + SURVEY_INTERVAL,
            ids_checked: Instant::now(),
            idle_since: None,
        };
        let extents = reader.settle(&found)?;
        let end = |extent: Extent| if watch.once { extent.end } else { i64::MAX };
        reader.assign(Assignment::new(
            extents.into_iter().map(|(partition, extent)| (partition, end(extent))),
        ))?;
        Ok(reader)
    }

    /// Gives each partition that was found a position that it can be read on from.
    fn settle(&mut self, found: &Found) -> Result<BTreeMap<Partition, Extent>> {
        let Self { cluster, consumer, settings, positions, .. } = self;
        // A partition that appears after the first start holds nothing that is older than the job.
        let place = |partition: &Partition| match positions.has_started {
            true => Ok(StartAt::Earliest),
            false => settings.start.place(&partition.topic, partition.number),
        };
        let places = found
            .partitions
            .keys()
            .map(|partition| Ok((partition, place(partition)?)))
            .collect::<Result<BTreeMap<_, _>>>()?;
        let (times, extents) = cluster.insist("look up the offsets", || {
            survey::introduce(consumer, found)?;
            let times = places.iter().filter_map(|(partition, place)| {
                Some((*partition, Offset::Offset(place.as_time()?)))
            });
            Ok((survey::offsets(consumer, times)?, survey::extents(consumer, found)?))
        })?;
        for (partition, extent) in &extents {
            let start = match places[partition] {
                StartAt::Earliest => extent.first,
                StartAt::Latest => extent.end,
                StartAt::Offset(offset) => offset,
                StartAt::Time(_) => times.get(partition).copied().unwrap_or(extent.end),
            };
            positions.settle(partition, extent, start, settings.fail_on_loss)?;
        }
        positions.has_started = true;
        self.known_ends = extents.iter().map(|(of, extent)| (of.clone(), extent.end)).collect();
        Ok(extents)
    }

    /// Has the consumer drop what it holds, and go on from the positions.
    fn assign(&mut self, lanes: Assignment) -> Result<()> {
        if !self.cluster.watch.once
            && (lanes.all.is_empty() || !lanes.partitions().eq(self.lanes.partitions()))
        {
            info!("{}", describe(&lanes));
        }
        let starts = lanes
            .all
            .iter()
            .filter_map(|lane| Some((&lane.partition, Offset::Offset(self.next_in(lane)?))));
        survey::list(starts).and_then(|starts| self.consumer.assign(&starts)).map_err(failed)?;
        (self.lanes, self.held, self.is_lost) =
            (lanes, Messages::new(&self.settings.columns), false);
        self.drained.clear();
        Ok(())
    }

    /// The offset to read next, unless this run has finished with the lane.
    fn next_in(&self, lane: &Assigned) -> Option<i64> {
        self.positions.next(&lane.partition).filter(|next| *next < lane.end)
    }

    /// The consumer would read on in a topic that was created again, from the old one's offset.
    fn has_the_same_topics(&mut self) -> bool {
        if self.is_lost || self.ids_checked.elapsed() < ID_INTERVAL {
            return !self.is_lost;
        }
        self.ids_checked = Instant::now();

        // A cluster that does not answer has not sent anything new either.
        let described = self.cluster.describe(&self.lanes.topics()).unwrap_or_default();
        self.lanes.partitions().all(|partition| {
            described
                .get(&*partition.topic)
                .is_none_or(|now| self.positions.is_same_topic(partition, &now.id))
        })
    }

    /// Looks for changes in the cluster. If it does not answer, gives the time to wait for it.
    fn survey(&mut self) -> Result<Duration> {
        let found = match self.cluster.attempt("look up the topics", || {
            survey::partitions(&self.cluster, &self.settings.subscription)
        })? {
            Ok(found) => found,
            Err(pause) => {
                self.next_survey = Instant::now() + pause;
                return Ok(pause);
            }
        };
        self.next_survey = Instant::now() + SURVEY_INTERVAL;
        match (
            found.missing.first(),
            std::mem::replace(&mut self.is_missing_reported, !found.missing.is_empty()),
        ) {
            (Some(missing), _) if self.cluster.watch.once => {
                return Err(Error::Failed(format!("{missing} has been deleted")));
            }
            (Some(missing), false) => warn!("{missing} has been deleted; waiting for it"),
            _ => {}
        }
        let is_known =
            |(partition, id): (&Partition, &String)| self.positions.is_same_topic(partition, id);
        if self.is_lost
            || !found.partitions.keys().eq(self.lanes.partitions())
            || !found.partitions.iter().all(is_known)
        {
            let partitions = self.settle(&found)?.into_keys();
            let new_end = if self.cluster.watch.once { 0 } else { i64::MAX };
            let end =
                |partition: &Partition| self.lanes.get(partition).map_or(new_end, |lane| lane.end);
            self.assign(Assignment::new(
                partitions.map(|partition| (partition.clone(), end(&partition))),
            ))?;
        }
        Ok(Duration::ZERO)
    }

    pub fn poll(&mut self) -> Result<Poll> {
        self.mirror.tick(&self.consumer, &self.settings.group);
        if Instant::now() >= self.next_survey {
            self.survey()?;
        }
        if self.held.count() == 0 {
            // With no room below the limits, the first message that there is gets held.
            self.lanes.all.iter_mut().for_each(|lane| lane.limit = 0);
            self.room = 1;
            self.take()?;
        }
        if self.held.count() > 0 {
            for Assigned { partition, limit, .. } in &mut self.lanes.all {
                *limit = native::last_known_end(
                    self.consumer.client(),
                    &partition.topic,
                    partition.number,
                )
                .unwrap_or(0);
            }
            if !self.has_the_same_topics() {
                self.is_lost = true;
                return Ok(Poll::Idle(self.survey()?.min(mirror::INTERVAL)));
            }
            (self.room, self.idle_since) = (self.settings.most_messages, None);
            return Ok(Poll::Ready);
        }
        let once = self.cluster.watch.once;
        if once && self.lanes.all.iter().all(|lane| self.next_in(lane).is_none()) {
            return Ok(Poll::Ended);
        }
        if once && self.idle_since.get_or_insert_with(Instant::now).elapsed() >= BOUNDED_WAIT {
            let servers = &self.settings.properties.servers;
            return Err(Error::Failed(format!(
                "gave up on Kafka at {servers}: it has records, but has sent none for \
                 {BOUNDED_WAIT:?}"
            )));
        }
        Ok(Poll::Idle(
            self.next_survey.saturating_duration_since(Instant::now()).min(mirror::INTERVAL),
        ))
    }

    /// The next messages of this batch. The first one past its limits is held for the next batch.
    pub fn take(&mut self) -> Result<Option<Messages>> {
        if self.room == 0 {
            return Ok(None);
        }
        let Self { consumer, lanes, held, positions, settings, .. } = self;
        let (mut taken, mut is_empty) =
            (std::mem::replace(held, Messages::new(&settings.columns)), false);
        while taken.count() < self.room
            && taken.size() < CHUNK_BYTES
            && held.count() == 0
            && !is_empty
        {
            match receive(consumer) {
                Some(Ok(message)) => match lanes.of(&message) {
                    Some(Assigned { partition, end, .. }) if message.offset() >= *end => {
                        let lane = survey::list([(partition, Offset::End)].into_iter());
                        lane.and_then(|lane| consumer.pause(&lane)).map_err(failed)?;
                        positions.advance(partition, *end);
                    }
                    Some(lane) if message.offset() >= lane.limit => {
                        held.push(&lane.partition, &message)
                    }
                    Some(lane) => taken.push(&lane.partition, &message),
                    None => {}
                },
                Some(Err(KafkaError::PartitionEOF(number))) => self.drained.push(number),
                Some(Err(KafkaError::MessageConsumption(
                    Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation,
                ))) => {
                    (self.is_lost, self.next_survey) = (true, Instant::now());
                }
                Some(Err(error)) => check(error)?,
                None => is_empty = true,
            }
        }
        self.room = if held.count() > 0 || is_empty { 0 } else { self.room - taken.count() };
        taken.ends().for_each(|(partition, next)| self.positions.advance(partition, next));

        if is_empty && !self.drained.is_empty() {
            self.pass_gaps()?;
        }
        Ok((taken.count() > 0).then_some(taken))
    }

    /// Moves past offsets that hold no record for us, such as the markers of transactions. Every
    /// message that the consumer has given up must have been taken, or be past the end.
    fn pass_gaps(&mut self) -> Result<()> {
        for (partition, next) in survey::unlist(&self.consumer.position().map_err(failed)?) {
            let end = self.lanes.get(&partition).map_or(0, |lane| lane.end);
            self.positions.advance(&partition, next.min(end));
        }
        // Compaction can leave a gap at the very end, and the event of meeting it names no topic.
        for lane in self.drained.drain(..).filter_map(|number| self.lanes.only(number)) {
            let known = self.known_ends.get(&lane.partition).copied().unwrap_or(0);
            self.positions.advance(&lane.partition, known.min(lane.end));
        }
        Ok(())
    }

    /// The partitions that this run may read on in, each with the offset to read next.
    pub fn unfinished(&self) -> impl Iterator<Item = (&Partition, i64)> {
        self.lanes.all.iter().filter_map(|lane| Some((&lane.partition, self.next_in(lane)?)))
    }

    /// The partitions that have more to read, or that the consumer has not heard from yet.
    pub fn behind(&self) -> impl Iterator<Item = &Partition> {
        let is_behind = |lane: &&Assigned| {
            self.next_in(lane).is_some_and(|next| self.end_of(lane).is_none_or(|end| next < end))
        };
        self.lanes.all.iter().filter(is_behind).map(|lane| &lane.partition)
    }

    /// How many offsets are still to be read, in all partitions.
    pub fn lag(&self) -> u64 {
        let lag = |lane: &Assigned| {
            let end = self.end_of(lane).or(self.known_ends.get(&lane.partition).copied());
            u64::try_from(end? - self.next_in(lane)?).ok()
        };
        self.lanes.all.iter().filter_map(lag).sum()
    }

    /// Where this run stops in it, or else where it ended at the last fetch.
    fn end_of(&self, Assigned { partition, end, .. }: &Assigned) -> Option<i64> {
        let client = self.consumer.client();
        let known = || native::last_known_end(client, &partition.topic, partition.number);
        if *end < i64::MAX { Some(*end) } else { known() }
    }

    pub fn take_changes(&mut self) -> Result<Vec<(String, Option<String>)>> {
        self.positions.take_changes()
    }

    pub fn committed(&mut self) {
        let known = self
            .lanes
            .partitions()
            .filter_map(|partition| Some((partition.clone(), self.positions.next(partition)?)));
        self.mirror.note(known.collect());
        self.mirror.tick(&self.consumer, &self.settings.group);
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.mirror.finish(&self.consumer);
    }
}

/// The next message or error. `None` only if the queue is empty, so that its next item wakes us.
fn receive(consumer: &BaseConsumer<Listener>) -> Option<KafkaResult<BorrowedMessage<'_>>> {
    let reports = || consumer.context().reports.load(Ordering::Relaxed);
    loop {
        let before = reports();
        match consumer.poll(Duration::ZERO) {
            None if reports() != before => {}
            received => return received,
        }
    }
}

/// After one of these librdkafka may move on to later records, which would lose some.
fn check(error: KafkaError) -> Result<()> {
    match error {
        KafkaError::MessageConsumptionFatal(_)
        | KafkaError::MessageConsumption(
            Code::BadCompression
            | Code::BadMessage
            | Code::NotImplemented
            | Code::TopicAuthorizationFailed,
        ) => Err(failed(error)),
        // Connections mend themselves, and the survey tells the user if they do not.
        _ => {
            debug!("librdkafka: {error}");
            Ok(())
        }
    }
}

fn failed(error: KafkaError) -> Error {
    Error::Failed(format!("cannot read from Kafka: {}", explain(&error)))
}
