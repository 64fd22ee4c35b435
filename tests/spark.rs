//! The same answers as Spark, which `spark/record.py` has asked.

use std::collections::HashMap;
use std::fs;

use serde_json::Value;

use crate::harness::{DONE, SOME_REJECTED, Scratch, UNUSABLE, lines, repository, sorted};

fn read(name: &str) -> String {
    fs::read_to_string(repository("tests/spark").join(name)).unwrap()
}

fn columns(table: &str) -> String {
    serde_json::from_str::<HashMap<String, String>>(&read("tables.json")).unwrap()[table].clone()
}

/// The expressions that got this kind of answer, each with its answer.
fn expressions(kind: &str) -> Vec<(String, String)> {
    let cases = lines(&read("expressions.jsonl")).into_iter();
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let cases: Vec<_> =
        cases.filter_map(|case| text(&case["sql"]).zip(text(&case[kind]))).collect();
    assert!(!cases.is_empty());
    cases
}

/// A job with one query for each expression, the first on line 2.
fn selecting(cases: &[(String, String)]) -> Scratch {
    let source =
        format!("CREATE SOURCE sample ({}) USING json OPTIONS (path = 'in');\n", columns("sample"));
    let queries = cases.iter().enumerate().map(|(n, (sql, _))| {
        format!("SELECT {n} AS n, named_struct('v', {sql}) AS r FROM sample;\n")
    });
    let scratch = Scratch::with_job(&(source + &queries.collect::<String>()));
    scratch.put("in/sample.json", read("sample.json"));
    scratch
}

#[test]
fn expressions_give_what_spark_gives() {
    let cases = expressions("row");
    let outcome = selecting(&cases).once();
    let differing = cases.iter().enumerate().filter_map(|(n, (sql, spark))| {
        let ours = outcome
            .stdout
            .lines()
            .find_map(|line| line.strip_prefix(&format!("{{\"n\":{n},\"r\":"))?.strip_suffix('}'));
        (ours != Some(spark)).then(|| format!("{sql}: Spark has {spark}, we have {ours:?}\n"))
    });
    assert_eq!(differing.collect::<String>(), "", "{}", outcome.stderr);
    outcome.exits(DONE);
}

#[test]
fn what_spark_fails_on_is_rejected() {
    let cases = expressions("rejected");
    let scratch = selecting(&cases);
    let outcome = scratch.once().exits(SOME_REJECTED);
    let accepted = outcome
        .rows()
        .into_iter()
        .map(|row| format!("{}: {}\n", cases[row["n"].as_u64().unwrap() as usize].0, row["r"]));
    assert_eq!(accepted.collect::<String>(), "");
    assert_eq!(scratch.rows("ckpt/rejected").len(), cases.len());
}

#[test]
fn what_spark_refuses_is_refused() {
    let cases = expressions("refused");
    let outcome = selecting(&cases).once().exits(UNUSABLE);
    let accepted = cases
        .iter()
        .enumerate()
        .filter(|(n, _)| !outcome.stderr.contains(&format!("job.sql:{}:", n + 2)));
    assert_eq!(accepted.map(|(_, (sql, _))| sql).collect::<Vec<_>>(), [] as [&String; 0]);
}

#[test]
fn queries_give_what_spark_gives_across_restarts() {
    let cases = lines(&read("queries.jsonl"));
    let mut job = format!(
        "CREATE SOURCE sales ({}) USING csv OPTIONS (path = 'in');
         CREATE TABLE shops ({}) USING csv OPTIONS (path = 'shops.csv');\n",
        columns("sales"),
        columns("shops")
    );
    for (n, case) in cases.iter().enumerate() {
        job += &format!("CREATE SINK o{n} USING json OPTIONS (path = 'out/{n}');\n");
        job += &format!("INSERT INTO o{n} {};\n", case["sql"].as_str().unwrap());
    }
    let scratch = Scratch::with_job(&job);
    scratch.put("shops.csv", read("shops.csv"));
    let sales = read("sales.csv");
    for part in sales.split_inclusive('\n').collect::<Vec<_>>().chunks(14) {
        scratch.append("in/sales.csv", part.concat());
        scratch.once().exits(DONE);
    }
    for (n, case) in cases.iter().enumerate() {
        let spark = case["rows"].as_array().unwrap().iter().cloned().map(rounded).collect();
        let ours = scratch.rows(&format!("out/{n}")).into_iter().map(rounded).collect();
        assert_eq!(sorted(ours), sorted(spark), "{}", case["sql"]);
    }
}

/// The last digits of a sum of doubles depend on the order of its terms.
fn rounded(mut row: Value) -> Value {
    for value in row.as_object_mut().unwrap().values_mut().filter(|value| value.is_f64()) {
        *value = format!("{:.10e}", value.as_f64().unwrap()).into();
    }
    row
}
