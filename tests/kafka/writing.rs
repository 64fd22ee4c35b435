//! What a sink makes of rows, and what becomes of those that cannot be sent.

use rdkafka::Message;
use rdkafka::message::Headers;
use serde_json::json;
use wasmhost_core::failure_point::VARIABLE;

use super::node::{SHARED, fresh_name, text};
use crate::harness::{DONE, SOME_REJECTED, Scratch, finish, sorted};

/// A job that sends `query`, on the CSV `records` as `s (k, v)`, to a sink with these options.
pub fn sending(options: &str, query: &str, records: &str) -> Scratch {
    let scratch = Scratch::with_job(&format!(
        "CREATE SOURCE s (k STRING, v STRING) USING csv OPTIONS (path = 'in', header = false);
         CREATE SINK o USING kafka OPTIONS ({}, {options});
         INSERT INTO o {query}",
        SHARED.option()
    ));
    scratch.put("in/0.csv", records);
    scratch
}

fn pairs(topic: &str, count: usize) -> Vec<String> {
    let messages = SHARED.await_committed(topic, count);
    messages
        .iter()
        .map(|message| format!("{} {}", text(message.key()), text(message.payload())))
        .collect()
}

#[test]
fn columns_choose_each_part_of_a_message_and_absent_topics_are_created() {
    let (known, absent) = (SHARED.topic(3), fresh_name());
    let query = "SELECT k AS topic, v AS value, 7 AS key, length(v) AS partition, TIMESTAMP '2024-02-29 13:45:30.25' AS timestamp,
                        array(named_struct('key', 'h', 'value', v)) AS headers FROM s";
    SHARED.create(&format!("{known}.x"), 1, &[]);
    let scratch = sending("", query, &format!("{known},ab\n{absent},\nno topic!,a\n{known}_x,\n"));
    scratch
        .once_with(&["--name", &known])
        .exits(SOME_REJECTED)
        .says("a topic's name has")
        .says("InvalidTopic");
    let [message] = &SHARED.await_committed(&known, 1)[..] else { panic!("expected one") };
    let header = message.headers().unwrap().get(0);
    assert_eq!(
        (message.partition(), message.timestamp().to_millis()),
        (2, Some(1_709_214_330_250))
    );
    assert_eq!(
        [text(message.key()), text(message.payload()), header.key, text(header.value)],
        ["7", "ab", "h", "ab"]
    );
    assert_eq!(pairs(&absent, 1), ["7 NULL"]);
}

