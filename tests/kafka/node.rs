//! A broker of the tests' own, and the other party on it.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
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
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::harness::{DONE, Running, finish, repository};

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
    id: i32,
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
        Self { address, secure_address, id: 1, ports, data, killer: None, cleaner }
    }

    /// A second broker for this one's cluster, which is not running yet.
    pub fn second(&self) -> Self {
        let mut second = Self::stopped();
        (second.id, second.ports[1]) = (2, self.ports[1]);
        second
    }

    /// Trades addresses with another that is not running either.
    pub fn trade_address(&mut self, other: &mut Self) {
        std::mem::swap(&mut self.address, &mut other.address);
        std::mem::swap(&mut self.ports[0], &mut other.ports[0]);
    }

    pub fn start(&mut self) {
        let script = repository("tests/kafka/broker");
        finish(&mut Command::new(&script), b"").exits(DONE);
        let mut command = shell(r#""$0" "$@" >>"$1/log" 2>&1 & read -r _; kill -9 $!; wait"#);
        self.killer = Some(
            command
                .env("NODE_ID", self.id.to_string())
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
            .is_ok_and(|cluster| cluster.brokers().iter().any(|broker| broker.id() == self.id))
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

    /// The first file of the log of a topic's partition 0.
    pub fn segment(&self, topic: &str) -> File {
        let path = self.data.join(format!("logs/{topic}-0/{:020}.log", 0));
        File::options().read(true).write(true).open(path).unwrap()
    }

    /// Sets the quota of one `client.id`. librdkafka has no call for `AlterClientQuotas`.
    pub fn limit_producer(&self, client: &str, bytes_per_second: f64) {
        let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
        let (header, one) = ([0, 49, 0, 0, 0, 0, 0, 0, 0, 0], 1_u32.to_be_bytes());
        let entity = [&one[..], &text("client-id"), &text(client)].concat();
        let quota = [&one[..], &text("producer_byte_rate"), &bytes_per_second.to_be_bytes(), &[0]];
        let request = [&header[..], &one, &entity, &quota.concat(), &[0]].concat();
        let (mut stream, mut answer) = (TcpStream::connect(&self.address).unwrap(), [0; 18]);
        stream.write_all(&[&(request.len() as u32).to_be_bytes(), &request[..]].concat()).unwrap();
        stream.read_exact(&mut answer).unwrap();
        assert_eq!(answer[16..], [0, 0], "the quota was refused");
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
        self.create_as(&topic);
    }

    pub fn create_as(&self, topic: &NewTopic) {
        block_on(self.admin().create_topics([topic], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
        self.await_partition(topic.name, topic.num_partitions - 1);
    }

    /// Where a topic's partition 0 ends for a consumer at this isolation level.
    pub fn end(&self, topic: &str, isolation: &str) -> i64 {
        let consumer: BaseConsumer = self.client(&[("isolation.level", isolation)]);
        consumer.fetch_watermarks(topic, 0, PATIENCE).unwrap().1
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

impl Running {
    pub fn pause(&self) {
        kill_process(Pid::from_child(&self.0), Signal::STOP).unwrap();
    }

    pub fn resume(&self) {
        kill_process(Pid::from_child(&self.0), Signal::CONT).unwrap();
    }
}
