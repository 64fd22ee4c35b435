//! Values that Debezium writes in ways of its own.

use serde_json::{Value, json};

use super::table::{ask, following};
use super::{events, in_full, reasons};
use crate::harness::{DONE, SOME_REJECTED, Scratch};

/// A job that prints `selected` for each row in `log`.
fn reading(log: &[String], columns: &str, options: &str, selected: &str) -> Scratch {
    let scratch = Scratch::with_job(&format!(
        "CREATE SOURCE s ({columns})
         USING json OPTIONS (path = 'in', format = 'debezium-json'{options});
         SELECT {selected} FROM s WHERE _change_type = 'insert'"
    ));
    scratch.put("in/log.json", log.concat());
    scratch
}

#[test]
fn infinity_is_the_end_of_the_calendar_in_numbers_and_in_iso_strings() {
    let columns = "day DATE, micros TIMESTAMP, millis TIMESTAMP, zoned TIMESTAMP";
    let selected = format!("day, {}", in_full(&["micros", "millis", "zoned"]));
    let row = |day: &str, times: [&str; 3]| {
        let [micros, millis, zoned] = times;
        json!({"day": day, "micros": micros, "millis": millis, "zoned": zoned})
    };
    let times = ["09:30:00.123456", "10:00:00.125000", "10:00:00.500000"];
    let times = times.map(|time| format!("2024-02-27 {time}"));
    let rows = [
        row("9999-12-31", ["9999-12-31 23:59:59.999999"; 3]),
        row("0001-01-01", ["0001-01-01 00:00:00.000000"; 3]),
        row("2024-02-29", times.each_ref().map(String::as_str)),
    ];
    let units = ", timestampUnit = 'microseconds', timestampUnit.millis = 'milliseconds'";
    for (form, table, options) in [
        ("with-schema", "offers", ""),
        ("plain", "offers", units),
        ("with-schema", "offers-other-modes", ""),
        ("plain", "offers-other-modes", ""),
    ] {
        let scratch = reading(&events(form, table), columns, options, &selected);
        // From the snapshot, and from the log.
        assert_eq!(scratch.once().exits(DONE).rows(), [rows.clone(), rows.clone()].concat());
    }
}

#[test]
fn a_wrong_timestamp_unit_is_rejected_with_the_right_one() {
    for (column, wrong, right) in [
        ("micros", "milliseconds", "microseconds"),
        ("micros", "nanoseconds", "microseconds"),
        ("millis", "microseconds", "milliseconds"),
        ("millis", "nanoseconds", "milliseconds"),
    ] {
        let (columns, options) =
            (format!("{column} TIMESTAMP"), format!(", timestampUnit = '{wrong}'"));
        let scratch = reading(&events("plain", "offers")[2..3], &columns, &options, column);
        let outcome = scratch.once().exits(SOME_REJECTED);
        assert_eq!(outcome.says(&format!("timestampUnit = '{right}'")).rows(), [Value::Null; 0]);
    }
}

#[test]
fn a_time_that_really_is_in_early_1970_is_taken() {
    let birth = super::event("c", Value::Null, json!({"at": 1_684_800_000_000_i64}));
    let options = ", timestampUnit = 'microseconds'";
    let scratch = reading(&[birth], "at TIMESTAMP", options, &in_full(&["at"]));
    assert_eq!(scratch.once().exits(DONE).rows(), [json!({"at": "1970-01-20 12:00:00.000000"})]);
}

#[test]
fn a_long_hstore_that_is_written_as_a_map_keeps_its_value() {
    let columns = "id INT PRIMARY KEY, shop STRING, edition INT, labels MAP<STRING, STRING>";
    let scratch =
        following(columns, "format = 'debezium-json'", "SELECT edition, labels FROM asked");
    scratch.append("changes/a.json", events("plain", "manuals-other-modes").concat());
    let labels = json!({"binding": "stapled", "language": "English"});
    assert_eq!(ask(&scratch, DONE), [json!({"edition": 2, "labels": labels})]);
}

#[test]
fn a_default_that_may_stand_for_null_is_rejected_until_the_user_says_which_it_is() {
    // `seats` has its default too, and cannot be NULL.
    let ids = |form, options, code| {
        let log = events(form, "tickets");
        let scratch = reading(&log, "id INT, state STRING, seats INT", options, "id");
        let rows = scratch.once().exits(code).rows();
        if code == SOME_REJECTED {
            assert!(reasons(&scratch).iter().all(|it| it.contains("replace.null.with.default")));
        }
        Vec::from_iter(rows.iter().map(|row| row["id"].as_i64().unwrap()))
    };
    assert_eq!(ids("with-schema", "", SOME_REJECTED), [4]);
    assert_eq!(ids("with-schema", ", replaceNullWithDefault = true", DONE), [1, 2, 3, 4]);
    assert_eq!(ids("with-nulls", "", DONE), [1, 2, 3, 4]);
}
