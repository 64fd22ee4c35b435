//! What a checkpoint accepts, what it refuses, and what it costs.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use rusqlite::Connection;
use serde_json::json;
use wasmhost_state::entries::Group;
use wasmhost_state::{FORMAT, StateKind};

use crate::harness::{DONE, FAILED, Scratch, UNUSABLE, files};

const COPY: &str =
    "CREATE SOURCE s (k STRING, v BIGINT) USING csv OPTIONS (path = 'in', header = false);
                    CREATE SINK o USING json OPTIONS (path = 'out');
                    INSERT INTO o SELECT k, v FROM s";

fn total() -> String {
    COPY.replace("k, v FROM s", "k, sum(v) AS total, max(v) AS most FROM s GROUP BY k")
}

/// A job that has read one record.
fn ran(sql: &str) -> Scratch {
    let scratch = Scratch::with_job(sql);
    scratch.put("in/1.csv", "a,5\n");
    scratch.once().exits(DONE);
    scratch
}

fn database(scratch: &Scratch) -> Connection {
    Connection::open(scratch.path("ckpt/checkpoint.db")).unwrap()
}

#[test]
fn a_second_process_is_refused_on_the_checkpoint_and_on_the_output() {
    let scratch = Scratch::with_job(COPY);
    scratch.put("in/1.csv", "a,5\n");
    let _first = scratch.start(&[]);
    scratch.wait_for_rows(1);
    scratch.once().exits(UNUSABLE).says("in use by another process");
    scratch.run(&["job.sql", "--once"], "").exits(UNUSABLE).says("is writing to out");
}

#[test]
fn a_change_to_what_stored_state_means_is_refused_with_the_difference() {
    let scratch = ran(&total());
    for (old, new, difference) in [
        ("USING json", "USING csv", "+ o: csv"),
        ("sum(v)", "min(v)", "- o: total sum(s.v)"),
        ("sum(v)", "sum(v + 1)", "+ o: total sum((s.v + 1))"),
        ("v BIGINT", "v DOUBLE", "+ o: total sum(s.v) as DOUBLE"),
        ("FROM s", "FROM (SELECT upper(k) AS k, v FROM s)", "+ o: key upper(s.k)"),
        ("'out'", "'out', outputMode = 'update'", "+ o: json with outputMode update"),
    ] {
        scratch.put("job.sql", total().replace(old, new));
        scratch.once().exits(UNUSABLE).says(difference).says("rebuild JOB --sink o");
    }
    assert_eq!(scratch.rows("out"), [json!({"k": "a", "total": 5, "most": 5})]);
}

#[test]
fn new_filters_names_and_orders_keep_the_stored_state() {
    let scratch = ran(&total());
    let query = "max(amount) * 2 AS twice, SUM(amount) AS Sum, K FROM (SELECT k, v AS amount FROM s WHERE v < 50) GROUP BY 3";
    scratch.put("job.sql", COPY.replace("k, v FROM s", query));
    scratch.put("in/2.csv", "a,1\na,100\n");
    scratch.once().exits(DONE);
    assert_eq!(scratch.rows("out"), [json!({"twice": 10, "Sum": 6, "K": "a"})]);
}

#[test]
fn totals_stay_with_their_queries_when_those_change_places() {
    let job = |first: i32, second: i32| {
        let query = |k| format!("SELECT {k} AS k, sum(v) AS total FROM s WHERE k = {k};");
        COPY.replace("INSERT INTO o SELECT k, v FROM s", &(query(first) + &query(second)))
    };
    let scratch = Scratch::with_job(&job(1, 2));
    scratch.put("in/1.csv", "1,1\n2,100\n");
    scratch.once().exits(DONE);
    scratch.put("job.sql", job(2, 1));
    scratch.put("in/2.csv", "1,1\n2,100\n");
    assert_eq!(
        scratch.once().exits(DONE).rows(),
        [json!({"k": 2, "total": 200}), json!({"k": 1, "total": 2})]
    );
}

