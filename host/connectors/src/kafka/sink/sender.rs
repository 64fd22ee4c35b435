//! One producer: it sends messages and finds out what became of them.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{
    BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext, PurgeConfig,
};
use rdkafka::{ClientContext, Message as _, TopicPartitionList};
use tracing::debug;
use wasmhost_core::{Error, Result, lock};

use super::outbox::Message;
use super::throttle::{self, Throttle};
use crate::kafka::client::{Closing, client};
use crate::kafka::cluster::{CALL, Cluster, explain, refresh};

const DEFAULTS: [(&str, &str); 5] = [
    // Java's, so that a key goes to the same partition as from any other producer.
    ("partitioner", "murmur2_random"),
    ("enable.idempotence", "true"),
    // A batch comes all at once, so there is nothing to wait for.
    ("linger.ms", "2"),
    // A transaction that follows hard on another is told to try again.
    ("retry.backoff.ms", "5"),
    // As long as the transaction lasts, or without one for ever.
    ("message.timeout.ms", "0"),
];

/// How long a transaction may last. By default, long enough that few batches need a second.
pub fn transaction_timeout(cluster: &Cluster) -> Duration {
    let millis = cluster.properties.number("transaction.timeout.ms").unwrap_or(300_000);
    Duration::from_millis(millis as u64)
}

pub struct Sender {
    producer: Arc<Closing<BaseProducer<Receipts>>>,
    id: Option<String>,
    /// A call has not returned, so no other can be made.
    pub is_stuck: bool,
}

/// What came back from the brokers.
#[derive(Default)]
pub struct Receipts {
    /// The number of each message that was not delivered, and why.
    failures: Mutex<Vec<(usize, Code)>>,
    has_failures: AtomicBool,
    count: AtomicU64,
    /// The topic that holds the mark, and where its partition 0 is known to have got to.
    marked_topic: String,
    reached: AtomicI64,
    throttle: Throttle,
}

/// Whether a step of a transaction went through, or the transaction must be aborted and repeated.
pub type Step = Result<(), String>;

impl Sender {
    /// With a transactional `id`, this fences every earlier producer of that id and settles its
    /// transaction.
    pub fn new(
        cluster: &Cluster,
        id: Option<&str>,
        marked_topic: &str,
        request_bytes: usize,
    ) -> Result<Self> {
        let request_bytes = request_bytes.to_string();
        let queue_kib = (cluster.properties.max_message_bytes() / 512).max(32 << 10).to_string();
        let [timeout, interval] =
            [transaction_timeout(cluster), throttle::INTERVAL].map(|it| it.as_millis().to_string());
        let mut fixed = vec![
            ("batch.size", request_bytes.as_str()),
            ("transaction.timeout.ms", &timeout),
            ("statistics.interval.ms", &interval),
        ];
        fixed.extend(id.map(|id| ("transactional.id", id)));
        let defaults = [&DEFAULTS[..], &[("queue.buffering.max.kbytes", &queue_kib)]].concat();
        let config = cluster.properties.config(&defaults, &fixed);
        let receipts = Receipts { marked_topic: marked_topic.into(), ..Receipts::default() };
        let sender = Self {
            producer: Arc::new(client(config, receipts)?),
            is_stuck: false,
            id: id.map(str::to_owned),
        };
        sender.keep_polling();
        if let Some(id) = id {
            let action =
                format!("begin transactions as `{id}` (delivery = 'at-least-once' needs none)");
            cluster.insist(&action, || sender.producer.init_transactions(CALL))?;
        }
        Ok(sender)
    }

    /// Between batches, its statistics would otherwise pile up.
    fn keep_polling(&self) {
        let producer = Arc::downgrade(&self.producer);
        let _ = std::thread::Builder::new().spawn(move || {
            while producer.upgrade().map(|it| it.poll(Duration::from_millis(1))).is_some() {
                std::thread::sleep(throttle::INTERVAL);
            }
        });
    }

    pub fn throttle(&self) -> &Throttle {
        &self.producer.context().throttle
    }

