//! A granted folder that changes under a running job.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::Duration;

use serde_json::Value;

use crate::harness::{BINARY, DONE, Running, Scratch, UNUSABLE, finish, lines};

/// It opens the file at every call.
const LATE: &str = "def get(_: str) -> int:\n    return int(open('/data/n').read())\n";
const EARLY: &str = "N = int(open('/data/n').read())\ndef get(_: str) -> int:\n    return N\n";

/// A job whose plugin gives the number in `data/n`, which is 1 at first.
struct Job {
    running: Running,
    scratch: Scratch,
}

impl Job {
    fn start(source: &str, prepare: impl Fn(&Scratch)) -> Self {
        let scratch = Scratch::with_job(
            "CREATE PLUGIN 'p.py' GRANT (files = 'data');
             CREATE SOURCE s USING text OPTIONS (path = 'in');
             CREATE SINK o USING json OPTIONS (path = 'out');
             INSERT INTO o SELECT get(value) AS n FROM s",
        );
        scratch.put("p.py", source);
        scratch.put("data/n", "1");
        prepare(&scratch);
        scratch.put("in/first", "x\n");
        let mut command = scratch.with_toolchains(BINARY);
        command.args(["run", "job.sql", "--checkpoint", "ckpt"]);
        let running = scratch.start_command(command);
        scratch.wait_up_to(Duration::from_secs(300), "a row", || !scratch.rows("out").is_empty());
        Self { running, scratch }
    }

    /// What the plugin gives for one more record.
    fn answer(&self) -> Value {
        let rows = self.scratch.rows("out").len();
        self.scratch.put(format!("in/{rows}"), "x\n");
        self.scratch.wait_for_rows(rows + 1);
        self.scratch.column("out", "n").swap_remove(rows)
    }

    #[track_caller]
    fn wait_for(&self, times: usize, words: &str) {
        self.scratch.wait_until(words, || self.scratch.read("log").matches(words).count() >= times);
    }

    fn stop(self) {
        assert_eq!(self.running.stop(), Some(DONE));
    }
}

#[test]
fn a_config_map_is_followed_through_its_links() {
    let point = |scratch: &Scratch, n: &str| {
        scratch.put(format!("data/..{n}/n"), n);
        symlink(format!("..{n}"), scratch.path("data/..data_tmp")).unwrap();
        scratch.rename("data/..data_tmp", "data/..data");
    };
    let job = Job::start(EARLY, |scratch| {
        point(scratch, "2");
        fs::remove_file(scratch.path("data/n")).unwrap();
        symlink("..data/n", scratch.path("data/n")).unwrap();
    });
    assert_eq!(job.answer(), 2);
    point(&job.scratch, "3");
    job.scratch.remove("data/..2");
    job.wait_for(1, "the new files in data are read from batch");
    assert_eq!(job.answer(), 3);
    job.stop();
}

#[test]
fn a_batch_sees_one_version_of_a_file_that_is_rewritten_in_place() {
    let source =
        format!("import time\n{LATE}").replace("    return", "    time.sleep(0.01)\n    return");
    let job = Job::start(&source, |_| {});
    // Its calls last longer than the file takes to settle.
    job.scratch.put("in/long", "x\n".repeat(300));
    std::thread::sleep(Duration::from_millis(300));
    fs::write(job.scratch.path("data/n"), "2").unwrap();
    job.wait_for(1, "the new files");
    job.scratch.wait_for_rows(301);
    assert_eq!(job.answer(), 2);
    for batch in job.scratch.visible("out") {
        let rows = lines(&job.scratch.read(batch));
        assert!(rows.iter().all(|row| *row == rows[0]), "{rows:?}");
    }
    job.stop();
}

#[test]
fn files_that_fail_the_start_or_the_latest_records_leave_the_old_ones_in_use() {
    for (source, reason) in [(EARLY, "failed while starting"), (LATE, "`get` ")] {
        let job = Job::start(source, |_| {});
        fs::write(job.scratch.path("data/n"), "half").unwrap();
        job.wait_for(1, "refused the change in data");
        job.wait_for(1, reason);
        assert_eq!(job.answer(), 1);
        job.scratch.put("p.py", source.replace("int(open", "10 + int(open"));
        job.wait_for(1, "runs from batch");
        assert_eq!(job.answer(), 11, "a new version has the files that are in use");
        job.scratch.put("data/n", "2");
        job.wait_for(1, "the new files");
        assert_eq!(job.answer(), 12);
        job.stop();
    }
}

#[test]
fn a_folder_that_goes_away_is_followed_when_it_is_back() {
    let job = Job::start(LATE, |_| {});
    job.scratch.remove("data");
    job.wait_for(1, "refused the change in data");
    assert_eq!(job.answer(), 1);
    job.scratch.put("data/n", "2");
    job.wait_for(1, "the new files");
    assert_eq!(job.answer(), 2);
    job.stop();
}

#[test]
fn a_version_gets_the_files_that_come_with_it() {
    let job = Job::start(LATE, |_| {});
    job.scratch.put("data/other", "2");
    job.scratch.put("p.py", LATE.replace("/n", "/other"));
    job.wait_for(1, "runs from batch");
    assert_eq!(job.answer(), 2);

    // Neither these files nor this version can do without the other.
    job.scratch.put("data/other", "[3]");
    job.scratch.put(
        "p.py",
        EARLY.replace("int(open('/data/n').read())", "eval(open('/data/other').read())[0]"),
    );
    job.wait_for(2, "runs from batch");
    assert_eq!(job.answer(), 3);
    job.stop();
}

#[test]
fn no_rollback_brings_back_a_file_that_is_gone() {
    let job = Job::start(EARLY, |scratch| scratch.put("data/other", "2"));
    let picky =
        EARLY.replace("/n", "/other").replace("return N", "return N if _ == 'x' else 1 // 0");
    job.scratch.put("p.py", picky);
    job.wait_for(1, "runs from batch");
    fs::remove_file(job.scratch.path("data/n")).unwrap();
    job.wait_for(1, "the new files");
    job.scratch.put("in/bad", "y\n".repeat(10));
    job.scratch.wait_until("rejections", || job.scratch.rows("ckpt/rejected").len() == 10);
    assert_eq!(job.answer(), 2);
    job.stop();
}

#[test]
fn a_refused_version_can_be_promoted_when_the_one_before_no_longer_starts() {
    let job = Job::start(EARLY, |_| {});
    job.scratch.put("p.py", "def get(_: str) -> int:\n    return 5 if _ == 'y' else 1 // 0\n");
    job.wait_for(1, "refused version");
    let Job { running, scratch } = job;
    assert_eq!(running.stop(), Some(DONE));
    fs::remove_file(scratch.path("data/n")).unwrap();
    scratch.put("in/next", "y\n");
    let wasmhost = |line: &str| {
        let mut command = scratch.with_toolchains(BINARY);
        finish(command.args(line.split(' ')).args(["--checkpoint", "ckpt"]), b"")
    };
    wasmhost("run job.sql --once").exits(UNUSABLE).says("plugin promote");
    wasmhost("plugin promote job.sql p.py").exits(DONE);
    wasmhost("run job.sql --once").exits(DONE);
    assert_eq!(scratch.column("out", "n"), [1, 5]);
}
