//! What queries promise on a stream, which a batch in Spark cannot show.

use serde_json::json;

use crate::harness::{DONE, SOME_REJECTED, Scratch, UNUSABLE, sorted};

const SOURCES: &str = "\
CREATE SOURCE a (n INT) USING csv OPTIONS (path = 'a');
CREATE SOURCE b (n BIGINT) USING csv OPTIONS (path = 'b');
CREATE SINK o USING json OPTIONS (path = 'out');
INSERT INTO o ";

fn running(query: &str) -> Scratch {
    let scratch = Scratch::with_job(&format!("{SOURCES}{query}"));
    scratch.put("a/1.csv", "n\n1\n0\n2\n");
    scratch.put("b/1.csv", "n\n2\n3\n");
    scratch
}

#[test]
fn a_record_that_fails_in_one_branch_of_a_union_gives_no_rows_and_is_retried_whole() {
    let scratch =
        running("SELECT n FROM a UNION ALL SELECT 10 DIV n FROM a UNION ALL SELECT -n FROM b");
    scratch.once().exits(SOME_REJECTED);
    assert_eq!(
        sorted(scratch.column("out", "n")),
        sorted([1, 10, 2, 5, -2, -3].map(Into::into).into())
    );

    scratch.put("job.sql", scratch.read("job.sql").replace("DIV n", "DIV (n + 1)"));
    scratch.retry(&[]).exits(DONE);
    assert_eq!(scratch.column("out", "n")[6..], [0, 10]);
}

#[test]
fn a_filter_guards_the_columns_of_a_union() {
    let scratch = running(
        "SELECT x FROM (SELECT n, 10 DIV n AS x FROM a UNION ALL SELECT n, n FROM a) WHERE n > 1",
    );
    scratch.once().exits(DONE);
    assert_eq!(scratch.column("out", "x"), [5, 2]);
}

#[test]
fn distinct_rows_of_two_sources_come_once_across_restarts() {
    let scratch = running("SELECT n FROM a UNION SELECT n FROM b");
    scratch.once().exits(DONE);
    scratch.put("b/2.csv", "n\n0\n4\n3\n4\n");
    scratch.once().exits(DONE);
    assert_eq!(sorted(scratch.column("out", "n")), [0, 1, 2, 3, 4]);
    scratch.put("job.sql", scratch.read("job.sql").replace("n FROM a", "n + 1 FROM a"));
    scratch.once().exits(UNUSABLE).says("no longer fits");
}

#[test]
fn a_union_of_aggregates_is_one_sorted_table() {
    let scratch = running(
        "SELECT 'a' AS of, sum(n) AS total FROM a UNION ALL SELECT 'b', sum(n) FROM b ORDER BY total DESC",
    );
    scratch.once().exits(DONE);
    scratch.put("a/2.csv", "n\n4\n");
    scratch.once().exits(DONE);
    assert_eq!(
        scratch.rows("out"),
        [json!({"of": "a", "total": 7}), json!({"of": "b", "total": 5})]
    );
}

#[test]
fn a_sorted_table_cannot_be_written_as_updates() {
    let scratch = running("SELECT n, count(*) FROM a GROUP BY n ORDER BY n");
    scratch
        .put("job.sql", scratch.read("job.sql").replace("'out'", "'out', outputMode = 'update'"));
    scratch.once().exits(UNUSABLE).says("ORDER BY needs a complete table");
}

#[test]
fn the_file_of_a_record_is_a_column_that_a_star_leaves_out() {
    let scratch =
        running("SELECT *, _metadata.file_name, input_file_name() AS url FROM b WHERE n = 3");
    scratch.once().exits(DONE);
    let url = format!("file://{}", scratch.path("b/1.csv").canonicalize().unwrap().display());
    assert_eq!(scratch.rows("out"), [json!({"n": 3, "file_name": "1.csv", "url": url})]);
}

#[test]
fn a_value_too_large_to_make_costs_only_its_record() {
    for making in
        ["length(repeat('ab', n))", "size(array_repeat(n, n))", "length(lpad('', n, 'x'))"]
    {
        let scratch = running(&format!("SELECT {making} > 0 AS made FROM a"));
        scratch.put("a/1.csv", "n\n1\n2000000000\n2\n");
        scratch.once().exits(SOME_REJECTED).says("over 256 MiB");
        assert_eq!(scratch.column("out", "made"), [true, true]);
    }
}

