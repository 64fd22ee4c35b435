//! Files and tables that appear, grow, move and change.

use std::fs::{self, File};
use std::io::Write;
use std::time::Duration;

use crate::harness::{DONE, Running, SOME_REJECTED, Scratch, UNUSABLE};

const COPY: &str = "CREATE SOURCE s (id INT) USING csv OPTIONS (path = 'in');
                    CREATE SINK o USING json OPTIONS (path = 'out');
                    INSERT INTO o SELECT * FROM s";

const JOIN: &str = "CREATE SOURCE s (id INT) USING csv OPTIONS (path = 'in');
                    CREATE TABLE t (id INT, name STRING) USING csv OPTIONS (path = 'names.csv');
                    CREATE SINK o USING json OPTIONS (path = 'out');
                    INSERT INTO o SELECT name FROM s JOIN t USING (id)";

#[track_caller]
fn assert_ids(scratch: &Scratch, expected: &[i32]) {
    assert_eq!(scratch.column("out", "id"), expected);
}

#[test]
fn a_file_gives_each_record_once_as_it_grows_is_touched_and_is_rotated() {
    let scratch = Scratch::with_job(COPY);
    scratch.put("in/log.csv", "id\n1\n");
    scratch.once().exits(DONE);
    scratch.append("in/log.csv", "2\n");
    scratch.once().exits(DONE);
    scratch.append("in/log.csv", "");
    scratch.once().exits(DONE);
    scratch.append("in/log.csv", "3\n");
    scratch.rename("in/log.csv", "in/log.1.csv");
    scratch.put("in/log.csv", "id\n4\n");
    scratch.once().exits(DONE);
    // The same and more, saved the way that editors and rsync do it.
    scratch.put("in/log.csv", "id\n4\n5\n");
    scratch.once().exits(DONE);
    assert_ids(&scratch, &[1, 2, 3, 4, 5]);
}

#[test]
fn other_content_is_another_file_and_so_is_a_twin_under_another_name() {
    let scratch = Scratch::with_job(COPY);
    scratch.put("in/a.csv", "id\n1\n");
    scratch.once().exits(DONE);
    scratch.put("in/a.csv", "id\n12\n");
    scratch.once().exits(DONE);
    fs::write(scratch.path("in/a.csv"), "id\n3\n").unwrap();
    scratch.put("in/b.csv", "id\n3\n");
    scratch.once().exits(DONE);
    assert_ids(&scratch, &[1, 12, 3, 3]);
}

#[test]
fn a_corrected_copy_is_reported_and_read_only_on_request() {
    let scratch = Scratch::with_job(COPY);
    let long = |middle: i32| format!("id\n1\n{0}{middle}\n{0}", "\n".repeat(5000));
    scratch.put("in/a.csv", long(2));
    scratch.once().exits(DONE);
    scratch.put("in/a.csv", long(3));
    scratch.once().exits(SOME_REJECTED).says("in/a.csv").says("onReplace");
    assert_ids(&scratch, &[1, 2]);
    scratch.put("job.sql", COPY.replace("'in'", "'in', onReplace = 'read'"));
    scratch.once().exits(DONE);
    scratch.once().exits(DONE);
    assert_ids(&scratch, &[1, 2, 1, 3]);
}

#[test]
fn a_copy_that_is_saved_in_another_way_or_corrected_in_place_is_not_read_twice() {
    let scratch = Scratch::with_job(COPY);
    let lines = |middle: i32| format!("id\n1\n{middle}\n{}", "\n".repeat(5000));
    scratch.put("in/a.csv", lines(2));
    scratch.once().exits(DONE);
    fs::write(scratch.path("in/a.csv"), lines(3)).unwrap();
    scratch.append("in/a.csv", "4\n");
    scratch.once().exits(SOME_REJECTED).says("onReplace");
    scratch.put("in/a.csv", "Exported at 11:00\r\n\"id\"\r\n\"1\"\r\n\"2\"\r\n");
    scratch.once().exits(SOME_REJECTED).says("onReplace");
    assert_ids(&scratch, &[1, 2]);
}

