//! Tables that are too large for `--max-state`, and so are indexed on disk.

use std::ops::Range;

use serde_json::{Value, json};

use super::event;
use crate::harness::{DONE, SOME_REJECTED, Scratch, sorted};

const ON_DISK: &str = "is indexed on disk";

fn job(queries: &[&str]) -> Scratch {
    let sinks = queries.iter().enumerate().map(|(at, query)| {
        format!(
            "CREATE SINK o{at} USING json OPTIONS (path = 'out{at}'); INSERT INTO o{at} {query};"
        )
    });
    Scratch::with_job(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, shop INT, note STRING, tags ARRAY<INT>)
           USING json OPTIONS (path = 'changes', format = 'debezium-json');
         CREATE SOURCE asks (round INT, k INT) USING csv OPTIONS (path = 'in', header = false);
         {}",
        String::from_iter(sinks)
    ))
}

fn upserts(ids: Range<i32>, row: impl Fn(i32) -> Value) -> String {
    ids.map(|id| event("u", Value::Null, row(id))).collect()
}

/// The rows of each query, as a running job joins them to a table that changes in each round.
fn answers(queries: &[&str], max_state: &str) -> (Vec<Vec<Value>>, String) {
    let scratch = job(queries);
    let row = |step: i32| {
        move |id: i32| {
            let shop = (id % 11 > 0).then_some(id * step % 50);
            json!({"id": id, "shop": shop, "note": "n".repeat(200 + step as usize), "tags": [id % 70, step, step]})
        }
    };
    let deletes = (0..1500).step_by(3).map(|id| event("d", json!({"id": id}), Value::Null));
    let rounds = [
        upserts(0..1500, row(1)),
        upserts(700..720, row(2)),
        deletes.collect(),
        upserts(1400..1600, row(4)),
        event("t", Value::Null, Value::Null) + &upserts(5..300, row(5)),
        upserts(0..10, row(6)),
    ];
    scratch.put("changes/a.json", "");
    scratch.put("in/asks.csv", "");
    let running = scratch.start(&["--max-state", max_state]);
    for (round, changes) in rounds.into_iter().enumerate() {
        scratch.append("changes/a.json", changes);
        let asks = ["", "1", "2", "2", "6", "40", "60", "705", "9999"];
        scratch.append("in/asks.csv", asks.map(|key| format!("{round},{key}\n")).concat());
        scratch
            .wait_until("the answers", || scratch.column("out0", "round").contains(&json!(round)));
    }
    assert_eq!(running.stop(), Some(DONE));
    let rows = (0..queries.len()).map(|at| sorted(scratch.rows(&format!("out{at}"))));
    (rows.collect(), scratch.read("log"))
}

#[test]
fn each_kind_of_join_gives_the_same_rows_from_disk_as_from_memory() {
    let patched = [
        "SELECT * FROM asks LEFT JOIN t ON k = id",
        "SELECT round, k, id FROM asks JOIN t ON k = shop AND id % 7 > round",
        "SELECT * FROM asks LEFT SEMI JOIN t ON k = shop",
        "SELECT * FROM asks LEFT ANTI JOIN t ON k = shop AND id < round * 100",
        "SELECT round, k, size FROM asks JOIN (SELECT shop + 1 AS s, length(note) AS size FROM t WHERE id % 2 = 1) ON k = s",
        "SELECT round, k, id FROM asks JOIN (SELECT id, explode(tags) AS tag FROM t) ON k = tag",
    ];
    let rebuilt = [
        patched[0],
        "SELECT round, k, id FROM asks JOIN (SELECT id, shop FROM t ORDER BY id DESC LIMIT 200) ON k = shop",
        "SELECT round, k FROM asks JOIN (SELECT DISTINCT shop FROM t) ON k = shop",
    ];
    for queries in [&patched[..], &rebuilt] {
        let (expected, log) = answers(queries, "1GiB");
        assert!(!log.contains(ON_DISK) && expected.iter().all(|rows| !rows.is_empty()));
        let (rows, log) = answers(queries, "256KiB");
        assert!(log.contains(ON_DISK));
        assert!(rows == expected);
    }
}

#[test]
fn records_whose_matches_are_together_too_large_for_one_step_get_them_all() {
    let scratch = job(&["SELECT k, count(*) AS n, sum(length(concat(note, k))) AS bytes
                         FROM asks JOIN t ON k = shop GROUP BY k"]);
    let row = |id| json!({"id": id, "shop": id % 2, "note": "n".repeat(99_999)});
    scratch.put("changes/a.json", upserts(0..180, row));
    scratch.put("in/asks.csv", "0,0\n0,1\n0,0\n");
    scratch.once_with(&["--max-state", "4MiB"]).exits(DONE).says(ON_DISK);
    let totals = |k, n: i64| json!({"k": k, "n": n, "bytes": n * 100_000});
    assert_eq!(sorted(scratch.rows("out0")), sorted(vec![totals(0, 180), totals(1, 90)]));
}

#[test]
fn a_row_that_a_join_fails_on_is_left_out_of_an_index_on_disk() {
    let scratch = job(&["SELECT id FROM asks JOIN t ON k = CAST(note AS INT)"]);
    let row = |id: i32| json!({"id": id, "note": (["north", "1"][id as usize])});
    scratch.put("changes/a.json", upserts(0..2, row));
    scratch.put("in/asks.csv", "0,1\n");
    scratch.once_with(&["--max-state", "1"]).exits(SOME_REJECTED).says(ON_DISK).says("north");
    assert_eq!(scratch.column("out0", "id"), [1]);
}
