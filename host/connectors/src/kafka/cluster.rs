//! Reaching a cluster, and waiting for one that cannot be reached.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::{Duration, Instant};

use rdkafka::ClientContext;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::Client;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use tracing::{info, warn};
use wasmhost_core::connector::Watch;
use wasmhost_core::outage::{BOUNDED_WAIT, pause};
use wasmhost_core::{Diagnostic, Error, Result, lock};

use super::client::{Closing, Complaint, Listener, client, hear_reports};
use super::native::{self, Description};
use super::properties::Properties;

/// The longest that any call blocks, and so the longest that a signal goes unheard.
pub const CALL: Duration = Duration::from_secs(2);

pub struct Cluster {
    pub properties: Properties,
    pub watch: Watch,
    /// Asks about topics and offsets, and hears why connections fail. It fetches nothing, so its
    /// questions never wait behind a fetch.
    pub probe: Closing<BaseConsumer<Listener>>,
    /// A login that has worked once and fails later may be the broker's fault, and is waited for.
    has_answered: Cell<bool>,
    outage: Cell<Option<Outage>>,
}

#[derive(Clone, Copy)]
struct Outage {
    began: Instant,
    /// What the monitor has been told that the job waits for.
    reported: Option<&'static str>,
}

impl Cluster {
    pub fn new(properties: &Properties, watch: &Watch) -> Result<Self> {
        let probe = client(
            properties.config(&[], &[("allow.auto.create.topics", "false")]),
            Listener::default(),
        )?;
        Ok(Self {
            properties: properties.clone(),
            watch: watch.clone(),
            probe,
            has_answered: false.into(),
            outage: None.into(),
        })
    }

    /// Repeats `call` until it succeeds, or until there is no point. `action` completes "cannot …".
    pub fn insist<T>(&self, action: &str, mut call: impl FnMut() -> KafkaResult<T>) -> Result<T> {
        loop {
            let began = Instant::now();
            match call() {
                Ok(answer) => {
                    self.answered();
                    return Ok(answer);
                }
                Err(error) => self.watch.control.pause(self.tolerate_error(action, began, &error)?),
            }
        }
    }

    /// As [`tolerate`](Self::tolerate), unless the error is for good.
    pub fn tolerate_error(
        &self,
        action: &str,
        since: Instant,
        error: &KafkaError,
    ) -> Result<Duration> {
        let servers = &self.properties.servers;
        match failure(format_args!("Kafka at {servers}: cannot {action}"), error.clone()) {
            failure if failure.is_transient() => self.tolerate(action, since, &explain(error)),
            failure => Err(failure),
        }
    }

    /// Notes that the cluster has answered.
    pub fn answered(&self) {
        self.has_answered.set(true);
        if let Some(awaited) = self.outage.take().and_then(|outage| outage.reported) {
            info!("Kafka at {} is back", self.properties.servers);
            self.watch.control.monitor().note_outage(awaited, false);
        }
    }

    /// Notes that something has not worked `since` then, and gives the time to wait for it.
    pub fn tolerate(&self, action: &str, since: Instant, symptom: &str) -> Result<Duration> {
        self.probe.poll(Duration::from_millis(5));
        hear_reports(&self.probe);
        let heard = lock(&self.probe.context().complaint).take();
        if let Some(Complaint { cause, .. }) =
            heard.as_ref().filter(|it| it.is_login && !self.has_answered.get())
        {
            return Err(Diagnostic::new(format!(
                "cannot log in to Kafka at {}: {cause}",
                self.properties.servers
            ))
            .into());
        }
        self.wait_for("Kafka", action, since, heard.as_ref().map_or(symptom, |it| &it.cause))
    }

    /// As [`tolerate`](Self::tolerate), for a leaderless partition in a cluster that answers.
    pub fn tolerate_leaderless(&self, partition: impl Display, since: Instant) -> Result<Duration> {
        let action = format!("read {partition}");
        self.wait_for("Kafka to elect a leader", &action, since, "it has no leader")
    }

    pub fn has_outage(&self) -> bool {
        self.outage.get().is_some()
    }

    fn wait_for(
        &self,
        awaited: &'static str,
        action: &str,
        since: Instant,
        cause: &str,
    ) -> Result<Duration> {
        if self.watch.control.is_stopping() {
            return Err(Error::Stopped);
        }
        let mut outage = self.outage.get().unwrap_or(Outage { began: since, reported: None });
        let (servers, lasted) = (&self.properties.servers, outage.began.elapsed());
        if self.watch.once && lasted >= BOUNDED_WAIT {
            let what = format!("gave up on Kafka at {servers} after {BOUNDED_WAIT:?}");
            return Err(Error::transient(format_args!("{what}: cannot {action}"), cause));
        }
        // A coordinator that is still loading, or a leader that has moved, is no news.
        if outage.reported != Some(awaited) && lasted >= CALL {
            warn!("waiting for Kafka at {servers}: cannot {action}: {cause}");
            let monitor = self.watch.control.monitor();
            monitor.note_outage(awaited, true);
            if let Some(earlier) = outage.reported.replace(awaited) {
                monitor.note_outage(earlier, false);
            }
        }
        self.outage.set(Some(outage));
        Ok(pause(lasted))
    }

