//! Swaps and retries over topics.

use rdkafka::Message;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use serde_json::json;

use super::node::{SHARED, send, text};
use crate::changes::storm::{QUERIES, weather};
use crate::harness::{DONE, SOME_REJECTED, Scratch};

#[test]
fn topics_weather_swaps_bad_versions_retries_and_kills() {
    let ([input, copies], at) = ([SHARED.topic(2), SHARED.topic(2)], SHARED.option());
    let scratch = Scratch::with_job(&format!(
        "CREATE SOURCE s (n BIGINT) USING kafka OPTIONS ({at}, subscribe = '{input}', format = 'csv');
         CREATE SINK copies USING kafka OPTIONS ({at}, topic = '{copies}');
         {QUERIES}"
    ));
    let mut numbers = 0..;
    let fed = weather(&scratch, 4, |count| {
        let values = Vec::from_iter(numbers.by_ref().take(count).map(|n: u32| n.to_string()));
        SHARED.produce(&input, count as i32 % 2, &values);
    });
    let copies = SHARED.await_committed(&copies, fed);
    let mut copies =
        Vec::from_iter(copies.iter().map(|it| text(it.payload()).parse::<usize>().unwrap()));
    copies.sort_unstable();
    assert_eq!(copies, Vec::from_iter(0..fed));
    let positions = scratch.status()["sources"]["s"]["positions"].clone();
    let offsets =
        positions.as_array().unwrap().iter().map(|it| it["next_offset"].as_u64().unwrap());
    assert_eq!(offsets.sum::<u64>(), fed as u64);
}

#[test]
fn a_retried_message_has_all_of_its_columns_and_bytes() {
    let (topic, at) = (SHARED.topic(1), SHARED.option());
    let headers = OwnedHeaders::new().insert(Header { key: "h", value: Some(b"\xfe") });
    let record = || BaseRecord::<[u8], [u8]>::to(&topic).timestamp(1_700_000_000_000);
    send(
        &SHARED.client(&[]),
        [record().key(b"\xff").payload(b"\x00\x80").headers(headers), record()],
    );
    let job = |divisor: u8| {
        format!(
            "CREATE SOURCE s USING kafka OPTIONS ({at}, subscribe = '{topic}', includeHeaders = true);
             SELECT * FROM s WHERE (offset + 1) DIV {divisor} > 0"
        )
    };
    let (retried, direct) = (Scratch::with_job(&job(0)), Scratch::with_job(&job(1)));
    retried.once().exits(SOME_REJECTED);
    retried.put("job.sql", job(1));
    let rows = retried.retry(&[]).exits(DONE).rows();
    assert_eq!((&rows[0]["value"], &rows[1]["value"]), (&json!("AIA="), &json!(null)));
    assert_eq!(rows, direct.once().exits(DONE).rows());
}
