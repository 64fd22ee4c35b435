//! Scans with timers.

use serde_json::{Value, json};
use wasmhost_core::failure_point::VARIABLE;

use super::{sources, writing};
use crate::harness::{
    DONE, FAILED, Outcome, POINTS_OF_FILES, SOME_REJECTED, Scratch, UNUSABLE, finish, sorted,
};

/// Bodies of `on-timer`, which give whether the key is kept. Its state is `$last`.
pub const FORGETS: &str = "(i32.const 0)";
const KEEPS: &str = "(i32.const 1)";
const REPEATS: &str = "(local.set $last (i64.add (local.get $last) (i64.const 3))) (i32.const 1)";
const FAILS: &str = "(unreachable)";
const FAILS_ON_1: &str =
    "(if (i64.eq (local.get $last) (i64.const 1)) (then unreachable)) (i32.const 0)";

/// A scan `quiet(second)`. It keeps its key's last second, gives NULL, and traps on one below 0. Its
/// timer fires three seconds later, and gives the state.
pub fn quiet(on_timer: &str) -> Vec<u8> {
    let memory = r#"(memory (core memory $i "memory"))"#;
    wat::parse_str(format!(
        r#"(component
             (core module $m
               (memory (export "memory") 1)
               (func $pair (param $keeps i32) (param $state i64) (param $gives i32) (param $result i64) (result i32)
                 (i32.store (i32.const 0) (local.get $keeps))
                 (i64.store (i32.const 8) (local.get $state))
                 (i32.store (i32.const 16) (local.get $gives))
                 (i64.store (i32.const 24) (local.get $result))
                 (i32.const 0))
               (func (export "scan") (param i32 i64) (param $second i64) (result i32)
                 (if (i64.lt_s (local.get $second) (i64.const 0)) (then unreachable))
                 (call $pair (i32.const 1) (local.get $second) (i32.const 0) (i64.const 0)))
               (func (export "timer") (param $last i64) (result i64)
                 (i64.mul (i64.add (local.get $last) (i64.const 3)) (i64.const 1000000)))
               (func (export "on-timer") (param $last i64) (result i32) (local $given i64)
                 (local.set $given (local.get $last))
                 {on_timer} (local.get $last) (i32.const 1) (local.get $given) (call $pair)))
             (core instance $i (instantiate $m))
             (type $time (record (field "micros-since-epoch" s64)))
             (type $pair (tuple (option s64) (option s64)))
             (func $scan (param "last" (option s64)) (param "second" s64) (result $pair) (canon lift (core func $i "scan") {memory}))
             (func $timer (param "last" s64) (result $time) (canon lift (core func $i "timer")))
             (func $on-timer (param "last" s64) (result $pair) (canon lift (core func $i "on-timer") {memory}))
             (instance $quiet (export "timestamp" (type $time)) (export "scan" (func $scan))
               (export "timer" (func $timer)) (export "on-timer" (func $on-timer)))
             (export "quiet" (instance $quiet)))"#
    ))
    .unwrap()
}

/// Each record's `id` is its second too, unless it is to fail.
const ALL: &str = "SELECT k, bigint(ts) AS at, id, quiet(id) OVER (PARTITION BY k) AS last FROM a";

fn alerts() -> String {
    format!("SELECT k, at, last FROM ({ALL}) WHERE last IS NOT NULL")
}

fn job(on_timer: &str, query: &str) -> Scratch {
    let scratch = writing(&format!("CREATE PLUGIN 'p.wasm'; {}", sources("", "")), query);
    scratch.put("p.wasm", quiet(on_timer));
    scratch
}

fn records(all: &[(i64, i64)]) -> String {
    all.iter().map(|(key, second)| format!("{second},{key},{second}\n")).collect()
}

/// The key and the time of each row.
fn fired(scratch: &Scratch) -> Vec<(i64, i64)> {
    let number = |row: &Value, name| row[name].as_i64().unwrap();
    scratch.rows("out").iter().map(|row| (number(row, "k"), number(row, "at"))).collect()
}

fn drain(scratch: &Scratch) -> Outcome {
    finish(&mut scratch.job(&["--drain"]), b"")
}

#[test]
fn the_watermark_fires_a_timer_with_its_key_and_its_time_and_no_other_column() {
    let scratch = job(FORGETS, ALL);
    scratch.put("a/1.csv", records(&[(1, 0), (2, 1), (2, 3)]));
    scratch.once().exits(DONE);
    assert_eq!(scratch.status()["held"], json!({"a": 2}));
    scratch.put("a/2.csv", records(&[(3, 14)]));
    scratch.once().exits(DONE);
    assert_eq!(scratch.rows("out")[4..], [json!({"k": 1, "at": 3, "last": 0})]);
    drain(&scratch).exits(DONE);
    assert_eq!(fired(&scratch)[5..], [(2, 6), (3, 17)]);
    assert_eq!(scratch.status()["held"], json!({}));
}

