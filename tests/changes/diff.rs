//! `wasmhost plugin diff`.

use serde_json::json;

use super::guests::{JOB, PLUGIN, picky, plain};
use crate::harness::{BINARY, DONE, FAILED, Outcome, Scratch, files, finish};
use crate::plugins::toolchains::specimen;

fn diff(scratch: &Scratch, more: &[&str], input: &str) -> Outcome {
    let mut command = scratch.command(BINARY);
    finish(command.args(["plugin", "diff", "p.wasm", "new.wasm"]).args(more), input.as_bytes())
        .exits(DONE)
}

#[test]
fn it_shows_the_records_that_differ_and_each_versions_speed() {
    let scratch = Scratch::new();
    scratch.put("p.wasm", picky(1, 2));
    scratch.put("new.wasm", picky(1, 3));
    let sql = ["--sql", "SELECT stamp(value) AS v FROM input"];
    let outcome =
        diff(&scratch, &sql, "1\n2\n3\n6\n").says("differences: 2 of 4 records\np.wasm: ");
    let (rows, rejected) = (json!([{"v": 1}]), json!({"rejected": "stamp: not in 1"}));
    assert_eq!(
        outcome.says(" ns a record\nnew.wasm: ").rows(),
        [
            json!({"position": "stdin:2", "record": "2", "old": rejected, "new": rows}),
            json!({"position": "stdin:3", "record": "3", "old": rows, "new": rejected}),
        ]
    );
    diff(&scratch, &[&sql[..], &["--limit", "2"]].concat(), "1\n2\n3\n").says("1 of 2 records");
}

#[test]
fn its_exit_code_tells_of_differences_if_asked() {
    let scratch = Scratch::new();
    scratch.put("p.wasm", plain(1));
    scratch.put("new.wasm", picky(1, 3));
    for (input, code) in [("1\n2\n", DONE), ("2\n3\n", FAILED)] {
        let mut command = scratch.command(BINARY);
        command.args(["plugin", "diff", "p.wasm", "new.wasm", "--exit-code"]);
        finish(command.args(["--sql", "SELECT stamp(value) FROM input"]), input.as_bytes())
            .exits(code);
    }
}

#[test]
fn both_versions_get_the_settings_of_the_plugin_that_they_stand_for() {
    let scratch = Scratch::new();
    for name in ["p.wasm", "new.wasm"] {
        scratch.put(name, std::fs::read(specimen("c")).unwrap());
    }
    scratch.put(
        "job.sql",
        "CREATE PLUGIN 'p.wasm' OPTIONS (a = 1); CREATE SOURCE s USING stdin;
         SELECT assert_true(setting(value) = '1') FROM s",
    );
    diff(&scratch, &["job.sql", "--exit-code"], "a\n").says("0 of 1 record");
}

#[test]
fn it_compares_a_jobs_groups_too_and_writes_nothing() {
    let scratch = Scratch::with_job(&format!(
        "{JOB}; CREATE SINK t USING json OPTIONS (path = 'totals');
         INSERT INTO t SELECT n % 2 AS odd, sum(stamp(n) * (n % 2)) AS total FROM s GROUP BY 1"
    ));
    scratch.put("p.wasm", plain(1));
    scratch.put("new.wasm", plain(2));
    scratch.feed(2);
    scratch.once_with(&PLUGIN).exits(DONE);
    scratch.feed(2);
    scratch.put("third.wasm", plain(3));
    let contents =
        || files(&scratch.path(""), |_| true).into_iter().map(|file| std::fs::read(file).unwrap());
    let before: Vec<_> = contents().collect();
    let rows = diff(&scratch, &["job.sql", "--plugin", "third.wasm"], "")
        .says("4 of 4 records, and 1 group")
        .rows();
    assert_eq!(
        (&rows[3]["query"], &rows[3]["new"]),
        (&json!("o"), &json!([{"n": 3, "version": 2}]))
    );
    assert_eq!([&rows[4]["old"][0]["total"], &rows[4]["new"][0]["total"]], [2, 4]);
    assert!(contents().eq(before));
}

#[test]
fn it_sees_through_sorts_and_unions_of_csv_on_standard_input() {
    let scratch = Scratch::new();
    scratch.put("p.wasm", plain(1));
    scratch.put("new.wasm", plain(2));
    let sql = "SELECT sum(stamp(bigint(n))) AS total FROM input
               UNION ALL SELECT count(*) FROM input ORDER BY total";
    let rows = diff(&scratch, &["--option", "format=csv", "--sql", sql], "n\n7\n").rows();
    assert_eq!([&rows[0]["old"][0]["total"], &rows[0]["new"][0]["total"]], [1, 2]);
}
