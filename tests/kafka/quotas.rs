//! A sink under a producer quota of 100 KB a second.

use rdkafka::Message;

use super::node::{PATIENCE, SHARED, text};
use super::writing::sending;
use crate::harness::{DONE, Scratch, UNUSABLE};

const MESSAGES: usize = 3000;

/// A job with one batch of 3 MB, and the topic that it sends that to.
fn throttled(more: &str) -> (Scratch, String) {
    let topic = SHARED.topic(1);
    SHARED.limit_producer(&topic, 100_000.0);
    let options = format!("topic = '{topic}', kafka.client.id = '{topic}', {more}");
    let records: String = (0..MESSAGES).map(|number| format!("{number},\n")).collect();
    (sending(&options, "SELECT k AS key, repeat('x', 1000) AS value FROM s", &records), topic)
}

/// Checks that each message is there once and in order, and gives the last one's offset.
#[track_caller]
fn assert_exact(topic: &str) -> usize {
    let messages = SHARED.await_committed(topic, MESSAGES);
    let keys = messages.iter().map(|message| text(message.key()).parse::<usize>().unwrap());
    assert!(keys.eq(0..MESSAGES), "messages are lost, repeated or out of order");
    messages[MESSAGES - 1].offset() as usize
}

#[test]
fn throttling_is_no_outage_and_nothing_is_sent_twice() {
    let (scratch, topic) = throttled("");
    let log = scratch.once().exits(DONE).says("throttling").stderr;
    assert!(!log.contains("waiting for Kafka"), "{log}");
    assert_eq!(assert_exact(&topic), MESSAGES - 1);
}

#[test]
fn a_batch_that_outlasts_the_transaction_timeout_is_sent_once_through_kills() {
    let (scratch, topic) = throttled("kafka.transaction.timeout.ms = 6000");
    // The second transaction may be the first over again.
    scratch.wait_up_to(PATIENCE * 5, "a part to commit", || {
        scratch.crash_at("marked:2");
        !SHARED.committed(&topic).is_empty()
    });
    scratch.crash_at("sent");
    scratch.crash_at("marked");
    assert!(SHARED.committed(&topic).len() < MESSAGES);
    // A batch that is there in part is as much a sign of a lost checkpoint as a whole one.
    let other = Scratch::with_job(&scratch.read("job.sql"));
    other.once().exits(UNUSABLE).says("may have been lost");
    scratch.once().exits(DONE);
    assert_exact(&topic);
}

#[test]
fn a_transaction_that_the_broker_has_timed_out_is_sent_again() {
    let (scratch, topic) = throttled("kafka.transaction.timeout.ms = 6000");
    let job = scratch.start(&[]);
    let ends = |isolation| SHARED.end(&topic, isolation);
    let is_open = || ends("read_committed") < ends("read_uncommitted");
    scratch.wait_until("the job to be paused within a transaction", || {
        job.resume();
        scratch.wait_until("a transaction", is_open);
        job.pause();
        is_open()
    });
    scratch.wait_until("the broker to abort it", || !is_open());
    job.resume();
    scratch.wait_for_log("a transaction took over 6s");
    assert_exact(&topic);
    assert_eq!(job.stop(), Some(DONE));
}