#[test]
fn each_keys_rows_are_the_same_however_the_records_are_cut_into_batches() {
    let mut random = fastrand::Rng::with_seed(1);
    let all = Vec::from_iter((0..40).map(|at| (random.i64(0..3), 2 * at + random.i64(0..9))));
    let [whole, others @ ..] = [40, 7, 3].map(|size| {
        let scratch = job(REPEATS, ALL);
        for part in all.chunks(size) {
            scratch.append("a/log.csv", records(part));
            scratch.once().exits(DONE);
        }
        drain(&scratch).exits(DONE);
        let mut rows = scratch.rows("out");
        rows.sort_by_key(|row| row["k"].as_i64());
        rows
    });
    assert!(whole.len() > 80);
    others.iter().for_each(|rows| assert_eq!(*rows, whole));
}

#[test]
fn a_drain_fires_each_timer_once_and_ends_although_it_sets_another() {
    let counts = "SELECT bigint(window.start) AS at, count(last) AS k
        FROM (SELECT ts, quiet(id) OVER (PARTITION BY k) AS last FROM a) GROUP BY window(ts, '6 seconds')";
    let scratch = job(REPEATS, counts);
    scratch.put("a/1.csv", records(&[(1, 0), (2, 20)]));
    drain(&scratch).exits(DONE);
    assert_eq!(fired(&scratch), [(1, 0), (2, 6), (1, 12), (1, 18)]);
}

#[test]
fn a_state_that_stays_as_it_is_fires_once() {
    let scratch = job(KEEPS, &alerts());
    scratch.put("a/1.csv", records(&[(1, 0), (2, 50), (1, 51)]));
    scratch.once().exits(DONE);
    assert_eq!(fired(&scratch), [(1, 3)]);
}

#[test]
fn each_timer_fires_once_through_crashes_and_a_swap() {
    let scratch = job(FORGETS, &alerts());
    // The first batch has no rows, and so begins at the commit.
    for (number, point) in (0..).zip(POINTS_OF_FILES.iter().cycle().skip(2).take(8)) {
        scratch.append("a/log.csv", records(&[(number, 20 * number)]));
        scratch.put("p.wasm", quiet(if number < 4 { FORGETS } else { KEEPS }));
        scratch.crash_at(point);
    }
    scratch.once().exits(DONE);
    finish(scratch.job(&["--drain"]).env(VARIABLE, "committed"), b"").crashes();
    drain(&scratch).exits(DONE);
    assert_eq!(fired(&scratch), Vec::from_iter((0..8).map(|key| (key, 20 * key + 3))));
}

#[test]
fn an_idle_source_fires_timers() {
    let source =
        sources(", idleTimeout = '100 milliseconds'", "").replace("10 SECONDS", "0 SECONDS");
    let scratch = writing(&format!("CREATE PLUGIN 'p.wasm'; {source}"), &alerts());
    scratch.put("p.wasm", quiet(FORGETS));
    scratch.put("a/1.csv", "0,1,2.9\n");
    let _job = scratch.start(&[]);
    scratch.wait_for_rows(1);
    assert_eq!(fired(&scratch), [(1, 3)]);
}

#[test]
fn a_failure_costs_one_timer_or_one_record() {
    let scratch = job(FAILS_ON_1, &alerts());
    // The record that fails would have fired the timer of key 3.
    let failing = "-1,3,9\n";
    scratch.put("a/1.csv", records(&[(1, 1), (2, 1), (3, 2), (2, 8)]) + failing + "0,4,\n");
    drain(&scratch).exits(SOME_REJECTED);
    assert_eq!(fired(&scratch), [(3, 5), (2, 11)]);
    let timer = |key| json!(format!("a.k = {key}, set for '1970-01-01 00:00:04'"));
    let records = sorted(scratch.column("ckpt/rejected", "record"));
    assert_eq!(records, [json!("-1,3,9"), json!("0,4,"), timer(1), timer(2)]);
    let reasons = scratch.column("ckpt/rejected", "reason");
    assert!(reasons[3].as_str().unwrap().starts_with("on-timer: quiet: trapped"), "{reasons:?}");
}

#[test]
fn a_timer_that_cannot_catch_up_is_given_up() {
    let scratch = job(REPEATS, &format!("SELECT count(last) AS n FROM ({ALL})"));
    scratch.put("a/1.csv", records(&[(1, 0), (2, 1_000_000_000)]));
    scratch.once().exits(SOME_REJECTED).says("has fired 10000 times in a row");
    assert_eq!(scratch.column("out", "n"), [10_000]);
}

