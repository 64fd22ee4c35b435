//! Plugins' aggregates and scans.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use wasmhost_core::failure_point::VARIABLE;
use wasmhost_state::StateKind;

use super::toolchains::{in_each_language, specimen};
use crate::harness::{DONE, POINTS_OF_FILES, SOME_REJECTED, Scratch, UNUSABLE, finish, sorted};

const SOURCE: &str = "CREATE SOURCE s (k STRING, part STRING, n BIGINT) USING csv OPTIONS (path = 'in', header = false);";

const QUERIES: &str = "
    CREATE SINK sums USING json OPTIONS (path = 'out');
    CREATE SINK parts USING json OPTIONS (path = 'parts');
    INSERT INTO sums SELECT running(n) OVER (PARTITION BY k) AS sum FROM s;
    INSERT INTO parts SELECT k, joined(part) AS parts, count(*) AS n FROM s GROUP BY k";

fn job(queries: &str) -> Scratch {
    Scratch::with_job(&format!("{SOURCE} {queries}"))
}

in_each_language!(keeps_states_through_a_restart_and_a_failed_call);
fn keeps_states_through_a_restart_and_a_failed_call(language: &str) {
    let (scratch, plugin) = (job(QUERIES), ["--plugin", specimen(language)]);
    scratch.put("in/1.csv", "a,é,1\nb,x,5\na,🍎,2\nc,,\n");
    scratch.once_with(&plugin).exits(DONE);
    scratch.put("in/2.csv", format!("a,bad,{}\na,!,4\nb,y,0\nb,z,7\n", i64::MAX));
    scratch.once_with(&plugin).exits(SOME_REJECTED);
    assert_eq!(
        scratch.column("out", "sum"),
        json!([1, 5, 3, null, 7, 5, 7]).as_array().unwrap().clone()
    );
    assert_eq!(
        scratch.rows("parts"),
        [
            json!({"k": "a", "parts": "é🍎!", "n": 3}),
            json!({"k": "b", "parts": "xyz", "n": 3}),
            json!({"k": "c", "n": 1})
        ]
    );
    assert_eq!(
        scratch.column("ckpt/rejected", "reason"),
        ["running: result: 9223372036854775810 is out of range for BIGINT", "joined: a bad part"]
    );
}

