//! Random input, cut and interrupted at random, against a naive model.

use std::collections::BTreeMap;
use std::ops::Range;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use wasmhost_core::failure_point::VARIABLE;

use crate::harness::{DONE, POINTS_OF_FILES, Scratch, finish, sorted};

const JOB: &str = "
    CREATE SOURCE s (id INT, k INT, v INT) USING csv OPTIONS (path = 'in', header = false);
    CREATE TABLE t (k INT, w INT) USING csv OPTIONS (path = 'table.csv');
    CREATE SINK joined USING json OPTIONS (path = 'joined');
    CREATE SINK totals USING json OPTIONS (path = 'totals');
    CREATE VIEW shares AS SELECT id, k, 60 DIV (v + coalesce(w, 0)) AS share FROM s LEFT JOIN t USING (k);
    INSERT INTO joined SELECT id, share FROM shares;
    INSERT INTO totals SELECT k, count(*) AS n, sum(share) AS total FROM shares GROUP BY k";

/// Key 1 has two rows, and key 3 none.
const TABLE: [(u8, i64); 4] = [(0, 0), (1, 1), (1, 2), (2, -1)];

/// The joined rows, the totals, and the number of records that are rejected.
fn model(records: &[(Option<u8>, i64)]) -> (Vec<Value>, Vec<Value>, usize) {
    let (mut joined, mut groups, mut rejected) = (Vec::new(), BTreeMap::<_, Vec<i64>>::new(), 0);
    for (id, (key, value)) in records.iter().enumerate() {
        let mut weights: Vec<i64> =
            TABLE.iter().filter(|(k, _)| Some(*k) == *key).map(|(_, w)| *w).collect();
        weights.resize(weights.len().max(1), 0);
        match weights
            .iter()
            .map(|weight| 60_i64.checked_div(value + weight))
            .collect::<Option<Vec<_>>>()
        {
            Some(shares) => {
                joined.extend(shares.iter().map(|share| json!({"id": id, "share": share})));
                groups.entry(key).or_default().extend(shares);
            }
            None => rejected += 1,
        }
    }
    let totals = groups.into_iter().map(|(key, shares)| {
        let mut row = json!({"n": shares.len(), "total": shares.iter().sum::<i64>()});
        key.iter().for_each(|key| row["k"] = json!(key));
        row
    });
    (joined, totals.collect(), rejected)
}

fn set_up() -> Scratch {
    let scratch = Scratch::with_job(JOB);
    scratch.put(
        "table.csv",
        TABLE.iter().fold("k,w\n".to_owned(), |text, (k, w)| text + &format!("{k},{w}\n")),
    );
    scratch
}

fn line(id: usize, (key, value): (Option<u8>, i64)) -> String {
    format!("{id},{},{value}\n", key.map_or(String::new(), |key| key.to_string()))
}

#[track_caller]
fn assert_agrees(scratch: &Scratch, records: &[(Option<u8>, i64)]) {
    let (joined, totals, rejected) = model(records);
    assert!(scratch.rows("joined") == joined, "rows are lost, repeated or out of order");
    assert_eq!(sorted(scratch.rows("totals")), sorted(totals));
    // Each of the two queries rejects it.
    assert_eq!(scratch.rows("ckpt/rejected").len(), 2 * rejected);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), cases: 8, max_shrink_iters: 20, failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn any_batches_and_crashes_give_the_models_result(
        runs in prop::collection::vec(
            (prop::collection::vec((prop::option::of(0..4_u8), -3..4_i64), 1..30), prop::sample::select(&POINTS_OF_FILES), 1..5),
            1..6,
        ),
    ) {
        let (scratch, mut all) = (set_up(), Vec::new());
        for (records, point, passes) in runs {
            let text: String = records.iter().zip(all.len()..).map(|(record, id)| line(id, *record)).collect();
            scratch.append("in/log.csv", text);
            all.extend(records);
            let run = finish(scratch.job(&["--once"]).env(VARIABLE, format!("{point}:{passes}")), b"");
            // A batch may pass a point only once.
            if passes == 1 {
                run.crashes();
            }
        }
        scratch.once();
        assert_agrees(&scratch, &all);
    }
}

#[test]
fn many_workers_keep_the_order_of_a_large_file_through_a_stop_and_a_kill() {
    let records: Vec<_> =
        (0..250_000_u32).map(|n| (Some((n % 4) as u8), i64::from(n % 5003))).collect();
    let scratch = set_up();
    let lines = |ids: Range<usize>| String::from_iter(ids.map(|id| line(id, records[id])));
    // The last are held back, so that some are left however far the first run gets.
    scratch.put("in/large.csv", lines(0..records.len() - 10));
    let has_staged = || {
        scratch
            .path("joined/.wasmhost-sink/staged")
            .read_dir()
            .is_ok_and(|mut files| files.next().is_some())
    };

    let stopped = scratch.start(&["--threads", "1"]);
    scratch.wait_until("a batch to be under way", || {
        has_staged() || !scratch.visible("joined").is_empty()
    });
    assert_eq!(stopped.stop(), Some(DONE));
    scratch.append("in/large.csv", lines(records.len() - 10..records.len()));
    finish(scratch.job(&["--once", "--threads", "3"]).env(VARIABLE, "written:2"), b"").crashes();
    scratch.once_with(&["--threads", "5"]);
    assert_agrees(&scratch, &records);
}

#[test]
fn a_join_that_multiplies_rows_is_taken_in_parts_and_loses_none() {
    let scratch = Scratch::with_job(
        "CREATE SOURCE s USING text OPTIONS (path = 'in');
         CREATE TABLE t (k INT, padding STRING) USING csv OPTIONS (path = 'table.csv', header = false);
         SELECT count(padding) AS n, sum(value) AS total FROM s JOIN t ON k = value % 1",
    );
    scratch.put("table.csv", format!("0,{}\n", "x".repeat(2000)).repeat(100));
    scratch.put("in/a.txt", (1..=400).map(|n| format!("{n}\n")).collect::<String>());
    assert_eq!(scratch.once().exits(DONE).rows(), [json!({"n": 40_000, "total": 8_020_000.0})]);
}
