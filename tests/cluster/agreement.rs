//! Queries and files give the same rows on Spark, and lose the same records.

use serde_json::json;

use crate::harness::{SOME_REJECTED, Scratch, UNUSABLE, sorted};

const ENDS: &str = "
    CREATE PLUGIN 'jsonparse.wasm';
    CREATE PLUGIN 'strlen.wasm';
    CREATE SOURCE s (id INT, doc STRING, n INT, day STRING) USING csv OPTIONS (path = 'in [1]');
    CREATE SOURCE j (id INT, at TIMESTAMP, tags ARRAY<INT>, v STRING) USING json OPTIONS (path = 'j.json');
    CREATE TABLE t (k STRING, `the name` STRING) USING csv OPTIONS (path = 't.csv');
    CREATE VIEW parsed AS SELECT *, jsonparse(doc, 'k') AS k, CAST(jsonparse(doc, 'x') AS INT) AS x FROM s;";

const QUERIES: [(&str, &str); 17] = [
    ("json", "SELECT * EXCEPT (doc), 10 / n AS share, 'it''s \\\\ ' || r'${HOME}' AS text FROM parsed"),
    ("json", "SELECT id, day FROM parsed WHERE n > 0"),
    (
        "json",
        "SELECT id, if(doc LIKE '{%}', jsonparse(doc, 'k'), 'spared') AS k, strlen(k), struct(s.*) AS whole
         FROM s",
    ),
    ("json", "SELECT id, t.* FROM s LEFT JOIN t ON t.k = jsonparse(doc, 'k')"),
    (
        "json",
        "WITH f AS (SELECT id, explode(json_fields(doc)) AS field FROM s)
         SELECT id, field.* FROM f UNION ALL SELECT id, 'at', string(at + INTERVAL 1 DAY) FROM j",
    ),
    (
        "json",
        "SELECT k, strlen(k) AS length, 1 / (total - 6) AS odd FROM
         (SELECT upper(jsonparse(doc, 'k')) AS k, sum(int(jsonparse(doc, 'x'))) AS total FROM s GROUP BY ALL)",
    ),
    ("json", "SELECT n, strlen(max(doc)) AS length, 6 / sum(n) AS share FROM s GROUP BY n"),
    (
        "json",
        "SELECT upper(k) FROM (SELECT k FROM parsed UNION ALL SELECT v FROM j) WHERE k IN (SELECT k FROM t)",
    ),
    (
        "json",
        "SELECT listagg(id, '-') WITHIN GROUP (ORDER BY n DESC, id) AS ids, mode(n, true) AS usual,
           percentile_disc(0.5) WITHIN GROUP (ORDER BY id) AS middle, sum(to_number(string(id), '0')) AS total
         FROM s WHERE id > 0",
    ),
    (
        "json",
        "SELECT id * 1000000000 AS large, element_at(array(7, 8, 9), n + 1) AS item,
           transform(array(n), x -> 8 DIV x) AS shares, if(n = 2, 0, 1 DIV (n - 2)) AS guarded FROM s",
    ),
    ("json", "SELECT sum(coalesce(k, '1')) AS total, count(DISTINCT n) AS sizes FROM parsed"),
    ("json", "SELECT id, `the name` FROM parsed p JOIN t ON p.k = t.k AND length(`the name`) / n > 1"),
    ("json", "SELECT n, sum(9000000000000000000 + id) AS large FROM s GROUP BY n"),
    (
        "json",
        "SELECT id FROM j LEFT JOIN t ON t.k = v AND timestamp_seconds(length(k)) < at + INTERVAL 106732000 DAYS",
    ),
    ("json", "SELECT n = 1 AS is_one, round(corr(id, n), 6) AS fit FROM s GROUP BY n = 1"),
    ("json", "SELECT *, _metadata.file_name FROM j"),
    ("csv", "SELECT `the name`, id, day FROM parsed JOIN t USING (k)"),
];

