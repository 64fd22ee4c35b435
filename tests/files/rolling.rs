//! A sink gathers batches into files of a useful size, exactly once.

use std::fs;
use std::ops::Range;
use std::time::Duration;

use wasmhost_core::failure_point::FailurePoint;

use crate::harness::{BINARY, DONE, SOME_REJECTED, Scratch, UNUSABLE, files, finish};

const FORMATS: [&str; 3] =
    ["parquet OPTIONS (", "csv OPTIONS (compression = 'gzip',", "csv OPTIONS ("];

/// `sink` ends within its options.
fn job(sink: &str, query: &str) -> String {
    format!(
        "CREATE SOURCE s (n BIGINT) USING csv OPTIONS (path = 'in', header = false);
         CREATE SINK o USING {sink} path = 'out');
         INSERT INTO o {query}"
    )
}

fn partitioned(format: &str, options: &str) -> Scratch {
    let sink = format!("{format} partitionBy = 'k', {options},");
    Scratch::with_job(&job(&sink, "SELECT n, n % 2 AS k FROM s"))
}

fn feed(scratch: &Scratch, numbers: Range<i64>) {
    scratch.put(
        format!("in/{}.csv", numbers.start),
        String::from_iter(numbers.map(|n| format!("{n}\n"))),
    );
}

fn wait_until_read(scratch: &Scratch, records: i64) {
    scratch.wait_for_log("watching for input");
    scratch.wait_until("the records", || scratch.status()["sources"]["s"]["records"] == records);
}

/// The column `n` of the files under `folder`, in the order of their names.
fn numbers(scratch: &Scratch, folder: &str) -> Vec<i64> {
    let read = |file: &std::path::PathBuf| {
        let mut command = scratch.command(BINARY);
        command
            .args(["run", "--once", "--sql", "SELECT bigint(n) AS n FROM input", "--from"])
            .arg(file);
        // A file that is dated long ago need not settle.
        fs::File::open(file).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        finish(&mut command, b"").exits(DONE).rows()
    };
    scratch.visible(folder).iter().flat_map(read).map(|row| row["n"].as_i64().unwrap()).collect()
}

fn evens_then_odds(end: i64) -> Vec<i64> {
    (0..end).step_by(2).chain((1..end).step_by(2)).collect()
}

#[test]
fn the_first_rows_appear_at_once_and_the_others_together_at_the_stop() {
    for format in FORMATS {
        let scratch = partitioned(format, "rollInterval = '1h'");
        let running = scratch.start(&[]);
        for first in (0..20).step_by(2) {
            feed(&scratch, first..first + 2);
            wait_until_read(&scratch, first + 2);
        }
        assert_eq!(numbers(&scratch, "out"), [0, 1]);
        assert_eq!(running.stop(), Some(DONE));
        assert_eq!(
            (scratch.visible("out").len(), numbers(&scratch, "out")),
            (4, evens_then_odds(20))
        );
        assert!(files(&scratch.path("out/.wasmhost-sink/staged"), |_| true).is_empty());
    }
}

#[test]
fn held_rows_appear_when_they_are_due_and_delay_no_other_sink() {
    let slow =
        "CREATE SINK slow USING parquet OPTIONS (path = 'slow'); INSERT INTO slow SELECT n FROM s;";
    let scratch = Scratch::with_job(&(slow.to_owned() + &job("json OPTIONS (", "SELECT n FROM s")));
    let _running = scratch.start(&["--trigger", "10ms"]);
    for n in 0..3 {
        feed(&scratch, n..n + 1);
        scratch.wait_for_rows(n as usize + 1);
    }
    assert_eq!(numbers(&scratch, "slow"), [0]);
}

#[test]
fn a_file_ends_at_about_its_size_and_names_keep_the_order() {
    for format in FORMATS {
        let scratch = partitioned(format, "rollSize = '200kB'");
        feed(&scratch, 0..200_000);
        scratch.once().exits(DONE);
        let sizes =
            Vec::from_iter(scratch.visible("out").iter().map(|it| it.metadata().unwrap().len()));
        assert!(
            (4..16).contains(&sizes.len()) && sizes.iter().all(|it| *it < 500_000),
            "{sizes:?}"
        );
        assert!(numbers(&scratch, "out") == evens_then_odds(200_000), "{format}");
    }
}

#[test]
fn row_groups_that_were_encoded_apart_make_one_file() {
    let scratch =
        Scratch::with_job(&job("parquet OPTIONS (", "SELECT n, repeat('x', 100) AS pad FROM s"));
    let running = scratch.start(&[]);
    for rows in [0..1, 1..3, 3..200_000, 200_000..200_002] {
        feed(&scratch, rows.clone());
        wait_until_read(&scratch, rows.end);
    }
    assert_eq!(running.stop(), Some(DONE));
    assert_eq!(scratch.visible("out").len(), 2);
    assert!(numbers(&scratch, "out") == Vec::from_iter(0..200_002));
}

