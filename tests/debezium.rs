//! Database changes, as real Debezium told of them (see `debezium/record`), and made up at random.

mod large_table;
mod model;
mod source;
mod table;

use std::fs;

use serde_json::{Value, json};

use crate::harness::{lines, repository, sorted};

/// Each form that was recorded, with the options that it needs.
pub const FORMS: [(&str, &str); 2] = [
    ("with-schema", "format = 'debezium-json'"),
    (
        "plain",
        "format = 'debezium-json', decimalEncoding = 'base64',
         timestampUnit = 'microseconds', timestampUnit.packed = 'milliseconds'",
    ),
];

pub const ORDERS: &str = "id INT, shop STRING, items SMALLINT, barcode BIGINT, is_paid BOOLEAN,
    total DECIMAL(10, 2), rate DECIMAL(10, 4), weight DOUBLE, due DATE,
    placed TIMESTAMP, packed TIMESTAMP, paid TIMESTAMP";

pub const PRODUCTS: &str = "shop STRING, sku INT, name STRING, stock INT, price DECIMAL(8, 2),
    notes STRING, photo BINARY, sizes ARRAY<INT>, tags ARRAY<STRING>, batches ARRAY<STRING>,
    PRIMARY KEY (shop, sku)";

/// What the database was asked for the answer `totals`.
pub const TOTALS: &str = "CREATE SINK o USING json OPTIONS (path = 'out');
    INSERT INTO o SELECT shop, count(*) AS orders, count(total) AS priced, sum(items) AS items,
    sum(total) AS total, avg(total) AS mean FROM s GROUP BY shop";

/// A source with which each line in `in` asks for all rows of the table `t`.
pub const ASKING: &str = "CREATE SOURCE asks USING text OPTIONS (path = 'in');
    CREATE VIEW asked AS SELECT t.* FROM asks JOIN t ON length(value) * 0 = length(coalesce(shop, '')) * 0";

/// The options of a form for `products`, which has no times.
pub fn without_times(options: &str) -> &str {
    options.split(",\n").next().unwrap()
}

/// The key and the value of each message. An absent one is `null`.
pub fn messages(form: &str, topic: &str) -> Vec<(String, String)> {
    let recorded = read(&format!("{form}/{topic}.tsv"));
    let pairs = recorded.lines().map(|line| line.split_once('\t').unwrap());
    pairs.map(|(key, value)| (key.into(), value.into())).collect()
}

/// The values of the messages, each as a line.
fn events(form: &str, topic: &str) -> Vec<String> {
    messages(form, topic).into_iter().map(|(_, value)| value + "\n").collect()
}

fn read(file: &str) -> String {
    fs::read_to_string(repository("tests/debezium/recorded").join(file)).unwrap()
}

/// Rows in a form that does not depend on who printed them: 12, 12.0 and 12.00 are one number.
fn comparable(mut rows: Vec<Value>) -> Vec<Value> {
    for row in rows.iter_mut().filter_map(Value::as_object_mut) {
        row.retain(|_, value| !value.is_null());
        for value in row.values_mut() {
            if let Some(whole) = value.as_f64().filter(|it| value.is_f64() && it.fract() == 0.0) {
                *value = json!(whole as i64);
            }
        }
    }
    sorted(rows)
}

#[track_caller]
pub fn assert_is_the_databases(rows: Vec<Value>, answer: &str) {
    assert_eq!(comparable(rows), comparable(lines(&read(&format!("answers/{answer}.jsonl")))));
}

/// A line such as Debezium writes without a schema, with no more than it must have.
fn event(op: &str, before: Value, after: Value) -> String {
    format!("{}\n", json!({"op": op, "before": before, "after": after}))
}
