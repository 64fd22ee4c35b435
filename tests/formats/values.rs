//! Numbers, times and JSON as other programs write them.

use serde_json::{Value, json};

use super::declared;
use crate::harness::{DONE, SOME_REJECTED};

/// What one field of CSV gives, or the log if it is rejected.
fn value(of: &str, options: &str, field: &str) -> Result<Value, String> {
    let outcome = declared(&format!("v {of}"), "csv", options, format!("v\n\"{field}\"\n"));
    outcome.rows().pop().map(|row| row["v"].clone()).ok_or(outcome.stderr)
}

#[test]
fn a_number_is_read_if_it_means_the_same_everywhere_or_has_a_locale() {
    for (options, field, expected) in [
        ("", "(4.00)", -4.0),
        ("", "4.00-", -4.0),
        ("", "\u{2212}4.00", -4.0),
        ("", "1,250.75", 1250.75),
        ("", "1.250,75", 1250.75),
        ("", "(1,250,000)", -1_250_000.0),
        ("locale = 'en-US'", "-$19.50", -19.5),
        ("locale = 'en-US'", "$(1,500)", -1500.0),
        ("locale = 'de-DE'", "1.500,25 €", 1500.25),
    ] {
        assert_eq!(value("DOUBLE", options, field), Ok(json!(expected)), "{field}");
    }
    for (field, advice) in [("1,500", "`locale`"), ("$5", "`locale`"), ("n/a", "nullValue = 'n/a'")]
    {
        assert!(value("DOUBLE", "", field).unwrap_err().contains(advice), "{field}");
    }
    for field in ["(-4)", "-4-", "1,2,3", "1.23457E+11"] {
        assert!(value("BIGINT", "", field).is_err(), "{field}");
    }
}

#[test]
fn a_time_is_read_in_its_own_unit_and_zone() {
    let zoned = "timestampFormat = 'dd.MM.yyyy HH:mm z'";
    for (options, field) in [
        ("timestampFormat = 'epochSeconds'", "1719817200.0"),
        ("timestampFormat = 'epochMillis'", "1719817200000"),
        ("timestampFormat = 'epochNanos'", "1719817200000000999"),
        ("timeZone = 'Europe/Oslo'", "2024-07-01 09:00:00"),
        ("timeZone = 'Europe/Oslo'", "2024-07-01T07:00:00Z"),
        ("timeZone = 'Europe/Oslo', timestampFormat = 'd/M/yyyy H'", "1/7/2024 9"),
        ("timeZone = 'Europe/Dublin'", "2024-07-01 08:00:00 IST"),
        ("", "2024-07-01 08:00:00 BST"),
        ("", "2024-07-01 07:00:00 UTC"),
        (zoned, "01.07.2024 09:00 CEST"),
        (zoned, "01.07.2024 09:00 Europe/Oslo"),
    ] {
        assert_eq!(
            value("TIMESTAMP", options, field),
            Ok(json!("2024-07-01T07:00:00.000Z")),
            "{field}"
        );
    }
    for (options, field, advice) in [
        ("", "1719817200", "'epochSeconds'"),
        ("timestampFormat = 'epochSeconds'", "1719817200000", "'epochMillis'"),
        ("", "2024-07-01 15:00:00 CST", "`timeZone`"),
        ("", "03/04/2024 10:00", "if the month does"),
    ] {
        assert!(value("TIMESTAMP", options, field).unwrap_err().contains(advice), "{field}");
    }
    let number =
        declared("t TIMESTAMP", "json", "timestampFormat = 'yyyyMMdd'", "{\"t\":20240701}");
    assert_eq!(number.rows(), [json!({"t": "2024-07-01T00:00:00.000Z"})]);
}

#[test]
fn a_time_without_a_zone_is_read_as_its_clock_shows_it() {
    for (options, field) in [
        ("", "2024-07-01T09:00:00"),
        ("timeZone = 'Europe/Oslo', timestampFormat = 'epochMillis'", "2024/07/01 09:00"),
        ("timestampNTZFormat = 'd/M/yyyy H'", "1/7/2024 9"),
    ] {
        let clock = value("TIMESTAMP_NTZ", options, field);
        assert_eq!(clock, Ok(json!("2024-07-01T09:00:00.000")), "{field}");
    }
    for (field, advice) in [
        ("2024-07-01T09:00:00Z", "declare it as TIMESTAMP"),
        ("2024-07-01 09:00:00+02:00", "declare it as TIMESTAMP"),
        ("03/04/2024 10:00", "`timestampNTZFormat`"),
    ] {
        assert!(value("TIMESTAMP_NTZ", "", field).unwrap_err().contains(advice), "{field}");
    }
    assert!(declared("t TIMESTAMP_NTZ", "json", "", "{\"t\":1719817200}").rows().is_empty());
}

#[test]
fn short_rows_are_padded_only_on_request() {
    let read = |options| declared("a INT, b INT, c STRING", "csv", options, "a,b,c\n1,2\n");
    read("").exits(SOME_REJECTED).says("nullPadding = true");
    assert_eq!(read("nullPadding = true").exits(DONE).rows(), [json!({"a": 1, "b": 2})]);
}

#[test]
fn json_objects_need_no_lines_of_their_own() {
    for content in [
        r#"{"id":1}{"id":2} {"id":3}"#,
        "[{\"id\":1}]\n[{\"id\":2},{\"id\":3}]\n[]\n",
        "{\"id\":1}\n{\"id\":2}{\"id\":3}\n",
        "{\"id\":1}\n[{\"id\":2},{\"id\":3}]\n",
        "{ \"id\": 1,\n  \"x\": 0 }\n{\"id\":2}\n{\"id\":3}\n",
        "{\"id\":1.0E0}\n{\"id\":0.2e1}\n{\"id\":3e0}\n",
    ] {
        let rows = declared("id BIGINT", "json", "", content).exits(DONE).rows();
        assert_eq!(rows, [1, 2, 3].map(|id| json!({"id": id})), "{content}");
    }
    let bad = declared("id INT", "json", "", "{\"id\":1}\n{\"id\":1.25e1}{\"id\":3}\n");
    assert_eq!(bad.exits(SOME_REJECTED).says(":2").rows(), [json!({"id": 1}), json!({"id": 3})]);
}

#[test]
fn half_of_an_emoji_is_the_replacement_character() {
    let outcome = declared("m STRING", "json", "", r#"{"m":"\ude00 \ud83d\ude00 \ud83d\n\ud83d"}"#);
    assert_eq!(outcome.exits(DONE).rows(), [json!({"m": "\u{fffd} 😀 \u{fffd}\n\u{fffd}"})]);
}

#[test]
fn an_object_with_none_of_the_columns_is_rejected_by_its_keys() {
    let content = "{\"payload\":{\"id\":1}}\n{}\n{\"ID\":null,\"x\":1}\n";
    let outcome = declared("id INT", "json", "", content).exits(SOME_REJECTED);
    assert_eq!(outcome.says("only `payload`").rows(), [json!({}), json!({})]);
}

#[test]
fn a_record_that_would_make_too_many_values_is_rejected_alone() {
    let fields = Vec::from_iter((0..500).map(|n| format!("f{n}: INT"))).join(",");
    let record = |items| format!("{{\"a\":[[{}{{}}]]}}\n", "{},".repeat(items));
    let columns = format!("a ARRAY<ARRAY<STRUCT<{fields}>>>");
    let outcome = declared(&columns, "json", "", record(20_000) + &record(0));
    let rows = outcome.exits(SOME_REJECTED).says("over 10 million values").rows();
    assert_eq!(rows, [json!({"a": [[{}]]})]);
}
