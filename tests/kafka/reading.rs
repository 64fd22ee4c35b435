//! A topic as a source.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use futures_executor::block_on;
use rdkafka::admin::{AdminOptions, NewPartitions};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{Offset, TopicPartitionList};
use serde_json::json;

use super::node::{PATIENCE, SHARED, fresh_name, send};
use crate::harness::{DONE, FAILED, SOME_REJECTED, Scratch, UNUSABLE, finish, sorted};

/// A job that writes each value of a source with these options to `out`.
fn copying(options: &str) -> String {
    format!(
        "CREATE SOURCE s USING kafka OPTIONS ({}, {options});
         CREATE SINK o USING json OPTIONS (path = 'out');
         INSERT INTO o SELECT CAST(value AS STRING) FROM s",
        SHARED.option()
    )
}

fn subscribed(topic: &str, more: &str) -> Scratch {
    Scratch::with_job(&copying(&format!("subscribe = '{topic}', {more}")))
}

#[track_caller]
fn assert_values(scratch: &Scratch, expected: &[&str]) {
    assert_eq!(sorted(scratch.column("out", "value")), expected);
}

fn at(topic: &str, offset: Offset) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(topic, 0, offset).unwrap();
    list
}

#[test]
fn a_message_gives_sparks_columns_and_a_tombstone_is_a_null_value() {
    let topic = SHARED.topic(2);
    let headers = OwnedHeaders::new()
        .insert(Header { key: "h", value: Some("1") })
        .insert(Header { key: "h", value: None::<&str> });
    let record = || BaseRecord::to(&topic).partition(1).key("k").timestamp(1_709_214_330_250);
    send(&SHARED.client(&[]), [record().payload("v").headers(headers), record()]);
    let (scratch, from) = (Scratch::new(), format!("kafka://{}/{topic}", SHARED.address));
    // Only other clients can write a header whose name is not UTF-8.
    let mut kcat = scratch.command("kcat");
    finish(
        kcat.args(["-P", "-b", &SHARED.address, "-t", &topic, "-p", "1", "-H"])
            .arg(OsStr::from_bytes(b"\xff=1")),
        b"w",
    )
    .exits(DONE);

    let rows = scratch
        .run(&["--from", &from, "--once", "--option", "includeHeaders=true"], "")
        .exits(DONE)
        .rows();
    let tombstone = json!({"key": "k", "topic": topic, "partition": 1, "offset": 1, "timestamp": "2024-02-29T13:45:30.250Z", "timestampType": 0});
    assert_eq!(rows[1], tombstone);
    assert_eq!(
        (&rows[0]["value"], &rows[0]["headers"]),
        (&json!("v"), &json!([{"key": "h", "value": "MQ=="}, {"key": "h"}]))
    );
    assert_eq!(rows[2]["headers"][0]["key"], "\u{fffd}");
}

