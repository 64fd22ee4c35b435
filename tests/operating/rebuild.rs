//! `wasmhost rebuild` on a job that is not running.

use std::fs;

use wasmhost_core::failure_point::VARIABLE;

use super::{job, ran};
use crate::changes::guests::{JOB, PLUGIN, picky, plain};
use crate::harness::{DONE, SOME_REJECTED, Scratch, UNUSABLE, files, finish};

const COPY: &str = "SELECT * FROM s";
const BY_DAY: &str = "partitionBy = 'day': SELECT day, qty FROM s";

fn tenfold(query: &str) -> String {
    query.replace("qty FROM", "qty * 10 AS qty FROM")
}

#[test]
fn a_changed_aggregate_is_rebuilt_up_to_the_checkpoint_and_no_other_sink_is_touched() {
    let scratch = ran(&["SELECT sum(qty) AS qty FROM s", COPY]);
    let others = scratch.visible("out1");
    scratch.put("job.sql", job(&["SELECT sum(qty) AS qty, count(*) AS n FROM s", COPY]));
    scratch.append("in/1.csv", "wed,8\n");
    scratch.put("in/2.csv", "thu,16\n");
    scratch.rebuild(&["--dry-run"]).exits(DONE).says("would read 3 records again");
    scratch.once().exits(UNUSABLE).says("rebuild JOB --sink o");
    scratch.rebuild(&[]).exits(DONE).says("1 file of sink `o`");
    assert_eq!((scratch.numbers("out", "n"), scratch.visible("out1")), (vec![3], others));
    scratch.once().exits(DONE);
    assert_eq!([scratch.numbers("out", "qty"), scratch.numbers("out", "n")], [[31], [5]]);
    assert_eq!(scratch.numbers("out1", "qty"), [1, 2, 4, 8, 16]);
}

#[test]
fn a_condition_picks_partitions_and_one_that_loses_its_rows_goes() {
    let scratch = ran(&[BY_DAY]);
    scratch.put("job.sql", job(&[&tenfold(BY_DAY)]));
    scratch.rebuild(&["--where", "day = 'mon'", "--dry-run"]).exits(DONE).says("1 file in day=mon");
    scratch.rebuild(&["--where", "day = 'mon'"]).exits(DONE);
    assert_eq!(scratch.numbers("out", "qty"), [4, 10, 20]);
    for (condition, refusal) in [
        ("qty > 1", "not partitioned by `qty`"),
        ("dya = 'mon'", "did you mean `day`"),
        ("day", "not true or false"),
        ("true", "names no column"),
        ("day = 5", "--where fails"),
        ("day = 'mon') FROM output; SELECT (true", "--where"),
    ] {
        scratch.rebuild(&["--where", condition]).exits(UNUSABLE).says(refusal);
    }
    scratch.put("job.sql", job(&[&format!("{BY_DAY} WHERE false")]));
    scratch.rebuild(&["--where", "day LIKE 't%'"]).exits(DONE);
    assert!(scratch.numbers("out", "qty") == [10, 20] && !scratch.path("out/day=tue").exists());
}

#[test]
fn a_whole_rebuild_may_change_the_format_the_types_the_partitions_and_the_mode() {
    let scratch = ran(&[COPY]);
    let edited = job(&[&BY_DAY.replace("qty FROM", "string(qty) AS qty FROM")]);
    scratch.put("job.sql", edited.replace("json", "csv"));
    scratch.rebuild(&[]).exits(DONE);
    assert_eq!(
        Vec::from_iter(scratch.visible("out").iter().map(|it| scratch.read(it))),
        ["qty\n1\n2\n", "qty\n4\n"]
    );
    scratch.put("job.sql", job(&[BY_DAY]).replace("json", "csv"));
    scratch.once().exits(UNUSABLE).says("was STRING");
    scratch.put("job.sql", job(&["SELECT count(*) AS n FROM s"]));
    scratch.rebuild(&[]).exits(DONE);
    scratch.once().exits(DONE);
    assert_eq!((scratch.numbers("out", "n"), scratch.visible("out").len()), (vec![3], 1));
}