#[test]
fn a_source_that_names_one_file_finishes_it_after_it_is_rotated() {
    let scratch = Scratch::with_job(&COPY.replace("'in'", "'in/app.log'"));
    scratch.put("in/app.log", "id\n1\n");
    scratch.put("in/app.log.2", "id\n0\n");
    scratch.once().exits(DONE);
    scratch.append("in/app.log", "2\n");
    scratch.rename("in/app.log", "in/app.log.1");
    scratch.put("in/app.log", "id\n3\n");
    scratch.once().exits(DONE);
    assert_ids(&scratch, &[1, 2, 3]);
}

#[test]
fn a_file_that_is_overwritten_while_it_waits_its_turn_gives_no_torn_record() {
    let scratch =
        Scratch::with_job(&COPY.replace("'in'", "'in', header = false, maxFilesPerTrigger = 1"));
    scratch.put("in/a.csv", "1\n");
    scratch.put("in/b.csv", "111\n222\n");
    let _job = scratch.start(&["--trigger", "500ms"]);
    scratch.wait_for_rows(1);
    fs::write(scratch.path("in/b.csv"), "123456\n789012\n").unwrap();
    scratch.wait_until("the last record", || scratch.column("out", "id").contains(&789_012.into()));
    assert!(!scratch.column("out", "id").contains(&7.into()));
}

#[test]
fn a_new_encoding_does_not_make_a_growing_file_a_new_one() {
    let scratch = Scratch::with_job(COPY);
    scratch.put("in/a.csv", b"id,name\n1,caf\xe9\n2,tea\n");
    scratch.once().exits(SOME_REJECTED);
    scratch.put("job.sql", COPY.replace("'in'", "'in', encoding = 'windows-1252'"));
    scratch.append("in/a.csv", "3,jam\n");
    scratch.put("in/b.csv", b"id,name\n4,caf\xe9\n");
    scratch.once().exits(DONE);
    assert_ids(&scratch, &[2, 3, 4]);
}

#[test]
fn hidden_and_unfinished_names_are_passed_over() {
    let scratch = Scratch::with_job(COPY);
    for name in [
        ".a.csv",
        "_a.csv",
        "~$a.csv",
        "a.csv.tmp",
        "a.part",
        "a.crdownload",
        "a._COPYING_",
        "_work/a.csv",
    ] {
        scratch.put(format!("in/{name}"), "id\n1\n");
    }
    scratch.put("in/deep/er/b.csv", "id\n2\n");
    scratch.once().exits(DONE);
    scratch.rename("in/a.csv.tmp", "in/a.csv");
    scratch.once().exits(DONE);
    assert_ids(&scratch, &[2, 1]);
}

#[test]
fn a_file_that_cannot_be_understood_stops_no_other_and_resumes_when_mended() {
    let scratch = Scratch::with_job(&COPY.replace("'in'", "'in', maxRecordBytes = '20B'"));
    scratch.put("in/a.csv", format!("id,n\n1,\n2,\"{}", "open\n".repeat(9)));
    scratch.put("in/b.csv.gz", "\x1f");
    scratch.put("in/id=x/c.csv", "other\n0\n");
    scratch.put("in/d.csv", "id\n3\n");
    scratch
        .once()
        .exits(SOME_REJECTED)
        .says("the gzip archive is cut short")
        .says("'x' is not a valid INT")
        .says("3 files");
    scratch.put("in/a.csv", "id,n\n1,\n2,\n");
    scratch.once().says("2 files");
    assert_ids(&scratch, &[1, 3, 2]);
}

#[test]
fn a_line_that_goes_on_after_it_was_taken_has_its_rest_rejected() {
    let scratch = Scratch::with_job(COPY);
    scratch.put("in/a.csv", "id\n12");
    scratch.once().exits(DONE);
    scratch.append("in/a.csv", "345\n6");
    scratch.once().exits(SOME_REJECTED).says("already read as `12`");
    scratch.append("in/a.csv", "\r\n7\n");
    scratch.once().exits(DONE);
    assert_ids(&scratch, &[12, 6, 7]);
    assert_eq!(scratch.column("ckpt/rejected", "record"), ["345"]);
}