    /// Those of `topics` that exist.
    pub fn describe(&self, topics: &[String]) -> KafkaResult<BTreeMap<String, Description>> {
        hear_reports(&self.probe);
        let client = self.probe.client();
        // librdkafka asks the broker that it last heard named as the controller, even if that one
        // is gone, until some other answer names another.
        let ask_another =
            |_: &_| _ = client.fetch_metadata(topics.first().map(|it| &**it), CALL / 4);
        let described =
            native::describe(client, topics, CALL).inspect_err(ask_another)?.into_iter();
        let existing =
            described.filter(|(_, found)| !matches!(found, Err(Code::UnknownTopicOrPartition)));
        existing
            .map(|(name, found)| Ok((name, found.map_err(KafkaError::MetadataFetch)?)))
            .collect()
    }

    pub fn topic_names(&self) -> KafkaResult<Vec<String>> {
        let metadata = self.probe.client().fetch_metadata(None, CALL)?;
        Ok(metadata.topics().iter().map(|topic| topic.name().to_owned()).collect())
    }

    /// Creates `topic` if it is absent, with the broker's defaults, and waits until it is known.
    /// False if no topic may have that name, as `a_b` may not where there is an `a.b`.
    pub fn ensure(&self, topic: &str) -> Result<bool> {
        let exists = || Ok(!self.describe(&[topic.to_owned()])?.is_empty());
        if self.insist(&format!("look up topic `{topic}`"), exists)? {
            return Ok(true);
        }
        let admin: Closing<AdminClient<_>> =
            client(self.properties.config(&[], &[]), Listener::default())?;
        let (new, options) = (
            NewTopic::new(topic, -1, TopicReplication::Fixed(-1)),
            AdminOptions::new().request_timeout(Some(CALL)),
        );
        let create =
            || match futures_executor::block_on(admin.create_topics([&new], &options))?.pop() {
                Some(Err((_, Code::InvalidTopic))) => Ok(false),
                Some(Err((_, code))) if code != Code::TopicAlreadyExists => {
                    Err(KafkaError::AdminOp(code))
                }
                _ if exists()? => Ok(true),
                _ => Err(KafkaError::AdminOp(Code::UnknownTopicOrPartition)),
            };
        let created = self.insist(&format!("create topic `{topic}`"), create)?;
        if created {
            info!("created topic `{topic}`");
        }
        Ok(created)
    }
}

/// Has a client ask about a topic now, and not in some minutes. Gives its number of partitions.
pub fn refresh(client: &Client<impl ClientContext>, topic: &str) -> KafkaResult<i32> {
    let metadata = client.fetch_metadata(Some(topic), CALL)?;
    let count = metadata.topics().first().map_or(0, |topic| topic.partitions().len());
    if count > 0 {
        Ok(count as i32)
    } else {
        Err(KafkaError::MetadataFetch(Code::UnknownTopicOrPartition))
    }
}

/// An error that reads "`what`: `cause`", and says whether trying again may help.
pub fn failure(what: impl Display, cause: KafkaError) -> Error {
    let message = format!("{what}: {}", explain(&cause));
    Error::External { message, is_transient: !is_for_good(&cause), cause: cause.into() }
}

/// Whether trying again cannot help.
pub fn is_for_good(error: &KafkaError) -> bool {
    if let KafkaError::Transaction(error) = error {
        return !error.is_retriable();
    }
    matches!(
        error.rdkafka_error_code().or(if let KafkaError::AdminOp(code) = error {
            Some(*code)
        } else {
            None
        }),
        Some(
            Code::Fatal
                | Code::TopicAuthorizationFailed
                | Code::GroupAuthorizationFailed
                | Code::ClusterAuthorizationFailed
                | Code::PolicyViolation
                | Code::InvalidTopic
                | Code::InvalidReplicationFactor
                | Code::UnsupportedFeature
                | Code::UnsupportedVersion
        )
    )
}

pub fn explain(error: &KafkaError) -> String {
    match error {
        KafkaError::Transaction(error) => error.string(),
        KafkaError::AdminOp(code) => code.to_string(),
        other => {
            other.rdkafka_error_code().map_or_else(|| other.to_string(), |code| code.to_string())
        }
    }
}
