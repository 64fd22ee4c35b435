//! Timers and `migrate` in each way of writing a plugin.
//!
//! Each file in `timers/` is a new version of the scan `quiet`. Its state is a record, and its timer
//! fires twice.

use std::fs;

use serde_json::json;

use super::toolchains::in_each_language;
use crate::harness::{DONE, Scratch, finish, repository};
use crate::time::timers::{FORGETS, quiet};

/// Builds the new version, and gives its path.
fn build(scratch: &Scratch, language: &str) -> &'static str {
    let copy = |name: &str, to: &str| {
        let source = fs::read(repository("tests/plugins/timers").join(name)).unwrap();
        fs::write(scratch.path(to), source).unwrap();
    };
    let (source, built) = match language {
        "py" | "ts" | "go" => {
            let file = format!("quiet.{language}");
            copy(&file, &file);
            (file, "quiet.wasm")
        }
        _ => {
            scratch.plugin(&["new", "quiet", "--lang", language, "--wit"]).exits(DONE);
            if language == "rust" {
                copy("quiet.rs", "quiet/src/lib.rs");
            } else {
                copy("quiet.c", "quiet/plugin.c");
                copy("quiet.wit", "quiet/plugin.wit");
            }
            ("quiet".into(), "quiet/quiet.wasm")
        }
    };
    let shown = scratch.plugin(&["build", &source]).exits(DONE).stdout;
    let state = "scan with timers; state: record { last: s64, warned: bool }; migrates from: s64]";
    assert!(shown.contains(state), "{shown}");
    built
}

in_each_language!(takes_over_states_and_fires_their_timers: py ts go rust c);
fn takes_over_states_and_fires_their_timers(language: &str) {
    let scratch = Scratch::with_job(
        "CREATE PLUGIN 'p.wasm';
         CREATE SOURCE s (k STRING, ts TIMESTAMP, WATERMARK FOR ts AS ts)
           USING csv OPTIONS (path = 'in', header = false, timestampFormat = 'epochSeconds');
         SELECT * FROM (SELECT k, bigint(ts) AS at, quiet(bigint(ts)) OVER (PARTITION BY k) AS last FROM s)
         WHERE last IS NOT NULL",
    );
    scratch.put("p.wasm", quiet(FORGETS));
    scratch.put("in/1.csv", "a,1\nb,2\n");
    scratch.once().exits(DONE);
    scratch.rename(build(&scratch, language), "p.wasm");
    scratch.put("in/2.csv", "b,9\n");
    let rows = finish(&mut scratch.job(&["--drain"]), b"").exits(DONE).says("converting").rows();
    let rows = rows.iter().map(|row| json!([row["k"], row["at"], row["last"]]));
    let expected = json!([["b", 5, 2], ["b", 8, -2], ["a", 4, 1], ["a", 7, -1], ["b", 12, 9]]);
    assert_eq!(json!(Vec::from_iter(rows)), expected);
}