#[test]
fn groups_too_many_for_one_worker_add_up_across_workers_and_runs() {
    let scratch = running(
        "SELECT concat(repeat('k', n % 30), n) AS k, n, count(*) AS c FROM a GROUP BY 1, 2",
    );
    let file =
        |step: usize| String::from_iter((3..120_000).step_by(step).map(|n| format!("{n}\n")));
    for steps in [[1, 2], [3, 1000]] {
        steps
            .iter()
            .for_each(|step| scratch.put(format!("a/by{step}.csv"), format!("n\n{}", file(*step))));
        scratch.once_with(&["--threads", "2"]).exits(DONE);
    }
    let rows = scratch.rows("out");
    assert_eq!(rows.len(), 120_000);
    for row in rows.iter().filter(|row| row["n"].as_u64() > Some(2)) {
        let is_in = |step: &&u64| (row["n"].as_u64().unwrap() - 3).is_multiple_of(**step);
        assert_eq!(row["c"], [1, 2, 3, 1000].iter().filter(is_in).count(), "{row}");
    }
}

#[test]
fn a_column_that_no_query_uses_is_still_checked() {
    let scratch = Scratch::with_job(
        "CREATE SOURCE s (a STRING, day STRING, b STRING, n INT) USING csv OPTIONS (path = 'in');
         CREATE SINK o USING json OPTIONS (path = 'out');
         INSERT INTO o SELECT b, day FROM s",
    );
    scratch.put("in/day=1/1.csv", "a,b,n\nx,one,1\nx,two,many\n\"x\"y,three,3\n");
    scratch.once().exits(SOME_REJECTED);
    assert_eq!(scratch.rows("out"), [json!({"b": "one", "day": "1"})]);
}

#[test]
fn a_list_keeps_the_equal_rows_of_both_branches_of_a_union() {
    let scratch =
        running("SELECT collect_list(n) AS ns FROM (SELECT n FROM b UNION ALL SELECT n FROM b)");
    scratch.once().exits(DONE);
    assert_eq!(scratch.column("out", "ns"), [json!([2, 2, 3, 3])]);
}

#[test]
fn a_replacement_that_names_no_group_rejects_its_record() {
    let scratch = running("SELECT regexp_replace(string(n), '(?<two>2)', r'${tow}') AS s FROM b");
    scratch.once().exits(SOME_REJECTED).says("has no group `tow`");
    assert_eq!(scratch.column("out", "s"), ["3"]);
}

#[test]
fn a_field_whose_name_begins_with_an_underscore_can_follow_a_bracket() {
    let query =
        "SELECT named_struct('_1', value)._1 AS a, array(named_struct('_id', 7))[0]._id AS b";
    let outcome = Scratch::new().run(&["--sql", &format!("{query} FROM input")], "x\n");
    assert_eq!(outcome.exits(DONE).rows(), [json!({"a": "x", "b": 7})]);
}

#[test]
fn each_row_of_an_explosion_has_a_random_value_of_its_own_under_a_filter() {
    let scratch = running(
        "SELECT * FROM (SELECT uuid() AS id, explode(array(n, n)) FROM a) WHERE id IS NOT NULL",
    );
    scratch.once().exits(DONE);
    let mut ids = sorted(scratch.column("out", "id"));
    ids.dedup();
    assert_eq!(ids.len(), 6);
}

#[test]
fn the_branches_of_a_union_keep_their_totals_in_any_order() {
    let [all, large, odd] = [("all", "n >= 0"), ("large", "n > 1"), ("odd", "n = 1")]
        .map(|(name, test)| format!("SELECT '{name}' AS of, count(*) AS n FROM a WHERE {test}"));
    let scratch = running(&format!("{all} UNION ALL {large}"));
    scratch.once().exits(DONE);
    let rerun = |query: String| {
        scratch.put("job.sql", format!("{SOURCES}{query}"));
        scratch.once()
    };
    scratch.put("a/2.csv", "n\n5\n");
    rerun(format!("{large} UNION ALL {all}")).exits(DONE);
    let expected = [json!({"of": "all", "n": 4}), json!({"of": "large", "n": 2})];
    assert_eq!(sorted(scratch.rows("out")), sorted(expected.into()));

    // With both edited, nothing tells which was which.
    rerun(format!("{odd} UNION ALL {all} AND n < 9")).exits(UNUSABLE).says("no longer fits");
    rerun(format!("{all} AND n < 9 UNION ALL {large}")).exits(DONE);
}

#[test]
fn the_queries_of_a_view_see_the_same_random_values_through_explosions_and_joins() {
    let scratch = running(
        "SELECT 1 AS n FROM b;
         CREATE TABLE t (n INT) USING csv OPTIONS (path = 't.csv');
         CREATE VIEW v AS
           SELECT n, uuid() AS id, 10 DIV n AS risky FROM a JOIN t USING (n) LATERAL VIEW explode(array(1, 2)) e;
         SELECT id AS safe FROM v WHERE risky > 0;
         SELECT id AS every FROM v;
         SELECT id AS every FROM v",
    );
    scratch.put("t.csv", "n\n0\n1\n1\n2\n");
    let rows = scratch.once().exits(SOME_REJECTED).rows();
    let ids = |name| Vec::from_iter(rows.iter().filter_map(|row| row[name].as_str()));
    let (safe, every) = (ids("safe"), ids("every"));
    assert_eq!(every[..8], every[8..]);
    assert_eq!((safe.len(), std::collections::BTreeSet::from_iter(&every).len()), (6, 8));
    assert!(safe.iter().all(|id| every.contains(id)));
}

