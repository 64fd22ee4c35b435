//! `idleTimeout`.

use std::fs::File;
use std::io::Write;
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use super::{COUNTS, PAIRS, clock, sources, writing};
use crate::harness::{DONE, UNUSABLE};

const IDLE: &str = ", idleTimeout = '1 second'";

#[test]
fn only_a_source_with_a_timeout_closes_its_last_window_by_the_clock() {
    let [with, without] = [IDLE, ""].map(|options| {
        let sources = sources(options, "").replace("10 SECONDS", "1 SECOND");
        writing(&sources, "SELECT k FROM a GROUP BY k, session_window(ts, '1 second')")
    });
    let running = [&without, &with].map(|scratch| {
        // Its writer keeps the file open, as that of a log does.
        let mut log = File::create(scratch.path("a/1.csv")).unwrap();
        writeln!(log, "1,7,{}", clock()).unwrap();
        (log, scratch.start(&[]))
    });
    with.wait_for_rows(1);
    assert_eq!(running.map(|(_, it)| it.stop()), [Some(DONE); 2]);
    assert!(without.rows("out").is_empty());
}

#[test]
fn a_pause_in_an_old_feed_does_not_make_the_rest_of_it_late() {
    let scratch = writing(&sources(IDLE, ""), &COUNTS.replace("20 seconds", "1 hour"));
    scratch.put("a/1.csv", "1,0,5\n");
    let running = scratch.start(&[]);
    sleep(Duration::from_secs(3));
    scratch.put("a/2.csv", "2,0,3000\n3,0,4000\n");
    scratch.wait_for_rows(1);
    assert_eq!(running.stop(), Some(DONE));
    assert_eq!(scratch.rows("out"), [json!({"at": 0, "n": 2})]);
}

#[test]
fn an_idle_side_of_a_join_holds_nothing_back() {
    for records_of_b in ["", "9,9,1\n"] {
        let scratch = writing(&sources("", IDLE), PAIRS);
        scratch.put("a/1.csv", "1,0,100000\n2,0,200000\n");
        scratch.put("b/1.csv", records_of_b);
        let running = scratch.start(&[]);
        scratch.wait_for_rows(1);
        assert_eq!(running.stop(), Some(DONE));
        assert_eq!(scratch.rows("out"), [json!({"id": 1})]);
    }
}

#[test]
fn a_timeout_that_is_no_length_of_time_is_refused() {
    for timeout in ["soon", "5", "0 seconds", "-1 second", "1 month", "99999999999999 weeks", ""] {
        let scratch = writing(&sources(&format!(", idleTimeout = '{timeout}'"), ""), COUNTS);
        scratch.once().exits(UNUSABLE).says("`idleTimeout`").says("such as '5 seconds'");
    }
}
