//! Each record's effect once, and in order for each key, whatever fails.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use futures_executor::block_on;
use rdkafka::admin::AdminOptions;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message, TopicPartitionList};
use wasmhost_core::failure_point::FailurePoint;

use super::node::{Node, PATIENCE, SHARED, fresh_name, text};
use super::writing::sending;
use crate::harness::{DONE, FAILED, Scratch, UNUSABLE, files};

/// Numbers in one topic, which a job copies to a topic and to files, and counts to a third topic.
struct Pipeline {
    scratch: Scratch,
    topics: [String; 3],
    fed: usize,
}

impl Pipeline {
    fn new(node: &Node) -> Self {
        let (topics, at) = ([node.topic(2), node.topic(3), node.topic(1)], node.option());
        let [input, copies, counts] = &topics;
        let scratch = Scratch::with_job(&format!(
            "CREATE SOURCE s (n INT) USING kafka OPTIONS ({at}, subscribe = '{input}', format = 'csv');
             CREATE SINK copies USING kafka OPTIONS ({at}, topic = '{copies}');
             CREATE SINK counts USING kafka OPTIONS ({at}, topic = '{counts}');
             CREATE SINK files USING json OPTIONS (path = 'out');
             INSERT INTO copies SELECT n % 10 AS key, n AS value FROM s;
             INSERT INTO counts SELECT count(*) AS value FROM s;
             INSERT INTO files SELECT n FROM s"
        ));
        Self { scratch, topics, fed: 0 }
    }

    /// Each key's numbers are in one partition, and rise.
    fn feed(&mut self, node: &Node, count: usize) {
        let numbers: Range<usize> = self.fed..self.fed + count;
        for partition in 0..2 {
            let values: Vec<String> =
                numbers.clone().filter(|n| n % 2 == partition).map(|n| n.to_string()).collect();
            node.produce(&self.topics[0], partition as i32, &values);
        }
        self.fed = numbers.end;
    }

    #[track_caller]
    fn assert_exact(&self, node: &Node) {
        let number = |bytes: Option<&[u8]>| text(bytes).parse::<usize>().unwrap();
        let mut by_key = BTreeMap::<usize, Vec<usize>>::new();
        for message in node.await_committed(&self.topics[1], self.fed) {
            by_key.entry(number(message.key())).or_default().push(number(message.payload()));
        }
        let expected = (0..10).map(|key| (key, (key..self.fed).step_by(10).collect()));
        assert!(by_key == expected.collect(), "messages are lost, repeated or out of order");

        let counts = || {
            node.committed(&self.topics[2])
                .iter()
                .map(|count| number(count.payload()))
                .collect::<Vec<_>>()
        };
        self.scratch.wait_until("the last count", || counts().last() >= Some(&self.fed));
        assert!(
            counts().is_sorted_by(|a, b| a < b) && counts().last() == Some(&self.fed),
            "{:?}",
            counts()
        );

        let mut written: Vec<u64> =
            self.scratch.column("out", "n").iter().map(|n| n.as_u64().unwrap()).collect();
        written.sort_unstable();
        assert!(
            written.into_iter().eq(0..self.fed as u64),
            "rows are lost or repeated in the files"
        );
    }
}

#[test]
fn a_crash_at_any_step_leaves_topics_and_files_exact() {
    let mut pipeline = Pipeline::new(&SHARED);
    for point in FailurePoint::OF_A_BATCH {
        // Once in each of the job's three sinks, where they all pass the point.
        let sinks = match point {
            FailurePoint::Committed | FailurePoint::Renamed | FailurePoint::Recorded => 1,
            FailurePoint::Sent => 2,
            _ => 3,
        };
        for passes in 1..=sinks {
            pipeline.feed(&SHARED, 20);
            let at = format!("{}:{passes}", point.name());
            pipeline.scratch.crash_at(&at);
            pipeline.scratch.once().exits(DONE);
        }
    }
    pipeline.assert_exact(&SHARED);
}

#[test]
fn a_broker_that_is_killed_mid_run_is_waited_for_and_nothing_is_lost_or_repeated() {
    let mut node = Node::stopped();
    node.start();
    let mut pipeline = Pipeline::new(&node);
    let job = pipeline.scratch.start(&[]);
    pipeline.feed(&node, 100);
    pipeline.scratch.wait_for_rows(100);

    // The kill comes while a transaction is being filled.
    pipeline.feed(&node, 150_000);
    let outbox = pipeline.scratch.path("ckpt/outbox");
    pipeline.scratch.wait_until("an outbox", || !files(&outbox, |_| true).is_empty());
    // A lone broker that dies before it has written the markers of a commit may never write them.
    job.pause();
    std::thread::sleep(Duration::from_secs(2));
    node.kill();
    job.resume();
    pipeline
        .scratch
        .wait_until("the warning", || pipeline.scratch.read("log").contains("waiting for Kafka"));
    node.start();
    pipeline.feed(&node, 100);
    pipeline.scratch.wait_for_rows(pipeline.fed);
    assert_eq!(job.stop(), Some(DONE), "{}", pipeline.scratch.read("log"));
    pipeline.assert_exact(&node);
}