#[test]
fn an_aggregate_works_in_windows_and_in_sessions_that_join_late() {
    let scratch = job("
        CREATE VIEW timed WATERMARK FOR ts AS ts - INTERVAL 30 SECONDS AS SELECT *, timestamp_seconds(n) AS ts FROM s;
        CREATE SINK windows USING json OPTIONS (path = 'out');
        CREATE SINK sessions USING json OPTIONS (path = 'parts');
        INSERT INTO windows SELECT joined(part) AS parts FROM timed GROUP BY window(ts, '10 seconds');
        INSERT INTO sessions SELECT joined(part) AS parts FROM timed GROUP BY k, session_window(ts, '5 seconds')");
    for (number, records) in
        ["k,a,1\nk,c,9\nk,e,20\n", "k,b,5\nk,d,9\n", "k,z,100\n"].iter().enumerate()
    {
        scratch.put(format!("in/{number}.csv"), records);
        scratch.once_with(&["--plugin", specimen("rust")]).exits(DONE);
    }
    assert_eq!(scratch.column("out", "parts"), ["acbd", "e"]);
    assert_eq!(scratch.column("parts", "parts"), ["abcd", "e"]);
    let states = scratch.stored(|kind| kind == StateKind::PluginAggregate);
    assert_eq!(states.len(), 2, "those of the last record alone");
}

type Record = (u8, &'static str, u8);

/// The scan's results, and the aggregate's rows.
fn model(records: &[Record]) -> (Vec<Value>, Vec<Value>) {
    let (mut sums, mut groups) = (BTreeMap::new(), BTreeMap::<u8, Vec<&str>>::new());
    let results = records.iter().map(|&(key, part, n)| {
        if part != "bad" {
            groups.entry(key).or_default().push(part);
        }
        let sum = sums.remove(&key).unwrap_or(0) + u64::from(n);
        sums.extend((n > 0).then_some((key, sum)));
        sum.into()
    });
    let results = results.collect();
    let rows = groups
        .iter()
        .map(|(k, parts)| json!({"k": k.to_string(), "parts": parts.concat(), "n": parts.len()}));
    (results, sorted(rows.collect()))
}

fn lines(records: &[Record]) -> String {
    records.iter().map(|(key, part, n)| format!("{key},{part},{n}\n")).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), cases: 6, max_shrink_iters: 20, failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn any_batches_and_crashes_give_the_models_states(
        runs in prop::collection::vec(
            (
                prop::collection::vec((0..4_u8, prop::sample::select(&["a", "b", "c", "bad"][..]), 0..4_u8), 1..30),
                prop::sample::select(&POINTS_OF_FILES),
                1..4,
            ),
            1..6,
        ),
    ) {
        let (scratch, mut all, plugin) = (job(QUERIES), Vec::new(), ["--plugin", specimen("rust"), "--once"]);
        for (records, point, passes) in runs {
            scratch.append("in/log.csv", lines(&records));
            all.extend(records);
            let run = finish(scratch.job(&plugin).env(VARIABLE, format!("{point}:{passes}")), b"");
            // A batch may pass a point only once.
            if passes == 1 {
                run.crashes();
            }
        }
        finish(&mut scratch.job(&plugin), b"");
        prop_assert_eq!((scratch.column("out", "sum"), sorted(scratch.rows("parts"))), model(&all));
    }
}

#[test]
fn many_workers_keep_the_order_of_each_key() {
    let parts = ["a", "b", "c", "d", "e", "f", "g"];
    let records: Vec<Record> =
        (0..60_000).map(|n| ((n % 251) as u8, parts[n % 7], (n % 97) as u8)).collect();
    let scratch = job(QUERIES);
    // The padding makes many chunks of it.
    scratch.put("in/a.csv", lines(&records).replace('\n', &format!("{}\n", " ".repeat(40))));
    scratch.once_with(&["--plugin", specimen("c"), "--threads", "4"]).exits(DONE);
    assert!((scratch.column("out", "sum"), sorted(scratch.rows("parts"))) == model(&records));
}

#[test]
fn no_row_of_a_rejected_record_leaves_a_trace_in_a_state() {
    let scratch = Scratch::with_job(
        "CREATE SOURCE s (parts ARRAY<STRING>, ns ARRAY<BIGINT>) USING json OPTIONS (path = 'in');
         CREATE SINK sums USING json OPTIONS (path = 'out');
         INSERT INTO sums SELECT running(n) OVER () AS sum FROM s LATERAL VIEW explode(ns) t AS n;
         SELECT joined(part) AS parts FROM s LATERAL VIEW explode(parts) t AS part",
    );
    scratch.put(
        "in/a.json",
        "{\"parts\":[\"a\",\"bad\"],\"ns\":[5,-1]}\n{\"parts\":[\"b\",\"c\"],\"ns\":[1,2]}\n",
    );
    let outcome = scratch.once_with(&["--plugin", specimen("c")]).exits(SOME_REJECTED);
    assert_eq!(outcome.rows(), [json!({"parts": "bc"})]);
    assert_eq!(scratch.column("out", "sum"), [1, 3]);
    assert_eq!(scratch.column("ckpt/rejected", "retry"), [Value::Null, Value::Null]);
}

#[test]
fn a_scan_sees_each_row_once_whatever_stands_around_it() {
    for (query, sums) in [
        ("SELECT sum FROM (SELECT k, running(n) OVER () AS sum FROM s) WHERE k = 'b'", json!([3])),
        ("SELECT running(n) OVER () AS sum FROM s WHERE k = 'a'", json!([1, 5])),
        (
            "SELECT if(k = 'a', running(n) OVER (), -running(n) OVER ()) AS sum FROM s",
            json!([1, -3, 7]),
        ),
        (
            "SELECT running(running(n) OVER ()) OVER (PARTITION BY k, part) AS sum FROM s",
            json!([1, 3, 8]),
        ),
        (
            "SELECT max(sum) AS sum FROM (SELECT running(n) OVER (PARTITION BY k) AS sum FROM s)",
            json!([5]),
        ),
        ("SELECT length(joined(k) FILTER (WHERE n > 1)) + count(*) AS sum FROM s", json!([5])),
    ] {
        let scratch = job(query);
        scratch.put("in/a.csv", "a,,1\nb,,2\na,,4\n");
        let rows = scratch.once_with(&["--plugin", specimen("c")]).exits(DONE).rows();
        assert_eq!(Value::from_iter(rows.iter().map(|row| row["sum"].clone())), sums, "{query}");
    }
}

#[test]
fn a_failure_after_a_scan_keeps_the_state_and_is_not_retried() {
    let scratch =
        job("SELECT CAST(k AS INT) AS k, 12 DIV (running(n) OVER () - 2) AS share FROM s");
    scratch.put("in/a.csv", "1,,2\nx,,50\n3,,4\n");
    let rows = scratch.once_with(&["--plugin", specimen("c")]).exits(SOME_REJECTED).rows();
    assert_eq!(rows, [json!({"k": 3, "share": 3})]);
    assert_eq!(scratch.column("ckpt/rejected", "retry"), [json!(false), Value::Null]);
}

/// An aggregate `total` that adds up numbers in a state of the type `state`, with these bodies.
fn total(state: &str, merge: &str, finish: &str) -> Vec<u8> {
    wat::parse_str(total_text(state, merge, finish)).unwrap()
}

fn total_text(state: &str, merge: &str, finish: &str) -> String {
    format!(
        r#"(component
             (core module $m
               (func (export "step") (param i32 i64 i64) (result i64)
                 (if (i64.gt_s (i64.add (local.get 1) (local.get 2)) (i64.const 100)) (then unreachable))
                 (i64.add (local.get 1) (local.get 2)))
               (func (export "merge") (param i64 i64) (result i64) {merge})
               (func (export "finish") (param i64) (result i64) {finish}))
             (core instance $i (instantiate $m))
             (func $step (param "s" (option {state})) (param "n" s64) (result {state}) (canon lift (core func $i "step")))
             (func $merge (param "a" {state}) (param "b" {state}) (result {state}) (canon lift (core func $i "merge")))
             (func $finish (param "s" {state}) (result s64) (canon lift (core func $i "finish")))
             (instance $total (export "step" (func $step)) (export "merge" (func $merge)) (export "finish" (func $finish)))
             (export "total" (instance $total)))"#
    )
}

