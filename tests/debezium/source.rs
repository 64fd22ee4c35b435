//! Changes as a source.

use serde_json::{Value, json};

use super::{FORMS, ORDERS, TOTALS, assert_is_the_databases, event, events, reasons};
use crate::harness::{DONE, POINTS_OF_FILES, SOME_REJECTED, Scratch, UNUSABLE};

const FORMAT: &str = "format = 'debezium-json'";

fn job(columns: &str, options: &str, query: &str) -> String {
    format!("CREATE SOURCE s ({columns}) USING json OPTIONS (path = 'in', {options}); {query}")
}

#[test]
fn recorded_changes_give_the_databases_totals_through_a_crash_after_each() {
    for (form, options) in FORMS {
        let scratch = Scratch::with_job(&job(ORDERS, options, TOTALS));
        let all = [events(form, "others"), events(form, "orders")].concat();
        for (event, point) in all.iter().zip(POINTS_OF_FILES.iter().cycle()) {
            scratch.append("in/log.json", event);
            scratch.crash_at(point);
        }
        scratch.once().exits(DONE);
        assert_is_the_databases(scratch.rows("out"), "totals");
        assert_eq!(reasons(&scratch), [""; 0]);
    }
}

#[test]
fn standard_input_gives_each_change_as_rows_that_say_what_it_was() {
    let scratch = Scratch::with_job(&format!(
        "CREATE SOURCE s (id INT, total DECIMAL(10, 2)) USING stdin OPTIONS ({FORMAT});
         SELECT _change_type AS what, total FROM s WHERE id IN (1, 6)"
    ));
    let rows =
        scratch.run(&["job.sql"], events("with-schema", "orders").concat()).exits(DONE).rows();
    let expected = [
        ("insert", 19.99),
        ("insert", 0.01),
        ("update_preimage", 19.99),
        ("update_postimage", 21.49),
        ("delete", 0.01),
    ];
    assert_eq!(rows, expected.map(|(what, total)| json!({"what": what, "total": total})));
}

#[test]
fn what_needs_a_schema_is_rejected_with_its_option_and_then_retried() {
    let scratch = Scratch::with_job(&job(ORDERS, FORMAT, TOTALS));
    scratch.put("in/log.json", events("plain", "orders").concat());
    scratch.once().exits(SOME_REJECTED).says("decimalEncoding");
    scratch.put("job.sql", job(ORDERS, &format!("{FORMAT}, decimalEncoding = 'base64'"), TOTALS));
    scratch.retry(&[]);
    assert!(reasons(&scratch).iter().all(|reason| reason.contains("timestampUnit")));
    assert!(!reasons(&scratch).is_empty());
    scratch.put("job.sql", job(ORDERS, FORMS[1].1, TOTALS));
    scratch.retry(&[]).exits(DONE);
    assert_is_the_databases(scratch.rows("out"), "totals");
}

#[test]
fn changes_that_do_not_say_what_they_take_back_are_rejected() {
    for (form, _) in FORMS {
        let query = "SELECT sum(stock) AS stock FROM s";
        let scratch = Scratch::with_job(&job("sku INT, stock INT", FORMAT, query));
        scratch.put("in/log.json", events(form, "products").concat());
        scratch.once().exits(SOME_REJECTED);
        let kinds = ["lacks the row", "truncates", "lacks the row", "only the key", "only the key"];
        assert_eq!(reasons(&scratch).len(), kinds.len());
        for (reason, kind) in reasons(&scratch).iter().zip(kinds) {
            assert!(reason.contains(kind), "{reason}");
            assert_eq!(reason.contains("REPLICA IDENTITY FULL"), kind != "truncates");
            assert!(reason.contains("PRIMARY KEY"), "{reason}");
        }
    }
}

#[test]
fn the_delete_of_a_nearly_empty_row_is_taken_once_the_user_vouches_for_it() {
    let job = |more: &str| job("id INT", &format!("{FORMAT}{more}"), "SELECT count(*) AS n FROM s");
    let (scratch, row) = (Scratch::with_job(&job("")), json!({"id": 7, "shop": null}));
    let delete = json!({"op": "d", "before": row, "source": {"connector": "postgresql"}});
    scratch.put("in/log.json", format!("{}{delete}\n", event("c", Value::Null, row)));
    assert_eq!(scratch.once().exits(SOME_REJECTED).rows(), [json!({"n": 1})]);
    scratch.put("job.sql", job(", replicaIdentity = 'full'"));
    assert_eq!(scratch.retry(&[]).exits(DONE).rows(), [json!({"n": 0})]);
}

