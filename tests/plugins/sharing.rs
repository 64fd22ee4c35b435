//! Calls that differ only in their constants share one parse, and queries share their views. Each
//! gives what it would alone.

use serde_json::json;

use crate::harness::{DONE, SOME_REJECTED, Scratch};

const COUNTING: &str = r#"
use std::sync::atomic::{AtomicU32, Ordering};
use wasmhost_sdk::{Parse, udf};

static PARSED: AtomicU32 = AtomicU32::new(0);

pub struct Numbered(u32);

impl Parse<'_> for Numbered {
    type Error = &'static str;

    fn parse(text: &str, _: Option<Self>) -> Result<Self, Self::Error> {
        if text == "bad" { Err("it is bad") } else { Ok(Self(PARSED.fetch_add(1, Ordering::Relaxed))) }
    }
}

#[udf]
pub fn parses(record: &Numbered, constant: &Numbered) -> Result<Vec<u32>, String> {
    Ok(vec![record.0, constant.0])
}

#[udf]
pub fn calls(record: &str) -> Result<u32, String> {
    if record == "bad" { Err("it is bad".into()) } else { Ok(PARSED.fetch_add(1, Ordering::Relaxed)) }
}
"#;

#[test]
fn a_record_is_parsed_once_for_all_calls_and_queries_and_a_constant_once_for_all_records() {
    let scratch = Scratch::new();
    scratch.plugin(&["new", "counting"]).exits(DONE);
    std::fs::write(scratch.path("counting/src/lib.rs"), COUNTING).unwrap();
    scratch.plugin(&["build", "counting"]).exits(DONE);
    scratch.put("in.txt", "x\nbad\ny\n");
    // As bytes, which is how Kafka gives a value.
    let sql = "SELECT parses(b, 'a') AS a, parses(b, 'b') AS b2
               FROM (SELECT CAST(value AS BINARY) AS b FROM input)";
    let arguments =
        ["--plugin", "counting/counting.wasm", "--from", "in.txt", "--once", "--sql", sql];
    let run = scratch.run(&arguments, "").exits(SOME_REJECTED).says("parses: it is bad");
    assert_eq!(
        run.rows(),
        [json!({"a": [0, 1], "b2": [0, 2]}), json!({"a": [3, 1], "b2": [3, 2]})]
    );

    let sql = "CREATE VIEW v AS SELECT value, calls(value) AS n FROM input;
               SELECT n AS y FROM v WHERE value = 'y';
               SELECT n AS all FROM v;
               SELECT n AS again FROM v WHERE value <> 'y';
               SELECT value FROM v";
    let arguments =
        ["--plugin", "counting/counting.wasm", "--from", "in.txt", "--once", "--sql", sql];
    let run = scratch.run(&arguments, "").exits(SOME_REJECTED);
    let column = |name| Vec::from_iter(run.rows().iter().filter_map(|it| it.get(name).cloned()));
    assert_eq!([column("y"), column("all"), column("again")], [&[0][..], &[1, 0], &[1]]);
    assert_eq!(column("value"), ["x", "bad", "y"]);
    assert_eq!(run.stderr.matches("calls: it is bad").count(), 2, "once for each that needs it");
}

#[test]
fn a_call_is_not_shared_with_one_that_a_condition_guards() {
    let sql = "SELECT jsonparse(j, 'a') AS a, jsonparse(j, NULL) AS none, jsonparse(j, 'b') AS b,
                      if(j IS NULL, jsonparse(value, 'a'), 'spared') AS c, if(false, jsonparse(value, 'b'), NULL) AS d
               FROM (SELECT value, nullif(substr(value, 2), '') AS j FROM input) WHERE value <> 'skip'";
    let input = "x{\"a\":1,\"b\":2}\nskip\n7\nx{\"b\":3}\n";
    let run = Scratch::new().run(&["--plugin", "jsonparse.wasm", "--sql", sql], input).exits(DONE);
    let expected =
        [json!({"a": "1", "b": "2", "c": "spared"}), json!({}), json!({"b": "3", "c": "spared"})];
    assert_eq!(run.rows(), expected);
}
