//! Overwriting a plugin's file under a job.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::Duration;

use serde_json::{Value, json};

use super::guests::{JOB, PLUGIN, bad_versions, picky, plain, sha256, stamp};
use crate::harness::{DONE, Running, SOME_REJECTED, Scratch, UNUSABLE};
use crate::plugins::toolchains::specimen;

/// A job that is running version 1, and has handled some records with it.
pub fn running() -> (Scratch, Running) {
    let scratch = Scratch::with_job(JOB);
    scratch.put("p.wasm", plain(1));
    let job = scratch.start(&PLUGIN);
    assert_eq!(scratch.feed_and_see(), 1);
    (scratch, job)
}

impl Scratch {
    #[track_caller]
    pub fn wait_for_swap(&self, wasm: &[u8]) {
        self.wait_for_log(&format!("version {:.12} runs from batch", sha256(wasm)));
    }

    /// Runs once on new records, and gives the version that took the last.
    #[track_caller]
    pub fn version_after_restart(&self, more: &[&str]) -> Value {
        self.feed(5);
        self.once_with(&[&PLUGIN, more].concat()).exits(DONE);
        self.column("out", "version").pop().unwrap()
    }
}

#[test]
fn a_file_that_is_renamed_written_in_place_or_linked_anew_takes_over() {
    let (scratch, job) = running();
    let write_slowly = |wasm: &[u8]| {
        fs::write(scratch.path("p.wasm"), &wasm[..30]).unwrap();
        assert_eq!(scratch.feed_and_see(), 2);
        scratch.append("p.wasm", &wasm[30..]);
    };
    // As Kubernetes does it: the file is a link through a link to a folder, and that one is
    // renamed.
    let link = |target: &str, name: &str| {
        symlink(target, scratch.path("link")).unwrap();
        scratch.rename("link", name);
    };
    let mount = |wasm: &[u8]| {
        scratch.put(format!("{}/p.wasm", sha256(wasm)), wasm);
        link(&sha256(wasm), "..data");
    };
    type Way<'a> = &'a dyn Fn(&[u8]);
    let ways: [Way; 4] = [
        &|wasm| scratch.put("p.wasm", wasm),
        &write_slowly,
        &|wasm| (mount(wasm), link("..data/p.wasm", "p.wasm")).1,
        &mount,
    ];
    for (version, way) in (2..).zip(ways) {
        way(&plain(version));
        scratch.wait_for_swap(&plain(version));
        assert_eq!(scratch.feed_and_see(), version);
    }

    let status = scratch.status();
    assert_eq!((&status["running"], job.stop()), (&json!(true), Some(DONE)));
    let versions = status["plugins"]["p.wasm"]["versions"].as_array().unwrap().iter();
    let history = [(1, 0), (2, 1), (3, 3), (4, 4), (5, 5)];
    assert_eq!(
        Vec::from_iter(versions.map(|it| json!([it["sha256"], it["first_batch"]]))),
        history.map(|(version, batch)| json!([sha256(&plain(version)), batch]))
    );
    assert_eq!(scratch.status()["running"], false);
}

#[test]
fn a_bad_version_is_reported_once_and_stays_refused_after_a_restart() {
    for (bad, reason) in bad_versions() {
        let (scratch, job) = running();
        scratch.put("p.wasm", &bad);
        scratch.wait_for_log(reason);
        for wasm in [plain(2), bad.clone()] {
            scratch.put("p.wasm", wasm);
            scratch.wait_for_swap(&plain(2));
        }
        assert_eq!(scratch.feed_and_see(), 2);
        drop(job);
        assert_eq!(scratch.version_after_restart(&[]), 2);
        let restart = scratch.once_with(&PLUGIN).says("from the checkpoint").stderr;
        assert_eq!((scratch.read("log") + &restart).matches("refused version").count(), 1);
        let refused = &scratch.status()["plugins"]["p.wasm"]["refused"][0];
        assert_eq!(refused["sha256"], sha256(&bad));
        assert!(refused["reason"].as_str().unwrap().contains(reason));
    }
}

#[test]
fn a_version_that_arrives_while_the_job_is_stopped_is_tried_on_the_next_records() {
    let (scratch, job) = running();
    drop(job);
    for (bad, _) in bad_versions().into_iter().filter(|(_, reason)| !reason.contains("job calls")) {
        scratch.put("p.wasm", bad);
        assert_eq!(scratch.version_after_restart(&[]), 1);
    }
    scratch.put("p.wasm", plain(2));
    assert_eq!(scratch.version_after_restart(&[]), 2);
    assert_eq!(scratch.column("out", "n"), Vec::from_iter((0..30).map(Value::from)));
}

