//! Logs that are rotated by copying, with or without compression.

use std::fs::{self, File};
use std::io::Write;

use super::{copying, gzip};
use crate::harness::{DONE, Scratch};

fn lines(options: &str) -> Scratch {
    copying(&format!("USING text OPTIONS ({options})"))
}

/// A job that has read the line `a` from this file.
fn having_read(file: &str) -> Scratch {
    let scratch = lines("path = 'in'");
    scratch.put(file, "a\n");
    assert_lines(&scratch, "a");
    scratch
}

#[track_caller]
fn assert_lines(scratch: &Scratch, expected: &str) {
    scratch.once().exits(DONE);
    let mut found = scratch.column("out", "value");
    found.sort_by_key(ToString::to_string);
    assert_eq!(found, expected.split(' ').collect::<Vec<_>>());
}

/// The lines are `a`, `b` and `c`, both before the next rotation renames a copy and after it.
#[track_caller]
fn assert_stays_read(scratch: &Scratch, copy: &str, older: &str) {
    assert_lines(scratch, "a b c");
    scratch.rename(copy, older);
    assert_lines(scratch, "a b c");
}

fn copy_and_truncate(scratch: &Scratch, copy: &str) {
    scratch.put(copy, scratch.read("in/app.log"));
    File::create(scratch.path("in/app.log")).unwrap();
}

#[test]
fn a_log_that_is_copied_and_emptied_gives_each_line_once() {
    for (options, copy) in [
        ("path = 'in'", "in/app.log.1"),
        ("path = 'in'", "in/app-2024-02-29.log"),
        ("path = 'in/app.log'", "in/app.log.1"),
        ("path = 'in', pathGlobFilter = '*.log'", "in/app.log-20240229"),
    ] {
        // The log goes on with other lines, with none, or with the line that it always begins with.
        for (after, all) in [("d\n", "a b c d"), ("", "a b c"), ("a\nd\n", "a a b c d")] {
            let scratch = lines(options);
            scratch.put("in/app.log", "a\nb\n");
            scratch.once().exits(DONE);
            scratch.append("in/app.log", "c\n");
            copy_and_truncate(&scratch, copy);
            scratch.append("in/app.log", after);
            assert_lines(&scratch, all);
            assert_lines(&scratch, all);
        }
    }
}

#[test]
fn a_log_that_is_compressed_as_it_ages_gives_each_line_once() {
    let scratch = having_read("in/app.log");
    scratch.rename("in/app.log", "in/app.log.1");
    scratch.put("in/app.log", "b\n");
    scratch.once().exits(DONE);
    scratch.put("in/app.log.2.gz", gzip("a\n"));
    scratch.put("in/app.log.1.gz", gzip("b\nc\n"));
    for name in ["in/app.log", "in/app.log.1"] {
        fs::remove_file(scratch.path(name)).unwrap();
    }
    assert_stays_read(&scratch, "in/app.log.2.gz", "in/app.log.3.gz");
}

#[test]
fn a_running_job_does_not_read_the_copy_that_it_sees_before_the_log_is_emptied() {
    let scratch = lines("path = 'in'");
    scratch.put("in/app.log", "a\n");
    let job = scratch.start(&[]);
    scratch.wait_for_rows(1);
    // The copy is held for as long as it is open, however slow this test is.
    let mut copy = File::create(scratch.path("in/app.log.1")).unwrap();
    copy.write_all(b"a\n").unwrap();
    let mut log = File::options().append(true).open(scratch.path("in/app.log")).unwrap();
    log.write_all(b"b\n").unwrap();
    scratch.wait_for_rows(2);
    drop(copy);
    log.set_len(0).unwrap();
    log.write_all(b"c\n").unwrap();
    scratch.wait_for_rows(3);
    assert_eq!(job.stop(), Some(DONE));
    assert_stays_read(&scratch, "in/app.log.1", "in/app.log.2");
}

#[test]
fn a_file_with_such_a_name_is_read_if_nothing_was_rotated() {
    let scratch = having_read("in/data.txt");
    scratch.put("in/data-2.txt", "a\n");
    assert_lines(&scratch, "a a");
    fs::remove_file(scratch.path("in/data.txt")).unwrap();
    scratch.put("in/data-3.txt", "a\nb\n");
    assert_lines(&scratch, "a a a b");
}

#[test]
fn a_link_to_the_current_log_is_read_once_whichever_name_sorts_first() {
    let scratch = lines("path = 'in/app.log'");
    scratch.put("in/app-2024-02-29.log", "a\n");
    std::os::unix::fs::symlink("app-2024-02-29.log", scratch.path("in/app.log")).unwrap();
    assert_lines(&scratch, "a");
    assert_lines(&scratch, "a");
}
