//! `wasmhost retry`, and what `status` says of rejected records.

use serde_json::{Value, json};
use wasmhost_core::failure_point::{FailurePoint, VARIABLE};

use super::guests::{JOB, PLUGIN, picky, plain};
use crate::harness::{BINARY, DONE, SOME_REJECTED, Scratch, UNUSABLE, finish, sorted};

/// A job that has rejected 0, 3, 6 and 9.
fn stopped() -> Scratch {
    let scratch = Scratch::with_job(JOB);
    scratch.put("p.wasm", picky(1, 3));
    for _ in 0..2 {
        scratch.feed(5);
        scratch.once_with(&PLUGIN).exits(SOME_REJECTED);
    }
    scratch
}

#[test]
fn a_record_comes_back_once_or_stays_with_its_new_reason() {
    let scratch = stopped();
    scratch.put("p.wasm", picky(2, 2));
    scratch.feed(1);
    scratch.retry(&PLUGIN).exits(SOME_REJECTED).says("retry: 2 recovered, 2 rejected again");
    assert_eq!(scratch.column("out", "n"), [1, 2, 4, 5, 7, 8, 3, 9], "no new input is read");
    assert_eq!(scratch.column("ckpt/rejected", "reason"), ["stamp: not in 2"; 2]);
    assert_eq!(
        scratch.column("ckpt/rejected", "position"),
        ["in/00000000.csv:1", "in/00000005.csv:2"]
    );

    let status = scratch.status();
    assert_eq!(
        status["rejected"],
        json!([{"reason": "stamp: not in …", "count": 2, "retriable": 2, "example": "stamp: not in 2"}])
    );
    let source = &status["sources"]["s"];
    assert_eq!([&source["records"], &source["rejected"], &source["recovered"]], [10, 4, 2]);
    assert_eq!(
        source["positions"][1],
        json!({"file": "00000005.csv", "lines": 5, "bytes": 10, "finished": true})
    );

    scratch.put("p.wasm", plain(3));
    scratch.retry(&PLUGIN).exits(DONE).says("retry: 2 recovered\n");
    scratch.retry(&PLUGIN).exits(DONE).says("retry: 0 recovered\n");
    assert_eq!((scratch.rows("out").len(), scratch.visible("ckpt/rejected").len()), (10, 0));
}

#[test]
fn a_crash_at_any_point_of_a_retry_neither_loses_nor_repeats_a_record() {
    for point in FailurePoint::all() {
        for passes in 1.. {
            let scratch = stopped();
            scratch.put("p.wasm", picky(2, 2));
            let armed = format!("{}:{passes}", point.name());
            let crashed = finish(scratch.retrying(&PLUGIN).env(VARIABLE, &armed), b"")
                .status
                .code()
                .is_none();
            scratch.retry(&PLUGIN).exits(SOME_REJECTED);
            assert_eq!(scratch.column("out", "n"), [1, 2, 4, 5, 7, 8, 3, 9], "{armed}");
            assert_eq!(scratch.column("ckpt/rejected", "record"), ["0", "6"], "{armed}");
            if !crashed {
                break;
            }
        }
    }
}

#[test]
fn a_running_job_takes_the_request_and_swaps_first() {
    let scratch = stopped();
    let job = scratch.start(&[&PLUGIN[..], &["--trigger", "1h", "--max-rejected", "0"]].concat());
    scratch.wait_for_log("watching for input");
    scratch.wait_for_rows(scratch.feed(1) - 4);
    scratch.retry(&PLUGIN).exits(SOME_REJECTED).says("the job is running").says("4 rejected again");
    scratch.put("p.wasm", plain(2));
    scratch.retry(&PLUGIN).exits(DONE).says("retry: 4 recovered");
    assert_eq!(scratch.column("out", "n"), [1, 2, 4, 5, 7, 8, 10, 0, 3, 6, 9]);
    assert_eq!(job.stop(), Some(DONE));
}

#[test]
fn a_request_that_the_job_cannot_read_is_answered_all_the_same() {
    let scratch = stopped();
    let job = scratch.start(&PLUGIN);
    scratch.wait_for_log("watching for input");
    scratch.put("request", "{\"of\":\"a later version\"}\n");
    let held = std::fs::File::open(scratch.path("request")).unwrap();
    held.lock().unwrap();
    scratch.rename("request", "ckpt/requests/later");
    scratch.wait_until("an answer", || scratch.read("ckpt/requests/later").ends_with("}\n\n"));
    assert_eq!(job.stop(), Some(DONE));
}

#[test]
fn help_lists_no_flag_that_is_refused() {
    let lists = |command: &[&str]| {
        let help = finish(Scratch::new().command(BINARY).args(command).arg("--help"), b"")
            .exits(DONE)
            .stdout;
        ["--checkpoint", "--start-over", "--master"]
            .map(|flag| help.lines().any(|line| line.trim_start().starts_with(flag)))
    };
    assert_eq!(lists(&["run"]), [true; 3]);
    for command in [&["retry"][..], &["rebuild"], &["plugin", "rollback"]] {
        assert_eq!(lists(command), [true, false, false], "{command:?}");
    }
}

