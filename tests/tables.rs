//! Joins to a table whose newest copy does not load.

use serde_json::{Value, json};

use crate::harness::{DONE, SOME_REJECTED, Scratch, sorted};

const OLD: &str = "id,name\n1,a\n";
const BROKEN: &str = "id,name\n1,a\n2,b\nx,c\n";
const MENDED: &str = "id,name\n1,a\n2,b\n";

/// A job that has loaded the old copy. `options` are its sink's.
fn joining(query: &str, options: &str) -> Scratch {
    let scratch = Scratch::with_job(&format!(
        "CREATE SOURCE s (id INT, at TIMESTAMP) USING json OPTIONS (path = 'in');
         CREATE SOURCE timed (id INT, at TIMESTAMP, WATERMARK FOR at AS at - INTERVAL 1 SECOND)
           USING json OPTIONS (path = 'in');
         CREATE TABLE t (id INT, name STRING) USING csv OPTIONS (path = 'names');
         CREATE VIEW loud AS SELECT id, upper(name) AS name FROM t WHERE name <> '';
         CREATE SINK o USING json OPTIONS (path = 'out'{options});
         INSERT INTO o {query}"
    ));
    scratch.put("names/t.csv", OLD);
    scratch.once().exits(DONE);
    scratch
}

/// A record for each id, in that minute of one hour.
fn put(scratch: &Scratch, minute: u32, ids: &[Value]) {
    let at = format!("2024-01-01 00:{minute:02}:00");
    let lines = ids.iter().map(|id| format!("{}\n", json!({"id": id, "at": at})));
    scratch.put(format!("in/{minute}.json"), lines.collect::<String>());
}

#[test]
fn every_kind_of_join_gives_after_a_retry_what_the_mended_table_would_have() {
    for query in [
        "SELECT id, name FROM s JOIN t USING (id)",
        "SELECT id, name FROM t JOIN s USING (id)",
        "SELECT id, name FROM s LEFT JOIN loud USING (id)",
        "SELECT id FROM s LEFT SEMI JOIN t USING (id)",
        "SELECT id FROM s LEFT ANTI JOIN t USING (id)",
        "SELECT id FROM s WHERE id IN (SELECT id FROM loud)",
        "SELECT s.id, name FROM s LEFT JOIN t ON s.id = t.id AND length(name) <= s.id",
        "SELECT n FROM (SELECT explode(array(1, id)) AS n FROM s) JOIN t ON n = id",
        "SELECT id FROM s UNION ALL SELECT -id FROM s JOIN t USING (id)",
        "SELECT id, name FROM (SELECT DISTINCT id FROM s) LEFT JOIN t USING (id)",
        "SELECT name, count(*) FROM s JOIN t USING (id) GROUP BY name",
        "SELECT * FROM (SELECT id, count(*) FROM s GROUP BY id) LEFT JOIN t USING (id)",
    ] {
        let [sound, stale] = [MENDED, BROKEN].map(|copy| {
            let scratch = joining(query, "");
            scratch.put("names/t.csv", copy);
            put(&scratch, 0, &[json!(1), json!(2), json!(2), json!(3), Value::Null]);
            scratch.once().exits(if copy == MENDED { DONE } else { SOME_REJECTED });
            scratch
        });
        stale.put("names/t.csv", MENDED);
        stale.retry(&[]).exits(DONE);
        assert_eq!(sorted(stale.rows("out")), sorted(sound.rows("out")), "{query}");
    }
}

#[test]
fn a_row_stays_rejected_for_as_long_as_the_table_is_broken_empty_or_gone() {
    let scratch = joining("SELECT id, name FROM s LEFT JOIN t USING (id)", "");
    scratch.put("names/t.csv", BROKEN);
    put(&scratch, 0, &[json!(1), json!(2), Value::Null]);
    scratch.once().exits(SOME_REJECTED).says("no match in the last good copy of table `t`");
    assert_eq!(scratch.rows("out"), [json!({"id": 1, "name": "a"}), json!({})]);

    scratch.put("names/t.csv", "id,name\n");
    scratch.retry(&[]).exits(SOME_REJECTED).says("1 rejected again");
    scratch.rename("names/t.csv", "gone.csv");
    scratch.retry(&[]).exits(SOME_REJECTED).says("1 rejected again");

    let job = scratch.start(&[]);
    scratch.wait_for_log("watching for input");
    scratch.put("names/t.csv", MENDED);
    scratch.retry(&[]).exits(DONE).says("1 recovered");
    put(&scratch, 1, &[json!(3)]);
    scratch.wait_for_rows(4);
    drop(job);
    assert_eq!(scratch.rows("out")[2..], [json!({"id": 2, "name": "b"}), json!({"id": 3})]);
}

#[test]
fn groups_that_met_a_broken_table_are_written_once_it_is_mended() {
    let query = "SELECT name, n FROM (
                   SELECT id, count(*) AS n FROM timed GROUP BY id, window(at, '1 minute')
                 ) JOIN t USING (id)";
    let [a, b] = [json!({"name": "a", "n": 1}), json!({"name": "b", "n": 2})];
    for (mode, meanwhile, afterwards) in [
        ("append", vec![], vec![a.clone(), b.clone()]),
        ("update", vec![a.clone()], vec![a.clone(), a.clone(), b.clone()]),
        ("complete", vec![a.clone()], vec![a.clone(), b.clone()]),
    ] {
        let scratch = joining(query, &format!(", outputMode = '{mode}'"));
        scratch.put("names/t.csv", BROKEN);
        put(&scratch, 0, &[json!(1), json!(2), json!(2)]);
        put(&scratch, 5, &[json!(3)]);
        for _ in 0..2 {
            scratch.once().exits(SOME_REJECTED);
            assert_eq!(scratch.rows("out"), meanwhile, "{mode}");
        }
        scratch.put("names/t.csv", MENDED);
        for _ in 0..2 {
            scratch.once().exits(DONE);
            assert_eq!(sorted(scratch.rows("out")), afterwards, "{mode}");
        }
    }
}

#[test]
fn a_null_without_a_type_matches_no_other() {
    let query = "SELECT id, name FROM (SELECT id, NULL AS k FROM s)
                 LEFT JOIN (SELECT name, NULL AS k FROM t) USING (k)";
    let scratch = joining(query, "");
    put(&scratch, 0, &[json!(1)]);
    scratch.once().exits(DONE);
    assert_eq!(scratch.rows("out"), [json!({"id": 1})]);
}
