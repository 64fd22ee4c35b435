//! What `--listen` shows of Kafka.

use rdkafka::admin::{NewTopic, TopicReplication};

use super::node::{Node, SHARED, fresh_name};
use crate::harness::Scratch;
use crate::listening::Site;

const LAG: &str = r#"lag_records{source="s"}"#;
const READ: &str = r#"records_in_total{source="s"}"#;

fn reading(node: &Node, topic: &str, more: &str) -> Scratch {
    Scratch::with_job(&format!(
        "CREATE SOURCE s USING kafka OPTIONS ({}, subscribe = '{topic}', {more});
         SELECT offset FROM s WHERE offset < 0",
        node.option()
    ))
}

#[test]
fn the_lag_is_the_offsets_that_are_left() {
    let topic = SHARED.topic(1);
    SHARED.produce(&topic, 0, &["a"; 7]);
    let scratch = reading(&SHARED, &topic, "maxOffsetsPerTrigger = 2");
    Site::start(&scratch, &["--trigger", "1h"]).await_metric(&scratch, LAG, 5.0);
}

#[test]
fn a_trigger_reads_all_of_a_backlog_and_the_lag_counts_what_arrives_before_the_next() {
    let topic = SHARED.topic(1);
    let fill = || (0..4).for_each(|_| SHARED.produce(&topic, 0, &vec!["a"; 50_000]));
    fill();
    // The consumer then holds little, so that it runs dry as it would on a slow link.
    let small = "kafka.queued.min.messages = 1, kafka.fetch.queue.backoff.ms = 100";
    let scratch = reading(&SHARED, &topic, small);
    let site = Site::start(&scratch, &["--trigger", "1h"]);
    site.await_metric(&scratch, READ, 200_000.0);
    site.await_metric(&scratch, LAG, 0.0);
    fill();
    scratch.wait_until("the lag", || {
        site.metric(READ).zip(site.metric(LAG)).is_some_and(|(read, lag)| {
            assert!(read < 400_000.0, "the trigger was not waited for");
            read + lag == 400_000.0
        })
    });
}

#[test]
fn a_partition_with_no_leader_is_reported_and_the_others_are_read_meanwhile() {
    let mut node = Node::stopped();
    let mut second = node.second();
    node.start();
    second.start();
    let topic = fresh_name();
    node.create_as(&NewTopic::new(&topic, 2, TopicReplication::Variable(&[&[1], &[2]])));
    node.produce(&topic, 1, &["a"]);
    let [running, starting] = [(); 2].map(|()| reading(&node, &topic, ""));
    let site = Site::start(&running, &[]);
    site.await_metric(&running, READ, 1.0);

    second.kill();
    let assert_reported = |scratch: &Scratch, site: &Site| {
        scratch.wait_for_log(&format!("partition 1 of topic `{topic}`: it has no leader"));
        let answer = (503, "waiting for Kafka to elect a leader\n".into());
        scratch.wait_until("the outage", || site.get("/healthz") == answer);
    };
    assert_reported(&running, &site);
    let late = Site::start(&starting, &[]);
    assert_reported(&starting, &late);
    node.produce(&topic, 0, &["b"]);
    site.await_metric(&running, READ, 2.0);

    second.start();
    node.produce(&topic, 1, &["c"]);
    for (scratch, site) in [(&running, site), (&starting, late)] {
        site.await_metric(scratch, READ, 3.0);
        scratch.wait_until("health", || site.get("/healthz").0 == 200);
    }
}

#[test]
fn a_job_that_waits_for_its_broker_is_not_healthy() {
    let node = Node::stopped();
    let scratch = reading(&node, "any", "");
    let site = Site::start(&scratch, &[]);
    scratch
        .wait_until("the outage", || site.get("/healthz") == (503, "waiting for Kafka\n".into()));
}
