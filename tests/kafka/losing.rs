//! Logs that are truncated or damaged, and messages that are too large to read.

use std::os::unix::fs::FileExt;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::{Value, json};
use wasmhost_connectors::{Connectors, Registry};
use wasmhost_core::Diagnostics;
use wasmhost_core::connector::{Poll, Watch};
use wasmhost_core::control::Control;
use wasmhost_core::declaration::Kind;
use wasmhost_sql::job::Job;

use super::node::{Node, SHARED, send};
use crate::harness::{DONE, FAILED, Running, SOME_REJECTED, Scratch};

const LENIENT: &str = "failOnDataLoss = false";

fn job(node: &Node, topic: &str, more: &str) -> String {
    format!(
        "CREATE SOURCE s USING kafka OPTIONS ({}, subscribe = '{topic}', {more});
         CREATE SINK o USING json OPTIONS (path = 'out');
         INSERT INTO o SELECT CAST(value AS STRING) FROM s",
        node.option()
    )
}

fn named(name: &str, numbers: std::ops::Range<u32>) -> Vec<String> {
    numbers.map(|number| format!("{name} {number}")).collect()
}

#[test]
fn a_log_that_was_truncated_and_has_grown_again_is_data_loss_whether_the_job_ran_or_not() {
    let mut node = Node::stopped();
    node.start();
    // The new log is longer than the old, as long, and shorter. The last topic loses nothing.
    let cases = [100, 50, 20, 0].map(|written_anew| {
        let topic = node.topic(1);
        node.produce(&topic, 0, &named("old", 0..50));
        let half = node.segment(&topic).metadata().unwrap().len();
        node.produce(&topic, 0, &named("old", 50..100));
        (topic, half, written_anew)
    });
    let reading = |at: usize, more| Scratch::with_job(&job(&node, &cases[at].0, more));
    let (stopped, latest) =
        ([0, 1, 2, 3].map(|at| reading(at, "")), reading(0, "startingOffsets = 'latest'"));
    stopped.iter().chain([&latest]).for_each(|scratch| _ = scratch.once().exits(DONE));
    let running = [reading(0, ""), reading(0, LENIENT), reading(2, LENIENT), reading(3, "")];
    let mut jobs = running.each_ref().map(|scratch| scratch.start(&[]));
    running.iter().for_each(|scratch| scratch.wait_for_rows(100));

    jobs.iter().for_each(Running::pause);
    node.kill();
    cases[..3].iter().for_each(|(topic, half, _)| node.segment(topic).set_len(*half).unwrap());
    node.start();
    for (topic, _, count) in &cases {
        node.produce(topic, 0, &named("new", 0..(*count).max(1)));
    }
    jobs.iter().for_each(Running::resume);

    let (loss, all) = ("offsets 50 to 99 had been read", |new| {
        [named("old", 0..100), named("new", 0..new)].concat()
    });
    running[0].wait_for_log(loss);
    assert_eq!(jobs[0].0.wait().unwrap().code(), Some(FAILED));
    assert_eq!(running[0].column("out", "value"), all(0));
    for (scratch, new) in running[1..].iter().zip([100, 20, 1]) {
        scratch.wait_for_rows(100 + new as usize);
        assert_eq!(scratch.column("out", "value"), all(new));
        assert_eq!(scratch.read("log").contains(loss), new > 1);
    }
    latest.once().exits(FAILED).says("truncated");
    for (scratch, (topic, _, new)) in stopped.iter().zip(&cases[..3]) {
        scratch.once().exits(FAILED).says(&format!("topic `{topic}`")).says(loss);
        scratch.put("job.sql", job(&node, topic, LENIENT));
        scratch.once().exits(DONE).says(loss);
        assert!(!scratch.once().exits(DONE).stderr.contains(loss));
        assert_eq!(scratch.column("out", "value"), all(*new));
    }
    stopped[3].once().exits(DONE);
    assert_eq!(stopped[3].column("out", "value"), all(1));
}