#[test]
fn input_that_is_gone_is_named_and_a_corrected_file_is_read_as_it_is() {
    let scratch = ran(&[COPY]);
    scratch.put("in/2.csv", "wed,8\n");
    scratch.once().exits(DONE);
    scratch.put("in/1.csv", "mon,1\nmon,3\ntue,5\n");
    scratch.rename("in/2.csv", "in/moved.csv");
    scratch.rebuild(&[]).exits(DONE).says("was corrected");
    assert_eq!(scratch.numbers("out", "qty"), [1, 3, 5, 8]);
    fs::remove_file(scratch.path("in/moved.csv")).unwrap();
    scratch.rebuild(&[]).exits(UNUSABLE).says("in/2.csv");
    (0..2).for_each(|_| _ = scratch.once());
    scratch.rebuild(&["--dry-run"]).exits(UNUSABLE).says("1 older file");
    assert_eq!(scratch.numbers("out", "qty"), [1, 3, 5, 8]);
    scratch.rebuild(&["--allow-missing"]).exits(DONE);
    assert_eq!(scratch.numbers("out", "qty"), [1, 3, 5]);
}

#[test]
fn input_that_is_gone_without_a_trace_shows_in_the_count() {
    let scratch = ran(&[COPY]);
    scratch.put("in/1.csv", "mon,1\n");
    scratch.rebuild(&[]).exits(UNUSABLE).says("2 of the 3 records");
    assert_eq!(
        files(&scratch.path("out"), |_| true).iter().filter(|it| it.extension().is_some()).count(),
        1
    );
}