#[test]
fn queries_give_the_same_rows_and_reject_the_same_records() {
    let queries = QUERIES.iter().enumerate().map(|(at, (format, query))| {
        format!(
            "CREATE SINK o{at} USING {format} OPTIONS (path = 'o{at}'); INSERT INTO o{at} {query};"
        )
    });
    let job = format!("{ENDS}{}", String::from_iter(queries));
    let [native, spark] = [(); 2].map(|()| {
        let scratch = Scratch::with_job(&job);
        let records = [
            r#"2;1;"{""k"": ""a"", ""x"": 5}""#,
            r#" 0 ;2;"{""k"": ""b"",
                ""x"": ""6""}""#,
            r#"1;3;"{""k"": ""a"", ""x"": ""many""}""#,
            "1;4;{",
            ";;",
            "1;five;{}",
            "1;6",
            ";7;{}",
        ];
        scratch.put(
            "in [1]/day=a%2Fb+c/1.csv",
            format!("\u{feff}N;id;doc\r\n{}\r\n", records.join("\r\n")),
        );
        scratch.put("in [1]/later.csv", "doc;n;ID\n{};1;1\n");
        scratch.put("in [1]/2.csv.part", "unfinished");
        scratch.put("in [1]/draft.tmp/3.csv", "unfinished");
        scratch.put("t.csv", "the name,k\n=1+1,a\n\"a \"\"b\"\" \",b\n");
        let objects = [
            r#"{"ID": "1", "at": "2024-02-29T13:45:30.123456+01:00", "tags": [1, null]}"#,
            r#"{"id": 2.0, "at": 1700000000, "v": 1.10}"#,
            r#"{"id": 3, "at": "03/04/2024"}"#,
            r#"{"id": 4, "tags": [true]}"#,
            "",
            "{",
        ];
        scratch.put("j.json", objects.join("\n") + "\n");
        scratch
    });
    native.once().exits(SOME_REJECTED);
    spark.once_on_spark(&[]).exits(SOME_REJECTED);
    for (at, (_, query)) in QUERIES.iter().enumerate() {
        let [native, spark] = [&native, &spark].map(|scratch| {
            let (sink, rejected) = (format!("o{at}"), scratch.rows("ckpt/rejected"));
            let text: String = scratch.visible(&sink).iter().map(|it| scratch.read(it)).collect();
            let mut lines = Vec::from_iter(text.lines().map(String::from));
            lines.sort();
            lines.dedup_by(|a, b| a == b && a.starts_with("the name"));
            // The native engine rejects what it cannot parse once, and Spark for each query.
            let reads =
                |source| query.contains("FROM j") == (source == "j") || query.contains("UNION");
            let rejected = rejected.iter().filter(|it| {
                it["query"] == sink
                    || it["query"].is_null() && reads(it["source"].as_str().unwrap())
            });
            (lines, rejected.count())
        });
        assert!(!native.0.is_empty());
        assert_eq!(spark, native, "{query}");
    }
    let refused = spark.rows("ckpt/rejected").into_iter().filter(|it| it["query"] == "o3");
    let records = sorted(refused.map(|it| it["record"].clone()).collect());
    assert!(records.contains(&json!(r#"{"id":"4","doc":"{","n":"1"}"#)), "{records:?}");

    spark.once().exits(UNUSABLE).says("is the checkpoint of a job on Spark");
    native.once_on_spark(&[]).exits(UNUSABLE).says("a job that ran without --master");
    spark.put("job.sql", job.replace("sum(", "max("));
    spark.once_on_spark(&[]).exits(UNUSABLE).says("the query of `o5` no longer fits");
    for scratch in [&native, &spark] {
        scratch.remove("ckpt");
    }
    spark.once().exits(UNUSABLE).says("--start-over");
    native.once_on_spark(&[]).exits(UNUSABLE).says("is not as this checkpoint left it");
}
