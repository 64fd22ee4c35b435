//! `binaryFile` and `wholetext`, which make one record of each file.

use std::fs::{self, File};
use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;

use super::{copy_job, copying, gzip};
use crate::harness::{DONE, SOME_REJECTED, Scratch, UNUSABLE};

const WHOLE: &str = "USING text OPTIONS (path = 'in', wholetext = true)";
const HEX: &str = "
    CREATE SOURCE s USING binaryFile OPTIONS (path = 'in');
    CREATE SINK o USING json OPTIONS (path = 'out');
    INSERT INTO o SELECT path, modificationTime AS at, length, hex(content) AS hex FROM s";

#[test]
fn binary_file_has_sparks_columns_and_takes_any_bytes_as_they_are() {
    let scratch = Scratch::with_job(HEX);
    scratch.put("in/a b.zip", b"PK\x03\x04\xff\n");
    scratch.put("in/b.gz", b"\x1f\x8b");
    scratch.put("in/c.parquet", b"\xef\xbb\xbf\r\n");
    scratch.put("in/empty", "");
    let written = UNIX_EPOCH + Duration::from_micros(1_000_250_999);
    File::open(scratch.path("in/a b.zip")).unwrap().set_modified(written).unwrap();
    scratch.once().exits(DONE);
    scratch.once().exits(DONE);
    let path = format!("file:{}", scratch.path("in/a b.zip").display());
    let at = "1970-01-01T00:16:40.250Z";
    assert_eq!(
        scratch.rows("out")[0],
        json!({"path": path, "at": at, "length": 6, "hex": "504B0304FF0A"})
    );
    assert_eq!(scratch.column("out", "hex")[1..], ["1F8B", "EFBBBF0D0A"]);
}

#[test]
fn binary_file_gives_the_declared_columns_and_those_of_folders() {
    let scratch = copying("(day INT, length BIGINT) USING binaryFile OPTIONS (path = 'in')");
    scratch.put("in/day=3/length=9/a", "abc");
    scratch.once().exits(DONE);
    assert_eq!(scratch.rows("out"), [json!({"day": 3, "length": 3})]);
    scratch.put("job.sql", copy_job("(content STRING) USING binaryFile OPTIONS (path = 'in')"));
    scratch.once().exits(UNUSABLE).says("`content` of binaryFile must be BINARY");
}

#[test]
fn a_rejected_file_is_retried_with_all_its_columns_after_it_is_gone() {
    let [failing, sound] = [format!("{HEX} WHERE 1 / (length - 2) > 0"), HEX.into()];
    let [scratch, expected] = [failing, sound].map(|job| Scratch::with_job(&job));
    scratch.put("in/a", b"\xff\n");
    expected.put("job.sql", HEX.replace("'in'", &format!("'{}'", scratch.path("in").display())));
    expected.once().exits(DONE);
    scratch.once().exits(SOME_REJECTED);
    fs::remove_file(scratch.path("in/a")).unwrap();
    scratch.put("job.sql", HEX);
    scratch.retry(&[]).exits(DONE);
    assert_eq!(scratch.rows("out"), expected.rows("out"));
}

#[test]
fn wholetext_keeps_line_breaks_and_reads_each_file_once_through_crashes() {
    let scratch = copying(&WHOLE.replace(')', ", lineSep = 'a', maxFilesPerTrigger = 1)"));
    scratch.put("in/a", "a\r\n\nb\n");
    scratch.put("in/b.gz", gzip("c\nd"));
    scratch.put("in/c", "\n");
    scratch.crash_at("staged:1");
    scratch.crash_at("renamed:2");
    scratch.once().exits(DONE);
    assert_eq!(scratch.column("out", "value"), ["a\r\n\nb\n", "c\nd", "\n"]);
}

#[test]
fn a_file_over_the_limit_is_refused_until_that_is_raised() {
    let scratch = copying(&WHOLE.replace(')', ", maxRecordBytes = 4)"));
    scratch.put("in/a", "12345");
    scratch.put("in/b", "1234");
    scratch.once().exits(SOME_REJECTED).says("longer than maxRecordBytes");
    scratch.put("job.sql", copy_job(WHOLE));
    scratch.once().exits(DONE);
    assert_eq!(scratch.column("out", "value"), ["1234", "12345"]);
}

#[test]
fn a_file_that_has_grown_is_a_corrected_copy_and_other_content_is_new() {
    let scratch = copying(WHOLE);
    for (content, code) in
        [("a\n", DONE), ("a\n", DONE), ("a \n", DONE), ("a \nb\n", SOME_REJECTED)]
    {
        scratch.put("in/a", content);
        scratch.once().exits(code);
    }
    scratch.put("job.sql", copy_job(&WHOLE.replace(')', ", onReplace = 'read')")));
    scratch.once().exits(DONE);
    assert_eq!(scratch.column("out", "value"), ["a\n", "a \n", "a \nb\n"]);
}

#[test]
fn a_file_that_is_being_written_waits_for_its_end() {
    let scratch = copying(WHOLE);
    scratch.put("in/a", "first");
    let job = scratch.start(&[]);
    scratch.wait_for_rows(1);
    fs::write(scratch.path("in/draft"), "one\n").unwrap();
    scratch.put("in/b", "second");
    scratch.wait_for_rows(2);
    fs::write(scratch.path("in/draft"), "one\ntwo\n").unwrap();
    scratch.rename("in/draft", "in/done");
    scratch.wait_for_rows(3);
    assert_eq!(job.stop(), Some(DONE));
    assert_eq!(scratch.column("out", "value"), ["first", "second", "one\ntwo\n"]);
}