#[test]
fn a_job_that_has_seen_no_record_tries_a_version_on_its_first() {
    let scratch = Scratch::with_job(JOB);
    scratch.put("p.wasm", plain(1));
    let _job = scratch.start(&PLUGIN);
    scratch.wait_for_log("watching for input");
    scratch.put("p.wasm", stamp(2, "(unreachable)"));
    scratch.wait_for_log("will be tried on the next records");
    assert_eq!(scratch.feed_and_see(), 1);
    scratch.wait_for_log("refused version");
}

#[test]
fn a_version_that_traps_on_one_record_is_refused() {
    let (scratch, _job) = running();
    scratch.wait_for_rows(scratch.feed(95));
    let traps_on_3 = "(if (result i32) (i64.eq (local.get $n) (i64.const 3)) (then unreachable) (else (i32.const 0)))";
    scratch.put("p.wasm", stamp(2, traps_on_3));
    scratch.wait_for_log("`stamp` trapped");
}

#[test]
fn a_restart_can_change_signatures_and_force_a_refused_version() {
    let (scratch, job) = running();
    let [_, (retyped, _), _, (rejecting, reason), _] = bad_versions();
    scratch.put("p.wasm", rejecting);
    scratch.wait_for_log(reason);
    drop(job);
    scratch.feed(1);
    scratch.once_with(&["--plugin", "./p.wasm", "--force-plugins"]).exits(SOME_REJECTED);
    assert_eq!(scratch.status()["plugins"]["p.wasm"]["refused"], json!([]));
    scratch.put("p.wasm", retyped);
    assert!(scratch.version_after_restart(&[]).is_f64());
}

#[test]
fn a_job_that_needs_a_new_function_starts_with_the_file() {
    let (scratch, job) = running();
    drop(job);
    scratch.put("p.wasm", fs::read(specimen("c")).unwrap());
    scratch.put("job.sql", JOB.replace("stamp(n)", "twice(n)"));
    assert_eq!(scratch.version_after_restart(&[]), 18);
}

#[test]
fn a_pinned_plugin_is_never_swapped() {
    let scratch =
        Scratch::with_job(&format!("CREATE PLUGIN 'p.wasm' SHA256 '{}'; {JOB}", sha256(&plain(1))));
    scratch.put("p.wasm", plain(1));
    let job = scratch.start(&[]);
    assert_eq!(scratch.feed_and_see(), 1);
    scratch.put("p.wasm", plain(2));
    scratch.wait_for_log("it is not the pinned version");
    assert_eq!(scratch.feed_and_see(), 1);
    drop(job);
    assert_eq!(scratch.version_after_restart(&[]), 1);
    scratch.once_with(&["--force-plugins"]).exits(UNUSABLE).says("is not the pinned version");
    scratch.put("job.sql", JOB);
    assert_eq!(scratch.version_after_restart(&[]), 2);
}

#[test]
fn a_table_that_a_plugin_works_on_follows_the_swap() {
    swap_under_table("(k BIGINT) USING csv OPTIONS (path = 't', header = false)", "0\n1\n", "1GiB");
}

#[test]
fn a_table_of_database_changes_follows_the_swap_too() {
    // Its index is in memory, and then on disk.
    for max_state in ["1GiB", "1"] {
        swap_under_table(
            "(k BIGINT PRIMARY KEY) USING json OPTIONS (path = 't', format = 'debezium-json')",
            r#"[{"op": "c", "after": {"k": 0}}, {"op": "c", "after": {"k": 1}}]"#,
            max_state,
        );
    }
}

