//! Jobs without a file, standard streams, the console and signals.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::json;

use crate::harness::{BINARY, DONE, Running, SOME_REJECTED, Scratch, UNUSABLE, finish};

#[test]
fn a_plugin_alone_is_applied_to_each_line() {
    let scratch = Scratch::new();
    let fields =
        scratch.run(&["--plugin", "jsonparse.wasm"], r#"{"NAME":"Apple","NUM":"178"}"#).exits(DONE);
    assert_eq!(
        fields.stdout,
        "{\"name\":\"NAME\",\"value\":\"Apple\"}\n{\"name\":\"NUM\",\"value\":\"178\"}\n"
    );
    assert_eq!(fields.stderr, "");
    let lengths = scratch.run(&["--plugin", "strlen.wasm"], "\u{feff}hé🍎\r\n\r\nlast").exits(DONE);
    assert_eq!(lengths.rows(), [3, 0, 4].map(|n| json!({"strlen": n})));
}

#[test]
fn a_file_wins_over_the_bundled_plugin_of_its_name_and_its_function_over_a_built_in() {
    let seven = r#"(component
        (core module $m (func (export "f") (param i32) (result i32) i32.const 7))
        (core instance $i (instantiate $m))
        (func (export "abs") (param "n" s32) (result s32) (canon lift (core func $i "f"))))"#;
    let scratch = Scratch::new();
    scratch.put("strlen.wasm", wat::parse_str(seven).unwrap());
    let arguments = ["--plugin", "strlen.wasm", "--sql", "SELECT abs(value) AS n FROM input"];
    assert_eq!(scratch.run(&arguments, "-1\n").exits(DONE).rows(), [json!({"n": 7})]);
    scratch.put("twin.wasm", wat::parse_str(seven.replace("const 7", "const 8")).unwrap());
    scratch
        .run(&[&arguments[..], &["--plugin", "twin.wasm"]].concat(), "")
        .exits(UNUSABLE)
        .says("both have a function `abs`");
}

#[test]
fn from_takes_its_columns_from_the_header_and_the_folders() {
    let scratch = Scratch::new();
    scratch.put("it's ${here}/day=mon/a.csv", "Report\nCode;Full name\n011;Ann\n");
    let outcome = scratch.run(&["--from", "it's ${here}", "--once"], "").exits(DONE);
    assert_eq!(outcome.stdout, "{\"Code\":\"011\",\"Full name\":\"Ann\",\"day\":\"mon\"}\n");
    // A data frame leaves its index without a name, and a spreadsheet pads its title.
    for (text, first) in [
        (",n\n0,a\n1,b\n", json!({"_c0": "0", "n": "a"})),
        ("Report,,\nid,n,\n0,a,\n1,b\n", json!({"id": "0", "n": "a"})),
    ] {
        scratch.put("a.csv", text);
        assert_eq!(scratch.run(&["--from", "a.csv", "--once"], "").exits(DONE).rows()[0], first);
    }
    scratch.put("pairs.txt", "a|b\n");
    let options =
        ["--from", "pairs.txt", "--once", "--option", "format=csv", "--option", "header=false"];
    assert_eq!(scratch.run(&options, "").exits(DONE).rows(), [json!({"_c0": "a", "_c1": "b"})]);
}

#[test]
fn from_does_not_take_csv_for_text_because_something_else_came_first() {
    let scratch = Scratch::new();
    scratch.put("in/a.txt", "one\n");
    scratch.put("in/b.csv", "a,b\n1,2\n");
    let outcome =
        scratch.run(&["--from", "in", "--once"], "").exits(SOME_REJECTED).says("format=csv");
    assert_eq!(outcome.rows(), [json!({"value": "one"})]);
    scratch.run(&["--from", "in", "--to", "out.orc"], "").exits(UNUSABLE).says("orc");
}

#[test]
fn each_pair_of_from_and_to_has_its_own_checkpoint() {
    let scratch = Scratch::new();
    scratch.put("in/a.txt", "one\n");
    for (from, to) in [("in", "first"), ("./in/", "first"), ("in", "second")] {
        scratch.run(&["--from", from, "--to", to, "--once"], "").exits(DONE);
        assert_eq!(scratch.rows(to), [json!({"value": "one"})]);
    }
}

