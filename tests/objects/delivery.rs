//! Nothing is lost or repeated, though requests fail, disks are lost and copies race.

use std::time::Duration;

use wasmhost_core::failure_point::{FailurePoint, VARIABLE};

use super::proxy::Proxy;
use super::{COPY, Lake};
use crate::harness::{DONE, FAILED, UNUSABLE, finish};
use crate::kafka::node::SHARED;

/// Each number comes twice, so a lost state would show as well as a lost position.
fn distinct() -> String {
    let sink = COPY.replace("/out'", "/out', partitionBy = 'k'");
    sink.replace("SELECT n FROM s", "SELECT DISTINCT n, n % 2 AS k FROM s")
}

#[test]
fn a_crash_at_any_step_leaves_the_output_exact_on_another_disk() {
    let (proxy, mut lake) = (Proxy::flaky(7), Lake::new(&distinct()));
    lake.address.clone_from(&proxy.address);
    let points = FailurePoint::OF_A_BATCH.into_iter().filter(|it| *it != FailurePoint::Sent);
    // A start uploads too, before its first batch does.
    let more = ["uploaded:1", "uploaded:2", "renamed:2"].map(String::from);
    let mut fed = 0;
    for point in points.map(FailurePoint::name).chain(more) {
        lake.feed(fed..fed + 20);
        fed += 10;
        finish(lake.job("run --once").env(VARIABLE, &point), b"").crashes();
        lake.once().exits(DONE);
        assert_eq!(lake.numbers(), Vec::from_iter(0..fed + 10), "{point}");
    }
    assert!(lake.store.list("out/.wasmhost-sink/staged").is_empty());
    assert_eq!(lake.scratch.path("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn copies_that_race_and_are_killed_leave_the_output_exact() {
    let (proxy, mut lake) = (Proxy::flaky(3), Lake::new(&distinct()));
    lake.address.clone_from(&proxy.address);
    let (mut random, mut jobs) = (fastrand::Rng::with_seed(5), Vec::new());
    for round in 0..24 {
        lake.feed(10 * round..10 * round + 20);
        jobs.push(lake.scratch.start_command(lake.job("run --trigger 0s")));
        std::thread::sleep(Duration::from_millis(random.u64(..900)));
        if jobs.len() > 2 {
            jobs.remove(random.usize(..jobs.len()));
        }
    }
    drop(jobs);
    lake.once().exits(DONE);
    assert_eq!(lake.numbers(), Vec::from_iter(0..250));
    let log = lake.scratch.read("log");
    assert!(!log.contains("--start-over"), "{log}");
}

#[test]
fn a_second_copy_stops_the_first_and_a_job_that_does_not_fit_stops_none() {
    let lake = Lake::new(&distinct());
    let mut first = lake.start();
    for n in 0..2 {
        lake.feed(n..n + 1);
        lake.wait_for_rows(n as usize + 1);
    }
    for misfit in [COPY.into(), distinct().replace("/out", "/misspelt")] {
        lake.scratch.put("job.sql", misfit);
        lake.once().exits(UNUSABLE);
    }
    lake.feed(2..4);
    lake.wait_for_rows(4);

    lake.scratch.put("job.sql", distinct());
    let second = lake.start();
    assert_eq!(first.0.wait().unwrap().code(), Some(FAILED));
    lake.scratch.wait_for_log("another process has taken over the checkpoint");
    lake.feed(3..6);
    lake.wait_for_rows(6);
    assert_eq!((second.stop(), lake.numbers()), (Some(DONE), Vec::from_iter(0..6)));
}

#[test]
fn a_batch_for_kafka_that_was_committed_on_a_lost_disk_is_sent_once() {
    let topic = SHARED.topic(1);
    let sink = format!("kafka OPTIONS ({}, topic = '{topic}', format = 'json')", SHARED.option());
    let lake = Lake::new(&COPY.replace("json OPTIONS (path = '${LAKE}/out')", &sink));
    lake.feed(0..5);
    let job = || lake.job(&format!("run --once --name {topic}"));
    finish(job().env(VARIABLE, "committed"), b"").crashes();
    finish(&mut job(), b"").exits(DONE);
    assert_eq!(SHARED.committed(&topic).len(), 5);
}

#[test]
fn a_copy_that_is_stopped_after_a_second_has_started_leaves_that_shown_as_running() {
    let lake = Lake::new(COPY);
    let first = lake.start();
    lake.scratch.wait_for_log("watching for input");
    let _second = lake.start();
    lake.scratch
        .wait_until("both", || lake.scratch.read("log").matches("watching for").count() == 2);
    first.stop();
    assert_eq!(lake.status()["running"], true);
}

#[test]
fn a_rebuild_that_crashes_at_any_step_is_finished_from_another_disk() {
    let lake = Lake::new(&distinct());
    lake.feed(0..20);
    lake.once().exits(DONE);
    let points =
        ["staged", "uploaded:2", "committed", "marked", "renamed:2", "published", "recorded"];
    let shifted = |by: i64| distinct().replace("DISTINCT n,", &format!("DISTINCT n + {by} AS n,"));
    for (by, point) in (100..).step_by(100).zip(points) {
        lake.scratch.put("job.sql", shifted(by));
        finish(lake.job("rebuild --sink o --allow-gap").env(VARIABLE, point), b"").crashes();
        finish(&mut lake.job("rebuild --sink o --allow-gap"), b"").exits(DONE);
        assert_eq!(lake.numbers(), Vec::from_iter(by..by + 20), "{point}");
    }
    let before = lake.numbers();
    lake.feed(10..21);
    lake.once().exits(DONE);
    assert_eq!(lake.numbers(), Vec::from_iter(before[0]..before[0] + 21));
}

#[test]
fn a_complete_table_is_one_object_so_its_rebuild_leaves_no_gap() {
    let summing = |of: &str| COPY.replace("n FROM", &format!("sum({of}) AS n FROM"));
    let lake = Lake::new(&summing("n"));
    lake.feed(0..4);
    lake.once().exits(DONE);
    lake.scratch.put("job.sql", summing("n * 10"));
    finish(&mut lake.job("rebuild --sink o"), b"").exits(DONE);
    assert_eq!(lake.numbers(), [60]);
}

#[test]
fn a_running_job_rebuilds_one_partition_for_another_machine() {
    let lake = Lake::new(
        &COPY.replace("/out'", "/out', partitionBy = 'k'").replace("n FROM", "n, n % 2 AS k FROM"),
    );
    lake.feed(0..4);
    let job = lake.start();
    lake.wait_for_rows(4);
    let even = lake.store.visible("out/k=0");
    lake.store.put("in/00000000.csv", "0\n1\n4\n5\n");
    let refused = finish(&mut lake.job("rebuild --sink o --where k=1"), b"");
    refused.exits(UNUSABLE).says("readers would miss rows").says("--allow-gap");
    assert_eq!(lake.numbers(), [0, 1, 2, 3]);
    finish(&mut lake.job("rebuild --sink o --where k=1 --allow-gap"), b"").exits(DONE);
    assert_eq!(job.stop(), Some(DONE));
    assert_eq!((lake.numbers(), lake.store.visible("out/k=0")), (vec![0, 1, 2, 5], even));
}
