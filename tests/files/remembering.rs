//! Files that go away, come back, or are replaced, and what `status` says of them.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;

use serde_json::{Value, json};

use super::copying;
use crate::harness::{BINARY, DONE, SOME_REJECTED, Scratch, finish};

const IDS: &str = "(id INT) USING csv OPTIONS (path = 'in')";

fn problems(scratch: &Scratch) -> Value {
    let all = scratch.status()["sources"]["s"]["problems"].clone();
    all.as_array().unwrap().iter().map(|it| json!([it["file"], it["state"]])).collect()
}

/// Runs the job often enough for a file that is gone to become a digest.
fn age(scratch: &Scratch) {
    (0..2).for_each(|_| _ = scratch.once().exits(DONE));
}

#[test]
fn a_file_that_comes_back_goes_on_where_it_was_under_its_name_or_as_itself() {
    let scratch = copying(IDS);
    scratch.put("in/a.csv", "id\n1\n");
    scratch.put("in/b.csv", "id\n2");
    scratch.once().exits(DONE);
    scratch.rename("in/a.csv", "away.csv");
    fs::remove_file(scratch.path("in/b.csv")).unwrap();
    scratch.put("in/a.csv", "id\n3\n");
    age(&scratch);
    assert_eq!(scratch.status()["sources"]["s"]["positions"].as_array().unwrap().len(), 1);

    scratch.append("away.csv", "4\n");
    scratch.rename("away.csv", "in/other.csv");
    scratch.put("in/b.csv", "id\n20\n5\n");
    scratch.once().exits(SOME_REJECTED).says("b.csv:2: it is the rest of a line");
    age(&scratch);
    assert_eq!(scratch.column("out", "id"), [1, 2, 3, 4, 5]);
}

#[test]
fn a_digest_is_small() {
    let scratch = copying(IDS);
    (0..50).for_each(|n| scratch.put(format!("in/{}{n}.csv", "long/".repeat(20)), "id\n1\n"));
    scratch.once().exits(DONE);
    scratch.remove("in/long");
    age(&scratch);
    let database = rusqlite::Connection::open(scratch.path("ckpt/checkpoint.db")).unwrap();
    let select = "SELECT count(*), max(length(position)) FROM positions";
    let (count, longest): (i64, i64) = database.query_one(select, [], |it| it.try_into()).unwrap();
    assert!(count == 50 && longest < 120, "{count} of up to {longest} bytes");
}

#[cfg(target_os = "linux")]
#[test]
fn without_birth_times_a_reused_inode_is_a_new_file_and_a_renamed_one_is_not() {
    let scratch = copying(IDS);
    scratch.put("no_birth.c", "#include <errno.h>\nint statx(void) { errno = ENOSYS; return -1; }");
    let arguments = ["-shared", "-fPIC", "no_birth.c", "-o", "no_birth.so"];
    finish(scratch.command("cc").args(arguments), b"").exits(DONE);
    let once = || {
        let mut job = scratch.job(&["--once"]);
        finish(job.env("LD_PRELOAD", scratch.path("no_birth.so")), b"").exits(DONE);
    };
    scratch.put("in/a.csv", "id\n1\n");
    once();
    // The same inode, with another name and date, is all that shows of a file made in its place.
    scratch.rename("in/a.csv", "in/b.csv");
    scratch.append("in/b.csv", "2\n");
    once();
    scratch.rename("in/b.csv", "in/c.csv");
    once();
    scratch.rename("in/c.csv", "in/c.csv.1");
    scratch.append("in/c.csv.1", "3\n");
    once();
    assert_eq!(scratch.column("out", "id"), [1, 1, 2, 3]);
}

