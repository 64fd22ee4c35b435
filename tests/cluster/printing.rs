//! The SQL that is printed from a plan gives on Spark what the query itself gives there.

use std::process::Command;

use serde_json::{Value, json};
use wasmhost_core::Diagnostics;
use wasmhost_core::declaration::Kind;
use wasmhost_sql::Ends;
use wasmhost_sql::job::Job;
use wasmhost_sql::plan::Plan;

use super::PYTHON;
use crate::harness::{DONE, finish, lines, repository, sorted};
use crate::spark::{answers, columns, is_ordered, read, rounded};

const EXPRESSIONS_IN_A_QUERY: usize = 25;

/// The statement for Spark, its views and the names of its columns, unless `query` is refused there.
fn printed(query: &str) -> Option<Value> {
    let text = format!(
        "CREATE SOURCE sample ({}) USING json; CREATE SOURCE sales ({}) USING csv;
         CREATE TABLE shops ({}) USING csv; {query}",
        columns("sample"),
        columns("sales"),
        columns("shops")
    );
    let mut diagnostics = Diagnostics::default();
    let job = Job::parse(&text, &|_| None, &mut diagnostics).unwrap();
    let [sources, tables] = &[Kind::Source, Kind::Table]
        .map(|kind| Vec::from_iter(job.declared(kind).map(|it| it.columns.clone())));
    let ends = Ends {
        sources,
        tables,
        is_keyed: |_| false,
        lacks_plugins: false,
        has_only_totals: false,
        base: "".as_ref(),
    };
    let plan = Plan::new(&job, &ends, &[], &mut diagnostics).unwrap();
    let names =
        Vec::from_iter(plan.outputs.raw[0].schema.fields().iter().map(|it| it.name().clone()));
    plan.translate(&job, &mut diagnostics).pop().map(|it| json!([it.sql, it.distinct, names]))
}

#[test]
fn the_recorded_expressions_and_queries_give_their_answers() {
    let mut cases = Vec::new();
    for some in answers(&read("expressions.jsonl"), "row").chunks(EXPRESSIONS_IN_A_QUERY) {
        let (mut items, mut row) = (Vec::new(), json!({}));
        for (n, (sql, answer)) in some.iter().enumerate() {
            items.push(format!("{sql} AS v{n}"));
            if let Some(value) = serde_json::from_str::<Value>(answer).unwrap().get("v") {
                row[format!("v{n}")] = value.clone();
            }
        }
        cases.push((format!("SELECT {} FROM sample", items.join(", ")), vec![row]));
    }
    for case in lines(&read("queries.jsonl")) {
        cases
            .push((case["sql"].as_str().unwrap().into(), case["rows"].as_array().unwrap().clone()));
    }
    let mut input = String::new();
    cases.retain(|(query, _)| {
        let statement = printed(query).inspect(|it| input += &format!("{it}\n"));
        assert!(
            statement.is_some() || query.contains("DISTINCT") || query.contains("UNION"),
            "{query}"
        );
        statement.is_some()
    });

    let mut replay = Command::new(&*PYTHON);
    replay.arg("-B").arg(repository("tests/spark/replay.py"));
    let answers = finish(&mut replay, input.as_bytes()).exits(DONE).rows();
    assert_eq!(answers.len(), cases.len());
    let mut differences = String::new();
    for ((query, expected), answer) in cases.into_iter().zip(answers) {
        let [answer, expected] = [answer.as_array().unwrap().clone(), expected].map(|rows| {
            let rows = rows.into_iter().map(rounded).collect();
            if is_ordered(&query) { rows } else { sorted(rows) }
        });
        if answer != expected {
            differences += &format!("{query}\n{}\n{}\n", json!(answer), json!(expected));
        }
    }
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn the_watermark_of_a_union_is_one_watermark() {
    let query = "CREATE VIEW v WATERMARK FOR at AS at AS
                   SELECT sold_at AS at FROM sales WHERE qty > 1 UNION ALL SELECT sold_at FROM sales;
                 CREATE VIEW w WATERMARK FOR ts AS ts AS SELECT ts FROM sample;
                 SELECT count(*) FROM (SELECT at FROM v UNION ALL SELECT ts FROM w) GROUP BY window(at, '1 day')";
    let sql = printed(query).unwrap()[0].to_string();
    assert_eq!([" WATERMARK ", "window("].map(|word| sql.matches(word).count()), [2, 1], "{sql}");
}

#[test]
fn keys_and_aggregates_are_printed_in_the_order_that_spark_has_stored_them_in() {
    let query = "SELECT sum(qty), max(id) FROM sales GROUP BY shop, item HAVING min(qty) > 0";
    let sql = printed(query).unwrap()[0].to_string();
    let name = |column: &str| sql.split(&format!("`{column}` AS ")).nth(1).unwrap()[..2].to_owned();
    assert!(sql.contains(&format!("GROUP BY {}, {})", name("shop"), name("item"))), "{sql}");
    assert!(["sum(", "max(", "min("].map(|call| sql.find(call).unwrap()).is_sorted(), "{sql}");
}