#[test]
fn a_view_whose_join_is_left_to_chance_mixes_no_rows() {
    let scratch = running(
        "SELECT 1 AS n FROM b;
         CREATE TABLE t (n INT, name STRING) USING csv OPTIONS (path = 't.csv');
         CREATE VIEW v AS SELECT name, upper(name) AS big FROM a JOIN t ON a.n = t.n AND rand() < 0.5;
         SELECT * FROM v;
         SELECT * FROM v",
    );
    let names = ('a'..='z').map(|name| format!("1,{name}\n"));
    scratch.put("t.csv", format!("n,name\n{}", String::from_iter(names)));
    let rows = scratch.once().exits(DONE).rows();
    assert!(!rows.is_empty());
    assert!(rows.iter().all(|row| row["name"].as_str().unwrap().to_uppercase() == row["big"]));
}

#[test]
fn a_view_has_one_random_value_beside_large_ones_and_after_a_sorted_table() {
    let scratch = running(
        "SELECT 1 AS n FROM b;
         CREATE TABLE t (n INT) USING csv OPTIONS (path = 'b/1.csv');
         CREATE FUNCTION same(n INT) RETURN n;
         CREATE VIEW v AS SELECT repeat(string(a.n), 20000000) AS long, uuid() AS id
           FROM a JOIN (SELECT DISTINCT n FROM t) d ON a.n = same(d.n);
         SELECT length(long), id FROM v;
         SELECT length(long), id FROM v",
    );
    let rows = scratch.once().exits(DONE).rows();
    assert_eq!((rows.len(), &rows[0]), (2, &rows[1]));
}

#[test]
fn a_time_without_a_zone_serves_as_a_key_across_restarts_but_not_as_event_time() {
    let job = "CREATE SOURCE s (at TIMESTAMP_NTZ) USING csv OPTIONS (path = 'in');
        CREATE TABLE shifts (at TIMESTAMP_NTZ, name STRING) USING csv OPTIONS (path = 'shifts.csv');
        CREATE SINK o USING json OPTIONS (path = 'out');
        INSERT INTO o SELECT DISTINCT at, name FROM s JOIN shifts USING (at)";
    let scratch = Scratch::with_job(job);
    scratch.put("shifts.csv", "at,name\n2024-07-01 06:00,early\n2024-07-01 14:00,late\n");
    for lines in ["at\n2024-07-01T06:00:00\n", "2024-07-01 06:00\n2024-07-01 14:00\n"] {
        scratch.append("in/a.csv", lines);
        scratch.once().exits(DONE);
    }
    assert_eq!(scratch.column("out", "at"), ["2024-07-01T06:00:00.000", "2024-07-01T14:00:00.000"]);

    let watermarked = job.replacen("NTZ)", "NTZ, WATERMARK FOR at AS at)", 1);
    Scratch::with_job(&watermarked).once().exits(UNUSABLE).says("a watermark needs a TIMESTAMP");
}

#[test]
fn a_noop_sink_computes_every_row_and_keeps_none() {
    let scratch = running("SELECT 2 DIV n AS half FROM a");
    let job = scratch.read("job.sql").replace("json OPTIONS (path = 'out')", "noop");
    scratch.put("job.sql", job);
    let outcome = scratch.once().exits(SOME_REJECTED).says("read 3 records and wrote 2 rows");
    assert!(outcome.stdout.is_empty() && !scratch.path("out").exists());
}

#[test]
fn a_column_with_a_dot_in_its_name_is_not_taken_for_a_field() {
    let scratch = Scratch::with_job(
        "CREATE SOURCE s (`a.b` INT, a STRUCT<b: INT, `c.d`: INT, c: STRUCT<d: INT>>) USING json OPTIONS (path = 'in');
         SELECT array(sum(`a.b`), sum(a.b), sum(a.`c.d`), sum(a.c.d)) AS sums FROM s",
    );
    scratch.put("in/a.json", r#"{"a.b":1,"a":{"b":2,"c.d":3,"c":{"d":4}}}"#);
    assert_eq!(scratch.once().exits(DONE).rows(), [json!({"sums": [1, 2, 3, 4]})]);
}

#[test]
fn nullif_and_nanvl_draw_their_argument_once() {
    let query = "SELECT max(nullif(int(rand() * 2), int(value))) AS a,
        max(nanvl(if(rand() < 0.5, double('NaN'), 1D), 2D)) AS b FROM input";
    let outcome = Scratch::new().run(&["--once", "--sql", query], "1\n".repeat(200)).exits(DONE);
    assert_eq!(outcome.rows(), [json!({"a": 0, "b": 2.0})]);
}