#[test]
fn the_columns_of_its_select_are_computed_for_a_timers_row_too() {
    let scratch = job(
        FORGETS,
        "SELECT k % 2 AS odd, 'x' AS kind, input_file_name() = '' AS has_no_file, second(ts) AS at,
                explode(array(quiet(id) OVER (PARTITION BY k % 2))) AS last FROM a",
    );
    scratch.put("a/1.csv", records(&[(5, 1)]));
    drain(&scratch).exits(DONE);
    let row = json!({"odd": 1, "kind": "x", "has_no_file": true, "at": 4, "last": 1});
    assert_eq!(scratch.rows("out")[1..], [row]);
}

#[test]
fn a_version_whose_timers_fault_is_refused() {
    let scratch = job(FORGETS, &alerts());
    scratch.put("a/1.csv", records(&[(1, 1)]));
    scratch.once().exits(DONE);
    scratch.put("p.wasm", quiet("unreachable"));
    scratch.put("a/2.csv", records(&[(1, 2)]));
    drain(&scratch).exits(DONE).says("refused version");
    assert_eq!(fired(&scratch), [(1, 5)]);
}

#[test]
fn timers_that_nothing_could_fire_rightly_are_refused() {
    let joined = "FROM a JOIN b ON a.k = b.k AND b.ts BETWEEN a.ts AND a.ts + INTERVAL 1 SECOND";
    for (query, mistake) in [
        ("SELECT quiet(1) OVER () FROM plain".into(), "its rows need a watermark"),
        (format!("SELECT quiet(a.id) OVER () {joined}"), "its rows have several event times"),
        ("SELECT quiet(id) OVER (), quiet(k) OVER () FROM a".into(), "can have no other OVER"),
    ] {
        let scratch = job(FORGETS, &query);
        let plain = "CREATE SOURCE plain USING text OPTIONS (path = 'b');";
        scratch.put("job.sql", format!("{plain} {}", scratch.read("job.sql")));
        scratch.once().exits(UNUSABLE).says(mistake);
    }
}

#[test]
fn a_version_is_tried_on_the_timers_that_its_records_set() {
    let scratch = job(FORGETS, &alerts());
    scratch.put("a/1.csv", records(&[(1, 1)]));
    scratch.once().exits(DONE);
    scratch.put("p.wasm", quiet(FAILS));
    scratch.put("a/2.csv", records(&[(2, 30)]));
    scratch.once().exits(DONE).says("refused version");
    assert_eq!(fired(&scratch), [(1, 4)]);
}

#[test]
fn a_version_whose_timers_begin_to_fail_is_rolled_back_however_many_records_it_takes() {
    let scratch = job(FORGETS, &alerts());
    scratch.put("a/1.csv", records(&[(0, 0)]));
    scratch.once().exits(DONE);
    scratch.put("p.wasm", quiet(FAILS_ON_1));
    scratch.put("a/2.csv", records(&[(0, 0)]));
    scratch.once().exits(DONE).says("runs from batch");
    let failing = Vec::from_iter((1..=5).map(|key| (key, 1)));
    scratch.put("a/3.csv", records(&[&failing[..], &[(9, 30); 100]].concat()));
    let run = scratch.once_with(&["--max-rejected", "1%"]).exits(SOME_REJECTED);
    run.says("rolled back version").says("`quiet.on-timer` rejected 5 of 6");
}

#[test]
fn a_drain_fires_timers_on_a_version_that_has_mended_them() {
    let scratch = job(FAILS, &alerts());
    scratch.put("a/1.csv", records(&[(1, 1)]));
    scratch.once().exits(DONE);
    scratch.put("p.wasm", quiet(FORGETS));
    drain(&scratch).exits(DONE);
    assert_eq!(fired(&scratch), [(1, 4)]);
}

#[test]
fn a_shadow_and_a_diff_compare_timers() {
    let scratch = job(FORGETS, &alerts());
    scratch.put("old.wasm", quiet(FORGETS));
    scratch.once().exits(DONE);
    scratch.put("p.wasm", quiet("(local.set $given (i64.const 7)) (i32.const 0)"));
    scratch.put("a/1.csv", records(&[(1, 1), (2, 30)]));
    scratch.once_with(&["--swap", "manual"]).exits(DONE);
    assert_eq!(scratch.status()["plugins"]["p.wasm"]["shadow"]["different"], 1);
    let diff = scratch.plugin(&["diff", "old.wasm", "p.wasm", "job.sql", "--exit-code"]);
    assert!(diff.exits(FAILED).stdout.contains(r#""last":7"#));
}
