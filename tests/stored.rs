//! What users have stored opens in every later release.
//!
//! `stored/format-N/` holds a job as it was left by a crash, with the input that is still `later`,
//! and all that must have been written in the end. Such a folder is never changed. When the format
//! is, `cargo test store_this_format -- --ignored` adds another.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::json;
use wasmhost_core::failure_point::VARIABLE;
use wasmhost_state::FORMAT;

use crate::faults::reader::written;
use crate::faults::workload::{add_input, set_up};
use crate::harness::{BINARY, DONE, SOME_REJECTED, Scratch, files, finish, repository, sorted};

/// One for each of the job's stores, one for its live table, and the last.
const MIGRATION_STEPS: usize = 13;

pub fn folder(format: i64) -> PathBuf {
    repository(&format!("tests/stored/format-{format}"))
}

pub fn store(scratch: &Scratch, part: &str) {
    store_in(scratch, &folder(FORMAT).join(part));
}

/// Copies all files of `scratch` into the repository, but for SQLite's index of its log.
pub fn store_in(scratch: &Scratch, folder: &Path) {
    assert!(!folder.exists(), "a stored format is never written again");
    for file in files(&scratch.path(""), |name| !name.ends_with("-shm")) {
        let copy = folder.join(file.strip_prefix(scratch.path("")).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
}

#[test]
fn a_checkpoint_of_each_format_resumes_with_every_kind_of_state() {
    for format in 1..=FORMAT {
        let scratch = restored(format);
        let shown =
            finish(scratch.command(BINARY).args(["check", "job.sql", "--checkpoint", "ckpt"]), b"");
        assert!(shown.exits(DONE).stdout.contains("checkpoint ckpt fits"));
        assert_eq!(scratch.status()["sources"]["sales"]["records"], 28);
        finishes_rightly(&scratch);
    }
}

#[test]
fn a_migration_that_is_killed_at_any_point_is_done_again() {
    let scratch = restored(1);
    for pass in 1..=MIGRATION_STEPS {
        finish(scratch.job(&["--once"]).env(VARIABLE, format!("migrated:{pass}")), b"").crashes();
        assert_eq!(scratch.status()["sources"]["sales"]["records"], 28);
    }
    finishes_rightly(&scratch);
    let whole = format!("migrated:{}", MIGRATION_STEPS + 1);
    assert!(finish(restored(1).job(&["--once"]).env(VARIABLE, whole), b"").status.code().is_some());
}

#[test]
fn a_key_that_was_stored_without_its_time_still_drops_its_copies() {
    let scratch = restored(3);
    scratch.put(
        "in/sales/copy.csv",
        "24,1,rug,3.24,2024-06-01 09:06:00\n99,1,rug,1,2024-06-01 09:06:00\n",
    );
    scratch.once();
    let count =
        |id: i64| scratch.column("out/enriched", "id").iter().filter(|it| **it == id).count();
    assert_eq!([24, 99].map(count), [1, 1]);
}

/// `files` has the first kinds of state, and `changing` those of rows that change or wait.
#[test]
fn a_checkpoint_with_retractions_and_window_functions_resumes() {
    let (resumed, fresh) = (Scratch::new(), Scratch::new());
    for scratch in [&resumed, &fresh] {
        scratch.copy(&folder(3).join("changing"), "");
        scratch.copy(&scratch.path("later"), "in");
    }
    ["ckpt", "out"].into_iter().for_each(|name| fresh.remove(name));
    [&resumed, &fresh].into_iter().for_each(|it| _ = it.once_with(&["--drain"]).exits(DONE));
    for sink in
        ["totals", "top", "running", "hourly", "priced", "stock"].map(|it| format!("out/{it}"))
    {
        let rows = sorted(resumed.rows(&sink));
        assert!(!rows.is_empty() && rows == sorted(fresh.rows(&sink)), "{sink}");
    }
    assert_eq!(resumed.rows("out/keys").last(), Some(&json!({"id": 2, "_change_type": "delete"})));
}

/// It follows the Delta table `t`, which has the numbers 0 to 3 in as many versions.
const HOLDING: &str = "
    CREATE SOURCE s USING delta OPTIONS (path = 't');
    CREATE SINK a USING parquet OPTIONS (path = 'files', partitionBy = 'k');
    CREATE SINK b USING delta OPTIONS (path = 'appended', txnAppId = 'b');
    CREATE SINK c (PRIMARY KEY (k)) USING delta OPTIONS (path = 'keyed');
    INSERT INTO a SELECT n, n % 2 AS k FROM s;
    INSERT INTO b SELECT n FROM s;
    INSERT INTO c SELECT n, n % 2 AS k FROM s";

fn append(scratch: &Scratch, n: i64) {
    scratch.put(format!("in/{n}"), format!("{n}\n"));
    let flags = ["--once", "--from", "in", "--sql", "SELECT int(value) AS n FROM input", "--to"];
    let table = if n == 0 { "t.delta" } else { "t" };
    scratch.run(&[&flags[..], &[table, "--name", &n.to_string()]].concat(), "").exits(DONE);
    if n == 0 {
        scratch.rename(table, "t");
    }
    ["in", ".wasmhost"].into_iter().for_each(|folder| scratch.remove(folder));
}

/// In `holding` the rows 1 and 2 wait in drafts, and in `rolling` their publication is committed.
#[test]
fn rows_that_were_held_for_files_and_delta_tables_are_published() {
    for part in ["holding", "rolling"] {
        let scratch = Scratch::new();
        scratch.copy(&folder(5).join(part), "");
        append(&scratch, 3);
        scratch.once().exits(DONE);
        for (output, expected) in [("files", 0..4), ("appended", 0..4), ("keyed", 2..4)] {
            let flags = ["--once", "--from", output, "--sql", "SELECT n FROM input"];
            let rows = sorted(scratch.run(&flags, "").exits(DONE).rows());
            assert_eq!(rows, Vec::from_iter(expected.map(|n| json!({"n": n}))), "{part}/{output}");
        }
    }
}

#[test]
#[ignore = "it writes to the repository"]
fn store_this_format_with_held_rows() {
    let scratch = Scratch::with_job(HOLDING);
    append(&scratch, 0);
    let running = scratch.start(&[]);
    scratch.wait_for_log("watching for input");
    for n in 1..3 {
        append(&scratch, n);
        scratch.wait_until("a row", || scratch.status()["sources"]["s"]["records"] == n + 1);
    }
    drop(running);
    fs::remove_file(scratch.path("log")).unwrap();
    store(&scratch, "holding");
    scratch.crash_at("committed");
    store(&scratch, "rolling");
}

const SCATTERED: &str = "
    CREATE SOURCE s USING text OPTIONS (path = 'in', maxFilesPerTrigger = 1);
    CREATE SINK o USING json OPTIONS (path = 'out');
    INSERT INTO o SELECT count(DISTINCT xxhash64(value)) AS n FROM s";

fn add_numbers(scratch: &Scratch, numbers: Range<u32>) {
    scratch.put(format!("in/{numbers:?}"), String::from_iter(numbers.map(|n| format!("{n}\n"))));
}

/// `runs` has seen the numbers below 130,000, and keeps them in two runs.
#[test]
fn a_store_of_several_runs_knows_all_its_keys() {
    let scratch = Scratch::new();
    scratch.copy(&folder(6).join("runs"), "");
    add_numbers(&scratch, 100_000..140_000);
    scratch.once().exits(DONE);
    assert_eq!(scratch.column("out", "n"), [140_000]);
}

#[test]
#[ignore = "it writes to the repository"]
fn store_this_format_with_runs() {
    let scratch = Scratch::with_job(SCATTERED);
    [0..120_000, 120_000..130_000].into_iter().for_each(|numbers| add_numbers(&scratch, numbers));
    scratch.once().exits(DONE);
    let database = rusqlite::Connection::open(scratch.path("ckpt/checkpoint.db")).unwrap();
    let maps =
        database.query_one("SELECT count(*) FROM blocks WHERE store >> 40 = 2", [], |it| it.get(0));
    assert!(maps.is_ok_and(|blocks: i64| blocks > 0));
    drop(database);
    scratch.remove("in");
    store(&scratch, "runs");
}

fn restored(format: i64) -> Scratch {
    let scratch = Scratch::new();
    scratch.copy(&folder(format).join("files"), "");
    scratch
}

fn finishes_rightly(scratch: &Scratch) {
    // The table comes from the checkpoint's copy, and the live one from its rows.
    scratch.put("in/shops.csv", "");
    fs::remove_file(scratch.path("in/colours/0.json")).unwrap();
    scratch.copy(&scratch.path("later"), "in");
    let printed = scratch.once().exits(SOME_REJECTED).stdout;
    // While that copy stands in, the sales of a shop that it lacks are rejected.
    let unmatched = ["--reason", "last good copy", "--discard"];
    scratch.retry(&unmatched).exits(DONE).says("4 discarded");
    // A rejected record's line is of the release that wrote it.
    let version = Regex::new(r#","version":.*"#).unwrap();
    let [found, expected] = [written(scratch).concat(), scratch.read("expected.txt")];
    assert_eq!(version.replace_all(&found, ""), version.replace_all(&expected, ""));
    assert_eq!(printed, "", "each item was seen before");
    scratch.retry(&["--reason", "fields"]).exits(SOME_REJECTED).says("4 rejected again");
}

#[test]
#[ignore = "it writes to the repository"]
fn store_this_format() {
    let (whole, scratch) = (set_up(), set_up());
    add_input(&whole, "in", 0..4);
    whole.once().exits(SOME_REJECTED);
    scratch.put("expected.txt", written(&whole).concat());

    add_input(&scratch, "in", 0..1);
    scratch.once().exits(SOME_REJECTED);
    add_input(&scratch, "later", 2..4);
    // One file is only a digest until it comes back, and another is refused.
    scratch.rename("in/sales/0.csv", "later/sales/0.csv");
    scratch.put("in/returns/cut.json.gz", "\x1f");
    (0..2).for_each(|_| _ = scratch.once().exits(SOME_REJECTED));
    add_input(&scratch, "in", 1..2);
    scratch.crash_at("committed");
    store(&scratch, "files");
}
