//! New messages for all keys of a topic: the last one of each key, and a tombstone for each that is no more.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{Message as _, Offset, TopicPartitionList};
use tempfile::NamedTempFile;
use wasmhost_core::checksum::Summing;
use wasmhost_core::connector::{CommitId, Replacement, Staged, Watch};
use wasmhost_core::key_set::KeySet;
use wasmhost_core::outage::BOUNDED_WAIT;
use wasmhost_core::{Error, IoContext, Result, disk};

use super::outbox::{Message, Messages, Reader};
use super::publisher::Left;
use crate::kafka::client::{Closing, Listener, client};
use crate::kafka::cluster::{Cluster, failure, is_for_good};
use crate::kafka::properties::Properties;

const POLL: Duration = Duration::from_millis(100);

/// The keys of a topic, each with the partition of its last message unless that is a tombstone.
#[derive(Default)]
pub struct LiveKeys(LastOfEach<Option<i32>>);

#[derive(Default)]
struct LastOfEach<T> {
    keys: KeySet,
    last: Vec<T>,
}

impl<T> LastOfEach<T> {
    fn note(&mut self, key: &[u8], value: T) {
        match self.last.get_mut(self.keys.add(key)) {
            Some(last) => *last = value,
            None => self.last.push(value),
        }
    }

    fn get(&self, key: &[u8]) -> Option<&T> {
        self.keys.find(key).map(|number| &self.last[number])
    }
}

impl LiveKeys {
    /// Reads all that is committed in `topic`.
    pub fn read(properties: &Properties, topic: &str, watch: &Watch) -> Result<Self> {
        let failed = |error| failure(format_args!("cannot read topic `{topic}`"), error);
        let cluster = Cluster::new(properties, watch)?;
        let described =
            cluster.insist("look up the topic", || cluster.describe(&[topic.into()]))?;
        let count = described.get(topic).map_or(0, |it| it.partitions);
        let settings = [
            ("group.id", "wasmhost.rebuild"),
            ("isolation.level", "read_committed"),
            ("auto.offset.reset", "earliest"),
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
            ("fetch.queue.backoff.ms", "5"),
        ];
        let consumer: Closing<BaseConsumer<_>> =
            client(properties.config(&[], &settings), Listener::default())?;
        let mut partitions = TopicPartitionList::new();
        for number in 0..count {
            partitions.add_partition_offset(topic, number, Offset::Beginning).map_err(failed)?;
        }
        consumer.assign(&partitions).map_err(failed)?;
        let (mut live, mut unread) = (Self::default(), Vec::from_iter(0..count));
        let mut last_news = Instant::now();
        while !unread.is_empty() {
            match consumer.poll(POLL) {
                Some(Ok(message)) => {
                    let partition = message.payload().map(|_| message.partition());
                    message.key().into_iter().for_each(|key| live.0.note(key, partition));
                    last_news = Instant::now();
                }
                Some(Err(KafkaError::PartitionEOF(number))) => unread.retain(|it| *it != number),
                Some(Err(error)) if is_for_good(&error) => return Err(failed(error)),
                _ if watch.control.is_stopping() => return Err(Error::Stopped),
                _ if last_news.elapsed() < BOUNDED_WAIT => {}
                _ => {
                    return Err(Error::transient(
                        format_args!("gave up on topic `{topic}`"),
                        "it sends nothing",
                    ));
                }
            }
        }
        Ok(live)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], i32)> {
        let all = self.0.last.iter().enumerate();
        all.filter_map(|(number, partition)| Some((self.0.keys.get(number), (*partition)?)))
    }
}

pub struct KafkaReplacement {
    properties: Properties,
    topic: String,
    watch: Watch,
    /// That of the outbox.
    folder: PathBuf,
    /// Every change, in the layout of an outbox.
    changes: NamedTempFile,
}

impl KafkaReplacement {
    pub fn new(properties: &Properties, topic: &str, folder: &Path, watch: &Watch) -> Result<Self> {
        disk::create_folder(folder)?;
        Ok(Self {
            properties: properties.clone(),
            topic: topic.into(),
            watch: watch.clone(),
            folder: folder.into(),
            changes: NamedTempFile::new_in(folder).doing("write to", folder)?,
        })
    }

    /// Shows `visit` each change with its number.
    fn each(&self, mut visit: impl FnMut(usize, Message) -> io::Result<()>) -> io::Result<()> {
        let (mut reader, mut number) = (Reader::open(self.changes.path())?, 0);
        while let Some(message) = reader.next()? {
            visit(number, message)?;
            number += 1;
        }
        Ok(())
    }

    /// Writes the outbox, and gives its checksum unless it is empty.
    fn write_outbox(&self, old: &LiveKeys, path: &Path) -> io::Result<Option<u32>> {
        let mut new = LastOfEach::default();
        self.each(|number, message| {
            message.key.into_iter().for_each(|key| new.note(key, number));
            Ok(())
        })?;
        let mut outbox = BufWriter::new(Summing::new(File::create(path)?));
        let mut bytes = Vec::new();
        let mut add = |message: Message| {
            bytes.clear();
            message.write(&mut bytes);
            outbox.write_all(&bytes)
        };
        for (key, partition) in old.iter().filter(|(key, _)| new.get(key).is_none()) {
            let (topic, key, partition) = (&*self.topic, Some(key), Some(partition));
            add(Message { topic, key, partition, ..Message::default() })?;
        }
        self.each(|number, message| {
            let is_last = message.key.is_none_or(|key| new.get(key) == Some(&number));
            if is_last { add(message) } else { Ok(()) }
        })?;
        let (file, checksum) = outbox.into_inner()?.finish();
        file.sync_all().map(|()| (!bytes.is_empty()).then_some(checksum))
    }
}

impl Replacement<Messages> for KafkaReplacement {
    fn write(&mut self, _: &CommitId, messages: Messages) -> Result<()> {
        self.changes.write_all(&messages).doing("write to", &self.folder)
    }

    fn stage(&mut self, batch: &CommitId) -> Result<Option<Staged>> {
        let old = LiveKeys::read(&self.properties, &self.topic, &self.watch)?;
        let path = self.folder.join(batch.to_string());
        let Some(checksum) = self.write_outbox(&old, &path).doing("write", &path)? else {
            return disk::remove(&path).map(|()| None);
        };
        disk::sync(&self.folder)?;
        Left::all(checksum).staged().map(Some)
    }
}
