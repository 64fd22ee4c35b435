//! A new version of a plugin whose state has another type.

use serde_json::{Value, json};

use super::guests::sha256;
use super::tallies::Kept::{Number, Record, Wider};
use super::tallies::{tallies, tallies_failing_on};
use crate::harness::{BINARY, DONE, Scratch, UNUSABLE, finish};

const SOURCE: &str = "CREATE PLUGIN 'p.wasm';
    CREATE SOURCE s (k INT, n BIGINT) USING csv OPTIONS (path = 'in', header = false);
    CREATE SINK totals USING json OPTIONS (path = 'totals');";

/// More than a page.
const KEYS: i64 = 5000;

/// A job that keeps numbers, and has read one record of each key, with that key for its `n`.
fn job(keys: i64) -> Scratch {
    let scratch = Scratch::with_job(&format!(
        "{SOURCE} CREATE SINK o USING json OPTIONS (path = 'out');
         INSERT INTO o SELECT tally(n) OVER (PARTITION BY k) AS sum FROM s;
         INSERT INTO totals SELECT k % 2 AS odd, total(n) + 0 AS sum FROM s GROUP BY k % 2"
    ));
    scratch.put("p.wasm", tallies(Number, None));
    scratch.put("in/0.csv", String::from_iter((1..=keys).map(|k| format!("{k},{k}\n"))));
    scratch.once().exits(DONE);
    scratch
}

/// The hash of the version that the checkpoint runs.
fn running(scratch: &Scratch) -> Value {
    let versions = &scratch.status()["plugins"]["p.wasm"]["versions"];
    versions.as_array().unwrap().last().unwrap()["sha256"].clone()
}

/// Adds 1 to the first and the last key, and checks that no state has been lost or left behind.
#[track_caller]
fn assert_goes_on(scratch: &Scratch, flags: &[&str]) {
    scratch.put("in/last.csv", format!("1,1\n{KEYS},1\n"));
    scratch.once_with(flags).exits(DONE);
    assert_eq!(scratch.column("out", "sum")[KEYS as usize..], [2, KEYS + 1]);
    let half = KEYS / 2;
    assert_eq!(scratch.column("totals", "sum"), [half * (half + 1) + 1, half * half + 1]);
}

#[test]
fn hot_swaps_migrate_and_add_optional_fields_but_drop_none() {
    let scratch = job(2);
    let job = scratch.start(&[]);
    let versions =
        [tallies(Record, Some(Number)), tallies(Wider, None), tallies(Number, Some(Wider))];
    for (number, version) in (1..).zip(versions) {
        scratch.put(format!("in/{number}.csv"), "1,1\n");
        scratch.wait_for_rows(2 + number);
        if number == 3 {
            scratch.put("p.wasm", tallies(Record, Some(Number)));
            scratch.wait_for_log("note: option<s64> } is stored, and its `migrate` takes s64");
        }
        scratch.put("p.wasm", &version);
        scratch.wait_until("the swap", || running(&scratch) == sha256(&version));
    }
    scratch.put("in/4.csv", "1,1\n");
    scratch.wait_for_rows(6);
    drop(job);
    scratch.put("in/5.csv", "2,1\n");
    scratch.once().exits(DONE);
    assert_eq!(scratch.column("out", "sum"), [1, 2, 2, 3, 4, 5, 3]);
    assert_eq!(scratch.column("totals", "sum"), [3, 5]);
}

#[test]
fn a_migration_that_fails_on_one_key_leaves_the_old_version_and_all_its_states() {
    let scratch = job(KEYS);
    scratch.put("p.wasm", tallies_failing_on(KEYS - 1, Record, Some(Number)));
    assert_goes_on(&scratch, &[]);
    let refused = &scratch.status()["plugins"]["p.wasm"]["refused"][0]["reason"];
    assert_eq!(refused, "`migrate` of `tally` fails for s.k = 4999: unlucky");
    scratch.once_with(&["--force-plugins"]).exits(UNUSABLE).says("fails for s.k = 4999: unlucky");
    assert_eq!(running(&scratch), sha256(&tallies(Number, None)));
    scratch.once().exits(DONE);
}

#[test]
fn a_crash_leaves_the_old_version_with_old_states_or_the_new_with_new() {
    let [old, new] = [tallies(Number, None), tallies(Record, Some(Number))];
    for (point, left) in [("migrated:1", &old), ("migrated:3", &old), ("swapped", &new)] {
        let scratch = job(KEYS);
        scratch.put("p.wasm", &new);
        scratch.put("in/last.csv", format!("1,1\n{KEYS},1\n"));
        scratch.crash_at(point);
        assert_eq!(running(&scratch), sha256(left), "{point}");
        scratch.put("p.wasm", left);
        assert_goes_on(&scratch, &[]);
    }
}

#[test]
fn a_rollback_across_a_migration_is_done_whole_or_refused() {
    let [number, record] = [tallies(Number, Some(Record)), tallies(Record, Some(Number))];
    for (versions, code, left) in [
        (vec![record.clone()], UNUSABLE, &record),
        (vec![record.clone(), tallies(Wider, None)], DONE, &record),
        (
            vec![tallies_failing_on(KEYS - 1, Number, Some(Record)), record.clone()],
            UNUSABLE,
            &record,
        ),
        (vec![number.clone(), record.clone()], DONE, &number),
    ] {
        let scratch = job(KEYS);
        for version in versions {
            scratch.put("p.wasm", version);
            scratch.release("promote").exits(DONE);
        }
        scratch.release("rollback").exits(code);
        assert_goes_on(&scratch, &[]);
        assert_eq!(running(&scratch), sha256(left));
    }
}

#[test]
fn a_shadow_is_compared_on_migrated_states_and_changes_none() {
    let scratch = job(KEYS);
    scratch.put("p.wasm", tallies(Record, Some(Number)));
    assert_goes_on(&scratch, &["--swap", "manual"]);
    let shadow = &scratch.status()["plugins"]["p.wasm"]["shadow"];
    assert_eq!([&shadow["compared"], &shadow["different"]], [4, 0]);
    assert_eq!(running(&scratch), sha256(&tallies(Number, None)));
}

#[test]
fn a_forced_version_migrates_without_the_version_before_it() {
    let scratch = job(KEYS);
    scratch.remove("ckpt/plugins");
    scratch.put("p.wasm", tallies(Record, None));
    scratch.once().exits(UNUSABLE).says("but s64 is stored, and it has no `migrate`");
    scratch.put("p.wasm", tallies(Record, Some(Number)));
    let arguments = ["check", "job.sql", "--checkpoint", "ckpt"];
    finish(scratch.command(BINARY).args(arguments), b"").exits(DONE);
    scratch.once().exits(DONE);
    scratch.put("p.wasm", tallies(Wider, None));
    assert_goes_on(&scratch, &["--force-plugins"]);
}

#[test]
fn a_state_that_a_later_step_has_copied_keeps_its_type() {
    let scratch = Scratch::with_job(&format!(
        "{SOURCE} INSERT INTO totals SELECT total(n) + count(*) OVER () AS sum FROM s GROUP BY k"
    ));
    scratch.put("p.wasm", tallies(Number, None));
    scratch.put("in/1.csv", "1,10\n");
    scratch.once().exits(DONE);
    scratch.put("p.wasm", tallies(Record, Some(Number)));
    scratch.put("in/2.csv", "2,20\n");
    scratch.once().exits(DONE).says("a later step of the query keeps copies of it");
    assert_eq!(scratch.rows("totals"), [json!({"sum": 12}), json!({"sum": 22})]);
}