    /// How long a call that was made `since` then has gone unanswered for no known reason. A job
    /// that is to stop does not wait for a quota.
    fn silence(&self, cluster: &Cluster, since: Instant) -> Duration {
        let control = &cluster.watch.control;
        if control.is_stopping() {
            return since.elapsed();
        }
        let silence = self.throttle().unexplained(since);
        if silence < CALL {
            control.monitor().note_progress();
        }
        silence
    }

    /// Makes a transactional call until it is answered. Without transactions it does nothing.
    pub fn step(
        &self,
        cluster: &Cluster,
        call: impl Fn(&BaseProducer<Receipts>) -> KafkaResult<()>,
    ) -> Result<Step> {
        if self.id.is_none() {
            return Ok(Ok(()));
        }
        // The crate would take a report that is waiting for a message, and flush for 100 ms.
        self.producer.poll(Duration::ZERO);
        let outcome = cluster.insist("finish a transaction", || match call(&self.producer) {
            Err(KafkaError::Transaction(error))
                if error.txn_requires_abort() && !is_denial(error.code()) =>
            {
                Ok(Err(error.string()))
            }
            other => other.map(Ok),
        });
        outcome.map_err(|error| self.fatal().unwrap_or(error))
    }

    /// Adds offsets to the transaction. librdkafka does not keep to this call's timeout, and never
    /// returns from it if its coordinator leaves the cluster, so it is made on another thread.
    pub fn add_offsets(
        &mut self,
        cluster: &Cluster,
        offsets: (TopicPartitionList, ConsumerGroupMetadata),
    ) -> Result<Step> {
        let (offsets, is_stuck) = (Arc::new(offsets), Cell::new(false));
        let step = self.step(cluster, |_| {
            let (producer, offsets, (answer, answered)) =
                (self.producer.clone(), offsets.clone(), mpsc::channel());
            // It may share a throttled connection with the messages, and a timeout aborts them.
            let (began, timeout) = (Instant::now(), transaction_timeout(cluster));
            let call = move || {
                answer.send(producer.send_offsets_to_transaction(&offsets.0, &offsets.1, timeout))
            };
            let _ = std::thread::Builder::new().spawn(call);
            while self.silence(cluster, began) < CALL * 2 {
                match answered.recv_timeout(CALL / 4) {
                    Ok(answer) => return answer,
                    Err(RecvTimeoutError::Timeout) => self.producer.poll(Duration::ZERO),
                    Err(RecvTimeoutError::Disconnected) => break,
                }
            }
            is_stuck.set(true);
            Ok(())
        })?;
        self.is_stuck = is_stuck.get();
        Ok(if self.is_stuck { Err("the coordinator does not answer".into()) } else { step })
    }

    /// Queues a message. False if an earlier one has failed, so that there is no point in more.
    pub fn send(&self, cluster: &Cluster, number: usize, message: &Message) -> Result<bool> {
        let add = |all: OwnedHeaders, (key, value): &(&str, Option<&[u8]>)| {
            all.insert(Header { key, value: *value })
        };
        let mut record = BaseRecord {
            topic: message.topic,
            partition: message.partition,
            key: message.key,
            payload: message.value,
            timestamp: message.timestamp_ms,
            headers: (!message.headers.is_empty())
                .then(|| message.headers.iter().fold(OwnedHeaders::new(), add)),
            delivery_opaque: number,
        };
        while let Err((error, returned)) = self.producer.send(record) {
            match error.rdkafka_error_code().unwrap_or(Code::Fail) {
                Code::QueueFull if self.producer.in_flight_count() == 0 => {
                    return Err(Error::Failed(
                        "a message is larger than kafka.queue.buffering.max.kbytes".into(),
                    ));
                }
                Code::QueueFull => self.drain(cluster, self.producer.in_flight_count() * 3 / 4)?,
                code => {
                    self.fail(number, code);
                    break;
                }
            }
            record = returned;
        }
        Ok(!self.producer.context().has_failures.load(Ordering::Relaxed))
    }

    /// Counts a message as not delivered.
    pub fn fail(&self, number: usize, code: Code) {
        self.producer.context().fail(number, code);
    }

