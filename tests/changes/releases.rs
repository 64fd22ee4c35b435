//! A swap as a release: probation, rollbacks, promotions, shadows, and the cost of each version.

use serde_json::{Value, json};
use wasmhost_core::failure_point::VARIABLE;

use super::guests::{JOB, PLUGIN, bad_versions, picky, plain, sha256, stamp};
use super::swap::running;
use crate::harness::{BINARY, DONE, FAILED, Outcome, SOME_REJECTED, Scratch, UNUSABLE, finish};

const MANUAL: [&str; 4] = ["--plugin", "p.wasm", "--swap", "manual"];

/// It passes a trial on the first records, and rejects all from `first` on.
fn failing_from(version: i64, first: i64) -> Vec<u8> {
    stamp(version, &format!("(i64.ge_s (local.get $n) (i64.const {first}))"))
}

impl Scratch {
    /// `plugin rollback` or `plugin promote`.
    pub fn releasing(&self, verb: &str, plugin: &str) -> std::process::Command {
        let mut command = self.command(BINARY);
        command.args(["plugin", verb, "job.sql", plugin, "--checkpoint", "ckpt"]).args(PLUGIN);
        command
    }

    pub fn release(&self, verb: &str) -> Outcome {
        finish(&mut self.releasing(verb, "p.wasm"), b"")
    }

    fn history(&self) -> Value {
        self.status()["plugins"]["p.wasm"].take()
    }

    #[track_caller]
    fn swap_to(&self, wasm: &[u8]) {
        self.put("p.wasm", wasm);
        self.wait_for_swap(wasm);
    }
}

/// A stopped job that has run versions 1 to `last`.
fn stopped_after(last: i64) -> Scratch {
    let scratch = Scratch::with_job(JOB);
    for version in 1..=last {
        scratch.put("p.wasm", plain(version));
        assert_eq!(scratch.version_after_restart(&[]), version);
    }
    scratch
}

#[test]
fn a_version_may_reject_a_tenth_of_its_trial_and_no_more() {
    let (scratch, _job) = running();
    scratch.wait_for_rows(scratch.feed(95));
    scratch.put("p.wasm", picky(2, 9));
    scratch.wait_for_log("`stamp` rejects 12 of the 100 records that it was tried on: not in 2");
    scratch.swap_to(&picky(3, 10));
}

#[test]
fn a_jump_in_rejections_is_rolled_back_before_it_can_stop_the_job() {
    let scratch = Scratch::with_job(JOB);
    scratch.put("p.wasm", plain(1));
    let flags = [PLUGIN, ["--max-rejected", "1%"]].concat();
    let job = scratch.start(&flags);
    assert_eq!(scratch.feed_and_see(), 1);
    scratch.swap_to(&failing_from(2, 10));
    scratch.feed(1000);
    scratch.wait_for_log("in its first minute, `stamp` rejected 995 of 1000 records");
    scratch.retry(&PLUGIN).exits(DONE).says("995 recovered");
    assert_eq!((scratch.feed_and_see(), job.stop()), (1, Some(DONE)));

    assert_eq!(scratch.version_after_restart(&["--max-rejected", "1%"]), 1);
    let history = scratch.history();
    assert_eq!(history["refused"][0]["sha256"], sha256(&failing_from(2, 10)));
    let cost = &history["versions"][1]["functions"]["stamp"];
    assert_eq!([&cost["calls"], &cost["rejected"]], [1000, 995]);
}

#[test]
fn a_long_backlog_loses_only_its_first_chunks_to_a_bad_version() {
    let scratch = stopped_after(1);
    scratch.put("p.wasm", failing_from(2, 10));
    assert_eq!(scratch.version_after_restart(&[]), 2);
    let fed = scratch.feed(300_000);
    scratch.once_with(&[PLUGIN, ["--threads", "1"]].concat()).exits(SOME_REJECTED);
    let rejected = scratch.rows("ckpt/rejected").len();
    assert!(rejected < fed / 2, "{rejected}");
    assert_eq!(scratch.rows("out").len() + rejected, fed);
}

#[test]
fn a_few_more_rejections_are_rolled_back_only_if_they_would_stop_the_job() {
    for (limit, version) in [("50%", 2), ("1%", 1)] {
        let scratch = stopped_after(1);
        scratch.put("p.wasm", picky(2, 20));
        assert_eq!(scratch.version_after_restart(&[]), 2);
        scratch.feed(91);
        scratch.once_with(&[PLUGIN, ["--max-rejected", limit]].concat()).exits(SOME_REJECTED);
        assert_eq!(scratch.version_after_restart(&[]), version);
    }
}

#[test]
fn bad_input_is_not_blamed_on_a_new_version() {
    let scratch = Scratch::with_job(JOB);
    for version in [1, 2] {
        scratch.put("p.wasm", failing_from(version, 10));
        assert_eq!(scratch.version_after_restart(&[]), version);
    }
    scratch.feed(100);
    scratch.once_with(&[PLUGIN, ["--max-rejected", "5%"]].concat()).exits(FAILED);
    scratch.once_with(&PLUGIN).exits(SOME_REJECTED);
    assert_eq!(scratch.history()["refused"], json!([]));
}

#[test]
fn a_rollback_holds_until_the_file_changes() {
    let (scratch, job) = running();
    scratch.release("rollback").exits(UNUSABLE).says("keeps no version before the running one");
    scratch.swap_to(&plain(2));
    scratch.release("rollback").exits(DONE).says("until its file changes");
    assert_eq!(scratch.feed_and_see(), 1);
    drop(job);
    assert_eq!(scratch.version_after_restart(&[]), 1);

    let _job = scratch.start(&PLUGIN);
    assert_eq!(scratch.feed_and_see(), 1);
    scratch.swap_to(&plain(3));
    scratch.put("p.wasm", plain(2));
    scratch.wait_until("version 2", || scratch.feed_and_see() == 2);
    assert_eq!(scratch.history()["refused"], json!([]));
}

