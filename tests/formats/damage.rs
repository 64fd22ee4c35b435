//! A stray quote or a lost bracket costs its own record.

use serde_json::{Value, json};

use super::declared;
use crate::harness::{DONE, SOME_REJECTED, Scratch};

/// Lines for the ids from 1 to 30,000, which fill several chunks, with some of them replaced.
fn lines(line: impl Fn(usize) -> String, others: &[(usize, &str)]) -> Vec<String> {
    let other = |id| others.iter().find(|(its, _)| *its == id).map(|(_, text)| text.to_string());
    (1..=30_000).map(|id| other(id).unwrap_or_else(|| line(id))).collect()
}

#[track_caller]
fn assert_only_lost(format: &str, content: &str, lost: &[usize]) {
    let outcome = declared("id INT, name STRING", format, "", content).exits(SOME_REJECTED);
    let found =
        Vec::from_iter(outcome.rows().iter().map(|row| row["id"].as_u64().unwrap() as usize));
    assert!(
        found == Vec::from_iter((1..=30_000).filter(|id| !lost.contains(id))),
        "{}",
        outcome.stderr
    );
    outcome.says(&format!("rejected {} record", lost.len()));
}

#[test]
fn a_stray_quote_in_csv_costs_its_line() {
    for (others, lost) in [
        (&[(2, "2,\"b")][..], &[2][..]),
        (&[(29_999, "29999,\"b")], &[29_999]),
        (&[(2, "2,\"b"), (29_000, "29000,pipe 3\"")], &[2]),
        (&[(2, "2,\"b"), (4, "4,pipe 3\"")], &[2]),
        (&[(2, "2,\"b"), (3, "3,\"c, d\""), (7, "7,\"e")], &[2, 7]),
        (&[(2, "\"2,b"), (9, "9,\"two\nlines\"")], &[2]),
    ] {
        let content = lines(|id| format!("{id},some name"), others).join("\n");
        assert_only_lost("csv", &format!("id,name\n{content}\n"), lost);
    }
}

#[test]
fn a_text_of_several_lines_stays_one_field() {
    let like_records = "a\n2,b\n3,c";
    for (options, text) in [
        ("", "12 Main St\nSpringfield, IL\nUSA, North"),
        ("", "Total:\n1,200"),
        ("", "to buy\nmilk,2\neggs,6"),
        ("", "to buy\neggs,\nmilk,\nbread,\ntea"),
        ("multiLine = true", like_records),
    ] {
        let outcome = declared("id INT, s STRING", "csv", options, format!("id,s\n1,\"{text}\"\n"));
        assert_eq!(outcome.exits(DONE).rows(), [json!({"id": 1, "s": text})]);
    }
    // One that is cut short is rejected whole, and gives no records of its own.
    let cut = declared("a STRING, b STRING", "csv", "", "a,b\nx,\"Dear Ann\nhi\nbye\nBo, Oslo\n");
    assert_eq!(cut.exits(SOME_REJECTED).says("rejected 1 record").stdout, "");
}

#[test]
fn a_line_with_a_stray_quote_comes_back_under_the_option_that_its_reason_names() {
    let job = |options| {
        format!(
            "CREATE SOURCE s (id INT, title STRING) USING csv OPTIONS (path = 'in', {options});
             CREATE SINK o USING json OPTIONS (path = 'out'); INSERT INTO o SELECT * FROM s"
        )
    };
    let scratch = Scratch::with_job(&job(""));
    scratch.put("in/a.tsv", "id\ttitle\n1\t\"Open Road\n2\tTwelve 12\"\n");
    scratch.once().exits(SOME_REJECTED).says("a.tsv:2").says("quote = ''");
    scratch.put("job.sql", job("quote = ''"));
    scratch.retry(&[]).exits(DONE);
    assert_eq!(scratch.column("out", "title"), ["Twelve 12\"", "\"Open Road"]);
}

#[test]
fn what_is_nested_in_an_object_among_json_lines_is_no_record() {
    let content = "{\"id\":1}\n{\n  \"items\":[\n    {\"id\":90}\n  ]\n}\n{\"id\":3}\n";
    let rows = declared("id INT", "json", "", content).exits(SOME_REJECTED).rows();
    assert_eq!(rows, [json!({"id": 1}), json!({"id": 3})]);
}

#[test]
fn a_damaged_item_of_a_json_array_costs_only_itself() {
    let item = |id| json!({"id": id, "name": "x", "parts": [{"id": 0}]});
    let damaged = [
        r#"{"id":2,"name":"5" disk"}"#,
        r#"{"id":2,"name":"open}"#,
        r#"{"id":2,"name":"x""#,
        "{\"id\":2,\"name\":\"two\nlines\"}",
        r#"{"id":2,"parts":[{"id":0},"#,
        "oops",
    ];
    for bad in damaged {
        let items = lines(|id| item(id).to_string(), &[(2, bad)]);
        assert_only_lost("json", &format!("[{}]", items.join(",\n")), &[2]);
    }
    let items = lines(|id| item(id).to_string(), &[(2, damaged[0])]);
    assert_only_lost("json", &format!("[{}]", items.join(",")), &[2]);
    let pretty = serde_json::to_string_pretty(&Value::from_iter((1..=30_000).map(item))).unwrap();
    assert_only_lost("json", &pretty.replacen("\"x\"", "\"x", 1), &[1]);
}