    /// Waits until all that was queued is answered for, and gives the messages that failed.
    pub fn flush(&self, cluster: &Cluster) -> Result<Vec<(usize, Code)>> {
        self.drain(cluster, 0)?;
        self.fatal().map_or(Ok(()), Err)?;
        let receipts = self.producer.context();
        receipts.has_failures.store(false, Ordering::Relaxed);
        let failures = std::mem::take(&mut *lock(&receipts.failures));
        match failures.iter().find(|(_, code)| is_denial(*code)) {
            Some((_, code)) => Err(Error::caused("cannot write to Kafka", *code)),
            None => Ok(failures),
        }
    }

    /// Waits until at most so many messages are unanswered. The crate's own flush looks only every
    /// 100 ms, and hears no signal.
    pub fn drain(&self, cluster: &Cluster, max_left: i32) -> Result<()> {
        let count = || self.producer.context().count.load(Ordering::Relaxed);
        let (mut answered, mut since) = (count(), Instant::now());
        while self.producer.in_flight_count() > max_left {
            self.producer.poll(Duration::from_millis(1));
            if self.producer.context().has_failures.load(Ordering::Relaxed) {
                // It must block: a purge that lags behind would strike the next attempt's messages.
                self.producer.purge(PurgeConfig::default().queue());
            }
            if count() > answered {
                (answered, since) = (count(), Instant::now());
                cluster.answered();
            }
            let silence = self.silence(cluster, since);
            if silence >= CALL {
                self.fatal().map_or(Ok(()), Err)?;
                let symptom = "no broker takes the messages; has their partition no leader, or \
                               has their topic been deleted?";
                let pause = cluster.tolerate("send", Instant::now() - silence, symptom)?;
                self.producer.poll(pause.min(CALL / 4));
            } else if since.elapsed() >= CALL {
                self.producer.poll(CALL / 20);
            }
        }
        Ok(())
    }

    /// Asks how many partitions a topic has, which also brings the producer up to date.
    pub fn partitions(&self, cluster: &Cluster, topic: &str) -> Result<i32> {
        cluster.insist("look up a topic", || refresh(self.producer.client(), topic))
    }

    /// An offset at the end of the marked topic's first partition, so that the mark shows no lag.
    pub fn reached(&self) -> i64 {
        self.producer.context().reached.load(Ordering::Relaxed)
    }

    pub fn is_fenced(&self) -> bool {
        matches!(
            self.producer.client().fatal_error(),
            Some((Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch, _))
        )
    }

    pub fn fatal(&self) -> Option<Error> {
        let (code, reason) = self.producer.client().fatal_error()?;
        let cause = KafkaError::Global(code);
        let message = match &self.id {
            Some(id) if self.is_fenced() => {
                format!(
                    "this job was fenced: another copy of it has begun to write as `{id}`. Nothing \
                     was lost or repeated; give each job that shares a topic its own --name"
                )
            }
            _ => format!("cannot write to Kafka: {} ({reason})", explain(&cause)),
        };
        Some(Error::External { message, cause: cause.into(), is_transient: false })
    }
}

/// No row is to blame for these, and no second try will help.
fn is_denial(code: Code) -> bool {
    matches!(
        code,
        Code::TopicAuthorizationFailed
            | Code::GroupAuthorizationFailed
            | Code::ClusterAuthorizationFailed
            | Code::UnknownTopic
    )
}

impl Receipts {
    fn fail(&self, number: usize, code: Code) {
        lock(&self.failures).push((number, code));
        self.has_failures.store(true, Ordering::Relaxed);
    }
}

impl ClientContext for Receipts {
    fn log(&self, _: RDKafkaLogLevel, _: &str, message: &str) {
        debug!("librdkafka: {message}");
    }

    fn stats_raw(&self, statistics: &[u8]) {
        self.throttle.note(statistics);
    }
}

impl ProducerContext for Receipts {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult, number: usize) {
        self.count.fetch_add(1, Ordering::Relaxed);
        match result {
            Ok(message) if message.partition() == 0 && message.topic() == self.marked_topic => {
                // Past the message, and past the marker that will end its transaction.
                self.reached.fetch_max(message.offset() + 2, Ordering::Relaxed);
            }
            Ok(_) => {}
            Err((error, _)) => self.fail(number, error.rdkafka_error_code().unwrap_or(Code::Fail)),
        }
    }
}
