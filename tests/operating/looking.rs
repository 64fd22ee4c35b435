//! `describe`, LIMIT, a SELECT without FROM, parameters, new fields, and what `status` says of them.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::{job, ran};
use crate::harness::{DONE, SOME_REJECTED, Scratch, UNUSABLE, sorted};

fn select(query: &str, more: &[&str], input: &str) -> crate::harness::Outcome {
    Scratch::new().run(&[&["--sql", query], more].concat(), input)
}

/// The declaration that `describe` prints for a file, and the rows that this reads.
fn described(name: &str, content: &str) -> (String, Vec<Value>) {
    let scratch = Scratch::new();
    scratch.put(format!("my data/{name}"), content);
    let declaration = scratch.call(&["describe", "my data"]).exits(DONE).stdout;
    scratch.put("job.sql", declaration.clone() + "SELECT * FROM my_data");
    (declaration.replace("\n  ", ""), scratch.run(&["job.sql", "--once"], "").exits(DONE).rows())
}

#[test]
fn describe_gives_each_column_a_type_that_holds_all_its_values() {
    let csv = "zip;n;x;ok;day;at;mixed;big;a b\n011;1;1;true;2024-03-01;2024-03-01;1;1;\n12;-2;1.5;FALSE;;2024-03-01 09:00:00;2024-13-01;99999999999999999999;\n";
    let (declaration, rows) = described("year=2024/a.csv", csv);
    let columns = "zip STRING,n BIGINT,x DOUBLE,ok BOOLEAN,day DATE,at TIMESTAMP,mixed STRING,big STRING,`a b` STRING,year BIGINT";
    assert_eq!(
        declaration,
        format!("CREATE SOURCE my_data ({columns}\n) USING csv OPTIONS (path = 'my data');\n")
    );
    assert_eq!((&rows[0]["zip"], &rows[1]["x"]), (&json!("011"), &json!(1.5)));

    let csv = "small,code,exact\n1e-05,12E45,0.25\n2.5E10,7,1234567890123456.78\n";
    assert!(described("a.csv", csv).0.contains("small DOUBLE,code STRING,exact STRING"));

    let json = r#"[{"id": 1, "At": {"lat": 1}, "it's": null},
        {"ID": "two", "at": {"lat": 1.5, "tags": [null, {"order": 1}]}, "empty": {}}]"#;
    let columns = "id STRING,At STRUCT<lat: DOUBLE, tags: ARRAY<STRUCT<order: BIGINT>>>,`it's` STRING,empty MAP<STRING, STRING>";
    let (declaration, rows) = described("a.log", json);
    assert!(declaration.contains(columns) && rows.len() == 2, "{declaration}");
    assert!(described("a.log", "plain\n{}\ntext\n").0.contains("(value STRING\n) USING text"));
    Scratch::new().call(&["describe", "absent"]).exits(UNUSABLE).says("absent");
}

#[test]
fn describe_takes_the_columns_of_a_file_or_a_table_that_has_them() {
    let scratch = Scratch::new();
    for format in ["parquet", "avro", "delta"] {
        let name = format!("t.{format}");
        scratch.run(&["--sql", "SELECT 1.5 AS price", "--to", &name], "").exits(DONE);
        let declaration = scratch.call(&["describe", &name]).exits(DONE).stdout;
        assert!(
            declaration.contains(&format!("price DECIMAL(2,1)\n) USING {format}")),
            "{declaration}"
        );
    }
}

#[test]
fn limit_ends_a_job_that_only_prints() {
    let scratch = Scratch::with_job("");
    scratch.put("in/1.txt", String::from_iter((0..300_000).map(|n| format!("{n}\n"))));
    let look = |clause: &str, more: &[&str]| {
        let query = format!("SELECT int(value) AS n FROM input WHERE value % 100000 < 2 {clause}");
        scratch.run(&[&["--from", "in", "--sql", &query], more].concat(), "")
    };
    assert_eq!(
        look("LIMIT 2 OFFSET 1", &[]).exits(DONE).rows(),
        [json!({"n": 1}), json!({"n": 100_000})]
    );
    assert_eq!(look("LIMIT 0", &[]).exits(DONE).stdout, "");
    assert_eq!(look("LIMIT :n", &["--once", "--param", "n=99"]).exits(DONE).rows().len(), 6);
    look("LIMIT 1", &["--checkpoint", "ckpt"]).exits(UNUSABLE).says("no checkpoint");
    look("LIMIT 1", &["--to", "out"]).exits(UNUSABLE).says("a stream has no end");
    look("LIMIT 1; SELECT 1", &[]).exits(UNUSABLE).says("the only query");
}

