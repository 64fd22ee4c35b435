//! A topic as a sink: staged in an outbox, and published in transactions with the batch's mark.
//!
//! The `encoder` makes messages, with a `payload` for whole rows, and they wait in the `outbox`. The
//! `publisher` has a `sender` send them with one of the `marks`, at a `pace` that ends each transaction
//! in time, whatever the broker's `throttle`. `blame` finds the messages that the broker refuses.
//! A `replacement` sends the last message of each key, and tombstones for the keys that are gone.

mod blame;
mod encoder;
mod marks;
mod outbox;
mod pace;
mod payload;
mod publisher;
mod replacement;
mod sender;
mod throttle;

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

pub use encoder::is_message;
use wasmhost_core::checksum::{self, Summing};
use wasmhost_core::connector::{
    CommitId, Condition, Context, Encoder, Opening, Refused, Replacement, Sink, SinkStatus, Staged,
    Watch,
};
use wasmhost_core::declaration::{OptionReader, OutputMode, one_of};
use wasmhost_core::output::Output;
use wasmhost_core::{Diagnostic, Error, IoContext, Result, counted, disk, from_json};

use self::encoder::MessageEncoder;
use self::marks::MarkStore;
use self::outbox::Messages;
use self::publisher::{Left, Publisher};
use self::replacement::{KafkaReplacement, LiveKeys};
use super::cluster::Cluster;
use super::properties::Properties;

/// Holds the marks of sinks whose rows choose their own topics. It never holds a message.
const TOPIC_FOR_MARKS: &str = "wasmhost.marks";

pub struct KafkaSink {
    properties: Properties,
    encoder: Arc<MessageEncoder>,
    /// The transactional id, which also names the group that holds the mark.
    id: String,
    is_transactional: bool,
    /// Each message replaces the last one with its key.
    is_keyed: bool,
    watch: Watch,
    folder: PathBuf,
    outbox: Option<Summing<File>>,
    /// The outbox to be published was written by this process, or checked by it.
    is_trusted: bool,
    publisher: Option<Publisher>,
}

impl KafkaSink {
    pub fn new(output: &Output, options: &mut OptionReader, context: &Context) -> Option<Self> {
        let properties = Properties::new(options);
        let max_bytes = properties.as_ref().map_or(0, Properties::max_message_bytes);
        let encoder = MessageEncoder::new(output, max_bytes, options, context);
        let is_transactional = options
            .get("delivery", one_of(&[("exactly-once", true), ("at-least-once", false)]))
            .unwrap_or(true);
        let (properties, encoder) = properties.zip(encoder)?;
        let target = encoder.topic.clone().unwrap_or_else(|| output.declaration.name.key());
        let id = properties
            .get("transactional.id")
            .map_or_else(|| format!("wasmhost.{}.to.{target}", context.job), str::to_owned);
        Some(Self {
            properties,
            encoder: Arc::new(encoder),
            id,
            is_transactional,
            is_keyed: match output.mode {
                OutputMode::Append => !output.declaration.primary_key.is_empty(),
                OutputMode::Update => true,
                OutputMode::Complete => output.key.is_some(),
            },
            watch: Watch { once: true, control: Default::default() },
            folder: PathBuf::new(),
            outbox: None,
            is_trusted: false,
            publisher: None,
        })
    }

    /// Its brokers, its topic if it has only one, and what it writes as.
    pub fn writes(&self) -> (&str, Option<&str>, &str) {
        (&self.properties.servers, self.encoder.topic.as_deref(), &self.id)
    }

    /// The topic whose messages can be replaced.
    fn keyed_topic(&self) -> Result<&str, Diagnostic> {
        let topic = self.encoder.topic.as_deref().filter(|_| self.is_keyed);
        topic.ok_or_else(|| {
            let problem = "Kafka cannot take messages back, unless they have keys and one `topic`";
            let help =
                "write to a new topic; or for a query with state, pass --keep-output to `rebuild`";
            Diagnostic::new(problem).help(help)
        })
    }

    fn outbox_of(&self, batch: &CommitId) -> PathBuf {
        self.folder.join(batch.to_string())
    }

    fn publisher(&mut self) -> Result<&mut Publisher> {
        self.publisher
            .as_mut()
            .ok_or_else(|| Error::Internal("a sink was used before it was opened".into()))
    }
}

