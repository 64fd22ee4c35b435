//! Coverage-guided fuzzing of our parsers, by libFuzzer. `./dev soak parsers` builds this with `instrument`, and
//! runs each target in a folder of its own, where `corpus/` keeps the inputs that have reached new code.
//!
//! An input may be refused, but must cause no panic, no internal error, no invalid array and no long wait.
#![no_main]
#![allow(clippy::unwrap_used, reason = "a panic is how a target fails")]

mod files;
mod queries;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use arrow::array::Array;
use libfuzzer_sys::fuzz_target;
use wasmhost_core::{Error, Result};
use wasmhost_engine::on_job_thread;

struct Target {
    /// Good inputs to begin with.
    seeds: fn() -> Vec<Vec<u8>>,
    run: fn(&[u8]),
}

static TARGET: LazyLock<Target> = LazyLock::new(|| match &*std::env::var("TARGET").unwrap() {
    "csv" => files::target::<0>(),
    "json" => files::target::<1>(),
    "text" => files::target::<2>(),
    "debezium" => files::target::<3>(),
    "parquet" => files::target::<4>(),
    "avro" => files::target::<5>(),
    "options" => files::OPTIONS,
    "sql" => queries::SQL,
    "functions" => queries::FUNCTIONS,
    other => panic!("there is no target `{other}`"),
});

fuzz_target!(
    init: for (number, seed) in (TARGET.seeds)().into_iter().enumerate() {
        fs::write(format!("corpus/seed-{number}"), seed).unwrap();
    },
    |input: &[u8]| on_job_thread(|| {
        (TARGET.run)(input);
        Ok(())
    })
    .unwrap()
);

/// A path within `tests`.
fn among_tests(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests").join(path)
}

/// One of the `choices` by the first byte of `input`, and the rest of that.
fn choose<'a, T>(choices: &'a [T], input: &'a [u8]) -> (&'a T, &'a [u8]) {
    let (first, rest) = input.split_first().unwrap_or((&0, &[]));
    (&choices[usize::from(*first) % choices.len()], rest)
}

/// `None` if it was refused.
fn unless_refused<T>(outcome: Result<T>) -> Option<T> {
    assert!(!matches!(outcome, Err(Error::Internal(_))), "{}", outcome.err().unwrap());
    outcome.ok()
}

fn validate(column: &dyn Array) {
    column.to_data().validate_full().unwrap();
}