#[test]
fn a_record_goes_only_through_the_queries_that_rejected_it() {
    let job = |columns: &str, divisor: &str| {
        format!(
            "CREATE SOURCE s ({columns}) USING csv OPTIONS (path = 'in');
             CREATE SINK shares USING json OPTIONS (path = 'out');
             CREATE SINK counts USING json OPTIONS (path = 'counts');
             INSERT INTO shares SELECT 6 DIV {divisor} AS share FROM s;
             INSERT INTO counts SELECT count(*) AS n FROM s"
        )
    };
    let scratch = Scratch::with_job(&job("n INT, note STRING", "n"));
    scratch.put("in/a.csv", "n,note\n2,a\n0,b\n3000000000,c\n");
    scratch.once().exits(SOME_REJECTED);
    // Now neither can be parsed. That must not make the one that had a query everybody's.
    scratch.put("job.sql", job("n INT, note INT", "n"));
    scratch.retry(&[]).exits(SOME_REJECTED);
    assert_eq!(scratch.column("ckpt/rejected", "query"), [Value::Null, json!("shares")]);
    scratch.put("job.sql", job("n BIGINT, note STRING", "(n + 1)"));
    scratch.retry(&[]).exits(DONE);
    assert_eq!(scratch.column("out", "share"), [3, 0, 6]);
    assert_eq!(scratch.column("counts", "n"), [3]);
}

#[test]
fn a_record_finds_its_query_among_others_that_were_added_moved_or_edited() {
    let [a, b, c] = ["'a'", "'b'", "'c'"].map(|name| format!("SELECT {name} AS q FROM s"));
    let picky = |query: &str| format!("{query} WHERE stamp(n) > 0");
    for (queries, recovered) in [
        (vec![picky(&b), a.clone()], &["b"][..]),
        (vec![c.clone(), a.clone(), picky(&b)], &["b"]),
        (vec![b.clone(), a.clone()], &["b"]),
        (vec![format!("{a} WHERE true"), b.clone()], &["b"]),
        (vec![a.clone()], &[]),
        (vec![a.clone(), c.clone(), b.clone()], &[]),
    ] {
        let job = |queries: &[String]| {
            let inserts = queries.iter().map(|query| format!("INSERT INTO o {query};"));
            JOB.split("INSERT").next().unwrap().to_owned() + &inserts.collect::<String>()
        };
        let scratch = Scratch::with_job(&job(&[a.clone(), picky(&b)]));
        scratch.put("p.wasm", super::guests::picky(1, 3));
        scratch.feed(1);
        scratch.once_with(&PLUGIN).exits(SOME_REJECTED);
        scratch.put("p.wasm", plain(2));
        scratch.put("job.sql", job(&queries));
        scratch.retry(&PLUGIN).exits(DONE);
        assert_eq!(scratch.column("out", "q")[1..], *recovered, "{queries:?}");
    }
}

#[test]
fn a_record_is_read_again_as_its_file_was() {
    for (options, file, content) in [
        ("", "city=Oslo/a.csv", &b"Report\nx;N;name\n;1,5;\"a\nb\"\n"[..]),
        ("", "a.csv", b"name, city, n\n\"a\nb\", Oslo, 1.5\n"),
        (", header = false", "city=Oslo/a.csv", b"\"a\nb\"\t1.5\n"),
        (", header = true", "city=Oslo/a.csv", b"one,two,three\n\"a\nb\",1.5,Lima\n"),
    ] {
        let job = |divisor: u8| {
            format!(
                "CREATE SOURCE s (name STRING, n DOUBLE, city STRING) USING csv OPTIONS (path = 'in'{options});
                 SELECT name, n / {divisor} AS n, city FROM s"
            )
        };
        let scratch = Scratch::with_job(&job(0));
        scratch.put(format!("in/{file}"), content);
        scratch.once().exits(SOME_REJECTED);
        scratch.remove("in");
        scratch.put("in/.keep", "");
        scratch.put("job.sql", job(1));
        let rows = scratch.retry(&[]).exits(DONE).rows();
        assert_eq!(rows, [json!({"name": "a\nb", "n": 1.5, "city": "Oslo"})], "{options} {file}");
    }
}

#[test]
fn bytes_that_are_not_utf8_survive_until_their_encoding_is_named() {
    let job = |more: &str| {
        format!("CREATE SOURCE s USING text OPTIONS (path = 'in'{more}); SELECT * FROM s")
    };
    let scratch = Scratch::with_job(&job(""));
    scratch.put("in/a.txt", b"caf\xe9 \x80\nna\xefve\n");
    scratch.once().exits(SOME_REJECTED);
    let lines = &scratch.visible("ckpt/rejected")[0];
    scratch.put(lines, scratch.read(lines).replace("na\u{fffd}ve", "mended"));
    assert_eq!(scratch.retry(&[]).exits(SOME_REJECTED).rows(), [json!({"value": "mended"})]);
    scratch.put("job.sql", job(", encoding = 'windows-1252'"));
    assert_eq!(scratch.retry(&[]).exits(DONE).rows(), [json!({"value": "café €"})]);
}