impl Sink<Messages> for KafkaSink {
    fn encoder(&self) -> Arc<dyn Encoder<Messages>> {
        self.encoder.clone()
    }

    /// Its mark is with the brokers.
    fn peek(&self) -> Result<SinkStatus> {
        Ok(SinkStatus::Unmarked)
    }

    fn open(&mut self, opening: &Opening) -> Result<SinkStatus> {
        (self.folder, self.watch) = (opening.folder.clone(), opening.watch.clone());
        let cluster = Cluster::new(&self.properties, opening.watch)?;
        let (topic, id) =
            (self.encoder.topic.as_deref(), self.is_transactional.then_some(self.id.as_str()));
        let is_needed = topic.is_some() || id.is_some();
        let topic = topic.unwrap_or(TOPIC_FOR_MARKS);
        if is_needed && !cluster.ensure(topic)? {
            return Err(Diagnostic::new(format!(
                "Kafka allows no topic `{topic}`; one may differ from it only in `.` and `_`"
            ))
            .into());
        }
        if let Some(id) = id {
            // A start that is bound to be refused must not fence the job that is rightly running.
            let status = MarkStore::new(&cluster, id, topic, false)?.read(&cluster)?.status();
            if status.mark().is_some_and(|mark| opening.is_refused_for(mark)) {
                return Ok(status);
            }
        }
        self.encoder.open(opening.watch)?;
        let (publisher, status) = Publisher::open(cluster, topic, id)?;
        self.publisher = Some(publisher);
        Ok(status)
    }

    fn discard(&mut self) -> Result<()> {
        disk::empty_folder(&self.folder)
    }

    fn write(&mut self, batch: &CommitId, messages: Messages) -> Result<()> {
        let path = self.outbox_of(batch);
        let outbox = match &mut self.outbox {
            _ if messages.is_empty() => return Ok(()),
            Some(outbox) => outbox,
            none => none.insert(Summing::new(File::create(&path).doing("create", &path)?)),
        };
        outbox.write_all(&messages).doing("write", &path)
    }

    fn stage(&mut self, batch: &CommitId) -> Result<Option<Staged>> {
        let Some((outbox, sum)) = self.outbox.take().map(Summing::finish) else { return Ok(None) };
        self.is_trusted = true;
        outbox.sync_all().doing("sync", &self.outbox_of(batch))?;
        disk::sync(&self.folder)?;
        self.publisher()?.freshen_mark()?;
        Left::all(sum).staged().map(Some)
    }

    fn publish(&mut self, batch: &CommitId, staged: &Staged) -> Result<Option<Refused>> {
        let (mut left, path): (Left, _) = (from_json(&staged.0)?, self.outbox_of(batch));
        let is_trusted = std::mem::replace(&mut self.is_trusted, true);
        let publisher = self.publisher()?;
        // With no mark to say so, an outbox that is gone has been sent.
        let is_gone = !publisher.is_transactional() && !path.try_exists().doing("find", &path)?;
        if !is_gone && !publisher.has_published(batch) {
            if !is_trusted {
                checksum::verify(&path, left.checksum)?;
            }
            let rows: Vec<_> = publisher.publish(batch, &path, &mut left)?.into_values().collect();
            if !rows.is_empty() {
                return Ok(Some(Refused { rows, rest: left.staged()? }));
            }
        }
        // If this fails, the next start removes it.
        let _ = fs::remove_file(&path);
        Ok(None)
    }

    fn to_replace(&mut self, condition: Option<&dyn Condition>) -> Result<Option<String>> {
        let topic = self.keyed_topic()?;
        if condition.is_some() {
            return Err(Diagnostic::unsupported("--where for a topic").into());
        }
        let keys = LiveKeys::read(&self.properties, topic, &self.watch)?.iter().count();
        Ok((keys > 0).then(|| counted(keys as u64, "key")))
    }

    fn replacement(
        &mut self,
        _: Option<Arc<dyn Condition>>,
    ) -> Result<Box<dyn Replacement<Messages>>> {
        self.publisher()?.freshen_mark()?;
        let Self { properties, folder, watch, .. } = &*self;
        Ok(Box::new(KafkaReplacement::new(properties, self.keyed_topic()?, folder, watch)?))
    }
}
