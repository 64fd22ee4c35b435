//! What the Rust SDK can do beyond the specimen's functions.

use serde_json::json;

use crate::harness::{DONE, Scratch};

/// An aggregate has only plain exports, and a scalar function is called by columns.
const SOURCE: &str = "
use std::collections::{BTreeMap, HashMap};
use wasmhost_sdk::{Decimal, udf};

struct Ledger {
    sums: HashMap<String, Decimal>,
    lengths: BTreeMap<u8, BTreeMap<i64, bool>>,
}

#[udf]
fn same(ledgers: Vec<Option<Ledger>>) -> Vec<Option<Ledger>> {
    ledgers
}

#[udf]
mod ledger {
    use super::*;

    pub fn step(state: Option<Ledger>, name: &str, amount: Decimal) -> Ledger {
        let lengths = [(name.len() as u8, [(-1, true)].into())].into();
        let new = Ledger { sums: [(name.into(), amount)].into(), lengths };
        state.into_iter().fold(new, merge)
    }

    pub fn merge(mut a: Ledger, b: Ledger) -> Ledger {
        for (name, sum) in b.sums {
            a.sums.entry(name).or_default().unscaled += sum.unscaled;
        }
        a.lengths.extend(b.lengths);
        a
    }

    pub fn finish(state: Ledger) -> Ledger {
        state
    }
}
";

#[test]
fn maps_and_decimals_nest_and_can_be_a_state() {
    let scratch = Scratch::with_job(
        "CREATE PLUGIN 'books/books.wasm';
         CREATE SOURCE s (k STRING, v DECIMAL(10, 2)) USING csv OPTIONS (path = 'in');
         CREATE SINK o USING json OPTIONS (path = 'out');
         INSERT INTO o SELECT string(same(array(NULL, ledger(k, v)))) AS l FROM s",
    );
    scratch.plugin(&["new", "books", "--lang", "rust", "--wit"]).exits(DONE);
    std::fs::write(scratch.path("books/src/lib.rs"), SOURCE).unwrap();
    scratch.plugin(&["build", "books"]).exits(DONE);
    for (file, rows) in [("in/1.csv", "k,v\ntea,-100.10\nb,1\n"), ("in/2.csv", "k,v\ntea,0.05\n")] {
        scratch.put(file, rows);
        scratch.once().exits(DONE);
    }
    let sums = "{b -> 1.000000000000000000, tea -> -100.050000000000000000}";
    let ledgers = format!("[null, {{{sums}, {{1 -> {{-1 -> true}}, 3 -> {{-1 -> true}}}}}}]");
    assert_eq!(scratch.rows("out"), [json!({"l": ledgers})]);
}