#[test]
fn a_file_of_any_format_is_read_again_only_as_far_as_the_job_has_got() {
    let rows = Vec::from_iter((0..120_000).map(|n| format!(r#"{{"qty": {n}, "day": "{n:040}"}}"#)));
    for format in ["json", "csv.gz", "parquet", "avro", "array"] {
        let scratch = Scratch::with_job("");
        if format == "array" {
            scratch.put("data/all.json", format!("[{}]", rows.join(",\n")));
        } else {
            let query =
                "SELECT bigint(get_json_object(value, '$.qty')) AS qty, value AS day FROM input";
            scratch
                .run(&["--sql", query, "--to", &format!("all.{format}"), "--once"], rows.join("\n"))
                .exits(DONE);
            scratch.copy(&scratch.path(format!("all.{format}")), "data");
        }
        let using = format.replace("array", "json").replace(".gz", "");
        let job =
            job(&["SELECT count(*) AS n, sum(qty) AS qty FROM s"]).replace(", header = false", "");
        scratch.put(
            "job.sql",
            job.replace("csv OPTIONS (path = 'in'", &format!("{using} OPTIONS (path = 'data'")),
        );
        // State is stored early, and so a batch ends within the file.
        scratch.put(
            "job.sql",
            scratch.read("job.sql") + "SELECT DISTINCT day FROM s WHERE qty < 0 OR qty % 5 = 0",
        );
        finish(scratch.job(&["--once", "--max-state", "1MiB"]).env(VARIABLE, "committed:2"), b"")
            .crashes();
        let read = scratch.status()["sources"]["s"]["records"].as_i64().unwrap();
        assert!((1..120_000).contains(&read), "{format}: {read}");
        scratch.rebuild(&[]).exits(DONE);
        assert_eq!(scratch.numbers("out", "n"), [read], "{format}");
        scratch.once().exits(DONE);
        assert_eq!(scratch.numbers("out", "qty"), [119_999 * 60_000], "{format}");
    }
}

#[test]
fn the_windows_that_the_job_has_closed_are_closed_and_no_others() {
    let windows = |total: &str| {
        let source = "CREATE SOURCE s (at TIMESTAMP, qty INT, WATERMARK FOR at AS at) USING csv OPTIONS (path = 'in', header = false);";
        let query = format!("SELECT {total} AS qty FROM s GROUP BY window(at, '1 day')");
        job(&[&query]).replace(super::SOURCE, source)
    };
    let scratch = Scratch::with_job(&windows("max(qty)"));
    scratch.put("in/1.csv", "2024-03-01,1\n2024-03-01,2\n2024-03-02,4\n");
    scratch.once().exits(DONE);
    scratch.put("job.sql", windows("sum(qty)"));
    scratch.rebuild(&[]).exits(DONE);
    assert_eq!(scratch.numbers("out", "qty"), [3]);
    scratch.put("in/2.csv", "2024-03-02,8\n");
    scratch.once_with(&["--drain"]).exits(DONE);
    scratch.put("job.sql", windows("min(qty)"));
    scratch.rebuild(&[]).exits(DONE);
    assert_eq!(scratch.numbers("out", "qty"), [1, 4]);
    scratch.put("in/3.csv", "2024-03-03,16\n");
    scratch.once().exits(DONE);
    scratch.put("job.sql", windows("count(*)"));
    scratch.rebuild(&["--keep-output"]).exits(DONE);
    scratch.once_with(&["--drain"]).exits(DONE);
    assert_eq!(scratch.numbers("out", "qty"), [1, 1, 4]);
}

#[test]
fn no_retry_after_a_rebuild_gives_a_query_a_record_twice() {
    let scratch = Scratch::with_job(&job(&["SELECT 8 DIV qty AS qty FROM s", COPY]));
    scratch.put("in/1.csv", "mon,0\nmon,2\ntue,5000000000\nwed,many\n");
    scratch.once().exits(SOME_REJECTED);
    let mended = job(&["SELECT qty FROM s", COPY]).replace("qty INT", "qty BIGINT");
    scratch.put("job.sql", mended);
    scratch.rebuild(&[]).exits(SOME_REJECTED);
    // The copy has yet to have the large number, and `many` stands for each query.
    assert_eq!(scratch.reasons().len(), 3);
    scratch.retry(&[]).exits(SOME_REJECTED).says("1 recovered, 2 rejected again");
    assert_eq!(
        [scratch.numbers("out", "qty"), scratch.numbers("out1", "qty")],
        [[0, 2, 5_000_000_000]; 2]
    );
}

#[test]
fn the_rejected_records_of_other_partitions_can_still_be_retried() {
    let scratch = Scratch::with_job(&job(&[&BY_DAY.replace("qty FROM", "8 DIV qty AS qty FROM")]));
    scratch.put("in/1.csv", "mon,0\ntue,0\n");
    scratch.once().exits(SOME_REJECTED);
    scratch.put("job.sql", job(&[BY_DAY]));
    scratch.rebuild(&["--where", "day = 'mon'"]).exits(DONE);
    scratch.retry(&[]).exits(DONE).says("1 recovered");
    assert_eq!(
        [scratch.numbers("out/day=mon", "qty"), scratch.numbers("out/day=tue", "qty")],
        [[0]; 2]
    );
}

#[test]
fn it_runs_the_plugin_as_its_file_is_now() {
    let scratch = Scratch::with_job(JOB);
    scratch.put("p.wasm", picky(1, 7));
    scratch.put("in/1.csv", "6\n7\n");
    scratch.once_with(&PLUGIN).exits(SOME_REJECTED);
    scratch.put("p.wasm", plain(2));
    scratch.rebuild(&PLUGIN).exits(DONE);
    assert_eq!((scratch.numbers("out", "version"), scratch.reasons().len()), (vec![2, 2], 0));
}

#[test]
fn after_a_crash_at_any_point_each_partition_is_all_old_or_all_new() {
    for query in [BY_DAY, "SELECT qty FROM s"] {
        for point in
            ["staged", "committed", "marked", "renamed", "renamed:2", "published", "recorded"]
        {
            let scratch = ran(&[query]);
            scratch.put("in/2.csv", "mon,3\ntue,5\n");
            scratch.once().exits(DONE);
            scratch.put("job.sql", job(&[&tenfold(query)]));
            finish(scratch.rebuilding(&[]).env(VARIABLE, point), b"").crashes();
            let partitions: &[(_, &[i64])] = match query {
                BY_DAY => &[("out/day=mon", &[1, 2, 3]), ("out/day=tue", &[4, 5])],
                _ => &[("out", &[1, 2, 3, 4, 5])],
            };
            for (folder, old) in partitions {
                let (found, new) = (scratch.numbers(folder, "qty"), old.iter().map(|it| it * 10));
                assert!(found == *old || found.iter().copied().eq(new), "{point}: {found:?}");
            }
            scratch.once().exits(DONE);
            let factor = if point == "staged" { 1 } else { 10 };
            assert_eq!(
                scratch.numbers("out", "qty"),
                [1, 2, 3, 4, 5].map(|it| it * factor),
                "{point}"
            );
        }
    }
}

#[test]
fn a_folder_that_cannot_be_exchanged_is_refused_until_the_gap_is_allowed() {
    let scratch = ran(&["SELECT day, qty FROM s"]);
    // The name of a twin beside this folder would be too long.
    let long = "x".repeat(250);
    fs::rename(scratch.path("out"), scratch.path(&long)).unwrap();
    std::os::unix::fs::symlink(&long, scratch.path("out")).unwrap();
    scratch.put("job.sql", job(&[&tenfold("SELECT day, qty FROM s")]));
    for flags in [&["--dry-run"][..], &[]] {
        scratch.rebuild(flags).exits(UNUSABLE).says("cannot be exchanged").says("--allow-gap");
    }
    assert_eq!(scratch.numbers("out", "qty"), [1, 2, 4]);
    scratch.rebuild(&["--allow-gap"]).exits(DONE);
    assert_eq!(scratch.numbers("out", "qty"), [10, 20, 40]);
}

#[test]
fn a_select_without_from_gives_its_row_again() {
    let scratch = ran(&["SELECT qty FROM s UNION ALL SELECT 8"]);
    scratch.put("job.sql", job(&["SELECT qty FROM s UNION ALL SELECT 16"]));
    scratch.rebuild(&[]).exits(DONE);
    scratch.once().exits(DONE);
    assert_eq!(scratch.numbers("out", "qty"), [1, 2, 4, 16]);
}

#[test]
fn what_cannot_be_rebuilt_is_refused_by_name() {
    let scratch = ran(&[COPY]);
    scratch.rebuild(&["--sink", "oo"]).exits(UNUSABLE).says("did you mean `o`");
    scratch.rebuild(&["--keep-output"]).exits(UNUSABLE).says("nothing to rebuild");
    scratch.rebuild(&["--master", "local"]).exits(UNUSABLE).says("`rebuild`");
    scratch.put(
        "job.sql",
        job(&["SELECT value FROM s"]).replace(super::SOURCE, "CREATE SOURCE s USING stdin;"),
    );
    scratch.rebuild(&[]).exits(UNUSABLE).says("can be read only once");
    scratch.remove("ckpt");
    scratch.rebuild(&[]).exits(UNUSABLE).says("no checkpoint");
}

#[test]
fn files_that_were_cleaned_up_are_missed() {
    let scratch =
        Scratch::with_job(&job(&[COPY]).replace("'in',", "'in', cleanSource = 'delete',"));
    scratch.put("in/1.csv", "mon,1\n");
    scratch.once().exits(DONE);
    assert!(!scratch.path("in/1.csv").exists());
    for flags in [&[][..], &["--dry-run"]] {
        scratch.rebuild(flags).exits(UNUSABLE).says("`cleanSource` has taken away");
    }
    assert_eq!(scratch.numbers("out", "qty"), [1]);
}

#[test]
fn a_corrected_file_counts_as_read_once_all_its_sinks_are_rebuilt() {
    let scratch = Scratch::with_job(&job(&[COPY, "SELECT sum(qty) AS qty FROM s"]));
    scratch.put("in/1.csv", "mon,1\nmon,2\nmon,3\n");
    scratch.once().exits(DONE);
    scratch.put("in/1.csv", "mon,1\nmon,20\n");
    scratch.rebuild(&["--allow-missing"]).exits(DONE);
    scratch.once().exits(SOME_REJECTED).says("all sinks of this source at once");
    scratch.rebuild(&["--sink", "p", "--allow-missing"]).exits(DONE);
    scratch.put("in/1.csv", "mon,1\nmon,20\nmon,4\n");
    scratch.once().exits(DONE);
    scratch.rebuild(&[]).exits(DONE).says("read 3 records");
    assert_eq!(scratch.numbers("out", "qty"), [1, 4, 20]);
    assert_eq!(scratch.numbers("out1", "qty"), [25]);

    scratch.put("in/1.csv", "mon,7\n");
    scratch.rebuild(&[]).exits(UNUSABLE).says("what has its name now counts as a new file");
    scratch.rebuild(&["--allow-missing"]).exits(DONE);
    scratch.once().exits(DONE);
    assert_eq!(scratch.numbers("out", "qty"), [7]);
}
