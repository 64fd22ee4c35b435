//! Database changes, as real Debezium told of them (see `debezium/record`), and made up at random.

mod keyed_source;
mod large_table;
mod model;
mod source;
mod table;
mod values;

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Scratch, lines, repository, sorted};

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

pub const MEMBERS: &str = "id INT, email STRING, shop STRING";

/// A table of which Debezium was recorded, as a user who wants all of its rows would declare it.
struct Recording {
    form: &'static str,
    table: &'static str,
    columns: String,
    /// Those besides `format`, each after a comma.
    options: &'static str,
    /// What to select, to get the database's answer.
    selected: String,
}

impl Recording {
    fn all() -> Vec<Self> {
        let key = |columns: &str, key: &str| format!("{columns}, PRIMARY KEY ({key})");
        let plain_orders = ", decimalEncoding = 'base64', timestampUnit = 'microseconds',
            timestampUnit.packed = 'milliseconds'";
        let parcels = "id INT PRIMARY KEY, shop STRING, fee DECIMAL(6, 2), due DATE,
            packed TIMESTAMP, sent TIMESTAMP, signed TIMESTAMP";
        let manuals = "id INT PRIMARY KEY, edition INT, body STRING, scan BINARY, labels STRING,
            outline STRING, pages ARRAY<BINARY>, authors ARRAY<STRING>, parts ARRAY<STRING>,
            batches ARRAY<STRING>, counts ARRAY<INT>, codes ARRAY<BIGINT>, days ARRAY<DATE>";
        let of_orders = "id, shop, items, barcode, is_paid, total, rate, weight, due";
        let of_orders = format!("{of_orders}, {}", in_full(&["placed", "packed", "paid"]));
        let of_parcels = format!("id, shop, fee, due, {}", in_full(&["packed", "sent", "signed"]));
        let of_manuals =
            "id, edition, body, scan, from_json(labels, 'MAP<STRING, STRING>') AS labels,
            outline, pages, authors, parts, batches, counts, codes, days";
        let new = |form, table, columns: &str, options, selected: &str| Self {
            form,
            table,
            columns: columns.into(),
            options,
            selected: selected.into(),
        };
        let tickets = "id INT PRIMARY KEY, state STRING, seats INT";
        vec![
            new("with-schema", "orders", &key(ORDERS, "id"), "", &of_orders),
            new("plain", "orders", &key(ORDERS, "id"), plain_orders, &of_orders),
            new("with-schema", "products", PRODUCTS, "", "*"),
            new("plain", "products", PRODUCTS, ", decimalEncoding = 'base64'", "*"),
            new("with-schema", "manuals", manuals, "", of_manuals),
            new("plain", "manuals", manuals, "", of_manuals),
            new("with-schema", "parcels", parcels, "", &of_parcels),
            new("plain", "parcels", parcels, plain_orders, &of_parcels),
            new("plain", "bins", "id INT PRIMARY KEY, stock INT", "", "*"),
            new("plain", "members", &key(MEMBERS, "email"), "", "*"),
            new("with-nulls", "tickets", tickets, ", replaceNullWithDefault = false", "*"),
        ]
    }

    /// Declares it as the `SOURCE` or the `TABLE` `t`, which reads the folder `changes`.
    fn declared_as(&self, kind: &str) -> String {
        let Self { columns, options, .. } = self;
        format!(
            "CREATE {kind} t ({columns})
             USING json OPTIONS (path = 'changes', format = 'debezium-json'{options})"
        )
    }

    /// Its events, and then those from each point on again, as after crashes of Debezium.
    fn with_repeats(&self) -> String {
        let all = events(self.form, self.table);
        (0..all.len()).map(|from| all[from..].concat()).collect()
    }
}

/// Selects timestamps as the databases were asked to print them.
fn in_full(columns: &[&str]) -> String {
    let printed = |it| format!("date_format({it}, 'yyyy-MM-dd HH:mm:ss.SSSSSS') AS {it}");
    Vec::from_iter(columns.iter().map(printed)).join(", ")
}

fn reasons(scratch: &Scratch) -> Vec<String> {
    let reasons = scratch.column("ckpt/rejected", "reason");
    reasons.iter().map(|reason| reason.as_str().unwrap().into()).collect()
}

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
