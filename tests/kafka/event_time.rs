//! Watermarks over partitions.

use serde_json::json;

use super::node::SHARED;
use crate::harness::{DONE, Scratch};

fn counting(topic: &str) -> Scratch {
    Scratch::with_job(&format!(
        "CREATE SOURCE s (ts TIMESTAMP, WATERMARK FOR ts AS ts - INTERVAL 5 SECONDS) USING kafka
           OPTIONS ({}, subscribe = '{topic}', format = 'json', maxOffsetsPerTrigger = 25);
         CREATE SINK o USING json OPTIONS (path = 'out');
         INSERT INTO o SELECT count(*) AS n FROM s GROUP BY window(ts, '10 seconds')",
        SHARED.option()
    ))
}

fn seconds(range: std::ops::Range<u32>) -> Vec<String> {
    range.map(|second| json!({"ts": second}).to_string()).collect()
}

#[test]
fn a_partition_that_is_behind_makes_no_record_late_and_an_idle_one_stalls_nothing() {
    let topic = SHARED.topic(3);
    SHARED.produce(&topic, 0, &seconds(0..206));
    SHARED.produce(&topic, 1, &seconds(0..200));
    let (replay, live) = (counting(&topic), counting(&topic));
    replay.once().exits(DONE);
    assert_eq!(replay.column("out", "n"), [20; 20]);

    let running = live.start(&[]);
    live.wait_for_rows(20);
    // Now two partitions are quiet, and one of them has never had a record.
    SHARED.produce(&topic, 0, &seconds(206..216));
    live.wait_for_rows(21);
    assert_eq!(running.stop(), Some(DONE));
    assert_eq!(live.column("out", "n"), [[20; 20].as_slice(), &[10]].concat());
    assert!(live.rows("ckpt/rejected").is_empty());
}