const ADD: &str = "(i64.add (local.get 0) (local.get 1))";
const TOTAL: &str = "CREATE SINK o USING json OPTIONS (path = 'out', outputMode = 'update');
    CREATE PLUGIN 'p.wasm'; INSERT INTO o SELECT total(n) AS total FROM s";

#[test]
fn a_merge_or_a_finish_that_fails_loses_no_record() {
    let scratch = job(TOTAL);
    let finish = "(if (i64.eq (local.get 0) (i64.const 70)) (then unreachable)) (local.get 0)";
    scratch.put("p.wasm", total("s64", "unreachable", finish));
    for (name, numbers, code) in
        [(1, ",,60\n", DONE), (2, ",,50\n,,10\n", SOME_REJECTED), (3, ",,1\n", DONE)]
    {
        scratch.put(format!("in/{name}.csv"), numbers);
        scratch.once().exits(code);
    }
    assert_eq!(scratch.column("out", "total"), [60, 71]);
    assert_eq!(scratch.column("ckpt/rejected", "record"), [",,50", ""]);
}

#[test]
fn a_total_that_sql_cannot_hold_is_rejected_and_the_other_groups_are_written() {
    let scratch = job(&TOTAL.replace("FROM s", "FROM s GROUP BY k").replace("SELECT", "SELECT k,"));
    let text = total_text("s64", ADD, "(i64.sub (local.get 0) (i64.const 5))");
    let unsigned = text.replace(
        "(result s64) (canon lift (core func $i \"finish",
        "(result u64) (canon lift (core func $i \"finish",
    );
    scratch.put("p.wasm", wat::parse_str(unsigned).unwrap());
    scratch.put("in/1.csv", "a,,4\nb,,7\n");
    scratch.once().exits(SOME_REJECTED).says("out of range for BIGINT");
    assert_eq!(scratch.rows("out"), [json!({"k": "b", "total": 2})]);
}