#[test]
fn a_select_without_from_gives_one_row_once() {
    let rows = |query| select(query, &["--plugin", "strlen.wasm"], "a\n").exits(DONE).rows();
    assert_eq!(rows("SELECT strlen('abc') AS n"), [json!({"n": 3})]);
    assert_eq!(
        rows("SELECT sum(n) AS n FROM (SELECT explode(array(1, 2)) AS n UNION ALL SELECT 4)"),
        [json!({"n": 7})]
    );
    assert_eq!(
        rows("SELECT value, n FROM input, (SELECT 2 AS n)"),
        [json!({"value": "a", "n": 2})]
    );
    assert_eq!(
        rows("WITH t AS (SELECT 2 AS n) SELECT n + (SELECT 1) AS n FROM t"),
        [json!({"n": 3})]
    );
    assert_eq!(rows("SELECT * FROM VALUES (1), (2) AS t(n)"), [json!({"n": 1}), json!({"n": 2})]);
    select("SELECT 1 / 0", &[], "").exits(SOME_REJECTED);
    let scratch = ran(&["SELECT 1 AS n"]);
    scratch.once().exits(DONE);
    assert_eq!(scratch.numbers("out", "n"), [1]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_parameter_stays_a_value(value in r#"([a'"`\\;:é() =-]|\$\{a\}|:a| OR |\n){0,8}"#) {
        let rows = select("SELECT :a AS a, ':a' AS text", &["--param", &format!("A={value}")], "").rows();
        prop_assert_eq!(rows, [json!({"a": value, "text": ":a"})]);
    }
}

#[test]
fn a_parameter_serves_wherever_a_literal_does_and_a_slip_is_refused() {
    let query = "SELECT DATE :day + INTERVAL :n DAY AS day, 1+:n AS sum, CAST(NULL AS STRUCT<a:INT>) AS a, r'${n}' AS raw";
    let rows =
        select(query, &["--param", "day=2024-03-01", "--param", "n=2"], "").exits(DONE).rows();
    assert_eq!(rows, [json!({"day": "2024-03-03", "sum": 3, "raw": "${n}"})]);
    select("SELECT regexp_replace('a', '(?<x>a)', '${x}')", &[], "").exits(DONE);
    select("SELECT :a", &[], "").exits(UNUSABLE).says("--param a=VALUE");
    select("SELECT 1", &["--param", "a=1"], "")
        .exits(UNUSABLE)
        .says("no query has the parameter `:a`");
    select("SELECT * FROM :a", &["--param", "a=input"], "").exits(UNUSABLE);
    select("SELECT 'on ${DAY:-mon}'", &[], "").exits(UNUSABLE).says("--param DAY=VALUE");
}

#[test]
fn new_fields_are_listed_until_a_column_takes_them_and_can_be_rescued() {
    let json = |columns: &str, options: &str| {
        let source =
            format!("CREATE SOURCE s ({columns}) USING json OPTIONS (path = 'in', {options});");
        job(&["SELECT * FROM s"]).replace(super::SOURCE, &source)
    };
    let scratch =
        Scratch::with_job(&json("id INT, at STRUCT<x: INT>", "rescuedDataColumn = 'rest'"));
    scratch
        .put("in/1.json", r#"{"ID":1} {"id":2,"at":{"x":1,"y":[2]},"a\"b":null} {"colour":"red"}"#);
    scratch.once().exits(DONE);
    let rests =
        [Value::Null, json!(r#"{"at":{"y":[2]},"a\"b":null}"#), json!(r#"{"colour":"red"}"#)];
    assert_eq!(scratch.column("out", "rest"), rests);
    assert_eq!(scratch.status()["sources"]["s"]["unread_fields"], json!(["a\"b", "colour"]));
    scratch.put("job.sql", json("id INT, Colour STRING", ""));
    scratch.once().exits(DONE);
    assert!(scratch.call(&["status", "ckpt"]).stdout.contains("  no column takes `a\"b`\n"));
}

#[test]
fn status_shows_the_lag_and_a_line_for_each_of_several_jobs() {
    let scratch = Scratch::with_job(
        &job(&["SELECT * FROM s"]).replace("header", "maxFilesPerTrigger = 1, header"),
    );
    ["in/1.csv", "in/2.csv"].into_iter().for_each(|file| scratch.put(file, "mon,1\n"));
    scratch.crash_at("recorded");
    assert!(
        scratch.call(&["status", "ckpt"]).stdout.contains("source s: 1 read; its lag is 6 B\n")
    );
    scratch.copy(&scratch.path("ckpt"), "behind");
    scratch.once().exits(DONE);
    let overview =
        scratch.call(&["status", "behind", "absent", "ckpt"]).exits(UNUSABLE).says("absent").stdout;
    let lines = Vec::from_iter(overview.lines().map(|line| &line[..46]));
    assert_eq!(
        lines,
        [
            "job     state    records  lag   held  rejected",
            "behind  stopped  1        6 B   0     0       ",
            "ckpt    stopped  2        none  0     0       "
        ]
    );
    let both: Value =
        serde_json::from_str(&scratch.call(&["status", "behind", "ckpt", "--json"]).stdout)
            .unwrap();
    assert_eq!(
        sorted(["behind", "ckpt"].map(|it| both[it]["sources"]["s"]["lag_bytes"].clone()).into()),
        [0, 6]
    );
}

#[test]
fn describe_warns_of_the_records_that_its_source_rejects() {
    let scratch = Scratch::new();
    scratch.put("a.csv", b"id,name\n1,Ann\n2,\xc5se\n3\n");
    scratch.call(&["describe", "a.csv"]).exits(DONE).says("rejects 2 of its first 3 records");
}

#[test]
fn a_parameter_that_would_fail_for_every_record_is_refused() {
    let with = |condition: &str, min: &str| {
        let query = format!("SELECT value FROM input WHERE {condition}");
        select(&query, &["--param", &format!("min={min}")], "2\n")
    };
    with("value <> '' AND int(value) > :min", "1.5").exits(UNUSABLE).says("parameter `min`: '1.5'");
    assert_eq!(with("int(value) > CAST(:min AS DOUBLE)", "1.5").exits(DONE).rows().len(), 1);
    assert_eq!(with(":min = '' OR int(value) > :min", "").exits(DONE).rows().len(), 1);
}

#[test]
fn numbers_that_a_double_would_round_are_described_as_text() {
    let content = r#"{"a":9007199254740993,"b":9007199254740993,"c":0.12345678901234567890123,"d":1E5}
        {"a":1.5,"b":1}"#;
    let (_, rows) = described("a.json", content);
    let exact = json!({"a": "9007199254740993", "b": 9007199254740993_i64, "c": "0.12345678901234567890123", "d": 1e5});
    assert_eq!(rows[0], exact);
}