#[test]
fn a_position_of_format_1_with_an_id_of_zeros_resumes_and_gains_an_epoch_and_an_id() {
    let (topic, mistakes) = (SHARED.topic(1), &mut Diagnostics::default());
    SHARED.produce(&topic, 0, &["read", "unread"]);
    let job = Job::parse(&job(&SHARED, &topic, ""), &|_| None, mistakes).unwrap();
    let declared = job.declared(Kind::Source).next().unwrap();
    let mut source = Connectors::new(&Registry::default(), ".".as_ref(), "job")
        .source(declared, mistakes)
        .unwrap();
    let old = r#"{"next":1,"topic_id":"AAAAAAAAAAAAAAAAAAAAAA"}"#;
    let stored = [(format!("{topic}:0"), old.into()), ("started".into(), "true".into())];
    source.open(stored.into(), &Watch { once: true, control: Control::default() }).unwrap();

    let (_, position) = source.progress().unwrap().positions.remove(0);
    let position: Value = serde_json::from_str(&position.unwrap()).unwrap();
    assert_eq!([&position["next"], &position["leader_epoch"]], [1, 0]);
    assert_ne!(position["topic_id"], "AAAAAAAAAAAAAAAAAAAAAA");
    Scratch::new().wait_until("a record", || source.poll().unwrap() == Poll::Ready);
    assert_eq!(source.next_chunk().unwrap().unwrap().chunk.originals(&[0])[0].bytes, b"unread");
}

/// Sends `values` as one batch.
fn batch(topic: &str, codec: &str, values: &[String]) {
    let producer: BaseProducer = SHARED.client(&[
        ("compression.type", codec),
        ("linger.ms", "200"),
        ("message.max.bytes", "50000000"),
        ("batch.size", "50000000"),
    ]);
    producer.client().fetch_metadata(Some(topic), None).unwrap();
    send(&producer, values.iter().map(|it| BaseRecord::to(topic).partition(0).payload(it)));
}

#[test]
fn a_damaged_batch_is_data_loss_and_gives_no_value() {
    // Places within a batch, which are those of a value, plain or packed, and of its checksum.
    for (codec, place) in [("none", 70), ("zstd", 75), ("none", 18)] {
        let topic = SHARED.topic(2);
        batch(&topic, codec, &named("before", 0..3));
        let segment = SHARED.segment(&topic);
        let (at, mut byte) = (segment.metadata().unwrap().len() + place, [0]);
        batch(&topic, codec, &named("damaged", 0..11));
        batch(&topic, codec, &named("after", 0..2));
        segment.read_exact_at(&mut byte, at).unwrap();
        segment.write_all_at(&[byte[0] ^ 8], at).unwrap();

        let scratch = Scratch::with_job(&job(&SHARED, &topic, ""));
        let loss = format!("partition 0 of topic `{topic}`: offset 3 cannot be read");
        (0..2).for_each(|_| _ = scratch.once().exits(FAILED).says(&loss));
        assert_eq!(scratch.column("out", "value"), named("before", 0..3));
        scratch.put("job.sql", job(&SHARED, &topic, LENIENT));
        scratch.once().exits(DONE).says("offsets 3 to 13 cannot be read");
        let sound = [named("before", 0..3), named("after", 0..2)].concat();
        assert_eq!(scratch.column("out", "value"), sound);
    }
}

#[test]
fn damage_that_no_checksum_covers_is_not_taken_for_the_end() {
    // Places within a batch: of its offset, and of the number of its format.
    for place in [5, 16] {
        let topic = SHARED.topic(1);
        batch(&topic, "none", &named("before", 0..3));
        let at = SHARED.segment(&topic).metadata().unwrap().len() + place;
        batch(&topic, "none", &named("damaged", 0..2));
        SHARED.segment(&topic).write_all_at(&[9], at).unwrap();
        // Small batches give the consumer time to fetch from the false offset.
        let scratch = Scratch::with_job(&job(&SHARED, &topic, "maxOffsetsPerTrigger = 1"));
        scratch.once().exits(FAILED).says("offset 3 cannot be read");
    }
}

#[test]
fn a_message_that_unpacks_past_the_limit_is_rejected_once_and_the_job_goes_on() {
    let limit = "kafka.fetch.max.bytes = 1000000, kafka.receive.message.max.bytes = 2000000";
    for (codec, reason) in [("zstd", "offset 1 cannot be unpacked"), ("gzip", "has 3000000 bytes")]
    {
        let (topic, huge) = (SHARED.topic(1), "x".repeat(3_000_000));
        for value in ["before", &huge, "after", &huge] {
            batch(&topic, codec, &[value.into()]);
        }
        let scratch = Scratch::with_job(&job(&SHARED, &topic, limit));
        scratch.once().exits(SOME_REJECTED).says(reason);
        scratch.once().exits(DONE);
        assert_eq!(scratch.column("out", "value"), ["before", "after"]);
        let kept = |field| scratch.column("ckpt/rejected", field);
        assert_eq!(kept("position"), [1, 3].map(|offset| json!(format!("{topic}:0@{offset}"))));
        assert_eq!(kept("retry"), [false; 2]);
    }
}
