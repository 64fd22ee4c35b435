//! A bad record never stops a job, and never vanishes.

use serde_json::json;

use crate::harness::{DONE, FAILED, SOME_REJECTED, Scratch, lines};

fn job(columns: &str, sink_options: &str, query: &str) -> Scratch {
    Scratch::with_job(&format!(
        "CREATE SOURCE s ({columns}) USING csv OPTIONS (path = 'in', maxRecordBytes = '1MiB');
         CREATE SINK o USING json OPTIONS (path = 'out', {sink_options});
         INSERT INTO o {query}"
    ))
}

#[test]
fn a_rejected_record_is_kept_with_all_that_is_needed_to_read_it_again() {
    let scratch = job("n INT, day STRING", "", "SELECT 6 DIV n AS share FROM s");
    scratch.put("in/day=mon/a.csv", b"note;n\n\"two\nlines\";3\nnone;0\ncaf\xe9;1\n");
    scratch.once().exits(SOME_REJECTED).says("ckpt/rejected");
    assert_eq!(scratch.rows("out"), [json!({"share": 2})]);
    let [parsing, query] = &scratch.rows("ckpt/rejected")[..] else { panic!("expected two") };
    let expected = json!({
        "source": "s", "position": "in/day=mon/a.csv:4", "record": "none;0", "reason": "division by zero",
        "query": "o", "header": ["note", "n"], "separator": ";", "folders": {"day": "mon"}, "version": 2,
        "checksum": query["checksum"],
    });
    assert_eq!(*query, expected);
    assert_eq!((&parsing["record_base64"], &parsing["query"]), (&json!("Y2Fm6Tsx"), &json!(null)));
    scratch.once().exits(DONE);
}

#[test]
fn without_a_checkpoint_they_go_to_standard_error() {
    let outcome = Scratch::new()
        .run(&["--plugin", "jsonparse.wasm"], "{\"a\":1}\n{oops\n{\"b\":2}")
        .exits(SOME_REJECTED);
    assert_eq!(
        outcome.rows(),
        [json!({"name": "a", "value": "1"}), json!({"name": "b", "value": "2"})]
    );
    let rejected = &lines(outcome.stderr.lines().next().unwrap())[0];
    assert_eq!((&rejected["position"], &rejected["record"]), (&json!("stdin:2"), &json!("{oops")));
}

#[test]
fn a_record_that_one_query_rejects_still_goes_through_the_others() {
    let outcome = Scratch::new().run(
        &["--sql", "SELECT CAST(value AS INT) AS n FROM input; SELECT value FROM input"],
        "x\n",
    );
    assert_eq!(outcome.exits(SOME_REJECTED).rows(), [json!({"value": "x"})]);
}

#[test]
fn a_record_is_counted_in_a_total_whole_or_not_at_all() {
    let scratch = job(
        "ns STRING",
        "",
        "SELECT sum(CAST(n AS INT)) AS total FROM s LATERAL VIEW explode(split(ns, ' ')) t AS n",
    );
    scratch.put("in/a.csv", "ns\n1 2\n100 x 200\n4\n");
    scratch.once().exits(SOME_REJECTED);
    assert_eq!(scratch.rows("out"), [json!({"total": 7})]);
}

#[test]
fn a_total_that_fails_rejects_its_row_once_and_keeps_its_state() {
    for mode in ["complete", "update"] {
        let scratch = job(
            "k STRING, n BIGINT",
            &format!("outputMode = '{mode}'"),
            "SELECT k, sum(n) AS total FROM s GROUP BY k",
        );
        scratch.put("in/1.csv", format!("k,n\na,{}\na,10\n", i64::MAX));
        scratch.once().exits(SOME_REJECTED).says("overflow");
        scratch.put("in/2.csv", "k,n\nb,1\n");
        scratch.once().exits(DONE);
        scratch.put("in/3.csv", format!("k,n\na,-{}\n", i64::MAX));
        scratch.once().exits(DONE);
        assert!(scratch.rows("out").contains(&json!({"k": "a", "total": 10})), "{mode}");
        let [rejected] = &scratch.rows("ckpt/rejected")[..] else { panic!("expected one") };
        assert_eq!((&rejected["record"], &rejected["retry"]), (&json!("s.k = 'a'"), &json!(false)));
    }
}

#[test]
fn a_record_over_the_size_limit_is_kept_cut_short() {
    let scratch = job("text STRING", "", "SELECT length(text) AS n FROM s");
    scratch
        .put("in/a.csv", format!("text\n{}\n{}\nabc\n", "x".repeat(1 << 20), "y".repeat(5 << 20)));
    scratch.once().exits(SOME_REJECTED).says("a.csv:3: it is longer than maxRecordBytes");
    assert_eq!(scratch.column("out", "n"), [1 << 20, 3]);
    assert_eq!(scratch.column("ckpt/rejected", "record"), ["y".repeat(1024)]);
}

#[test]
fn a_record_that_would_fill_the_memory_with_rows_is_rejected() {
    let scratch = job("text STRING", "", "SELECT text, explode(split(text, ' ')) AS word FROM s");
    scratch.put("in/a.csv", format!("text\na b\n{}\nc\n", "x ".repeat(200_000)));
    scratch.once().exits(SOME_REJECTED).says("the limit is 256 MiB");
    assert_eq!(scratch.column("out", "word"), ["a", "b", "c"]);
}

#[test]
fn too_many_stop_the_job_with_nothing_committed() {
    let scratch = job("n INT", "", "SELECT n FROM s");
    scratch.put("in/a.csv", format!("n\nx\n{}", "1\n".repeat(19)));
    for limit in ["0", "4%"] {
        scratch
            .once_with(&["--max-rejected", limit])
            .exits(FAILED)
            .says("1 of the last 20")
            .says("a.csv:2");
        assert_eq!((scratch.rows("out"), scratch.rows("ckpt/rejected")), (vec![], vec![]));
    }
    scratch.once_with(&["--max-rejected", "5%"]).exits(SOME_REJECTED);
    assert_eq!(scratch.rows("out").len(), 19);
}

#[test]
fn a_plugin_that_traps_or_hangs_costs_only_those_records() {
    let unruly = r#"(component
        (core module $m (func (export "f") (param $n i32) (result i32)
            (if (i32.eq (local.get $n) (i32.const 2)) (then unreachable))
            (if (i32.eq (local.get $n) (i32.const 3)) (then (loop $ever (br $ever))))
            (local.get $n)))
        (core instance $i (instantiate $m))
        (func (export "same") (param "n" s32) (result s32) (canon lift (core func $i "f"))))"#;
    let scratch = job("n INT", "", "SELECT same(n) AS n FROM s");
    scratch.put("unruly.wasm", wat::parse_str(unruly).unwrap());
    scratch.put("in/a.csv", "n\n1\n2\n3\n4\n");
    scratch
        .once_with(&["--plugin", "unruly.wasm", "--plugin-timeout", "500ms"])
        .exits(SOME_REJECTED);
    assert_eq!(scratch.column("out", "n"), [1, 4]);
    let reasons = json!(scratch.column("ckpt/rejected", "reason")).to_string();
    assert!(
        reasons.contains("same: trapped") && reasons.contains("same: exceeded the time limit"),
        "{reasons}"
    );
}