#[test]
fn whole_rows_go_as_json_or_csv() {
    for (format, expected) in [("json", r#"a {"key":"a","v":"=x,\ny"}"#), ("csv", "a a,\"=x,\ny\"")]
    {
        let topic = fresh_name();
        sending(
            &format!("topic = '{topic}', format = '{format}'"),
            "SELECT k AS key, v FROM s",
            "a,\"=x,\ny\"\n",
        )
        .once()
        .exits(DONE);
        assert_eq!(pairs(&topic, 1), [expected]);
    }
}

#[test]
fn from_and_to_copy_a_topic_and_send_other_rows_as_json() {
    let (scratch, [first, second, third]) = (Scratch::new(), [(); 3].map(|()| fresh_name()));
    let url = |topic: &str| format!("kafka://{}/{topic}", SHARED.address);
    scratch
        .run(&["--to", &url(&first), "--sql", "SELECT 'k' AS key, value FROM input"], "hello\n")
        .exits(DONE);
    SHARED.await_committed(&first, 1);
    for _ in 0..2 {
        scratch.run(&["--from", &url(&first), "--to", &url(&second), "--once"], "").exits(DONE);
    }
    scratch
        .run(
            &["--from", &url(&first), "--to", &url(&third), "--once", "--plugin", "strlen.wasm"],
            "",
        )
        .exits(DONE);
    assert_eq!([pairs(&second, 1), pairs(&third, 1)], [["k hello"], [r#"NULL {"strlen":5}"#]]);
}

#[test]
fn every_codec_is_written_and_read() {
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        let (topic, value) = (fresh_name(), "squeeze ".repeat(500));
        let options = format!("topic = '{topic}', kafka.compression.type = '{codec}'");
        let scratch = sending(&options, "SELECT v AS value FROM s", &format!("k,{value}\n"));
        scratch.once().exits(DONE);
        SHARED.await_committed(&topic, 1);
        let read = scratch
            .run(&["--from", &format!("kafka://{}/{topic}", SHARED.address), "--once"], "")
            .exits(DONE);
        assert_eq!(read.rows()[0]["value"], value, "{codec}");
    }
}

#[test]
fn an_aggregate_is_keyed_by_its_group_and_never_deletes_it() {
    let [one, two] = [(); 2].map(|()| fresh_name());
    let records = "a,1\nb,\n,3\na,4\n";
    let scratch =
        sending(&format!("topic = '{one}'"), "SELECT sum(v) AS value FROM s GROUP BY k", records);
    scratch.once().exits(SOME_REJECTED).says("would delete");
    scratch.put("in/1.csv", "a,5\n");
    scratch.once().exits(DONE);
    assert_eq!(pairs(&one, 3), ["\0 3.0", "a 5.0", "a 10.0"]);

    sending(
        &format!("topic = '{two}', format = 'json'"),
        "SELECT count(*) AS n FROM s GROUP BY k, v",
        "a,\n",
    )
    .once()
    .exits(DONE);
    assert_eq!(pairs(&two, 1), [r#"["a",null] {"n":1}"#]);
}

#[test]
fn a_row_that_is_gone_is_a_tombstone() {
    let topic = fresh_name();
    let query = "SELECT k, sum(v) AS v FROM s GROUP BY k HAVING sum(v) < 5";
    let scratch = sending(&format!("topic = '{topic}', format = 'json'"), query, "a,1\nb,9\n");
    scratch.once().exits(DONE);
    scratch.put("in/1.csv", "a,5\nb,1\n");
    scratch.once().exits(DONE);
    let messages = SHARED.await_committed(&topic, 2);
    let messages = Vec::from_iter(messages.iter().map(|it| (text(it.key()), it.payload())));
    assert_eq!(messages, [("a", Some(&br#"{"k":"a","v":1.0}"#[..])), ("a", None)]);
}

#[test]
fn a_key_goes_to_the_partition_that_java_would_choose() {
    let topic = SHARED.topic(7);
    sending(
        &format!("topic = '{topic}'"),
        "SELECT k AS key, v AS value FROM s",
        "21,x\nfoobar,x\nabc,x\n",
    )
    .once()
    .exits(DONE);
    // Their murmur2 hashes, as Kafka's own tests give them.
    let hashes = [("21", -973_932_308), ("foobar", -790_332_482), ("abc", 479_470_107)];
    let messages = SHARED.await_committed(&topic, 3);
    for (key, hash) in hashes {
        let message = messages.iter().find(|message| text(message.key()) == key).unwrap();
        assert_eq!(message.partition(), (hash & i32::MAX) % 7);
    }
}

#[test]
fn a_row_over_the_producers_limit_is_rejected_with_its_record() {
    let topic = fresh_name();
    let scratch = sending(
        &format!("topic = '{topic}'"),
        "SELECT v AS value FROM s",
        &format!("a,1\nb,{}\nc,3\n", "x".repeat(1_000_000)),
    );
    scratch.once().exits(SOME_REJECTED).says("0.csv:2").says("message.max.bytes");
    SHARED.assert_values(&topic, &["1", "3"]);
}

#[test]
fn rows_that_the_broker_refuses_are_rejected_once_and_the_rest_are_sent_once() {
    let fillers: Vec<String> = (0..300).map(|n| format!("{n:050}")).collect();
    let records: String = fillers.iter().map(|filler| format!("k,{filler}\n")).collect();
    let records = format!("k,{}\n,keyless\n{records}k,elsewhere\n", "x".repeat(9000));
    let query = "SELECT k AS key, v AS value, if(v = 'elsewhere', 5, 0) AS partition FROM s";
    for (delivery, crash) in [
        ("exactly-once", ""),
        ("exactly-once", "committed:2"),
        ("exactly-once", "published"),
        ("at-least-once", ""),
    ] {
        let topic = fresh_name();
        // All rows together are too large for it, and so is one alone.
        SHARED.create(&topic, 1, &[("max.message.bytes", "5000"), ("cleanup.policy", "compact")]);
        let scratch =
            sending(&format!("topic = '{topic}', delivery = '{delivery}'"), query, &records);
        let first = finish(scratch.job(&["--once"]).env(VARIABLE, crash), b"");
        assert_eq!(
            first.status.code(),
            crash.is_empty().then_some(SOME_REJECTED),
            "{}",
            first.stderr
        );
        scratch.once();
        let messages = SHARED.await_committed(&topic, fillers.len());
        let sent: Vec<&str> = messages.iter().map(|message| text(message.payload())).collect();

        let last_copies = (0..sent.len())
            .filter(|at| delivery == "exactly-once" || !sent[at + 1..].contains(&sent[*at]));
        assert_eq!(
            last_copies.map(|at| sent[at]).collect::<Vec<_>>(),
            fillers,
            "{delivery} {crash}"
        );
        let rejected = sorted(scratch.column("ckpt/rejected", "record"));
        assert_eq!(
            json!(rejected),
            json!(["elsewhere", "keyless", "x".repeat(9000)]),
            "{delivery} {crash}"
        );
    }
}

#[test]
fn an_aggregate_is_written_to_a_sink_that_a_plain_query_has_named_first() {
    let topic = SHARED.topic(1);
    let scratch = Scratch::with_job(&format!(
        "CREATE SOURCE s USING text OPTIONS (path = 'in');
         CREATE SINK o USING kafka OPTIONS ({}, topic = '{topic}');
         INSERT INTO o SELECT value FROM s;
         INSERT INTO o SELECT string(count(*)) AS value FROM s",
        SHARED.option()
    ));
    scratch.put("in/1.txt", "a\n");
    scratch.once().exits(DONE);
    SHARED.assert_values(&topic, &["a", "1"]);
}
