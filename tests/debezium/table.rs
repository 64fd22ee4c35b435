//! Changes as a table.

use serde_json::{Value, json};
use wasmhost_core::failure_point::{FailurePoint, VARIABLE};

use super::{
    ASKING, FORMS, MEMBERS, PRODUCTS, Recording, assert_is_the_databases, event, events, reasons,
    without_times,
};
use crate::harness::{DONE, SOME_REJECTED, Scratch, finish, lines, sorted};

const FORMAT: &str = "format = 'debezium-json'";
const SHOPS: &str = "id INT PRIMARY KEY, shop STRING";
const ALL: &str = "SELECT * FROM asked";

fn job(columns: &str, options: &str, query: &str) -> String {
    format!(
        "CREATE TABLE t ({columns}) USING json OPTIONS (path = 'changes', {options}); {ASKING}; {query}"
    )
}

pub fn following(columns: &str, options: &str, query: &str) -> Scratch {
    let scratch = Scratch::with_job(&job(columns, options, query));
    scratch.put("changes/a.json", "");
    scratch
}

/// Starts the job again, and gives what the table then holds.
#[track_caller]
pub fn ask(scratch: &Scratch, code: i32) -> Vec<Value> {
    scratch.append("in/asks.txt", "?\n");
    sorted(scratch.once().exits(code).rows())
}

fn shop(id: i32, name: &str) -> Value {
    json!({"id": id, "shop": name})
}

fn insert(row: Value) -> String {
    event("c", Value::Null, row)
}

/// A job that gives all rows of a recorded table when it is asked.
fn copying(recording: &Recording) -> Scratch {
    let key = recording.columns.split(' ').next().unwrap();
    Scratch::with_job(&format!(
        "{}; CREATE SOURCE asks USING text OPTIONS (path = 'in');
         SELECT {} FROM (SELECT t.* FROM asks JOIN t ON length(value) * 0 = hash(t.{key}) * 0)",
        recording.declared_as("TABLE"),
        recording.selected
    ))
}

#[test]
fn each_recording_gives_the_databases_rows_also_when_it_is_sent_again() {
    for recording in Recording::all() {
        let scratch = copying(&recording);
        for log in [events(recording.form, recording.table).concat(), recording.with_repeats()] {
            scratch.append("changes/a.json", log);
            assert_is_the_databases(ask(&scratch, DONE), recording.table);
        }
    }
}

