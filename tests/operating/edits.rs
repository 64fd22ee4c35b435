//! Restarts with other queries, starting over, and backups.

use rusqlite::Connection;
use serde_json::json;

use super::{SOURCE, job, ran};
use crate::harness::{DONE, Scratch, UNUSABLE, sorted};

const COPY: &str = "SELECT * FROM s";
const SUM: &str = "SELECT sum(qty) AS qty FROM s";

#[test]
fn a_new_query_starts_at_the_present_position_and_says_so_once() {
    let scratch = ran(&[SUM]);
    scratch.put("job.sql", job(&[SUM, "SELECT count(*) AS n FROM s", COPY]));
    scratch.put("in/2.csv", "wed,8\n");
    scratch.once().exits(DONE).says("rebuild JOB --sink p").says("rebuild JOB --sink q");
    assert_eq!([scratch.numbers("out", "qty"), scratch.numbers("out1", "n")], [[15], [1]]);
    assert!(!scratch.once().exits(DONE).stderr.contains("rebuild"));
    scratch.rebuild(&["--sink", "p", "--sink", "Q"]).exits(DONE);
    assert_eq!(
        (scratch.numbers("out1", "n"), scratch.numbers("out2", "qty")),
        (vec![4], vec![1, 2, 4, 8])
    );
}

#[test]
fn a_dropped_query_loses_its_state_and_no_other_does() {
    let scratch = ran(&[SUM, "SELECT day, max(qty) AS qty FROM s GROUP BY day"]);
    scratch.put("job.sql", job(&[SUM]));
    scratch.put("in/2.csv", "wed,8\n");
    scratch.once().exits(DONE).says("`p` is gone");
    assert_eq!((scratch.numbers("out", "qty"), scratch.stored(|_| true).len()), (vec![15], 1));
}

#[test]
fn a_query_keeps_its_state_when_its_sink_gains_and_loses_another() {
    let sink = "CREATE SINK o USING json OPTIONS (path = 'out', outputMode = 'update');";
    let [sum, most] = ["sum", "max"]
        .map(|it| format!("INSERT INTO o SELECT '{it}' AS of, {it}(qty + 0L) AS qty FROM s;"));
    let scratch = Scratch::with_job("");
    for (file, queries) in [sum.clone(), most.clone() + &sum, sum, most].iter().enumerate() {
        scratch.put("job.sql", format!("{SOURCE}{sink}{queries}"));
        scratch.put(format!("in/{file}.csv"), format!("mon,{}\n", 1000 >> file));
        // The last may be an edit of the first, whose totals must then not be taken for its own.
        scratch.once().exits(if file < 3 { DONE } else { UNUSABLE });
    }
    assert_eq!(scratch.numbers("out", "qty"), [500, 1000, 1500, 1750]);
}

#[test]
fn a_query_that_gains_or_loses_its_state_is_no_new_query() {
    for (old, new) in [(COPY, "SELECT DISTINCT * FROM s"), ("SELECT DISTINCT * FROM s", COPY)] {
        let scratch = ran(&[old]);
        scratch.put("job.sql", job(&[new]));
        scratch.once().exits(UNUSABLE).says("rebuild JOB --sink o");
    }
}

#[test]
fn starting_over_doubles_no_output_unless_it_is_told_to() {
    let scratch = ran(&[COPY, SUM]);
    scratch.put("out/notes.txt", "");
    scratch.once_with(&["--start-over"]).exits(UNUSABLE).says("sink `o` has 1 file");
    scratch.call(&["check", "job.sql", "--checkpoint", "ckpt", "--start-over"]).exits(UNUSABLE);
    scratch.once().exits(DONE).says("read 0 records");
    scratch.once_with(&["--start-over=append"]).exits(DONE);
    assert_eq!(scratch.numbers("out", "qty"), [1, 1, 2, 2, 4, 4]);
    scratch.remove("ckpt");
    scratch.put("job.sql", job(&["partitionBy = 'day': SELECT * FROM s", SUM]));
    scratch.once_with(&["--start-over=replace"]).exits(DONE);
    assert_eq!(
        (scratch.numbers("out", "qty"), scratch.numbers("out1", "qty")),
        (vec![1, 2, 4], vec![7])
    );
    assert!(scratch.path("out/notes.txt").exists());
    ["out/day=mon", "out/day=tue"].into_iter().for_each(|partition| scratch.remove(partition));
    scratch.once_with(&["--start-over"]).exits(DONE);
    assert_eq!(scratch.numbers("out", "qty"), [1, 2, 4]);
}

#[test]
fn a_backup_by_sqlite_resumes_and_its_outputs_are_rebuilt_to_match() {
    let scratch = ran(&[COPY, "SELECT day, sum(qty) AS qty FROM s GROUP BY day"]);
    std::fs::create_dir(scratch.path("backup")).unwrap();
    let running = scratch.start(&[]);
    scratch.wait_for_log("watching for input");
    let database = Connection::open(scratch.path("ckpt/checkpoint.db")).unwrap();
    database.backup("main", scratch.path("backup/checkpoint.db"), None::<fn(_)>).unwrap();
    drop(database);
    scratch.put("in/2.csv", "mon,8\n");
    scratch.wait_for_rows(4);
    assert_eq!(running.stop(), Some(DONE));

    scratch.remove("ckpt");
    scratch.rename("backup", "ckpt");
    scratch.once().exits(UNUSABLE).says("rebuild JOB --sink o").says("rebuild JOB --sink p");
    scratch.rebuild(&["--sink", "p"]).exits(DONE);
    scratch.once().exits(DONE);
    assert_eq!(scratch.numbers("out", "qty"), [1, 2, 4, 8]);
    assert_eq!(
        sorted(scratch.rows("out1")),
        [json!({"day": "mon", "qty": 11}), json!({"day": "tue", "qty": 4})]
    );
}
