//! `cleanSource`.

use std::fs::File;
use std::io::Write;
use std::time::UNIX_EPOCH;

use wasmhost_core::failure_point::FailurePoint;

use super::{copy_job, copying};
use crate::harness::{DONE, SOME_REJECTED, Scratch, UNUSABLE, files};

const ARCHIVE: &str = "cleanSource = 'archive', sourceArchiveDir = 'done'";

fn source(options: &str) -> String {
    format!("(id INT) USING csv OPTIONS (path = 'in', {options})")
}

fn contents(scratch: &Scratch, folder: &str) -> Vec<String> {
    files(&scratch.path(folder), |_| true).iter().map(|file| scratch.read(file)).collect()
}

#[test]
fn a_crash_at_any_step_leaves_each_record_once_and_each_file_in_the_archive() {
    // Only a Kafka sink passes `sent`.
    for point in FailurePoint::OF_A_BATCH.into_iter().filter(|it| *it != FailurePoint::Sent) {
        let scratch = copying(&source(&format!("{ARCHIVE}, maxFilesPerTrigger = 1")));
        let files = ["id\n1\n", "id\n2\n", "id\n3\n"];
        files.iter().zip(1..).for_each(|(text, n)| scratch.put(format!("in/day/{n}.csv"), text));
        scratch.crash_at(&format!("{}:2", point.name()));
        scratch.once().exits(DONE);
        assert_eq!(scratch.column("out", "id"), [1, 2, 3], "{point:?}");
        assert_eq!(scratch.visible("in").len(), 0, "{point:?}");
        // As in Spark, a file keeps its whole path.
        let whole = scratch.path("in/day").canonicalize().unwrap();
        assert_eq!(contents(&scratch, &format!("done{}", whole.display())), files);
    }
}

#[test]
fn a_later_file_of_the_same_name_does_not_displace_the_archived_one() {
    let scratch = copying(&source(ARCHIVE));
    for text in ["id\n1\n", "id\n2\n"] {
        // A fresh file, which the run has to wait for.
        std::fs::write(scratch.path("in/a.csv"), text).unwrap();
        scratch.once().exits(DONE);
    }
    assert_eq!(contents(&scratch, "done"), ["id\n1\n", "id\n2\n"]);
}

#[test]
fn a_file_that_was_cleaned_up_is_forgotten_even_through_a_crash() {
    for point in [None, Some("recorded")] {
        let scratch = copying(&source("cleanSource = 'delete'"));
        for text in ["id\n1\n", "id\n1\n", "id\n1\n2\n"] {
            scratch.put("in/a.csv", text);
            File::open(scratch.path("in/a.csv")).unwrap().set_modified(UNIX_EPOCH).unwrap();
            match point {
                Some(point) => scratch.crash_at(point),
                None => _ = scratch.once().exits(DONE),
            }
            assert_eq!(scratch.visible("in").len(), 0);
        }
        assert_eq!(scratch.column("out", "id"), [1, 1, 1, 2]);
        if point.is_none() {
            assert_eq!(scratch.status()["sources"]["s"]["positions"], serde_json::json!([]));
        }
    }
}

#[test]
fn a_file_that_is_saved_again_before_it_is_cleaned_up_is_not_read_twice() {
    let scratch = copying(&source("cleanSource = 'delete'"));
    scratch.put("in/a.csv", "id\n1\n");
    let writer = File::options().append(true).open(scratch.path("in/a.csv")).unwrap();
    scratch.once().exits(DONE);
    drop(writer);
    scratch.put("in/a.csv", "id\n1\n2\n");
    scratch.once().exits(DONE);
    assert_eq!(scratch.column("out", "id"), [1, 2]);
}

#[test]
fn a_second_link_to_a_file_that_was_cleaned_up_is_not_read_again() {
    let scratch = copying(&source("cleanSource = 'delete'"));
    scratch.put("in/a.csv", "id\n1\n");
    std::fs::hard_link(scratch.path("in/a.csv"), scratch.path("in/b.csv")).unwrap();
    (0..2).for_each(|_| _ = scratch.once().exits(DONE));
    assert_eq!((scratch.column("out", "id"), scratch.visible("in").len()), (vec![1.into()], 0));
}