#[test]
fn json_and_csv_values_fill_declared_columns_and_a_bad_one_costs_only_itself() {
    for (format, [first, bad, last]) in [
        ("json", [r#"{"n": 1, "name": "a,b"}"#, r#"{"n": 2, "name": "cut"#, "{\n\"n\": 3}"]),
        ("csv", ["1,\"a,b\"\n", "2,x,y", "3,"]),
    ] {
        let topic = SHARED.topic(1);
        let record = || BaseRecord::to(&topic).key("k");
        send(
            &SHARED.client(&[]),
            [record().payload(first), record().payload(bad), record(), record().payload(last)],
        );
        let options = format!("{}, subscribe = '{topic}', format = '{format}'", SHARED.option());
        let scratch = Scratch::with_job(&format!(
            "CREATE SOURCE s (n INT, name STRING) USING kafka OPTIONS ({options}); SELECT * FROM s"
        ));
        assert_eq!(
            scratch.once().exits(SOME_REJECTED).rows(),
            [json!({"n": 1, "name": "a,b"}), json!({}), json!({"n": 3})]
        );
        let [rejected] = &scratch.rows("ckpt/rejected")[..] else { panic!("expected one") };
        assert_eq!(
            [&rejected["position"], &rejected["record"], &rejected["kafka"]["key_base64"]],
            [&format!("{topic}:0@1"), bad, "aw=="]
        );
    }
}

#[test]
fn several_topics_are_read_by_list_by_pattern_and_by_partition() {
    let stem = fresh_name();
    for (name, value) in [("a", "1"), ("b", "2"), ("bb", "3")] {
        SHARED.create(&format!("{stem}.{name}"), 2, &[]);
        SHARED.produce(&format!("{stem}.{name}"), 1, &[value]);
    }
    SHARED.produce(&format!("{stem}.a"), 0, &["0"]);
    for (options, expected) in [
        (format!("subscribe = '{stem}.b, {stem}.bb'"), &["2", "3"][..]),
        (format!("subscribePattern = '{stem}.[ab]'"), &["0", "1", "2"]),
        (format!(r#"assign = '{{"{stem}.a": [0], "{stem}.b": [0, 1]}}'"#), &["0", "2"]),
    ] {
        let scratch = Scratch::with_job(&copying(&options));
        scratch.once().exits(DONE);
        assert_values(&scratch, expected);
    }
}

#[test]
fn a_new_job_starts_where_it_is_told_and_a_restart_where_it_stopped() {
    let topic = SHARED.topic(2);
    let record = |partition, value, millis| {
        BaseRecord::to(&topic).partition(partition).payload(value).timestamp(millis)
    };

    send(&SHARED.client(&[]), [record(0, "a", 1), record(0, "b", 5), record(1, "c", 2)]);
    let jobs = [
        (String::new(), &["a", "b", "c", "z"][..]),
        ("startingOffsets = 'latest'".into(), &["z"]),
        (format!(r#"startingOffsets = '{{"{topic}": {{"0": 1, "1": -1}}}}'"#), &["b", "z"]),
        ("startingTimestamp = 3".into(), &["b", "z"]),
        (
            format!(r#"startingOffsetsByTimestamp = '{{"{topic}": {{"0": 6, "1": 0}}}}'"#),
            &["c", "z"],
        ),
    ];
    let jobs = jobs.map(|(options, expected)| (subscribed(&topic, &options), expected));
    jobs.iter().for_each(|(scratch, _)| _ = scratch.once().exits(DONE));
    SHARED.produce(&topic, 1, &["z"]);
    for (scratch, expected) in jobs {
        scratch.once().exits(DONE);
        assert_values(&scratch, expected);
    }
    subscribed(&topic, &format!(r#"startingOffsets = '{{"{topic}": {{"0": 1}}}}'"#))
        .once()
        .exits(UNUSABLE)
        .says("leave out partition 1");
}

#[test]
fn partitions_and_topics_that_appear_later_are_read_from_their_beginning() {
    let topic = SHARED.topic(1);
    let job = copying(&format!("subscribePattern = '{topic}.*', startingOffsets = 'latest'"));
    let (running, stopped) = (Scratch::with_job(&job), Scratch::with_job(&job));
    stopped.once().exits(DONE);
    let _job = running.start(&[]);
    running.wait_until("the start", || running.read("log").contains("reading topic"));

    block_on(
        SHARED.admin().create_partitions([&NewPartitions::new(&topic, 2)], &AdminOptions::new()),
    )
    .unwrap();
    SHARED.await_partition(&topic, 1);
    SHARED.produce(&topic, 1, &["added"]);
    SHARED.create(&format!("{topic}.more"), 1, &[]);
    SHARED.produce(&format!("{topic}.more"), 0, &["created"]);
    stopped.once().exits(DONE);
    running.wait_for_rows(2);
    [running, stopped].iter().for_each(|scratch| assert_values(scratch, &["added", "created"]));
}

#[test]
fn records_that_aged_out_unread_stop_the_job_and_are_named() {
    let topic = SHARED.topic(1);
    SHARED.produce(&topic, 0, &["0"]);
    let scratch = subscribed(&topic, "");
    scratch.once().exits(DONE);
    SHARED.produce(&topic, 0, &["1", "2", "3"]);
    block_on(SHARED.admin().delete_records(&at(&topic, Offset::Offset(3)), &AdminOptions::new()))
        .unwrap();
    scratch.once().exits(FAILED).says("offsets 1 to 2 are gone");
    scratch.put("job.sql", copying(&format!("subscribe = '{topic}', failOnDataLoss = false")));
    scratch.once().exits(DONE).says("offsets 1 to 2 are gone");
    assert_values(&scratch, &["0", "3"]);
}

#[test]
fn records_that_aged_out_of_a_partition_before_it_was_found_are_data_loss_too() {
    let (topic, other) = (SHARED.topic(1), SHARED.topic(1));
    let (grown, widened) = (subscribed(&topic, ""), subscribed(&other, ""));
    [&grown, &widened].iter().for_each(|scratch| _ = scratch.once().exits(DONE));
    let (admin, options, mut first) =
        (SHARED.admin(), AdminOptions::new(), TopicPartitionList::new());
    block_on(admin.create_partitions([&NewPartitions::new(&topic, 2)], &options)).unwrap();
    SHARED.await_partition(&topic, 1);
    SHARED.produce(&topic, 1, &["0", "1", "2"]);
    first.add_partition_offset(&topic, 1, Offset::Offset(2)).unwrap();
    block_on(admin.delete_records(&first, &options)).unwrap();
    grown.once().exits(FAILED).says("offsets 0 to 1 are gone");
    // A topic that the job is given later owes it nothing.
    widened.put("job.sql", copying(&format!("subscribe = '{topic},{other}'")));
    widened.once().exits(DONE);
    assert_values(&widened, &["2"]);
}

#[test]
fn a_topic_that_was_created_again_is_not_taken_for_the_old_one() {
    let topic = SHARED.topic(1);
    SHARED.produce(&topic, 0, &["old"]);
    let (running, stopped) = (subscribed(&topic, ""), subscribed(&topic, ""));
    stopped.once().exits(DONE);
    let mut job = running.start(&[]);
    running.wait_for_rows(1);

    block_on(SHARED.admin().delete_topics(&[&topic], &AdminOptions::new())).unwrap();
    SHARED.create(&topic, 1, &[]);
    SHARED.produce(&topic, 0, &["new 0", "new 1"]);
    stopped.once().exits(FAILED).says("deleted and created again");
    assert_eq!(job.0.wait().unwrap().code(), Some(FAILED));
    assert_values(&running, &["old"]);
    for scratch in [stopped, running] {
        scratch.put("job.sql", copying(&format!("subscribe = '{topic}', failOnDataLoss = false")));
        scratch.once().exits(DONE);
        assert_values(&scratch, &["new 0", "new 1", "old"]);
    }
}

#[test]
fn only_committed_records_are_read_and_markers_do_not_hold_up_the_end() {
    let topics = [SHARED.topic(1), SHARED.topic(1)];
    let producer: BaseProducer = SHARED.client(&[("transactional.id", &topics[0])]);
    producer.init_transactions(PATIENCE).unwrap();
    let begin = |value: &str| {
        producer.begin_transaction().unwrap();
        send(&producer, topics.iter().map(|topic| BaseRecord::to(topic).payload(value)));
    };
    begin("committed");
    producer.commit_transaction(PATIENCE).unwrap();
    begin("aborted");
    producer.abort_transaction(PATIENCE).unwrap();
    begin("open");
    let scratch = subscribed(&topics.join(","), "");
    scratch.once().exits(DONE);
    assert_values(&scratch, &["committed"; 2]);

    producer.commit_transaction(PATIENCE).unwrap();
    topics.iter().for_each(|topic| _ = SHARED.await_committed(topic, 2));
    scratch.once().exits(DONE);
    assert_values(&scratch, &["committed", "committed", "open", "open"]);
}

#[test]
fn progress_is_mirrored_to_a_group_and_the_checkpoint_stays_the_truth() {
    let topic = SHARED.topic(1);
    let monitor: BaseConsumer = SHARED.client(&[("group.id", &topic)]);
    let mirrors = |offset| {
        monitor
            .committed_offsets(at(&topic, Offset::Invalid), PATIENCE)
            .is_ok_and(|found| found.elements()[0].offset() == Offset::Offset(offset))
    };
    let scratch = subscribed(&topic, &format!("kafka.group.id = '{topic}'"));
    let job = scratch.start(&[]);
    SHARED.produce(&topic, 0, &["a", "b"]);
    scratch.wait_until("the group to catch up", || mirrors(2));
    assert_eq!(job.stop(), Some(DONE));

    monitor.commit(&at(&topic, Offset::Offset(0)), CommitMode::Sync).unwrap();
    SHARED.produce(&topic, 0, &["c"]);
    scratch.once().exits(DONE);
    assert_values(&scratch, &["a", "b", "c"]);
    assert!(mirrors(3));
}

#[test]
fn a_batch_takes_no_more_than_max_offsets_per_trigger() {
    let topic = SHARED.topic(1);
    SHARED.produce(&topic, 0, &["1", "2", "3", "4", "5"]);
    let scratch = subscribed(&topic, "maxOffsetsPerTrigger = 2");
    scratch.put("job.sql", scratch.read("job.sql").replace("'out'", "'out', rollInterval = '0s'"));
    scratch.once().exits(DONE);
    assert!(scratch.visible("out").iter().all(|file| scratch.read(file).lines().count() <= 2));
    assert_eq!(scratch.column("out", "value"), ["1", "2", "3", "4", "5"]);
}