#[test]
fn status_shows_each_file_that_is_refused_stuck_or_gone_until_it_is_read() {
    let scratch = copying("(id INT) USING json OPTIONS (path = 'in')");
    scratch.put("in/stuck.json", "[{\"id\":1},");
    scratch.put("in/gone.json", "[{\"id\":2},");
    scratch.put("in/copy.json", "{\"id\":3}\n{\"id\":4}\n");
    scratch.once().exits(SOME_REJECTED);
    scratch.rename("in/gone.json", "gone.json");
    scratch.put("in/copy.json", "{\"id\":3}\n{\"id\":40}\n");
    scratch.once().exits(SOME_REJECTED).says("in/gone.json: it was removed");
    let mut found = problems(&scratch);
    found.as_array_mut().unwrap().sort_by_key(Value::to_string);
    let expected = [["copy.json", "refused"], ["gone.json", "gone"], ["stuck.json", "stuck"]];
    assert_eq!(found, json!(expected));
    let shown = finish(scratch.command(BINARY).args(["status", "ckpt"]), b"").stdout;
    assert!(
        shown.contains("onReplace") && !shown.contains("copy.json: read to its end"),
        "{shown}"
    );

    scratch.append("gone.json", "{\"id\":5}]");
    scratch.rename("gone.json", "in/gone.json");
    scratch.append("in/stuck.json", "{\"id\":6}]");
    fs::remove_file(scratch.path("in/copy.json")).unwrap();
    scratch.once().exits(DONE);
    assert_eq!(problems(&scratch), json!([]));
    assert_eq!(scratch.column("out", "id"), [1, 2, 3, 4, 5, 6]);
}

#[test]
fn a_file_that_goes_before_its_turn_is_reported_once_and_one_that_was_read_is_not() {
    let scratch = copying("(id INT) USING csv OPTIONS (path = 'in', maxFilesPerTrigger = 1)");
    scratch.put("in/a.csv", "id\n1\n");
    scratch.put("in/b.csv", "id\n2\n");
    let job = scratch.start(&["--trigger", "1h"]);
    scratch.wait_for_rows(1);
    assert_eq!(job.stop(), Some(DONE));
    scratch.remove("in");
    fs::create_dir(scratch.path("in")).unwrap();
    scratch.once().exits(SOME_REJECTED).says("b.csv").says("1 file");
    age(&scratch);
    assert_eq!(problems(&scratch), json!([["b.csv", "gone"]]));
}

#[test]
fn a_larger_file_that_is_written_over_one_in_mid_read_is_not_spliced_to_it() {
    let lines = |word: &str| String::from_iter((0..100_000).map(|n| format!("{word},{n}\n")));
    let scratch = Scratch::new();
    scratch.put("in/a.txt", lines("old"));
    let mut command: Command = scratch.wasmhost(&["--from", "in", "--once", "--threads", "1"]);
    command.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped());
    let mut job = command.spawn().unwrap();
    // It gets no further while nobody reads its output.
    let mut printed = vec![0];
    std::io::Read::read_exact(job.stdout.as_mut().unwrap(), &mut printed).unwrap();
    File::create(scratch.path("in/a.txt")).unwrap().write_all(lines("newer").as_bytes()).unwrap();
    let output = job.wait_with_output().unwrap();
    printed.extend(output.stdout);
    let rows = crate::harness::lines(&String::from_utf8(printed).unwrap());
    let values =
        String::from_iter(rows.iter().map(|it| format!("{}\n", it["value"].as_str().unwrap())));
    let old = values.strip_suffix(&lines("newer")).unwrap();
    assert!(lines("old").starts_with(old) && old.len() < lines("old").len());
    assert!(String::from_utf8_lossy(&output.stderr).contains("overwritten before"));
}

#[test]
fn a_writer_that_closes_its_file_in_mid_line_gives_no_half_record() {
    let scratch = copying(IDS);
    let append = |text: &str| {
        let file = File::options().create(true).append(true).open(scratch.path("in/a.csv"));
        file.unwrap().write_all(text.as_bytes()).unwrap();
    };
    scratch.put("in/first.csv", "id\n0\n");
    let job = scratch.start(&[]);
    scratch.wait_for_rows(1);
    append("id\n1\n12");
    scratch.wait_for_rows(2);
    scratch.put("in/renamed.csv", "id\n2");
    scratch.wait_for_rows(3);
    assert_eq!(job.stop(), Some(DONE));
    append("3");
    let mut once = scratch.start(&["--once"]);
    scratch.wait_for_log("a.csv ends within a record");
    append("45\n");
    assert_eq!(once.0.wait().unwrap().code(), Some(DONE));
    assert_eq!(scratch.column("out", "id"), [0, 1, 2, 12345]);
}
