//! A broker of the tests' own, and the other party on it.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use futures_executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::config::FromClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedMessage;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use tempfile::TempDir;

use crate::harness::{DONE, finish, repository};

pub const PATIENCE: Duration = Duration::from_secs(60);

/// For the tests that do no harm to a broker.
pub static SHARED: LazyLock<Node> = LazyLock::new(|| {
    let mut node = Node::stopped();
    node.start();
    node
});

pub struct Node {
    pub address: String,
    pub secure_address: String,
    ports: [u16; 3],
    data: PathBuf,
    /// Each does its work when its input closes, so even a test that dies leaves nothing behind.
    killer: Option<Child>,
    cleaner: Child,
}

impl Node {
    /// Ports and a folder, with nothing running there yet.
    pub fn stopped() -> Self {
        let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let ports = listeners.map(|listener| listener.local_addr().unwrap().port());
        let (data, [address, _, secure_address]) =
            (TempDir::new().unwrap().keep(), ports.map(|port| format!("127.0.0.1:{port}")));
        let cleaner = shell(r#"read -r _; sleep 1; rm -rf "$0""#).arg(&data).spawn().unwrap();
        Self { address, secure_address, ports, data, killer: None, cleaner }
    }

    pub fn start(&mut self) {
        let script = repository("tests/kafka/broker");
        finish(&mut Command::new(&script), b"").exits(DONE);
        let mut command = shell(r#""$0" "$@" >>"$1/log" 2>&1 & read -r _; kill -9 $!; wait"#);
        self.killer = Some(
            command
                .arg(script)
                .arg(&self.data)
                .args(self.ports.map(|port| port.to_string()))
                .spawn()
                .unwrap(),
        );
        let (began, client) = (Instant::now(), self.client::<BaseProducer>(&[]));
        while !client
            .client()
            .fetch_metadata(None, Duration::from_secs(1))
            .is_ok_and(|cluster| !cluster.brokers().is_empty())
        {
            let log = || std::fs::read_to_string(self.data.join("log"));
            assert!(began.elapsed() < PATIENCE * 2, "the broker did not start: {:?}", log());
        }
    }

    /// As by `kill -9`.
    pub fn kill(&mut self) {
        self.killer.take().map(|mut killer| killer.wait().unwrap());
    }

    pub fn certificate(&self) -> PathBuf {
        self.data.join("certificate.pem")
    }

    /// The option that names this broker in a job.
    pub fn option(&self) -> String {
        format!("kafka.bootstrap.servers = '{}'", self.address)
    }

    pub fn client<T: FromClientConfig>(&self, properties: &[(&str, &str)]) -> T {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.address).set("reconnect.backoff.max.ms", "200");
        properties.iter().for_each(|(key, value)| _ = config.set(*key, *value));
        config.create().unwrap()
    }

    pub fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.client(&[])
    }

    /// Creates a topic that no other test has.
    pub fn topic(&self, partitions: i32) -> String {
        let name = fresh_name();
        self.create(&name, partitions, &[]);
        name
    }

    pub fn create(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) {
        let mut topic = NewTopic::new(name, partitions, TopicReplication::Fixed(1));
        topic.config = settings.to_vec();
        block_on(self.admin().create_topics([&topic], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
        self.await_partition(name, partitions - 1);
    }

    pub fn await_partition(&self, topic: &str, partition: i32) {
        let began = Instant::now();
        while self
            .client::<BaseProducer>(&[])
            .client()
            .fetch_watermarks(topic, partition, Duration::from_secs(2))
            .is_err()
        {
            assert!(began.elapsed() < PATIENCE, "{topic} has no partition {partition}");
        }
    }

    pub fn produce(&self, topic: &str, partition: i32, values: &[impl AsRef<str>]) {
        let records = values
            .iter()
            .map(|value| BaseRecord::to(topic).partition(partition).payload(value.as_ref()));
        send(&self.client(&[("enable.idempotence", "true")]), records);
    }

    /// All that a `read_committed` consumer finds in a topic, partition by partition.
    pub fn committed(&self, topic: &str) -> Vec<OwnedMessage> {
        let consumer: BaseConsumer = self.client(&[
            ("group.id", "reader"),
            ("enable.partition.eof", "true"),
            ("enable.auto.commit", "false"),
            ("fetch.wait.max.ms", "10"),
        ]);
        let mut partitions = TopicPartitionList::new();
        for partition in
            consumer.fetch_metadata(Some(topic), PATIENCE).unwrap().topics()[0].partitions()
        {
            partitions.add_partition_offset(topic, partition.id(), Offset::Beginning).unwrap();
        }
        consumer.assign(&partitions).unwrap();
        let (mut messages, mut ended) = (Vec::new(), std::collections::HashSet::new());
        while ended.len() < partitions.count() {
            match consumer.poll(PATIENCE).unwrap() {
                Ok(message) => messages.push(message.detach()),
                Err(KafkaError::PartitionEOF(partition)) => _ = ended.insert(partition),
                Err(other) => eprintln!("{other}"),
            }
        }
        messages.sort_by_key(|message| message.partition());
        messages
    }

    /// The committed messages, once there are `count`: a commit shows a moment after it is made.
    pub fn await_committed(&self, topic: &str, count: usize) -> Vec<OwnedMessage> {
        let began = Instant::now();
        loop {
            let messages = self.committed(topic);
            if messages.len() >= count || began.elapsed() > PATIENCE {
                return messages;
            }
        }
    }

    #[track_caller]
    pub fn assert_values(&self, topic: &str, expected: &[&str]) {
        let messages = self.await_committed(topic, expected.len());
        assert_eq!(
            messages.iter().map(|message| text(message.payload())).collect::<Vec<_>>(),
            expected
        );
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
        let _ = self.cleaner.wait();
    }
}

fn shell(script: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    shell
}

pub fn fresh_name() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1000);
    format!("t{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

pub fn send<'a, T: rdkafka::message::ToBytes + ?Sized + 'a>(
    producer: &BaseProducer,
    records: impl IntoIterator<Item = BaseRecord<'a, T, T>>,
) {
    records
        .into_iter()
        .for_each(|record| producer.send(record).map_err(|(error, _)| error).unwrap());
    producer.flush(PATIENCE).unwrap();
}

pub fn text(bytes: Option<&[u8]>) -> &str {
    bytes.map_or("NULL", |bytes| str::from_utf8(bytes).unwrap())
}