#[test]
fn a_value_that_was_left_out_is_taken_from_before_and_never_from_its_placeholder() {
    let scratch =
        Scratch::with_job(&job("notes STRING", FORMAT, "SELECT _change_type, notes FROM s"));
    let [known, unknown] = ["long", "__debezium_unavailable_value"].map(|it| json!({"notes": it}));
    let log = [event("u", known, unknown.clone()), event("u", unknown.clone(), unknown)];
    scratch.put("in/log.json", log.concat());
    let rows = scratch.once().exits(SOME_REJECTED).says("long value of `notes`").rows();
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["notes"])), ["long", "long"]);
}

#[test]
fn each_event_is_read_by_its_own_schema() {
    let event = events("with-schema", "orders").remove(0);
    let finer = event.replace("MicroTimestamp", "NanoTimestamp").replace("123456,", "123456789,");
    let query = "SELECT _change_type, total, unix_micros(placed) AS placed FROM s";
    let scratch = Scratch::with_job(&job(ORDERS, FORMAT, query));
    scratch.put("in/log.json", event + &finer.replace(r#""scale":"2""#, r#""scale":"1""#));
    let row = |total| json!({"_change_type": "insert", "total": total, "placed": 1_709_026_200_123_456_i64});
    assert_eq!(scratch.once().exits(DONE).rows(), [row(19.99), row(199.9)]);
}

#[test]
fn a_bad_event_is_rejected_alone() {
    let columns = "n INT, price DECIMAL(4, 2), due DATE, at TIMESTAMP";
    let options = format!("{FORMAT}, decimalEncoding = 'base64', timestampUnit = 'milliseconds'");
    let scratch = Scratch::with_job(&job(columns, &options, "SELECT sum(n) AS n FROM s"));
    let insert = |row| event("c", Value::Null, row);
    let bad = [
        ("{\"op\": \"c\"\n".into(), "malformed JSON"),
        ("7\n".into(), "expected a JSON object"),
        ("{\"n\": 1}\n".into(), "no `op`"),
        (event("x", Value::Null, Value::Null), "unknown"),
        (insert(Value::Null), "no `after`"),
        (event("u", json!({"id": 1}), json!({"id": 1, "n": 1})), "only the key"),
        (event("d", json!({"id": 1}), Value::Null), "only the key"),
        (insert(json!("{\"n\": 1}")), "expected a JSON object"),
        (insert(json!({"n": "AQ=="})), "declare the column as DECIMAL"),
        (insert(json!({"price": ""})), "expected a number"),
        (insert(json!({"price": "f////w=="})), "field `price`"),
        (insert(json!({"price": "f".repeat(64)})), "too many digits"),
        (insert(json!({"price": {"scale": 1_000_000, "value": "AQ=="}})), "expected a number"),
        (insert(json!({"due": i64::MAX})), "out of range"),
        (insert(json!({"at": i64::MIN + 1})), "out of range"),
    ];
    let log = bad.iter().map(|(line, _)| insert(json!({"n": 1})) + line);
    scratch.put("in/log.json", log.collect::<String>());
    assert_eq!(scratch.once().exits(SOME_REJECTED).rows(), [json!({"n": bad.len()})]);
    assert_eq!(reasons(&scratch).len(), bad.len());
    for (reason, (_, expected)) in reasons(&scratch).iter().zip(bad) {
        assert!(reason.contains(expected), "`{expected}` is not in: {reason}");
    }
}

#[test]
fn declarations_that_cannot_work_are_refused() {
    let table = |columns, using| format!("CREATE TABLE t ({columns}) USING {using}");
    let files = |more| format!("json OPTIONS (path = 'in'{more})");
    let changes = ", format = 'debezium-json'";
    for (declaration, words) in [
        (table("id INT", files(changes)), "needs a primary key"),
        (table("id INT PRIMARY KEY", files("")), "'debezium-json' to have a primary key"),
        (table("id INT", "kafka OPTIONS (subscribe = 't')".into()), "needs format"),
        (format!("CREATE SOURCE s (id INT PRIMARY KEY) USING {}", files("")), "or a WATERMARK"),
        (format!("CREATE SINK o (PRIMARY KEY (id), id INT) USING {}", files("")), "of its query"),
        (format!("CREATE SINK o (PRIMARY KEY (a, A)) USING {}", files("")), "given twice"),
        (
            job("id INT", &format!("{FORMAT}, timestampUnit.at = 'nanoseconds'"), ""),
            "no such column",
        ),
        (format!("CREATE SOURCE s USING {}", files(changes)), "columns declared"),
    ] {
        let query = "CREATE SOURCE other USING stdin; SELECT * FROM other";
        let job = format!("{}; {query}", declaration.trim_end_matches([';', ' ']));
        Scratch::with_job(&job).once().exits(UNUSABLE).says(words);
    }
}