#[test]
fn a_crash_at_any_step_of_a_roll_loses_and_repeats_nothing() {
    for format in FORMATS {
        let (scratch, mut fed) = (partitioned(format, "rollInterval = '1h'"), 0);
        for point in &FailurePoint::OF_A_BATCH[1..] {
            let running = scratch.start(&[]);
            for _ in 0..3 {
                feed(&scratch, fed..fed + 2);
                fed += 2;
                wait_until_read(&scratch, fed);
            }
            drop(running);
            if *point != FailurePoint::Sent {
                scratch.crash_at(&point.name());
            }
        }
        scratch.once().exits(DONE);
        assert_eq!(numbers(&scratch, "out"), evens_then_odds(fed), "{format}");
    }
}

#[test]
fn random_kills_lose_and_repeat_no_row_and_no_rejected_record() {
    let (scratch, mut random) =
        (partitioned(FORMATS[0], "rollInterval = '300ms'"), fastrand::Rng::with_seed(2));
    let mut running = scratch.start(&[]);
    for n in 0..150 {
        scratch.put(format!("in/{n}.csv"), format!("{n}\nbad\n"));
        std::thread::sleep(Duration::from_millis(random.u64(..40)));
        if random.u8(..12) == 0 {
            drop(running);
            running = scratch.start(&[]);
        }
    }
    drop(running);
    scratch.once();
    assert_eq!(numbers(&scratch, "out"), evens_then_odds(150));
    assert_eq!(scratch.rows("ckpt/rejected").len(), 150);
    assert!(scratch.visible("ckpt/rejected").len() < 60);
}

/// One that was killed while it held the row 1.
fn killed(sql: &str) -> Scratch {
    let scratch = Scratch::with_job(sql);
    let _running = scratch.start(&[]);
    for n in 0..2 {
        feed(&scratch, n..n + 1);
        wait_until_read(&scratch, n + 1);
    }
    scratch
}

#[test]
fn held_rows_are_published_as_they_were_written_though_the_job_is_edited() {
    let scratch =
        killed(&job("csv OPTIONS (rollInterval = '1h', compression = 'zstd',", "SELECT n FROM s"));
    scratch.put(
        "job.sql",
        job("csv OPTIONS (", "SELECT n FROM s").replace(" o ", " other ").replace("'out'", "'new'"),
    );
    scratch.once().exits(UNUSABLE).says("holds rows for sink `o`");
    scratch.put("job.sql", job("csv OPTIONS (", "SELECT n, 1 AS more FROM s"));
    feed(&scratch, 2..3);
    scratch.once().exits(DONE);
    assert_eq!(numbers(&scratch, "out"), [0, 1, 2]);
}

#[test]
fn a_damaged_draft_is_refused_and_starting_over_forgets_it() {
    let scratch = killed(&job("csv OPTIONS (rollInterval = '1h',", "SELECT n FROM s"));
    scratch.put(&files(&scratch.path("out/.wasmhost-sink/staged"), |_| true)[0], "n\n7\n");
    scratch.once().exits(UNUSABLE).says("not as it was written");
    scratch.once_with(&["--start-over=append"]).exits(DONE);
    assert_eq!(numbers(&scratch, "out"), [0, 0, 1]);
}

#[test]
fn a_complete_table_that_is_held_is_the_latest() {
    let scratch =
        Scratch::with_job(&job("csv OPTIONS (rollInterval = '1h',", "SELECT count(*) AS n FROM s"));
    let running = scratch.start(&[]);
    for n in 0..4 {
        feed(&scratch, n..n + 1);
        wait_until_read(&scratch, n + 1);
    }
    assert_eq!(numbers(&scratch, "out"), [1]);
    drop(running);
    scratch.put("in/bad.csv", "x\n");
    scratch.once().exits(SOME_REJECTED);
    assert_eq!(numbers(&scratch, "out"), [4]);
}

#[test]
fn options_that_make_no_sense_are_refused() {
    for (option, query, words) in [
        ("rollInterval = 'soon'", "SELECT n FROM s", "such as '0s'"),
        ("rollSize = 0", "SELECT n FROM s", "up to 4 GiB"),
        ("rollSize = '1MB'", "SELECT count(*) AS n FROM s", "one file"),
    ] {
        Scratch::with_job(&job(&format!("json OPTIONS ({option},"), query))
            .once()
            .exits(UNUSABLE)
            .says(words);
    }
}