#[test]
fn a_running_job_takes_an_unended_line_only_when_its_file_has_been_quiet() {
    let scratch = Scratch::with_job(COPY);
    scratch.put("in/first.csv", "id\n0\n");
    let job = scratch.start(&[]);
    scratch.wait_for_rows(1);
    let mut slow = File::create(scratch.path("in/slow.csv")).unwrap();
    slow.write_all(b"id\n1\n23").unwrap();
    scratch.wait_for_rows(2);
    scratch.put("in/new/folder/next.csv", "id\n9\n");
    scratch.wait_for_rows(3);
    slow.write_all(b"45").unwrap();
    drop(slow);
    scratch.wait_for_rows(4);
    assert_eq!(job.stop(), Some(DONE));
    assert_ids(&scratch, &[0, 1, 9, 2345]);
}

#[cfg(target_os = "linux")]
#[test]
fn an_idle_job_sleeps() {
    let scratch = Scratch::with_job(&JOIN.replace("SELECT name", "SELECT strlen(name)"));
    scratch.put("names.csv", "id,name\n1,one\n");
    scratch.put("in/a.csv", "id\n1\n");
    let job = scratch.start(&["--plugin", "strlen.wasm"]);
    scratch.wait_for_rows(1);
    let switches = || -> u64 {
        let threads = fs::read_dir(format!("/proc/{}/task", job.0.id())).unwrap();
        let statuses = threads
            .filter_map(|thread| fs::read_to_string(thread.unwrap().path().join("status")).ok());
        let count = |status: String| -> u64 {
            status
                .lines()
                .filter_map(|line| line.split_once("ctxt_switches:")?.1.trim().parse::<u64>().ok())
                .sum()
        };
        statuses.map(count).sum()
    };
    // A thread that polls or spins would be switched out many times in every such second.
    scratch.wait_until("a second of rest", || {
        let before = switches();
        std::thread::sleep(Duration::from_secs(1));
        switches() == before
    });
}

#[test]
fn a_table_is_reloaded_and_its_last_good_copy_outlasts_bad_ones_and_restarts() {
    let scratch = Scratch::with_job(JOIN);
    let copies = [
        "id,name\n1,old\n",
        "id,name\n1,new\n",
        "",
        "id,name\n",
        "id,name\n1,bad\ntwo,bad\n",
        "other\n1\n",
    ];
    scratch.put("names.csv", copies[0]);
    let job = scratch.start(&[]);
    for (batch, copy) in copies.iter().enumerate() {
        scratch.put("names.csv", copy);
        scratch.put(format!("in/{batch}.csv"), "id\n1\n2\n");
        scratch.wait_for_rows(batch + 1);
    }
    assert_eq!(job.stop(), Some(DONE));
    assert!(scratch.read("log").contains("2 rows found no match"));
    assert_eq!(scratch.rows("ckpt/rejected").len(), 4);
    scratch.put("in/after.csv", "id\n1\n");
    scratch.once().exits(SOME_REJECTED).says("keeps its last good copy");
    assert_eq!(scratch.column("out", "name"), ["old", "new", "new", "new", "new", "new", "new"]);
}

#[test]
fn a_table_that_has_never_loaded_stops_the_job_before_any_record_is_read() {
    let scratch = Scratch::with_job(JOIN);
    scratch.put("in/a.csv", "id\n1\n");
    scratch.put("names.csv", "id,name\n1,one\ntwo,two\n");
    scratch.once().exits(UNUSABLE).says("names.csv:3: column `id`");
    scratch.put("names.csv", "id,name\n1,one\n");
    scratch.once().exits(DONE);
    assert_eq!(scratch.column("out", "name"), ["one"]);
}

#[test]
fn a_table_that_is_being_written_holds_the_batch() {
    let scratch = Scratch::with_job(JOIN);
    scratch.put("names.csv", "id,name\n1,one\n");
    scratch.put("in/a.csv", "id\n1\n");
    let mut job = scratch.job(&[]);
    let log = File::create(scratch.path("log")).unwrap();
    let _job = Running(job.env("WASMHOST_LOG", "debug").stderr(log).spawn().unwrap());
    scratch.wait_for_rows(1);
    let mut table = File::create(scratch.path("names.csv")).unwrap();
    table.write_all(b"id,name\n1,one\n").unwrap();
    scratch.put("in/b.csv", "id\n2\n");
    scratch.wait_until("the batch to be held", || scratch.read("log").contains("is being written"));
    table.write_all(b"2,two\n").unwrap();
    drop(table);
    scratch.wait_for_rows(2);
    assert_eq!(scratch.column("out", "name"), ["one", "two"]);
}