#[test]
fn a_checkpoint_that_is_deleted_under_its_job_stops_it() {
    let scratch = Scratch::with_job(COPY);
    scratch.put("in/1.csv", "a,5\n");
    let mut job = scratch.start(&[]);
    scratch.wait_for_rows(1);
    scratch.rename("ckpt", "doomed");
    scratch.remove("doomed");
    scratch.put("in/2.csv", "b,6\n");
    assert_eq!((job.0.wait().unwrap().code(), scratch.rows("out").len()), (Some(FAILED), 1));
}

#[test]
fn a_complete_table_replaces_no_file_of_somebody_elses() {
    let scratch = Scratch::with_job(&total());
    scratch.put("out/part-00000.json", "mine");
    scratch.once().exits(UNUSABLE).says("would be replaced");
}

#[test]
fn a_renamed_source_is_not_read_again() {
    let scratch = ran(COPY);
    scratch.put("job.sql", COPY.replace("SOURCE s", "SOURCE t").replace("FROM s", "FROM t"));
    scratch.once().exits(UNUSABLE).says("- source s");
    assert_eq!(scratch.rows("out").len(), 1);
}

#[test]
fn a_lost_checkpoint_is_refused_until_the_user_starts_over() {
    let scratch = ran(COPY);
    scratch.remove("ckpt");
    scratch.once().exits(UNUSABLE).says("may have been lost");
    assert_eq!(scratch.rows("out").len(), 1);
    scratch.once_with(&["--start-over=append"]).exits(DONE);
    scratch.once().exits(DONE);
    assert_eq!(scratch.rows("out").len(), 2);
}

#[test]
fn starting_over_forgets_the_totals() {
    let scratch = ran(&total());
    scratch.put("job.sql", total().replace("sum(v)", "count(v)"));
    scratch.once_with(&["--start-over"]).exits(DONE);
    assert_eq!(scratch.rows("out"), [json!({"k": "a", "total": 1, "most": 5})]);
}

#[test]
fn a_restored_checkpoint_is_refused() {
    let scratch = ran(COPY);
    scratch.copy(&scratch.path("ckpt"), "backup");
    scratch.put("in/2.csv", "b,6\n");
    scratch.once().exits(DONE);
    scratch.remove("ckpt");
    scratch.rename("backup", "ckpt");
    scratch.once().exits(UNUSABLE).says("copied or restored");
    assert_eq!(scratch.rows("out").len(), 2);
}

#[test]
fn files_may_be_taken_from_an_output_but_the_output_may_not_vanish() {
    let scratch = ran(COPY);
    fs::remove_file(&scratch.visible("out")[0]).unwrap();
    scratch.once().exits(DONE);
    assert_eq!(scratch.rows("out").len(), 0);
    scratch.remove("out");
    scratch.once().exits(UNUSABLE).says("lacks the mark");
}

#[test]
fn committed_rows_are_never_dropped_in_silence() {
    let scratch = Scratch::with_job(COPY);
    scratch.put("in/1.csv", "a,5\n");
    scratch.crash_at("committed");
    scratch.put("job.sql", COPY.replace("INSERT INTO o", ""));
    scratch.once().exits(UNUSABLE).says("holds rows for sink `o`");
    scratch.put("job.sql", COPY);
    scratch.remove("out");
    scratch.once().exits(FAILED).says("staged files of batch 0 are gone");
}

#[test]
fn a_job_that_writes_files_has_a_private_checkpoint_beside_it() {
    let scratch = Scratch::new();
    scratch.put("jobs/copy.sql", COPY);
    scratch.put("jobs/in/1.csv", "a,5\n");
    for _ in 0..2 {
        scratch.run(&["jobs/copy.sql", "--once"], "").exits(DONE);
    }
    assert_eq!(scratch.rows("jobs/out").len(), 1);
    assert_eq!(
        fs::metadata(scratch.path("jobs/.wasmhost/copy")).unwrap().permissions().mode() & 0o777,
        0o700
    );
}