#[test]
fn a_damaged_line_is_named_and_left_until_its_checksum_is_deleted() {
    let job =
        |rows| format!("CREATE SOURCE s USING text OPTIONS (path = 'in'); SELECT {rows} FROM s");
    let scratch = Scratch::with_job(&job("int(value)"));
    scratch.put("in/a.txt", "one\ntwo\n");
    scratch.once().exits(SOME_REJECTED);
    scratch.put("job.sql", job("value"));
    let lines = &scratch.visible("ckpt/rejected")[0];
    scratch.put(lines, scratch.read(lines).replace(r#""two""#, r#""twn""#));
    let retried = scratch.retry(&[]).says(".jsonl:2: the line is damaged").says("1 cannot be");
    assert_eq!(retried.rows(), [json!({"value": "one"})]);

    let damaged = scratch.read(lines);
    scratch.put(lines, format!("{}}}\n", damaged.split_once(r#","checksum""#).unwrap().0));
    assert_eq!(scratch.retry(&[]).exits(DONE).rows(), [json!({"value": "twn"})]);
}

#[test]
fn flags_choose_what_is_listed_retried_or_discarded() {
    let job = |rows: &str| {
        format!(
            "CREATE SOURCE s USING text OPTIONS (path = 'in', maxRecordBytes = 8); SELECT {rows} FROM s"
        )
    };
    let scratch = Scratch::with_job(&job("6 DIV CAST(value AS INT)"));
    scratch.put("in/a.txt", "one\n0\nmuch too long\ntwo\n");
    scratch.once().exits(SOME_REJECTED);
    scratch.append(&scratch.visible("ckpt/rejected")[0], "{ edited\n");
    scratch.put("job.sql", job("value"));

    let records = |rows: Vec<Value>| Vec::from_iter(rows.iter().map(|row| row["record"].clone()));
    assert_eq!(
        records(scratch.retry(&["--dry-run"]).says("would retry 3 records").rows()),
        ["one", "0", "two"]
    );
    assert_eq!(
        records(scratch.retry(&["--dry-run", "--reason", "… is not a"]).rows()),
        ["one", "two"]
    );
    assert_eq!(scratch.retry(&["--reason", "'two'"]).rows(), [json!({"value": "two"})]);
    scratch.retry(&["--discard", "--reason", "zero"]).exits(DONE).says("1 discarded");
    let outcome = scratch.retry(&[]).exits(DONE).says("1 recovered, 2 cannot be retried");
    assert_eq!(outcome.rows(), [json!({"value": "one"})]);
    let shown = finish(scratch.command(BINARY).args(["status", "ckpt"]), b"").stdout;
    assert!(shown.contains("source s: 4 read, 4 rejected, 2 recovered, 1 discarded\n"), "{shown}");
    assert!(
        shown.contains("1 × it is longer than maxRecordBytes, which is 8 B (1 cannot be retried)"),
        "{shown}"
    );
    scratch.retry(&["--discard"]).says("2 discarded");
    assert!(scratch.visible("ckpt/rejected").is_empty());
}

#[test]
fn what_was_rejected_before_starting_over_is_not_fed_in_a_second_time() {
    let scratch = stopped();
    scratch.put("p.wasm", plain(2));
    scratch.remove("out");
    scratch.once_with(&[&PLUGIN[..], &["--start-over=append"]].concat()).exits(DONE);
    scratch.retry(&PLUGIN).says("0 recovered, 4 cannot be retried");
    assert_eq!(scratch.rows("out").len(), 10);
}

#[test]
fn a_retry_that_takes_several_batches_tries_each_record_once() {
    let job = |divisor: &str| {
        format!(
            "CREATE SOURCE s (n BIGINT) USING csv OPTIONS (path = 'in', header = false, maxFilesPerTrigger = 1);
             CREATE SINK o USING json OPTIONS (path = 'out');
             INSERT INTO o SELECT n FROM s WHERE 1 DIV ({divisor}) < 2"
        )
    };
    let scratch = Scratch::with_job(&job("n * 0"));
    (0..140).for_each(|_| _ = scratch.feed(1));
    let all = scratch.feed(5000);
    scratch.once().exits(SOME_REJECTED);
    scratch.put("job.sql", job("n % 10"));
    scratch.retry(&[]).says(&format!("{} recovered, {} rejected again", all / 10 * 9, all / 10));
    scratch.put("job.sql", job("1"));
    scratch.retry(&[]).exits(DONE);
    assert!(sorted(scratch.column("out", "n")) == sorted((0..all).map(Value::from).collect()));
}

#[test]
fn a_missing_checkpoint_is_named_and_not_made() {
    let scratch = Scratch::with_job(JOB);
    scratch.retry(&[]).exits(UNUSABLE).says("there is no checkpoint at ckpt");
    finish(scratch.command(BINARY).args(["status", "ckpt"]), b"")
        .exits(UNUSABLE)
        .says("no checkpoint");
    assert!(!scratch.path("ckpt").exists());
}