#[test]
fn an_event_that_comes_again_does_not_undo_a_later_change_to_its_row() {
    for recording in Recording::all().iter().filter(|it| ["orders", "parcels"].contains(&it.table))
    {
        let all = events(recording.form, recording.table);
        let again =
            String::from_iter(all.iter().rev().filter(|it| it.contains(r#"{"id":1,"#)).cloned());
        // In the same chunk, and after a restart.
        let scratch = copying(recording);
        for log in [all.concat() + &again, again.clone()] {
            scratch.append("changes/a.json", log);
            assert_is_the_databases(ask(&scratch, DONE), recording.table);
        }
    }
}

#[test]
fn a_change_that_was_uncommitted_during_the_snapshot_is_applied_despite_its_lower_lsn() {
    let log = &events("plain", "bins")[..3];
    let lsn = |at: usize| lines(&log[at])[0]["source"]["lsn"].as_u64().unwrap();
    assert!(lsn(2) < lsn(0));
    let scratch = following("id INT PRIMARY KEY, stock INT, shop STRING", FORMAT, ALL);
    scratch.append("changes/a.json", log.concat());
    assert_eq!(ask(&scratch, DONE), [json!({"id": 1, "stock": 11}), json!({"id": 2, "stock": 20})]);
}

#[test]
fn a_delete_that_tells_another_index_is_rejected_until_that_is_the_key() {
    let scratch =
        following(&format!("{MEMBERS}, PRIMARY KEY (id)"), FORMAT, "SELECT id FROM asked");
    scratch.append("changes/a.json", events("plain", "members").concat());
    // Both deletes say that their id is 0.
    assert_eq!(ask(&scratch, SOME_REJECTED), [0, 1, 2].map(|id| json!({"id": id})));
    assert_eq!(reasons(&scratch).iter().filter(|it| it.contains("USING INDEX")).count(), 2);
    scratch.put("job.sql", job(&format!("{MEMBERS}, PRIMARY KEY (email)"), FORMAT, ALL));
    assert_is_the_databases(ask(&scratch, DONE), "members");
}

#[test]
fn a_row_whose_key_really_is_zero_is_deleted() {
    let vouched = format!("{FORMAT}, replicaIdentity = 'default'");
    // The whole row, only its key, and its key with a default.
    for (name, options) in [("north", FORMAT), ("", FORMAT), ("unnamed", &vouched)] {
        let scratch = following(SHOPS, options, ALL);
        let source = json!({"connector": "postgresql"});
        let delete = json!({"op": "d", "before": shop(0, name), "source": source});
        scratch.append("changes/a.json", format!("{}{delete}\n", insert(shop(0, "north"))));
        assert_eq!(ask(&scratch, DONE), [Value::Null; 0]);
    }
}

#[test]
fn recorded_changes_that_hold_only_keys_give_the_databases_rows_through_a_crash_after_each() {
    for (form, options) in FORMS {
        let scratch = following(PRODUCTS, without_times(options), ALL);
        for event in [events(form, "products"), events(form, "others")].concat() {
            scratch.append("changes/a.json", event);
            let mut job = scratch.job(&["--once"]);
            finish(job.env(VARIABLE, FailurePoint::Committed.name()), b"").crashes();
        }
        std::fs::remove_file(scratch.path("changes/a.json")).unwrap();
        assert_is_the_databases(ask(&scratch, DONE), "products");
    }
}

#[test]
fn a_truncation_takes_the_same_rows_whether_it_comes_early_or_late() {
    for recording in
        Recording::all().iter().filter(|it| ["products", "parcels"].contains(&it.table))
    {
        let mut others = events(recording.form, recording.table);
        let truncation =
            others.remove(others.iter().position(|it| it.contains(r#""op":"t""#)).unwrap());
        for log in [truncation.clone() + &others.concat(), others.concat() + &truncation] {
            let scratch = copying(recording);
            scratch.append("changes/a.json", log);
            assert_is_the_databases(ask(&scratch, DONE), recording.table);
        }
    }
}

#[test]
fn a_table_whose_rows_are_all_deleted_is_empty() {
    let scratch = following(SHOPS, FORMAT, ALL);
    scratch.append("changes/a.json", insert(shop(1, "north")));
    assert_eq!(ask(&scratch, DONE), [shop(1, "north")]);
    scratch.append("changes/a.json", event("d", json!({"id": 1}), Value::Null));
    assert_eq!(ask(&scratch, DONE), [Value::Null; 0]);
}

#[test]
fn a_bad_event_is_rejected_once_whatever_crashes_and_is_not_retried() {
    for point in [FailurePoint::Committed, FailurePoint::Renamed, FailurePoint::Recorded] {
        let scratch = following(SHOPS, FORMAT, ALL);
        let bad = [json!({"shop": "keyless"}), shop(3, "__debezium_unavailable_value")].map(insert);
        let log = [insert(shop(1, "north")), bad.concat(), insert(shop(2, "south"))];
        scratch.append("changes/a.json", log.concat());
        scratch.crash_at(&point.name());
        assert_eq!(ask(&scratch, DONE), [shop(1, "north"), shop(2, "south")]);
        assert_eq!(
            scratch.column("ckpt/rejected", "position"),
            ["changes/a.json:2", "changes/a.json:3"]
        );
        assert_eq!(scratch.column("ckpt/rejected", "retry"), [false; 2]);
        assert_eq!(scratch.status()["sources"]["t (table)"]["rejected"], 2);
    }
}

#[test]
fn a_job_without_input_still_takes_in_changes() {
    let scratch = following(SHOPS, FORMAT, ALL);
    let _job = scratch.start(&[]);
    scratch.wait_for_log("watching for input");
    scratch.append("changes/a.json", insert(shop(1, "north")));
    scratch.wait_until("the change", || scratch.status()["sources"]["t (table)"]["records"] == 1);
}

#[test]
fn a_table_that_is_declared_anew_is_read_again() {
    let scratch = following(PRODUCTS, FORMAT, ALL);
    scratch.append("changes/a.json", events("plain", "products").concat());
    scratch.once().exits(SOME_REJECTED).says("decimalEncoding");
    scratch.put("job.sql", job(PRODUCTS, without_times(FORMS[1].1), ALL));
    assert_is_the_databases(ask(&scratch, DONE), "products");
}

#[test]
fn a_row_that_a_join_fails_on_is_left_out_and_named() {
    let query = "SELECT id FROM asks JOIN t ON length(value) = CAST(shop AS INT)";
    let scratch = following(SHOPS, FORMAT, query);
    scratch.append("changes/a.json", [shop(1, "north"), shop(2, "1")].map(insert).concat());
    scratch.append("in/asks.txt", "?\n");
    let outcome = scratch.once().exits(SOME_REJECTED).says("leaves out rows of table `t`");
    assert_eq!(outcome.says("north").rows(), [json!({"id": 2})]);
}
