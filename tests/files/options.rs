//! Spark's options for reading and writing, and our limits.

use serde_json::{Value, json};

use super::{copy_job, copying};
use crate::harness::{DONE, SOME_REJECTED, Scratch, UNUSABLE};

/// The rows that one file gives, and the reasons for the records that it does not.
fn read(columns: &str, format: &str, options: &str, content: &str) -> (Value, Vec<String>) {
    let scratch = copying(&format!("({columns}) USING {format} OPTIONS (path = 'in', {options})"));
    scratch.put("in/data", content);
    scratch.once();
    let reasons = scratch.column("ckpt/rejected", "reason");
    (json!(scratch.rows("out")), reasons.iter().map(Value::to_string).collect())
}

/// The file that a query makes of some lines.
fn written(sink: &str, options: &str, columns: &str, lines: &str) -> (Vec<u8>, String) {
    let scratch = Scratch::with_job(&format!(
        "CREATE SOURCE s USING stdin; CREATE SINK o USING {sink} OPTIONS (path = 'out', {options});
         INSERT INTO o SELECT {columns} FROM s"
    ));
    let log = scratch.run(&["job.sql"], lines).stderr;
    (scratch.visible("out").iter().flat_map(|file| std::fs::read(file).unwrap()).collect(), log)
}

#[test]
fn an_escape_and_a_null_value_mean_what_they_do_in_spark() {
    let content = "s,n\n\"a \\\"b\\\",\nC:\\temp \\\\\",NA\nNA, NA \nx\\y,1\n";
    let (rows, reasons) =
        read("s STRING, n INT", "csv", r"escape = '\\', nullValue = 'NA'", content);
    assert_eq!(rows, json!([{"s": "a \"b\",\nC:\\temp \\"}, {}, {"s": "x\\y", "n": 1}]));
    assert!(reasons.is_empty());
}

#[test]
fn without_multi_line_an_open_quote_costs_one_record() {
    let (rows, reasons) = read("s STRING", "csv", "multiLine = false", "s\n\"a\nb\n\"c\"\n");
    assert_eq!(rows, json!([{"s": "b"}, {"s": "c"}]));
    assert!(reasons.len() == 1 && reasons[0].contains("a quote in it is not closed"));
    let (rows, _) = read("a INT, b INT", "json", "multiLine = true", "{\"a\": 1,\n \"b\": 2}");
    assert_eq!(rows, json!([{"a": 1, "b": 2}]));
}

#[test]
fn an_ambiguous_date_names_its_option_and_is_read_once_that_is_set() {
    for (format, content) in [
        ("csv", "d,t\n03/04/2024,\n,4 Mar 2024 1:05 PM\n"),
        ("json", "{\"d\": \"03/04/2024\"}\n{\"t\": \"4 Mar 2024 1:05 PM\"}\n"),
    ] {
        let source = |options: &str| {
            format!("(d DATE, t TIMESTAMP) USING {format} OPTIONS (path = 'in', {options})")
        };
        let scratch = copying(&source(""));
        scratch.put("in/data", content);
        scratch.once().exits(SOME_REJECTED).says("`dateFormat`");
        assert!(json!(scratch.rows("ckpt/rejected")).to_string().contains("`timestampFormat`"));
        let patterns = "dateFormat = 'dd/MM/yyyy', timestampFormat = 'd MMM yyyy h:mm a'";
        scratch.put("job.sql", copy_job(&source(patterns)));
        scratch.retry(&[]).exits(DONE);
        let expected = [json!({"d": "2024-04-03"}), json!({"t": "2024-03-04T13:05:00.000Z"})];
        assert_eq!(scratch.rows("out"), expected);
    }
}

#[test]
fn json_has_maps_counts_of_seconds_and_the_numbers_that_python_writes() {
    let content = r#"{"m": {"b": [1], "a": null, "b": [2, null]}, "t": 1700000000}
        {"m": {}, "x": -Infinity, "s": "NaN \" NaN"}
        {"m": {"a": ["x"]}}
        {"m": [1]}
        {"t": 1700000000000}"#;
    let columns = "m MAP<STRING, ARRAY<INT>>, t TIMESTAMP, x DOUBLE, s STRING";
    let (rows, reasons) = read(columns, "json", "", content);
    let expected = json!([
        {"m": {"b": [2, null], "a": null}, "t": "2023-11-14T22:13:20.000Z"},
        {"m": {}, "x": "-Infinity", "s": "NaN \" NaN"},
    ]);
    assert_eq!(rows, expected);
    assert_eq!(reasons.len(), 3);
    for (reason, cause) in reasons.iter().zip(["'x'", "a JSON object", "seconds"]) {
        assert!(reason.contains(cause), "{reason}");
    }
}

#[test]
fn a_record_may_be_nested_to_the_limit_and_no_deeper() {
    let nested = |id: usize| {
        format!("{{\"id\":{id},\"s\":\"[[\",\"x\":{}{}}}\n", "[".repeat(id - 1), "]".repeat(id - 1))
    };
    let content = nested(128) + &nested(129) + &nested(100_000);
    let (rows, reasons) = read("id INT", "json", "", &content);
    assert_eq!(rows, json!([{"id": 128}]));
    assert!(reasons.len() == 2 && reasons[0].contains("maxNestingDepth, which is 128"));
    let (rows, _) = read("id INT", "json", "maxNestingDepth = 129", &content);
    assert_eq!(rows, json!([{"id": 128}, {"id": 129}]));
}

