//! A job in its second week: edits, rebuilds, backups, tests of its own, and looks at its data.

mod campaign;
mod edits;
mod looking;
mod rebuild;
mod running;
mod samples;

use serde_json::Value;

use crate::harness::{DONE, Scratch, sorted};

const SOURCE: &str =
    "CREATE SOURCE s (day STRING, qty INT) USING csv OPTIONS (path = 'in', header = false);";

/// The source, and for each query a sink `o` in `out`, then `p` in `out1`, and so on. A query may begin with
/// more options for its sink, up to a colon.
fn job(queries: &[&str]) -> String {
    let each = queries.iter().zip(["o", "p", "q"]).zip(["out", "out1", "out2"]).map(|((query, sink), path)| {
        let (options, query) = query.split_once(": ").unwrap_or(("", query));
        format!("CREATE SINK {sink} USING json OPTIONS (path = '{path}', {options}); INSERT INTO {sink} {query};")
    });
    SOURCE.to_owned() + &String::from_iter(each)
}

/// A job of these queries that has read three records.
fn ran(queries: &[&str]) -> Scratch {
    let scratch = Scratch::with_job(&job(queries));
    scratch.put("in/1.csv", "mon,1\nmon,2\ntue,4\n");
    scratch.once().exits(DONE);
    scratch
}

impl Scratch {
    /// The numbers that the files of a folder have in a column, in order.
    fn numbers(&self, folder: &str, column: &str) -> Vec<i64> {
        let mut numbers =
            Vec::from_iter(self.column(folder, column).iter().filter_map(Value::as_i64));
        numbers.sort();
        numbers
    }

    fn reasons(&self) -> Vec<Value> {
        sorted(self.column("ckpt/rejected", "reason"))
    }
}
