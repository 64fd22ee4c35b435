//! `--drain`, the end of a job without a checkpoint, and what is held otherwise.

use serde_json::json;
use wasmhost_core::failure_point::{FailurePoint, VARIABLE};

use super::{COUNTS, PAIRS, clock, job, sources, with_text};
use crate::harness::{DONE, Outcome, SOME_REJECTED, Scratch, UNUSABLE, finish};

const ROLLED_UP: &str = "SELECT bigint(window.start) AS at, sum(n) AS n
    FROM (SELECT window AS w, count(*) AS n FROM a GROUP BY window(ts, '20 seconds'))
    GROUP BY window(w, '100 seconds')";

fn drain(scratch: &Scratch) -> Outcome {
    finish(&mut scratch.job(&["--drain"]), b"")
}

#[test]
fn after_a_drain_a_written_window_stays_closed_and_the_next_one_is_open() {
    let scratch = job(COUNTS);
    scratch.put("a/1.csv", "1,0,5\n2,0,25\n");
    assert!(!drain(&scratch).exits(DONE).stderr.contains("holds"));
    assert_eq!(scratch.column("out", "at"), [0, 20]);
    drain(&scratch).exits(DONE).says("wrote 0 rows");

    scratch.put("a/2.csv", "3,0,39\n4,0,40\n");
    drain(&scratch).exits(SOME_REJECTED).says("it is late");
    assert_eq!(scratch.column("out", "at"), [0, 20, 40]);
}

#[test]
fn a_drain_moves_the_watermark_past_the_windows_of_every_stage() {
    let scratch = job(ROLLED_UP);
    scratch.put("a/1.csv", "1,0,5\n2,0,6\n");
    drain(&scratch).exits(DONE);
    scratch.put("a/2.csv", "3,0,99\n4,0,100\n");
    drain(&scratch).exits(SOME_REJECTED);
    assert_eq!(scratch.rows("out"), [json!({"at": 0, "n": 2}), json!({"at": 100, "n": 1})]);
}

#[test]
fn a_row_that_a_drain_wrote_as_unmatched_gets_no_partner_later() {
    let scratch = job(PAIRS);
    scratch.put("a/1.csv", "1,0,100\n");
    drain(&scratch).exits(DONE);
    scratch.put("b/1.csv", "2,0,107\n");
    drain(&scratch);
    assert_eq!(scratch.rows("out"), [json!({"id": 1})]);
}

#[test]
fn a_drain_writes_each_row_once_wherever_it_is_killed() {
    for point in FailurePoint::OF_A_BATCH {
        for count in 1.. {
            let scratch = job(ROLLED_UP);
            scratch.put("a/1.csv", "1,0,5\n2,0,105\n3,0,205\n");
            let crash = format!("{}:{count}", point.name());
            let first = finish(scratch.job(&["--drain"]).env(VARIABLE, &crash), b"");
            drain(&scratch).exits(DONE);
            assert_eq!(scratch.column("out", "at"), [0, 100, 200], "{crash}");
            if first.status.code().is_some() {
                break;
            }
        }
    }
}

#[test]
fn a_drain_forgets_no_key_of_a_deduplication() {
    for keys in ["(k) WITHIN WATERMARK", "(k, ts)"] {
        let scratch = job(&format!("SELECT DISTINCT ON {keys} id FROM a"));
        for id in [1, 2] {
            scratch.put(format!("a/{id}.csv"), format!("{id},0,100\n"));
            drain(&scratch).exits(DONE);
        }
        assert_eq!(scratch.column("out", "id"), [1]);
    }
}

#[test]
fn a_drain_releases_a_time_far_in_the_future_and_does_not_follow_it() {
    let scratch = job(COUNTS);
    scratch.put("a/1.csv", "1,0,5\n2,0,32000000000\n");
    drain(&scratch).exits(DONE);
    scratch.put("a/2.csv", "3,0,25\n");
    drain(&scratch).exits(DONE);
    assert_eq!(scratch.column("out", "at"), [0, 32_000_000_000_i64, 20]);
}

#[test]
fn a_time_minutes_ahead_of_the_clock_makes_no_backlog_late() {
    let scratch = job(COUNTS);
    scratch.put("a/1.csv", format!("1,0,5\n2,0,{}\n", clock() + 300));
    scratch.once().exits(DONE);
    scratch.put("a/2.csv", "3,0,6\n4,0,50\n");
    scratch.once().exits(DONE);
    assert_eq!(scratch.rows("out"), [json!({"at": 0, "n": 2})]);
}

#[test]
fn a_job_without_a_checkpoint_drains_when_its_input_ends() {
    let piped =
        sources("", "").replacen("csv OPTIONS (path = 'a'", "stdin OPTIONS (format = 'csv'", 1);
    let scratch = with_text(&format!("{piped} {COUNTS}"));
    assert_eq!(scratch.run(&["job.sql"], "1,0,5\n").exits(DONE).rows(), [json!({"at": 0, "n": 1})]);

    // A complete table is still printed only once.
    let scratch = with_text(&format!("{} SELECT count(*) AS n FROM ({PAIRS})", sources("", "")));
    scratch.put("a/1.csv", "1,0,5\n2,0,500\n");
    assert_eq!(scratch.run(&["job.sql", "--once"], "").exits(DONE).rows(), [json!({"n": 2})]);
}

#[test]
fn the_last_line_and_status_name_the_source_that_holds_rows() {
    let scratch = job(PAIRS);
    scratch.put("a/1.csv", "1,0,100\n2,0,500\nbad\n");
    let log = scratch.once().exits(SOME_REJECTED).stderr;
    assert!(log.lines().last().unwrap().contains("source `b` holds 2 rows"), "{log}");
    assert_eq!(scratch.status()["held"], json!({"b": 2}));

    scratch.put("b/1.csv", "3,9,900\n");
    scratch.once().exits(DONE).says("source `a` holds 2 rows");
    scratch.retry(&["--drain"]).exits(UNUSABLE).says("run --drain");
    drain(&scratch).exits(DONE);
    assert_eq!(scratch.status()["held"], json!({}));
}
