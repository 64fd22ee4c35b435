//! What a sink's folder holds: files of one schema, under paths that can be opened.

use std::fs;

use serde_json::json;

use crate::harness::{BINARY, DONE, SOME_REJECTED, Scratch, UNUSABLE, finish};

/// Has a job write one more record, as `columns`, to a sink of this format and these options.
fn change(scratch: &Scratch, format: &str, options: &str, columns: &str) {
    let job = format!(
        "CREATE SOURCE s (a INT, b INT) USING csv OPTIONS (path = 'in');
         CREATE SINK o USING {format} OPTIONS (path = 'out'{options});
         INSERT INTO o SELECT {columns} FROM s"
    );
    scratch.put("job.sql", job);
    scratch.put(format!("in/{}.csv", scratch.visible("in").len()), "a,b\n1,2\n");
}

fn having_written(format: &str, options: &str, columns: &str) -> Scratch {
    let scratch = Scratch::new();
    change(&scratch, format, options, columns);
    scratch.once().exits(DONE);
    scratch
}

#[test]
fn a_change_that_would_harm_readers_is_refused_until_the_old_files_are_moved_away() {
    let by_b = ", partitionBy = 'b'";
    for (format, old, new, difference) in [
        ("parquet", ("", "a"), ("", "bigint(a) AS A"), "`a` was INT, and would be BIGINT"),
        ("parquet", ("", "array(struct(a)) AS l"), ("", "array(struct(1.5 AS a)) AS l"), "`l[].a`"),
        ("json", ("", "a"), ("", "string(a) AS a"), "`a` was a number, and would be STRING"),
        ("json", ("", "a, b"), (by_b, "a, b"), "`partitionBy` was '', and would be 'b'"),
        ("parquet", (by_b, "a, b"), (by_b, "a, b > 0 AS b"), "would be BOOLEAN"),
        ("csv", ("", "a, b"), ("", "b, a"), "column 1 was `a`, and would be `b`"),
        ("csv", ("", "a, b"), ("", "b"), "column 1 was `a`"),
    ] {
        let scratch = having_written(format, old.0, old.1);
        change(&scratch, format, new.0, new.1);
        scratch.once().exits(UNUSABLE).says(difference);
        scratch.once_with(&["--start-over=append"]).exits(UNUSABLE).says(difference);
        let check = ["check", "job.sql", "--checkpoint", "ckpt"];
        finish(scratch.command(BINARY).args(check), b"").exits(UNUSABLE).says(difference);

        let [file] = &scratch.visible("out")[..] else { panic!("a file was added") };
        fs::remove_file(file).unwrap();
        scratch.once().exits(DONE);
        assert_eq!(scratch.status()["sources"]["s"]["records"], 2);
        change(&scratch, format, old.0, old.1);
        scratch.once().exits(UNUSABLE);
    }
}

#[test]
fn a_change_that_harms_no_reader_is_accepted() {
    for (format, all) in [
        ("parquet", ["a, struct(a) AS s", "struct(b, a) AS s, b, a", "b"]),
        ("json", ["a, NULL AS n", "a / 2 AS a, 'x' AS n", "b"]),
        ("csv", ["a", "a / 2 AS half, b", "a"]),
    ] {
        let scratch = Scratch::new();
        for columns in all {
            change(&scratch, format, "", columns);
            scratch.once().exits(DONE);
        }
        assert_eq!(scratch.visible("out").len(), 3);
    }
    let scratch = having_written("parquet", "", "count(*) AS n");
    change(&scratch, "parquet", "", "string(count(*)) AS n");
    scratch.once().exits(DONE);
    assert_eq!(scratch.visible("out").len(), 1);
}

#[test]
fn a_dropped_column_does_not_come_back_with_another_type() {
    let scratch = having_written("parquet", "", "a, b");
    change(&scratch, "parquet", "", "a");
    scratch.once().exits(DONE);
    change(&scratch, "parquet", "", "a, string(b) AS b");
    scratch.once().exits(UNUSABLE).says("`b` was INT");
}

#[test]
fn a_batch_that_is_committed_counts_among_the_files_and_one_that_is_not_does_not() {
    for (point, code) in [("committed", UNUSABLE), ("staged", DONE)] {
        let scratch = Scratch::new();
        change(&scratch, "parquet", "", "a");
        scratch.crash_at(point);
        assert!(scratch.visible("out").is_empty());
        change(&scratch, "parquet", "", "string(a) AS a");
        scratch.once().exits(code);
        assert_eq!(scratch.visible("out").len(), 1);
    }
}

#[test]
fn a_folder_with_no_stored_schema_is_judged_by_its_newest_file() {
    let (by_b, columns) = (", partitionBy = 'b'", "a, b, map('k', array(now())) AS m, NULL AS n");
    let scratch = having_written("parquet", by_b, columns);
    fs::remove_file(scratch.path("out/.wasmhost-sink/schema")).unwrap();
    change(&scratch, "parquet", "", columns);
    scratch.once().exits(UNUSABLE).says("`partitionBy` was 'b'");
    change(&scratch, "parquet", by_b, "a / 2 AS a, b");
    scratch.once().exits(UNUSABLE).says("`a` was INT, and would be DOUBLE");
    change(&scratch, "json", by_b, columns);
    scratch.once_with(&["--start-over=append"]).exits(UNUSABLE).says("format was parquet");
    change(&scratch, "parquet", by_b, columns);
    scratch.once().exits(DONE);
}

/// A job that partitions by 17 columns, with a record for each of these lengths of its first value.
fn deeply_partitioned(lengths: impl Iterator<Item = usize>) -> Scratch {
    let names = Vec::from_iter((10..26).map(|n| format!("c{n}")));
    let long = Vec::from_iter(names.iter().map(|name| format!("repeat('x', 240) AS {name}")));
    let scratch = Scratch::with_job(&format!(
        "CREATE SOURCE s (n INT) USING csv OPTIONS (path = 'in', header = false);
         CREATE SINK o USING json OPTIONS (path = 'out', partitionBy = 'k, {}');
         INSERT INTO o SELECT n, repeat('x', n) AS k, {} FROM s",
        names.join(", "),
        long.join(", ")
    ));
    scratch.put("in/a.csv", lengths.map(|n| format!("{n}\n")).collect::<String>());
    scratch
}

#[test]
fn a_record_whose_path_would_be_too_long_is_rejected() {
    let scratch = deeply_partitioned(1..200);
    scratch.once().exits(SOME_REJECTED).says("too long for a path");
    let longest = scratch.visible("out").iter().map(|file| file.as_os_str().len()).max();
    // A later file of the same batch has a number in its name.
    assert_eq!(longest, Some(4095 - "_0000001".len()));
    assert_eq!(scratch.rows("out").len() + scratch.rows("ckpt/rejected").len(), 199);
}

#[test]
fn a_committed_file_is_published_even_if_its_path_is_too_long() {
    let scratch = deeply_partitioned(1..2);
    scratch.crash_at("committed");
    let far = format!("{}/out", "far".repeat(80));
    fs::create_dir_all(scratch.path(&far)).unwrap();
    scratch.rename("out", &far);
    scratch.put("job.sql", scratch.read("job.sql").replace("'out'", &format!("'{far}'")));
    scratch.crash_at("published");
    scratch.once().exits(DONE).says("so long a path");
    scratch.rename(&far, "out");
    assert_eq!(scratch.rows("out"), [json!({"n": 1})]);
}
