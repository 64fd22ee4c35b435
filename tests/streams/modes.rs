//! The output modes, and the keys and deletes of updates.

use serde_json::json;

use super::{APPEND, OUT, UPDATE, WATERMARK, change, job, text, with_text};
use crate::harness::{DONE, UNUSABLE, lines};

#[test]
fn append_is_refused_with_the_step_that_updates() {
    for (query, step) in [
        ("SELECT k, count(*) FROM a GROUP BY k", "an aggregate's rows keep changing"),
        ("SELECT a.id FROM a LEFT JOIN b USING (k)", "the left join of `a` and `b`"),
        ("SELECT id FROM c", "the rows of `c` change"),
        ("SELECT rank() OVER (ORDER BY v) FROM a", "a window function"),
        ("SELECT id FROM a ORDER BY v LIMIT 3", "ORDER BY"),
    ] {
        job(APPEND, query).once().exits(UNUSABLE).says("only appends").says(step);
    }
}

#[test]
fn update_is_refused_without_a_key() {
    for query in ["SELECT a.id FROM a LEFT JOIN b USING (k)", "SELECT v FROM c"] {
        job(UPDATE, query).once().exits(UNUSABLE).says("selects no key").says("PRIMARY KEY");
    }
    job(&format!("(PRIMARY KEY (x)) {OUT}"), "SELECT v FROM c")
        .once()
        .exits(UNUSABLE)
        .says("no column `x`");
    job(UPDATE, "SELECT id FROM c ORDER BY v")
        .once()
        .exits(UNUSABLE)
        .says("needs a complete table");
}

#[test]
fn a_row_that_is_gone_is_written_as_its_key() {
    for (sink, query, written) in [
        (
            UPDATE,
            "SELECT id, v FROM c",
            r#"{"id":1,"v":5} {"id":2,"v":6} {"id":1,"v":7} {"id":2,"_change_type":"delete"}"#,
        ),
        (
            UPDATE,
            "SELECT k, max(v) AS v FROM c GROUP BY k",
            r#"{"k":1,"v":5} {"k":2,"v":6} {"k":1,"v":7} {"k":2,"_change_type":"delete"}"#,
        ),
        (
            UPDATE,
            "SELECT row_number() OVER (ORDER BY v DESC) AS n, id FROM c QUALIFY n <= 2",
            r#"{"n":1,"id":2} {"n":2,"id":1} {"n":1,"id":1} {"n":2,"_change_type":"delete"}"#,
        ),
        (
            &format!("(PRIMARY KEY (v)) {OUT}"),
            "SELECT v, id FROM c WHERE id = 1",
            r#"{"v":5,"id":1} {"v":5,"_change_type":"delete"} {"v":7,"id":1}"#,
        ),
    ] {
        let scratch = job(sink, query);
        change(&scratch, &[(1, Some((1, 5))), (2, Some((2, 6))), (3, Some((3, 9))), (3, None)]);
        scratch.once().exits(DONE);
        change(&scratch, &[(1, Some((1, 7))), (2, None)]);
        scratch.once().exits(DONE);
        assert_eq!(scratch.rows("out"), lines(&written.replace("} ", "}\n")), "{query}");
    }
}

#[test]
fn having_may_be_added_to_a_job_and_then_deletes() {
    let query = "SELECT k, sum(v) AS v FROM a GROUP BY k";
    let scratch = job(UPDATE, query);
    for (cut, (having, records)) in [
        ("", "1,1,1,0\n"),
        (" HAVING v < 5", "2,1,1,0\n3,2,9,0\n"),
        (" HAVING v < 5", "4,1,9,0\n"),
        ("", "5,2,1,0\n"),
    ]
    .into_iter()
    .enumerate()
    {
        scratch
            .put("job.sql", text("", UPDATE, &format!("{query}{}", having.replace('v', "sum(v)"))));
        scratch.put(format!("a/{cut}.csv"), records);
        scratch.once().exits(DONE);
    }
    let gone = json!({"k": 1, "_change_type": "delete"});
    assert_eq!(
        scratch.rows("out"),
        [json!({"k": 1, "v": 1}), json!({"k": 1, "v": 2}), gone, json!({"k": 2, "v": 10})]
    );
}

#[test]
fn a_session_that_grows_is_deleted_and_written_anew() {
    let query = "SELECT bigint(session_window.end) AS at, count(*) AS n FROM a GROUP BY session_window(ts, '5 seconds')";
    let scratch = with_text(&text(WATERMARK, UPDATE, query));
    for (cut, records) in ["1,0,0,100\n", "2,0,0,103\n", "3,0,0,900\n"].into_iter().enumerate() {
        scratch.put(format!("a/{cut}.csv"), records);
        scratch.once().exits(DONE);
    }
    assert_eq!(scratch.column("out", "at"), [105, 105, 108, 905]);
    assert_eq!(scratch.column("out", "n"), [json!(1), json!(null), json!(2), json!(1)]);
    let written = scratch.stored(|kind| kind == wasmhost_state::StateKind::WrittenKeys);
    assert_eq!(written.len(), 1, "the key of a closed session is forgotten");
}

#[test]
fn queries_with_and_without_deletes_share_a_csv_sink() {
    let sink = "USING csv OPTIONS (path = 'out', outputMode = 'update', header = false)";
    let scratch = job(sink, "SELECT id, v FROM a; INSERT INTO o SELECT id, v FROM c");
    scratch.put("a/1.csv", "9,0,9,0\n");
    change(&scratch, &[(1, Some((1, 5)))]);
    scratch.once().exits(DONE);
    change(&scratch, &[(1, None)]);
    scratch.once().exits(DONE);
    assert_eq!(
        String::from_iter(scratch.visible("out").iter().map(|it| scratch.read(it))),
        "9,9,\n1,5,\n1,,delete\n"
    );
}

#[test]
fn distinct_rows_are_their_own_key() {
    let scratch = job(UPDATE, "SELECT DISTINCT n FROM (SELECT k, count(*) AS n FROM a GROUP BY k)");
    for cut in 0..2 {
        scratch.put(format!("a/{cut}.csv"), "0,1,0,0\n0,2,0,0\n");
        scratch.once().exits(DONE);
    }
    assert_eq!(
        scratch.rows("out"),
        [json!({"n": 1}), json!({"n": 1, "_change_type": "delete"}), json!({"n": 2})]
    );
}

#[test]
fn a_key_that_two_rows_could_share_is_refused() {
    for query in [
        "SELECT count(*) AS n FROM c GROUP BY k",
        "SELECT k, count(*) AS n FROM a GROUP BY ROLLUP (k)",
        "SELECT x.id, y.id AS other FROM c x FULL JOIN c y ON x.k = y.k",
        "SELECT x.id FROM c x JOIN (SELECT DISTINCT string(v) AS v FROM c) y ON x.v = y.v",
    ] {
        job(UPDATE, query).once().exits(UNUSABLE).says("selects no key");
    }
    job(UPDATE, "SELECT id, v AS _change_type FROM c").once().exits(UNUSABLE).says("rename");
}
