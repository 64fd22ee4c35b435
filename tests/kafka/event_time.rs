//! Watermarks over partitions.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use super::node::SHARED;
use crate::harness::{DONE, Scratch};

fn counting(topic: &str, options: &str) -> Scratch {
    Scratch::with_job(&format!(
        "CREATE SOURCE s (ts TIMESTAMP, WATERMARK FOR ts AS ts - INTERVAL 5 SECONDS) USING kafka
           OPTIONS ({}, subscribe = '{topic}', format = 'json', maxOffsetsPerTrigger = 25 {options});
         CREATE SINK o USING json OPTIONS (path = 'out');
         INSERT INTO o SELECT count(*) AS n FROM s GROUP BY window(ts, '10 seconds')",
        SHARED.option()
    ))
}

fn seconds(range: std::ops::Range<u32>) -> Vec<String> {
    range.map(|second| json!({"ts": second}).to_string()).collect()
}

#[test]
fn a_partition_that_is_behind_makes_no_record_late_and_a_quiet_one_stalls_nothing_for_long() {
    let topic = SHARED.topic(3);
    SHARED.produce(&topic, 0, &seconds(0..206));
    SHARED.produce(&topic, 1, &seconds(0..200));
    let (replay, live) = (counting(&topic, ""), counting(&topic, ""));
    replay.once().exits(DONE);
    assert_eq!(replay.column("out", "n"), [20; 20]);

    let running = live.start(&[]);
    // The last of these waits until partition 1 has been quiet for 30 seconds.
    live.wait_for_rows(20);
    // Now two partitions are quiet, and one of them has never had a record.
    SHARED.produce(&topic, 0, &seconds(206..216));
    live.wait_for_rows(21);
    assert_eq!(running.stop(), Some(DONE));
    assert_eq!(live.column("out", "n"), [[20; 20].as_slice(), &[10]].concat());
    assert!(live.rows("ckpt/rejected").is_empty());
}

#[test]
fn a_partition_that_is_read_to_its_end_is_waited_for_also_after_a_restart() {
    let topic = SHARED.topic(2);
    SHARED.produce(&topic, 0, &seconds(0..106));
    SHARED.produce(&topic, 1, &seconds(0..16));
    let scratch = counting(&topic, "");
    for (more, read) in [(16..26, 132), (26..36, 142)] {
        let running = scratch.start(&[]);
        scratch.wait_for_rows(1);
        sleep(Duration::from_secs(2));
        SHARED.produce(&topic, 1, &seconds(more));
        scratch.wait_until("all records", || scratch.status()["sources"]["s"]["records"] == read);
        assert_eq!(running.stop(), Some(DONE));
        assert_eq!(scratch.column("out", "n"), [20; 2]);
    }
    assert!(scratch.rows("ckpt/rejected").is_empty());
}

#[test]
fn an_idle_topic_closes_its_windows_without_waiting_for_any_partition() {
    let topic = SHARED.topic(3);
    SHARED.produce(&topic, 0, &seconds(0..14));
    SHARED.produce(&topic, 1, &seconds(0..1));
    let scratch = counting(&topic, ", idleTimeout = '1 second'");
    let running = scratch.start(&[]);
    scratch.wait_up_to(Duration::from_secs(25), "a window", || !scratch.rows("out").is_empty());
    assert_eq!(running.stop(), Some(DONE));
    assert_eq!(scratch.column("out", "n")[0], 11);
}

#[test]
fn a_sparse_partition_is_not_read_far_ahead_of_a_dense_one() {
    // Each second has 10 kB in partition 1, and three times as much in partition 0.
    let (topic, pad) = (SHARED.topic(2), "x".repeat(10_000));
    for (partition, each) in [(0, 3), (1, 1)] {
        let records = (0..3000 * each).map(|at| format!(r#"{{"ts":{},"pad":"{pad}"}}"#, at / each));
        SHARED.produce(&topic, partition, &Vec::from_iter(records));
    }
    let scratch = counting(&topic, "");
    let order = "CREATE SINK r USING json OPTIONS (path = 'order');
                 INSERT INTO r SELECT _metadata.partition AS p, bigint(ts) AS t FROM s";
    let job = scratch.read("job.sql").replace(", maxOffsetsPerTrigger = 25", "");
    scratch.put("job.sql", format!("{job}; {order}"));
    scratch.once_with(&["--drain", "--threads", "2"]).exits(DONE);
    assert_eq!(scratch.column("out", "n"), [40; 300]);

    let (mut reached, mut lead) = ([0; 2], 0);
    for row in scratch.rows("order") {
        reached[row["p"].as_u64().unwrap() as usize] = row["t"].as_i64().unwrap();
        lead = lead.max(reached[1] - reached[0]);
    }
    // Read byte for byte, it would get 2,000 seconds ahead.
    assert!(lead < 1200, "{lead}");
}