fn swap_under_table(declaration: &str, content: &str, max_state: &str) {
    let scratch = Scratch::with_job(&format!(
        "CREATE SOURCE s (n BIGINT) USING csv OPTIONS (path = 'in', header = false);
         CREATE TABLE t {declaration};
         CREATE SINK o USING json OPTIONS (path = 'out');
         INSERT INTO o SELECT version FROM s JOIN (SELECT k, stamp(k) AS version FROM t) ON k = n % 2",
    ));
    scratch.put("t", content);
    scratch.put("p.wasm", plain(1));
    let _job = scratch.start(&[PLUGIN, ["--max-state", max_state]].concat());
    assert_eq!(scratch.feed_and_see(), 1);
    scratch.put("p.wasm", picky(2, 2));
    scratch
        .release("promote")
        .exits(UNUSABLE)
        .says("it fails on table `t`, row 1: stamp: not in 2");
    assert_eq!(scratch.feed_and_see(), 1);
    scratch.put("p.wasm", plain(3));
    scratch.wait_for_swap(&plain(3));
    assert_eq!(scratch.feed_and_see(), 3);
}

#[test]
fn the_stream_flows_while_python_compiles_and_state_survives_the_change_of_language() {
    let scratch = Scratch::with_job(&JOB.replace("stamp(n)", "running(1) OVER ()"));
    let python = fs::read(specimen("python")).unwrap();
    scratch.put("p.wasm", fs::read(specimen("c")).unwrap());
    let log = fs::File::create(scratch.path("log")).unwrap();
    let mut job = scratch.job(&PLUGIN);
    let _job =
        Running(job.env("XDG_CACHE_HOME", scratch.path("cache")).stderr(log).spawn().unwrap());
    assert_eq!(scratch.feed_and_see(), 5);
    scratch.put("p.wasm", &python);
    scratch.wait_for_log("compiling p.wasm");
    assert_eq!([scratch.feed_and_see(), scratch.feed_and_see()], [10, 15]);
    assert!(!scratch.read("log").contains("compiled p.wasm"));
    // It gives way to every other test.
    scratch.wait_up_to(Duration::from_secs(900), "Python", || {
        scratch.read("log").contains("compiled")
    });
    scratch.wait_for_swap(&python);
    assert_eq!(scratch.feed_and_see(), 20);
}

#[test]
fn a_version_waits_until_it_can_be_tried_wherever_its_function_is_called() {
    // The lines of the first batch after the change. In a long one, no call is in the first chunk.
    let long = "-1\n".repeat(100_000) + "5\n";
    for (query, lines) in [
        ("SELECT stamp(count(*)) AS version FROM s", "5\n"),
        ("SELECT stamp(n) AS version FROM s WHERE n > 0", &long),
        ("SELECT stamp(n) AS version FROM s", "oops\n"),
    ] {
        let scratch =
            Scratch::with_job(&JOB.replace("SELECT n, stamp(n) AS version FROM s", query));
        scratch.put("p.wasm", plain(1));
        assert_eq!(scratch.version_after_restart(&[]), 1);
        scratch.put("p.wasm", stamp(2, "(unreachable)"));
        scratch.put("in/next.csv", lines);
        scratch.once_with(&PLUGIN);
        assert_eq!(scratch.version_after_restart(&[]), 1, "{query}");
        assert_eq!(scratch.status()["plugins"]["p.wasm"]["versions"].as_array().unwrap().len(), 1);
        scratch.put("p.wasm", plain(3));
        assert_eq!(scratch.version_after_restart(&[]), 3, "{query}");
    }
}

#[test]
fn a_waiting_version_is_dropped_when_its_file_is_overwritten() {
    let scratch = Scratch::with_job(JOB);
    scratch.put("p.wasm", plain(1));
    let _job = scratch.start(&PLUGIN);
    scratch.wait_for_log("watching for input");
    let [_, retyped, ..] = bad_versions();
    for (wasm, words) in [(plain(2), "will be tried"), retyped] {
        scratch.put("p.wasm", wasm);
        scratch.wait_for_log(words);
    }
    assert_eq!(scratch.feed_and_see(), 1);
}

#[test]
fn a_refused_version_stays_out_when_the_job_needs_another_plugins_file() {
    let scratch = Scratch::with_job(&format!("CREATE PLUGIN 'q.wasm'; {JOB}"));
    scratch.put("q.wasm", wat::parse_str("(component)").unwrap());
    for wasm in [plain(1), stamp(2, "(unreachable)")] {
        scratch.put("p.wasm", wasm);
        assert_eq!(scratch.version_after_restart(&[]), 1);
    }
    scratch.put("q.wasm", fs::read(specimen("c")).unwrap());
    scratch.put("job.sql", scratch.read("job.sql").replace("stamp(n)", "twice(stamp(n))"));
    assert_eq!(scratch.version_after_restart(&[]), 2);
}