#[test]
fn a_stopped_job_goes_back_through_its_last_five_versions() {
    let scratch = stopped_after(7);
    assert_eq!(scratch.visible("ckpt/plugins").len(), 5);
    for version in (3..7).rev() {
        scratch.release("rollback").exits(DONE);
        assert_eq!(scratch.version_after_restart(&[]), version);
    }
    scratch.release("rollback").exits(UNUSABLE);
    scratch.release("promote").exits(DONE);
    assert_eq!(scratch.version_after_restart(&[]), 7);
}

#[test]
fn a_rollback_that_is_killed_after_its_commit_is_whole() {
    let scratch = stopped_after(2);
    finish(scratch.releasing("rollback", "p.wasm").env(VARIABLE, "swapped"), b"").crashes();
    assert_eq!(scratch.version_after_restart(&[]), 1);
}

#[test]
fn a_rollback_holds_back_a_file_with_new_signatures_too() {
    let scratch = stopped_after(2);
    scratch.put("p.wasm", &bad_versions()[1].0);
    scratch.release("rollback").exits(DONE);
    assert_eq!(scratch.version_after_restart(&[]), 1);
}

#[test]
fn a_promotion_overrules_a_trial_but_takes_nothing_that_cannot_run() {
    let (scratch, _job) = running();
    let [(cut, _), (retyped, mismatch), ..] = bad_versions();
    for (wasm, reason) in [(cut, "it does not load"), (retyped, mismatch)] {
        scratch.put("p.wasm", wasm);
        scratch.release("promote").exits(UNUSABLE).says(reason);
    }
    scratch.put("p.wasm", picky(2, 2));
    scratch.wait_for_log("rejects 3 of the 5");
    scratch.release("promote").exits(DONE);
    for rows in [55, 105] {
        scratch.feed(100);
        scratch.wait_for_rows(rows);
    }
    assert_eq!(scratch.column("out", "version")[5..], [2; 100]);
}

#[test]
fn a_plugin_that_the_job_lacks_is_named() {
    let scratch = stopped_after(2);
    let mut command = scratch.releasing("rollback", "q.wasm");
    finish(&mut command, b"").exits(UNUSABLE).says("no such plugin; it has p.wasm");
}

#[test]
fn a_shadow_counts_its_differences_through_a_restart_and_writes_nothing() {
    let scratch = stopped_after(1);
    let job = scratch.start(&MANUAL);
    scratch.put("p.wasm", picky(1, 5));
    scratch.wait_for_log("runs in the shadow");
    assert_eq!(scratch.feed_and_see(), 1);
    scratch.wait_until("the counts", || scratch.history()["shadow"]["compared"] == 5);
    drop(job);

    assert_eq!(scratch.version_after_restart(&MANUAL[2..]), 1);
    let shadow = scratch.history()["shadow"].take();
    assert_eq!([&shadow["compared"], &shadow["different"], &shadow["rejected"]], [10, 2, 2]);
    let shown = finish(scratch.command(BINARY).args(["status", "ckpt"]), b"").stdout;
    for words in ["differs in 2 of 10 calls", "stamp(5) gives 1, and in the shadow it fails"] {
        assert!(shown.contains(words), "{shown}");
    }

    scratch.put("p.wasm", plain(2));
    let _job = scratch.start(&MANUAL);
    assert_eq!(scratch.feed_and_see(), 1);
    scratch.wait_until("new counts", || scratch.history()["shadow"]["different"] == 5);
    scratch.release("promote").exits(DONE);
    assert_eq!((scratch.feed_and_see(), scratch.history().get("shadow")), (2, None));
}

#[test]
fn a_shadow_that_hangs_holds_nothing_up() {
    let scratch = stopped_after(1);
    scratch.put("p.wasm", stamp(2, "(loop (result i32) (br 0))"));
    let patient = ["--swap", "manual", "--plugin-timeout", "1h"];
    assert_eq!(scratch.version_after_restart(&patient), 1);
}

#[test]
fn a_job_without_a_checkpoint_has_no_shadow() {
    let outcome = Scratch::new().run(&["--plugin", "strlen.wasm", "--swap", "manual"], "");
    outcome.exits(UNUSABLE).says("--swap manual needs a checkpoint");
}

#[test]
fn input_that_is_bad_only_after_its_keys_earlier_rows_is_not_blamed_on_a_new_version() {
    let rising = "class Rising:
    def scan(self, last: int | None, n: int) -> tuple[int, int]:
        if last is not None and n < last:
            raise ValueError('it fell')
        return n, n
";
    let scratch = Scratch::with_job(
        "CREATE PLUGIN 'p.wasm';
         CREATE SOURCE s (k INT, n BIGINT) USING csv OPTIONS (path = 'in', header = false);
         CREATE SINK o USING json OPTIONS (path = 'out');
         INSERT INTO o SELECT rising(n) OVER (PARTITION BY k) AS n FROM s",
    );
    for version in [1, 2] {
        scratch.put("p.py", format!("{rising}VERSION = {version}"));
        scratch.plugin(&["build", "p.py"]).exits(DONE);
        scratch.put(format!("in/{version}.csv"), format!("0,{version}\n"));
        scratch.once().exits(DONE);
    }
    scratch.put("in/3.csv", String::from_iter((1..=6).map(|k| format!("{k},10\n{k},20\n{k},5\n"))));
    scratch.once().exits(SOME_REJECTED);
    let history = scratch.history();
    assert_eq!(
        (history["versions"].as_array().unwrap().len(), &history["refused"]),
        (2, &json!([]))
    );
}