#[cfg(target_os = "linux")]
#[test]
fn the_archive_may_be_on_another_file_system_and_gets_each_file_once() {
    use std::os::unix::fs::MetadataExt;

    let scratch = copying(&source(ARCHIVE));
    let device = |path: &std::path::Path| path.metadata().unwrap().dev();
    let places =
        ["/dev/shm", env!("CARGO_TARGET_TMPDIR")].map(|it| tempfile::tempdir_in(it).unwrap());
    let other = places.iter().find(|it| device(it.path()) != device(&scratch.path("in"))).unwrap();
    std::os::unix::fs::symlink(other.path(), scratch.path("done")).unwrap();
    scratch.put("in/a.csv", "id\n1\n");
    // A second name lets it come back as if a crash had come between the copy and the removal.
    std::fs::hard_link(scratch.path("in/a.csv"), scratch.path("spare")).unwrap();
    scratch.once().exits(DONE);
    scratch.rename("spare", "in/a.csv");
    scratch.once().exits(DONE);
    assert_eq!((scratch.rows("out").len(), scratch.visible("in").len()), (1, 0));
    assert_eq!(contents(&scratch, "done"), ["id\n1\n"]);
}

#[test]
fn a_file_stays_unless_all_of_it_is_in_the_output_or_among_the_rejected() {
    let options = "cleanSource = 'delete', maxRecordBytes = '100B', pathGlobFilter = '*.csv'";
    let scratch = copying(&source(options));
    scratch.put("in/good.csv", "id\n1\nrejected\n");
    scratch.put("in/long.csv", format!("id\n{}\n", "9".repeat(2000)));
    scratch.put("in/other.txt", "id\n2\n");
    scratch.put("in/refused.csv", "other\n3\n");
    scratch.once().exits(SOME_REJECTED).says("long.csv has been read, and is left in place");
    scratch.once();
    let left = ["long.csv", "other.txt", "refused.csv"].map(|name| scratch.path("in").join(name));
    assert_eq!(scratch.visible("in"), left);
}

#[test]
fn nothing_is_removed_for_a_batch_that_does_not_commit() {
    let scratch = copying(&source("cleanSource = 'delete'"));
    scratch.put("in/a.csv", "id\nx\n");
    scratch.once_with(&["--max-rejected", "0"]).says("not committed");
    assert_eq!(contents(&scratch, "in"), ["id\nx\n"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_stays_for_as_long_as_its_writer_has_it_open() {
    let scratch = copying(&source("cleanSource = 'delete'"));
    scratch.put("in/log.csv", "id\n1\n");
    let mut log = File::options().append(true).open(scratch.path("in/log.csv")).unwrap();
    scratch.put("in/old.csv", "id\n2\n");
    let job = scratch.start(&[]);
    scratch.wait_until("the closed file to go", || !scratch.path("in/old.csv").exists());
    log.write_all(b"3\n").unwrap();
    scratch.wait_for_rows(3);
    assert_eq!(job.stop(), Some(DONE));
    drop(log);
    scratch.once().exits(DONE);
    assert_eq!(scratch.column("out", "id"), [1, 2, 3]);
    assert_eq!(scratch.visible("in").len(), 0);
}

#[test]
fn a_job_that_would_lose_or_repeat_files_is_refused() {
    let twin = "CREATE SOURCE twin (id INT) USING csv OPTIONS (path = 'in/sub');";
    for (before, options, cause) in [
        ("", "cleanSource = 'archive'", "sourceArchiveDir"),
        ("", "cleanSource = 'archive', sourceArchiveDir = 'in/done'", "read again"),
        ("", "cleanSource = 'archive', sourceArchiveDir = '/'", "read again"),
        (twin, "cleanSource = 'delete'", "share files"),
    ] {
        let scratch = Scratch::with_job(&(before.to_owned() + &copy_job(&source(options))));
        scratch.put("in/sub/a.csv", "id\n1\n");
        scratch.once().exits(UNUSABLE).says(cause);
    }
}
