//! The same answers as Spark, which `spark/record.py` has asked.

use std::collections::HashMap;
use std::convert::identity;
use std::fs;

use regex::Regex;
use serde_json::Value;
use wasmhost_functions::FAMILIES;
use wasmhost_functions::builtins::Builtin;

use crate::harness::{DONE, SOME_REJECTED, Scratch, UNUSABLE, lines, repository, sorted};

pub fn read(name: &str) -> String {
    fs::read_to_string(repository("tests/spark").join(name)).unwrap()
}

pub fn columns(table: &str) -> String {
    serde_json::from_str::<HashMap<String, String>>(&read("tables.json")).unwrap()[table].clone()
}

/// The expressions that got this kind of answer, each with its answer.
fn expressions(kind: &str) -> Vec<(String, String)> {
    answers(&(read("expressions.jsonl") + &read("serialized.jsonl")), kind)
}

/// The same for those of one text.
pub fn answers(recorded: &str, kind: &str) -> Vec<(String, String)> {
    let cases = lines(&recorded.replace("DESCRIPTORS", "'shop.proto'")).into_iter();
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
    let queries = cases
        .iter()
        .enumerate()
        .map(|(n, (sql, _))| format!("SELECT {n} AS n, {sql} AS v FROM sample;\n"));
    let scratch = Scratch::with_job(&(source + &queries.collect::<String>()));
    scratch.put("in/sample.json", read("sample.json"));
    scratch.put("shop.proto", read("shop.proto"));
    scratch
}

#[test]
fn expressions_give_what_spark_gives() {
    let cases = expressions("row");
    let outcome = selecting(&cases).once();
    let differing = cases.iter().enumerate().filter_map(|(n, (sql, spark))| {
        let ours = outcome.stdout.lines().find_map(|line| {
            line.strip_prefix(&format!("{{\"n\":{n}")).filter(|rest| rest.starts_with([',', '}']))
        });
        let ours = ours.map(|rest| format!("{{{}", rest.trim_start_matches(',')));
        (ours.as_ref() != Some(spark))
            .then(|| format!("{sql}: Spark has {spark}, we have {ours:?}\n"))
    });
    assert_eq!(differing.collect::<String>(), "", "{}", outcome.stderr);
    outcome.exits(DONE);
}

/// The cases that the job's check has no mistake for.
fn accepted(cases: Vec<(String, String)>) -> Vec<(String, String)> {
    let outcome = selecting(&cases).once().exits(UNUSABLE);
    let is_accepted =
        |(line, _): &(usize, _)| !outcome.stderr.contains(&format!("job.sql:{line}:"));
    (2..).zip(cases).filter(is_accepted).map(|(_, case)| case).collect()
}

#[test]
fn what_spark_fails_on_is_rejected_unless_it_is_a_pattern_or_a_schema_that_could_never_work() {
    let all = expressions("rejected");
    let cases = accepted(all.clone());
    let mut refused = all.iter().filter(|case| !cases.contains(case));
    let has_pattern =
        |sql: &str| ["RLIKE", "format", "to_avro", "to_protobuf"].iter().any(|it| sql.contains(it));
    assert_eq!(refused.find(|(sql, _)| !has_pattern(sql)), None);

    let scratch = selecting(&cases);
    let outcome = scratch.once().exits(SOME_REJECTED);
    let accepted = outcome
        .rows()
        .into_iter()
        .map(|row| format!("{}: {}\n", cases[row["n"].as_u64().unwrap() as usize].0, row["v"]));
    assert_eq!(accepted.collect::<String>(), "");
    assert_eq!(scratch.rows("ckpt/rejected").len(), cases.len());
}

#[test]
fn what_spark_refuses_is_refused() {
    // A job's check tells of only its first 100 mistakes.
    for cases in expressions("refused").chunks(90) {
        assert_eq!(accepted(cases.to_vec()), []);
    }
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
        let order = if is_ordered(case["sql"].as_str().unwrap()) { identity } else { sorted };
        assert_eq!(order(ours), order(spark), "{}", case["sql"]);
    }
}

/// Whether a query puts its rows in an order.
pub fn is_ordered(query: &str) -> bool {
    query.replace("GROUP (ORDER BY", "").contains("ORDER BY")
}

/// The last digits of a sum of doubles depend on the order of its terms.
pub fn rounded(mut row: Value) -> Value {
    for value in row.as_object_mut().unwrap().values_mut().filter(|value| value.is_f64()) {
        *value = format!("{:.10e}", value.as_f64().unwrap()).into();
    }
    row
}

fn calls(sql: &str, name: &str) -> bool {
    let is_call = |(at, _)| !sql[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_');
    sql.match_indices(&format!("{name}(")).any(is_call)
}

#[test]
fn every_function_has_been_compared_with_spark() {
    let queries = lines(&read("queries.jsonl")).into_iter().map(|case| case["sql"].to_string());
    let answered = [expressions("row"), expressions("rejected")].concat().into_iter();
    let asked: Vec<String> = answered.map(|(sql, _)| sql).chain(queries).collect();
    let names = FAMILIES.iter().flat_map(|(_, functions)| *functions).flat_map(Builtin::names);
    let missing = names.filter(|name| !asked.iter().any(|sql| calls(sql, name)));
    // Its answer depends on where the test runs, so `queries` checks it.
    assert_eq!(missing.collect::<Vec<_>>(), ["input_file_name"]);
}

const REFERENCE: &str = "\
# Functions

Each of these gives what Spark 4 gives, apart from the [known differences](sql.md#differences-from-spark).
Any other is refused by name, unless a [plugin](plugins.md) has it. Unless a function says otherwise,
it gives NULL if an argument is NULL, and an aggregate passes over NULLs. Where Spark raises an error,
the record is rejected.

This page is made from the code by `./dev reference`.
";

/// With `WASMHOST_WRITE_REFERENCE` set, it writes the page instead.
#[test]
fn the_reference_says_what_the_code_does() {
    let (mut page, spaces) = (REFERENCE.to_owned(), Regex::new(" +").unwrap());
    for (title, functions) in FAMILIES {
        page += &format!("\n## {title}\n\n| Function | Gives |\n|---|---|\n");
        for Builtin { usage, aliases, about, .. } in *functions {
            let aliases: String = aliases.iter().map(|alias| format!(", `{alias}`")).collect();
            page +=
                &format!("| `{usage}`{aliases} | {} |\n", spaces.replace_all(about.trim(), " "));
        }
    }
    let path = repository("docs/functions.md");
    if std::env::var_os("WASMHOST_WRITE_REFERENCE").is_some() {
        fs::write(&path, &page).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page, "run ./dev reference");
}