#[test]
fn a_state_survives_a_swap_and_another_type_of_state_is_refused() {
    let scratch = job(TOTAL);
    scratch.put("p.wasm", total("s64", ADD, "(local.get 0)"));
    let job = scratch.start(&[]);
    scratch.put("in/1.csv", ",,1\n");
    scratch.wait_for_rows(1);
    scratch.put("p.wasm", total("s64", ADD, "(i64.mul (local.get 0) (i64.const 10))"));
    scratch.wait_for_log("runs from batch 1");
    scratch.put("p.wasm", total("s64", "unreachable", "(local.get 0)"));
    scratch.wait_for_log("refused version");
    scratch.put("p.wasm", total("u64", ADD, "(local.get 0)"));
    scratch.wait_for_log("the state of `total` is u64, but s64 is stored");
    scratch.put("in/2.csv", ",,2\n");
    scratch.wait_for_rows(2);
    drop(job);
    scratch.put("in/3.csv", ",,3\n");
    scratch.once().exits(DONE);
    assert_eq!(scratch.column("out", "total"), [1, 30, 60]);
    scratch.once_with(&["--force-plugins"]).exits(UNUSABLE).says("it has no `migrate`");
}

#[test]
fn a_restart_refuses_a_scan_by_other_keys() {
    let (scratch, plugin) = (job(QUERIES), ["--plugin", specimen("c")]);
    scratch.put("in/a.csv", "a,b,1\n");
    scratch.once_with(&plugin).exits(DONE);
    scratch.put("job.sql", format!("{SOURCE} {}", QUERIES.replace("BY k)", "BY part)")));
    scratch
        .once_with(&plugin)
        .exits(UNUSABLE)
        .says("- sums: state of running(s.n) OVER (PARTITION BY s.k)");
}

#[test]
fn a_call_of_the_wrong_kind_is_refused() {
    for (query, mistake) in [
        ("SELECT running(n) FROM s", "`running` keeps a state for each key, so it needs OVER"),
        ("SELECT running(n) OVER (ORDER BY n) FROM s", "its OVER has only PARTITION BY"),
        ("SELECT running(n, n) OVER () FROM s", "has another number of parameters"),
        ("SELECT running(array(n)) OVER () FROM s", "cannot"),
        ("SELECT k FROM s WHERE running(n) OVER () > 1", "only in the columns of a SELECT"),
        ("SELECT sum(running(n) OVER ()) FROM s", "only in the columns of a SELECT"),
        ("SELECT running(count(*)) OVER () FROM s", "over rows that can change is not"),
        ("SELECT joined(part) OVER () FROM s", "OVER is not supported"),
        ("SELECT joined(part, k) FROM s", "it takes (STRING)"),
    ] {
        job(query).once_with(&["--plugin", specimen("c")]).exits(UNUSABLE).says(mistake);
    }
}

#[test]
fn a_scan_that_nothing_uses_leaves_the_rows_of_a_union_in_their_places() {
    let sql = "CREATE VIEW v AS SELECT id, running(id) OVER () AS r
                 FROM (SELECT bigint(value) AS id FROM input UNION ALL SELECT bigint(value) + 10 FROM input);
               SELECT n, n + 1 AS b FROM (SELECT id * 1 AS n, n + 1 AS a FROM v) WHERE a > 5";
    let run = Scratch::new().run(&["--plugin", specimen("rust"), "--sql", sql], "1\n");
    assert_eq!(run.exits(DONE).rows(), [json!({"n": 11, "b": 12})]);
}
