//! What each step keeps, and which edits that allows.

use wasmhost_state::StateKind;

use super::{OUT, WATERMARK, job, table, text, with_text};
use crate::harness::{BINARY, DONE, Scratch, UNUSABLE, finish};

fn feed(scratch: &Scratch) {
    for cut in 0..3 {
        let record = |id: i32| format!("{id},{},{},{id}\n", id % 2, id * 37 % 101);
        scratch.put(
            format!("a/{cut}.csv"),
            String::from_iter((100 * cut..100 * cut + 100).map(record)),
        );
        scratch.once().exits(DONE);
    }
}

#[test]
fn a_top_n_of_rows_that_never_change_keeps_n_for_each_key() {
    let scratch =
        job(OUT, "SELECT id FROM a QUALIFY row_number() OVER (PARTITION BY k ORDER BY v) <= 3");
    feed(&scratch);
    assert_eq!(scratch.stored(|_| true).len(), 6);
}

#[test]
fn a_window_function_that_appends_keeps_what_its_frame_can_reach() {
    let query = "SELECT lag(v, 2) OVER (PARTITION BY k ORDER BY ts) AS x FROM a";
    let scratch = with_text(&text(WATERMARK, OUT, query));
    feed(&scratch);
    assert_eq!(scratch.stored(|kind| kind == StateKind::WindowRows).len(), 6);
    assert_eq!(scratch.status()["held"]["a"], 11);
}

#[test]
fn a_join_keeps_only_the_rows_that_a_filter_lets_pass_and_check_says_that_it_grows() {
    let scratch = job(OUT, "SELECT a.id FROM a JOIN b USING (k) WHERE a.id < 10");
    feed(&scratch);
    assert_eq!(scratch.stored(|_| true).len(), 10);
    let shown = finish(scratch.command(BINARY).args(["check", "job.sql"]), b"");
    assert!(shown.exits(DONE).stdout.contains("this grows on disk"));
}

#[test]
fn a_restart_refuses_an_edit_that_the_kept_rows_do_not_fit() {
    for (query, old, new) in [
        ("SELECT id FROM a QUALIFY rank() OVER (ORDER BY v) <= 3", "<= 3", "<= 4"),
        ("SELECT id FROM a QUALIFY rank() OVER (ORDER BY v) <= 3", "BY v", "BY v DESC"),
        ("SELECT id, sum(v) OVER (ORDER BY id ROWS 2 PRECEDING) AS x FROM a", "2 P", "3 P"),
        ("SELECT a.id FROM a LEFT JOIN b ON a.k = b.k AND a.v < b.v", "<", ">"),
        (
            "SELECT x.v, y.v AS w FROM (SELECT * FROM a WHERE v < 3) x JOIN (SELECT * FROM a WHERE v > 97) y USING (k)",
            "v < 3) x JOIN (SELECT * FROM a WHERE v > 97) y",
            "v > 97) y JOIN (SELECT * FROM a WHERE v < 3) x",
        ),
        ("SELECT a.id FROM a LEFT JOIN b USING (k)", "a.id", "a.v AS id"),
    ] {
        let scratch = job(OUT, query);
        feed(&scratch);
        scratch.put("job.sql", text("", OUT, &query.replace(old, new)));
        scratch.once().exits(UNUSABLE).says("no longer fits its checkpoint");
    }
}

#[test]
fn the_columns_of_a_select_may_change_places() {
    let query = |columns: [&str; 3]| {
        let inner = "SELECT k, id % 5 AS m, min(v) AS low, max(v) AS high FROM a GROUP BY ALL";
        format!("SELECT {} FROM ({inner}) t LEFT JOIN b USING (k) GROUP BY m", columns.join(", "))
    };
    let [first, second] = [
        ["m", "min(low) AS low", "max(high) AS high"],
        ["max(high) AS high", "m", "min(low) AS low"],
    ]
    .map(query);
    let (edited, fresh) = (job(OUT, &first), job(OUT, &second));
    [&edited, &fresh].into_iter().for_each(feed);
    edited.put("job.sql", text("", OUT, &second));
    [&edited, &fresh].into_iter().for_each(|it| it.put("a/last.csv", "1,1,500,0\n2,0,-4,0\n"));
    assert_eq!(table(&edited), table(&fresh));
}