#[test]
fn what_is_not_a_usable_checkpoint_is_refused() {
    let scratch = ran(COPY);
    database(&scratch).pragma_update(None, "user_version", FORMAT + 1).unwrap();
    scratch.once().exits(UNUSABLE).says("only a newer wasmhost");
    scratch.put(
        "ckpt/checkpoint.db",
        "not a database, though long enough to be taken for one".repeat(9),
    );
    scratch.once().exits(UNUSABLE).says("the checkpoint is damaged");
    scratch.put("notes/todo.txt", "mine");
    scratch
        .run(&["job.sql", "--checkpoint", "notes"], "")
        .exits(UNUSABLE)
        .says("is not a checkpoint");
}

#[test]
fn a_changed_bit_in_a_total_is_refused() {
    let scratch = Scratch::with_job(&total());
    scratch.put("in/1.csv", "a,123456789\n");
    scratch.once().exits(DONE);
    let mut bytes = fs::read(scratch.path("ckpt/checkpoint.db")).unwrap();
    let totals: Vec<u8> =
        database(&scratch).query_one("SELECT data FROM blocks", [], |row| row.get(0)).unwrap();
    let at = bytes.windows(totals.len()).position(|found| found == totals).unwrap();
    bytes[at + totals.len() - 1] ^= 1;
    scratch.put("ckpt/checkpoint.db", bytes);
    scratch.once().exits(UNUSABLE).says("is not as it was written");
}

#[test]
fn after_a_crash_a_lost_log_is_refused_and_one_that_sqlite_has_folded_in_is_not() {
    for is_lost in [true, false] {
        let scratch = ran(&total());
        scratch.put("in/2.csv", "a,1\n");
        scratch.crash_at("committed");
        if is_lost {
            fs::remove_file(scratch.path("ckpt/checkpoint.db-wal")).unwrap();
            scratch.once().exits(UNUSABLE).says("commits that it had");
        } else {
            database(&scratch).execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
            scratch.once().exits(DONE);
            assert_eq!(scratch.column("out", "total"), [6]);
        }
    }
}

#[test]
fn a_batch_stores_only_the_groups_that_it_changed() {
    let scratch = ran(&total());
    scratch.put("in/many.csv", (0..5000).map(|key| format!("k{key},1\n")).collect::<String>());
    scratch.once().exits(DONE);
    scratch.put("in/few.csv", "k7,1\nnew,1\nk7,1\n");
    scratch.once().exits(DONE);
    let groups = scratch.stored(|kind| matches!(kind, StateKind::Groups(_)));
    let batches = Vec::from_iter(groups.iter().map(|it| Group::read(it).unwrap().batch));
    assert_eq!(batches.iter().filter(|it| Some(*it) == batches.iter().max()).count(), 2);
    assert_eq!(scratch.rows("out").len(), 5002);
}

#[test]
fn the_checkpoint_does_not_grow_with_the_number_of_batches() {
    let scratch = Scratch::with_job(&total());
    let size_after = |batches: std::ops::Range<i64>| {
        let job = scratch.start(&[]);
        for batch in batches {
            scratch.append("in/log.csv", "a,1\n");
            // The same name with other content, as from an export that is overwritten. It is never
            // empty, since a scan that found it so would keep a digest of each earlier content.
            let mut options = fs::File::options();
            let export = options
                .write(true)
                .create(true)
                .truncate(false)
                .open(scratch.path("in/export.csv"));
            export.unwrap().write_all(format!("b,{batch}\n").as_bytes()).unwrap();
            let expected = [json!(batch + 1), json!(batch * (batch + 1) / 2)];
            scratch.wait_until("the batch", || scratch.column("out", "total") == expected);
        }
        assert_eq!(job.stop(), Some(DONE));
        // The position of an overwritten file goes once two scans have missed it.
        (0..2).for_each(|_| drop(scratch.once().exits(DONE)));
        let used =
            "SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count";
        let pages: i64 = database(&scratch).query_one(used, [], |row| row.get(0)).unwrap();
        (files(&scratch.path("ckpt"), |_| true).len(), pages)
    };
    assert_eq!(size_after(0..5), size_after(5..120));
}
