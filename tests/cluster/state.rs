//! The operators with a state that Spark streams give the native rows, and so do files of Avro.

use serde_json::json;

use crate::harness::{DONE, SOME_REJECTED, Scratch, sorted};

const SOURCES: &str = "
    CREATE SOURCE a (k INT, v STRING, at TIMESTAMP, WATERMARK FOR at AS at - INTERVAL 1 MINUTE)
      USING csv OPTIONS (path = 'a');
    CREATE SOURCE b (k INT, w STRING, at TIMESTAMP, WATERMARK FOR at AS at - INTERVAL 1 MINUTE)
      USING avro OPTIONS (path = 'b');";

const BOUND: &str = "a.k = b.k AND b.at BETWEEN a.at AND a.at + INTERVAL 2 MINUTES";

const QUERIES: [&str; 7] = [
    "SELECT DISTINCT k, upper(v) AS v FROM a",
    "SELECT DISTINCT ON (k) WITHIN WATERMARK k FROM a",
    "SELECT window.start, sum(n) AS n, count(*) AS minutes
     FROM (SELECT window AS minute, count(*) AS n FROM a GROUP BY window(at, '1 minute'))
     GROUP BY window(minute, '5 minutes')",
    "SELECT v, w FROM a JOIN b ON a.k = b.k + 1",
    "SELECT v, w FROM a FULL JOIN b ON $BOUND",
    "SELECT v FROM a LEFT SEMI JOIN b ON $BOUND",
    "SELECT v FROM a LEFT SEMI JOIN b ON $BOUND AND 1 DIV (b.k + length(v) - 3) = -1",
];

#[test]
fn distinct_windows_of_windows_and_joins_give_the_same_rows() {
    let queries = QUERIES.iter().enumerate().map(|(at, query)| {
        format!("CREATE SINK o{at} USING json OPTIONS (path = 'o{at}'); INSERT INTO o{at} {query};")
    });
    let job = format!("{SOURCES}{}", String::from_iter(queries).replace("$BOUND", BOUND));
    let [native, spark] = [(); 2].map(|()| {
        let scratch = Scratch::with_job(&job);
        let rows = |column: &str, rows: &[(i32, &str, &str)]| {
            let rows = rows.iter().map(|(k, v, at)| format!("{k},{v},2024-03-01 {at}\n"));
            format!("k,{column},at\n{}", String::from_iter(rows))
        };
        let own = [
            (1, "x", "09:00:00"),
            (1, "X", "09:00:10"),
            (2, "y", "09:01:30"),
            (3, "z", "09:07:00"),
        ];
        scratch.put("a/1.csv", rows("v", &[&own[..], &[(8, "end", "10:00:00")]].concat()));
        scratch.put(
            "in/1.csv",
            rows("w", &[(1, "p", "09:01:00"), (2, "q", "09:05:00"), (99, "end", "10:00:00")]),
        );
        let select = "SELECT int(k) AS k, w, timestamp(at) AS at FROM input";
        scratch.run(&["--once", "--from", "in", "--sql", select, "--to", "b.avro"], "").exits(DONE);
        scratch.rename("b.avro", "b");
        scratch
    });
    native.once().exits(DONE);
    spark.put("a/2.csv", "x,y,z\n1,2,3\n");
    spark.once_on_spark(&[]).exits(SOME_REJECTED);
    for (at, query) in QUERIES.iter().enumerate() {
        let [native, spark] = [&native, &spark].map(|it| sorted(it.rows(&format!("o{at}"))));
        assert!(!native.is_empty());
        assert_eq!(spark, native, "{query}");
    }
    let reason = json!("the header of its file lacks a column");
    assert_eq!(spark.column("ckpt/rejected", "reason"), vec![reason; QUERIES.len()]);
}