#[test]
fn a_second_copy_of_the_job_fences_the_first() {
    let topic = fresh_name();
    let first = sending(&format!("topic = '{topic}'"), "SELECT v AS value FROM s", "k,1\n");
    first.once().exits(DONE);
    let second = Scratch::new();
    second.copy(&first.path(""), "");
    let mut job = first.start(&[]);
    first.wait_until("the first to be running", || first.read("log").contains("watching"));
    second.put("in/1.csv", "k,2\n");
    second.once().exits(DONE);

    first.put("in/1.csv", "k,2\n");
    assert_eq!(job.0.wait().unwrap().code(), Some(FAILED));
    assert!(first.read("log").contains("was fenced"), "{}", first.read("log"));
    // Its checkpoint is stale now, and starting it again does the second no harm.
    let _job = second.start(&[]);
    second.wait_until("the second to be running", || second.read("log").contains("watching"));
    first.once().exits(UNUSABLE).says("copied or restored");
    second.put("in/2.csv", "k,3\n");
    SHARED.assert_values(&topic, &["1", "2", "3"]);
}

#[test]
fn a_lost_checkpoint_is_refused_without_harm_and_another_name_may_share_the_topic() {
    let topic = fresh_name();
    let [running, other] = ["k,1\n", "k,other\n"]
        .map(|records| sending(&format!("topic = '{topic}'"), "SELECT v AS value FROM s", records));
    let job = running.start(&[]);
    running.wait_until("the topic", || running.read("log").contains("created topic"));
    SHARED.await_committed(&topic, 1);
    other.wait_until("the mark to show", || has_mark(&topic));
    other.once().exits(UNUSABLE).says("may have been lost");
    other.once_with(&["--name", "other"]).exits(DONE);
    running.put("in/1.csv", "k,2\n");
    SHARED.assert_values(&topic, &["1", "other", "2"]);
    assert_eq!(job.stop(), Some(DONE));

    running.remove("ckpt");
    running.once_with(&["--start-over=append"]).exits(DONE);
    SHARED.assert_values(&topic, &["1", "other", "2", "1", "2"]);
}

fn has_mark(topic: &str) -> bool {
    let (group, mut first) = (format!("wasmhost.job.to.{topic}"), TopicPartitionList::new());
    first.add_partition(topic, 0);
    let found =
        SHARED.client::<BaseConsumer>(&[("group.id", &group)]).committed_offsets(first, PATIENCE);
    found.is_ok_and(|found| found.elements()[0].metadata().contains("batch"))
}

#[test]
fn a_mark_that_has_expired_stops_the_job_only_if_a_batch_depends_on_it() {
    let topic = fresh_name();
    let job = |more: &str| {
        sending(&format!("topic = '{topic}', {more}"), "SELECT v AS value FROM s", "k,1\n")
    };
    let scratch = job("");
    let expire = || {
        scratch.wait_until("the mark to show", || has_mark(&topic));
        let group = format!("wasmhost.job.to.{topic}");
        block_on(SHARED.admin().delete_groups(&[&group], &AdminOptions::new()))
            .unwrap()
            .remove(0)
            .unwrap();
    };
    let crash_with = |file: &str, records: &str| {
        scratch.put(file, records);
        scratch.crash_at("committed");
    };
    scratch.once().exits(DONE);
    expire();
    crash_with("in/1.csv", "k,2\n");
    scratch.once().exits(DONE);

    crash_with("in/2.csv", "k,3\n");
    expire();
    scratch.once().exits(UNUSABLE).says("cannot tell whether batch 2");
    scratch.put("job.sql", job("delivery = 'at-least-once'").read("job.sql"));
    scratch.once().exits(DONE);
    SHARED.assert_values(&topic, &["1", "2", "3"]);
}

#[test]
fn at_least_once_uses_no_transaction_and_loses_nothing_in_a_crash() {
    let topic = fresh_name();
    let scratch = sending(
        &format!("topic = '{topic}', delivery = 'at-least-once'"),
        "SELECT v AS value FROM s",
        "k,1\n",
    );
    scratch.crash_at("committed");
    scratch.put("in/1.csv", "k,2\n");
    scratch.once().exits(DONE);
    // A transaction's marker would have taken an offset.
    let messages = SHARED.await_committed(&topic, 2);
    assert_eq!(
        messages
            .iter()
            .map(|message| (message.offset(), text(message.payload())))
            .collect::<Vec<_>>(),
        [(0, "1"), (1, "2")]
    );
}
