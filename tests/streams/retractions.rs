//! A retraction takes back the row that was really added.

use serde_json::{Value, json};

use super::{OUT, change, job, table, text, with_text};
use crate::changes::guests::{PLUGIN, plain};
use crate::harness::{DONE, SOME_REJECTED, Scratch, UNUSABLE, sorted};

#[test]
fn a_swapped_plugin_leaves_no_row_behind() {
    let scratch = job(OUT, "SELECT stamp(id) AS version, count(*) AS n FROM c GROUP BY 1");
    for (version, changes) in
        [(1, [(1, Some((0, 0))), (2, Some((0, 0)))]), (2, [(1, None), (2, Some((1, 1)))])]
    {
        scratch.put("p.wasm", plain(version));
        change(&scratch, &changes);
        scratch.once_with(&[&PLUGIN[..], &["--force-plugins"]].concat()).exits(DONE);
    }
    assert_eq!(scratch.rows("out"), [json!({"version": 2, "n": 1})]);
}

#[test]
fn an_edited_filter_and_a_random_key_take_back_only_what_was_added() {
    let query =
        "SELECT count(*) AS n, count(DISTINCT uuid()) AS ids, sum(v) AS v FROM c WHERE v > 7";
    let scratch = job(OUT, query);
    change(&scratch, &[(1, Some((0, 5))), (2, Some((0, 10))), (3, Some((0, 20)))]);
    scratch.once().exits(DONE);
    scratch.put("job.sql", text("", OUT, &query.replace("v > 7", "v > 0")));
    change(&scratch, &[(1, None), (3, None)]);
    assert_eq!(table(&scratch), [json!({"n": 1, "ids": 1, "v": 10})]);
}

#[test]
fn a_row_that_was_rejected_counts_once_it_is_mended() {
    let scratch = job(OUT, "SELECT count(*) AS n, sum(100 DIV v) AS x FROM c");
    change(&scratch, &[(1, Some((0, 0))), (2, Some((0, 10)))]);
    scratch.once().exits(SOME_REJECTED).says("division by zero");
    change(&scratch, &[(1, Some((0, 5)))]);
    assert_eq!(table(&scratch), [json!({"n": 2, "x": 30})]);
}

#[test]
fn a_sum_of_doubles_keeps_no_trace_of_a_deleted_value() {
    let x = "element_at(array(5.25d, 1e18, double('NaN'), double('-inf')), v)";
    let scratch = job(OUT, &format!("SELECT sum({x}) AS x, avg({x}) AS mean FROM c"));
    change(&scratch, &Vec::from_iter((1..=4).map(|id| (id, Some((0, id))))));
    assert_eq!(table(&scratch), [json!({"x": "NaN", "mean": "NaN"})]);
    change(&scratch, &[(2, None), (3, None), (4, None)]);
    assert_eq!(table(&scratch), [json!({"x": 5.25, "mean": 5.25})]);
}

#[test]
fn a_subquery_within_an_aggregate_corrects_it() {
    let scratch = job(OUT, "SELECT count_if(v = (SELECT max(v) FROM a)) AS n FROM a");
    scratch.put("a/1.csv", "1,0,5,0\n2,0,5,0\n");
    assert_eq!(table(&scratch), [json!({"n": 2})]);
    scratch.put("a/2.csv", "3,0,6,0\n");
    assert_eq!(table(&scratch), [json!({"n": 1})]);
}

#[test]
fn a_row_is_rejected_while_its_scalar_subquery_has_several_rows() {
    let scratch = job(OUT, "SELECT id, (SELECT v FROM c WHERE c.k = a.k) AS v FROM a");
    scratch.put("a/1.csv", "1,1,0,0\n");
    change(&scratch, &[(1, Some((1, 5))), (2, Some((1, 6)))]);
    scratch.once().exits(SOME_REJECTED).says("has 2 rows");
    change(&scratch, &[(1, None)]);
    assert_eq!(table(&scratch), [json!({"id": 1, "v": 6})]);
}

#[test]
fn what_cannot_take_a_row_back_is_refused() {
    for (query, cause) in [
        (
            "SELECT count(*) FROM c GROUP BY session_window(timestamp_seconds(v), '1 hour')",
            "a session over rows",
        ),
        ("SELECT a.id FROM a JOIN c ON a.k = c.k AND rand() < a.v + c.v", "chance"),
    ] {
        job(OUT, query).once().exits(UNUSABLE).says(cause);
    }
}

fn events(scratch: &Scratch, name: &str, events: &[(i32, &str, Value, Value)]) {
    let line = |(lsn, op, before, after): &(i32, &str, Value, Value)| {
        format!("{}\n", json!({"op": op, "before": before, "after": after, "source": {"lsn": lsn}}))
    };
    scratch.put(format!("c/{name}.json"), String::from_iter(events.iter().map(line)));
}

#[test]
fn changes_as_rows_come_once_and_have_the_old_row_that_the_event_lacks() {
    let scratch = job(OUT, "SELECT v, _change_type AS kind FROM c");
    let row = |v: i32| json!({"id": 1, "v": v});
    let log = [
        (1, "c", json!(null), row(5)),
        (2, "u", json!(null), row(6)),
        (3, "d", json!({"id": 1}), json!(null)),
    ];
    events(&scratch, "1", &log[..2]);
    scratch.once().exits(DONE);
    events(&scratch, "2", &[&log[..], &log].concat());
    scratch.once().exits(DONE);
    assert_eq!(scratch.column("out", "v"), [5, 5, 6, 6]);
    assert_eq!(
        scratch.column("out", "kind"),
        ["insert", "update_preimage", "update_postimage", "delete"]
    );
}

#[test]
fn without_a_key_a_copy_is_passed_over_and_an_unknown_before_is_rejected() {
    let scratch = with_text(
        &text("", OUT, "SELECT count(*) AS n, max(v) AS v FROM c")
            .replace(", PRIMARY KEY (id)", ""),
    );
    let row = |v: i32| json!({"id": 1, "k": 1, "v": v});
    let insert = |lsn, v| (lsn, "c", json!(null), row(v));
    events(
        &scratch,
        "1",
        &[
            insert(1, 5),
            insert(2, 5),
            insert(3, 9),
            insert(1, 5),
            (4, "d", row(9), json!(null)),
            (5, "d", row(7), json!(null)),
        ],
    );
    scratch.once().exits(SOME_REJECTED).says("PRIMARY KEY");
    assert_eq!(scratch.rows("out"), [json!({"n": 2, "v": 5})]);
}

#[test]
fn equal_columns_and_constants_are_keys_of_their_own_in_grouping_sets() {
    let scratch = job(
        OUT,
        "SELECT * FROM (SELECT k, k AS same, 7 AS seven FROM a) GROUP BY GROUPING SETS ((k), (same, seven))",
    );
    scratch.put("a/1.csv", "1,1,0,0\n");
    assert_eq!(table(&scratch), [json!({"k": 1}), json!({"same": 1, "seven": 7})]);
    let scratch = job(OUT, "SELECT 7 AS seven, count(*) AS n FROM a GROUP BY ROLLUP (seven)");
    scratch.put("a/1.csv", "1,1,0,0\n");
    assert_eq!(table(&scratch), sorted(vec![json!({"seven": 7, "n": 1}), json!({"n": 1})]));
}