#[test]
fn an_item_of_an_array_that_is_over_the_size_limit_costs_only_itself() {
    let long = json!({"id": 2, "x": vec![json!({"s": "]}\\\""}); 100_000]});
    let content = serde_json::to_string_pretty(&json!([{"id": 1}, long, {"id": 3}])).unwrap();
    let (rows, reasons) = read("id INT", "json", "maxRecordBytes = '1KiB'", &content);
    assert_eq!(rows, json!([{"id": 1}, {"id": 3}]));
    assert!(reasons.len() == 1 && reasons[0].contains("maxRecordBytes"), "{reasons:?}");
}

#[test]
fn a_glob_chooses_files_by_their_names_at_any_depth() {
    let scratch = Scratch::new();
    scratch.put("in/notes.txt", "not CSV\n");
    scratch.put("in/a.csv", "id\n1\n");
    scratch.put("in/sub/b.tsv", "id\n2\n");
    let arguments = ["--from", "in", "--once", "--option", "pathGlobFilter=*.{csv,tsv}"];
    let rows = scratch.run(&arguments, "").exits(DONE).rows();
    assert_eq!(rows, [json!({"id": "1"}), json!({"id": "2"})]);
}

#[test]
fn sinks_write_as_their_options_say() {
    let columns = "value, NULL AS n, DATE '2024-03-04' AS d, TIMESTAMP '2024-03-04 13:05' AS t";
    let patterns = "dateFormat = 'dd.MM.yy', timestampFormat = 'EEE HH:mm'";
    for (sink, options, expected) in [
        (
            "csv",
            r"escape = '\\', nullValue = 'NA', header = false",
            r#""é \"\\",NA,04.03.24,Mon 13:05"#,
        ),
        ("csv", "quote = '~', sep = ' ', header = false", r#"~é "\~  04.03.24 ~Mon 13:05~"#),
        (
            "json",
            "ignoreNullFields = false",
            r#"{"value":"é \"\\","n":null,"d":"04.03.24","t":"Mon 13:05"}"#,
        ),
    ] {
        let (bytes, log) = written(sink, &format!("{options}, {patterns}"), columns, "é \"\\\n");
        assert_eq!(String::from_utf8(bytes).unwrap().trim_end(), expected, "{log}");
    }
}

#[test]
fn a_row_that_a_sink_would_garble_is_rejected() {
    let (bytes, log) = written("csv", "encoding = 'windows-1252'", "value", "é\n漢\n");
    assert_eq!(bytes, b"value\n\xe9\n");
    assert!(log.contains("stdin:2") && log.contains("`encoding`"), "{log}");
    let (bytes, log) = written("text", "", r"replace(value, '|', '\n')", "a\nb|c\n");
    assert_eq!(bytes, b"a\n");
    assert!(log.contains("line break"), "{log}");
    assert!(written("text", "", "value, 1", "a\n").1.contains("one STRING column"));
}

#[test]
fn standard_input_may_be_csv_or_json() {
    let (scratch, csv) = (Scratch::new(), ["--option", "format=csv"]);
    let rows = scratch.run(&csv, "\u{feff}Report\nid;name\n011;\"a\nb\"\n2;c").exits(DONE).rows();
    assert_eq!(rows, [json!({"id": "011", "name": "a\nb"}), json!({"id": "2", "name": "c"})]);
    let cut = scratch.run(&csv, "id\n1\n\"2\n3\n").exits(SOME_REJECTED).says("is not closed");
    assert_eq!(cut.rows(), [json!({"id": "1"}), json!({"id": "3"})]);
    scratch.run(&csv, "").exits(UNUSABLE).says("no CSV header");
    for (format, input, code, expected) in [
        ("csv", "x,id\n0,7\n", DONE, "{\"id\":7}\n"),
        ("csv", "x\n7\n", SOME_REJECTED, ""),
        ("csv", "", DONE, ""),
        ("json", "[\n{\"id\": 7}\n]\n", DONE, "{\"id\":7}\n"),
    ] {
        let source = format!("CREATE SOURCE s (id INT) USING stdin OPTIONS (format = '{format}')");
        scratch.put("job.sql", source + "; SELECT * FROM s");
        assert_eq!(scratch.run(&["job.sql"], input).exits(code).stdout, expected);
    }
}

#[test]
fn a_record_knows_its_file_as_spark_names_it_even_when_it_is_retried() {
    let job = |id: &str| {
        format!(
            "CREATE SOURCE s (id {id}) USING csv OPTIONS (path = 'in/../in', header = false);
             CREATE SINK o USING json OPTIONS (path = 'out');
             INSERT INTO o SELECT id, _metadata.file_path AS path, _metadata.file_name AS name FROM s"
        )
    };
    let scratch = Scratch::with_job(&job("INT"));
    scratch.put("in/é%/a b#[1].csv", "1\n1.5\n");
    scratch.once().exits(SOME_REJECTED);
    scratch.remove("in/é%");
    scratch.put("job.sql", job("DOUBLE"));
    scratch.retry(&[]).exits(DONE);
    let (folder, name) = (scratch.path("in").canonicalize().unwrap(), "a%20b%23%5B1%5D.csv");
    let path = format!("file:{}/é%25/{name}", folder.display());
    let expected = [json!(1), json!(1.5)].map(|id| json!({"id": id, "path": path, "name": name}));
    assert_eq!(scratch.rows("out"), expected);
}