#[test]
fn the_console_draws_each_batch_as_spark_does() {
    let scratch = Scratch::with_job(
        "CREATE SOURCE s (name STRING, n INT) USING json OPTIONS (path = 'in');
         CREATE SINK screen USING console OPTIONS (numRows = 3);
         INSERT INTO screen SELECT * FROM s",
    );
    let rows = json!([{"name": "a name too long to be shown", "n": 1}, {"name": "漢\u{1b}[2J"}, {"n": 3}, {"n": 4}]);
    scratch.put("in/a.json", rows.to_string());
    let expected = "\
-------------------------------------------
Batch: 0
-------------------------------------------
+--------------------+----+
|                name|   n|
+--------------------+----+
|a name too long t...|   1|
|         漢\\u{1b}[2J|NULL|
|                NULL|   3|
+--------------------+----+
only showing top 3 rows

";
    assert_eq!(scratch.once().exits(DONE).stdout, expected);
}

#[test]
fn once_writes_only_the_final_table_and_an_empty_one_replaces_the_last() {
    let scratch = Scratch::with_job(
        "CREATE SOURCE s USING text OPTIONS (path = 'in', maxFilesPerTrigger = 1);
         CREATE SINK o USING json OPTIONS (path = 'out');
         INSERT INTO o SELECT count(*) AS n FROM s HAVING n < 3;
         SELECT count(*) AS n FROM s",
    );
    scratch.put("in/1.txt", "a\n");
    scratch.put("in/2.txt", "b\n");
    assert_eq!(scratch.once().exits(DONE).rows(), [json!({"n": 2})]);
    assert_eq!(scratch.rows("out"), [json!({"n": 2})]);
    scratch.put("in/3.txt", "c\n");
    scratch.once().exits(DONE);
    assert_eq!(scratch.read("out/part-00000.json"), "");
}

#[test]
fn each_line_is_answered_while_standard_input_stays_open_and_a_signal_ends_the_job() {
    let scratch = Scratch::new();
    let mut job = Running(
        scratch.wasmhost(&[]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap(),
    );
    let (mut input, mut answers) =
        (job.0.stdin.take().unwrap(), BufReader::new(job.0.stdout.take().unwrap()).lines());
    for line in ["1", "second"] {
        writeln!(input, "{line}").unwrap();
        assert_eq!(answers.next().unwrap().unwrap(), json!({"value": line}).to_string());
    }
    assert_eq!(job.stop(), Some(DONE));
}

#[test]
fn a_closed_pipe_ends_the_job_quietly() {
    let scratch = Scratch::new();
    scratch.put("in/a.txt", "line\n".repeat(200_000));
    let mut job = scratch
        .wasmhost(&["--from", "in", "--once"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(job.stdout.take());
    let output = job.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(DONE), vec![]));
}

#[test]
fn a_trigger_holds_new_input_for_its_next_batch() {
    let scratch = Scratch::with_job(
        "CREATE SOURCE s USING text OPTIONS (path = 'in'); CREATE SINK o USING json OPTIONS (path = 'out');
         INSERT INTO o SELECT * FROM s",
    );
    scratch.put("in/1.txt", "a\n");
    let job = scratch.start(&["--trigger", "1h"]);
    scratch.wait_for_rows(1);
    scratch.put("in/2.txt", "b\n");
    // Without the trigger it would read the file before another job could start and do so.
    assert_eq!(scratch.run(&["--from", "in", "--once"], "").exits(DONE).rows().len(), 2);
    assert_eq!(job.stop(), Some(DONE));
    assert_eq!(scratch.column("out", "value"), ["a"]);
}

#[test]
fn an_unknown_url_is_refused_wherever_a_path_is_taken_and_nothing_is_made_of_it() {
    let scratch = Scratch::new();
    for url in ["hdfs://me:hunter2@node/x", "hdfs:/hunter2"] {
        let plugin = format!("CREATE PLUGIN '{url}'; SELECT * FROM input");
        for line in [
            &["run", "--checkpoint", url][..],
            &["run", "--checkpoint", url, "--master", "local"],
            &["check", "--checkpoint", url],
            &["retry", "--checkpoint", url],
            &["status", url],
            &["run", url],
            &["run", "--plugin", url],
            &["run", "--to", url],
            &["run", "--sql", &plugin],
            &["plugin", "diff", "strlen.wasm", url],
            &["plugin", "new", url],
            &["man", url],
        ] {
            let outcome = finish(scratch.command(BINARY).args(line), b"");
            let outcome = outcome.exits(UNUSABLE).says("hdfs:// is not supported");
            assert!(line.contains(&"--sql") || !outcome.stderr.contains("hunter2"), "{line:?}");
        }
    }
    assert_eq!(scratch.path("").read_dir().unwrap().count(), 0);
}

#[test]
fn a_file_url_is_its_local_path() {
    let scratch = Scratch::new();
    for (start, name) in [("file://", "a"), ("file:", "b")] {
        let url = format!("{start}{}", scratch.path(name).display());
        scratch.run(&["--checkpoint", &url], "x\n").exits(DONE);
        assert!(scratch.path(name).join("checkpoint.db").exists());
        finish(scratch.command(BINARY).args(["status", &url]), b"").exits(DONE);
    }
}
