//! Any query as a stream. `tests/law/` compares random queries with DuckDB; these are the promises that
//! its small tables, with no watermarks, cannot show.

mod large;
mod modes;
mod retractions;
mod state;
mod tables;
mod temporal;
mod watermarked;

use serde_json::{Value, json};

use crate::harness::{DONE, Scratch, sorted};

const WATERMARK: &str = ", WATERMARK FOR ts AS ts - INTERVAL 10 SECONDS";

/// The sources `a` and `b` of `id,k,v,seconds`, and `c` of database changes to `id`, `k` and `v`.
fn text(watermark: &str, sink: &str, query: &str) -> String {
    let source = |name| {
        format!(
            "CREATE SOURCE {name} (id INT, k INT, v INT, ts TIMESTAMP {watermark}) USING csv
             OPTIONS (path = '{name}', header = false, timestampFormat = 'epochSeconds');"
        )
    };
    format!(
        "{} CREATE SOURCE c (id INT, k INT, v INT, PRIMARY KEY (id)) USING json OPTIONS (path = 'c', format = 'debezium-json');
         CREATE SINK o {sink}; INSERT INTO o {query}",
        ["a", "b"].map(source).concat()
    )
}

const OUT: &str = "USING json OPTIONS (path = 'out')";
const APPEND: &str = "USING json OPTIONS (path = 'out', outputMode = 'append')";
const UPDATE: &str = "USING json OPTIONS (path = 'out', outputMode = 'update')";

fn with_text(text: &str) -> Scratch {
    let scratch = Scratch::with_job(text);
    ["a", "b", "c"].iter().for_each(|name| scratch.put(format!("{name}/_folder"), ""));
    scratch
}

fn job(sink: &str, query: &str) -> Scratch {
    with_text(&text("", sink, query))
}

/// Has `c` take a file of changes, each of which gives an id its `k` and `v`, or deletes it.
fn change(scratch: &Scratch, changes: &[(i32, Option<(i32, i32)>)]) {
    let event = |(id, row): &(i32, Option<(i32, i32)>)| match row {
        Some((k, v)) => json!({"op": "u", "after": {"id": id, "k": k, "v": v}}),
        None => json!({"op": "d", "before": {"id": id}}),
    };
    let lines = String::from_iter(changes.iter().map(|it| format!("{}\n", event(it))));
    scratch.put(format!("c/{}.json", scratch.visible("c").len()), lines);
}

/// The whole output after one more run.
#[track_caller]
fn table(scratch: &Scratch) -> Vec<Value> {
    scratch.once().exits(DONE);
    sorted(scratch.rows("out"))
}
