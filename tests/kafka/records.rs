//! Declared columns: the records in a value, and the parts of its message as `_metadata`.

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use serde_json::json;
use wasmhost_core::failure_point::FailurePoint;

use super::node::{SHARED, send};
use crate::harness::{DONE, SOME_REJECTED, Scratch, UNUSABLE};

fn source(columns: &str, topic: &str, format: &str, more: &str) -> String {
    format!(
        "CREATE SOURCE s ({columns}) USING kafka
         OPTIONS ({}, subscribe = '{topic}', format = '{format}', {more});",
        SHARED.option()
    )
}

#[test]
fn metadata_has_the_parts_of_a_message_for_each_of_its_records_and_survives_a_retry() {
    for (format, value) in [("json", r#"[{"n":1},{"n":2}]"#), ("csv", "1\n2\n")] {
        let topic = SHARED.topic(2);
        let headers = OwnedHeaders::new().insert(Header { key: "h", value: Some("1") });
        let record = || BaseRecord::to(&topic).partition(1).timestamp(1_709_214_330_250);
        send(&SHARED.client(&[]), [record(), record().key("k").payload(value).headers(headers)]);
        let job = |divisor: u8| {
            source("n INT", &topic, format, "")
                + &format!(
                    "SELECT *, _metadata AS m FROM s WHERE _metadata.offset DIV {divisor} > 0"
                )
        };
        let parts = json!({
            "key": "aw==", "topic": topic, "partition": 1, "offset": 1,
            "timestamp": "2024-02-29T13:45:30.250Z", "headers": [{"key": "h", "value": "MQ=="}],
        });
        let expected = [1, 2].map(|n| json!({"n": n, "m": parts}));
        assert_eq!(Scratch::with_job(&job(1)).once().exits(DONE).rows(), expected);
        let retried = Scratch::with_job(&job(0));
        retried.once().exits(SOME_REJECTED);
        retried.put("job.sql", job(1));
        assert_eq!(retried.retry(&[]).exits(DONE).rows(), expected);
    }
}

#[test]
fn a_column_named_like_a_part_of_the_message_is_the_values_and_points_to_metadata_if_absent() {
    let topic = SHARED.topic(1);
    send(&SHARED.client(&[]), [BaseRecord::to(&topic).key("outer").payload(r#"{"key":"inner"}"#)]);
    let job = source("key STRING, offset BIGINT", &topic, "json", "") + "SELECT * FROM s";
    let outcome = Scratch::with_job(&job).once().exits(DONE).says("`_metadata.offset`");
    assert_eq!(outcome.rows(), [json!({"key": "inner"})]);
    assert!(!outcome.stderr.contains("_metadata.key"));
    let undeclared = Scratch::with_job(&job.replace("SELECT *", "SELECT timestamp"));
    undeclared.once().exits(UNUSABLE).says("`_metadata.timestamp`");
}

#[test]
fn each_item_or_line_of_a_value_is_a_record_that_counts_once_through_any_crash() {
    let json = ["[{\"n\":1}, {\"n\":x},\n{\"n\":2}]", "[]", "{\"n\":3}\n{\"n\"\n{\"n\":4}\n", "[]"];
    let csv = ["1\r\nx\r\n2", "3\n\n\"y\nz\"\n4\n"];
    for (format, values, bad) in
        [("json", &json[..], [r#"{"n":x}"#, r#"{"n""#]), ("csv", &csv, ["x", "\"y\nz\""])]
    {
        let topic = SHARED.topic(1);
        SHARED.produce(&topic, 0, values);
        let job = source("n INT", &topic, format, "maxOffsetsPerTrigger = 1")
            + "CREATE SINK o USING json OPTIONS (path = 'out'); INSERT INTO o SELECT n FROM s";
        for point in [FailurePoint::Staged, FailurePoint::Committed, FailurePoint::Published] {
            let scratch = Scratch::with_job(&job);
            scratch.crash_at(&point.name());
            scratch.once().exits(SOME_REJECTED);
            assert_eq!(scratch.column("out", "n"), [1, 2, 3, 4]);
            assert_eq!(scratch.column("ckpt/rejected", "record"), bad);
            assert_eq!(
                scratch.status()["sources"]["s"]["positions"][0]["next_offset"],
                values.len()
            );
        }
    }
}

#[test]
fn a_message_whose_records_would_each_repeat_a_large_key_is_rejected_whole() {
    let (topic, key) = (SHARED.topic(1), "k".repeat(400_000));
    let many = format!("[{}{{}}]", "{},".repeat(100_000));
    let record = |value| BaseRecord::to(&topic).key(&*key).payload(value);
    send(&SHARED.client(&[]), [record(&*many), record("[{},{}]")]);
    let job = source("n INT", &topic, "json", "") + "SELECT length(_metadata.key) AS n FROM s";
    let outcome = Scratch::with_job(&job).once().exits(SOME_REJECTED).says("more than 249 records");
    assert_eq!(outcome.rows(), [json!({"n": 400_000}), json!({"n": 400_000})]);
}
