//! What standard error shows: to a program, and on a terminal.

use serde_json::json;

use crate::harness::{BINARY, DONE, Running, SOME_REJECTED, Scratch, finish, lines};

const JOB: &str = "
    CREATE SOURCE s (n INT) USING csv OPTIONS (path = 'in', header = false, maxFilesPerTrigger = 1);
    CREATE SINK o USING json OPTIONS (path = 'out');
    INSERT INTO o SELECT n FROM s";

const CLEAR_LINE: &str = "\r\x1b[2K";

#[test]
fn on_request_each_line_of_the_log_is_json_with_its_figures() {
    let scratch = Scratch::with_job(JOB);
    scratch.put("in/1.csv", "1\ntwo\n");
    let log = lines(&scratch.once_with(&["--log-format", "json"]).exits(SOME_REJECTED).stderr);
    assert!(
        log.iter()
            .all(|it| ["timestamp", "level", "message"].iter().all(|key| it[key].is_string()))
    );
    assert_eq!(
        json!([log[0]["level"], log[0]["batch"], log[0]["rejected"]]),
        json!(["WARN", 0, 1])
    );
    assert_eq!(json!([log[1]["level"], log[1]["records"], log[1]["rows"]]), json!(["INFO", 2, 1]));
}

#[test]
fn away_from_a_terminal_a_good_batch_adds_nothing_to_the_log() {
    let scratch = Scratch::with_job(JOB);
    (0..5).for_each(|n| scratch.put(format!("in/{n}.csv"), "1\n"));
    assert_eq!(scratch.once().exits(DONE).stderr, "read 5 records and wrote 5 rows\n");
}

#[test]
fn a_terminal_gets_a_bar_for_the_backlog_then_a_live_line_that_the_log_does_not_run_into() {
    let scratch = Scratch::with_job(JOB);
    ["1\n", "2\n", "three\n"]
        .iter()
        .for_each(|it| scratch.put(format!("in/{}.csv", it.trim()), it));
    scratch.put("log", "");
    let job = format!("stty cols 100; echo $$ > pid; exec {BINARY} run job.sql --trigger 1s");
    let mut command = scratch.command("script");
    command.args(["--quiet", "--flush", "--return", "--command", &job, "log"]).env("TERM", "xterm");
    let stdio = std::process::Stdio::piped;
    let mut terminal =
        Running(command.stdin(stdio()).stdout(std::process::Stdio::null()).spawn().unwrap());
    scratch.wait_for_log("B left · ");
    scratch.wait_for_log("3 in · 2 out");
    finish(scratch.command("sh").args(["-c", "kill $(cat pid)"]), b"").exits(DONE);
    assert_eq!(terminal.0.wait().unwrap().code(), Some(DONE));

    let shown = scratch.read("log");
    assert!(shown.contains("% "), "{shown:?}");
    for words in ["warning: batch 2 rejected", "read 3 records"] {
        assert!(shown.contains(&format!("{CLEAR_LINE}{words}")), "{shown:?}");
    }
}
