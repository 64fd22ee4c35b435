//! Partitions and keys that are far larger than what is handled at a time.

use std::collections::BTreeMap;

use serde_json::json;

use super::{OUT, UPDATE, change, job, table};
use crate::harness::{DONE, sorted};

const ROWS: i32 = 20_000;

fn database() -> BTreeMap<i32, (i32, i32)> {
    (0..ROWS).map(|id| (2 * id, (0, id % 7))).collect()
}

#[test]
fn a_long_partition_has_right_results_around_each_change() {
    let scratch = job(
        OUT,
        "SELECT id, row_number() OVER w AS n, sum(v) OVER w AS total, lead(v, 2) OVER w AS later,
                count(*) OVER (PARTITION BY k ORDER BY id RANGE BETWEEN 300 PRECEDING AND 10 FOLLOWING) AS near
         FROM c WINDOW w AS (PARTITION BY k ORDER BY id)",
    );
    let mut rows = BTreeMap::new();
    let all = Vec::from_iter(database().into_iter().map(|(id, row)| (id, Some(row))));
    for changes in [all, vec![(501, Some((0, 50))), (30_000, None), (2 * ROWS - 2, None)]] {
        change(&scratch, &changes);
        for (id, row) in changes {
            _ = if let Some((_, v)) = row { rows.insert(id, v) } else { rows.remove(&id) };
        }
        let mut total = 0;
        let expected = rows.iter().zip(1..).map(|((id, v), n)| {
            total += v;
            let near = rows.range(id - 300..=id + 10).count();
            let mut row = json!({"id": id, "n": n, "total": total, "near": near});
            rows.range(id..).nth(2).inspect(|(_, later)| row["later"] = json!(later));
            row
        });
        assert!(table(&scratch) == sorted(expected.collect()));
    }
}

#[test]
fn a_change_to_a_hot_key_writes_only_the_rows_that_it_alters() {
    let last = 2 * ROWS;
    for (query, written) in [
        ("SELECT id, lag(v) OVER (PARTITION BY k ORDER BY id) AS x FROM c", vec![100, 102, last]),
        (
            "SELECT id, sum(v) OVER (ORDER BY id ROWS 2 PRECEDING) AS x FROM c",
            vec![100, 102, 104, last],
        ),
        ("SELECT id, count(*) OVER (ORDER BY id) AS x FROM c", vec![last]),
        ("SELECT id, v FROM c ORDER BY v DESC, id LIMIT 3", vec![40, 100]),
        (
            "SELECT c.id, c.v FROM c JOIN (SELECT k, min(v) AS v FROM c GROUP BY k) m USING (k)",
            vec![100, last],
        ),
    ] {
        let scratch = job(UPDATE, query);
        change(&scratch, &Vec::from_iter(database().into_iter().map(|(id, row)| (id, Some(row)))));
        scratch.once().exits(DONE);
        let before = scratch.rows("out").len();
        change(&scratch, &[(100, Some((0, 50))), (last, Some((0, 1)))]);
        scratch.once().exits(DONE);
        assert_eq!(scratch.column("out", "id")[before..], written, "{query}");
    }
}

#[test]
fn a_key_with_many_rows_on_both_sides_counts_every_partner() {
    let scratch = job(
        OUT,
        "SELECT count(*) AS n, count(b.id) AS pairs FROM c LEFT JOIN b ON c.k = b.k AND c.v < b.v",
    );
    change(&scratch, &Vec::from_iter((0..6000).map(|id| (id, Some((0, id % 3))))));
    scratch.put("b/1.csv", "1,0,1,0\n2,0,2,0\n");
    assert_eq!(table(&scratch), [json!({"n": 8000, "pairs": 6000})]);
    scratch.put("b/2.csv", "3,0,3,0\n");
    change(&scratch, &Vec::from_iter((0..3000).map(|id| (id, None))));
    assert_eq!(table(&scratch), [json!({"n": 6000, "pairs": 6000})]);
}

#[test]
fn a_day_that_slides_by_the_minute_counts_each_record_in_all_its_windows() {
    let windows = "FROM a GROUP BY k, window(ts, '1 day', '1 minute', '10 seconds')";
    let [by_pane, by_window] = ["count(*)", "count(window.start)"].map(|count| {
        let scratch = job(
            OUT,
            &format!("SELECT window.start, window.end, k, {count} AS n, sum(v) AS v {windows}"),
        );
        scratch.put(
            "a/1.csv",
            String::from_iter((0..40).map(|id| format!("{id},{},{id},{}\n", id % 2, id * 17))),
        );
        table(&scratch)
    });
    assert!(by_pane.len() > 2 * 1440 && by_pane == by_window);
}
