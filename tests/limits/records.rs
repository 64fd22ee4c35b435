//! Records that would take gigabytes or hours.

use serde_json::{Value, json};

use crate::harness::{DONE, SOME_REJECTED, Scratch};

/// What `expr` gives for one line.
#[track_caller]
fn answer(expr: &str, line: &str) -> Value {
    let query = format!("SELECT {expr} AS v FROM input");
    Scratch::new().run(&["--sql", &query], format!("{line}\n")).exits(DONE).rows()[0]["v"].take()
}

/// Has `columns` selected of `line` between two harmless ones, and only that rejected.
#[track_caller]
fn rejects(columns: &str, line: &str, reason: &str) {
    let scratch = Scratch::with_job(&format!(
        "CREATE SOURCE s USING text OPTIONS (path = 'in');
         CREATE SINK o USING json OPTIONS (path = 'out');
         INSERT INTO o SELECT value, {columns} FROM s"
    ));
    scratch.put("in/a.txt", format!("1\n{line}\n2\n"));
    scratch.once().exits(SOME_REJECTED);
    assert_eq!(scratch.column("out", "value"), ["1", "2"]);
    let reasons = scratch.column("ckpt/rejected", "reason");
    assert!(reasons.len() == 1 && reasons[0].as_str().unwrap().contains(reason), "{reasons:?}");
}

/// With a copy of the record for each item, each of these would pass the limit of time.
#[test]
fn a_lambda_shares_the_columns_that_it_names() {
    let line = Vec::from_iter((0..40_000).map(|n| format!("{n:024}"))).join(" ");
    let query = "SELECT
          size(filter(words, w -> NOT startswith(value, w))) AS others,
          size(filter(words, (w, i) -> words[i] = w AND i < size(words) - 1)) AS indexed,
          size(filter(words, w -> array_contains(words, w) AND w < array_max(words))) AS found,
          size(filter(words, w -> places[w] = w AND length(w) < length(nvl(value, '')))) AS mapped,
          array_max(transform(words, (w, i) -> size(slice(words, i + 1, 2)))) AS sliced
        FROM (SELECT value, split(value, ' ') AS words, map_from_arrays(words, words) AS places
              FROM input)";
    assert_eq!(
        Scratch::new().run(&["--sql", query], format!("a b\n{line}\nc\n")).exits(DONE).rows(),
        [
            json!({"others": 1, "indexed": 1, "found": 1, "mapped": 2, "sliced": 2}),
            json!({"others": 39_999, "indexed": 39_999, "found": 39_999,
                   "mapped": 40_000, "sliced": 2}),
            json!({"others": 0, "indexed": 0, "found": 0, "mapped": 0, "sliced": 1}),
        ]
    );
    let fold = "exists(split(value, ' '), w -> endswith(value, w) AND w <> value)";
    assert_eq!(answer(fold, &line[..250_000 - 1]), true);
}

#[test]
fn what_fails_for_all_items_at_once_fails_only_those_that_reach_it() {
    let line = "x ".repeat(10_000);
    let each = |test| format!("size(transform(split(value, ' '), w -> if({test}, int(value), 0)))");
    assert_eq!(answer(&each("w = 'y'"), &line), 10_001);
    rejects(&each("w <> 'y'"), &line, "x x");
}

#[test]
fn a_lambda_that_takes_too_long_costs_only_its_record() {
    let nested = "size(transform(sequence(1, int(value)), a -> \
                  size(filter(sequence(1, int(value)), b -> b < a))))";
    rejects(nested, "30000", "the lambda takes over 2.");
}

#[test]
fn a_search_that_takes_too_long_costs_only_its_record() {
    let reason = "the regular expression takes over 2.2 s of processor time";
    rejects("value RLIKE '(?=.*[0-9])(?=.*[a-z])'", &"a".repeat(1_000_000), reason);
    // Each of its matches is quick enough.
    rejects("regexp_count(value, '.*[0-9]|a')", &"a".repeat(1_000_000), reason);
}

#[test]
fn the_values_of_a_record_count_together() {
    let large = Vec::from_iter((0..40).map(|n| format!("repeat(value, int(value) + {n})")));
    let columns = large.iter().enumerate().map(|(n, it)| format!("{it} AS c{n}"));
    for columns in [Vec::from_iter(columns).join(", "), format!("hash({})", large.join(", "))] {
        rejects(&columns, "10000000", "values of over 512 MiB together");
    }
    let copies = "transform(sequence(1, int(value)), n -> array(repeat('x', int(value)))[n - n])";
    rejects(&format!("size({copies})"), "100000", "a value of over 256 MiB");
}

#[test]
fn json_that_would_fill_the_memory_costs_only_its_record() {
    let fields = Vec::from_iter((0..500).map(|n| format!("f{n}: STRING"))).join(", ");
    let empty = format!("[{}{{}}]", "{},".repeat(100_000));
    rejects(&format!("size(from_json(value, 'ARRAY<STRUCT<{fields}>>'))"), &empty, "256 MiB");
    let zeros = format!("[{}0]", "0,".repeat(4_000_000));
    for call in ["json_array_length(value)", "from_json(value, 'a INT')"] {
        rejects(call, &zeros, "the JSON has over 4 million values");
    }
}

#[test]
fn many_keys_are_found_among_many() {
    let members = (0..100_000).map(|n| format!(r#""k{n}":{n}"#));
    let object = format!(r#"{{{},"k1":-1,"k2":null}}"#, Vec::from_iter(members).join(","));
    let schema = Vec::from_iter((0..3000).map(|n| format!("k{n} INT"))).join(", ");
    let parsed = answer(&format!("from_json(value, '{schema}')"), &object);
    assert_eq!([&parsed["k1"], &parsed["k2"], &parsed["k2999"]], [-1, 2, 2999]);
    let keys = String::from_iter((0..3000).map(|n| format!(", 'k{}'", n % 2000)));
    let query = format!("SELECT c1, c2, c2001 FROM (SELECT json_tuple(value{keys}) FROM input)");
    let rows = Scratch::new().run(&["--sql", &query], object + "\n").exits(DONE).rows();
    assert_eq!(rows, [json!({"c1": "-1", "c2": "2", "c2001": "-1"})]);
}

#[test]
fn two_long_arguments_are_not_compared_each_with_each() {
    let line = "a".repeat(300_000);
    let others = "repeat('b', 300000) || 'a'";
    assert_eq!(answer(&format!("btrim(value || 'c', {others})"), &line), "c");
    assert_eq!(answer(&format!("translate(value || 'bc', {others}, 'x')"), &line), "xc");
    let almost = "repeat('a', 150000) || 'b'";
    assert_eq!(answer(&format!("length(substring_index(value, {almost}, 1))"), &line), 300_000);
    let overlapping = "length(substring_index(value, left(value, length(value) DIV 2), 150000))";
    rejects(overlapping, &line, "`substring_index` takes over 2.1 s");
}

#[test]
fn a_call_may_have_thousands_of_arguments() {
    let query = format!(
        "SELECT length(concat({}b)) AS n FROM (SELECT CAST(value AS BINARY) AS b FROM input)",
        "b, ".repeat(20_000)
    );
    assert_eq!(
        Scratch::new().run(&["--sql", &query], "ab\n").exits(DONE).rows(),
        [json!({"n": 40_002})]
    );
}
